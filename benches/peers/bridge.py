"""Makes one call in both libraries: PyTorch here, and lawgrad through `benches/operations`."""

import json
import math
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

import torch

Tensor: TypeAlias = torch.Tensor
DType: TypeAlias = torch.dtype

DTYPES: dict[str, DType] = {
    "bool": torch.bool,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "u16": torch.uint16,
    "u32": torch.uint32,
    "u64": torch.uint64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}

# Arguments that say where a result lies, and nothing about its values.
PLACEMENT = {"device", "memory_format"}

# A trace needs a bound on the length of these results.
DATA_DEPENDENT = {"nonzero", "masked_select"}

# lawgrad's error codes.
DTYPE_MISMATCH = 102
DTYPE_UNSUPPORTED = 103
SCALAR_UNFIT = 104


class Lacking(Exception):
    """The call uses a feature that lawgrad does not have."""


class Refused(Exception):
    """lawgrad returned an error, or with code 0 broke one of its promises."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"error[{code}]: {message}")
        self.code = code


def tensors_in(tree: object) -> Iterator[Tensor]:
    if isinstance(tree, torch.Tensor):
        yield tree
    elif isinstance(tree, list | tuple | dict):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from tensors_in(child)


def map_leaves(convert: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with every leaf converted, in the order of `tensors_in`."""
    if isinstance(tree, dict):
        return {key: map_leaves(convert, child) for key, child in tree.items()}
    if isinstance(tree, list | tuple):
        children = [map_leaves(convert, child) for child in tree]
        return children if isinstance(tree, list) else tuple(children)
    return convert(tree)


@dataclass
class Results:
    values: list[Tensor]
    gradients: list[Tensor]


@dataclass
class Mode:
    """A way to run a call, and about how long to time it for."""

    compiled: bool
    backward: bool
    seconds: float


@dataclass
class Call:
    """A call of PyTorch's `function`, which the row `name` of the table answers."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def inputs(self) -> list[Tensor]:
        return list(tensors_in((self.args, self.kwargs)))

    @property
    def variables(self) -> list[Tensor]:
        return [x for x in self.inputs if x.requires_grad]

    def map(self, convert: Callable[[Tensor], Tensor]) -> "Call":
        """The same call on converted tensors, each of which is a variable of its own."""
        return self.replace(lambda x: convert(x.detach()).requires_grad_(x.requires_grad))

    def without_gradients(self) -> "Call":
        return self.replace(torch.Tensor.detach)

    def replace(self, convert: Callable[[Tensor], Tensor]) -> "Call":
        def leaf(x: Any) -> Any:
            return convert(x) if isinstance(x, torch.Tensor) else x

        return Call(self.name, self.function, *map_leaves(leaf, (self.args, self.kwargs)))

    def values(self) -> list[Tensor]:
        return list(tensors_in(self.function(*self.args, **self.kwargs)))

    def pull_back(self, values: list[Tensor], cotangents: list[Tensor]) -> Results:
        """`values`, and the gradients of their inner product with any `cotangents`."""
        floats = [y for y in values if y.is_floating_point()]
        pairs = [(y, c) for y, c in zip(floats, cotangents, strict=False) if y.requires_grad]
        gradients: Sequence[Tensor] = []
        if pairs:
            outputs, seeds = zip(*pairs, strict=True)
            gradients = torch.autograd.grad(outputs, self.variables, seeds, materialize_grads=True)
        return Results([y.detach() for y in values], list(gradients))

    def in_f64(self, cotangents: list[Tensor]) -> Results:
        wide = self.map(lambda x: x.double() if x.is_floating_point() else x)
        return wide.pull_back(wide.values(), [c.double() for c in cotangents])

    def __str__(self) -> str:
        def show(x: Any) -> Any:
            if not isinstance(x, torch.Tensor):
                return x
            strides = "" if x.is_contiguous() else f" by {list(x.stride())}"
            return f"{NAMES.get(x.dtype, x.dtype)}{list(x.shape)}{strides}"

        named = [f"{key}={map_leaves(show, value)}" for key, value in self.kwargs.items()]
        listed = ", ".join([*map(str, map_leaves(show, self.args)), *named])
        return f"{self.name}({listed})".replace("'", "")


def dtype_name(dtype: DType) -> str:
    if dtype not in NAMES:
        raise Lacking("complex and 8-bit floats")
    return NAMES[dtype]


def encode(leaf: Any, tensors: list[Tensor]) -> Any:
    """`leaf` as JSON. A tensor is added to `tensors`, and named by its place there."""
    if isinstance(leaf, torch.Tensor):
        tensors.append(leaf)
        return {"tensor": len(tensors) - 1}
    if isinstance(leaf, float) and not math.isfinite(leaf):
        return {"float": str(leaf)}
    if leaf is None or isinstance(leaf, bool | int | float | str):
        return leaf
    if isinstance(leaf, torch.dtype):
        return {"dtype": dtype_name(leaf)}
    if isinstance(leaf, slice):
        return {"slice": [leaf.start, leaf.stop, leaf.step]}
    return {type(leaf).__name__: str(leaf)}


def describe(x: Tensor) -> dict[str, Any]:
    return {
        "dtype": dtype_name(x.dtype),
        "shape": x.shape,
        "strides": x.stride(),
        "offset": x.storage_offset(),
        "len": x.untyped_storage().nbytes() // x.element_size(),
    }


def storage_bytes(x: Tensor) -> Any:
    raw = torch.empty(0, dtype=torch.uint8).set_(x.untyped_storage())
    # The gaps of a view may hold any byte, which lawgrad refuses as a bool.
    return (raw.clamp_max_(1) if x.dtype == torch.bool else raw).numpy().data


class Lawgrad:
    """The process that holds the table."""

    def __init__(self, executable: str) -> None:
        process = subprocess.Popen([executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdin and process.stdout
        self.pid, self.requests, self.replies = process.pid, process.stdin, process.stdout
        self.operations: list[str] = json.loads(self.replies.readline())["operations"]

    def run(self, call: Call, cotangents: list[Tensor]) -> Results:
        """The results that eager and compiled code agree on."""
        reply = self.ask(call, cotangents, (), (False, False))
        tensors = [self.read(DTYPES[x["dtype"]], x["shape"]) for x in reply["tensors"]]
        return Results(tensors[: reply["values"]], tensors[reply["values"] :])

    def time(
        self, call: Call, cotangents: list[Tensor], timed: Sequence[Mode], dense: Sequence[bool]
    ) -> list[float]:
        """The median seconds of a call in each mode."""
        return list(self.ask(call, cotangents, timed, dense)["times"])

    def ask(
        self, call: Call, cotangents: list[Tensor], timed: Sequence[Mode], dense: Sequence[bool]
    ) -> Any:
        inputs: list[Tensor] = []
        kwargs = {key: value for key, value in call.kwargs.items() if key not in PLACEMENT}
        if call.name in DATA_DEPENDENT:
            kwargs["most"] = len(call.values()[0])
        args, kwargs = map_leaves(lambda leaf: encode(leaf, inputs), (call.args, kwargs))
        request = {
            "name": call.name,
            "args": args,
            "kwargs": kwargs,
            "variables": [i for i, x in enumerate(inputs) if x.requires_grad and cotangents],
            "cotangents": len(cotangents),
            "timed": [asdict(mode) for mode in timed],
            "dense": dense,
            "tensors": [describe(x) for x in inputs + cotangents],
        }
        self.requests.write(json.dumps(request).encode() + b"\n")
        self.requests.writelines(storage_bytes(x) for x in inputs + cotangents)
        self.requests.flush()

        line = self.replies.readline()
        if not line:
            raise SystemExit(f"lawgrad's process ended during {call}")
        reply = json.loads(line)
        if "lacks" in reply:
            raise Lacking(reply["lacks"])
        if "error" in reply:
            raise Refused(reply["code"], reply["error"])
        return reply

    def read(self, dtype: DType, shape: list[int]) -> Tensor:
        x = torch.empty(shape, dtype=dtype)
        storage_bytes(x)[:] = self.replies.read(x.nbytes)
        return x
