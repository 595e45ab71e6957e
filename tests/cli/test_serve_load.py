"""Under load, with preemption, shared prefixes and clients that leave, answers stay the same."""

import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from running_server import Server

REQUESTS, CLIENTS = 1000, 24


def random_request(choose, prefixes):
    prefix = choose.choice(prefixes)
    own = choose.choices(range(256), k=choose.randint(1, 60))
    return {
        "prompt": prefix[: choose.randint(0, len(prefix))] + own,
        "n_predict": choose.choice([1, 3, 8, 20, choose.randint(1, 150)]),
        "temperature": choose.choice([0, 0.7, 1.5]),
        "repeat_penalty": choose.choice([1, 1.3]),
        "seed": choose.randrange(1 << 32),
        "n_probs": 1,
        "receipt": True,
        "stream": choose.random() < 0.3,
    }


def answer(server, request):
    """The text, each token with its logprob, and the digest of all the logits."""
    reply = server.post("/completion", request)
    parts = reply.events if request["stream"] else [reply.json]
    text = "".join(part["content"] for part in parts)
    scores = [score for part in parts for score in part.get("completion_probabilities", [])]
    return text, scores, parts[-1]["receipt"]["digest"]


def resident_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) << 10


def test_a_thousand_requests_each_equal_their_solo_run(isobit, tiny_model):
    choose = random.Random(1)
    prefixes = [choose.choices(range(256), k=length) for length in (0, 130, 260, 400)]
    requests = [random_request(choose, prefixes) for _ in range(REQUESTS)]
    pauses = [choose.expovariate(200) for _ in requests]
    leaves = [choose.random() < 0.15 for _ in requests]

    alone = ["--parallel", 1, "--cached-prompts", 0, "--draft", "none"]
    with Server(isobit, tiny_model, "--ctx", 640, *alone) as server:
        solo = [answer(server, request | {"stream": False}) for request in requests]
        assert server.metrics()["prompt_tokens_cached_total"] == 0
    assert len({json.dumps(each) for each in solo}) == REQUESTS

    crowded = ["--parallel", 16, "--kv-tokens", 1280, "--chunk", 96]
    with Server(isobit, tiny_model, "--ctx", 640, *crowded) as server:

        def client(index):
            if leaves[index]:
                endless = requests[index] | {"n_predict": -1, "ignore_eos": True}
                leaver = server.begin("/completion", endless)
            time.sleep(pauses[index])
            if leaves[index]:
                leaver.close()
            return answer(server, requests[index])

        answers, resident = [], []
        with ThreadPoolExecutor(CLIENTS) as clients:
            for start in range(0, REQUESTS, REQUESTS // 4):
                answers += clients.map(client, range(start, start + REQUESTS // 4))
                resident.append(resident_bytes(server))
        assert [index for index in range(REQUESTS) if answers[index] != solo[index]] == []

        server.wait_until(lambda: server.metrics()["requests_processing"] == 0)
        totals = server.metrics()
        print(totals, [size >> 10 for size in resident])
        assert totals["preemptions_total"] > 10 and totals["jobs_cancelled_total"] > 10
        assert totals["prompt_tokens_cached_total"] > 10_000
        assert totals["n_busy_slots_per_decode"] > 2 and totals["jobs_failed_total"] == 0
        assert totals["kv_cache_tokens"] <= 1280
        assert resident[-1] - resident[0] < 4 << 20
