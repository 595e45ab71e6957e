"""Runs isobit's and llama.cpp's programs. A benchmark gives tokens a second, by repetition."""

import http.client
import json
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def words_of(command: Sequence[object]) -> list[str]:
    # A Path drops the "./" that keeps a program from being looked for on PATH.
    return [str(word.absolute() if isinstance(word, Path) else word) for word in command]


def output_of(command: Sequence[object]) -> str:
    words = words_of(command)
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def is_ready(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def serving(command: Sequence[object]) -> Iterator[int]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
    words = words_of([*command, "--port", port])
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(port):
                if server.poll() is not None:
                    raise SystemExit(f"{' '.join(words)} failed")
                time.sleep(0.02)
            yield port
        finally:
            server.terminate()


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
