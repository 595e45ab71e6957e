"""Our K-quant files against llama-quantize's. `pytest -s` prints the figures."""

import json
import subprocess

import gguf
import numpy as np
import pytest

from oracle.logits import isobit_logits, log_probabilities, mean_kld
from oracle.tiny_models import build_model, llama3_config

KINDS = ["Q4_K_M", "Q5_K_M", "Q6_K"]
CHUNKS, CHUNK, FIRST = 8, 256, 32


def formats(path):
    return {tensor.name: tensor.tensor_type for tensor in gguf.GGUFReader(path).tensors}


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout


@pytest.fixture(scope="module", autouse=True)
def quantizer(llama_cpp):
    """Skips before any costly fixture is made."""
    return llama_cpp("build/bin/llama-quantize")


@pytest.fixture(scope="module")
def kld_from_bf16(isobit, real_gguf, public_data, tmp_path_factory):
    text, folder = public_data("text/wiki.test.raw"), tmp_path_factory.mktemp("logits")
    ids = json.loads(isobit("tokenize", real_gguf("BF16"), "--file", text).stdout)
    chunks = [ids[start : start + CHUNK] for start in range(0, len(ids), len(ids) // CHUNKS)][
        :CHUNKS
    ]

    def rows(path):
        # With 16-bit activations, what is left is the weights' own error.
        return (isobit_logits(isobit, path, c, FIRST, folder, "--act", "int16") for c in chunks)

    base = list(rows(real_gguf("BF16")))
    return lambda path: np.mean(list(map(mean_kld, base, map(log_probabilities, rows(path)))))


@pytest.mark.parametrize("kind", KINDS)
def test_the_real_model(isobit, llama_cpp, real_folder, real_gguf, kld_from_bf16, tmp_path, kind):
    ours, theirs = tmp_path / "ours.gguf", real_gguf(kind)
    isobit("convert", real_folder, ours, "--type", kind)
    assert formats(ours) == formats(theirs)
    question = ["-p", "The capital of France is", "-n", 8, "--temp", 0, "-no-cnv", "-t", 1]
    assert b"Paris" in run(llama_cpp("build/bin/llama-completion"), "-m", ours, *question)
    our_kld, their_kld = kld_from_bf16(ours), kld_from_bf16(theirs)
    print(f"\n{kind}: mean KLD {our_kld:.5f}; llama-quantize {their_kld:.5f}")
    assert 0 < our_kld <= 1.05 * their_kld


@pytest.fixture(scope="module")
def wide(isobit, real_gguf, tmp_path_factory):
    """A model whose rows all hold K-quants, filled with the real model's widest weights."""
    folder = tmp_path_factory.mktemp("wide")
    config = llama3_config(
        hidden_size=256, intermediate_size=1536, head_dim=64, num_hidden_layers=8
    )
    isobit("convert", build_model(folder, config), folder / "f32.gguf", "--type", "f32")
    real = [t for t in gguf.GGUFReader(real_gguf("BF16")).tensors if "ffn_down" in t.name]
    weights = np.concatenate([gguf.dequantize(t.data, t.tensor_type).ravel() for t in real])
    for tensor in gguf.GGUFReader(folder / "f32.gguf", "r+").tensors:
        if tensor.data.ndim == 2:
            tensor.data[:] = weights[: tensor.data.size].reshape(tensor.data.shape)
            weights = weights[tensor.data.size :]
    return folder / "f32.gguf"


@pytest.mark.parametrize("kind", KINDS)
def test_wide_rows(isobit, llama_cpp, quantizer, wide, tmp_path, kind):
    ours, mixed, pure = (tmp_path / f"{name}.gguf" for name in ("ours", "mixed", "pure"))
    isobit("convert", wide, ours, "--type", kind)
    run(quantizer, wide, mixed, kind, 1)
    run(quantizer, "--pure", wide, pure, kind, 1)
    assert formats(ours) == formats(mixed)
    run(llama_cpp("build/bin/llama-bench"), "-m", ours, "-p", 8, "-n", 0, "-r", 1, "-t", 1)

    def decoded(path):
        tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
        chosen = [tensors[f"blk.{layer}.ffn_up.weight"] for layer in range(8)]
        return np.stack([gguf.dequantize(t.data, t.tensor_type) for t in chosen])

    exact = decoded(wide)
    errors = [
        np.linalg.norm(decoded(path) - exact) / np.linalg.norm(exact) for path in (ours, pure)
    ]
    print(f"\n{kind}: relative RMS error {errors[0]:.5f}; llama-quantize {errors[1]:.5f}")
    assert 0 < errors[0] <= errors[1]
