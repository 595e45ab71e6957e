"""A tiny random llama model with a byte vocabulary, in which a byte's id is its value."""

import gguf
import numpy as np

WIDTH, HEADS, HIDDEN, LAYERS = 64, 2, 96, 2
MERGED, BOS, IM_START, IM_END = range(256, 260)
TOKENS = 260

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def chat_ids(*messages):
    """The prompt for (role, content) pairs."""
    ids = [BOS]
    for role, content in messages:
        ids += [IM_START, *f"{role}\n{content}".encode(), IM_END, *b"\n"]
    return [*ids, IM_START, *b"assistant\n"]


def byte_symbols():
    """GPT-2's spelling: a byte that does not print takes the next code point from 256."""
    spare = iter(range(256, 512))
    prints = [chr(byte).isprintable() and byte != ord(" ") for byte in range(256)]
    return [chr(byte if prints[byte] else next(spare)) for byte in range(256)]


def add_vocabulary(writer, template, pieces=(), controls=()):
    """`pieces`, in text or bytes, and `controls` become further tokens."""
    symbols = byte_symbols()
    pieces = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
    words = ["".join(symbols[byte] for byte in piece) for piece in pieces]
    normal, control = [gguf.TokenType.NORMAL], [gguf.TokenType.CONTROL]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([*symbols, "~~", "<s>", "<|im_start|>", "<|im_end|>", *words, *controls])
    writer.add_token_types(
        normal * BOS + control * 3 + normal * len(words) + control * len(controls)
    )
    writer.add_token_merges(["~ ~"])
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(IM_END)
    writer.add_add_bos_token(True)
    if template:
        writer.add_chat_template(template)


def add_weights(writer, rows, seed, heads=HEADS):
    writer.add_context_length(32768)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(heads)
    writer.add_head_count_kv(heads)
    writer.add_layer_norm_rms_eps(1e-5)
    random = np.random.default_rng(seed)

    def matrix(name, outputs, inputs):
        values = random.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32)
        q8_0 = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, q8_0), raw_dtype=q8_0)

    def norm(name):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))

    matrix("token_embd", rows, WIDTH)
    matrix("output", rows, WIDTH)
    norm("output_norm")
    for layer in range(LAYERS):
        norm(f"blk.{layer}.attn_norm")
        norm(f"blk.{layer}.ffn_norm")
        for name in ("attn_q", "attn_k", "attn_v", "attn_output"):
            matrix(f"blk.{layer}.{name}", WIDTH, WIDTH)
        matrix(f"blk.{layer}.ffn_gate", HIDDEN, WIDTH)
        matrix(f"blk.{layer}.ffn_up", HIDDEN, WIDTH)
        matrix(f"blk.{layer}.ffn_down", WIDTH, HIDDEN)


def write_model(
    path,
    *,
    vocabulary=True,
    weights=True,
    template=CHATML,
    rows=TOKENS,
    seed=0,
    shard_tensors=0,
    heads=HEADS,
):
    writer = gguf.GGUFWriter(path, "llama", split_max_tensors=shard_tensors)
    if vocabulary:
        add_vocabulary(writer, template)
    if weights:
        add_weights(writer, rows, seed, heads)
    return save(writer, path)


def save(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
