"""The sweep's rows for the command line. Each times a whole process, its load included."""

import json
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from peers import output_of, words_of
from sweep_setup import CONTEXT, STREAMS, Json, Row, Server, Setup, Trial, seconds_of

# The command of a round.
Command = Callable[[int], Sequence[object]]


def to_exit(command: Command) -> Trial:
    return lambda turn: seconds_of(partial(output_of, command(turn)))


def to_first_byte(command: Command) -> Trial:
    def trial(turn: int) -> float:
        words = words_of(command(turn))
        nowhere = subprocess.DEVNULL
        start = time.perf_counter()
        with subprocess.Popen(words, stdin=nowhere, stdout=subprocess.PIPE, stderr=nowhere) as run:
            if run.stdout is None or not run.stdout.read(1):
                raise SystemExit(f"{' '.join(words)} failed")
            seconds = time.perf_counter() - start
            run.kill()
        return seconds

    return trial


def each_setting(setup: Setup, timer: Callable[[Command], Trial], command: Command) -> list[Trial]:
    def with_setting(setting: list[str], turn: int) -> list[object]:
        return [*command(turn), *setting]

    return [timer(partial(with_setting, setting)) for setting in setup.settings]


def peer_completion(setup: Setup, model: Path, prompt: str) -> list[object]:
    options = ["-n", 1, "-c", CONTEXT, "--temp", 0, "-no-cnv", "--no-warmup", "--no-display-prompt"]
    return [setup.program("completion"), "-m", model, "-f", setup.file(prompt), *options]


def first_token(setup: Setup, model: Path, words: int, cached: bool) -> Row:
    empty = setup.folder / "empty-cache"

    def ours(turn: int) -> list[object]:
        shutil.rmtree(empty, ignore_errors=True)
        prompt = ["--raw", "--file", setup.file(setup.passage(words, turn))]
        options = [*prompt, "-n", 1, "-c", CONTEXT, "--temp", 0]
        command = setup.isobit("run", model, *options, cache=None if cached else empty)
        if cached and turn == 0:
            output_of(command)  # waits for the cache to be written
        return command

    def theirs(turn: int) -> list[object]:
        return peer_completion(setup, model, setup.passage(words, turn))

    name = f"`run` to its first token, {model.stem}, {words} words, "
    name += "cached weights" if cached else "first load"
    return Row(name, to_first_byte(ours), each_setting(setup, to_first_byte, theirs))


def tokenize(setup: Setup, model: Path, words: int) -> Row:
    def options(turn: int) -> list[object]:
        return ["-f", setup.file(setup.passage(words, turn))]

    peer = [setup.program("tokenize"), "-m", model, "--ids", "--log-disable"]
    return Row(
        f"`tokenize`, {words:,} words",
        to_exit(lambda turn: [setup.args.isobit, "tokenize", model, *options(turn)]),
        [to_exit(lambda turn: [*peer, *options(turn)])],
    )


def perplexity(setup: Setup, model: Path, chunks: int, context: int) -> Row:
    def options(turn: int) -> list[object]:
        text = setup.file(setup.passage(2 * chunks * context, turn))
        return ["-f", text, "-c", context, "--chunks", chunks]

    peer = [setup.program("perplexity"), "-m", model, "--no-warmup"]
    return Row(
        f"`perplexity`, {model.stem}, {chunks} x {context} tokens",
        to_exit(lambda turn: setup.isobit("perplexity", model, *options(turn))),
        each_setting(setup, to_exit, lambda turn: [*peer, *options(turn)]),
    )


def verify(setup: Setup, model: Path, words: int, tokens: int) -> Row:
    """llama.cpp only reads the same text, and so computes one row of logits."""
    prompt = setup.passage(words)

    @cache
    def receipt() -> str:
        options = ["--raw", "--json", "-n", tokens, "--ignore-eos", "--seed", 1]
        return output_of(setup.isobit("run", model, "--file", setup.file(prompt), *options))

    def theirs(_: int) -> list[object]:
        return peer_completion(setup, model, prompt + json.loads(receipt())["text"])

    return Row(
        f"`verify`, {words} words and {tokens} tokens, against a prefill",
        to_exit(lambda _: setup.isobit("verify", setup.file(receipt()), "--model", model)),
        each_setting(setup, to_exit, theirs),
    )


def convert(setup: Setup, source: Path, kind: str) -> Row:
    out = setup.folder / "converted.gguf"

    def afresh(*command: object) -> Trial:
        def without_output(_: int) -> Sequence[object]:
            out.unlink(missing_ok=True)
            return command

        return to_exit(without_output)

    if source.is_dir():
        peer = afresh(
            *shlex.split(setup.args.converter), source, "--outfile", out, "--outtype", kind
        )
    else:
        peer = afresh(setup.program("quantize"), source, out, kind)
    name = f"`convert`, {'safetensors' if source.is_dir() else source.stem} to {kind.upper()}"
    return Row(name, afresh(setup.args.isobit, "convert", source, out, "--type", kind), [peer])


def batch(setup: Setup, model: Path, count: int, words: int, tokens: int) -> Row:
    """llama.cpp's server is running already."""
    route = "/v1/completions"
    out = setup.folder / "out.jsonl"

    def bodies(turn: int) -> list[Json]:
        settings = {"max_tokens": tokens, "ignore_eos": True, "seed": turn}
        return [{"prompt": text, **settings} for text in setup.passages(count, words, turn)]

    def ours(turn: int) -> list[object]:
        out.unlink(missing_ok=True)
        lines = [{"custom_id": "q", "url": route, "body": body} for body in bodies(turn)]
        requests = setup.file("\n".join(map(json.dumps, lines)))
        return setup.isobit("batch", model, requests, out, "--draft", "none", "-c", CONTEXT)

    def theirs(server: Server, turn: int) -> float:
        return server.time(route, *bodies(turn), tokens=tokens)

    name = f"`batch`, {count} requests of {words} words and {tokens} tokens, against a server"
    return Row(name, to_exit(ours), setup.on_peers("chat", theirs))


def embed(setup: Setup, model: Path, count: int, words: int) -> Row:
    """llama.cpp's server is running already."""

    def ours(turn: int) -> list[object]:
        texts = setup.file("\n".join(setup.passages(count, words, turn)))
        return setup.isobit("embed", model, "--file", texts, "-c", 512)

    def theirs(server: Server, turn: int) -> float:
        return server.time("/v1/embeddings", {"input": setup.passages(count, words, turn)})

    name = f"`embed`, {count} texts of {words} words, against a server"
    return Row(name, to_exit(ours), setup.on_peers("embedder", theirs))


def rows(setup: Setup) -> Iterator[Row]:
    chat, floats, embedder, folder = map(setup.model, ("chat", "float", "embedder", "folder"))
    if setup.program("completion"):
        for model in filter(None, map(setup.model, ("chat", "float", "large", "large_float"))):
            for cached in (False, True):
                yield first_token(setup, model, 20, cached)
    if chat and setup.program("completion"):
        yield verify(setup, chat, 10, 16)
        yield verify(setup, chat, 100, 200)
    if chat and setup.program("tokenize"):
        yield tokenize(setup, chat, 10)
        yield tokenize(setup, chat, 100_000)
    if setup.program("perplexity"):
        for model in filter(None, (chat, floats)):
            yield perplexity(setup, model, 1, 512)
    if floats and setup.program("quantize"):
        for kind in ("q8_0", "q4_k_m"):
            yield convert(setup, floats, kind)
    if folder and setup.args.converter:
        yield convert(setup, folder, "q8_0")
    if chat:
        yield batch(setup, chat, 2, 10, 16)
        yield batch(setup, chat, 3 * STREAMS, 12, 12)
    if embedder:
        yield embed(setup, embedder, 100, 20)
