"""The commands other than `run`, `pull` and `convert`."""

import json
import re
import statistics

import pytest

from cli.tiny_gguf import IM_END, MERGED, write_model

REQUEST = json.dumps({"messages": [{"role": "user", "content": "hé"}]})


@pytest.fixture(scope="module")
def vocabulary_only(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("vocabulary") / "vocabulary.gguf", weights=False)


def test_help_and_version(isobit):
    assert re.fullmatch(r"isobit \d+\.\d+\.\d+, numerics \d+\n", isobit("--version").stdout)
    overview = isobit("--help").stdout
    for command in ("run", "tokenize", "template", "bench", "pull", "convert", "devices"):
        assert re.search(rf"^  {command} ", overview, re.MULTILINE)
        assert f"Usage: isobit {command}" in isobit(command, "--help").stdout


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ((), "no command"),
        (("frobnicate",), "frobnicate"),
        (("run",), "MODEL is required; see isobit run --help"),
        (("convert", "folder"), "OUT is required"),
        (("bench", "model.gguf", "-p", 0, "-n", 0), "nothing to measure"),
        (("bench", "model.gguf", "-r", 0), "1 or more"),
    ],
)
def test_usage_errors(refused, arguments, cause):
    assert cause in refused(*arguments)


def test_devices(isobit):
    backends = {line.split()[0] for line in isobit("devices").stdout.splitlines()}
    assert backends >= {"reference", "cpu"}


def test_tokenize_takes_the_text_as_it_is(isobit, refused, vocabulary_only, file):
    done = isobit("tokenize", vocabulary_only, "--file", file("é~~<|im_end|>\r\n"))
    assert json.loads(done.stdout) == [*"é".encode(), MERGED, IM_END, *b"\r\n"]
    assert isobit("tokenize", vocabulary_only, input="").stdout == "[]\n"
    assert "UTF-8" in refused("tokenize", vocabulary_only, "--file", file("a".encode("utf-16")))


def test_template_prints_the_prompt_and_nothing_else(isobit, vocabulary_only, file):
    arguments = ("template", vocabulary_only, "--file", file(REQUEST))
    assert isobit(*arguments).stdout == "<|im_start|>user\nhé<|im_end|>\n<|im_start|>assistant\n"
    own = file("{{ bos_token }}{{ strftime_now('%Y') }}")
    assert isobit(*arguments, "--chat-template", own, "--date", "1999-01-02").stdout == "<s>1999"


def test_template_errors_take_one_line(refused, vocabulary_only, file):
    assert "messages" in refused("template", vocabulary_only, input="{}")
    arguments = ("template", vocabulary_only, "--file", file(REQUEST), "--chat-template")
    assert "template is empty" in refused(*arguments, file(""))
    broken = file("{% if %}")
    assert broken.name in refused(*arguments, broken)
    assert "lines" in refused(*arguments, file("{{ raise_exception('two\\nlines') }}"))


def test_bench_needs_no_tokenizer(isobit, tmp_path):
    model = write_model(tmp_path / "bare.gguf", vocabulary=False)
    done = isobit("bench", model, "-p", 9, "-n", 4, "-d", 130, "--parallel", 3, "-r", 4, "--json")
    report = json.loads(done.stdout)
    assert report["load_s"] > 0
    for part in ("prefill", "decode"):
        assert len(report[f"{part}_samples"]) == 4
        assert report[f"{part}_tps"] == statistics.median(report[f"{part}_samples"]) > 0


def test_bench_skips_a_part_of_no_tokens(isobit, tiny_model):
    report = json.loads(isobit("bench", tiny_model, "-p", 0, "-n", 2, "--json").stdout)
    assert report["prefill_tps"] is None
    text = isobit("bench", tiny_model, "-p", 8, "-n", 0).stdout
    assert re.fullmatch(r"prefill 8: [\d.]+ tokens/s \(median of 5.*\)\n", text)


def test_bench_says_what_context_it_needs(isobit, refused, tiny_model):
    arguments = ("bench", tiny_model, "-p", 8, "-n", 8, "-d", 8, "-r", 1, "--ctx")
    assert "needs a context of 17" in refused(*arguments, 16)
    assert "decode 8" in isobit(*arguments, 17).stdout


def test_locate_compares_two_backends(isobit, tiny_model):
    agreed = isobit("locate", tiny_model, "cpu:portable", "reference").stdout
    assert "cpu (portable" in agreed and "agree on all" in agreed and "150 positions" in agreed
    assert "no backend 'abacus'" in isobit("locate", tiny_model, "cpu", "abacus", status=2).stderr


def test_a_missing_gpu_is_an_error_not_a_fallback(isobit, tiny_model):
    hidden = {"CUDA_VISIBLE_DEVICES": "", "VK_DRIVER_FILES": "/dev/null"}
    for options in (["--backend", "cuda"], ["--gpu-layers", 1], ["--device", 0]):
        refused = isobit("run", tiny_model, "hi", *options, status=2, env=hidden)
        assert "the cuda backend cannot be used" in refused.stderr and not refused.stdout
    chosen = isobit("run", tiny_model, "hi", "-n", 1, "--verbose", env=hidden).stderr
    assert " on cpu (" in chosen and "cpu runs layers 0 to 1: 2 activate, 4 add, 2 attend" in chosen
