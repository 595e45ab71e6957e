"""Texts and vocabulary files for the tests that compare tokenizers."""

import json
import random

import gguf

WORDS = """
    the quick Brown FOX camelCaseWord HTTPServer naïve Straße ǅungla İstanbul
    Привет мир Ελληνικά مَرْحَبًا שָׁלוֹם हिन्दी ภาษาไทย 中文 日本語のカタカナー 한국어 𠮷
    's 'S 't 're 'RE 've 'm 'll 'Ll 'd 'ſ ' ’s
    1 23 4567 3.14 ٣٤ ४२ ² ½ Ⅷ ０
    . , ... !? / // :// _ - $ € ( ) <| |> 🦩 👍🏽 👩\u200d🔬 ❤\ufe0f
"""
FRAGMENTS = [
    *WORDS.split(),
    # Text that NFC changes, and marks with nothing to sit on.
    *["e\u0301", "\u0301\u0323", "\u1112\u1161\u11ab", "\u212b", "\u0958", "\u0301"],
    *[" "] * 20,
    *["  ", "     ", "\n", "\n\n", "\r\n", "\r", "\t", " \n", "\x0b", "\x0c"],
    # Regex engines disagree on which of these are white space.
    *"\x1c\x1f\x85\xa0\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000\ufeff",
    *"\x04\x06\x7f\xad\ue000\U00040000",
]


def mixed_text(seed, count, extra=()):
    """Scripts, numbers, signs and white space of every kind, side by side in a seeded order."""
    return "A" + "".join(random.Random(seed).choices([*FRAGMENTS, *extra], k=count))


def write_vocabulary(
    path, model, tokens, types, *, family="llama", pre=None, merges=None, scores=None
):
    writer = gguf.GGUFWriter(path, family)
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    if pre:
        writer.add_tokenizer_pre(pre)
    if merges:
        writer.add_token_merges(merges)
    if scores:
        writer.add_token_scores(scores)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def tokenize(isobit, model, text):
    file = model.with_suffix(".txt")
    file.write_bytes(text.encode())
    return json.loads(isobit("tokenize", model, "--file", file).stdout)


def first_difference(ours, theirs):
    """None, or where two lists of ids part. pytest's own report on long lists takes minutes."""
    if ours == theirs:
        return None
    pairs = enumerate(zip(ours, theirs, strict=False))
    at = next((i for i, (a, b) in pairs if a != b), min(len(ours), len(theirs)))
    return f"at {at}: {ours[at : at + 8]} for {theirs[at : at + 8]}"
