from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from isobit._native import Error
from isobit._options import EngineOptions, PathOrName, as_words
from isobit._program import PROGRAM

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


def verify(
    receipt: Mapping[str, Any], model: PathOrName | None = None, **options: Unpack[EngineOptions]
) -> Verdict:
    """Recomputes one receipt as `isobit verify` does, in a process of its own.

    With no `model`, it takes the stored one that has the receipt's weights.
    """
    words = as_words(options, EngineOptions)
    if model is not None:
        words += ["--model", os.fspath(model)]
    done = subprocess.run(
        [PROGRAM, "verify", "-", "--json", *words],
        input=json.dumps(receipt),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode not in (0, 1):
        cause = done.stderr.rstrip().rpartition("\n")[2].removeprefix("isobit: ")
        raise Error(cause if done.returncode == 2 else f"verify ended with {done.returncode}")
    verdicts = json.loads(done.stdout)["receipts"]
    if len(verdicts) > 1:
        raise Error(f"there are {len(verdicts)} receipts; verify each by itself")
    return Verdict(**verdicts[0])
