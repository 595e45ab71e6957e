#!/usr/bin/env python3
"""Times a GPU backend of isobit, beside llama.cpp if it is given, and prints a Markdown table.

Figures are medians after a warm-up, in tokens a second. llama.cpp runs with flash attention.
A test is `prefill:TOKENS` or `decode:STREAMS`, and may end in `@DEPTH`.
"""

import argparse
import json
import re
import shlex
import statistics
from dataclasses import dataclass
from pathlib import Path

from peers import isobit_bench, label, llama_bench, output_of

DECODE = 128
# Each of several streams first reads this many tokens, untimed.
STREAM_PROMPT = 32
# Both engines read a longer prompt in steps of this many tokens.
LARGEST_STEP = 2048
BRIEF = "prefill:512,decode:1"
USUAL = f"{BRIEF},prefill:512@8192,decode:1@8192,decode:8,decode:64"


@dataclass(frozen=True)
class Test:
    prefill: int  # 0 for a decode
    streams: int
    depth: int

    def name(self) -> str:
        streams = f", {self.streams} streams" if self.streams > 1 else ""
        return label(self.prefill, self.depth) + streams

    def decode(self) -> int:
        return 0 if self.prefill else DECODE

    def start(self) -> int:
        return self.depth or (STREAM_PROMPT if self.streams > 1 else 0)

    def step(self) -> int:
        return min(max(self.prefill, 512), LARGEST_STEP)


def parse_tests(text: str) -> list[Test]:
    tests = []
    for word in text.split(","):
        match = re.fullmatch(r"(prefill|decode):([1-9]\d*)(?:@(\d+))?", word)
        if not match:
            raise argparse.ArgumentTypeError(f"{word!r} is not a test")
        count, depth = int(match[2]), int(match[3] or 0)
        tests.append(Test(count, 1, depth) if match[1] == "prefill" else Test(0, count, depth))
    return tests


def time_isobit(args: argparse.Namespace, model: Path, test: Test, variant: str) -> list[float]:
    context = test.start() + test.prefill + test.decode() + 1
    sizes = ["-p", test.prefill, "-n", test.decode(), "-d", test.start(), "-c", context]
    schedule = ["--backend", args.backend, "--chunk", test.step(), "--parallel", test.streams]
    options = [*shlex.split(variant), *(["--cpu-moe"] if args.cpu_moe else [])]
    return isobit_bench(args.isobit, model, "-r", args.repetitions, *sizes, *schedule, *options)


def time_llama_cpp(args: argparse.Namespace, model: Path, test: Test) -> list[float]:
    options: list[object] = ["-ngl", 999, "-fa", "on", "-ub", test.step()]
    if args.cpu_moe:
        options += ["-ncmoe", 999]
    options += shlex.split(args.peer)
    if test.streams == 1:
        sizes = ["-p", test.prefill, "-n", test.decode(), "-d", test.depth, "-r", args.repetitions]
        [record] = llama_bench(args.llama_cpp / "llama-bench", model, *options, *sizes)
        return list(record["samples_ts"])
    # The first repetition is the warm-up.
    counts = ",".join([str(test.streams)] * min(4, args.repetitions + 1))
    context = (test.start() + 2 * DECODE) * test.streams
    sizes = ["-npp", test.start(), "-ntg", DECODE, "-npl", counts, "-c", context]
    command = [args.llama_cpp / "llama-batched-bench", "-m", model, *options, *sizes]
    lines = output_of([*command, "--output-format", "jsonl"]).splitlines()
    return [json.loads(line)["speed_tg"] for line in lines if line.startswith("{")][1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--llama-cpp", type=Path, help="the bin folder of a build for the same API")
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--repetitions", type=int, default=5)
    parser.add_argument("--tests", type=parse_tests, default=USUAL, help=f"default: {USUAL}")
    parser.add_argument(
        "--brief", dest="tests", action="store_const", const=parse_tests(BRIEF), help=BRIEF
    )
    parser.add_argument(
        "--variant", action="append", help="isobit's options for a row, as --variant='--requant r8'"
    )
    parser.add_argument("--peer", default="", help="more options for llama.cpp")
    parser.add_argument("--cpu-moe", action="store_true", help="both keep the experts on the host")
    args = parser.parse_args()

    print("| File | Test | isobit | llama.cpp | Ratio |\n|---|---|---|---|---|")
    for model in args.models:
        for test in args.tests:
            theirs = args.llama_cpp and statistics.median(time_llama_cpp(args, model, test))
            for variant in args.variant or [""]:
                ours = statistics.median(time_isobit(args, model, test, variant))
                name = test.name() + (f", `{variant}`" if variant else "")
                versus = f"{theirs:,.0f} | {ours / theirs:.2f}" if theirs else " | "
                print(f"| {model.stem} | {name} | {ours:,.0f} | {versus} |", flush=True)


if __name__ == "__main__":
    main()
