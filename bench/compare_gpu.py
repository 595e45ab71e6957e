#!/usr/bin/env python3
"""Times isobit's cuda backend, beside llama.cpp if it is given, and prints a Markdown table.

Figures are medians after a warm-up, in tokens a second. llama.cpp runs with flash attention.
"""

import argparse
import json
import statistics
from pathlib import Path

from peers import isobit_bench, label, llama_bench, output_of

PREFILL, DECODE, DEPTH = 512, 128, 8192
STREAMS = (8, 64)
# Each stream first reads this many tokens, untimed.
STREAM_PROMPT = 32

Rates = dict[str, list[float]]


def time_isobit(program: Path, model: Path, repetitions: int, brief: bool) -> Rates:
    def bench(prefill: int, depth: int, *more: object) -> list[float]:
        decode = 0 if prefill else DECODE
        sizes = ["-p", prefill, "-n", decode, "-d", depth, "-c", depth + prefill + decode + 1]
        return isobit_bench(program, model, "--backend", "cuda", "-r", repetitions, *sizes, *more)

    rates = {}
    for depth in [0] if brief else [0, DEPTH]:
        rates[label(PREFILL, depth)] = bench(PREFILL, depth)
        rates[label(0, depth)] = bench(0, depth)
    if brief:
        return rates
    for streams in STREAMS:
        rates[f"decode, {streams} streams"] = bench(0, STREAM_PROMPT, "--parallel", streams)
    rates["decode, `--act int16`"] = bench(0, 0, "--act", "int16")
    return rates


def time_llama_cpp(folder: Path, model: Path, repetitions: int, brief: bool) -> Rates:
    on_gpu: list[object] = ["-ngl", 999, "-fa", "on"]
    rates = {}
    sizes = ["-p", PREFILL, "-n", DECODE, "-d", 0 if brief else f"0,{DEPTH}", "-r", repetitions]
    for test in llama_bench(folder / "llama-bench", model, *on_gpu, *sizes):
        rates[label(test["n_prompt"], test["n_depth"])] = test["samples_ts"]
    for streams in () if brief else STREAMS:
        # The first repetition is the warm-up.
        counts = ",".join([str(streams)] * min(4, repetitions + 1))
        sizes = ["-npp", STREAM_PROMPT, "-ntg", DECODE, "-npl", counts, "-c", 256 * streams]
        command = [folder / "llama-batched-bench", "-m", model, *on_gpu, *sizes]
        lines = output_of([*command, "--output-format", "jsonl"]).splitlines()
        runs = [json.loads(line)["speed_tg"] for line in lines if line.startswith("{")]
        rates[f"decode, {streams} streams"] = runs[1:]
    rates["decode, `--act int16`"] = rates["decode"]
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--llama-cpp", type=Path, help="the bin folder of a CUDA build")
    parser.add_argument("--repetitions", type=int, default=5)
    parser.add_argument("--brief", action="store_true", help="only prefill and decode, at depth 0")
    args = parser.parse_args()

    print("| File | Test | isobit | llama.cpp | Ratio |\n|---|---|---|---|---|")
    for model in args.models:
        how = (model, args.repetitions, args.brief)
        peer = time_llama_cpp(args.llama_cpp, *how) if args.llama_cpp else {}
        for test, rates in time_isobit(args.isobit, *how).items():
            ours = statistics.median(rates)
            theirs = statistics.median(peer[test]) if peer else None
            versus = f"{theirs:,.0f} | {ours / theirs:.2f}" if theirs else " | "
            print(f"| {model.stem} | {test} | {ours:,.0f} | {versus} |", flush=True)


if __name__ == "__main__":
    main()
