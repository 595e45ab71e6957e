"""`isobit-ray` on real Ray, on the loopback address. ISOBIT_RAY_MODEL replaces the tiny model."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest

from batch_job import mixed_job, rows_in, wait_for_rows
from cli.tiny_gguf import write_model

HERE = Path(__file__).parent
OPTIONS = ("--temp", "0.9")

# The program, but a worker's lines wait from number N on while there is a file hold-N.
GATED_PROGRAM = """#!/bin/bash
gate() {{
  while IFS= read -r line; do
    for hold in {folder}/hold-*; do
      if [[ -e $hold ]] && ((${{line%% *}} >= ${{hold##*-}})); then
        touch {folder}/"held-${{hold##*-}}-$$"
        while [[ -e $hold ]]; do sleep 0.1; done
      fi
    done
    printf '%s\\n' "$line"
  done
}}
[[ $* == *--ray-worker* ]] || exec {program} "$@"
exec {program} "$@" < <(gate)
"""


class Job:
    """200 requests, their rows from one process, and the package with the built program in it."""

    def __init__(self, isobit, folder):
        self.folder = folder
        self.model = os.environ.get("ISOBIT_RAY_MODEL") or write_model(folder / "tiny.gguf")
        self.input, self.out = folder / "in.jsonl", folder / "out.jsonl"
        self.input.write_bytes(mixed_job(200))
        self.expected = isobit("batch", self.model, self.input, "-", *OPTIONS).stdout.encode()

        package = folder / "isobit"
        (package / "bin").mkdir(parents=True)
        for name in ("ray.py", "_program.py"):
            shutil.copy(HERE.parents[1] / "python/isobit" / name, package)
        (package / "__init__.py").touch()
        paths = {"folder": shlex.quote(str(folder)), "program": shlex.quote(str(isobit.path))}
        (package / "bin/isobit").write_text(GATED_PROGRAM.format(**paths))
        (package / "bin/isobit").chmod(0o755)
        self.env = {name: text for name, text in isobit.env.items() if not name.startswith("RAY_")}
        self.env |= dict.fromkeys(("PYTHONPATH", "HOME", "RAY_TMPDIR"), str(folder))

    def start(self, *options, env=None):
        command = [sys.executable, "-c", "import isobit.ray; isobit.ray.main()"]
        command += [self.model, self.input, self.out, *OPTIONS, *options]
        return subprocess.Popen(command, env=env or self.env, stderr=subprocess.PIPE, text=True)

    def held(self, line):
        """The ids of the programs that have waited at a line."""
        return {int(mark.name.rpartition("-")[2]) for mark in self.folder.glob(f"held-{line}-*")}


@pytest.fixture(scope="module")
def job(isobit):
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Job(isobit, Path(folder))


def log_of(process, status=0):
    log = process.communicate()[1]
    assert process.returncode == status, log
    return log


def test_a_local_ray_resumes_what_one_process_began(job):
    job.out.write_bytes(job.expected[: len(job.expected) * 3 // 4])
    kept = rows_in(job.out)
    assert f"{kept} of 200 rows" in log_of(job.start("--cpus", "1", "--workers", "1"))
    assert job.out.read_bytes() == job.expected
    logs = job.folder / "ray/session_latest/logs"
    assert "127.0.0.1" in (logs / "raylet.out").read_text()
    assert not (logs / "dashboard.log").exists()


def test_two_nodes_lose_a_node_and_a_program_and_change_no_byte(job):
    job.out.unlink(missing_ok=True)
    holds = [job.folder / "hold-60", job.folder / "hold-150"]
    for hold in holds:
        hold.touch()
    env = job.env | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, HERE / "ray_cluster.py"], env=env, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        process = job.start("--address", address, env=env)
        lines = []
        reader = threading.Thread(target=lines.extend, args=[process.stderr])
        reader.start()

        def pause():
            assert process.poll() is None, "".join(lines)
            time.sleep(0.1)

        def failures():
            return [line for line in lines if "a worker failed" in line]

        try:
            while len(job.held(60)) < 2:
                pause()
            wait_for_rows(process, job.out, 40)
            print(file=cluster.stdin, flush=True)
            assert cluster.stdout.readline() == "killed\n"
            while not failures():
                pause()
            holds[0].unlink()
            # A program left from the first attempt may get there too, and nobody misses it.
            killed = set()
            while not any("of signal 9" in line for line in failures()[1:]):
                for program in job.held(150) - killed:
                    killed.add(program)
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(program, signal.SIGKILL)
                pause()
            assert rows_in(job.out) < 150
            holds[1].unlink()
            reader.join()
            assert process.wait() == 0, "".join(lines)
        finally:
            process.kill()
            for hold in holds:
                hold.unlink(missing_ok=True)
    assert "workers: 2," in "".join(lines)
    assert job.out.read_bytes() == job.expected


def test_the_driver_refuses_a_row_from_another_model(isobit, job):
    setup = job.expected.split(b"_")[3].decode()
    first = job.expected[: job.expected.index(b"\n") + 1]
    job.out.unlink(missing_ok=True)
    driver = ("batch", job.model, job.input, job.out, "--ray-driver", setup)
    rows = job.expected.replace(setup.encode(), b"0" * 16)[len(first) :]
    assert "from another model" in isobit(*driver, input=first + rows, status=2).stderr
    assert job.out.read_bytes() == first


def test_bad_arguments_take_one_line(job):
    assert log_of(job.start("--workers", "0"), status=2).count("\n") == 1
