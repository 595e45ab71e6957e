"""`isobit batch`. tests/oracle/test_ray.py runs the same job on Ray."""

import contextlib
import hashlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from batch_job import chat, jsonl, mixed_job, request, rows_in, wait_for_rows
from cli.tiny_bert import CLASSIFIER, write_bert
from cli.tiny_gguf import CHATML, write_model

SMALL = jsonl(chat(n, "é") for n in range(3))


@pytest.fixture
def batch(isobit, tiny_model, file):
    """The output for a file's text or bytes."""

    def run(content, *options, model=tiny_model):
        return isobit("batch", model, file(content), "-", "-t", 1, *options).stdout

    return run


@pytest.fixture
def piped(isobit, tiny_model):
    """Starts a job that has read `sent`, and waits for more."""

    @contextlib.contextmanager
    def start(sent, out):
        command = [isobit.path, "batch", tiny_model, "-", out, "-t", "1"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=isobit.env) as job:
            job.stdin.write(sent)
            job.stdin.flush()
            yield job

    return start


def parsed(output):
    return [json.loads(row) for row in output.split("\n")[:-1]]


def bodies(output):
    return [row["response"]["body"] for row in parsed(output)]


def test_a_body_is_the_servers_answer_without_its_clock(batch, serve, tiny_model):
    lines = [json.loads(line) for line in mixed_job(7).splitlines()]
    for line in lines:
        line["body"] |= {"model": tiny_model.name, "seed": 5}
    server = serve(tiny_model, "--cached-prompts", 0, "--parallel", 1)
    for line, row in zip(lines, parsed(batch(jsonl(lines))), strict=True):
        text = server.post(line["url"], line["body"]).text
        text = re.sub(r',"timings":{[^}]*}', "", text)
        text = re.sub(r'("created(_at)?":)\d+', r"\g<1>0", text)
        assert row["response"]["body"] == json.loads(text)
        assert (row["custom_id"], row["error"]) == (line["custom_id"], None)
        assert row["response"]["status_code"] == 200


def test_a_rows_receipt_verifies(isobit, batch, tiny_model, file):
    [body] = bodies(batch(jsonl([chat("a", receipt=True)])))
    isobit("verify", file(json.dumps(body)), "--model", tiny_model)


def test_an_encoder_embeds_and_ranks(batch, tmp_path):
    ranker = write_bert(tmp_path / "ranker", CLASSIFIER)
    lines = [request("a", "/v1/rerank", query="a", documents=["b", "c"]), chat("b")]
    ranked, refused = bodies(batch(jsonl(lines), model=ranker))
    assert len(ranked["results"]) == 2 and "does not generate" in refused["error"]["message"]
    lines = [request("a", "/v1/embeddings", input="ab")]
    [body] = bodies(batch(jsonl(lines), model=write_bert(tmp_path / "encoder")))
    assert len(body["data"][0]["embedding"]) == 32


def test_the_schedule_and_a_kill_change_no_byte(isobit, batch, piped, tiny_model, file, tmp_path):
    job = mixed_job(200)
    whole = batch(job)
    assert [row["custom_id"] for row in parsed(whole)] == [
        None if n % 50 == 30 else str(n) for n in range(200)
    ]
    alone = ("--parallel", 1, "--cached-prompts", 0, "--draft", "none", "--isa", "portable")
    assert batch(job, *alone) == whole
    assert bodies(batch(mixed_job(7), "--act", "int16")) != bodies(batch(mixed_job(7)))

    out = tmp_path / "out.jsonl"
    with piped(job[: len(job) // 2], out) as process:
        wait_for_rows(process, out, 40)
        process.kill()
    kept = rows_in(out)
    log = isobit("batch", tiny_model, file(job), out, "-t", 1).stderr
    assert f"{kept} of 200 rows" in log and "done: 200 of 200 rows, 4 with errors" in log
    assert "isobit: line 185 is not valid JSON" in log
    assert 40 <= kept < 200 and out.read_bytes() == whole.encode()


def test_resuming_redoes_a_torn_row_and_no_other(isobit, batch, tiny_model, file):
    # The first row is marked, to show that it is kept.
    whole = batch(SMALL).replace('"created":0', '"created":1', 1).encode()
    first = whole.index(b"\n") + 1
    for size in (first, first + 3, first + 40, len(whole) - 1, len(whole)):
        out = file(whole[:size])
        isobit("batch", tiny_model, file(SMALL), out, "-t", 1)
        assert out.read_bytes() == whole


def test_another_jobs_output_is_refused_and_kept(
    isobit, batch, refused, tiny_model, file, tmp_path
):
    whole = batch(SMALL)

    def refusal(*options, lines=SMALL, earlier=whole[:-9], model=tiny_model):
        out = file(earlier)
        message = refused("batch", model, file(lines), out, "-t", 1, *options)
        assert out.read_bytes() == earlier.encode()
        return message

    other_setup = "line 1 comes from another model or other options"
    for options in [
        ("--kv", "int8"),
        ("--temp", 0),
        ("--seed", 1),
        ("--ctx", 512),
        ("--system", "x"),
        ("--date", "2001-02-03"),
        ("--chat-template", file(CHATML + " ")),
    ]:
        assert other_setup in refusal(*options)
    for change in ({"seed": 1}, {"template": CHATML + " "}):
        assert other_setup in refusal(model=write_model(tmp_path / tiny_model.name, **change))
    edited = "\n" + SMALL.replace('"1"', '"one"')
    assert "line 2 answers another request (see line 3 of" in refusal(lines=edited)
    assert "line 2 is one too many" in refusal(lines=SMALL.splitlines()[0])
    assert "line 3 is damaged" in refusal(earlier=whole[:-9] + "\n")
    assert "another version" in refusal(earlier=whole.replace("_v1_", "_v2_"))
    assert "not written by isobit batch" in refusal(earlier="notes with no newline")
    assert "not written by isobit batch" in refusal(earlier=SMALL)


def test_two_jobs_cannot_share_a_file(piped, refused, tiny_model, file, tmp_path):
    out = tmp_path / "out.jsonl"
    with piped(SMALL.encode(), out) as job:
        wait_for_rows(job, out, 3)
        assert "another job is writing" in refused("batch", tiny_model, file(SMALL), out)


def test_seeds_come_from_the_request(batch):
    def seeds(lines, *options):
        return [body["receipt"]["seed"] for body in bodies(batch(jsonl(lines), *options))]

    lines = [chat(n, receipt=True, **seed) for n, seed in enumerate([{}, {}, {"seed": -1}])]
    derived = seeds(lines)
    assert len(set(derived)) == 3 and seeds(lines[::-1]) == derived[::-1]
    assert derived[0] == int(hashlib.sha256(b"0").hexdigest()[:8], 16)
    assert seeds([*lines, chat(3, receipt=True, seed=9)], "--seed", 4) == [4, 4, derived[2], 9]


def test_a_template_sees_a_fixed_day(isobit, batch, tiny_model, file):
    dated = ("--chat-template", file("{{ strftime_now('%F %T') }}"))
    line = jsonl([chat("a", receipt=True)])
    done = isobit("batch", tiny_model, "-", "-", *dated, input=line)
    assert "today is 2026-01-01" in done.stderr
    outputs = [done.stdout, batch(line, *dated, "--date", "1999-12-31")]
    prompts = [bytes(bodies(output)[0]["receipt"]["prompt_tokens"][1:]) for output in outputs]
    assert prompts == [b"2026-01-01 00:00:00", b"1999-12-31 00:00:00"]


def test_a_request_cannot_name_another_model(isobit, batch, tmp_path):
    stored = write_bert(tmp_path / "encoder")
    batch(jsonl([request("a", "/v1/embeddings", input="ab")]), model=stored)
    names = [model["name"] for model in json.loads(isobit("list", "--json").stdout)["models"]]
    assert names
    output = batch(jsonl(chat(name, model=name) for name in names))
    assert {body["model"] for body in bodies(output)} == {"tiny.gguf"}


def test_a_bad_line_gets_a_row_that_names_it_and_the_cause(batch):
    good = chat("a")
    causes = {
        b'{"custom_id": "a", ': "not valid JSON: parse error at column",
        b"[]": "expected one request",
        b'{"custom_id": "caf\xe9"}': "not UTF-8",
        b"{}\0": "NUL byte",
        b"[" * 200: "nests deeper",
    }
    for line, cause in [
        (good | {"custom_id": None}, "custom_id: is required"),
        (good | {"method": "GET"}, "method: expected POST"),
        (good | {"url": "/api/delete"}, "url: expected one of /v1/chat/completions"),
        (good | {"body": "hi"}, "body: expected an object"),
        (chat("a", stream=True), "cannot stream"),
        (chat("a", temperature="hot"), "temperature"),
        (chat("a", "long " * 100), "exceeds the context length of 128"),
    ]:
        causes[json.dumps(line).encode()] = cause
    lines = [json.dumps(good).encode(), *causes, json.dumps(good).encode()]
    first, *bad, last = parsed(batch(b"\n\n".join(lines), "--ctx", 128))
    assert first == last and first["error"] is None
    for index, (row, cause) in enumerate(zip(bad, causes.values(), strict=True)):
        error, number = row["error"], 3 + 2 * index
        assert re.match(rf"line {number}\b", error["message"]) and error["line"] == number
        assert cause in error["message"]
    assert bad[0]["response"] is None and bad[-1]["response"]["status_code"] == 400
    assert bad[-1]["error"]["code"] == "context_length_exceeded" and bad[-1]["custom_id"] == "a"


def test_files_as_people_save_them(batch, refused, tiny_model, file):
    clean = batch(SMALL)
    escaped = "".join(json.dumps(line, separators=",:") + "\n" for line in parsed(SMALL))
    for saved in ("\ufeff" + SMALL.replace("\n", " \r\n\r\n"), SMALL[:-1], escaped):
        assert batch(saved) == clean
    for encoding in ("utf-16", "utf-16-le", "utf-16-be"):
        saved = file(SMALL.encode(encoding))
        assert "line 1 is not UTF-8" in refused("batch", tiny_model, saved, "-")


def test_what_stops_a_job(refused, tiny_model, file, tmp_path):
    assert "holds no requests" in refused("batch", tiny_model, file("\n"), "-")
    assert "cannot open" in refused("batch", tiny_model, tmp_path / "absent", "-")
    assert "Is a directory" in refused("batch", tiny_model, file(SMALL), tmp_path)
    assert "No space left" in refused("batch", tiny_model, file(SMALL), "/dev/full")
    # A context that shrank to fit would cut replies short on this machine alone.
    assert "does not fit" in refused("batch", tiny_model, file(SMALL), "-", "--kv-tokens", 256)


def test_memory_stays_flat(piped, tmp_path):
    """Keeping what each request reads or writes would add 16 MB."""
    out = tmp_path / "out.jsonl"
    peaks = []
    with piped(b"", out) as job:
        for n in range(1, 2001):
            line = request(n, "/v1/responses", input="", max_output_tokens=1, metadata="x" * 10_000)
            job.stdin.write(jsonl([line]).encode())
            if n in (400, 2000):
                job.stdin.flush()
                wait_for_rows(job, out, n)
                status = Path(f"/proc/{job.pid}/status").read_text()
                peaks.append(int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]))
    assert out.stat().st_size > 20_000_000
    assert peaks[1] - peaks[0] < 8_000
