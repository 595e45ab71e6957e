#!/usr/bin/env python3
"""Prints the CPU time of a decoded token on OpenVINO's CPU device, for each format of the table.

It is the difference between a long and a short run on one thread, so that loading does not count.
"""

import argparse
import resource
import statistics
import tempfile
from pathlib import Path

from peers import isobit_bench

TABLES = ["f16", "q8_0", "q8_0_c", "q4_0_128"]
OPTIONS = ["--backend", "openvino", "--device", "CPU", "--threads", "1", "--ctx", "128"]
OPTIONS += ["--chunk", "1", "--draft", "none", "-r", "1", "-p", "0"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file whose output is tied to its table")
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--tokens", type=int, default=48)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as cache:

        def seconds(table: str, tokens: int) -> float:
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            options = [*OPTIONS, "--weight-cache", cache, "--embd", table, "-n", tokens]
            isobit_bench(args.isobit, args.model, *options)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

        samples: dict[str, list[float]] = {table: [] for table in TABLES}
        # The first run compiles, and the second checks what that cached.
        for table in 2 * TABLES:
            seconds(table, 1)
        for table in args.repeats * TABLES:
            extra = seconds(table, 1 + args.tokens) - seconds(table, 1)
            samples[table].append(1000 * extra / args.tokens)
    for table, ms in samples.items():
        print(f"--embd {table}: {statistics.median(ms):.0f} ms ({min(ms):.0f} to {max(ms):.0f})")


if __name__ == "__main__":
    main()
