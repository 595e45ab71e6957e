"""Each drafter against no speculation. ISOBIT_TEST_LARGE runs the long form."""

import json
import os
import sys
from pathlib import Path

import gguf
import pytest
import torch
from huggingface_hub import snapshot_download

from oracle.test_convert import check_that_llama_cpp_runs, differing_tensors, run
from oracle.trained_qwen35 import pattern, train
from speculation_check import check

LARGE = "ISOBIT_TEST_LARGE" in os.environ
PROMPTS, LENGTH, DRAFT_LENGTHS = (20, 256, range(1, 9)) if LARGE else (1, 40, [4])


@pytest.fixture(scope="module")
def trained(isobit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "model"
    guesses = train(folder)
    isobit("convert", folder, folder / "f32.gguf", "--type", "f32")
    return folder / "f32.gguf", guesses


def test_a_real_pair_changes_nothing(isobit, real_gguf, public_data, tmp_path):
    files = ["*.json", "*.txt", "model.*"]
    larger = snapshot_download("HuggingFaceTB/SmolLM2-360M-Instruct", allow_patterns=files)
    model = tmp_path / "360m.gguf"
    isobit("convert", larger, model, "--type", "q4_0")
    ids = json.loads(isobit("tokenize", model, "--file", public_data("text/wiki.test.raw")).stdout)
    prompts = [ids[1000 * i :][:LENGTH] for i in range(PROMPTS)]
    drafters = ["ngram", real_gguf("Q8_0")]
    print(check(isobit, model, prompts, drafters, LENGTH, DRAFT_LENGTHS, "--threads", 0))


def test_a_trained_head_changes_nothing(isobit, trained):
    torch.manual_seed(1)
    prompts = pattern(PROMPTS, LENGTH).tolist()
    shares = check(isobit, trained[0], prompts, ["mtp"], LENGTH, range(1, 9))
    print(shares)
    assert shares["mtp", 1] > 0.7


def test_the_head_guesses_as_it_does_in_torch(isobit, trained, tmp_path):
    model, guesses = trained
    torch.manual_seed(2)
    prompt = pattern(1, 20)[0].tolist()
    (tmp_path / "prompt.json").write_text(json.dumps(prompt))
    options = ["--tokens", tmp_path / "prompt.json", "-n", 100, "--ignore-eos", "--act", "int16"]
    drafting = ["--draft", "mtp", "--draft-max", 1, "--draft-always"]
    receipt = json.loads(isobit("run", model, "--json", "--temp", 0, *options, *drafting).stdout)
    tokens = prompt + receipt["tokens"]

    def accepted(guessed):
        count, known, waiting = 0, len(prompt) + 1, 1
        while known + 1 < len(tokens):
            right = waiting <= 2 and guessed[known - 2] == tokens[known]
            count += right
            known += 1 + right
            waiting = 1 if right or waiting > 2 else waiting + 1
        return count

    expected = guesses(tokens)
    assert receipt["timings"]["accepted"] == accepted(expected) != accepted([0, *expected])


def test_the_head_converts_as_in_llama_cpp(isobit, trained, llama_cpp):
    folder = trained[0].parent
    isobit("convert", folder, folder / "ours.gguf", "--type", "bf16")
    driver = Path(__file__).with_name("llama_cpp_convert.py")
    run(sys.executable, "-P", driver, llama_cpp("convert_hf_to_gguf.py"), folder)
    ours, theirs = (gguf.GGUFReader(folder / name) for name in ("ours.gguf", "bf16.theirs"))
    assert "blk.2.nextn.eh_proj.weight" in [tensor.name for tensor in ours.tensors]
    assert [name for name in differing_tensors(ours, theirs) if not name.endswith(".ssm_a")] == []
    check_that_llama_cpp_runs(llama_cpp, folder / "ours.gguf", folder / "bf16.theirs")
