"""Our conversions against llama.cpp's converter and quantizer, and against transformers."""

import json
import subprocess
import sys
from pathlib import Path

import gguf
import pytest
import sentencepiece
import transformers
from huggingface_hub import snapshot_download

from oracle.tiny_models import build_model, llama3_config, phi3_config, sample_lines

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA_3_2_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
MODELS = {
    "real": lambda _: Path(snapshot_download(REAL, allow_patterns=["*.json", "*.txt", "model.*"])),
    "llama3": lambda folder: build_model(
        folder,
        llama3_config(head_dim=128, rope_parameters=LLAMA_3_2_ROPE, max_position_embeddings=131072),
        shard="300KB",
    ),
    "phi3": lambda folder: build_model(folder, phi3_config()),
}
# Where llama.cpp's converter leaves out a key, this is what its loader assumes.
ASSUMED = {"tokenizer.ggml.add_bos_token": True, "tokenizer.ggml.add_space_prefix": True}


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
    return done.stdout.decode(errors="replace")


def check_that_llama_cpp_runs(llama_cpp, ours, theirs):
    bench = [llama_cpp("build/bin/llama-bench"), "-p", "8", "-n", "0", "-r", "1", "-t", "1", "-m"]
    if subprocess.run([*bench, theirs], capture_output=True).returncode != 0:
        pytest.skip("the files agree, but this llama-bench is too old for its converter's own")
    assert "pp8" in run(*bench, ours)


def differing_tensors(ours, theirs):
    def contents(reader):
        return {t.name: (t.tensor_type, t.shape.tolist(), t.data.tobytes()) for t in reader.tensors}

    ours, theirs = contents(ours), contents(theirs)
    return sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))


def differing_keys(ours, theirs):
    def contents(reader):
        prefixes = ("llama.", "phi3.", "tokenizer.", "general.architecture", "general.file_type")
        keys = {k: field.contents() for k, field in reader.fields.items() if k.startswith(prefixes)}
        # Only ordinary pieces are merged, so the scores of the others mean nothing.
        scores = zip(
            keys.get("tokenizer.ggml.scores", []), keys["tokenizer.ggml.token_type"], strict=False
        )
        return ASSUMED | keys | {"tokenizer.ggml.scores": [s for s, kind in scores if kind == 1]}

    ours, theirs = contents(ours), contents(theirs)
    return sorted(key for key in theirs if ours.get(key) != theirs[key])


@pytest.fixture(scope="module", params=MODELS)
def folder(request, tmp_path_factory):
    return MODELS[request.param](tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def theirs(folder, llama_cpp, tmp_path_factory):
    out = tmp_path_factory.mktemp("theirs")
    for kind in "bf16", "q8_0":
        script = llama_cpp("convert_hf_to_gguf.py")
        run(sys.executable, script, folder, "--outtype", kind, "--outfile", out / f"{kind}.gguf")
    quantize = llama_cpp("build/bin/llama-quantize")
    run(quantize, "--pure", out / "bf16.gguf", out / "q4_0.gguf", "q4_0", 1)
    return out


@pytest.mark.parametrize("kind", ["bf16", "q8_0", "q4_0"])
def test_equals_llama_cpp_which_loads_it(isobit, llama_cpp, folder, theirs, kind, tmp_path):
    out = tmp_path / "ours.gguf"
    isobit("convert", folder, out, "--type", kind)
    ours, reference = gguf.GGUFReader(out), gguf.GGUFReader(theirs / f"{kind}.gguf")
    assert differing_tensors(ours, reference) == []
    assert differing_keys(ours, reference) == []
    flags = ["-p", 8, "-n", 0, "-r", 1, "-t", 1, "-o", "json"]
    [result] = json.loads(run(llama_cpp("build/bin/llama-bench"), "-m", out, *flags))
    assert result["model_n_params"] >= sum(tensor.n_elements for tensor in ours.tensors)


def test_the_comparisons_see_a_change(isobit, tmp_path):
    readers = []
    for seed in 0, 1:
        config = llama3_config(num_hidden_layers=1, rms_norm_eps=10 ** -(5 + seed))
        out = tmp_path / f"{seed}.gguf"
        isobit("convert", build_model(tmp_path / str(seed), config, seed=seed), out)
        readers.append(gguf.GGUFReader(out))
    assert len(differing_tensors(*readers)) == len(readers[0].tensors) - 1  # all but rope_freqs
    assert differing_keys(*readers) == ["llama.attention.layer_norm_rms_epsilon"]


def test_every_kind_of_tokenizer_file(isobit, tmp_path):
    text = "\n".join(sample_lines(50, seed=1)) + "  🦩\tx"

    def ours(folder, text):
        return json.loads(isobit("tokenize", folder, "--file", "-", input=text).stdout)

    pieces = build_model(tmp_path / "pieces", llama3_config())
    original = sentencepiece.SentencePieceProcessor(model_file=str(pieces / "tokenizer.model"))
    assert ours(pieces, text) == original.encode(text)

    transformers.AutoTokenizer.from_pretrained(pieces).save_pretrained(pieces)
    (pieces / "tokenizer.model").unlink(missing_ok=True)
    byte_level = build_model(tmp_path / "bytes", llama3_config(), byte_level=True)
    for folder in pieces, byte_level:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        for sample in text, "<s>the<|user|> and</s>in", " the":
            assert ours(folder, sample) == tokenizer.encode(sample, add_special_tokens=False)


def test_pull_from_the_real_hub(isobit, tmp_path):
    pulled = Path(isobit("pull", "smollm2:135m").stdout.strip())
    assert isobit("check", "smollm2:135m").stdout == "smollm2:135m: ok\n"
    isobit("convert", MODELS["real"](None), tmp_path / "local.gguf", "--type", "q8_0")
    assert differing_tensors(*map(gguf.GGUFReader, [pulled, tmp_path / "local.gguf"])) == []
