"""Times every operation in lawgrad and in PyTorch, and prints a line of JSON for each row.

A row is named `sweep/OPERATION/DTYPE/SIZE/LAYOUT/EXECUTION/PASS`. Both sides get the same data, and
their results are compared. `cargo xtask bench sweep --peers` runs this.
"""

import argparse
import json
import math
import os
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any, TypeVar

import torch

from bridge import DTYPE_UNSUPPORTED, DTYPES, Call, Lacking, Lawgrad, Mode, Refused, Results, Tensor
from case import Case
from cases import CASES
from draw import Draw

T = TypeVar("T")

VARIANTS = {
    "operation": list(CASES),
    "dtype": ["f32", "f64", "bf16", "i64"],
    "size": ["small", "large"],
    "layout": ["contiguous", "transposed"],
    "execution": ["eager", "compiled"],
    "pass": ["forward", "backward"],
}

SAMPLE_S = 1e-4
LEAST_SAMPLES = 3

# Every row is timed briefly. One that is not `CLEAR` times above its goal is then timed for
# `ROUNDS` longer turns a side, and the medians of those stand, whether they are better or worse.
BRIEF_S, ROUND_S = 1e-3, 1e-2
CLEAR = 1.3
ROUNDS = 3

# A timing is taken again, so many times at most, if its threads waited this share of it for a core.
DISTURBED, RETAKES = 0.1, 4

# This only shows that both sides did the same work: the oracle is what checks accuracy.
AGREEMENT = {torch.float64: 1e-7, torch.float32: 1e-3, torch.bfloat16: 0.1}


def select(pattern: str) -> dict[str, list[str]]:
    """The variants that `pattern` names, and all of each kind that it does not mention."""
    chosen: dict[str, list[str]] = {}
    for word in filter(None, pattern.replace(",", "/").split("/")):
        kinds = [kind for kind, variants in VARIANTS.items() if word in variants]
        if kinds:
            chosen.setdefault(kinds[0], []).append(word)
        elif names := [name for name, case in CASES.items() if case.is_named(word)]:
            chosen.setdefault("operation", []).extend(names)
        else:
            known = " ".join(variant for variants in VARIANTS.values() for variant in variants)
            groups = " ".join(dict.fromkeys(case.group for case in CASES.values()))
            raise SystemExit(f"`{word}` is no group ({groups}), and is not among: {known}")
    return VARIANTS | {kind: list(dict.fromkeys(words)) for kind, words in chosen.items()}


def median_time(call: Callable[[], object], seconds: float) -> float:
    """The same method as `median_time` in `operations/modes.rs`."""

    def means(repeats: int, least: int, seconds: float) -> list[float]:
        samples: list[float] = []
        while len(samples) < least or seconds > 0:
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            samples.append((time.perf_counter() - start) / repeats)
            seconds -= samples[-1] * repeats
        return samples

    warm = min(means(1, 2, seconds / 2))
    return statistics.median_high(means(math.ceil(SAMPLE_S / warm), LEAST_SAMPLES, seconds))


def wait_until_idle() -> None:
    """OpenMP's threads spin for a while after their last work, which would slow the other side."""
    pause = 4e-3
    for _ in range(100):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 4:
            return


def waited(process: int) -> float:
    """The seconds for which the threads of `process` have waited for a core, where Linux tells."""
    files = Path(f"/proc/{process}/task").glob("*/schedstat")
    return sum(int(file.read_text().split()[1]) for file in files) * 1e-9


def undisturbed(process: int, timing: Callable[[], T]) -> T:
    """Another program on one core costs OpenMP a scheduler's tick a call, and lawgrad a thread."""
    attempts = []
    for attempt in range(1 + RETAKES):
        time.sleep(0.01 * attempt)
        before, start = waited(process), time.perf_counter()
        result = timing()
        attempts.append(((waited(process) - before) / (time.perf_counter() - start), result))
        if attempts[-1][0] < DISTURBED:
            break
    return min(attempts, key=lambda attempt: attempt[0])[1]


@dataclass(eq=False)
class Trial:
    """One case on one set of inputs."""

    name: str
    call: Call
    cotangents: list[Tensor]
    expected: Results
    dense: tuple[bool, bool]
    """Whether PyTorch returns a view, forward and backward. Both sides then also copy it out."""

    @staticmethod
    def prepare(name: str, case: Case, draw: Draw, backward: bool) -> "Trial":
        call = case.call(draw)
        values = call.values()
        cotangents = []
        if backward and any(y.requires_grad for y in values):
            cotangents = [draw.cotangent(y) for y in values if y.is_floating_point()]
        expected = call.pull_back(values, cotangents)
        sources = {x.untyped_storage().data_ptr() for x in call.inputs}
        view = any(y.untyped_storage().data_ptr() in sources for y in values)
        repeats = any(0 in g.stride() and g.numel() > 1 for g in expected.gradients)
        return Trial(name, call, cotangents, expected, (view, view or repeats))

    def in_pytorch(self, backward: bool) -> Callable[[], object]:
        call = self.call if backward else self.call.without_gradients()
        run: Callable[[], Any] = partial(call.function, *call.args, **call.kwargs)
        if backward:
            run = partial(with_gradients, run, call.variables, self.cotangents)
        if not self.dense[backward]:
            return run
        if isinstance(run(), torch.Tensor):
            return lambda: run().contiguous()
        return lambda: [y.contiguous() for y in run()]


def with_gradients(
    forward: Callable[[], Any], variables: list[Tensor], cotangents: list[Tensor]
) -> list[Tensor]:
    values = forward()
    values = [values] if isinstance(values, torch.Tensor) else values
    # Indices come after the floats.
    return [*values, *torch.autograd.grad(values[: len(cotangents)], variables, cotangents)]


def distance(ours: Tensor, theirs: Tensor) -> float:
    wide = torch.promote_types(theirs.dtype, torch.float32)
    return float(torch.dist(ours.to(wide), theirs.to(wide)) / theirs.to(wide).norm())


def disagreement(case: Case, trial: Trial, ours: Results) -> str | None:
    theirs = trial.expected
    pairs = zip(ours.values + ours.gradients, theirs.values + theirs.gradients, strict=True)
    for index, (a, b) in enumerate(pairs):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"result {index} is {a.dtype}{[*a.shape]}, not {b.dtype}{[*b.shape]}"
        if index >= case.determined or torch.equal(a, b):
            continue
        if not b.is_floating_point():
            return f"result {index} is not PyTorch's"
        if distance(a, b) <= AGREEMENT[b.dtype]:
            continue
        # It may be PyTorch that is off: it rounds a long bf16 product at every step.
        exact = trial.call.in_f64(trial.cotangents)
        error = distance(a, (exact.values + exact.gradients)[index])
        if not error <= AGREEMENT[b.dtype]:
            return f"result {index} is off by {error:.2g} of its norm"
    return None


@dataclass
class Row:
    """One trial in one mode, with the seconds of each turn in lawgrad and in PyTorch."""

    trial: Trial
    execution: str
    direction: str
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)

    def report(self) -> dict[str, Any]:
        return {
            "workload": f"{self.trial.name}/{self.execution}/{self.direction}",
            "call": str(self.trial.call),
            "lawgrad_s": statistics.median(self.ours),
            "torch_s": statistics.median(self.theirs),
        }


def take_turn(rows: list[Row], seconds: float, lawgrad: Lawgrad) -> None:
    """lawgrad times every row and then PyTorch does, so that there is one wait for each."""
    trials = [(trial, list(own)) for trial, own in groupby(rows, lambda row: row.trial)]
    wait_until_idle()
    for trial, own in trials:
        modes = [Mode(r.execution == "compiled", r.direction == "backward", seconds) for r in own]
        timing = partial(lawgrad.time, trial.call, trial.cotangents, modes, trial.dense)
        times = undisturbed(lawgrad.pid, timing)
        for row, ours in zip(own, times, strict=True):
            row.ours.append(ours)
    wait_until_idle()
    for trial, own in trials:
        for direction in dict.fromkeys(row.direction for row in own):
            call = trial.in_pytorch(direction == "backward")
            theirs = undisturbed(os.getpid(), partial(median_time, call, seconds))
            for row in own:
                if row.direction == direction:
                    row.theirs.append(theirs)


def checked_rows(
    operation: str, dtype: str, chosen: dict[str, list[str]], seed: int, lawgrad: Lawgrad
) -> list[Row]:
    """The rows to time. A result that is not PyTorch's is reported here."""
    case, found = CASES[operation], []
    for size, layout in product(chosen["size"], chosen["layout"]):
        draw = Draw(f"{seed} {operation} {size}", DTYPES[dtype], size, layout)
        name = f"sweep/{operation}/{dtype}/{size}/{layout}"
        trial = Trial.prepare(name, case, draw, "backward" in chosen["pass"])
        passes = [p for p in chosen["pass"] if p == "forward" or trial.cotangents]
        is_repeat = layout != "contiguous" and all(x.is_contiguous() for x in trial.call.inputs)
        if is_repeat or not passes:
            continue
        try:
            fault = disagreement(case, trial, lawgrad.run(trial.call, trial.cotangents))
            found += [Row(trial, *mode) for mode in product(chosen["execution"], passes)]
        except (Lacking, Refused) as error:
            is_expected = dtype == "i64" and getattr(error, "code", None) == DTYPE_UNSUPPORTED
            fault = None if is_expected else str(error)
        if fault:
            print(json.dumps({"workload": trial.name, "error": f"{trial.call}: {fault}"}))
    return found


def measure(rows: list[Row], goal: float, lawgrad: Lawgrad) -> None:
    if rows:
        take_turn(rows, BRIEF_S, lawgrad)
    close = [row for row in rows if row.theirs[0] < CLEAR * goal * row.ours[0]]
    for row in close:
        row.ours, row.theirs = [], []
    for _ in range(ROUNDS if close else 0):
        take_turn(close, ROUND_S, lawgrad)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", help="benches/operations, built")
    parser.add_argument("pattern", nargs="?", default="", help="variants, as in softmax/f32/large")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--goals", type=float, nargs=2, required=True, metavar=("F32", "OTHER"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    chosen, lawgrad = select(args.pattern), Lawgrad(args.executable)
    for operation, dtype in product(chosen["operation"], chosen["dtype"]):
        if dtype in CASES[operation].dtypes:
            rows = checked_rows(operation, dtype, chosen, args.seed, lawgrad)
            measure(rows, args.goals[dtype != "f32"], lawgrad)
            for row in rows:
                print(json.dumps(row.report()), flush=True)


if __name__ == "__main__":
    main()
