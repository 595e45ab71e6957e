"""Input past a limit is refused before it is all read. Each command has 1 GB of memory."""

import contextlib
import json
import os
import resource
import shutil
import subprocess

import pytest

from batch_job import chat, jsonl
from cli.mock_hub import Handler

MIB = 1 << 20


@pytest.fixture
def capped(isobit):
    """Feeds a command `pieces`, and returns its status, output and log."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    def run(*args, pieces=(), env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"env": isobit.env | (env or {}), "preexec_fn": cap, "bufsize": 0}
        with subprocess.Popen([isobit.path, *map(str, args)], **pipes, **options) as process:
            with contextlib.suppress(BrokenPipeError):
                for piece in pieces:
                    process.stdin.write(piece)
            output, log = process.communicate()
        return process.returncode, output.decode(), log.decode()

    return run


@pytest.fixture
def huge(tmp_path):
    """Two gigabytes that start as text."""
    path = tmp_path / "huge"
    path.write_bytes(b"x" * MIB)
    os.truncate(path, 2048 * MIB)
    return path


def test_a_prompt(capped, tiny_model, huge):
    for options, pieces, cause in [
        ((), [b"y\n" * MIB] * 1024, "standard input is longer than 64 MiB"),
        (("-f", huge), (), "huge is longer than 64 MiB"),
        (("-f", "/dev/zero"), (), "NUL byte at offset 0"),
    ]:
        status, _, log = capped("run", tiny_model, "hi", *options, pieces=pieces)
        assert status == 2 and cause in log


def test_a_batch_line_that_is_too_long_gets_a_row_that_resumes(capped, tiny_model, tmp_path):
    out, good = tmp_path / "out.jsonl", jsonl([chat("a")]).encode()
    job = ("batch", tiny_model, "-", out, "-t", 1)
    assert capped(*job, pieces=[good, *[b"x" * MIB] * 600, b"\n"])[0] == 0
    assert "line 2 answers another request" in capped(*job, pieces=[good, b"x\n"])[2]
    assert capped(*job, pieces=[good, b"x" * (64 * MIB + 1), b"\n", good])[0] == 0
    errors = [json.loads(row)["error"] for row in out.read_text().splitlines()]
    assert errors[0] is errors[2] is None
    assert errors[1]["message"] == "line 2 is longer than 64 MiB"


def test_a_batch_output_with_no_line_end(capped, tiny_model, file, huge):
    status, _, log = capped("batch", tiny_model, file(jsonl([chat("a")])), huge)
    assert status == 2 and "not written by isobit batch" in log


def test_goldens(capped, gate, huge, tmp_path):
    gate.goldens = shutil.copytree(gate.goldens, tmp_path / "goldens")
    huge.replace(gate.goldens / "goldens.json")
    status, _, log = capped(*gate.command(("--short",), tmp_path / "out")[1:])
    assert status == 2 and "goldens.json is longer than 4 MiB" in log


def test_a_hubs_listing(capped, hub, env, monkeypatch):
    page = b"[]" + b" " * 8 * MIB

    def send_without_end(handler, url):
        with contextlib.suppress(ConnectionError):
            handler.reply(200, page, {"Link": f'<{hub.url}{url.path}>; rel="next"'})

    monkeypatch.setattr(Handler, "send_listing", send_without_end)
    hub.files = {"m.gguf": b""}
    status, _, log = capped("pull", "own/repo", env=env)
    assert status == 2 and "64 MiB in all" in log
