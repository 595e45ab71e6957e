"""K-quant mixes, and conversion from a GGUF. The gguf package decodes what we write."""

import hashlib
import os
import subprocess

import gguf
import numpy as np
import pytest

from cli.test_convert import Converted
from cli.test_shards import write_shards
from cli.tiny_folder import random_weights, write_folder

RANDOM = np.random.default_rng(0)


def write_tensors(path, tensors):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_custom_alignment(64)
    writer.add_array("some.list", ["a", "bc"])
    for name, values in tensors.items():
        writer.add_tensor(name, np.asarray(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture
def quantize(isobit, tmp_path):
    def run(kind, tensors):
        source = write_tensors(tmp_path / "in.gguf", tensors)
        isobit("convert", source, tmp_path / "out.gguf", "--type", kind)
        return Converted(tmp_path / "out.gguf")

    return run


# The bounds lie just under what llama-quantize leaves of normal weights.
@pytest.mark.parametrize(
    "kind, columns, format, bound",
    [
        ("q4_k_m", 512, "Q4_K", 0.0712),
        ("q5_k_m", 512, "Q5_K", 0.0360),
        ("q6_k", 512, "Q6_K", 0.0177),
        ("q4_k_m", 480, "Q5_0", 0.0425),
        ("q5_k_m", 480, "Q5_1", 0.0377),
    ],
)
def test_each_encoders_error(quantize, kind, columns, format, bound):
    normal = RANDOM.standard_normal((64, columns))
    odd = normal[:8] * np.logspace(-44, 4, 8)[:, None]
    odd[0], odd[1], odd[2] = 0, 0.5, -3
    odd[3] = np.abs(normal[3]) + 1
    odd[4, 5] = 100
    tensors = quantize(kind, {"a.weight": normal, "b.weight": odd}).tensors
    assert tensors["a.weight"].tensor_type.name == format
    decoded, odd_decoded = (gguf.dequantize(t.data, t.tensor_type) for t in tensors.values())
    assert 0.8 * bound < np.sqrt(np.mean((decoded - normal) ** 2)) < bound
    misses = np.abs(odd_decoded - odd).max(1)
    assert (misses <= 0.1 * np.abs(odd).max(1) + 1e-6).all()


# A converted model's fingerprint rests on these bytes, whatever vectors the CPU has.
@pytest.mark.parametrize(
    "kind, digest",
    [("q4_k_m", "07a6a390010aead5"), ("q5_k_m", "a44efd2ecb440999"), ("q6_k", "14035589ccbb2db5")],
)
def test_the_bytes_are_pinned(quantize, kind, digest):
    noise = np.frombuffer(hashlib.shake_128(b"weights").digest(2 * 96 * 512), "<i2")
    rows = (noise / 2**15).reshape(96, 512)
    rows = rows * rows * rows * np.ldexp(1.0, -(np.arange(96)[:, None] % 48))
    rows[0], rows[1], rows[2] = 0 * rows[0], 0.5, np.abs(rows[2])
    rows[3], rows[4] = np.round(2 * rows[48]), np.maximum(rows[49], 0 * rows[49])
    tensors = quantize(kind, {"a.weight": rows, "b.weight": rows[:, :480]}).tensors
    written = b"".join(tensor.data.tobytes() for tensor in tensors.values())
    assert hashlib.sha256(written).hexdigest()[:16] == digest


@pytest.mark.parametrize("kind", ["q4_k_m", "q5_k_m", "q6_k"])
@pytest.mark.parametrize("columns", [256, 32])
@pytest.mark.parametrize(
    "weight, cause", [(5e8, "too large"), (1e38, "too large"), (np.nan, "NaN")]
)
def test_weights_that_cannot_be_encoded(isobit, tmp_path, kind, columns, weight, cause):
    source = write_tensors(tmp_path / "in.gguf", {"a.weight": np.full((1, columns), weight)})
    error = isobit("convert", source, tmp_path / "out.gguf", "--type", kind, status=2).stderr
    assert "'a.weight'" in error and cause in error and os.listdir(tmp_path) == ["in.gguf"]


@pytest.mark.parametrize("tied", [False, True])
def test_the_mix(quantize, tied):
    wide = np.ones((2, 256))
    expected = {f"blk.{i}.ffn_down.weight": (wide, "Q4_K") for i in range(16)}
    expected |= {f"blk.{i}.ffn_down.weight": (wide, "Q6_K") for i in (0, 1, 4, 7, 10, 13, 14, 15)}
    expected |= {
        "token_embd.weight": (wide, "Q6_K" if tied else "Q4_K"),
        "blk.0.attn_v.weight": (wide[:, :64], "Q8_0"),
        "blk.0.attn_q.weight": (wide[:, :40], "F16"),
        "blk.0.ffn_down_exps.weight": (np.ones((2, 2, 256)), "Q6_K"),
        "blk.0.ffn_down_exps.bias": (wide, "F32"),
        "blk.0.ffn_gate_inp.weight": (wide, "F32"),
    }
    if not tied:
        expected["output.weight"] = wide, "Q6_K"
    out = quantize("q4_k_m", {name: values for name, (values, _) in expected.items()})
    found = {name: tensor.tensor_type.name for name, tensor in out.tensors.items()}
    assert found == {name: format for name, (_, format) in expected.items()}
    assert (out.keys["general.file_type"], out.keys["some.list"]) == (15, ["a", "bc"])


def test_one_core_gives_the_bytes_of_many(isobit, quantize, tmp_path):
    many = quantize("q5_k_m", {"a.weight": RANDOM.standard_normal((1500, 768))})
    core = {min(os.sched_getaffinity(0))}
    command = [isobit.path, "convert", "in.gguf", "one.gguf", "--type", "q5_k_m"]
    subprocess.run(command, cwd=tmp_path, preexec_fn=lambda: os.sched_setaffinity(0, core))
    assert (tmp_path / "one.gguf").read_bytes() == many.bytes


def test_safetensors_and_their_gguf_give_one_model(isobit, tmp_path):
    changes = {"config": {"intermediate_size": 256}, "weights": random_weights(mlp=256)}
    folder = write_folder(tmp_path / "model", **changes)
    isobit("convert", folder, tmp_path / "f32.gguf", "--type", "f32")
    results = []
    for source in folder, tmp_path / "f32.gguf":
        isobit("convert", source, tmp_path / "out.gguf", "--type", "Q4_K_M")
        out = Converted(tmp_path / "out.gguf")
        results.append((out.keys, {name: t.data.tobytes() for name, t in out.tensors.items()}))
    assert results[0] == results[1]
    assert out.tensors["blk.0.ffn_down.weight"].tensor_type.name == "Q6_K"


def test_a_split_or_stored_gguf_is_a_source(
    isobit, refused, hub, env, receipt, tiny_model, tmp_path
):
    shards, out = write_shards(tmp_path / "split"), tmp_path / "out.gguf"
    assert "belongs to the model" in refused("convert", shards[0], shards[1])
    isobit("convert", shards[1], out, "--type", "q8_0")
    assert receipt("hi", model=out)["digest"] == receipt("hi")["digest"]
    hub.files = {"m-Q8_0.gguf": tiny_model.read_bytes()}
    done = isobit("convert", "own/repo", out, "--type", "q4_k_m", env=env)
    assert "quantized already" in done.stderr
    assert receipt("hi", model=out)["digest"] != receipt("hi")["digest"]
