"""The gate's short form on a real model, against the committed goldens."""

import socket
import subprocess
from pathlib import Path

import pytest

from running_gate import Gate

GOLDENS = Path(__file__).parents[2] / "goldens/smollm2-135m"


@pytest.fixture
def gate(isobit, real_gguf, tmp_path):
    with Gate(isobit, tmp_path, real_gguf("Q8_0"), GOLDENS) as runner:
        yield runner


def test_the_short_form_passes(gate):
    report = gate("--short", "--threads", 0)
    assert len(report.phases) == 9
    assert "missed at recording, and held to its golden: fact" not in report.stdout


def test_llama_server_is_close_but_has_other_bits(gate, llama_cpp):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [llama_cpp("build/bin/llama-server"), "-m", gate.model, "--port", str(port)]
    command += ["--host", "127.0.0.1", "-t", "1", "-c", "512", "-np", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            assert any(b"listening on" in line for line in server.stdout)
            args = ("--short", "--url", f"http://127.0.0.1:{port}", "--ctx", 512)
            args += ("--same-tokens", 2)
            gate(*args, "--phases", "answers,serving")
            gate(*args, "--phases", "answers", "--max-logprob-gap", 1e-5, status=1)
        finally:
            server.kill()
