"""What each release stored or documented still works. tests/released/README.md has the list."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cli.terminal_chat import Chat

ROOT = Path(__file__).parents[2]
RELEASES = sorted(path for path in (ROOT / "tests/released").iterdir() if path.is_dir())
both_models = pytest.mark.parametrize("kind", ["", "-f16"])


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "release")


@pytest.mark.parametrize("name, kind", [("receipt", ""), ("receipt-f16", "-f16"), ("response", "")])
def test_a_receipt_verifies_unless_its_text_is_edited(isobit, stored, name, kind):
    path, options = stored / f"{name}.json", ("--model", stored / f"tiny{kind}.gguf", "-t", 1)
    assert isobit("verify", path, *options).stdout.startswith("verified")
    document = json.loads(path.read_text())
    document.get("receipt", document)["text"] += "!"
    path.write_text(json.dumps(document))
    assert "the text differs" in isobit("verify", path, *options, status=1).stdout


@both_models
def test_goldens_pass(isobit, stored, kind):
    where = [
        "--goldens",
        stored / f"goldens{kind}",
        "--out",
        stored / "out",
        "--lock",
        stored / "l",
    ]
    options = ["--backend", "cpu", "--short", "--phases", "kld", "--threads", "1"]
    any_machine = "--start-memory 0 --min-memory 0 --start-temperature 200 --max-temperature 200"
    isobit("gate", stored / f"tiny{kind}.gguf", *where, *options, *any_machine.split())


def test_a_store_lists_checks_and_runs(isobit, stored):
    env = {"ISOBIT_HOME": str(stored / "home")}
    assert "own/tiny:Q8_0" in isobit("list", "--stored", env=env).stdout
    assert isobit("check", "own/tiny", env=env).stdout == "own/tiny:Q8_0: ok\n"
    made = isobit("run", "own/tiny", "Hi", "--seed", 1, "-n", 16, "--json", "-t", 1, env=env)
    receipt = stored / "receipt.json"
    assert json.loads(made.stdout)["digest"] == json.loads(receipt.read_text())["digest"]
    isobit("verify", receipt, "-t", 1, env=env)


@both_models
@pytest.mark.parametrize("kept", range(4))
def test_a_batch_job_resumes_to_the_same_texts(isobit, stored, kind, kept):
    def texts(rows):
        rows = map(json.loads, rows)
        return [(row["custom_id"], row["response"]["body"]["choices"]) for row in rows]

    output = stored / f"batch-out{kind}.jsonl"
    rows = output.read_bytes().splitlines(keepends=True)
    output.write_bytes(b"".join(rows[:kept]))
    done = isobit("batch", stored / f"tiny{kind}.gguf", stored / "batch-in.jsonl", output, "-t", 1)
    assert ("goes on with --requant none" in done.stderr) == bool(kind and kept)
    resumed = output.read_bytes().splitlines(keepends=True)
    assert resumed[:kept] == rows[:kept]
    assert texts(resumed) == texts(rows)


def test_a_saved_chat_loads(isobit, stored):
    chat = Chat(isobit, stored / "tiny.gguf", stored, ("-t", 1))
    try:
        chat.say("/load chat.json")
        loaded = chat.saved()
    finally:
        chat.terminal.close(force=True)
    saved = json.loads((stored / "chat.json").read_text())
    assert loaded["messages"] == saved["messages"]
    assert saved["settings"].items() <= loaded["settings"].items()


def test_a_program_that_uses_the_library_compiles(stored):
    command = ["c++", "-std=c++20", "-fsyntax-only", "-I", ROOT / "include"]
    subprocess.run([*command, stored / "programs/library.cpp"], check=True)


def test_each_flag_is_listed_and_accepted(isobit, refused, stored, file):
    values = {"act": "int8", "kv": "int8", "requant": "q8_0", "embd": "f16", "draft": "none"}
    values |= {"date": "2026-01-01", "logit-bias": "1=1", "pooling": "mean", "type": "q8_0"}
    values |= {"phases": "kld", "flaky": "kld/x", "ctx": 64, "vocab": 2, "isa": "auto"}
    values |= {"grammar": file('root ::= "a"'), "json-schema": file("{}"), "backend": "cpu"}
    values |= {"url": "http://127.0.0.1:1", "allow-origin": "http://localhost", "tokens": 1}
    for command, *flags in map(str.split, (stored / "programs/flags.txt").read_text().splitlines()):
        shown = isobit(command, "--help").stdout
        takes_value = dict(re.findall(r"^ +(?:-\w, ?)?(--[\w-]+)( \S)?", shown, re.M))
        assert set(flags) <= set(takes_value), command
        if not flags:
            continue
        words = ["x"] * len(re.findall(r"^ +[A-Z]+ .*REQUIRED", shown, re.M))
        for flag in flags:
            value = values.get(flag.removeprefix("--").removeprefix("base-"), 1)
            words.append(f"{flag}={value}" if takes_value[flag] else flag)
        # Unknown options are named last, all together, and before anything runs.
        assert "argument was not expected: --unknown;" in refused(command, *words, "--unknown")
