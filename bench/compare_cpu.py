#!/usr/bin/env python3
"""Times isobit's cpu backend beside llama.cpp, and prints a Markdown table.

The engines take turns, so that a slow spell of the machine costs both. Figures are medians over the
rounds, and llama.cpp gets the better of flash attention on and off.
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from peers import isobit_bench, llama_bench


def cells(model: Path, args: argparse.Namespace, rounds: int, prefill: int, decode: int) -> str:
    options = ["-p", prefill, "-n", decode, "-t", args.threads, "-r", 1]
    samples: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        for flash in ("on", "off"):
            [test] = llama_bench(args.llama_bench, model, *options, "-fa", flash)
            samples[flash] += test["samples_ts"]
        for act in ["int8"] if args.brief else ["int8", "int16"]:
            samples[act] += isobit_bench(
                args.isobit, model, *options, "--backend", "cpu", "--act", act
            )
    rate = {name: statistics.median(rates) for name, rates in samples.items()}
    peer, ours = max(rate["on"], rate["off"]), rate["int8"]
    wide = "" if args.brief else f" | {rate['int16']:.1f} ({rate['int16'] / ours:.0%})"
    return f"{peer:.1f} | {ours:.1f} ({ours / peer:.2f}x){wide}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_bench", type=Path, help="llama-bench, from a native build")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prefill-rounds", type=int, default=2, help="of --prefill tokens")
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--decode", type=int, default=48)
    parser.add_argument("--brief", action="store_true", help="leaves out --act int16")
    parser.add_argument("--decode-rounds", type=int, default=5, help="of --decode tokens")
    args = parser.parse_args()

    engines = "llama.cpp | isobit" + ("" if args.brief else " | `--act int16`")
    print(
        f"| File | Prefill: {engines} | Decode: {engines} |\n"
        + "|---" * (5 if args.brief else 7)
        + "|"
    )
    for model in args.models:
        prefill = cells(model, args, args.prefill_rounds, args.prefill, 0)
        decode = cells(model, args, args.decode_rounds, 0, args.decode)
        print(f"| {model.stem} | {prefill} | {decode} |", flush=True)


if __name__ == "__main__":
    main()
