#!/usr/bin/env python3
"""Times every command, route and Python call that computes beside llama.cpp, as a Markdown table.

The engines take turns on the same input, which is new in each round. The first round warms them up
and picks llama.cpp's fastest setting. Figures are medians of the others. Neither speculates.
A row is left out if its model or its program is not given.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import sweep_commands
import sweep_python
import sweep_routes
from sweep_setup import Row, Setup

MOST_ROUNDS = 25
MODELS = {
    "chat": "a small quantized chat model",
    "float": "the same in F16 or BF16",
    "large": "a larger quantized model, which is only loaded",
    "large-float": "the same in F16 or BF16",
    "wide": "a large vocabulary on few narrow layers, which shows the cost of a draw",
    "embedder": "an embedding model",
    "reranker": "a reranker",
    "folder": "safetensors, for --converter",
}


def measure(row: Row, seconds: float) -> tuple[float, float]:
    """The seconds of isobit, and of llama.cpp."""
    row.ours(0)
    peer = min(row.theirs, key=lambda setting: setting(0))
    end = time.monotonic() + seconds
    rounds: list[tuple[float, float]] = []
    while not rounds or (time.monotonic() < end and len(rounds) < MOST_ROUNDS):
        turn = len(rounds) + 1
        rounds.append((row.ours(turn), peer(turn)))
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_cpp", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("text", type=Path, help="a megabyte of prose, such as wiki.test.raw")
    for name, meaning in MODELS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="MODEL", help=meaning)
    parser.add_argument("--template", type=Path, help="a chat template that takes tools")
    parser.add_argument("--converter", help="the command that runs convert_hf_to_gguf.py")
    parser.add_argument("--python", action="store_true", help="also times the installed module")
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--backend", default="cpu", help="with any other, llama.cpp uses its GPU")
    parser.add_argument("--isa", default="auto", help="the one that llama.cpp was built for")
    parser.add_argument(
        "--peer", action="append", help="a setting for llama.cpp, in place of -fa on and -fa off"
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows to time")
    parser.add_argument("--seconds", type=float, default=1, help="of a row's rounds; 0 takes one")
    parser.add_argument("--seed", type=int, default=0, help="chooses the inputs")
    args = parser.parse_args()

    print("| Work | isobit, ms | llama.cpp, ms | Ratio |\n|---|---|---|---|")
    failed = False
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        setup = Setup(args, Path(folder), servers)
        for part in (sweep_commands, sweep_routes, sweep_python):
            for row in part.rows(setup):
                if not re.search(args.only, row.name):
                    continue
                try:
                    ours, theirs = measure(row, args.seconds)
                except SystemExit as error:
                    print(f"{row.name}: {error}", file=sys.stderr)
                    failed = True
                    continue
                times = f"{ours * 1e3:,.1f} | {theirs * 1e3:,.1f}"
                print(f"| {row.name} | {times} | {theirs / ours:.2f} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
