"""Programs made by transforms, in f32. Only JAX compiles all three."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from workload import Call, Group

normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)


def layers(*sizes: int) -> list[Any]:
    """The weights, laid out [out, in], and the biases of a perceptron."""
    import jax.numpy as jnp

    arrays = []
    for inputs, outputs in pairwise(sizes):
        arrays += [normal((outputs, inputs)) / np.float32(inputs**0.5), 0.01 * normal(outputs)]
    return [jnp.array(array) for array in arrays]


def jax_per_example() -> Call:
    import jax
    import jax.numpy as jnp

    def loss(weights: list[Any], x: Any, label: Any) -> Any:
        w1, b1, w2, b2 = weights
        return -jax.nn.log_softmax(w2 @ jax.nn.relu(w1 @ x + b1) + b2)[label]

    gradients = jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0)))
    inputs = layers(64, 128, 10), jnp.array(normal((64, 64))), jnp.arange(64) % 10
    return lambda: jax.block_until_ready(gradients(*inputs))


def jax_ode() -> Call:
    import jax
    import jax.numpy as jnp

    weights = layers(2, 32, 2)
    data = jnp.array(normal((16, 2))), jnp.full(100, 0.02), jnp.array(normal((100, 16, 2)))

    def loss(weights: list[Any], start: Any, intervals: Any, targets: Any) -> Any:
        w1, b1, w2, b2 = weights

        def slope(y: Any) -> Any:
            return jnp.tanh(y @ w1.T + b1) @ w2.T + b2

        def advance(y: Any, h: Any) -> tuple[Any, Any]:
            k1 = slope(y)
            k2 = slope(y + k1 * (h / 2))
            k3 = slope(y + k2 * (h / 2))
            k4 = slope(y + k3 * h)
            after = y + (k1 + 2 * (k2 + k3) + k4) * (h / 6)
            return after, after

        return jnp.square(jax.lax.scan(advance, start, intervals)[1] - targets).mean()

    @partial(jax.jit, donate_argnums=0)
    def update(weights: list[Any], *data: Any) -> tuple[list[Any], Any]:
        value, grads = jax.value_and_grad(loss)(weights, *data)
        return [w - 0.01 * g for w, g in zip(weights, grads, strict=True)], value

    def step() -> None:
        nonlocal weights
        weights, value = update(weights, *data)
        value.block_until_ready()

    return step


def jax_newton() -> Call:
    import jax
    import jax.numpy as jnp

    def loss(weights: Any, x: Any, labels: Any) -> Any:
        logits = x @ weights
        return (jax.nn.softplus(logits) - logits * labels).mean() + 1e-4 * (weights**2).sum()

    def newton(weights: Any, *data: Any) -> Any:
        slopes, curvature = jax.grad(loss)(weights, *data), jax.hessian(loss)(weights, *data)
        return weights - jnp.linalg.solve(curvature, slopes)

    step = jax.jit(newton)
    labels = np.heaviside(normal(1024), np.float32(0))
    inputs = [jnp.array(array) for array in (0.02 * normal(64), normal((1024, 64)), labels)]
    return lambda: step(*inputs).block_until_ready()


WORKLOADS: Group = {
    "transform/per_example": {"jax": jax_per_example},
    "transform/ode": {"jax": jax_ode},
    "transform/newton": {"jax": jax_newton},
}
