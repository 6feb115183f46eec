"""Tiny models with random weights, saved by transformers and timm. Between them they set each
config field that changes the mathematics, and have each variant of a checkpoint's names."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import timm
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

TEMPLATE = """\
{% set seen = namespace(users=0) %}
{{ bos_token }}
{% for message in messages %}
    {% if message.role not in ['system', 'user', 'assistant'] %}
        {{ raise_exception('unknown role ' + message.role) }}
    {% elif message.role.startswith('sys') %}
[{{ message['content'].upper() }}]
        {% continue %}
    {% endif %}
    {% set seen.users = seen.users + 1 %}
{{ seen.users }} {{ message.content.strip() | tojson }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt and tools is none %}>{% endif %}
"""


def write_json(path: Path, contents: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents, ensure_ascii=False) + "\n", encoding="utf-8")


def scramble(model: Any) -> Any:
    """The usual initial weights are so small and so alike that a wrong formula would pass."""
    for name, tensor in model.state_dict().items():
        if tensor.dim() > 1:
            tensor.normal_(0, 1.5 / tensor[0].numel() ** 0.5)
        elif name.endswith(("weight", "running_var")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.1)
    return model


def save_tokenizer(folder: Path, tokenizer: Any, template: str | None = None, **roles: str) -> None:
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles)
    wrapped.chat_template = template
    wrapped.save_pretrained(folder)
    path = folder / "tokenizer.json"
    write_json(path, json.loads(path.read_text(encoding="utf-8")))


def numbered(*tokens: str) -> dict[str, int]:
    return {token: number for number, token in enumerate(tokens)}


def byte_level(folder: Path) -> None:
    """As GPT-2's: any token may be part of a character."""
    merges = [("Ġ", "t"), ("h", "e"), ("Ã", "©")]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = numbered("<|endoftext|>", *alphabet, *map("".join, merges))
    tokenizer = tokenizers.Tokenizer(models.BPE(vocabulary, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    save_tokenizer(folder, tokenizer, bos_token="<|endoftext|>", eos_token="<|endoftext|>")


def sentence_piece(folder: Path) -> None:
    """As Llama 2's: a word's first token holds its space, and a text begins with a token."""
    merges = [("▁", letter) for letter in "aeinost"]
    vocabulary = numbered("<unk>", "<s>", "</s>", "▁", *ascii_lowercase, *map("".join, merges))
    tokenizer = tokenizers.Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    steps = [decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", left=1)]
    tokenizer.decoder = decoders.Sequence(steps)
    save_tokenizer(folder, tokenizer, TEMPLATE, bos_token="<s>", eos_token="</s>")


def word_piece(folder: Path) -> None:
    """BERT's, with the files of sentence-transformers and every pooling."""
    pieces = [f"##{letter}" for letter in ascii_lowercase]
    vocabulary = numbered("[PAD]", "[UNK]", "[CLS]", "[SEP]", *ascii_lowercase, *pieces)
    tokenizer = tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    save_tokenizer(folder, tokenizer, pad_token="[PAD]")
    modules = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
    write_json(
        folder / "modules.json",
        [
            {"name": str(number), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for number, (path, kind) in enumerate(modules)
        ],
    )
    modes = "cls_token max_tokens mean_tokens mean_sqrt_len_tokens weightedmean_tokens lasttoken"
    flags = {f"pooling_mode_{mode}": True for mode in modes.split()}
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": 16} | flags)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 40})


def old_names(folder: Path) -> None:
    """The norms of the first checkpoints have a gamma and a beta."""
    path = folder / "model.safetensors"
    tensors = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor.clone()
        for name, tensor in load_file(path).items()
    }
    save_file(tensors, path, metadata={"format": "pt"})


def old_rope(folder: Path) -> None:
    """Before transformers 5, the base stood apart from the scaling."""
    config = json.loads((folder / "config.json").read_text())
    rope = config.pop("rope_parameters")
    write_json(
        folder / "config.json",
        config | {"rope_theta": rope.pop("rope_theta")} | {"rope_scaling": rope},
    )


def sampled(folder: Path) -> None:
    """Like Qwen2.5's, whose penalty holds under greedy decoding too."""
    advice = {"do_sample": True, "temperature": 0.7, "top_k": 20, "repetition_penalty": 1.3}
    write_json(folder / "generation_config.json", advice | {"eos_token_id": [1, 2]})


def transformer(
    architecture: str,
    folder: Path,
    *,
    stored: str = "bfloat16",
    shard: str = "1GB",
    then: Callable[[Path], None] | None = None,
    **fields: Any,
) -> None:
    sizes = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
    kind = getattr(transformers, architecture)
    config = kind.config_class(**sizes | {"max_position_embeddings": 128} | fields)
    scramble(kind(config)).to(getattr(torch, stored)).save_pretrained(folder, max_shard_size=shard)
    if then:
        then(folder)


def language(architecture: str, **fields: Any) -> tuple[str, Callable[[Path], None]]:
    usual: dict[str, Any] = {"intermediate_size": 24, "num_key_value_heads": 2}
    usual = {"bos_token_id": 0, "eos_token_id": 0} if "GPT2" in architecture else usual
    return "language", partial(transformer, architecture, **usual | fields)


def encoder(architecture: str, **fields: Any) -> tuple[str, Callable[[Path], None]]:
    usual: dict[str, Any] = {"hidden_dim" if "Distil" in architecture else "intermediate_size": 24}
    return "encoder", partial(transformer, architecture, **usual | fields)


def resnet(architecture: str, folder: Path, **changes: Any) -> None:
    changes |= {"in_chans": 1, "num_classes": 5}
    model = scramble(timm.create_model(architecture, **changes)).half()
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": architecture, "num_classes": 5, "model_args": changes}
    write_json(folder / "config.json", config | {"pretrained_cfg": {"num_classes": 5}})


def rope(kind: str, **fields: float) -> dict[str, Any]:
    return {"rope_type": kind, "rope_theta": 50.0, **fields}


ORIGINAL = {"original_max_position_embeddings": 32}
MODELS: dict[str, tuple[str, Callable[[Path], None]]] = {
    "gpt2": language("GPT2LMHeadModel", vocab_size=260, stored="float32", then=byte_level),
    "gpt2_options": language(
        "GPT2LMHeadModel",
        n_inner=20,
        activation_function="relu",
        layer_norm_epsilon=0.01,
        scale_attn_weights=False,
        scale_attn_by_inverse_layer_idx=True,
        tie_word_embeddings=False,
    ),
    "llama": language(
        "LlamaForCausalLM",
        vocab_size=37,
        head_dim=6,
        rms_norm_eps=0.01,
        rope_parameters=rope("default"),
        then=sentence_piece,
    ),
    "llama3": language(
        "LlamaForCausalLM",
        head_dim=16,
        tie_word_embeddings=True,
        rope_parameters=rope("llama3", factor=8, low_freq_factor=1, high_freq_factor=4, **ORIGINAL),
        then=old_rope,
    ),
    "llama_biased": language(
        "LlamaForCausalLM",
        stored="float16",
        shard="4KB",
        hidden_act="gelu",
        attention_bias=True,
        mlp_bias=True,
        rope_parameters=rope("linear", factor=3),
    ),
    "mistral": language("MistralForCausalLM", num_key_value_heads=1, sliding_window=4),
    "qwen2": language(
        "Qwen2ForCausalLM",
        use_sliding_window=True,
        sliding_window=5,
        max_window_layers=1,
        tie_word_embeddings=True,
        then=sampled,
    ),
    "qwen3": language(
        "Qwen3ForCausalLM",
        head_dim=16,
        rope_parameters=rope("yarn", factor=4, beta_fast=3, **ORIGINAL),
    ),
    "bert": encoder("BertModel", vocab_size=56, stored="float32", then=word_piece),
    "bert_old": encoder(
        "BertForMaskedLM", hidden_act="gelu_new", layer_norm_eps=0.01, then=old_names
    ),
    "roberta": encoder("RobertaForSequenceClassification", type_vocab_size=1, stored="float16"),
    "distilbert": encoder("DistilBertForMaskedLM"),
    "resnet": ("image", partial(resnet, "resnet18", layers=[1, 2, 1, 1], channels=[4, 4, 6, 8])),
    "resnext": (
        "image",
        partial(resnet, "resnext50_32x4d", layers=[1, 1, 1, 1], channels=[16] * 4),
    ),
}
