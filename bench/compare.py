#!/usr/bin/env python3
"""Times isobit beside llama.cpp on the same files and threads, and prints a Markdown table.

The engines take turns, so that a slow spell of the machine costs both. Figures are medians over all
repetitions, and llama.cpp gets the better of flash attention on and off.
"""

import argparse
import json
import os
import statistics
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

PREFILL_TOKENS = 512
DECODE_TOKENS = 128


@dataclass
class Samples:
    """Tokens a second for each repetition, and the largest resident set of any run."""

    prefill: list[float] = field(default_factory=list)
    decode: list[float] = field(default_factory=list)
    peak_bytes: int = 0


def run(command: list[object], samples: Samples) -> str:
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(words)}")
    samples.peak_bytes = max(samples.peak_bytes, usage.ru_maxrss * 1024)
    return output


def measure(model: Path, args: argparse.Namespace) -> dict[str, Samples]:
    shared: list[object] = ["-p", PREFILL_TOKENS, "-n", DECODE_TOKENS, "-t", args.threads]
    shared += ["-r", args.repetitions]
    results: dict[str, Samples] = defaultdict(Samples)
    for _ in range(args.rounds):
        for flash in ("on", "off"):
            peer = results[flash]
            command = [args.llama_bench, "-m", model, *shared, "-fa", flash, "-o", "json"]
            for test in json.loads(run(command, peer)):
                (peer.prefill if test["n_prompt"] else peer.decode).extend(test["samples_ts"])
        for act in ("int8", "int16"):
            command = [args.isobit, "bench", model, *shared, "--backend", "cpu", "--act", act]
            report = json.loads(run([*command, "--json"], results[act]))
            results[act].prefill += report["prefill_samples"]
            results[act].decode += report["decode_samples"]
    return results


def table_row(model: Path, results: dict[str, Samples]) -> str:
    cells = [model.stem]
    for part in ("prefill", "decode"):
        rate = {name: statistics.median(getattr(s, part)) for name, s in results.items()}
        peer = max(rate["on"], rate["off"])
        cells += [f"{peer:.1f}", f"{rate['int8']:.1f} ({rate['int8'] / peer:.2f}x)"]
        cells += [f"{rate['int16']:.1f} ({rate['int16'] / rate['int8']:.0%})"]
    cells += [f"{results['int8'].peak_bytes / model.stat().st_size:.2f}"]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_bench", type=Path, help="llama-bench, from a native build")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repetitions", type=int, default=1, help="in each round")
    args = parser.parse_args()

    engines = "llama.cpp | isobit | `--act int16`"
    print(f"| File | Prefill: {engines} | Decode: {engines} | Peak memory / file |")
    print("|---" * 8 + "|")
    for model in args.models:
        print(table_row(model, measure(model, args)), flush=True)


if __name__ == "__main__":
    main()
