"""`isobit-ray`: the job of `isobit batch`, on Ray Data.

The program does all that decides a byte. One copy here lists the requests that have no row yet, and
checks and stores their rows. A copy in each worker answers them. This module carries the lines.
"""

import argparse
import contextlib
import logging
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import takewhile
from typing import IO, NoReturn, cast
from unittest import mock

from isobit._program import PROGRAM

__all__ = ["main"]

_MOST_LINES_IN_BLOCK = 256
_LEAST_BLOCKS_FOR_WORKER = 4
_MOST_FAILURES_IN_A_ROW = 5


class _Failure(Exception):
    """Why the job cannot go on, in one line."""


def _log(message: str) -> None:
    print(f"isobit: {message}", file=sys.stderr, flush=True)


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _cause(error: Exception) -> str:
    """Ray wraps a worker's error in tracebacks and advice."""
    _, is_ours, rest = str(error).rpartition(f"{_Failure.__name__}: ")
    return rest.partition("\n")[0] if is_ours else _last_line(rest)


@dataclass
class _Command:
    """How a worker starts the program that its own node has."""

    model: str
    options: list[str]
    folder: str

    def start(self, errors: int) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [PROGRAM, "batch", self.model, "-", "-", "--ray-worker", *self.options],
            cwd=self.folder if os.path.isdir(self.folder) else None,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
        )


def _pipes(program: "subprocess.Popen[bytes]") -> tuple[IO[bytes], IO[bytes]]:
    return cast(IO[bytes], program.stdin), cast(IO[bytes], program.stdout)


def _ended(status: int, log: bytes) -> _Failure:
    if status < 0:
        return _Failure(f"a worker's program died of signal {-status}")
    return _Failure(_last_line(log.decode(errors="replace")).removeprefix("isobit: "))


def _load_once(command: _Command) -> tuple[str, str]:
    """The hash of the model and options, and what the program had to say about them."""
    program = command.start(errors=subprocess.PIPE)
    setup, log = program.communicate()
    if program.returncode != 0:
        raise _ended(program.returncode, log)
    return setup.decode().strip(), log.decode(errors="replace")


class _Worker:
    def __init__(self, command: _Command) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.program = command.start(errors=self.log.fileno())
        self.requests, self.rows = _pipes(self.program)
        # The setup is in each row too, where the driver checks it.
        self.read_line()

    def read_line(self) -> bytes:
        line = self.rows.readline()
        if not line.endswith(b"\n"):
            status = self.program.wait()
            self.log.seek(0)
            raise _ended(status, self.log.read())
        return line

    def send(self, lines: bytes) -> None:
        self.requests.write(lines)
        self.requests.flush()

    def __call__(self, block: dict[str, bytes]) -> dict[str, bytes]:
        # The program stops reading while its rows are not read.
        with ThreadPoolExecutor(1) as sender:
            sender.submit(self.send, block["lines"])
            return {"rows": b"".join(self.read_line() for _ in range(block["lines"].count(b"\n")))}


@dataclass
class _Fleet:
    workers: int
    cpus: int
    gpus: int


def _plan_fleet(nodes: list[dict[str, float]], arguments: argparse.Namespace) -> _Fleet:
    """Fills in what was not asked for, from each node's resources."""
    workers, cpus, gpus = arguments.workers, arguments.cpus, arguments.gpus or 0
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    sizes = [(cpu, gpu) for cpu, gpu in sizes if cpu >= (cpus or 1) and gpu >= gpus]
    if not sizes:
        # Given both, the workers wait for the cluster to grow.
        if arguments.address and workers and cpus:
            return _Fleet(workers, cpus, gpus)
        raise _Failure(f"no node has {cpus or 1} CPUs and {gpus} GPUs for a worker")
    if not cpus:
        share = math.ceil((workers or 1) / len(sizes))
        cpus = max(1, min(cpu // (gpu // gpus if gpus else share) for cpu, gpu in sizes))
    room = sum(min(cpu // cpus, gpu // gpus) if gpus else cpu // cpus for cpu, gpu in sizes)
    return _Fleet(workers or room, cpus, gpus)


def _connect(address: str | None) -> None:
    if not address:
        # Keeps Ray on the loopback address. It is read on import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray
    import ray.data

    if address:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise _Failure(f"cannot join Ray at {address}: {_cause(error)}") from error
    else:
        # With the dashboard and statistics off, this server still asks clouds' metadata services.
        with mock.patch("ray._private.node.Node.start_api_server"):
            ray.init(
                "local", include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False
            )
    for handler in logging.getLogger("ray.data").handlers:
        if isinstance(handler, logging.StreamHandler):
            handler.setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.execution_options.preserve_order = True
    # A block of long replies may take hours on a CPU.
    context.execution_no_progress_timeout_s = -1


def _blocks(lines: list[bytes], workers: int) -> list[dict[str, bytes]]:
    size = min(_MOST_LINES_IN_BLOCK, 1 + len(lines) // (workers * _LEAST_BLOCKS_FOR_WORKER))
    return [{"lines": b"".join(lines[at : at + size])} for at in range(0, len(lines), size)]


def _answer(blocks: list[dict[str, bytes]], command: _Command, fleet: _Fleet) -> Iterator[bytes]:
    """The rows of each block, in order."""
    import ray.data
    from ray.exceptions import RayError

    # A lost node is still given workers until Ray has noticed.
    ray.data.DataContext.get_current().max_consecutive_actor_init_deaths = fleet.workers
    # About `max_restarts`, which every version that the extra allows has.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    done = failures = 0
    while done < len(blocks):
        answered = ray.data.from_items(blocks[done:], override_num_blocks=len(blocks) - done).map(
            _Worker,
            fn_constructor_args=[command],
            compute=ray.data.ActorPoolStrategy(size=fleet.workers),
            num_cpus=fleet.cpus,
            num_gpus=fleet.gpus,
            # Ray would keep a lost node's blocks until it had room for another worker.
            max_restarts=0,
        )
        try:
            for batch in answered.iter_batches(batch_size=None, prefetch_batches=0):
                for rows in batch["rows"]:
                    yield rows
                    done, failures = done + 1, 0
        except RayError as error:
            failures += 1
            if failures == _MOST_FAILURES_IN_A_ROW:
                raise _Failure(f"workers keep failing: {_cause(error)}") from error
            _log(f"a worker failed, so its requests are sent again: {_cause(error)}")


def _resumed_setup(out: str) -> list[str]:
    """Tells the workers how the job began, since it must end under the same rules."""
    if not os.path.isfile(out):
        return []
    with contextlib.suppress(OSError), open(out, "rb") as rows:
        if found := re.match(rb'{"id":"batch_req_v1_([0-9a-f]{16})', rows.read(64)):
            return ["--ray-resumes", found[1].decode()]
    return []


def _run(arguments: argparse.Namespace, model: str, source: str, out: str, rest: list[str]) -> int:
    if find_spec("ray") is None:
        raise _Failure("isobit-ray needs Ray: install isobit with its extra, [ray]")
    if not os.path.exists(source):
        raise _Failure(f"cannot open {source}: No such file or directory")
    _connect(arguments.address)
    import ray

    fleet = _plan_fleet([node["Resources"] for node in ray.nodes() if node["Alive"]], arguments)
    _log(f"workers: {fleet.workers}, each with {fleet.cpus} CPUs and {fleet.gpus} GPUs")
    command = _Command(
        model, ["--threads", str(fleet.cpus), *_resumed_setup(out), *rest], os.getcwd()
    )
    load_once = ray.remote(_load_once).options(num_cpus=fleet.cpus, num_gpus=fleet.gpus)
    try:
        setup, log = ray.get(load_once.remote(command))
    except ray.exceptions.RayError as error:
        raise _Failure(_cause(error)) from error
    sys.stderr.write(log)

    words = [str(PROGRAM), "batch", model, source, out, "--ray-driver", setup]
    if "--force" in rest:
        words.append("--force")
    # A driver that stops has said why.
    with (
        contextlib.suppress(BrokenPipeError),
        subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver,
    ):
        rows, requests = _pipes(driver)
        blocks = _blocks(list(takewhile(b"\n".__ne__, requests)), fleet.workers)
        for block in _answer(blocks, command, fleet):
            rows.write(block)
            rows.flush()
    return driver.returncode if driver.wait() in (0, 1) else 2


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, found {text!r}")
    return int(text)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _Failure(f"{message}; see isobit-ray --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="isobit-ray",
        usage="isobit-ray MODEL IN OUT [OPTIONS]",
        description="Runs `isobit batch` on Ray Data, with the same output.",
        epilog="Other options go to the workers: see isobit batch --help.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--address",
        default=os.environ.get("RAY_ADDRESS"),
        help="a cluster to join: HOST:PORT or auto [$RAY_ADDRESS, or else start a local Ray]",
    )
    for name, meaning in [
        ("--workers", "copies of the model [as many as fit]"),
        ("--cpus", "CPUs for each worker [its share of the smallest node]"),
        ("--gpus", "GPUs to reserve for each worker [none]"),
    ]:
        parser.add_argument(name, type=_count, metavar="N", help=meaning)
    return parser


def main() -> NoReturn:
    """Runs the command line in `sys.argv`, and exits with its status."""
    try:
        parser = _parser()
        arguments, words = parser.parse_known_args()
        if len(words) < 3 or any(word.startswith("-") for word in words[:3]):
            parser.error("MODEL and the files IN and OUT come first")
        if arguments.address == "local":
            arguments.address = None
        sys.exit(_run(arguments, words[0], words[1], words[2], words[3:]))
    except _Failure as failure:
        _log(str(failure))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
