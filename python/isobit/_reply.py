"""What a model gives back."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from isobit import _native

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Reply:
    """`logprobs` and `logits` have a row for each of `tokens`, if they were asked for."""

    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: Literal["stop", "length"]
    digest: str
    tokens: list[int] = field(repr=False)
    receipt: dict[str, Any] = field(repr=False)
    logprobs: Floats | None = field(repr=False)
    logits: Floats | None = field(repr=False)

    @property
    def message(self) -> dict[str, Any]:
        """The reply as a message, for the next turn of a chat."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        for call in self.tool_calls:
            function = {"name": call.name, "arguments": call.arguments}
            entry = {"id": call.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(entry)
        return message


@dataclass(frozen=True, eq=False)
class Score:
    """The natural logarithm of each token's probability, given all that came before it."""

    tokens: list[int]
    logprobs: Floats
    receipt: dict[str, Any] = field(repr=False)

    @property
    def total(self) -> float:
        return math.fsum(self.logprobs)


def _finish(running: _native.Reply, logprobs: bool, logits: bool) -> Reply:
    running.wait()
    result = json.loads(running.result())
    receipt = result["receipt"]
    return Reply(
        text=result["text"],
        reasoning=result["reasoning"],
        tool_calls=[
            ToolCall(call["id"], call["name"], json.loads(call["arguments"]))
            for call in result["calls"]
        ],
        finish_reason=receipt["finish_reason"],
        digest=receipt["digest"],
        tokens=receipt["tokens"],
        receipt=receipt,
        logprobs=running.logprobs().ravel() if logprobs else None,
        logits=running.take_logits() if logits else None,
    )


class Stream(Iterator[str]):
    """The chunks of a reply's text, as they come. Closing or dropping it stops the work."""

    def __init__(self, running: _native.Reply, logprobs: bool, logits: bool) -> None:
        self._running: _native.Reply | None = running
        self._wanted = logprobs, logits
        self._reply: Reply | None = None

    def __next__(self) -> str:
        if running := self._running:
            try:
                if (text := running.next()) is not None:
                    return text
            except BaseException:
                # A traceback may keep the stream alive for long, as at a prompt after Ctrl-C.
                self.close()
                raise
            self.reply()
        raise StopIteration

    def reply(self) -> Reply:
        """Waits for the whole reply."""
        if running := self._running:
            with self:
                self._reply = _finish(running, *self._wanted)
        if self._reply is None:
            raise _native.Error("the stream was closed before its reply was done")
        return self._reply

    def close(self) -> None:
        if running := self._running:
            running.cancel()
            self._running = None

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
