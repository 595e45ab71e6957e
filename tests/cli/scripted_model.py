"""A tiny model that answers every prompt with the same tokens, and a template with tools."""

import gguf
import numpy as np

from cli.tiny_gguf import HEADS, IM_END, TOKENS, WIDTH, add_vocabulary, save

# With the markers of Qwen's templates, and every field of a message that a translation must keep.
TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool | tojson }}\n{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}{{ m.tool_call_id }}\n"
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ m.content or '' }}{% for call in m.tool_calls %}{{ call.id }}<tool_call>\n"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "\n</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is not false %}<think>\n{% endif %}{% endif %}"
)
WEATHER = {
    "name": "weather",
    "description": "The weather in a city",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}
THINKS_AND_CALLS_TWICE = [
    "Two ",
    "cities.\n</th",
    "ink>\n\nLet me",
    " look.\n<tool_",
    'call>\n{"name": "weather", "argu',
    'ments": {"city": "Oslo"}}\n</tool_call>\n<tool',
    '_call>\n{"name": "weather", "arguments": {"city": "Li',
    'ma"}}\n</tool_call>',
]


def write_scripted_model(path, pieces, *, template=TEMPLATE, controls=(), end=IM_END, fails=False):
    """Each piece, in text or bytes, becomes a token, and then each of `controls`.

    The layer does nothing, so a token alone decides the next. The first piece follows any other
    token. After the last comes `end`, or NaN if the model `fails`.
    """
    writer = gguf.GGUFWriter(path, "llama")
    add_vocabulary(writer, template, pieces, controls)
    script = list(range(TOKENS, TOKENS + len(pieces)))
    rows = TOKENS + len(pieces) + len(controls)
    state = np.zeros(rows, int)
    state[script] = range(1, len(script) + 1)
    embeddings = np.eye(WIDTH, dtype=np.float32)[state]
    if fails:
        embeddings[script[-1]] = np.nan
    output = np.zeros((rows, WIDTH), np.float32)
    output[[*script, end], range(len(script) + 1)] = 4

    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tensor("token_embd.weight", embeddings)
    writer.add_tensor("output.weight", output)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float32))
    return save(writer, path)
