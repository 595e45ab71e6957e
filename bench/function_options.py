#!/usr/bin/env python3
"""Prints a Markdown table of what each --requant, --embd and --kv value costs and saves.

KLD is from the file as it is, all at --act int16, over the second halves of a text's first chunks.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
from peers import isobit_bench, output_of

VALUES = {
    "--requant": ["q16", "r8", "q8_0", "q4_0", "q4_0_64", "q4_0_128", "q4_0_c"],
    "--embd": ["f16", "q8_0", "q8_0_c", "q4_0_128", "q4_0_c"],
    "--kv": ["int8", "int8,int16", "int16,int8"],
}
CHUNK = 256


def log_probabilities(
    args: argparse.Namespace, ids: list[int], folder: Path, *options: object
) -> np.ndarray:
    rows = []
    for start in range(0, args.chunks * CHUNK, CHUNK):
        middle = start + CHUNK // 2
        (folder / "prompt").write_text(json.dumps(ids[start:middle]))
        (folder / "forced").write_text(json.dumps(ids[middle : start + CHUNK]))
        files = ["--tokens", folder / "prompt", "--force-tokens", folder / "forced"]
        dump = ["--dump-logits", folder / "dump", "--act", "int16"]
        output_of([args.isobit, "run", args.model, "--json", *files, *dump, *options])
        rows += [np.fromfile(folder / f"dump/step_{i}.bin", "<f4") for i in range(CHUNK // 2)]
    logits = np.stack(rows).astype(np.float64)
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--chunks", type=int, default=4, help=f"of {CHUNK} tokens")
    args = parser.parse_args()

    ids = json.loads(output_of([args.isobit, "tokenize", args.model, "--file", args.text]))
    settings = [[flag, value] for flag, values in VALUES.items() for value in values]
    print(
        "| Option | Mean KLD | Packed weights, MB | Prefill 256 | Decode 32 |\n" + "|---" * 5 + "|"
    )
    base = None
    for setting in [["--requant", "none"], *settings]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            alone = [] if setting[0] == "--requant" else ["--requant", "none"]
            options = [*setting, *alone, "--backend", "cpu", "--weight-cache", folder / "cache"]
            ours = log_probabilities(args, ids, folder, *options)
            base = ours if base is None else base
            kld = (np.exp(base) * (base - ours)).sum(axis=1).mean()
            size = sum(path.stat().st_size for path in folder.glob("cache/*.data"))
            prefill, decode = (
                statistics.median(isobit_bench(args.isobit, args.model, "-r", 3, *sizes, *options))
                for sizes in (["-p", CHUNK, "-n", 0], ["-p", 0, "-n", 32])
            )
        label = f"`{' '.join(setting)}`"
        print(
            f"| {label} | {kld:.2g} | {size / 1e6:.1f} | {prefill:.0f} | {decode:.0f} |", flush=True
        )


if __name__ == "__main__":
    main()
