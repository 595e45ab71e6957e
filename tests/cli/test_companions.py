"""config.json and tokenizer_config.json beside a GGUF."""

import json

import pytest

from cli.tiny_gguf import BOS, HEADS, HIDDEN, IM_END, IM_START, LAYERS, TOKENS, WIDTH

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": LAYERS,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_attention_heads": HEADS,
    "rms_norm_eps": 1e-5,
    "vocab_size": TOKENS,
}


def added(tokens):
    decoder = {id: {"content": text, "special": True} for id, text in tokens.items()}
    return {"added_tokens_decoder": decoder}


TOKENIZER = {"bos_token": "<s>", "eos_token": {"content": "<|im_end|>"}, "add_bos_token": True}
TOKENIZER |= added({BOS: "<s>", IM_START: "<|im_start|>", IM_END: "<|im_end|>"})
BERT_TOKENIZER = added({0: "[PAD]", 100: "[UNK]", 101: "[CLS]"})


@pytest.fixture
def load(isobit, tiny_model, tmp_path):
    def run(status, **files):
        (tmp_path / "m.gguf").symlink_to(tiny_model)
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / f"{name}.json").write_text(text)
        return isobit("tokenize", tmp_path / "m.gguf", status=status).stderr

    return run


@pytest.mark.parametrize(
    "config, tokenizer, message",
    [
        ({"num_hidden_layers": 3}, {}, "layers is 3, but the GGUF's llama.block_count is 2"),
        (
            {"text_config": {"hidden_size": 96}},
            {},
            "96, but the GGUF's llama.embedding_length is 64",
        ),
        (
            {"rms_norm_eps": 1e-6},
            {},
            "1e-06, but the GGUF's llama.attention.layer_norm_rms_epsilon",
        ),
        ({"vocab_size": 261}, {}, "vocab_size is 261, but the GGUF's number of tokens is 260"),
        ({"vocab_size": 256}, {}, "vocab_size is 256"),
        ({}, {"eos_token": "</s>"}, "'</s>', but the GGUF's eos_token is '<|im_end|>'"),
        ({}, {"bos_token": "<|im_start|>"}, "'<|im_start|>', but the GGUF's bos_token is '<s>'"),
        ({}, {"add_bos_token": False}, "add_bos_token is false, but the GGUF's"),
        ({}, added({IM_END: "<s>"}), "'<s>', but the GGUF's token 259 is '<|im_end|>'"),
        ({}, BERT_TOKENIZER, "token 0 is '[PAD]'"),
    ],
)
def test_a_disagreement_names_both_values(load, config, tokenizer, message):
    assert message in load(2, config=CONFIG | config, tokenizer_config=TOKENIZER | tokenizer)


def test_a_tokenizer_config_alone_is_compared(load):
    assert "'</s>'" in load(2, tokenizer_config=TOKENIZER | {"eos_token": "</s>"})


@pytest.mark.parametrize(
    "config, tokenizer",
    [
        ({}, {}),
        ({"model_type": "mistral", "max_position_embeddings": 7, "eos_token_id": [1, 2]}, {}),
        ({"vocab_size": 320}, {"eos_token": "<|im_start|>", "chat_template": "other"}),
        ({"vocab_size": BOS}, {"bos_token": None} | added({TOKENS: "<image>"})),
    ],
)
def test_what_publishers_files_differ_in_passes(load, config, tokenizer):
    assert load(0, config=CONFIG | config, tokenizer_config=TOKENIZER | tokenizer) == ""


@pytest.mark.parametrize(
    "files",
    [
        {"config": {"model_type": "bert", "hidden_size": 384}, "tokenizer_config": BERT_TOKENIZER},
        {"config": {"architectures": ["Qwen3ForCausalLM"], "hidden_size": 1024}},
        {"tokenizer_config": BERT_TOKENIZER},
        {"config": "// an editor's settings\n{}"},
        {"config": [1]},
    ],
)
def test_an_unrelated_file_earns_only_a_note(load, files):
    assert "ignoring a file beside the model" in load(0, **files)
