"""The one rule for every file that a command writes."""

import os
import select
import signal
import stat
import subprocess

import numpy as np
import pytest

from batch_job import chat, jsonl
from cli.file_faults import calls_in, signal_at, watching
from cli.tiny_folder import write_folder

PRECIOUS = b'{"a week of": "work"}\n'


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def writers(isobit, tiny_model, file, out, tmp_path):
    """Commands by the name of the file that each writes in `out`."""
    rows = tmp_path / "rows.npy"
    np.save(rows, np.eye(4, dtype=np.float32))
    scoring = ("perplexity", tiny_model, "-f", file("text " * 8), "-c", 16, "--chunks", 1, "-t", 1)
    return {
        "model.safetensors": ("convert", tiny_model, out / "model.safetensors"),
        "base": (*scoring, "--kl-divergence-base", out / "base"),
        "perplexity.html": (*scoring, "--report", out / "perplexity.html"),
        "compare.html": ("compare", rows, rows, "--report", out / "compare.html"),
        "step_0.bin": ("run", tiny_model, "hi", "-n", 1, "-t", 1, "--dump-logits", out),
        "rows": ("batch", tiny_model, file(jsonl([chat("a")])), out / "rows", "-t", 1),
    }


every_writer = pytest.mark.parametrize(
    "name", ["model.safetensors", "base", "perplexity.html", "compare.html", "step_0.bin", "rows"]
)


@every_writer
def test_another_kind_of_file_is_replaced_only_by_force(isobit, refused, writers, out, name):
    path = out / name
    path.write_bytes(PRECIOUS)
    message = refused(*writers[name])
    assert name in message and "--force" in message
    assert path.read_bytes() == PRECIOUS
    isobit(*writers[name], "--force")
    assert PRECIOUS not in path.read_bytes()
    isobit(*writers[name])
    assert os.listdir(out) == [name]


@every_writer
def test_a_file_is_synced_through_its_link_and_keeps_its_mode(
    isobit, writers, out, name, compile_library
):
    target = out / "target"
    target.touch()
    target.chmod(0o640)
    (out / name).symlink_to("target")
    calls = calls_in(isobit(*writers[name], env=watching(compile_library, out)).stderr)
    assert (out / name).is_symlink() and target.stat().st_size > 0
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert calls == (["sync-file"] if name == "rows" else ["sync-file", "name", "sync-folder"])


def test_a_model_is_not_replaced_by_a_base_or_a_page_by_a_report(refused, writers, out, tiny_model):
    (out / "base").write_bytes(tiny_model.read_bytes())
    assert "is not a KL divergence base" in refused(*writers["base"])
    (out / "compare.html").write_text("<!DOCTYPE html>\n<p>Mine")
    assert "is not a report" in refused(*writers["compare.html"])


def test_force_does_not_reach_a_commands_own_input(refused, tiny_model, file, tmp_path):
    weights = write_folder(tmp_path / "folder") / "model.safetensors"
    (tmp_path / "link").symlink_to(weights)
    assert "belongs to" in refused("convert", weights.parent, tmp_path / "link", "--force")
    lines = file(jsonl([chat("a")]))
    assert "would change" in refused("batch", tiny_model, lines, lines, "--force")


def test_a_write_protected_file_is_replaced_only_by_force(isobit, refused, tiny_model, file):
    path = file(b"GGUF")
    path.chmod(0o444)
    assert "write-protected" in refused("convert", tiny_model, path)
    isobit("convert", tiny_model, path, "--force")
    assert path.stat().st_size > 4 and stat.S_IMODE(path.stat().st_mode) == 0o444


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("file_system", [{}, {"NO_TMPFILE": "1"}], ids=["local", "nfs"])
def test_a_signal_leaves_the_old_file_alone(
    isobit, tiny_model, out, compile_library, file_system, number
):
    path = out / "model.gguf"
    path.write_bytes(b"GGUF, old")
    env = watching(compile_library, out) | file_system
    isobit("convert", tiny_model, path, env=env | signal_at(1, number), status=-number)
    assert path.read_bytes() == b"GGUF, old"
    if file_system and number == signal.SIGKILL:
        assert len(os.listdir(out)) == 2
        isobit("convert", tiny_model, path, env=env)
    assert os.listdir(out) == [path.name]


def test_streams_get_the_bytes(isobit, tiny_model, out):
    def convert(path, **options):
        command = [isobit.path, "convert", tiny_model, path]
        return subprocess.run(command, check=True, env=isobit.env, **options).stdout

    convert(out / "plain")
    whole = (out / "plain").read_bytes()
    assert convert("/dev/stdout", stdout=subprocess.PIPE) == whole
    (out / "log").write_bytes(b"before")
    with open(out / "log", "ab") as log:
        convert("/dev/stdout", stdout=log)
    assert (out / "log").read_bytes() == b"before" + whole
    os.mkfifo(out / "fifo")
    with subprocess.Popen([isobit.path, "convert", tiny_model, out / "fifo"]) as process:
        reader = os.open(out / "fifo", os.O_RDONLY | os.O_NONBLOCK)
        while process.poll() is None and not select.select([reader], [], [], 0.01)[0]:
            pass
        os.set_blocking(reader, True)
        with open(reader, "rb") as fifo:
            assert fifo.read() == whole and (out / "fifo").is_fifo()


def test_a_source_that_changes_midway_gives_no_model(isobit, tiny_model, file):
    source = file(tiny_model.read_bytes())
    command = [isobit.path, "convert", source, "/dev/stdout", "--type", "f32"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as process:
        process.stdout.read(1)  # the full pipe holds it up
        os.truncate(source, 0)
        log = process.communicate()[1]
    assert process.returncode == 2 and b"changed" in log


def test_a_dump_spares_files_that_only_have_a_steps_name(refused, writers, out):
    (out / "step_1000.bin").write_bytes(np.ones(8, "<f4").tobytes())
    assert "step_1000.bin exists" in refused(*writers["step_0.bin"])
    assert os.listdir(out) == ["step_1000.bin"]


def test_a_batch_job_that_cannot_start_leaves_no_file(refused, file, out):
    refused("batch", file("no model"), file(jsonl([chat("a")])), out / "rows")
    assert os.listdir(out) == []
