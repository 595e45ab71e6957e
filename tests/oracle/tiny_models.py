"""Builds Hugging Face folders that hold tiny random models."""

import json
import random
import re
from pathlib import Path

import sentencepiece
import tokenizers
import torch
import transformers

CHAT_TEMPLATE = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
CHAT_TOKENS = ["<|system|>", "<|user|>", "<|assistant|>", "<|end|>", "<|endoftext|>"]
TRAINED_TOKENS = 400
COMMON = dict(
    vocab_size=512,
    hidden_size=128,
    intermediate_size=256,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    max_position_embeddings=1024,
    bos_token_id=1,
    eos_token_id=2,
    pad_token_id=None,
)


def llama3_config(**changes):
    rope = dict(
        rope_type="llama3",
        rope_theta=500000.0,
        factor=8.0,
        low_freq_factor=1.0,
        high_freq_factor=4.0,
        original_max_position_embeddings=128,
    )
    return transformers.LlamaConfig(**{**COMMON, "rope_parameters": rope, **changes})


def phi3_config(**changes):
    """Like Phi-4-mini: three quarters of each head rotate, and the output is tied."""
    rope = dict(
        rope_type="longrope",
        rope_theta=10000.0,
        partial_rotary_factor=0.75,
        short_factor=[1 + i / 50 for i in range(12)],
        long_factor=[1.3**i for i in range(12)],
    )
    own = dict(rope_parameters=rope, original_max_position_embeddings=64, tie_word_embeddings=True)
    return transformers.Phi3Config(**{**COMMON, **own, **changes})


def sample_lines(count, seed):
    rng = random.Random(seed)
    syllables = ["th", "an", "in", "er", "re", "42", *"edgostüé中7,."]
    words = ["".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(300)]
    return [" ".join(rng.choices(words, k=12)) for _ in range(count)]


def write_byte_level_tokenizer(folder):
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=TRAINED_TOKENS,
        special_tokens=["<unk>", "<s>", "</s>", *CHAT_TOKENS],
        initial_alphabet=byte_level.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(sample_lines(200, seed=0), trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    return {"tokenizer_class": "GPT2Tokenizer"}


def write_sentencepiece_tokenizer(folder):
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sample_lines(200, seed=0)),
            model_writer=file,
            vocab_size=TRAINED_TOKENS,
            model_type="bpe",
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            minloglevel=2,
        )
    added = {
        TRAINED_TOKENS + i: {"content": text, "special": True} for i, text in enumerate(CHAT_TOKENS)
    }
    return {"tokenizer_class": "LlamaTokenizer", "added_tokens_decoder": added}


def auto_class(config):
    if hasattr(config, "text_config"):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def randomize(name, weights):
    if name.endswith("A_log"):  # slow decays, so that DeltaNet's state matters for long
        weights.uniform_(-5, 0)
    elif name.endswith("bias"):
        weights.uniform_(-0.5, 0.5)
    elif weights.ndim <= 1:
        weights.uniform_(0.5, 1.5)
    else:
        weights.normal_(std=weights.shape[-1] ** -0.5)


def build_model(folder, config, *, byte_level=False, dtype=torch.bfloat16, shard="1GB", seed=0):
    """Writes the folder and returns it. The tokenizer is SentencePiece unless `byte_level`.

    Every parameter is random, norms too, and large enough that attention is far from uniform.
    """
    folder = Path(folder)
    torch.manual_seed(seed)
    model = auto_class(config).from_config(config)
    with torch.no_grad():
        for name, weights in model.named_parameters():
            randomize(name, weights)
        for module in model.modules():
            if re.match("(Gemma3|Qwen3_5).*RMSNorm$", type(module).__name__):
                module.weight -= 1  # they add it back
        for name, weights in model.named_buffers():
            if name.endswith("layer_scalar"):
                randomize(name, weights)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    write_tokenizer = write_byte_level_tokenizer if byte_level else write_sentencepiece_tokenizer
    settings = write_tokenizer(folder)
    settings.update(bos_token="<s>", eos_token="</s>", unk_token="<unk>")
    settings.update(chat_template=CHAT_TEMPLATE)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
