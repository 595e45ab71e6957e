"""Writes two layers of Phi-4-mini's shape, in Q8_0 with random weights: phi_shape.py OUT.gguf"""

import sys

import gguf
import numpy as np

from cli.tiny_gguf import TOKENS, add_vocabulary, save

LAYERS, WIDTH, HIDDEN, HEADS, KV_HEADS, VOCABULARY = 2, 3072, 8192, 24, 8, 200064

writer = gguf.GGUFWriter(sys.argv[1], "phi3")
add_vocabulary(writer, None, [f"w{number}" for number in range(VOCABULARY - TOKENS)])
writer.add_context_length(131072)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(HIDDEN)
writer.add_block_count(LAYERS)
writer.add_head_count(HEADS)
writer.add_head_count_kv(KV_HEADS)
writer.add_rope_dimension_count(96)
writer.add_layer_norm_rms_eps(1e-5)
random = np.random.default_rng(0)


def matrix(name, rows, columns):
    blocks = random.integers(0, 256, (rows * columns // 32, 34), np.uint8)
    scales = random.uniform(0.5, 1.5, (len(blocks), 1)) / 74 / columns**0.5
    blocks[:, :2] = scales.astype(np.float16).view(np.uint8)
    q8_0 = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=q8_0)


def norm(name):
    writer.add_tensor(f"{name}.weight", random.uniform(0.5, 1.5, WIDTH).astype(np.float32))


matrix("token_embd", VOCABULARY, WIDTH)
norm("output_norm")
for layer in range(LAYERS):
    norm(f"blk.{layer}.attn_norm")
    norm(f"blk.{layer}.ffn_norm")
    matrix(f"blk.{layer}.attn_qkv", WIDTH + 2 * KV_HEADS * WIDTH // HEADS, WIDTH)
    matrix(f"blk.{layer}.attn_output", WIDTH, WIDTH)
    matrix(f"blk.{layer}.ffn_up", 2 * HIDDEN, WIDTH)
    matrix(f"blk.{layer}.ffn_down", WIDTH, HIDDEN)
save(writer, sys.argv[1])
