"""Times one peer on one workload, and prints the result as a line of JSON.

`first_s` is the first call, compiling included, and `median_s` is the median of the warm calls.
`cargo xtask bench --peers` runs this once for each pair, and sets the CPUs and threads for it.
"""

import argparse
import json
import statistics
from time import perf_counter

import adam
import eager
import fused
import pretrained
import train
import transform
from workload import Call, Group

WORKLOADS: Group = train.WORKLOADS | adam.WORKLOADS | transform.WORKLOADS
WORKLOADS |= fused.WORKLOADS | eager.WORKLOADS | pretrained.WORKLOADS

TOTAL_S = 2.0
SAMPLE_S = 2e-3
LEAST_SAMPLES = 7


def mean_time(call: Call, repeats: int = 1) -> float:
    start = perf_counter()
    for _ in range(repeats):
        call()
    return (perf_counter() - start) / repeats


def measure(call: Call) -> dict[str, float]:
    first, *_, warm = [mean_time(call) for _ in range(4)]
    # Short calls are timed in batches, so that reading the clock does not count.
    repeats = max(1, int(SAMPLE_S / warm))
    samples: list[float] = []
    deadline = perf_counter() + TOTAL_S
    while len(samples) < LEAST_SAMPLES or perf_counter() < deadline:
        samples.append(mean_time(call, repeats))
    return {"first_s": first, "median_s": statistics.median(samples)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=WORKLOADS)
    parser.add_argument("peer", nargs="?")
    parser.add_argument("--list", action="store_true", help="print each workload's peers")
    args = parser.parse_args()
    if args.list:
        print(json.dumps({name: list(peers) for name, peers in WORKLOADS.items()}))
        return
    setup = WORKLOADS.get(args.workload, {}).get(args.peer)
    if setup is None:
        parser.error("name a workload and one of its peers; --list shows them")
    print(json.dumps({"workload": args.workload, "peer": args.peer, **measure(setup())}))


if __name__ == "__main__":
    main()
