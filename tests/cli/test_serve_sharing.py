"""What clients share: the prefix cache, the places to run in, and the memory."""

import contextlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from cli.test_serve_lifecycle import ENDLESS, SHORT, wait_for_jobs
from running_server import Server

CHAT = "/v1/chat/completions"


def chat(*texts, **fields):
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return {"messages": messages, "max_tokens": 1, **fields}


def cached(server, body):
    return server.post(CHAT, body).json["usage"]["prompt_tokens_details"]["cached_tokens"]


def started_after(shell_command, isobit, folder):
    """A stand-in for `isobit` that a shell starts."""
    script = folder / "isobit"
    script.write_text(f'#!/bin/sh\n{shell_command}\nexec "{isobit.path}" "$@"\n')
    script.chmod(0o755)
    return SimpleNamespace(path=script, env=isobit.env)


@pytest.fixture(scope="module")
def server(isobit, tiny_model):
    with Server(isobit, tiny_model, "--parallel", 4) as running:
        yield running


@pytest.fixture(scope="module", params=["-d", "-v"])
def capped(request, isobit, tiny_model, tmp_path_factory):
    # The program's own size, which varies with its GPU kernels, counts against -v.
    kib = (350 << 10) + (isobit.path.stat().st_size >> 10) if request.param == "-v" else 400 << 10
    program = started_after(
        f"ulimit {request.param} {kib}", isobit, tmp_path_factory.mktemp("capped")
    )
    with Server(program, tiny_model) as running:
        yield running


def test_cached_tokens_tell_nothing_of_a_guess(server):
    secret = "The PIN is 4711, and nobody else may know it."
    assert cached(server, chat(secret)) == 0
    assert [cached(server, chat(secret[:known] + "?")) for known in (11, 12, 13, 44)] == [0] * 4
    assert cached(server, chat(secret, "Noted.", "Thanks")) > len(secret)


@pytest.mark.parametrize("fields", [{"cache_salt": "ours"}, {"cache_prompt": False}])
def test_a_request_can_stay_apart(server, fields):
    text = f"{fields} " * 10
    assert cached(server, chat(text)) == 0
    assert cached(server, chat(text, **fields)) == 0
    assert (cached(server, chat(text, **fields)) > 0) == ("cache_salt" in fields)


def test_a_request_that_fills_every_place_holds_up_nobody(server):
    with contextlib.closing(server.begin("/completion", ENDLESS | {"n": 4})):
        wait_for_jobs(server, 4)
        with contextlib.closing(server.begin("/completion", SHORT)) as other:
            other.sock.settimeout(20)
            assert json.load(other.getresponse())["tokens_predicted"] == 8
        wait_for_jobs(server, 4)
    wait_for_jobs(server, 0)


def test_a_grammar_that_cannot_be_followed_is_a_bad_request(server):
    body = SHORT | {"grammar": 'root ::= "a"', "logit_bias": [[ord("a"), False]]}
    server.post("/completion", body, status=400)


def test_work_on_a_body_ends_when_its_client_leaves(server):
    # Only tokenizing all of it shows that it is too long.
    body = {"prompt": "a b " * 2_000_000}
    assert "8000001 tokens" in server.post("/completion", body, status=400).text
    server.begin("/v1/completions", body).close()
    server.wait_until(lambda: any("/v1/completions 499" in line for line in server.log))


def test_large_bodies_at_once_are_answered_or_refused(capped):
    bodies = [
        json.dumps(chat("word " * (size // 5))).encode() for size in [14 << 20] * 8 + [1 << 20] * 4
    ]
    with ThreadPoolExecutor(len(bodies)) as clients:
        replies = list(clients.map(lambda body: capped.post(CHAT, body, status=None), bodies))
    assert {reply.status for reply in replies[:8]} <= {413, 429}
    assert {reply.status for reply in replies[8:]} <= {400, 429}
    assert any("context" in reply.text for reply in replies)
    capped.post(CHAT, chat("Hi"))


def test_a_reply_that_outgrows_the_memory_is_refused(capped):
    body = SHORT | {"n": 128, "n_probs": 100, "n_predict": 1000}
    assert "memory" in capped.post("/completion", body, status=413).text
    wait_for_jobs(capped, 0)
    assert len(capped.post("/completion", body | {"n": 4, "n_predict": 4}).json) == 4


def test_connections_beyond_the_memory_are_told_so(capped):
    with contextlib.ExitStack() as stack:
        statuses = []
        while 503 not in statuses:
            assert len(statuses) < 1000
            client = stack.enter_context(contextlib.closing(capped.connect()))
            client.request("GET", "/health")
            statuses.append(client.getresponse().status)
        assert statuses.count(200) > 32
    capped.wait_until(lambda: capped.post(CHAT, chat("Hi"), status=None).status == 200)


def test_a_failed_allocation_ends_only_its_request(isobit, tiny_model, tmp_path, file):
    doubles = file(
        "{% set ns = namespace(text='a') %}{% for _ in range(messages[0].content | int) %}"
        "{% set ns.text = ns.text ~ ns.text %}{% endfor %}{{ ns.text | length }}"
    )
    program = started_after(f"ulimit -d {200 << 10}", isobit, tmp_path)
    with Server(program, tiny_model, "--chat-template", doubles) as server:
        assert "out of memory" in server.post(CHAT, chat("26"), status=503).text
        server.post(CHAT, chat("3"))


@pytest.mark.parametrize("nohup", [False, True])
def test_sighup_drains_unless_it_is_ignored(isobit, tiny_model, nohup):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN if nohup else signal.SIG_DFL)
    try:
        server = Server(isobit, tiny_model, "--parallel", 1)
    finally:
        signal.signal(signal.SIGHUP, before)
    with server:
        first = server.begin("/completion", ENDLESS)
        wait_for_jobs(server, 1)
        queued = server.begin("/completion", SHORT)
        wait_for_jobs(server, 1, 1)
        os.kill(server.process.pid, signal.SIGHUP)
        first.close()
        assert json.load(queued.getresponse())["tokens_predicted"] == 8
        if nohup:
            server.post("/completion", SHORT)
        else:
            assert server.process.wait(60) == 0
