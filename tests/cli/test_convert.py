import json
import os

import gguf
import numpy as np
import pytest

from cli.tiny_folder import PHI3, TEXT, TEXT_IDS, random_weights, tokenizer_json, write_folder

EMBEDDING = "model.embed_tokens.weight"
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LONG_ROPE = {"type": "longrope", "short_factor": [1.5] * 12, "long_factor": list(range(1, 13))}
QWEN3_MOE = {"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe"}
GEMMA3 = {"architectures": ["Gemma3ForCausalLM"], "model_type": "gemma3_text"}
MISTRAL = {"architectures": ["MistralForCausalLM"]}


class Converted:
    def __init__(self, path):
        self.bytes = path.read_bytes()
        reader = gguf.GGUFReader(path)
        self.keys = {name: field.contents() for name, field in reader.fields.items()}
        self.tensors = {tensor.name: tensor for tensor in reader.tensors}


@pytest.fixture
def convert(isobit, tmp_path):
    def run(kind="f32", **changes):
        out = tmp_path / "out.gguf"
        isobit("convert", write_folder(tmp_path / "model", **changes), out, "--type", kind)
        return Converted(out)

    return run


@pytest.fixture
def refusal(isobit, tmp_path):
    """The last line of a conversion that must fail and leave an earlier output as it was."""

    def run(kind="q8_0", **changes):
        out = tmp_path / "out" / "out.gguf"
        out.parent.mkdir(exist_ok=True)
        out.write_text("GGUF, earlier")
        folder = write_folder(tmp_path / "model", **changes)
        done = isobit("convert", folder, out, "--type", kind, status=2)
        assert out.read_text() == "GGUF, earlier" and os.listdir(out.parent) == [out.name]
        return done.stderr.splitlines()[-1]

    return run


@pytest.mark.parametrize("kind", ["F32", "f16", "Bf16", "q8_0", "Q4_0"])
def test_encoders_equal_the_gguf_package(convert, kind):
    weights = random_weights()
    table = weights[EMBEDDING]
    table[:100] *= np.logspace(-44, 4, 100, dtype=np.float32)[:, None]
    table[100], table[101] = 0.0, -0.0
    table[102] = np.r_[127, -127, np.arange(-31, 31) + 0.5]
    table[103] = np.r_[-8, 8, np.arange(-31, 31) / 4]
    table[104:200] = table[104:200].round(1)
    wanted = gguf.GGMLQuantizationType[kind.upper()]
    tensors = convert(kind, weights=weights).tensors
    with np.errstate(all="ignore"):
        expected = gguf.quantize(table, wanted)
    assert tensors["token_embd.weight"].tensor_type == wanted
    assert tensors["token_embd.weight"].data.tobytes() == expected.tobytes()
    assert tensors["output_norm.weight"].data.tobytes() == weights["model.norm.weight"].tobytes()


def test_llama_interleaves_the_halves_of_query_and_key_heads(convert):
    weights = {name: value.astype(np.float16) for name, value in random_weights().items()}
    tensors = convert(weights=weights, sharded=True).tensors
    for x in "qkv":
        rows = weights[f"model.layers.0.self_attn.{x}_proj.weight"]
        mixed = rows.reshape(-1, 2, 16, 64).transpose(0, 2, 1, 3).reshape(rows.shape)
        assert np.array_equal(tensors[f"blk.0.attn_{x}.weight"].data, rows if x == "v" else mixed)
    assert "output.weight" not in tensors


def test_rows_that_are_not_whole_blocks_become_f16(convert):
    tensors = convert(
        "q8_0", config={"intermediate_size": 40}, weights=random_weights(mlp=40)
    ).tensors
    assert tensors["blk.0.ffn_down.weight"].tensor_type.name == "F16"
    assert tensors["blk.0.ffn_up.weight"].tensor_type.name == "Q8_0"


def test_both_rope_spellings_give_one_file(convert):
    old = convert(config={"rope_theta": 5e5, "rope_scaling": LLAMA3})
    assert old.keys["llama.rope.freq_base"] == 5e5
    assert old.tensors["rope_freqs.weight"].data[[0, -1]].tolist() == [1, 8]
    assert convert(config={"rope_parameters": LLAMA3 | {"rope_theta": 5e5}}).bytes == old.bytes


def test_linear_scaling(convert):
    keys = convert(config={"rope_scaling": {"type": "linear", "factor": 4}}).keys
    assert (keys["llama.rope.scaling.type"], keys["llama.rope.scaling.factor"]) == ("linear", 4)


def test_mistral_without_a_window_is_llama(convert):
    assert convert(config=MISTRAL | {"sliding_window": None}).bytes == convert().bytes


def test_phi3_long_rope(convert):
    rope = {"partial_rotary_factor": 0.75, "original_max_position_embeddings": 16}
    config, weights = PHI3 | {"sliding_window": 100}, random_weights(phi3=True)
    old = convert(config=config | rope | {"rope_scaling": LONG_ROPE}, weights=weights)
    assert old.keys["phi3.rope.dimension_count"] == 24
    assert old.keys["phi3.rope.scaling.original_context_length"] == 16
    assert old.keys["phi3.rope.scaling.attn_factor"] == np.float32(2**0.5)
    assert old.keys["phi3.attention.sliding_window"] == 100
    assert old.tensors["rope_factors_long.weight"].data.tolist() == LONG_ROPE["long_factor"]
    assert old.tensors["rope_factors_short.weight"].data.tolist() == LONG_ROPE["short_factor"]
    new = convert(config=config | {"rope_parameters": LONG_ROPE | rope}, weights=weights)
    assert new.bytes == old.bytes


def test_token_types_padding_and_special_ids(convert):
    tokenizer = tokenizer_json()
    tokenizer["added_tokens"][1]["rstrip"] = True
    extra = {
        "tokenizer.json": tokenizer,
        "generation_config.json": {"eos_token_id": [259, 258, 5, 6]},
    }
    keys = convert(extra=extra).keys
    assert keys["isobit.tokenizer.rstrip_ids"] == [258]
    keys = {name.removeprefix("tokenizer.ggml."): value for name, value in keys.items()}
    assert keys["tokens"][256:262] == ["hi", "<s>", "<|end|>", "<|tool|>", "<think>", "[PAD261]"]
    assert keys["token_type"][256:] == [1, 3, 3, 3, 4] + [5] * 9
    assert [keys[f"{x}_token_id"] for x in ("bos", "eos", "eot", "eom")] == [257, 258, 259, 5]
    assert keys["eos_token_ids"] == [258, 259, 5, 6]
    assert (keys["pre"], keys["merges"], keys["add_bos_token"]) == ("gpt-2", ["h i"], False)


def test_bos_follows_the_post_processor(convert):
    adds = {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}]}
    steps = {"type": "Sequence", "processors": [{"type": "ByteLevel"}, adds]}
    extra = {"tokenizer.json": tokenizer_json() | {"post_processor": steps}}
    assert convert(extra=extra).keys["tokenizer.ggml.add_bos_token"]


def test_the_token_that_closes_a_text_becomes_eos(convert):
    single = [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "<|tool|>"}}]
    adds = {"post_processor": {"type": "TemplateProcessing", "single": single}}
    keys = convert(extra={"tokenizer.json": tokenizer_json() | adds}).keys
    names = ("add_bos_token", "add_eos_token", "eos_token_id", "eot_token_id")
    assert [keys[f"tokenizer.ggml.{name}"] for name in names] == [False, True, 259, 258]


def test_chat_template_sources(convert):
    key = "tokenizer.chat_template"
    assert convert(extra={"tokenizer_config.json": {"chat_template": "A"}}).keys[key] == "A"
    assert convert(extra={"chat_template.json": {"chat_template": "J"}}).keys[key] == "J"
    listed = [{"name": "tool_use", "template": "T"}, {"name": "default", "template": "B"}]
    extra = {"tokenizer_config.json": {"chat_template": listed}}
    keys = convert(extra=extra).keys
    assert (keys[key], keys[f"{key}.tool_use"], keys[f"{key}s"]) == ("B", "T", ["tool_use"])
    assert convert(extra=extra | {"chat_template.jinja": b"C"}).keys[key] == "C"


@pytest.mark.parametrize(
    "config, cause",
    [
        ({"architectures": ["GPT2LMHeadModel"]}, "'GPT2LMHeadModel' is not supported"),
        ({"model_type": "granite"}, "found 'granite'"),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 4}}, "'dynamic' is not supported"),
        (PHI3 | {"rope_parameters": {"rope_type": "yarn"}}, "'yarn' is not supported"),
        (
            PHI3 | {"rope_scaling": LONG_ROPE | {"original_max_position_embeddings": 8}},
            "16 numbers",
        ),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"attention_bias": True}, "o_proj.bias' is missing"),
        (QWEN3_MOE, "'norm_topk_prob': expected true"),
        (QWEN3_MOE | {"use_sliding_window": True}, "'use_sliding_window' = true"),
        (GEMMA3 | {"layer_types": ["chunked_attention"]}, "'chunked_attention' is not supported"),
        (GEMMA3 | {"layer_types": []}, "expected a list of 1 types"),
        (GEMMA3 | {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        (GEMMA3 | {"text_config": {}}, "'text_config.num_hidden_layers': expected an integer"),
        ({"hidden_act": "gelu"}, "'gelu' is not supported"),
        ({"quantization_config": {"quant_method": "awq"}}, "'awq' is not supported"),
        (MISTRAL | {"sliding_window": 255}, "'sliding_window' = 255"),
        (MISTRAL | {"max_position_embeddings": 8192}, "default window"),
        ({"intermediate_size": 128}, "shape [64, 128] from config.json, found [64, 96]"),
        ({"head_dim": 16}, "expected the shape [64, 32]"),
        ({"tie_word_embeddings": False}, "'lm_head.weight' is missing"),
        ({"num_hidden_layers": 2}, "'model.layers.1.input_layernorm.weight' is missing"),
        ({"num_key_value_heads": 3}, "a divisor of num_attention_heads"),
        ({"rope_theta": None}, "'rope_theta': expected a positive number"),
        ({"rms_norm_eps": None}, "'rms_norm_eps': expected a positive number"),
        ({"hidden_size": "64"}, "'hidden_size': expected an integer"),
        ({"vocab_size": 2**40}, "'vocab_size': expected an integer"),
        ({"vocab_size": 100}, "at least the tokenizer's 257 tokens"),
    ],
)
def test_a_config_that_we_cannot_carry_is_refused(refusal, config, cause):
    assert cause in refusal(config=config)


@pytest.mark.parametrize(
    "name, value, cause",
    [
        ("model.layers.0.self_attn.q_proj.bias", np.float32(1), "q_proj.bias' has no place"),
        (EMBEDDING, np.uint8(1), "expected F32, F16 or BF16"),
        (EMBEDDING, np.int8(1), "'I8' is not supported"),
        (EMBEDDING, np.float32("nan"), "embed_tokens.weight': a weight is NaN"),
        (EMBEDDING, np.float32(1e9), "too large for Q8_0"),
    ],
)
def test_bad_weights_are_refused(refusal, name, value, cause):
    assert cause in refusal(weights=random_weights() | {name: np.full([270, 64], value)})


def split_on(pattern):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    steps = [split, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}]
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("config.json", None, "no config.json"),
        ("config.json", b"{,}", "config.json is not valid JSON"),
        ("tokenizer.json", None, "no tokenizer.json, tokenizer.model or vocab.txt"),
        ("tokenizer.json", tokenizer_json() | split_on("x+"), "none of the known pre-tokenizers"),
        ("tokenizer.json", tokenizer_json() | {"normalizer": {"type": "NFKC"}}, "NFKC"),
        ("tokenizer.json", {"model": {"type": "Unigram"}}, "'Unigram' is not supported"),
        ("model.safetensors", None, "neither model.safetensors nor"),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused(refusal, name, content, cause):
    assert cause in refusal(extra={name: content})


def test_an_unknown_type_lists_the_known(refusal):
    assert "'q3_k'; the known types are F32, F16, BF16, Q8_0, Q4_0, Q4_K_M" in refusal("q3_k")


def test_the_output_cannot_replace_an_input(isobit, tmp_path):
    weights = write_folder(tmp_path) / "model.safetensors"
    before = weights.read_bytes()
    assert "belongs to the model" in isobit("convert", tmp_path, weights, status=2).stderr
    assert weights.read_bytes() == before


def test_a_folder_is_converted_once_and_again_when_it_changes(isobit, tmp_path):
    folder = write_folder(tmp_path / "model")
    names = sorted(os.listdir(folder))

    def tokenize():
        done = isobit("tokenize", folder, "--file", "-", input=TEXT)
        return json.loads(done.stdout), "converting model to Q8_0" in done.stderr

    assert tokenize() == (TEXT_IDS, True)
    assert tokenize() == (TEXT_IDS, False)
    # An edit that keeps the size and the modification time.
    path = folder / "tokenizer.json"
    before = path.stat()
    path.write_text(path.read_text().replace('"id": 258', '"id": 265'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tokenize() == ([256, 265], True)
    assert sorted(os.listdir(folder)) == names
