"""`isobit batch` says "done" only when its output holds an answered job."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from batch_job import chat, jsonl, rows_in, wait_for_rows
from cli.tiny_gguf import write_model

THREE = jsonl(chat(n) for n in range(3))


def overwrite(path):
    with open(path, "r+b") as opened:
        opened.write(path.read_bytes().replace(b"xx", b"yy"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda path: os.truncate(path, 5_000_000), "shrank"), (overwrite, "was rewritten")],
)
def test_an_input_that_changes_midway_stops_the_job(isobit, tiny_model, file, change, cause):
    # The pipe fills, which holds the job up long before the end of its input.
    lines = file(jsonl(chat("x" * 20_000, max_tokens=1) for _ in range(400)))
    command = [isobit.path, "batch", tiny_model, lines, "-", "-t", "1", "--parallel", "1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, env=isobit.env, **pipes) as job:
        first = job.stdout.read(1)
        change(lines)
        rows, log = job.communicate()
    assert job.returncode == 2 and cause in log.decode() and b"done" not in log
    assert {str(json.loads(row)["error"]) for row in (first + rows).splitlines()} == {"None"}


def replace(path):
    path.with_name("copy").write_bytes(path.read_bytes())
    path.with_name("copy").replace(path)


@pytest.mark.parametrize("more", ["", THREE])
@pytest.mark.parametrize(
    ("change", "cause"),
    [(os.unlink, "deleted"), (replace, "replaced"), (lambda path: os.truncate(path, 0), "changed")],
)
def test_an_output_that_is_taken_away_stops_the_job(
    isobit, tiny_model, tmp_path, change, cause, more
):
    out = tmp_path / "out.jsonl"
    command = [isobit.path, "batch", tiny_model, "-", out, "-t", "1"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=isobit.env, **pipes) as job:
        print(THREE, file=job.stdin, flush=True)
        wait_for_rows(job, out, 3)
        change(out)
        log = job.communicate(more)[1]
    assert job.returncode == 2 and cause in log and "done" not in log


def test_a_job_in_which_every_row_fails_has_failed(isobit, tiny_model, file, tmp_path):
    out, bad = tmp_path / "out.jsonl", "{broken\n" + jsonl([chat("a", stream=True)])
    for _ in ("at first", "resumed"):
        log = isobit("batch", tiny_model, file(bad), out, "-t", 1, status=1).stderr
        assert "every row failed" in log and "done" not in log and rows_in(out) == 2
    assert "done: 5 of 5" in isobit("batch", tiny_model, file(bad + THREE), out, "-t", 1).stderr


def test_force_keeps_the_rows_that_still_fit(isobit, tiny_model, file):
    def rows(lines):
        return isobit("batch", tiny_model, file(lines), "-", "-t", 1).stdout

    def marked(text):
        return text.replace('"created":0', '"created":1', 1)

    edited = THREE.replace('"1"', '"one"')
    out = file(marked(rows(THREE)))
    isobit("batch", tiny_model, file(edited), out, "-t", 1, "--force")
    assert out.read_text() == marked(rows(edited))


def test_a_request_for_another_model_is_not_answered_in_silence(isobit, tiny_model, file):
    def log(name):
        lines = file(jsonl(chat(n, model=name) for n in range(2)))
        return isobit("batch", tiny_model, lines, "-", "-t", 1).stderr

    assert log("gpt-4o").count("names the model 'gpt-4o'; tiny.gguf answers") == 1
    assert "names the model" not in log("tiny.gguf")


def test_a_job_of_the_first_release_ends_under_its_rules(isobit, tmp_path):
    """Its one row was asked with a long integer, which that release rounded before hashing."""
    release = Path(__file__).parents[1] / "released/e8dfd34"
    lines, out = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    long = chat("a", metadata={"order": 12345678901234567890123})
    lines.write_text(jsonl([long, chat("b", temperature=1, receipt=True)]))
    first = "batch_req_v1_b54ef00e3665d5d8_ef3d857ef8ed9d2d813cf9ecaf5ff126"
    out.write_text('{"id":"' + first + '","error":null}\n')
    isobit("batch", release / "tiny.gguf", lines, out, "-t", 1)
    resumed = out.read_text().splitlines()[1]
    fresh = isobit("batch", release / "tiny.gguf", lines, "-", "-t", 1).stdout.splitlines()[1]
    assert '"top_k":40' in resumed and '"top_k":40' not in fresh

    worker = ("batch", release / "tiny.gguf", "-", "-", "--ray-worker", "--ray-resumes")
    assert isobit(*worker, "b54ef00e3665d5d8").stdout == "b54ef00e3665d5d8\n"


def test_a_model_that_changes_midway_stops_the_job(isobit, tiny_model, file, tmp_path):
    model, out = file(tiny_model.read_bytes()), tmp_path / "out.jsonl"
    other = write_model(tmp_path / "other.gguf", seed=1)
    command = [isobit.path, "batch", model, "-", out, "-t", "1"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=isobit.env, **pipes) as job:
        print(THREE, file=job.stdin, flush=True)
        wait_for_rows(job, out, 3)
        model.write_bytes(other.read_bytes())
        log = job.communicate(THREE)[1]
    assert job.returncode == 2 and "changed" in log and rows_in(out) == 3
