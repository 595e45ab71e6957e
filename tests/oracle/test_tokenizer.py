"""Our ids against those of a real model's own tokenizer, and of SentencePiece itself."""

import io

import pytest
from gguf import TokenType
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from text.samples import first_difference, mixed_text, tokenize, write_vocabulary


@pytest.fixture(scope="module")
def wikitext(public_data):
    return public_data("text/wiki.test.raw").read_bytes().decode()


@pytest.fixture(scope="module")
def smollm(isobit, tmp_path_factory):
    """The converted model, and its tokenizer as published."""
    folder = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    model = tmp_path_factory.mktemp("smollm") / "model.gguf"
    isobit("convert", folder, model, "--type", "q8_0")
    return model, Tokenizer.from_file(f"{folder}/tokenizer.json")


def test_smollm_on_all_of_wikitext(isobit, smollm, wikitext):
    model, published = smollm
    ids = tokenize(isobit, model, wikitext)
    assert first_difference(ids, published.encode(wikitext).ids) is None


def test_smollm_on_mixed_scripts(isobit, smollm):
    model, published = smollm
    text = mixed_text(1, 100_000, ["<|im_start|>", "<|im_end|>", "<filename>"])
    ids = tokenize(isobit, model, text)
    assert first_difference(ids, published.encode(text).ids) is None
    assert first_difference(ids, published.encode(text.replace("\u180e", "\u2003")).ids)


@pytest.mark.parametrize("character", "q .中")
def test_smollm_on_a_long_run(isobit, smollm, character):
    model, published = smollm
    text = character * 200_000
    assert first_difference(tokenize(isobit, model, text), published.encode(text).ids) is None


@pytest.mark.parametrize("family", ["llama", "gemma3"])
def test_sentencepiece_trained_as_the_familys_was(isobit, tmp_path, wikitext, family):
    sentencepiece = pytest.importorskip("sentencepiece")
    user_defined = ["\n\n", "▁▁▁▁"] + ["<b>"] * (family == "gemma3")
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(wikitext.splitlines()[:1000] + mixed_text(3, 5000).splitlines()),
        model_writer=trained,
        model_type="bpe",
        vocab_size=4000,
        byte_fallback=True,
        add_dummy_prefix=family == "llama",
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        user_defined_symbols=user_defined,
        minloglevel=2,
    )
    theirs = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())

    def type_of(token):
        if theirs.is_control(token) or theirs.is_unknown(token):
            return TokenType.CONTROL
        if theirs.id_to_piece(token) in user_defined:
            return TokenType.USER_DEFINED
        return TokenType.BYTE if theirs.is_byte(token) else TokenType.NORMAL

    ids = range(theirs.vocab_size())
    model = write_vocabulary(
        tmp_path / "vocabulary.gguf",
        "llama",
        [theirs.id_to_piece(token) for token in ids],
        [type_of(token) for token in ids],
        family=family,
        scores=[theirs.get_score(token) for token in ids],
    )
    # SentencePiece never reads "<unk>" in a text as the token.
    text = wikitext.replace("<unk>", "") + mixed_text(4, 50_000, ["<b>"])
    assert first_difference(tokenize(isobit, model, text), theirs.encode(text)) is None
