"""Large requests: counts are checked first, and work is in proportion to size."""

from pathlib import Path

import pytest

from cli.chat_apis import user
from cli.scripted_model import write_scripted_model
from running_server import Server


@pytest.fixture(scope="module")
def server(isobit, tmp_path_factory):
    model = write_scripted_model(tmp_path_factory.mktemp("limits") / "m.gguf", ["é" * 50])
    with Server(isobit, model) as running:
        yield running


def peak_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


@pytest.mark.parametrize(
    ("path", "name", "limit", "rest"),
    [
        ("/completion", "prompt", 2048, {}),
        ("/v1/completions", "prompt", 2048, {}),
        ("/v1/embeddings", "input", 2048, {}),
        ("/v1/rerank", "documents", 2048, {"query": "a"}),
        ("/completion", "stop", 256, {"prompt": "a"}),
        ("/completion", "response_fields", 256, {"prompt": "a"}),
    ],
)
def test_a_count_is_checked_before_its_items_are_read(server, path, name, limit, rest):
    reply = server.post(path, rest | {name: ["a", *[False] * limit]}, status=400)
    assert f"{name}: it has {limit + 1} items, and the limit is {limit}" in reply.text


def test_the_first_prompt_that_is_too_long_ends_the_reading(server):
    assert (
        "5001 tokens" in server.post("/completion", {"prompt": ["a" * 5000, {}]}, status=400).text
    )


def test_a_query_counts_once_for_each_document(server):
    def refusal(size):
        body = {"query": "a" * size, "documents": [""] * 2048}
        return server.post("/v1/rerank", body, status=400).text

    assert "16 MiB" in refusal(8193) and "no classifier" in refusal(8192)


def test_a_long_list_of_tokens_is_never_held_as_json(server):
    count = 400_000
    before = peak_mib(server)
    reply = server.post("/tokenize", {"content": "a " * (count // 2), "with_pieces": True})
    assert peak_mib(server) - before < 40
    assert reply.json["tokens"] == [{"id": 97, "piece": "a"}, {"id": 32, "piece": " "}] * (
        count // 2
    )


def test_a_long_text_is_detokenized_whole(server):
    tokens = [ord('"'), *[260] * 12_000, *"€".encode() * 5000, 0xE2]
    text = server.post("/detokenize", {"tokens": tokens}).json["content"]
    assert text == '"' + "é" * 600_000 + "€" * 5000 + "\ufffd"


def test_results_find_their_calls_in_any_order(server):
    def call(id):
        return {"id": id, "function": {"name": id[0]}}

    results = [
        {"role": "tool", "content": "", "tool_name": name} for name in ("b", "", "a", "", "a")
    ]
    calls = {"role": "assistant", "tool_calls": [call(id) for id in ("a1", "b1", "b2", "a2")]}
    body = {"messages": [*user("hi"), calls, *results], "stream": False, "receipt": True}
    tokens = server.post("/api/chat", body).json["receipt"]["prompt_tokens"]
    roles = [line for line in bytes(t for t in tokens if t < 256).split() if line[:4] == b"tool"]
    assert roles == [b"toolb1", b"toola1", b"toola2", b"toolb2", b"tool"]


def test_finding_them_costs_no_more_than_reading_them(server):
    names = [f"t{index}" for index in range(10_000)]
    calls = {"role": "assistant", "tool_calls": [{"function": {"name": name}} for name in names]}

    def ticks_so_far():
        return sum(map(int, Path(f"/proc/{server.process.pid}/stat").read_text().split()[13:15]))

    def ticks(role):
        before = ticks_so_far()
        results = [{"role": role, "tool_name": name} for name in reversed(names)]
        # The last message is refused, so that no template runs.
        server.post("/api/chat", {"messages": [calls, *results, {"images": ["a"]}]}, status=400)
        return ticks_so_far() - before

    assert ticks("tool") < 3 * ticks("user") + 10
