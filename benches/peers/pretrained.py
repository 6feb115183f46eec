"""Pretrained models in f32: one pass of an encoder or a classifier, and one decoded token."""

from functools import partial

from workload import Call, Group

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PROMPT = 64


def torch_minilm(batch: int, length: int) -> Call:
    import torch
    import transformers

    torch.set_grad_enabled(False)
    model = transformers.AutoModel.from_pretrained(MINILM).eval()
    ids = torch.randint(1000, 20000, (batch, length))
    return lambda: model(input_ids=ids).last_hidden_state


def torch_resnet18() -> Call:
    import timm
    import torch

    torch.set_grad_enabled(False)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    images = torch.randn(1, 3, 224, 224)
    return lambda: model(images)


def torch_decode(name: str) -> Call:
    import torch
    import transformers

    torch.set_grad_enabled(False)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    cache = model(torch.randint(1000, 20000, (1, PROMPT))).past_key_values
    token = torch.tensor([[1234]])

    def step() -> None:
        model(token, past_key_values=cache)
        cache.crop(-1)

    return step


WORKLOADS: Group = {
    "infer/minilm_1x16": {"torch": partial(torch_minilm, 1, 16)},
    "infer/minilm_8x128": {"torch": partial(torch_minilm, 8, 128)},
    "infer/resnet18": {"torch": torch_resnet18},
    "decode/gpt2": {"torch": partial(torch_decode, "openai-community/gpt2")},
    "decode/smollm2": {"torch": partial(torch_decode, "HuggingFaceTB/SmolLM2-135M-Instruct")},
}
