"""Runs isobit's and llama.cpp's benchmarks. Each function gives tokens a second, by repetition."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def output_of(command: Sequence[object]) -> str:
    # A Path drops the "./" that keeps a program from being looked for on PATH.
    words = [str(word.absolute() if isinstance(word, Path) else word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def label(prefill: int, depth: int) -> str:
    """A test's name in a table. One with no prefill is a decode."""
    part = f"prefill {prefill}" if prefill else "decode"
    return f"{part} at depth {depth:,}" if depth else part


def decode_rate(receipt: dict[str, Any]) -> float:
    return float((len(receipt["tokens"]) - 1) / receipt["timings"]["decode_s"])


def isobit_bench(program: Path, model: Path, *options: object) -> list[float]:
    """The options must skip either prefill or decode."""
    # Writing the cache would compete with what is timed.
    cache = [] if "--weight-cache" in options else ["--weight-cache", "off"]
    report = json.loads(output_of([program, "bench", model, "--json", *cache, *options]))
    return [*report["prefill_samples"], *report["decode_samples"]]


def llama_bench(program: Path, model: Path, *options: object) -> list[dict[str, Any]]:
    """One record for each test that the options ask for, with its rates in `samples_ts`."""
    return list(json.loads(output_of([program, "-m", model, "-o", "json", *options])))
