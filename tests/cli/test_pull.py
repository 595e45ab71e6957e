import json
import os
import random
import subprocess
import threading
from pathlib import Path

import pytest

from cli.mock_hub import MockHub
from cli.tiny_folder import TEXT, TEXT_IDS, folder_files, random_weights, write_folder

NAME = "my model-Q8_0.gguf"
CONTENT = random.Random(0).randbytes(200_000)


def cut_at(size):
    return lambda request, name: request.send_file(name, stop_at=size)


def answer(status, body=b"", **headers):
    return lambda request, name: request.reply(status, body, {"Retry-After": "0", **headers})


@pytest.fixture
def hub(hub):
    hub.files = {NAME: CONTENT}
    return hub


@pytest.fixture
def refusal(isobit, env, home):
    def run(name="own/repo"):
        done = isobit("pull", name, env=env, status=2)
        assert not list(home.rglob("Q*.json"))
        assert json.loads(isobit("list", "--json", env=env).stdout)["models"] == []
        return done.stderr.splitlines()[-1]

    return run


@pytest.fixture
def tokenize(isobit, env):
    return lambda model, **how: isobit("tokenize", model, "--file", "-", input=TEXT, env=env, **how)


@pytest.mark.parametrize("sharded", [False, True])
def test_safetensors_are_converted_and_not_kept(hub, pull, sharded):
    needed = folder_files(sharded=sharded)
    hub.files = needed | {"README.md": b"", "model.bin": b"", "onnx/model.safetensors": b""}
    model = pull()
    assert sorted(name for name, _ in hub.downloads) == sorted(needed)
    assert sorted(os.listdir(model.parent)) == ["Q8_0.gguf", "Q8_0.json", "lock"]
    assert pull("own/repo:q8_0") == model and len(hub.downloads) == len(needed)
    before = model.read_bytes()
    hub.files = folder_files(weights=random_weights(seed=1), sharded=sharded)
    assert pull().read_bytes() != before


def test_first_use_pulls_and_later_use_is_offline(hub, tokenize):
    hub.files = folder_files()
    assert "converting repo to Q8_0" in tokenize("own/repo").stderr
    requests = len(hub.tokens)
    done = tokenize("own/repo")
    assert (json.loads(done.stdout), done.stderr, len(hub.tokens)) == (TEXT_IDS, "", requests)


def test_a_repository_converts_as_its_folder_does(isobit, hub, env, pull, home, tmp_path):
    hub.files = folder_files()
    isobit("convert", "own/repo", tmp_path / "a.gguf", "--type", "q4_0", env=env)
    assert [path.name for path in home.rglob("*") if path.is_file()] == ["lock"]
    isobit("convert", write_folder(tmp_path / "repo"), tmp_path / "b.gguf", "--type", "q4_0")
    assert (tmp_path / "a.gguf").read_bytes() == (tmp_path / "b.gguf").read_bytes()
    assert pull("own/repo:Q4_0").read_bytes() == (tmp_path / "b.gguf").read_bytes()


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub, refusal):
    hub.files = folder_files(config={"architectures": ["T5Model"]})
    assert "'T5Model' is not supported" in refusal()
    assert "model.safetensors" not in dict(hub.downloads)
    assert "the known types are" in refusal("own/repo:Q3_K_M")


def test_the_default_is_q8_0_then_q4_k_m(hub, pull, refusal):
    hub.files = {"m-Q2_K.gguf": b"2", "big/m-Q6_K-00001-of-00002.gguf": b"6"}
    assert "m-Q2_K.gguf" in refusal()
    assert "lacks big/m-Q6_K-00002-of-00002.gguf" in refusal("own/repo:Q6_K")
    hub.files["m-Q4_K_M.gguf"] = b"4"
    assert pull().read_bytes() == b"4"
    hub.files["sub/m-Q8_0.gguf"] = b"8"
    assert pull().read_bytes() == b"8"
    assert pull("own/repo:q2_k").read_bytes() == b"2"


@pytest.mark.parametrize("pulled, fetches_again", [("own/repo", False), ("own/repo:Q4_K_M", True)])
def test_a_stored_q4_k_m_is_the_default_only_if_pulled_as_such(
    hub, pull, tokenize, pulled, fetches_again
):
    hub.files = folder_files()
    hub.files = {"m-Q4_K_M.gguf": pull("own/repo:Q4_0").read_bytes()}
    pull(pulled)
    assert ("pulling" in tokenize("own/repo").stderr) == fetches_again


def test_cut_connections_resume(hub, pull):
    hub.script = [cut_at(100_000), answer(429), answer(503), cut_at(150_000)]
    assert pull().read_bytes() == CONTENT
    assert [asked for _, asked in hub.downloads] == [None, *["bytes=100000-"] * 3, "bytes=150000-"]


def test_a_server_may_ignore_range(hub, pull):
    hub.script = [
        cut_at(100_000),
        lambda request, name: request.send_file(name, honour_range=False),
    ]
    assert pull().read_bytes() == CONTENT
    assert len(hub.downloads) == 2


@pytest.mark.parametrize("damaged", [False, True])
def test_a_later_run_resumes(hub, pull, refusal, home, damaged):
    hub.script = [cut_at(100_000), *[answer(500)] * 6]
    assert "HTTP 500; gave up" in refusal()
    if damaged:
        next(home.rglob("*.partial")).write_bytes(bytes(100_000))
    hub.downloads.clear()
    assert pull().read_bytes() == CONTENT
    assert [asked for _, asked in hub.downloads] == ["bytes=100000-", *[None] * damaged]


@pytest.mark.parametrize(
    "reply, cause",
    [
        (answer(200, CONTENT[:-1] + b"x"), "does not match the hub's hash"),
        (answer(200, CONTENT[:-1]), "does not match the hub's hash"),
        (answer(200, CONTENT + b"x"), "more than the 200000 bytes listed"),
        (answer(401), "set HF_TOKEN"),
        (answer(403), "accept its terms"),
        (answer(404), "HTTP 404"),
    ],
)
def test_a_bad_download_is_never_stored(hub, refusal, reply, cause):
    hub.script = [reply]
    assert cause in refusal()


def test_a_disk_that_fills_up_is_an_error_and_a_later_pull_succeeds(hub, pull, refusal, home):
    hub.script = [cut_at(100_000), answer(404)]
    refusal()
    partial = next(home.rglob("*.partial"))
    partial.unlink()
    partial.symlink_to("/dev/full")
    assert "No space left on device" in refusal()
    partial.unlink()
    assert pull().read_bytes() == CONTENT


def test_endless_rate_limits_and_redirects_end(hub, refusal):
    hub.script = [answer(429)] * 7
    assert "HTTP 429; gave up after 7 tries" in refusal()
    hub.script = [answer(302, Location="?again")] * 11
    assert "redirected more than 10 times" in refusal()


def test_small_files_are_hashed_too(hub, refusal):
    hub.files = folder_files()
    hub.listed["config.json"] = {"oid": "0" * 40}
    assert "config.json: the download does not match" in refusal()


def test_a_failed_update_keeps_the_stored_model(isobit, hub, env, pull):
    model = pull()
    hub.files[NAME], hub.script = b"newer", [answer(200, b"wrong")]
    isobit("pull", "own/repo", env=env, status=2)
    assert model.read_bytes() == CONTENT


@pytest.mark.parametrize(
    "listed, cause",
    [
        ({"path": "../../m-Q8_0.gguf"}, "a file name within the repository"),
        ({"lfs": {"oid": "../../x"}}, "expected a hash"),
        ({"size": 2**44}, "not enough space"),
    ],
)
def test_the_listing_is_checked_before_any_download(hub, refusal, listed, cause):
    hub.listed[NAME] = listed
    assert cause in refusal()
    assert not hub.downloads


def test_an_unknown_repository_leaves_nothing(refusal, home):
    assert "own/typo: HTTP 404" in refusal("own/typo")
    assert not home.exists()


def test_offline(hub, refusal):
    hub.shutdown()
    hub.socket.shutdown(2)  # keeps the port, and refuses connections
    assert f"cannot reach {hub.url}" in refusal()


def test_the_token_goes_to_the_hub_alone(hub, env, pull):
    env["HF_TOKEN"] = "secret\n"
    with MockHub() as storage:
        storage.files = {"blob": CONTENT}
        elsewhere = answer(302, Location=f"{storage.url}/own/repo/resolve/main/blob")
        hub.script = [answer(307, Location="?moved"), elsewhere]
        assert pull().read_bytes() == CONTENT
        assert (hub.tokens, storage.tokens) == (["Bearer secret"] * 3, [None])


def test_a_proxy_is_used(hub, env, pull):
    with MockHub() as proxy:
        proxy.files = {NAME: b"by proxy"}
        env.update(http_proxy=proxy.url, no_proxy="", NO_PROXY="")
        assert pull().read_bytes() == b"by proxy"
    assert not hub.tokens


def test_two_pulls_at_once_download_once(isobit, hub, env):
    started, resume = threading.Event(), threading.Event()

    def stall(request, name):
        started.set()
        resume.wait(10)
        request.send_file(name)

    def start():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([isobit.path, "pull", "own/repo"], env=isobit.env | env, **pipes)

    hub.script = [stall]
    first = start()
    assert started.wait(10)
    second = start()
    assert b"waiting for another" in second.stderr.readline()
    resume.set()
    for process in first, second:
        assert Path(process.communicate()[0].decode().strip()).read_bytes() == CONTENT
    assert len(hub.downloads) == 1


def test_a_bar_is_drawn_only_on_a_terminal(isobit, hub, env):
    assert "\r" not in isobit("pull", "own/repo", env=env).stderr
    hub.files[NAME] = CONTENT[1:]
    screen, terminal = os.openpty()
    subprocess.run([isobit.path, "pull", "own/repo"], env=isobit.env | env, stderr=terminal)
    os.close(terminal)
    assert b"% of 200.0 kB" in os.read(screen, 4096)
    os.close(screen)


def test_a_damaged_entry_is_fetched_again_and_a_newer_one_refused(isobit, env, pull):
    model = pull()
    manifest = model.with_suffix(".json")
    for damaged in model, manifest:
        damaged.write_text("{")
        assert pull().read_bytes() == CONTENT
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 2}))
    assert "store version 2" in isobit("pull", "own/repo", env=env, status=2).stderr


@pytest.mark.parametrize("model", ["typo", "own/typo.gguf", "./own/repo", "a/b/c", "models/typo"])
def test_a_mistyped_path_asks_nothing_of_the_hub(hub, tokenize, tmp_path, monkeypatch, model):
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path)
    assert f"no such file or folder: '{model}'" in tokenize(model, status=2).stderr
    assert not hub.tokens
