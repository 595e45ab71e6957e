import json
import os
import resource
import signal
import subprocess

import gguf
import numpy as np
import pytest

from cli.distributions import Page, log_softmax, pinned_logprobs, read_base, statistics
from cli.tiny_gguf import BOS, TOKENS, add_vocabulary, add_weights, save

LENGTH, CHUNKS = 150, 2  # more rows in a chunk than are scored at once
FIRST = LENGTH // 2 + 1
TEXT = "".join(np.random.default_rng(0).choice(list("abc de<>&\n"), LENGTH * CHUNKS + 7))
IDS = np.array([BOS, *TEXT.encode()][: LENGTH * CHUNKS]).reshape(CHUNKS, LENGTH)
LOSSY = ("--requant", "q4_0")


@pytest.fixture
def command(tiny_model, file):
    return ("perplexity", tiny_model, "--file", file(TEXT), "--ctx", LENGTH, "--threads", 1)


@pytest.fixture
def measure(isobit, command):
    return lambda *args: json.loads(isobit(*command, "--json", *args).stdout)


@pytest.fixture
def base(isobit, command, tmp_path):
    isobit(*command, "--kl-divergence-base", tmp_path / "base.kld")
    return tmp_path / "base.kld"


@pytest.fixture
def rows(receipt, file, tmp_path):
    """The scored rows of logits, from dumps."""

    def dump(*options):
        found = []
        for chunk in IDS.tolist():
            prompt, forced = file(str([BOS, *chunk[1:FIRST]])), file(str(chunk[FIRST:]))
            folder = tmp_path / "dump"
            ids = ("--tokens", prompt, "--force-tokens", forced)
            receipt(*ids, "--dump-logits", folder, "--threads", 1, *options)
            found += [np.fromfile(folder / f"step_{i}.bin", "<f4") for i in range(LENGTH - FIRST)]
        return np.array(found)

    return dump


def assert_matches(measured, expected):
    for name, value in expected.items():
        assert measured[name] == pytest.approx(value, rel=1e-8), name


def test_each_statistic_against_a_model_matches_numpy(measure, rows):
    exact, lossy, tokens = rows("--act", "int16"), rows(*LOSSY), IDS[:, FIRST:].ravel()
    measured = measure(*LOSSY, "--base-act", "int16")
    assert_matches(measured, statistics(exact, lossy, tokens))
    assert np.abs(pinned_logprobs(lossy) - log_softmax(lossy)).max() < 5e-6
    assert measured["scored_tokens"] == len(tokens)
    assert 0 < measured["same_top"]["value"] < 1
    with pytest.raises(AssertionError):
        assert_matches(measured, {"kld": statistics(lossy, exact, tokens)["kld"]})
    assert measure(*LOSSY, "--base-act", "int16", "--threads", 2, "--chunk", 7) == measured
    assert measure(*LOSSY, "--chunk", 50)["running_perplexity"] == measured["running_perplexity"]
    assert (
        measure(*LOSSY, "--chunks", 1)["running_perplexity"] == measured["running_perplexity"][:1]
    )


def test_each_statistic_against_a_file_matches_numpy(isobit, tiny_model, measure, rows, base):
    tokens, stored = read_base(base)
    assert (tokens == IDS).all()
    assert np.abs(stored - log_softmax(rows())).max() < 1e-4
    against = (*LOSSY, "--kl-divergence-base", base, "--kl-divergence")
    measured = measure(*against)
    assert_matches(measured, statistics(stored, rows(*LOSSY), IDS[:, FIRST:].ravel(), floor=-16))
    without_text = isobit("perplexity", tiny_model, *against, "--json", "--threads", 1)
    assert json.loads(without_text.stdout) == measured
    assert "chunk 2 of 2" in without_text.stderr
    assert measure(*against, "--chunks", 1)["chunks"] == 1


def test_a_model_does_not_diverge_from_itself(isobit, command, measure, tiny_model):
    measured = measure("--base-model", tiny_model, "--base-backend", "reference", "--chunks", 1)
    assert (measured["kld"]["max"], measured["same_top"]["value"]) == (0, 1)
    printed = isobit(*command, "--chunks", 1).stdout
    assert printed.startswith(f"Final estimate: PPL = {measured['perplexity']['value']:.4f} +/- ")


def test_a_base_that_does_not_fit_is_refused(refused, command, base, tiny_model, tmp_path, file):
    against = ("--kl-divergence-base", base, "--kl-divergence", "--threads", 1)
    writer = gguf.GGUFWriter(tmp_path / "wider.gguf", "llama")
    add_vocabulary(writer, None)
    for key, spare in (("tokens", "<spare>"), ("token_type", gguf.TokenType.CONTROL)):
        writer.kv_data[0][f"tokenizer.ggml.{key}"].value.append(spare)
    add_weights(writer, TOKENS + 1, seed=0)
    wider = save(writer, tmp_path / "wider.gguf")
    assert "vocabulary of 260 tokens" in refused("perplexity", wider, *against)
    assert "vocabulary of 261 tokens" in refused(*command, "--base-model", wider)
    other_text = file(TEXT[:9] + "X" + TEXT[10:])
    assert "its token 10 is" in refused("perplexity", tiny_model, "--file", other_text, *against)
    assert "made with --ctx 150, not 64" in refused("perplexity", tiny_model, "-c", 64, *against)
    renamed = file(tiny_model.read_bytes().replace(b"~~", b"}}", 1).replace(b"~ ~", b"} }", 1))
    assert "another vocabulary: its token 256 '}}'" in refused(*command, "--base-model", renamed)


def test_a_damaged_base_is_named(refused, command, base, file):
    whole = base.read_bytes()
    first_row = 20 + IDS.size * 4
    for content, cause in [
        (whole[:-1], "holds 1 of its 2 chunks"),
        (whole[:100], "within its tokens"),
        (whole + b"x", "1 bytes follow"),
        (b"", "not a KL divergence base"),
        (whole[:20] + b"\xff" * 4 + whole[24:], "a token id"),
        (whole[:first_row] + bytes(8) + whole[first_row + 8 :], "row 0 of chunk 1"),
    ]:
        damaged = file(content)
        message = refused(*command, "--kl-divergence-base", damaged, "--kl-divergence")
        assert cause in message and str(damaged) in message


def test_bad_requests_are_refused(refused, command, tiny_model, file, tmp_path):
    assert "--file" in refused("perplexity", tiny_model)
    assert "has 3 tokens, and one chunk needs 512" in refused(*command[:3], file("hi\n"))
    assert "needs --kl-divergence-base" in refused(*command, "--kl-divergence")
    assert "would replace" in refused(*command, "--kl-divergence-base", command[3])
    assert "cannot write" in refused(*command, "--report", tmp_path / "absent" / "page.html")


def start_writing(isobit, command, base, **options):
    arguments = [isobit.path, *map(str, command), "--kl-divergence-base", base]
    return subprocess.Popen(arguments, env=isobit.env, stderr=subprocess.PIPE, **options)


def test_a_failed_write_spares_the_earlier_file(isobit, command, base):
    before = base.read_bytes()
    limit = (len(before) // 2, len(before) // 2)
    process = start_writing(
        isobit,
        (*command, "--weight-cache", "off"),
        base,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )
    assert b"cannot write" in process.communicate()[1]
    assert process.returncode == 2
    assert base.read_bytes() == before and list(base.parent.glob("base*")) == [base]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_write_spares_the_earlier_file(isobit, command, base, file, number):
    before = base.read_bytes()
    with start_writing(isobit, (*command, "--file", file(TEXT * 2000)), base) as process:
        next(line for line in process.stderr if b"chunk 1 of" in line)
        process.send_signal(number)
        process.stderr.read()
    assert process.returncode == -number
    assert base.read_bytes() == before and list(base.parent.glob("base*")) == [base]


def test_a_report_keeps_names_and_tokens_as_text(isobit, command, tmp_path):
    text = tmp_path / os.fsdecode(b"<script>&\xff.txt")
    text.write_text("<b>" * 200)
    isobit(*command, "--file", text, *LOSSY, "--base-act", "int16", "--report", tmp_path / "a.html")
    page = Page(tmp_path / "a.html")
    assert page.tags.count("svg") == 4
    assert "<script>&\ufffd.txt" in page.text and "<b><b>" in page.text
    isobit(*command, "--report", tmp_path / "a.html")
    assert Page(tmp_path / "a.html").tags.count("svg") == 2
