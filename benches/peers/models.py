"""Writes what transformers and timm give, for crates/models/tests/references.rs to match.

Each case is a folder with `case.json` and `expected.safetensors`. A tiny model has random weights
and is saved in that folder too. `cargo xtask oracle` writes every case to a scratch folder, and
`models.py crates/models/tests/data --tiny` renews the ones that `cargo test` uses.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from torch import Tensor

import tiny_models

Case = tuple[dict[str, Any], dict[str, Tensor]]
"""What goes to `case.json`, and what to `expected.safetensors`."""

GREEDY = 64
TEXTS = [
    "The old café in Zürich opened in 1874, and",
    "Hi",
    "数学 is <fun> & 'neat' 🙂",
    "  two  spaces,\ta tab\n",
    "",
]
MESSAGES = [("system", "Be brief."), ("user", " Is 1 < 2 & 'x' \\u003c é? ")]


def probe(outputs: Tensor) -> Tensor:
    """A loss that every output reaches: their sum, weighted by cos(0), cos(1), ..."""
    return (outputs.flatten() * torch.arange(outputs.numel()).cos()).sum()


def slopes(model: Any, outputs: Tensor) -> Tensor:
    """The norm of each parameter's gradient, from least to greatest, so names do not matter."""
    probe(outputs).backward()
    norms = [weight.grad.norm() for weight in model.parameters() if weight.grad is not None]
    return torch.stack(norms).sort().values


def padded_batch(config: Any, length: int, left: bool) -> tuple[Tensor, Tensor]:
    """Random tokens in a whole row, and in rows with padding after them and perhaps before."""
    ids = torch.randint(3, config.vocab_size, (3, length))
    mask = torch.ones_like(ids)
    mask[1, length // 2 :] = 0
    mask[2, slice(0, 2) if left else slice(1, None)] = 0
    return ids.where(mask == 1, config.pad_token_id or 0), mask


def tokenizer_of(name: str) -> Any:
    is_bare = Path(name).is_dir() and not Path(name, "tokenizer.json").exists()
    return None if is_bare else transformers.AutoTokenizer.from_pretrained(name)


def language(name: str, tiny: bool) -> Case:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    ids, mask = padded_batch(model.config, 7 if tiny else 24, left=True)
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    with torch.set_grad_enabled(tiny):
        logits = model(ids, attention_mask=mask, position_ids=positions).logits * mask[..., None]
    tensors = {"ids": ids, "mask": mask, "outputs": logits}
    if tiny:
        tensors["slopes"] = slopes(model, logits)

    facts: dict[str, Any] = {"kind": "language", "prompt": ids[0].tolist()}
    tokenizer = tokenizer_of(name)
    if tokenizer is not None:
        facts |= {"texts": TEXTS, "tokens": [tokenizer(text).input_ids for text in TEXTS]}
        facts["prompt"] = facts["tokens"][0]
    prompt = torch.tensor([facts["prompt"]])
    model.generation_config.eos_token_id = None
    tokens = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=GREEDY
    )[0]
    facts["greedy"] = tokens[-GREEDY:].tolist()
    if tokenizer is not None:
        decode = partial(tokenizer.decode, skip_special_tokens=True)
        facts["continuation"] = decode(tokens).removeprefix(decode(prompt[0])).rstrip("\ufffd")
    if tokenizer is not None and tokenizer.chat_template:
        messages = [{"role": role, "content": content} for role, content in MESSAGES]
        chat = partial(tokenizer.apply_chat_template, messages, add_generation_prompt=True)
        facts["chat"] = {
            "messages": MESSAGES,
            "text": chat(tokenize=False),
            "tokens": chat(return_dict=False),
        }
    return facts, tensors


def sentence_embeddings(name: str, model: Any, tokenizer: Any, texts: list[str]) -> Tensor:
    """What sentence-transformers makes of a padded batch, for a model that normalises."""

    def settings(file: str) -> Any:
        path = Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))
        return json.loads(path.read_text())

    most = settings("sentence_bert_config.json")["max_seq_length"]
    batch = tokenizer(texts, padding=True, truncation=True, max_length=most, return_tensors="pt")
    with torch.no_grad():
        hidden = model(**batch).last_hidden_state
    rows = []
    for states, length in zip(hidden, batch.attention_mask.sum(1), strict=True):
        real, ranks = states[:length], torch.arange(1.0, length + 1)
        modes = {
            "cls_token": real[0],
            "max_tokens": real.amax(0),
            "mean_tokens": real.mean(0),
            "mean_sqrt_len_tokens": real.sum(0) / length.sqrt(),
            "weightedmean_tokens": ranks @ real / ranks.sum(),
            "lasttoken": real[-1],
        }
        flags = settings("1_Pooling/config.json")
        rows.append(torch.cat([x for key, x in modes.items() if flags.get(f"pooling_mode_{key}")]))
    return torch.nn.functional.normalize(torch.stack(rows))


def encoder(name: str, tiny: bool) -> Case:
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32).eval()
    ids, mask = padded_batch(model.config, 7 if tiny else 40, left=False)
    tensors, pair = {"ids": ids, "mask": mask}, {}
    if getattr(model.config, "type_vocab_size", 1) > 1:
        pair["token_type_ids"] = tensors["segments"] = torch.randint(2, ids.shape)
    with torch.set_grad_enabled(tiny):
        hidden = model(ids, attention_mask=mask, **pair).last_hidden_state * mask[..., None]
    tensors["outputs"] = hidden
    if tiny:
        tensors["slopes"] = slopes(model, hidden)
    facts: dict[str, Any] = {"kind": "encoder"}
    if (tokenizer := tokenizer_of(name)) is not None:
        texts = [*TEXTS, "a text past the limit " * (4 if tiny else 60)]
        facts |= {"texts": texts, "tokens": [tokenizer(text).input_ids for text in texts]}
        tensors["embeddings"] = sentence_embeddings(name, model, tokenizer, texts)
    return facts, tensors


def image(name: str, tiny: bool) -> Case:
    model = timm.create_model(f"{'local-dir' if tiny else 'hf-hub'}:{name}", pretrained=True).eval()
    images = torch.randn(2, 1, 37, 41) if tiny else torch.randn(2, 3, 224, 224)
    with torch.set_grad_enabled(tiny):
        logits = model(images)
    tensors = {"images": images, "outputs": logits}
    if tiny:
        tensors["slopes"] = slopes(model, logits)
    return {"kind": "image"}, tensors


KINDS: dict[str, Callable[[str, bool], Case]] = {
    "language": language,
    "encoder": encoder,
    "image": image,
}
PRETRAINED = {
    "sentence-transformers/all-MiniLM-L6-v2": "encoder",
    "openai-community/gpt2": "language",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "language",
    "timm/resnet18.a1_in1k": "image",
}


def write(folder: Path, case: Case, **more: str) -> None:
    facts, tensors = case
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(facts | more, ensure_ascii=False)
    (folder / "case.json").write_text(text + "\n", encoding="utf-8")
    tensors = {key: tensor.detach().contiguous() for key, tensor in tensors.items()}
    save_file(tensors, folder / "expected.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("filter", nargs="?", default="", help="part of the names of the cases")
    parser.add_argument("--tiny", action="store_true", help="leave out the pretrained models")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name, (kind, save) in tiny_models.MODELS.items():
        if args.filter in name:
            torch.manual_seed(0)
            save(args.folder / name)
            write(args.folder / name, KINDS[kind](str(args.folder / name), True))
    for name, kind in PRETRAINED.items():
        if args.filter in name and not args.tiny:
            torch.manual_seed(0)
            write(args.folder / name.replace("/", "--"), KINDS[kind](name, False), model=name)


if __name__ == "__main__":
    main()
