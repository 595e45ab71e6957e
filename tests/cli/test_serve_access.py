"""Who may use the server, and who may change it."""

import subprocess

import pytest

LOCAL_PAGE = {"Origin": "http://localhost:3000"}
MODEL = {"model": "own/repo"}
ASK = MODEL | {"prompt": "hi", "stream": False, "options": {"num_predict": 1}}


@pytest.mark.parametrize("key", ["", " ", "\n", "secret\r", "secret "])
def test_a_key_that_is_empty_or_cannot_be_sent_stops_the_start(isobit, key):
    for flags, env in ([], {"ISOBIT_API_KEY": key}), (["--api-key", key], {}):
        command = [isobit.path, "serve", "--port", "0", *flags]
        done = subprocess.run(
            command, env=isobit.env | env, capture_output=True, text=True, timeout=20
        )
        [line] = done.stderr.splitlines()
        assert done.returncode == 2 and [*env, *flags][0] in line and "secret" not in line


@pytest.fixture
def server(serve, hub, pull, env, tiny_model):
    hub.files["m-Q8_0.gguf"] = tiny_model.read_bytes()
    pull()
    hub.tokens.clear()
    return serve("--allow-origin", "http://localhost:4000", env=env)


def test_a_page_on_localhost_cannot_pull_or_delete(server, hub, listed):
    for origin in "http://localhost:3000", "https://a.localhost", "http://127.0.0.1:1":
        for method, path in ("DELETE", "/api/delete"), ("POST", "/api/pull"):
            for verb in method, "OPTIONS":
                reply = server.request(verb, path, MODEL, headers={"Origin": origin}, status=403)
                assert "--allow-origin" in reply.text
    assert list(listed()) == ["own/repo:Q8_0"] and not hub.tokens
    for origin in server.url, "app://obsidian":
        server.post("/api/pull", MODEL, headers={"Origin": origin})
    server.request("DELETE", "/api/delete", MODEL, headers={"Origin": "http://localhost:4000"})
    assert not listed()


def test_it_can_chat_but_not_decide_what_stays_loaded(server):
    def expiry():
        [model] = server.get("/api/ps", headers=LOCAL_PAGE).json["models"]
        return model["expires_at"]

    server.post("/api/generate", ASK | {"keep_alive": "100h"})
    before = expiry()
    server.post("/api/generate", ASK | {"keep_alive": 0}, headers=LOCAL_PAGE)
    server.post("/api/generate", MODEL | {"keep_alive": 0}, headers=LOCAL_PAGE, status=403)
    assert expiry() >= before
    server.post("/api/generate", MODEL | {"keep_alive": 0})
    server.wait_until(lambda: server.metrics()["models_loaded"] == 0)


def test_another_sites_image_loads_no_model(server):
    server.get("/props?model=own/repo", headers={"Sec-Fetch-Site": "cross-site"}, status=403)
    assert server.metrics()["model_loads_total"] == 0
    server.get("/props?model=own/repo", headers={"Sec-Fetch-Site": "none"})
