"""Dumped logits of a real model, a 600-token prompt and 64 drawn tokens, on every schedule."""

import hashlib
import json
import os
import subprocess

import pytest


@pytest.fixture(scope="module", params=["Q8_0", "Q4_K_M"])
def model(request, real_gguf):
    return real_gguf(request.param)


@pytest.fixture(scope="module")
def dump(isobit, model, public_data, tmp_path_factory):
    """Hashes the dump of a fresh process."""
    folder = tmp_path_factory.mktemp("dump")
    ids = json.loads(isobit("tokenize", model, "--file", public_data("text/wiki.test.raw")).stdout)
    (folder / "prompt.json").write_text(json.dumps(ids[:600]))

    def run(*options, program=isobit.path):
        drawing = ["--tokens", folder / "prompt.json", "-n", "64", "--seed", "1", "--ignore-eos"]
        command = [program, "run", model, *drawing, "--dump-logits", folder / "out", *options]
        subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)
        steps = [(folder / "out" / f"step_{i}.bin").read_bytes() for i in range(64)]
        return hashlib.sha256(b"".join(steps)).hexdigest()

    return run


@pytest.fixture(scope="module")
def expected(dump):
    return dump("--backend", "reference")


@pytest.mark.parametrize(
    "options",
    [
        *(f"--threads {count}" for count in (1, 2, 7)),
        *(f"--chunk {size}" for size in (1, 7, 128, 512)),
        *(f"--ctx {size}" for size in (664, 4096)),
        "--isa portable",
    ],
)
def test_schedule(dump, expected, options):
    assert dump("--backend", "cpu", *options.split()) == expected


def test_ten_fresh_processes(dump, expected):
    assert {dump() for _ in range(10)} == {expected}


def test_another_compiler(dump, expected):
    if "ISOBIT_OTHER_PROGRAM" not in os.environ:
        pytest.skip("set ISOBIT_OTHER_PROGRAM to isobit as built by another compiler")
    assert dump(program=os.environ["ISOBIT_OTHER_PROGRAM"]) == expected


def test_in_a_batch_of_other_sequences(isobit, model):
    tests = isobit.path.parent / "tests" / "runtime_tests"
    command = [tests, "--gtest_filter=Engine.NeighboursInABatchChangeNothing"]
    env = {**os.environ, "ISOBIT_TEST_MODEL": str(model)}
    assert "1 test." in subprocess.check_output(command, env=env, text=True)


def test_a_function_option_does_change_the_bits(dump, expected):
    assert dump("--act", "int16") != expected
