"""The sweep's rows for the Python module, each against the nearest route of llama.cpp's server."""

import importlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from sweep_routes import completion, embeddings, score, tokenize
from sweep_setup import CONTEXT, Row, Setup, seconds_of


def rows(setup: Setup) -> Iterator[Row]:
    @cache
    def model(role: str) -> Any:
        args = setup.args
        device = {"backend": args.backend, "isa": args.isa, "weight_cache": setup.cache}
        sizes = {"ctx": CONTEXT, "draft": "none"} if role == "chat" else {"ctx": 512}
        return importlib.import_module("isobit").Model(setup.model(role), **device, **sizes)

    def beside(route: Row, name: str, call: Callable[[int], object]) -> Row:
        def ours(turn: int) -> float:
            return seconds_of(lambda: call(turn))

        return Row(f"Python's {name}", ours, route.theirs)

    def reading(words: int, method: str) -> Row:
        def call(turn: int) -> object:
            return getattr(model("chat"), method)(setup.passage(words, "score", turn))

        return beside(score(setup, words), f"`{method}`, {words} words, against a prefill", call)

    def embedding(count: int, words: int) -> Row:
        def call(turn: int) -> object:
            return model("embedder").embed(setup.passages(count, words, turn))

        return beside(embeddings(setup, count, words), f"`embed`, {count} x {words} words", call)

    def generate(turn: int) -> object:
        options = {"max_tokens": 24, "ignore_eos": True, "seed": turn}
        return list(model("chat").stream_generate(setup.passage(5, turn), **options))

    if setup.args.python and setup.model("chat"):
        yield beside(
            tokenize(setup, 50_000),
            "`tokenize`, 50,000 words",
            lambda turn: model("chat").tokenize(setup.passage(50_000, turn)),
        )
        name = "`stream_generate`, 5 words and 24 tokens"
        yield beside(completion(setup, "chat", 5, 24), name, generate)
        yield from (reading(12, "score"), reading(250, "score"), reading(200, "logits"))
    if setup.args.python and setup.model("embedder"):
        yield from (embedding(1, 9), embedding(60, 18))
