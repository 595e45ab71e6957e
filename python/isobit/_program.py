"""The `isobit` program that the package carries."""

import os
import sys
from pathlib import Path
from typing import NoReturn

PROGRAM = Path(__file__).with_name("bin") / "isobit"


def main() -> NoReturn:
    """Becomes the program, so that signals, streams and the exit status are its own."""
    os.execv(PROGRAM, ["isobit", *sys.argv[1:]])
