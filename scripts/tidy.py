#!/usr/bin/env python3
"""Runs clang-tidy on every tracked source that the builds compile: tidy.py CLANG_TIDY BUILD...

Most of its time goes to parsing the same headers again, so sources with the same options are linted
as one unit. A unit that fails, as it does if two files use one private name, is linted in halves.
A later build adds only its own sources and instruction sets.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

UNIT_FILES = 16
# clang-tidy looks for unused ones in a unit's first file alone.
USING_DECLARATION = re.compile(r"^\s*using [\w:]+::\w+;", re.MULTILINE)

Options = tuple[str, ...]


def sources_by_options(builds: list[str]) -> dict[Options, list[Path]]:
    listed = subprocess.check_output(["git", "ls-files", "*.cpp"], text=True)
    tracked = {Path(name).resolve() for name in listed.splitlines()}
    groups: dict[Options, list[Path]] = defaultdict(list)
    seen: set[tuple[Path, Options]] = set()
    for build in builds:
        for entry in json.loads(Path(build, "compile_commands.json").read_text()):
            words = shlex.split(entry["command"])
            source = Path(entry["file"]).resolve()
            isa = tuple(word for word in words if word.startswith("-DISOBIT_ISA="))
            if source in tracked and (source, isa) not in seen:
                seen.add((source, isa))
                groups[tuple(words[1 : words.index("-o")])].append(source)
    return groups


def units_of(sources: list[Path]) -> list[list[Path]]:
    alone = [source for source in sources if USING_DECLARATION.search(source.read_text())]
    rest = sorted(set(sources) - set(alone))
    together = [rest[first : first + UNIT_FILES] for first in range(0, len(rest), UNIT_FILES)]
    return together + [[source] for source in alone]


def findings(tidy: str, options: Options, sources: list[Path]) -> str:
    command = [tidy, "--quiet", "--config-file=.clang-tidy"]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{source}"  // NOLINT\n' for source in sources)
        unit.flush()
        main = str(sources[0]) if len(sources) == 1 else unit.name
        done = subprocess.run([*command, main, "--", *options], capture_output=True, text=True)
    if done.returncode == 0:
        return ""
    if len(sources) == 1:
        return f"{sources[0]}:\n{done.stdout}{done.stderr}"
    half = len(sources) // 2
    return findings(tidy, options, sources[:half]) + findings(tidy, options, sources[half:])


def main() -> None:
    tidy, *builds = sys.argv[1:]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [
            pool.submit(findings, tidy, options, unit)
            for options, sources in sources_by_options(builds).items()
            for unit in units_of(sources)
        ]
    if report := "".join(job.result() for job in jobs):
        raise SystemExit(report)


if __name__ == "__main__":
    main()
