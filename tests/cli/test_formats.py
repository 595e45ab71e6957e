"""Every weight format against the gguf package, through a whole model."""

import json

import gguf
import numpy as np
import pytest

from cli.tiny_gguf import TOKENS, add_vocabulary

WIDTH = 256
# Where each format keeps its f16 fields.
HALVES = {"Q2_K": [80, 82], "Q3_K": [108], "Q6_K": [208], "IQ1_M": [], "MXFP4": []}
HALVES |= {name: [0] for name in ("Q8_0", "Q4_0", "Q5_0", "IQ4_NL", "IQ4_XS", "IQ3_XXS", "IQ3_S")}
HALVES |= {name: [0] for name in ("IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ1_S")}
HALVES |= {name: [0, 2] for name in ("Q4_1", "Q5_1", "Q4_K", "Q5_K")}


def random_table(kind):
    random = np.random.default_rng(0)
    if kind.name not in HALVES:
        return gguf.quantize(random.normal(size=(TOKENS, WIDTH)).astype(np.float32), kind)
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(256, size=(TOKENS * WIDTH // weights, size), dtype=np.uint8)
    for at in HALVES[kind.name]:
        blocks[:, at : at + 2] = random.normal(0, 0.01, (len(blocks), 1)).astype("<f2").view("u1")
    if kind.name == "MXFP4":
        blocks[:, 0] = random.integers(110, 130, len(blocks))
    if kind.name == "IQ1_M":
        blocks[:, 55] &= 0xBF  # a finite scale
    return blocks.reshape(TOKENS, -1)


def logits(isobit, folder, table, kind):
    """Of a model that returns each token's normalized embedding."""
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    add_vocabulary(writer, None)
    writer.add_context_length(64)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tensor("token_embd.weight", table, raw_dtype=kind)
    writer.add_tensor("output.weight", np.eye(TOKENS, WIDTH, dtype=np.float32))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (folder / "forced.json").write_text(json.dumps(list(range(40))))
    options = ("--raw", "a", "--force-tokens", folder / "forced.json", "--json")
    options += ("--requant", "none")
    return json.loads(isobit("run", folder / "model.gguf", *options).stdout)["row_hashes"]


@pytest.mark.parametrize("name", ["F16", "BF16", *HALVES])
def test_decode_equals_the_gguf_package(isobit, tmp_path, name):
    kind, f32 = gguf.GGMLQuantizationType[name], gguf.GGMLQuantizationType.F32
    table = random_table(kind)
    decoded = gguf.dequantize(table, kind)
    ours = logits(isobit, tmp_path, table, kind)
    assert ours == logits(isobit, tmp_path, decoded, f32)
    decoded[3, 200] *= 1 + 2**-20
    decoded[3, 201] *= 1 + 2**-20
    assert ours != logits(isobit, tmp_path, decoded, f32)
