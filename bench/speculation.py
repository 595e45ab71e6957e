#!/usr/bin/env python3
"""Times each drafter against no speculation on a real chat model, and prints a Markdown table.

The drafters take turns, each run in a fresh process. Speeds are medians, of decoding alone,
and a ratio is the median of each round's.
"""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

from peers import decode_rate, output_of

SOURCE = """def read_scores(path):
    scores = {}
    with open(path) as file:
        for line in file:
            name, value = line.strip().split(",")
            scores[name] = float(value)
    return scores


def average(scores):
    if not scores:
        raise ValueError("there are no scores")
    return sum(scores.values()) / len(scores)


def report(path):
    scores = read_scores(path)
    mean = average(scores)
    for name in sorted(scores):
        mark = "above" if scores[name] > mean else "below"
        print(f"{name}: {scores[name]:.1f} ({mark} the mean)")
    print(f"mean: {mean:.2f}")
"""
EDIT = (
    f"```python\n{SOURCE}```\n\n"
    "Rewrite this code with the function average renamed to mean_score. Reply with the code only.\n"
)
STORY = "Write a story about a lighthouse keeper who finds a message in a bottle."
ESSAY = "Explain why the seasons change, and how they differ around the world."
TASKS = {
    "edit a file": [EDIT, "--temp", "0"],
    "a story, temperature 0.8": [STORY, "--temp", "0.8"],
    "an essay, temperature 0": [ESSAY, "--temp", "0"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("drafters", nargs="+", help="as --draft takes them")
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    print("| Task | Drafter | Guessed | Accepted | Tokens a second | Ratio |")
    print("|---|---|---|---|---|---|")
    for task, options in TASKS.items():
        command = [args.isobit, "run", args.model, *options, "--json", "--seed", 1, "-n", 256]
        runs: dict[str, list[dict[str, Any]]] = {name: [] for name in ["none", *args.drafters]}
        for _ in range(args.rounds):
            for name, receipts in runs.items():
                receipts.append(json.loads(output_of([*command, "--draft", name])))
        if len({receipt["digest"] for receipts in runs.values() for receipt in receipts}) != 1:
            raise SystemExit(f"{task}: the logits differ")
        for name, receipts in runs.items():
            rate = statistics.median(map(decode_rate, receipts))
            pairs = zip(receipts, runs["none"], strict=True)
            ratio = statistics.median(decode_rate(one) / decode_rate(plain) for one, plain in pairs)
            guessed, accepted = (
                statistics.median_low(receipt["timings"][key] for receipt in receipts)
                for key in ("drafted", "accepted")
            )
            row = [task, Path(name).stem, guessed, accepted, f"{rate:,.1f}", f"{ratio:.2f}"]
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
