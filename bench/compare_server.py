#!/usr/bin/env python3
"""Times `isobit serve` beside llama-server over HTTP, and prints a Markdown table.

Each client sends streamed requests one after another, with prompts that share nothing. Neither
server speculates. Figures are medians of the rounds after a warm-up.
"""

import argparse
import http.client
import json
import random
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from peers import serving


class Load(NamedTuple):
    port: int
    requests: int
    prompt: int
    reply: int
    temperature: float


class Round(NamedTuple):
    tokens_per_second: float
    first_token_s: float


def run_client(load: Load, seed: int) -> list[float]:
    """The seconds until each request's first token."""
    ids = random.Random(seed)
    waits = []
    for _ in range(load.requests):
        request = {
            "prompt": [ids.randrange(1000, 30000) for _ in range(load.prompt)],
            "n_predict": load.reply,
            "temperature": load.temperature,
            "seed": seed,
            "ignore_eos": True,
            "stream": True,
        }
        connection = http.client.HTTPConnection("127.0.0.1", load.port)
        start = time.monotonic()
        connection.request("POST", "/completion", json.dumps(request))
        response = connection.getresponse()
        last = response.readline()
        waits.append(time.monotonic() - start)
        last = (last + response.read()).strip().splitlines()[-1]
        connection.close()
        if json.loads(last.removeprefix(b"data: ")).get("tokens_predicted") != load.reply:
            raise SystemExit(f"a reply fell short: {last[:500]!r}")
    return waits


def measure(command: Sequence[object], args: argparse.Namespace) -> Round:
    rounds = []
    with ProcessPoolExecutor(args.clients) as clients, serving(command) as port:
        timed = Load(port, args.requests, args.prompt, args.reply, args.temperature)
        warm_up = timed._replace(requests=1, prompt=16, reply=8) if args.cpu else timed
        for index, load in enumerate([warm_up] + [timed] * args.rounds):
            seeds = range(index * args.clients, (index + 1) * args.clients)
            start = time.monotonic()
            waits = sum(clients.map(run_client, [load] * args.clients, seeds), [])
            rate = len(waits) * load.reply / (time.monotonic() - start)
            rounds.append(Round(rate, statistics.median(waits)))
    return Round(*map(statistics.median, zip(*rounds[1:], strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_server", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--cpu", action="store_true", help="otherwise on the GPU")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--requests", type=int, default=2, help="of each client in a round")
    parser.add_argument("--prompt", type=int, default=64)
    parser.add_argument("--reply", type=int, default=128)
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", action="append", help="options to try; the fastest set counts")
    args = parser.parse_args()

    context = 2 * (args.prompt + args.reply)
    ours = ["--backend", "cpu" if args.cpu else "cuda", "--draft", "none", "--weight-cache", "off"]
    theirs = ["-np", args.clients, "-c", args.clients * context, "-ngl", 0 if args.cpu else 999]
    print("| File | llama-server | isobit | Ratio | First token: llama-server | isobit |")
    print("|---|---|---|---|---|---|")
    for model in args.models:
        peer = max(
            measure([args.llama_server, "-m", model, *theirs, *options.split()], args)
            for options in args.peer or [""]
        )
        own = measure([args.isobit, "serve", model, "-c", context, *ours], args)
        ratio = own.tokens_per_second / peer.tokens_per_second
        print(
            f"| {model.stem} | {peer.tokens_per_second:,.1f} | {own.tokens_per_second:,.1f} "
            f"| {ratio:.2f} | {peer.first_token_s:.3f} s | {own.first_token_s:.3f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
