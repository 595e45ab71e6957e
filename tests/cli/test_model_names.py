"""Which model answers to which name."""

import pytest

from cli.chat_apis import user
from cli.tiny_gguf import write_model
from running_server import Server

CHAT = {"messages": user("hi"), "max_tokens": 1, "stream": False}
TEXT = {"prompt": "hi", "max_tokens": 1, "stream": False}
BODIES = {
    "/v1/chat/completions": CHAT,
    "/v1/completions": TEXT,
    "/v1/responses": {"input": "hi", "max_output_tokens": 1},
    "/v1/embeddings": {"input": "Hello."},
    "/v1/messages": CHAT,
    "/v1/messages/count_tokens": CHAT,
    "/api/chat": CHAT,
    "/api/generate": TEXT,
    "/api/embed": {"input": "hi"},
    "/api/embeddings": {"prompt": "hi"},
    "/api/show": {},
    "/completion": TEXT,
    "/tokenize": {"content": "hi"},
    "/detokenize": {"tokens": [1]},
    "/apply-template": CHAT,
}


@pytest.fixture(scope="module")
def server(isobit, tiny_model):
    with Server(isobit, tiny_model) as running:
        yield running


def answerer(server, name):
    return server.post("/completion", TEXT | {"model": name}).json["model"]


@pytest.mark.parametrize("path", BODIES)
def test_an_unknown_model_is_not_found(server, path):
    assert "gpt-4" in server.post(path, BODIES[path] | {"model": "gpt-4"}, status=404).text
    for name in None, "", "tiny.gguf", "tiny.gguf:latest":
        server.post(path, BODIES[path] | {"model": name})


def test_nor_is_it_ranked_loaded_unloaded_or_described(server):
    for path, body in [
        ("/v1/rerank", {"query": "a", "documents": ["b"]}),
        ("/infill", {"input_prefix": "a", "input_suffix": "b"}),
        ("/api/generate", {}),
        ("/api/generate", {"keep_alive": 0}),
    ]:
        assert "--alias" in server.post(path, body | {"model": "gpt-4"}, status=404).text
    server.get("/props?model=gpt-4", status=404)
    error = server.post("/v1/completions", TEXT | {"model": "tiny"}, status=404).json["error"]
    assert (error["code"], error["param"]) == ("model_not_found", "model")


def test_an_alias_is_a_name_like_its_own(serve, tiny_model):
    server = serve(tiny_model, "--alias", "gpt-4", "--alias", "b:7b", "--alias", "claude-*")
    for path, body in BODIES.items():
        server.post(path, body | {"model": "gpt-4"})
    assert {answerer(server, name) for name in ("gpt-4:latest", "b:7b", "claude-9")} == {
        "tiny.gguf"
    }
    for name in "gpt-4o", "b", "claude":
        server.post("/completion", TEXT | {"model": name}, status=404)
    listed = [model["id"] for model in server.get("/v1/models").json["data"]]
    assert listed == ["tiny.gguf", "gpt-4", "b:7b"]
    assert server.get("/v1/models/gpt-4").json["id"] == "gpt-4"
    server.request("DELETE", "/api/delete", {"model": "gpt-4"}, status=400)


def test_a_stored_model_wins_over_a_star_but_not_over_a_name(
    serve, tiny_model, hub, pull, env, tmp_path
):
    hub.files["m-Q8_0.gguf"] = write_model(tmp_path / "m.gguf", seed=1).read_bytes()
    pull()
    any_name = serve(tiny_model, "--alias", "*", env=env)
    assert answerer(any_name, "own/else") == "tiny.gguf"
    assert answerer(any_name, "own/repo:Q8_0") == "own/repo:Q8_0"
    named = serve(tiny_model, "--alias", "own/repo:Q8_0", env=env)
    assert answerer(named, "own/repo:Q8_0") == "tiny.gguf"


def test_an_alias_needs_a_model_and_a_name(refused, tiny_model):
    assert "needs a MODEL" in refused("serve", "--alias", "a")
    assert "empty" in refused("serve", tiny_model, "--alias", "")
