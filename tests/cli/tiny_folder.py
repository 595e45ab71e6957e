"""A tiny Hugging Face model folder, made without transformers."""

import json

import numpy as np
import safetensors.numpy
import tokenizers

WIDTH, MLP, VOCABULARY = 64, 96, 270
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": MLP,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 256,
    "tie_word_embeddings": True,
}
PHI3 = {"architectures": ["Phi3ForCausalLM"]}
TEXT, TEXT_IDS = "hi<|end|>", [256, 258]


def random_weights(phi3=False, mlp=MLP, seed=0):
    layer = {
        "input_layernorm": [WIDTH],
        "post_attention_layernorm": [WIDTH],
        "self_attn.o_proj": [WIDTH, WIDTH],
        "mlp.down_proj": [WIDTH, mlp],
    }
    if phi3:
        layer |= {"self_attn.qkv_proj": [2 * WIDTH, WIDTH], "mlp.gate_up_proj": [2 * mlp, WIDTH]}
    else:
        layer |= {f"self_attn.{x}_proj": [WIDTH // (1 if x == "q" else 2), WIDTH] for x in "qkv"}
        layer |= {f"mlp.{x}_proj": [mlp, WIDTH] for x in ("gate", "up")}
    shapes = {"embed_tokens": [VOCABULARY, WIDTH], "norm": [WIDTH]}
    shapes |= {f"layers.0.{name}": shape for name, shape in layer.items()}
    rng = np.random.default_rng(seed)
    return {f"model.{k}.weight": rng.standard_normal(v, np.float32) for k, v in shapes.items()}


def tokenizer_json():
    """The 256 bytes, "hi", then <s>, <|end|>, <|tool|> and <think>."""
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    vocab = {text: i for i, text in enumerate([*sorted(byte_level.alphabet()), "hi"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [("h", "i")]))
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
    tokenizer.add_special_tokens(["<s>", "<|end|>"])
    tokenizer.add_tokens(["<|tool|>", "<think>"])
    return json.loads(tokenizer.to_str())


def folder_files(config=None, weights=None, sharded=False, extra=None):
    """Each file's bytes. `config` changes the usual one; `extra` adds or replaces files."""
    weights = weights or random_weights()
    files = {
        "config.json": CONFIG | (config or {}),
        "tokenizer.json": tokenizer_json(),
        "tokenizer_config.json": {"bos_token": "<s>", "eos_token": "<|end|>"},
    }
    shard_of = {
        name: f"part-{i % 2}.safetensors" if sharded else "model.safetensors"
        for i, name in enumerate(weights)
    }
    for shard in set(shard_of.values()):
        files[shard] = safetensors.numpy.save(
            {k: v for k, v in weights.items() if shard_of[k] == shard}
        )
    if sharded:
        files["model.safetensors.index.json"] = {"weight_map": shard_of}
    files |= extra or {}
    return {
        name: content if isinstance(content, bytes) else json.dumps(content).encode()
        for name, content in files.items()
        if content is not None
    }


def write_folder(folder, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in folder_files(**changes).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
