from __future__ import annotations

import hashlib
import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from isobit._native import Error
from isobit._options import EngineOptions, PathOrName, as_words
from isobit._program import PROGRAM
from isobit._reply import Reply, Score

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Verdict:
    """True if the receipt holds. `position` is that of the first token at which it does not."""

    verified: bool
    position: int | None
    differences: list[str]
    notes: list[str]

    def __bool__(self) -> bool:
        return self.verified


def _as_response(shown: Reply | Score) -> dict[str, Any]:
    reply: dict[str, Any] = {"tokens": shown.tokens}
    if shown.logprobs is not None:
        reply["logprobs"] = shown.logprobs.tolist()
    if isinstance(shown, Reply):
        reply.update(message=shown.message, finish_reason=shown.finish_reason, digest=shown.digest)
        if shown.logits is not None:
            reply["logits_sha256"] = hashlib.sha256(shown.logits.tobytes()).hexdigest()
    return {"reply": reply, "receipt": shown.receipt}


def verify(
    receipt: Reply | Score | Mapping[str, Any],
    model: PathOrName | None = None,
    *,
    forced: bool = False,
    chat_template: PathOrName | None = None,
    **options: Unpack[EngineOptions],
) -> Verdict:
    """Recomputes a receipt as `isobit verify` does, in a process of its own.

    Of a Reply, a Score or a server's response, it also checks all that they show. `forced` accepts
    tokens that the model did not choose, as a Score's are. With no `model`, it takes the stored one
    that has the receipt's weights.
    """
    words = as_words(options, EngineOptions)
    if model is not None:
        words += ["--model", os.fspath(model)]
    if chat_template is not None:
        words += ["--chat-template", os.fspath(chat_template)]
    if forced or isinstance(receipt, Score):
        words.append("--forced")
    done = subprocess.run(
        [PROGRAM, "verify", "-", "--json", *words],
        input=json.dumps(_as_response(receipt) if isinstance(receipt, Reply | Score) else receipt),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode not in (0, 1):
        cause = done.stderr.rstrip().rpartition("\n")[2].removeprefix("isobit: ")
        raise Error(cause if done.returncode == 2 else f"verify ended with {done.returncode}")
    verdicts = json.loads(done.stdout)["receipts"]
    if len(verdicts) == 1:
        return Verdict(**verdicts[0])

    def of_all(key: str) -> list[str]:
        return [f"receipt {at}: {line}" for at, each in enumerate(verdicts) for line in each[key]]

    positions = (each["position"] for each in verdicts if each["position"] is not None)
    return Verdict(
        done.returncode == 0, next(positions, None), of_all("differences"), of_all("notes")
    )
