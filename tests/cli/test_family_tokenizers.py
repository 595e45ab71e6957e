"""Gemma's and BERT's tokenizers against `tokenizers`, from our converter and from others."""

import json

import numpy as np
import pytest
from gguf import TokenType
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from cli.tiny_folder import WIDTH, random_weights, write_folder
from text.samples import first_difference, mixed_text, tokenize, write_vocabulary

BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
BERT_SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
BERT_FRAGMENTS = [
    "[SEP]",
    "##",
    "▁",
    "^",
    "`",
    "ΟΔΟΣ",
    "\ufffd",
    "﨑",
    "\U0002b820",
    "¿",
    "©",
]
CORPUS = [mixed_text(seed, 20, BERT_FRAGMENTS[1:]) for seed in range(500)]


@pytest.fixture
def convert(isobit, tmp_path):
    """A tiny model's GGUF, with the tokenizer in `files`."""

    def run(size, files):
        weights = random_weights() | {"model.embed_tokens.weight": np.ones((size, WIDTH), "f")}
        extra = {"tokenizer.json": None, "tokenizer_config.json": None} | files
        folder = write_folder(
            tmp_path / "model", config={"vocab_size": size}, weights=weights, extra=extra
        )
        isobit("convert", folder, tmp_path / "model.gguf")
        return tmp_path / "model.gguf"

    return run


@pytest.fixture(scope="module")
def gemma():
    """With every fifth merge gone, merging by scores gives other ids than merging by pairs."""
    learner = Tokenizer(models.BPE())
    learner.normalizer = normalizers.Replace(" ", "▁")
    trainer = trainers.BpeTrainer(vocab_size=2000, limit_alphabet=100, show_progress=False)
    learner.train_from_iterator(CORPUS, trainer)
    model = json.loads(learner.to_str())["model"]
    tokens = ["<bos>", "<turn|>", *BYTES, *model["vocab"]]
    merges = [tuple(pair) for rank, pair in enumerate(model["merges"]) if rank % 5 != 4]
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    tokenizer.normalizer = learner.normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.add_special_tokens(tokens[:2])
    return tokenizer, tokens, [" ".join(pair) for pair in merges]


def test_gemma_equals_tokenizers(isobit, tmp_path, convert, gemma):
    tokenizer, tokens, merges = gemma
    text = mixed_text(1, 10_000, ["<turn|>", "▁", "<0x0A>"])
    expected = tokenizer.encode(text).ids

    def difference(model):
        return first_difference(tokenize(isobit, model, text), expected)

    def written(model, byte_type, **keys):
        types = [TokenType.CONTROL] * 2 + [byte_type] * 256
        types += [TokenType.NORMAL] * (len(tokens) - len(types))
        scores = [-float(index) for index in range(len(tokens))]
        path = tmp_path / "vocabulary.gguf"
        return write_vocabulary(path, model, tokens, types, family="gemma4", scores=scores, **keys)

    assert not difference(convert(len(tokens), {"tokenizer.json": tokenizer.to_str().encode()}))
    assert not difference(written("gemma4", TokenType.BYTE, merges=merges))  # llama.cpp's
    assert not difference(written("llama", TokenType.NORMAL, merges=merges, pre="gemma4"))  # Ollama
    assert difference(written("llama", TokenType.BYTE))


@pytest.fixture(scope="module")
def wordpiece():
    """Makes tokenizers of one vocabulary. It lacks "ж", so words that hold it are unknown."""
    learner = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    learner.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = trainers.WordPieceTrainer(
        vocab_size=900, special_tokens=BERT_SPECIALS, show_progress=False
    )
    cased = [text.replace("▁", "") for text in CORPUS[:200]]
    uncased = map(normalizers.BertNormalizer().normalize_str, cased)
    learner.train_from_iterator([*cased, *uncased], trainer)

    def make(**options):
        learner.normalizer = normalizers.BertNormalizer(**options)
        return learner

    return make


BERT_TEXT = mixed_text(1, 10_000, [*BERT_FRAGMENTS, "ж"]) + f" {'и' * 100} {'и' * 101}"


@pytest.mark.parametrize(
    "lowercase, strip_accents", [(True, None), (True, False), (False, None), (False, True)]
)
def test_wordpiece_equals_tokenizers(isobit, convert, wordpiece, lowercase, strip_accents):
    tokenizer = wordpiece(lowercase=lowercase, strip_accents=strip_accents)
    model = convert(tokenizer.get_vocab_size(), {"tokenizer.json": tokenizer.to_str().encode()})
    ids = tokenize(isobit, model, BERT_TEXT)
    assert first_difference(ids, tokenizer.encode(BERT_TEXT).ids) is None
    tokenizer.normalizer.lowercase = not lowercase
    assert first_difference(ids, tokenizer.encode(BERT_TEXT).ids)


def test_wordpiece_from_a_list_of_tokens(isobit, convert, wordpiece):
    tokenizer = wordpiece(lowercase=False)
    tokens = sorted(tokenizer.get_vocab(), key=tokenizer.token_to_id)
    files = {"vocab.txt": "\r\n".join([*tokens, "", ""]).encode("utf-8-sig")}
    model = convert(len(tokens), files | {"tokenizer_config.json": {"do_lower_case": False}})
    ids = tokenize(isobit, model, BERT_TEXT)
    assert first_difference(ids, tokenizer.encode(BERT_TEXT).ids) is None
