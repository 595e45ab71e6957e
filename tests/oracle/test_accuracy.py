"""KL divergence from transformers in f32 over the same weights. `pytest -s` prints the figures."""

import json
import subprocess

import gguf
import numpy as np
import pytest
import torch
import transformers

from oracle.logits import isobit_logits, log_probabilities, mean_kld, transformers_logits
from oracle.tiny_models import build_model, llama3_config, phi3_config

CHUNKS, CHUNK = 8, 512
FIRST = CHUNK // 2


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def with_weights_of(path, folder):
    """The llama model in `folder`, holding the dequantized weights of a GGUF file."""
    model = load(folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name, parameter in model.named_parameters():
        tensor = tensors[names.get_name(name, try_suffixes=[".weight"])]
        values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
        if "q_proj" in name or "k_proj" in name:  # GGUF interleaves the halves of each head
            values = values.unflatten(0, (-1, model.config.head_dim // 2, 2)).transpose(1, 2)
        parameter.data = values.reshape(parameter.shape)
    return model


@pytest.fixture(scope="module")
def real_case(isobit, real_folder, real_gguf, public_data):
    """For a format: the file, and each chunk's tokens with transformers' logits."""
    cases = {}

    def case(kind):
        if kind not in cases:
            path = real_gguf(kind)
            text = public_data("text/wiki.test.raw")
            ids = json.loads(isobit("tokenize", path, "--file", text).stdout)
            model = with_weights_of(path, real_folder)
            chunks = [ids[i * CHUNK : (i + 1) * CHUNK] for i in range(CHUNKS)]
            cases[kind] = path, [(c, transformers_logits(model, c, FIRST)) for c in chunks]
        return cases[kind]

    return case


def our_kld(isobit, case, folder, *options):
    path, chunks = case
    total = 0
    for tokens, base in chunks:
        ours = isobit_logits(isobit, path, tokens, FIRST, folder, *options)
        total += mean_kld(base, log_probabilities(ours))
    print(f"\n{path.stem}, {' '.join(options)}: mean KLD {total / CHUNKS:.3g}")
    return total / CHUNKS


def llama_cpp_kld(program, text, case, folder):
    path, chunks = case
    saved = folder / "llama.logits"
    options = ["-c", str(CHUNK), "--chunks", str(CHUNKS), "--kl-divergence-base", saved]
    # From 32 tokens on, a build with BLAS would multiply in floats, and not by its own kernels.
    options += ["--ubatch-size", "16"]
    subprocess.run([program, "-m", path, "-f", text, *options], check=True, capture_output=True)
    tokens = np.fromfile(saved, "<i4", CHUNKS * CHUNK, offset=20).reshape(CHUNKS, CHUNK)
    assert tokens.tolist() == [ids for ids, _ in chunks]
    row = np.dtype([("scale", "<f4"), ("lowest", "<f4"), ("codes", "<u2", chunks[0][1].shape[1])])
    rows = np.fromfile(saved, row, offset=20 + tokens.nbytes).reshape(CHUNKS, -1)
    total = 0
    for (_, base), chunk in zip(chunks, rows, strict=True):
        theirs = chunk["scale"][:, None].astype(float) * chunk["codes"] + chunk["lowest"][:, None]
        # The file raises every logit to within 16 of the best, which would flatter llama.cpp. With
        # q - p added, no term is negative, so leaving those tokens out loses only their tiny share.
        log_p, log_q = log_probabilities(base).numpy(), theirs
        terms = np.exp(log_p) * (log_p - log_q - 1) + np.exp(log_q)
        total += (terms * (chunk["codes"] > 0)).sum(-1).mean()
    print(f"\n{path.stem}, llama.cpp: mean KLD {total / CHUNKS:.3g}")
    return total / CHUNKS


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_K_M"])
def test_int16_computes_the_real_files_own_function(isobit, real_case, tmp_path, kind):
    assert our_kld(isobit, real_case(kind), tmp_path, "--act", "int16") < 1e-6


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_K_M"])
def test_int8_is_as_close_as_llama_cpp(isobit, real_case, llama_cpp, public_data, tmp_path, kind):
    program, text = llama_cpp("build/bin/llama-perplexity"), public_data("text/wiki.test.raw")
    theirs = llama_cpp_kld(program, text, real_case(kind), tmp_path)
    assert 1e-6 < our_kld(isobit, real_case(kind), tmp_path, "--act", "int8") <= 1.1 * theirs


def test_q16_is_close_to_the_floats_and_r8_to_q8_0(isobit, real_case, tmp_path):
    q16, r8, q8_0 = (
        our_kld(isobit, real_case("BF16"), tmp_path, "--requant", kind)
        for kind in ("q16", "r8", "q8_0")
    )
    assert q16 < 1e-5 < r8 <= 2 * q8_0


def test_the_real_model_knows_the_capital_of_france(isobit, real_gguf):
    question = "What is the capital of France?"
    assert "Paris" in isobit("run", real_gguf("Q8_0"), question, "--temp", 0, "-n", 16).stdout


TOKENS = np.random.default_rng(0).integers(512, size=301).tolist()
PLAIN_ROPE = {"rope_type": "default", "rope_theta": 500000.0}


def tiny_logits(isobit, folder, kind):
    isobit("convert", folder, folder / "model.gguf", "--type", kind)
    rows = isobit_logits(isobit, folder / "model.gguf", TOKENS, 0, folder, "--act", "int16")
    return log_probabilities(rows)


@pytest.mark.parametrize("kind", ["bf16", "q8_0"])
def test_llama_3_scaling(isobit, tmp_path, kind):
    folder = build_model(tmp_path / "scaled", llama3_config())
    ours = tiny_logits(isobit, folder, kind)
    model = with_weights_of(folder / "model.gguf", folder)
    assert mean_kld(transformers_logits(model, TOKENS, 0), ours) < 1e-6
    unscaled = build_model(tmp_path / "plain", llama3_config(rope_parameters=PLAIN_ROPE))
    model = with_weights_of(folder / "model.gguf", unscaled)
    assert mean_kld(transformers_logits(model, TOKENS, 0), ours) > 1e-4


@pytest.mark.parametrize("window", [None, 50])
def test_phi3_before_and_past_the_longrope_crossing(isobit, tmp_path, window):
    config = phi3_config(sliding_window=window)
    crossing = config.original_max_position_embeddings
    folder = build_model(tmp_path, config)
    ours = tiny_logits(isobit, folder, "bf16")
    short = transformers_logits(load(folder), TOKENS[: crossing + 1], 0)
    long = transformers_logits(load(folder), TOKENS, 0)
    assert mean_kld(short, ours[:crossing]) < 1e-6
    assert mean_kld(long[crossing:], ours[crossing:]) < 1e-6
    assert mean_kld(long[:crossing], ours[:crossing]) > 1e-4
