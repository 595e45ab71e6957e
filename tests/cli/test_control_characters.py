"""Text from models, files, hubs and clients cannot drive a terminal or forge a line of the log."""

import json
import re

import pexpect
import pytest

from batch_job import chat, jsonl
from cli.scripted_model import write_scripted_model
from cli.tiny_gguf import write_model

HOSTILE = "a\x9b2J\x9d0;title\x9c\x1b[2J\x7f\rforged"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@pytest.fixture
def on_terminal(isobit):
    """All that a command shows there, with the terminal's own CRs taken out."""

    def run(*args):
        shown = pexpect.run(
            "sh -c 'eval \"$COMMAND\"'",
            env={**isobit.env, "COMMAND": " ".join(f"'{word}'" for word in (isobit.path, *args))},
        )
        return shown.decode().replace("\r\n", "\n")

    return run


@pytest.fixture
def hostile_model(tmp_path):
    """Its reply splits a C1 control, and a CRLF, between tokens."""
    pieces = [b"a\xc2", b"\x9b2J", "\rforged", "\x7f\r", "\nend"]
    return write_scripted_model(tmp_path / "m.gguf", pieces)


def test_a_reply_is_shown_on_a_terminal_and_exact_in_a_pipe(isobit, on_terminal, hostile_model):
    command = ("run", hostile_model, "--raw", "hi", "--temp", 0, "-t", 1)
    assert "a\\u009b2J␍forged␡\r\nend\n" in on_terminal(*command)
    assert isobit(*command).stdout == "a\x9b2J\rforged\x7f\r\nend\n"


def test_json_and_prompts_are_shown_too(on_terminal, hostile_model, file, tmp_path):
    request = file(json.dumps({"messages": [{"role": "user", "content": "hi"}]}))
    for command in [
        ("run", hostile_model, "--raw", "hi", "--temp", 0, "-t", 1, "--json"),
        ("batch", hostile_model, file(jsonl([chat(HOSTILE)])), "-", "-t", 1),
        ("template", write_model(tmp_path / "t.gguf", template=HOSTILE), "-f", request),
    ]:
        shown = on_terminal(*command)
        assert "\\u009b" in shown and not CONTROL.search(shown), command


def test_errors_and_notes_are_one_harmless_line(isobit, hub, env, tiny_model, file, tmp_path):
    raises = file("{{ raise_exception('" + HOSTILE + "') }}")
    named = tmp_path / (HOSTILE + "\nisobit: forged.gguf")
    named.symlink_to(tiny_model)
    hub.files = {"a\x9b2J-Q8_0.gguf": tiny_model.read_bytes()}
    lines = file(jsonl([chat("a") | {"url": HOSTILE}, chat("b")]))
    for done in [
        isobit("run", tiny_model, "hi", "--chat-template", raises, status=2),
        isobit("run", named, "hi", "-n", 0, "--seed", 1, "-t", 1),
        isobit("pull", "own/repo", env=env),
        isobit("batch", tiny_model, lines, "-", "-t", 1),
        isobit("--" + HOSTILE, status=2),
    ]:
        assert "2J" in done.stderr and not CONTROL.search(done.stderr)
        assert "\nisobit: forged" not in done.stderr


def test_a_client_cannot_drive_the_servers_log(serve, tiny_model):
    server = serve(tiny_model, "-t", 1)
    server.raw(b"GET /a\xc2\x9b2J\x9b HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
    server.post("/api/show", {"model": HOSTILE}, status=404)
    server.wait_until(lambda: "/api/show" in "".join(server.log))
    log = "".join(server.log)
    assert "2J" in log and not CONTROL.search(log)
