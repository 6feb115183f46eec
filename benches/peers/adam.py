"""Whole training steps with Adam, in f32. Each loss is written once, on either peer's layers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from workload import Call, Group

RATE = 1e-3

rng = np.random.default_rng(0)
normal = partial(rng.standard_normal, dtype=np.float32)


@dataclass
class Layers:
    relu: Callable[..., Any]
    tanh: Callable[..., Any]
    gelu: Callable[..., Any]
    linear: Callable[..., Any]
    convolve: Callable[..., Any]
    pool: Callable[..., Any]
    norm: Callable[..., Any]
    attend: Callable[..., Any]
    cross_entropy: Callable[..., Any]


@dataclass
class Problem:
    weights: list[Any]
    batch: tuple[Any, Any]
    loss: Callable[[Layers, list[Any], Any, Any], Any]


def dense(*shape: int) -> list[Any]:
    """Weights of this shape and their bias, spread as PyTorch's layers start."""
    bound = np.prod(shape[1:]) ** -0.5
    return [rng.uniform(-bound, bound, size).astype(np.float32) for size in (shape, shape[0])]


def small() -> Problem:
    def loss(f: Layers, w: list[Any], x: Any, y: Any) -> Any:
        hidden = f.tanh(f.linear(f.tanh(f.linear(x, *w[:2])), *w[2:4]))
        return ((f.linear(hidden, *w[4:]) - y) ** 2).mean()

    weights = dense(64, 16) + dense(64, 64) + dense(4, 64)
    return Problem(weights, (normal((32, 16)), normal((32, 4))), loss)


def cnn() -> Problem:
    def loss(f: Layers, w: list[Any], x: Any, y: Any) -> Any:
        for first in (0, 2):
            x = f.pool(f.relu(f.convolve(x, w[first], w[first + 1])))
        return f.cross_entropy(f.linear(x.reshape(len(x), -1), *w[4:]), y)

    weights = dense(16, 1, 3, 3) + dense(32, 16, 3, 3) + dense(10, 32 * 49)
    return Problem(weights, (normal((64, 1, 28, 28)), rng.integers(0, 10, 64)), loss)


def gpt() -> Problem:
    def loss(f: Layers, w: list[Any], x: Any, y: Any) -> Any:
        h = w[0][x] + w[1]
        for first in range(4, len(w), 12):
            own = w[first : first + 12]
            heads = f.linear(f.norm(h, *own[:2]), *own[2:4]).reshape(*x.shape, 3, 4, 32)
            mixed = f.attend(*(heads[:, :, part].swapaxes(1, 2) for part in range(3)))
            h = h + f.linear(mixed.swapaxes(1, 2).reshape(h.shape), *own[4:6])
            h = h + f.linear(f.gelu(f.linear(f.norm(h, *own[6:8]), *own[8:10])), *own[10:])
        return f.cross_entropy((f.norm(h, *w[2:4]) @ w[0].T).reshape(-1, 65), y.reshape(-1))

    norm: list[Any] = [np.ones(128, np.float32), np.zeros(128, np.float32)]
    weights = [0.1 * normal((65, 128)), 0.1 * normal((64, 128)), *norm]
    for _ in range(4):
        weights += norm + dense(384, 128) + dense(128, 128)
        weights += norm + dense(512, 128) + dense(128, 512)
    return Problem(weights, (rng.integers(0, 65, (12, 64)), rng.integers(0, 65, (12, 64))), loss)


def on_torch(make: Callable[[], Problem], compiled: bool) -> Call:
    import torch
    from torch.nn import functional

    layers = Layers(
        relu=functional.relu,
        tanh=torch.tanh,
        gelu=partial(functional.gelu, approximate="tanh"),
        linear=functional.linear,
        convolve=partial(functional.conv2d, padding=1),
        pool=partial(functional.max_pool2d, kernel_size=2),
        norm=lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
        attend=partial(functional.scaled_dot_product_attention, is_causal=True),
        cross_entropy=functional.cross_entropy,
    )
    problem = make()
    batch = [torch.tensor(array) for array in problem.batch]
    weights = [torch.tensor(array, requires_grad=True) for array in problem.weights]
    optimizer = torch.optim.Adam(weights, RATE, fused=True)

    def eager_loss(x: Any, y: Any) -> Any:
        return problem.loss(layers, weights, x, y)

    loss = torch.compile(eager_loss) if compiled else eager_loss

    def step() -> None:
        optimizer.zero_grad()
        loss(*batch).backward()
        optimizer.step()

    return step


def on_jax(make: Callable[[], Problem]) -> Call:
    import jax
    import jax.numpy as jnp

    def attend(q: Any, k: Any, v: Any) -> Any:
        scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
        return jax.nn.softmax(jnp.where(jnp.tri(q.shape[-2], dtype=bool), scores, -jnp.inf)) @ v

    def cross_entropy(logits: Any, labels: Any) -> Any:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    window = (1, 1, 2, 2)
    layers = Layers(
        relu=jax.nn.relu,
        tanh=jnp.tanh,
        gelu=jax.nn.gelu,
        linear=lambda x, weight, bias: x @ weight.T + bias,
        convolve=lambda x, w, bias: jax.lax.conv(x, w, (1, 1), "SAME") + bias[:, None, None],
        pool=lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID"),
        norm=lambda x, weight, bias: jax.nn.standardize(x, epsilon=1e-5) * weight + bias,
        attend=attend,
        cross_entropy=cross_entropy,
    )
    problem = make()
    batch = [jnp.array(array) for array in problem.batch]
    slots = [(jnp.array(w), jnp.zeros(w.shape), jnp.zeros(w.shape)) for w in problem.weights]
    state = slots, jnp.zeros((), jnp.float32)

    @partial(jax.jit, donate_argnums=0)
    def update(state: Any, *batch: Any) -> Any:
        slots, count = state[0], state[1] + 1
        loss = partial(problem.loss, layers)
        value, grads = jax.value_and_grad(loss)([slot[0] for slot in slots], *batch)
        updated = []
        for (weight, mean, square), grad in zip(slots, grads, strict=True):
            mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad * grad
            scale = jnp.sqrt(square / (1 - 0.999**count)) + 1e-8
            updated.append((weight - RATE / (1 - 0.9**count) * mean / scale, mean, square))
        return (updated, count), value

    def step() -> None:
        nonlocal state
        state, value = update(state, *batch)
        value.block_until_ready()

    return step


WORKLOADS: Group = {
    f"train/{make.__name__}": {
        "torch": partial(on_torch, make, compiled=False),
        "torch.compile": partial(on_torch, make, compiled=True),
        "jax": partial(on_jax, make),
    }
    for make in (small, cnn, gpt)
}
