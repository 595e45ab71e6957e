"""Compares replies with and without speculation, through the server. It needs no packages, so it
also runs on a bare GPU host:

    speculation_check.py ISOBIT MODEL PROMPTS.json DRAFTER... [-- OPTION...]

PROMPTS.json is a list of lists of token ids.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from running_server import Server

# So that a step has room for every guess of each.
AT_ONCE = 7


class Outcome(NamedTuple):
    replies: list  # tokens and logprobs
    dumps: list  # hashes, sorted
    drafted: int
    accepted: int


def hash_and_remove(folder):
    digest = hashlib.sha256()
    for step in range(len(list(folder.iterdir()))):
        digest.update((folder / f"step_{step}.bin").read_bytes())
    shutil.rmtree(folder)
    return digest.hexdigest()


def outcome(isobit, model, prompts, length, *options):
    """Of every prompt, at temperature 0 and then 0.8."""
    shared = {"n_predict": length, "seed": 1, "ignore_eos": True, "n_probs": 2}
    requests = [
        {**shared, "prompt": prompt, "temperature": temperature, "return_tokens": True}
        for prompt in prompts
        for temperature in (0, 0.8)
    ]
    with tempfile.TemporaryDirectory() as dumps:
        server = Server(isobit, model, "--dump-logits", dumps, "--parallel", AT_ONCE, *options)
        with server, ThreadPoolExecutor(len(requests)) as clients:
            answers = list(clients.map(lambda one: server.post("/completion", one).json, requests))
        hashes = sorted(map(hash_and_remove, list(Path(dumps).iterdir())))
    assert len(hashes) == len(requests)
    assert all(len(answer["tokens"]) == length for answer in answers)
    return Outcome(
        [(answer["tokens"], answer["completion_probabilities"]) for answer in answers],
        hashes,
        sum(answer["timings"].get("draft_n", 0) for answer in answers),
        sum(answer["timings"].get("draft_n_accepted", 0) for answer in answers),
    )


def check(isobit, model, prompts, drafters, length, draft_lengths, *options, servers=1):
    """Returns the share of guesses accepted, by drafter and draft length."""

    def run(case):
        drafting = ["--draft", case[0], "--draft-max", case[1], "--draft-always"]
        return outcome(isobit, model, prompts, length, *drafting, *options)

    cases = [(drafter, most) for drafter in drafters for most in draft_lengths]
    with ThreadPoolExecutor(servers) as pool:
        plain, *others = pool.map(run, [("none", 1), *cases])
    assert plain.drafted == 0
    for case, other in zip(cases, others, strict=True):
        assert other.replies == plain.replies, f"tokens or logprobs differ with {case}"
        assert other.dumps == plain.dumps, f"logits differ with {case}"
        assert 0 < other.accepted < other.drafted, case
    return {case: other.accepted / other.drafted for case, other in zip(cases, others, strict=True)}


if __name__ == "__main__":
    words = [*sys.argv[1:], "--"]
    path, target, prompt_file, *names = words[: words.index("--")]
    program = SimpleNamespace(path=path, env={"ISOBIT_HOME": tempfile.gettempdir() + "/isobit"})
    texts = json.loads(Path(prompt_file).read_text())
    more = words[words.index("--") + 1 : -1]
    shares = check(program, target, texts, names, 256, range(1, 9), *more, servers=6)
    for (name, count), share in shares.items():
        print(f"{name}, {count} at most: equal; {share:.0%} accepted")
