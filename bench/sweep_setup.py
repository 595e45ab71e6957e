"""What the sweep's rows share: the engines' options, their servers, and the inputs."""

import argparse
import http.client
import json
import random
import shlex
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from peers import serving

Json = dict[str, Any]
# Takes the round's number, which chooses the input, and gives seconds.
Trial = Callable[[int], float]

STREAMS = 8
CONTEXT = 4096
ENCODERS = ("embedder", "reranker")


class Row(NamedTuple):
    name: str
    ours: Trial
    theirs: Sequence[Trial]  # one for each of llama.cpp's settings


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Server:
    port: int
    is_ours: bool

    def post(self, route: str, body: Json) -> bytes:
        return self.send(route, json.dumps(body))

    def send(self, route: str, body: str) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("POST", route, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
        connection.close()
        if response.status != 200:
            raise SystemExit(f"{route} failed: {answer[:500]!r}")
        return answer

    def time(self, route: str, *bodies: Json, tokens: int | None = None) -> float:
        """Sends up to STREAMS at once. Each reply must say that it has this many tokens."""
        texts = [json.dumps(body) for body in bodies]
        with ThreadPoolExecutor(STREAMS) as clients:
            spread = clients.map if len(texts) > 1 else map
            start = time.perf_counter()
            answers = list(spread(partial(self.send, route), texts))
            seconds = time.perf_counter() - start
        counts = ("predicted_n", "output_tokens", "eval_count")
        for answer in answers if tokens else []:
            if not any(f'"{count}":{tokens}'.encode() in answer for count in counts):
                raise SystemExit(f"a reply of {route} fell short: {answer[-500:]!r}")
        return seconds


class Setup:
    def __init__(self, args: argparse.Namespace, folder: Path, servers: ExitStack) -> None:
        self.args = args
        self.folder = folder
        self.cache = folder / "weight-cache"
        self.device = ["--backend", args.backend, "--isa", args.isa]
        layers = ["-ngl", "0" if args.backend == "cpu" else "999", "-fit", "off"]
        self.settings = [[*layers, *shlex.split(way)] for way in args.peer or ["-fa on", "-fa off"]]
        self._words = args.text.read_text().split()
        self._stack = servers
        self._servers: dict[tuple[str, int | None], Server] = {}

    def model(self, role: str) -> Path | None:
        path: Path | None = getattr(self.args, role)
        return path

    def program(self, name: str) -> Path | None:
        path: Path = self.args.llama_cpp / f"llama-{name}"
        return path if path.exists() else None

    def random(self, *key: object) -> random.Random:
        return random.Random(repr((self.args.seed, *key)))

    def passages(self, count: int, words: int, *key: object) -> list[str]:
        """Their lengths vary around `words`, unless there is only one."""
        chance = self.random(count, words, *key)
        texts = []
        for _ in range(count):
            length = words if count == 1 else chance.randint(words // 2, words * 3 // 2)
            start = chance.randrange(len(self._words) - length)
            texts.append(" ".join(self._words[start : start + length]))
        return texts

    def passage(self, words: int, *key: object) -> str:
        return self.passages(1, words, *key)[0]

    def file(self, text: str) -> Path:
        path = self.folder / "input"
        path.write_text(text)
        return path

    def isobit(self, command: str, *arguments: object, cache: Path | None = None) -> list[object]:
        options = [*self.device, "--weight-cache", cache or self.cache]
        return [self.args.isobit, command, *arguments, *options]

    def server(self, role: str, setting: int | None = None) -> Server:
        """Ours, or llama.cpp's with that setting. It is started at its first use."""
        if (role, setting) not in self._servers:
            command = self._ours(role) if setting is None else self._theirs(role, setting)
            port = self._stack.enter_context(serving(command))
            self._servers[role, setting] = Server(port, setting is None)
        return self._servers[role, setting]

    def on_peers(self, role: str, work: Callable[[Server, int], float]) -> list[Trial]:
        def trial(setting: int, turn: int) -> float:
            return work(self.server(role, setting), turn)

        return [partial(trial, setting) for setting in range(len(self.settings))]

    def on_servers(self, name: str, role: str, work: Callable[[Server, int], float]) -> Row:
        return Row(name, lambda turn: work(self.server(role), turn), self.on_peers(role, work))

    def _ours(self, role: str) -> list[object]:
        command = self.isobit("serve", self.model(role))
        if role in ENCODERS:
            return [*command, "-c", 512]
        template = ["--chat-template", self.args.template] if self.args.template else []
        sizes = ["-c", CONTEXT, "--kv-tokens", STREAMS * CONTEXT]
        return [*command, *sizes, "--draft", "none", *template]

    def _theirs(self, role: str, setting: int) -> list[object]:
        command = [self.program("server"), "-m", self.model(role), "-np", STREAMS, "-cram", 0]
        if role in ENCODERS:
            more = ["--embeddings" if role == "embedder" else "--rerank", "-c", STREAMS * 512]
        else:
            template = ["--chat-template-file", self.args.template] if self.args.template else []
            more = ["-c", STREAMS * CONTEXT, *template]
        return [*command, *more, *self.settings[setting]]
