"""Rewrites an F32 GGUF as Ollama's published files of that family have it."""

import re

import gguf
import numpy as np


def rename(items, old, new):
    names = [name for name in items if re.search(old, name)]
    assert names, old
    for name in names:
        items[re.sub(old, new, name)] = items.pop(name)


def gpt_oss(keys, tensors):
    keys["general.architecture"] = "gptoss"
    del keys["gpt-oss.rope.scaling.type"], keys["gpt-oss.expert_feed_forward_length"]
    rename(keys, "^gpt-oss", "gptoss")
    rename(tensors, "attn_output", "attn_out")
    rename(tensors, "attn_sinks.weight", "attn_sinks")
    rename(tensors, "post_attention_norm", "ffn_norm")
    for kind in "weight", "bias":
        parts = [tensors.pop(f"blk.0.attn_{part}.{kind}") for part in "qkv"]
        tensors[f"blk.0.attn_qkv.{kind}"] = np.concatenate(parts)
        gate, up = (tensors.pop(f"blk.0.ffn_{part}_exps.{kind}") for part in ("gate", "up"))
        alternating = np.stack([gate, up], 2).reshape(len(gate), -1, *gate.shape[2:])
        tensors[f"blk.0.ffn_gate_up_exps.{kind}"] = alternating


def gemma3(keys, tensors):
    rename(keys, "rope.freq_base$", "rope.global.freq_base")
    rename(keys, "rope.freq_base_swa", "rope.local.freq_base")
    del keys["gemma3.attention.layer_norm_rms_epsilon"], keys["gemma3.attention.scale"]
    keys["tokenizer.ggml.tokens"].append("<image_soft_token>")
    keys["tokenizer.ggml.scores"].append(0.0)
    keys["tokenizer.ggml.token_type"].append(3)


def gemma4(keys, tensors):
    rename(tensors, "ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale")
    gate, up = np.split(tensors.pop("blk.0.ffn_gate_up_exps.weight"), 2, 1)
    tensors.update({"blk.0.ffn_gate_exps.weight": gate, "blk.0.ffn_up_exps.weight": up})


def gemma4_with_unread_keys(keys, tensors):
    for part in "k", "v", "k_norm":
        tensors[f"blk.3.attn_{part}.weight"] = tensors[f"blk.0.attn_{part}.weight"]


def mistral3(keys, tensors):
    rename(keys, "yarn_beta", "beta")
    rename(keys, "yarn_log_multiplier", "mscale_all_dim")
    rename(keys, "attention.temperature_scale", "rope.scaling_beta")


def qwen35(keys, tensors):
    del keys["qwen35.attention.recurrent_layers"]
    keys["qwen35.attention.head_count_kv"] = [0, 0, 0, 2]
    keys["qwen35.rope.dimension_sections"].pop()
    rename(tensors, "ssm_dt.bias", "ssm_dt")
    tensors["mtp.fc.weight"] = np.ones([2, 32], np.float32)


def qwen3moe(keys, tensors):
    del keys["qwen3moe.expert_feed_forward_length"]


VARIANTS = {
    "gpt-oss": gpt_oss,
    "gemma3": gemma3,
    "gemma4": gemma4_with_unread_keys,
    "gemma4-moe": gemma4,
    "mistral3": mistral3,
    "qwen35": qwen35,
    "qwen3moe": qwen3moe,
}


def write_variant(source, out, change):
    reader = gguf.GGUFReader(source)
    keys = {key: f.contents() for key, f in reader.fields.items() if not key.startswith("GGUF.")}
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    for bundled in "v.blk.0.attn_q.weight", "a.conv1d.0.weight", "mm.input_projection.weight":
        tensors[bundled] = np.ones([2, 3, 4, 5], np.float16)
    change(keys, tensors)

    writer = gguf.GGUFWriter(out, keys.pop("general.architecture"))
    for key, value in keys.items():
        if value != []:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, values in tensors.items():
        writer.add_tensor(name, np.ascontiguousarray(values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
