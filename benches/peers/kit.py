"""Writes what PyTorch's layers, losses and optimisers give, for crates/lawgrad/tests/kit to match.

An entry is named CASE/PART/KEY. A layer's state has the keys of its own `state_dict`, so the Rust
side checks the names and layouts of the weights by loading it.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn, optim
from torch.nn.utils import parametrize, rnn
from torch.optim import lr_scheduler as schedules

DATA = Path(__file__).resolve().parents[2] / "crates/lawgrad/tests/data"
ENTRIES: dict[str, Tensor] = {}


def keep(prefix: str, tensors: Any) -> None:
    for key, tensor in tensors.items() if isinstance(tensors, dict) else enumerate(tensors):
        ENTRIES[f"{prefix}/{key}"] = tensor.detach().clone().contiguous()


def flat(outputs: Any) -> list[Tensor]:
    return [outputs] if isinstance(outputs, Tensor) else [x for y in outputs for x in flat(y)]


def layer(
    name: str, module: nn.Module, *inputs: Tensor, call: Callable[..., Any] | None = None
) -> None:
    """The outputs, the new state, and the gradients of the outputs times cos(0), cos(1), ..."""
    for key, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(*((0.5, 2) if key == "running_var" else (-0.7, 0.7)))
    keep(f"{name}/before", module.state_dict())
    keep(f"{name}/inputs", inputs)
    given = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    outputs = flat(call(module, *given) if call else module(*given))
    total = [(y * torch.arange(y.numel()).cos().view(y.shape)).sum() for y in outputs]
    torch.stack(total).sum().backward()
    keep(f"{name}/outputs", outputs)
    keep(f"{name}/after", module.state_dict())
    keep(f"{name}/slopes", {key: weight.grad for key, weight in module.named_parameters()})
    keep(f"{name}/input_slopes", {i: x.grad for i, x in enumerate(given) if x.grad is not None})


def layers() -> None:
    real = torch.randn
    layer("linear", nn.Linear(4, 3), real(2, 5, 4))
    ids = torch.tensor([[1, 4, 1], [0, 2, 2]])
    layer("embedding", nn.Embedding(5, 3), ids)
    layer("embedding_padded", nn.Embedding(5, 3, padding_idx=2), ids)
    layer("conv1d", nn.Conv1d(2, 3, 3, stride=2, padding=1), real(2, 2, 7))
    layer("conv2d", nn.Conv2d(4, 2, (2, 3), padding=1, dilation=2, groups=2), real(2, 4, 4, 4))
    layer("conv3d", nn.Conv3d(1, 2, 2, bias=False), real(2, 1, 3, 2, 3))
    layer("transpose1d", nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, groups=2), real(2, 4, 3))
    layer("transpose2d", nn.ConvTranspose2d(2, 3, 2, stride=2), real(2, 2, 2, 2))
    layer("transpose3d", nn.ConvTranspose3d(2, 1, 2), real(2, 2, 1, 2, 2))
    layer("layer_norm", nn.LayerNorm(5), real(2, 3, 5))
    layer("rms_norm", nn.RMSNorm(5), real(2, 3, 5) * 1e-3)
    layer("group_norm", nn.GroupNorm(2, 6), real(2, 6, 2, 3))
    layer("group_norm_flat", nn.GroupNorm(2, 8), real(3, 8))
    layer("batch_norm1d", nn.BatchNorm1d(3), real(5, 3))
    layer("batch_norm2d", nn.BatchNorm2d(3, momentum=0.3), real(2, 3, 2, 4) + 2)
    layer("batch_norm_evaluation", nn.BatchNorm2d(3).eval(), real(2, 3, 2, 2))

    attention = partial(nn.MultiheadAttention, 6, 2, batch_first=True)
    later = torch.ones(4, 4, dtype=torch.bool).triu(1)
    seen = torch.tensor([[True, True, True], [True, True, False]])
    layer("attention", attention(), real(2, 4, 6), call=lambda m, x: m(x, x, x, attn_mask=later)[0])
    cross = lambda m, x, y, seen: m(x, y, y, key_padding_mask=~seen)[0]  # noqa: E731
    layer("cross_attention", attention(), real(2, 4, 6), real(2, 3, 6), seen, call=cross)

    both = lambda m, x, hidden, cell: m(x, (hidden, cell))  # noqa: E731
    layer("lstm_cell", nn.LSTMCell(3, 2), real(4, 3), real(4, 2), real(4, 2), call=both)
    layer("gru_cell", nn.GRUCell(3, 2), real(4, 3), real(4, 2))
    layer("lstm", nn.LSTM(3, 2, batch_first=True), real(2, 5, 3))
    layer("gru", nn.GRU(3, 2, 2, bias=False, batch_first=True), real(2, 5, 3))
    deep = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    x, lengths, hidden, cell = real(3, 4, 3), torch.tensor([2, 4, 1]), real(4, 3, 2), real(4, 3, 2)
    layer("lstm_packed", nn.LSTM(3, 2, **deep), x, lengths, hidden, cell, call=packed)
    layer("gru_packed", nn.GRU(3, 2, **deep), x, lengths, hidden, call=packed)


def packed(module: nn.Module, x: Tensor, lengths: Tensor, *state: Tensor) -> tuple[Tensor, Any]:
    rows = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    outputs, last = module(rows, state if len(state) > 1 else state[0])
    return rnn.pad_packed_sequence(outputs, batch_first=True)[0], last


def losses() -> None:
    def loss(name: str, function: Callable[..., Any], *inputs: Tensor) -> None:
        # Only the prediction gets a gradient.
        layer(name, nn.Identity(), *inputs, call=lambda _, x, *__: function(x, *inputs[1:]))

    def both(function: Callable[..., Tensor], **options: float) -> Callable[..., Any]:
        return lambda x, y: [function(x, y, reduction=way, **options) for way in ("mean", "none")]

    x, y, unit = torch.randn(4, 3), torch.randn(4, 3), torch.rand(4, 3)
    y[0, 0] = x[0, 0]
    loss("mse", both(F.mse_loss), x, y)
    loss("l1", both(F.l1_loss), x, y)
    loss("huber", both(F.huber_loss, delta=0.7), x, y)
    loss("binary", both(F.binary_cross_entropy), x.sigmoid(), unit)
    extreme = torch.cat([x[:3], torch.tensor([[-40.0, 0, 40]])])
    loss("binary_logits", both(F.binary_cross_entropy_with_logits), extreme, unit)
    logits, labels = torch.randn(4, 3, 2), torch.randint(3, (4, 2))
    shares = torch.cat([y[:3].softmax(1), torch.tensor([[0.0, 1, 0]])])
    loss("nll", F.nll_loss, logits.log_softmax(1), labels)
    loss("kl", partial(F.kl_div, reduction="batchmean"), x.log_softmax(1), shares)
    loss("smoothed", partial(F.cross_entropy, label_smoothing=0.2), logits, labels)
    loss("weighted", F.cross_entropy, logits, labels, torch.tensor([0.5, 2, 1]))
    loss("soft", F.cross_entropy, x, shares)


def initialisers() -> None:
    """The mean, the root mean square and the greatest magnitude of each new weight."""
    for name, module in {
        "linear": nn.Linear(20, 900),
        "embedding": nn.Embedding(100, 90),
        "conv": nn.Conv2d(6, 900, (2, 3), groups=3),
        "transpose": nn.ConvTranspose1d(6, 900, 5, groups=3),
        "layer_norm": nn.LayerNorm(3),
        "rms_norm": nn.RMSNorm(3),
        "group_norm": nn.GroupNorm(2, 4),
        "batch_norm": nn.BatchNorm2d(3),
        "attention": nn.MultiheadAttention(40, 4),
        "lstm_cell": nn.LSTMCell(3, 200),
        "gru_cell": nn.GRUCell(3, 300),
    }.items():
        for key, tensor in module.state_dict().items():
            x = tensor.float()
            summary = torch.stack([x.mean(), x.square().mean().sqrt(), x.abs().max()])
            keep(f"initial_{name}/summary", {key: summary})


class LowRank(nn.Module):  # type: ignore[misc]
    def __init__(self, a: Tensor) -> None:
        super().__init__()
        self.a, self.b = nn.Parameter(a), nn.Parameter(torch.zeros(5, 2, dtype=a.dtype))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + 1.5 * self.b @ self.a


def train(
    name: str,
    method: Callable[..., Any],
    schedule: Callable[..., Any] | None = None,
    clip: Callable[..., Any] | None = None,
    accumulate: int = 1,
    choose: Callable[[nn.Module], Any] = nn.Module.parameters,
) -> None:
    """100 steps in f64 of 4-5-2 with tanh, on four batches of 8 in turn."""
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 2)).double()
    x, y = torch.randn(32, 4).double(), torch.randn(32, 2).double()
    keep("training/before", model.state_dict())
    keep("training/inputs", [x, y])
    optimizer, history = method(choose(model)), []
    scheduler = schedule(optimizer) if schedule else None
    for step in range(100):
        rows = slice(step % 4 * 8, step % 4 * 8 + 8)
        loss = F.mse_loss(model[1](model[0](x[rows]).tanh()), y[rows])
        history.append(loss)
        (loss / accumulate).backward()
        if (step + 1) % accumulate == 0:
            if clip:
                clip(list(model.parameters()))
            optimizer.step()
            model.zero_grad()
            if scheduler:
                scheduler.step()
    keep(f"{name}/losses", [torch.stack(history)])
    names = [(index, key) for index in (0, 1) for key in ("weight", "bias")]
    keep(f"{name}/after", {f"{index}.{key}": getattr(model[index], key) for index, key in names})


def groups(model: nn.Module) -> list[dict[str, Any]]:
    return [
        {"params": weight, "lr": 0.01 * (3 if key[0] == "1" else 1)}
        | ({"weight_decay": 0} if weight.ndim < 2 else {})
        for key, weight in model.named_parameters()
    ]


def adapter(model: nn.Module) -> Any:
    factors = LowRank(torch.randn(2, 4).double())
    keep("lora/before", {"a": factors.a})
    parametrize.register_parametrization(model[0], "weight", factors)
    return factors.parameters()


def warm_cosine(optimizer: Any) -> Any:
    climb = schedules.LinearLR(optimizer, 1 / 10, total_iters=9)
    fall = schedules.CosineAnnealingLR(optimizer, 90, eta_min=0.001)
    return schedules.SequentialLR(optimizer, [climb, fall], [10])


def optimisers() -> None:
    sgd, adam = partial(optim.SGD, lr=0.05), partial(optim.Adam, lr=0.01)
    adamw = partial(optim.AdamW, lr=0.01)
    train("sgd", sgd)
    train("momentum", partial(sgd, momentum=0.9, weight_decay=0.01))
    train("dampened", partial(sgd, momentum=0.8, dampening=0.3))
    train("nesterov", partial(sgd, momentum=0.9, nesterov=True))
    train("adam", adam)
    train("amsgrad", partial(adam, betas=(0.8, 0.9), eps=1e-3, weight_decay=0.1, amsgrad=True))
    train("adamw", adamw)
    train("groups", partial(adamw, weight_decay=0.3), choose=groups)
    train("linear_rate", sgd, lambda x: schedules.LinearLR(x, 1, 0.2, 60))
    train("step_rate", sgd, lambda x: schedules.StepLR(x, 30, 0.5))
    train("cosine_rate", adamw, warm_cosine)
    train("clip_norm", sgd, clip=partial(nn.utils.clip_grad_norm_, max_norm=0.8))
    train("clip_value", sgd, clip=partial(nn.utils.clip_grad_value_, clip_value=0.1))
    clip = partial(nn.utils.clip_grad_norm_, max_norm=0.3)
    train("accumulated", partial(adamw, amsgrad=True), warm_cosine, clip, accumulate=3)
    train("frozen", adamw, choose=lambda model: model[1].parameters())
    train("lora", adamw, choose=adapter)


def main() -> None:
    torch.manual_seed(0)
    layers()
    losses()
    initialisers()
    optimisers()
    origin = f"PyTorch {torch.__version__}, written by benches/peers/kit.py"
    save_file(ENTRIES, DATA / "kit.safetensors", {"origin": origin})


if __name__ == "__main__":
    main()
