#!/usr/bin/env python3
"""Times isobit's cpu backend beside llama.cpp and ik_llama.cpp, and prints a Markdown table.

The engines take turns, so that a slow spell of the machine costs them all. Figures are medians over
the rounds, and each peer gets the best of its settings.
"""

import argparse
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from peers import isobit_bench, label, llama_bench


@dataclass(frozen=True)
class Peer:
    name: str
    program: Path
    settings: tuple[str, ...]


def measure(
    model: Path, peers: list[Peer], args: argparse.Namespace, prefill: int, rounds: int
) -> list[str]:
    """The table's rows for a prefill of this many tokens, or for decode if there are none."""
    sizes = ["-p", prefill, "-n", 0 if prefill else args.decode]
    options = [*sizes, *(["-d", args.depth] if args.depth else []), "-t", args.threads, "-r", 1]
    theirs: dict[tuple[Peer, str], list[float]] = defaultdict(list)
    ours: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        for peer in peers:
            for setting in peer.settings:
                [test] = llama_bench(peer.program, model, *options, *setting.split())
                theirs[peer, setting] += test["samples_ts"]
        for act in ["int8"] if args.brief else ["int8", "int16"]:
            device = ["--backend", "cpu", "--isa", args.isa, "--act", act]
            ours[act] += isobit_bench(args.isobit, model, *options, *device)

    best = [max(statistics.median(theirs[peer, way]) for way in peer.settings) for peer in peers]
    rows = []
    for act, rates in ours.items():
        rate = statistics.median(rates)
        option = "" if act == "int8" else f", `--act {act}`"
        versus = "".join(f" {other:.1f} | {rate / other:.2f} |" for other in best)
        rows.append(f"| {model.stem} | {label(prefill, args.depth)}{option} | {rate:.1f} |{versus}")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_bench", type=Path, help="llama.cpp's llama-bench")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--ik", type=Path, help="ik_llama.cpp's llama-bench")
    parser.add_argument(
        "--peer", action="append", help="a setting for llama-bench, in place of -fa on and -fa off"
    )
    parser.add_argument("--isobit", type=Path, default=Path(__file__).parents[1] / "build/isobit")
    parser.add_argument("--isa", default="auto", help="the one that the peers were built for")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--depth", type=int, default=0, help="tokens already read")
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--prefill-rounds", type=int, default=2, help="of --prefill tokens")
    parser.add_argument("--decode", type=int, default=48)
    parser.add_argument("--decode-rounds", type=int, default=5, help="of --decode tokens")
    parser.add_argument("--brief", action="store_true", help="leaves out --act int16")
    args = parser.parse_args()
    if min(args.prefill_rounds, args.decode_rounds) < 1:
        parser.error("there must be at least one round of each")

    peers = [Peer("llama.cpp", args.llama_bench, tuple(args.peer or ["-fa on", "-fa off"]))]
    if args.ik:
        peers.append(Peer("ik_llama.cpp", args.ik, ("-fa 1 -rtr 1", "-fa 1 -rtr 0")))
    print("| File | Test | isobit |" + "".join(f" {peer.name} | Ratio |" for peer in peers))
    print("|---" * (3 + 2 * len(peers)) + "|")
    for model in args.models:
        for prefill, rounds in ((args.prefill, args.prefill_rounds), (0, args.decode_rounds)):
            print(*measure(model, peers, args, prefill, rounds), sep="\n", flush=True)


if __name__ == "__main__":
    main()
