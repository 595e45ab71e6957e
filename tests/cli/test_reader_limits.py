"""Receipts, arrays, base files and GGUF headers past their limits, with 1 GB of memory."""

import json
import os
import resource
import struct
import subprocess
import zipfile

import numpy as np
import pytest


@pytest.fixture
def capped(isobit):
    """Returns the error of a command that must be refused."""

    def run(*args):
        done = subprocess.run(
            [isobit.path, *map(str, args)],
            env=isobit.env,
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)),
        )
        assert done.returncode == 2, done.stderr
        return done.stderr

    return run


@pytest.fixture
def sparse(file):
    def make(start, zeros):
        os.truncate(path := file(start), len(start) + zeros)
        return path

    return make


def npy_header(shape, kind="<f2"):
    text = repr({"descr": kind, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(text)) + text


def test_receipts(capped, sparse, file):
    assert "128 MiB" in capped("verify", sparse(b" " * 2**16, 2**31))
    assert "more than 4000000 values" in capped("verify", file("[" + "{}," * 2_000_001 + "{}]"))
    assert "deeper" in capped("verify", file("[" * 100_000))
    event = {"choices": [{"index": 0, "delta": {"tool_calls": [{"index": 2**40}]}}]}
    assert "out of order" in capped("verify", file(f"data: {json.dumps(event)}"))


def test_arrays(capped, sparse, tmp_path):
    np.save(small := tmp_path / "small.npy", np.zeros((2, 2), "f2"))
    for shape, cause in [((2**29, 2), "number of rows"), ((1, 2**29), "length of a row")]:
        large = sparse(npy_header(shape), 2 * shape[0] * shape[1])
        assert cause in capped("compare", large, large)
    header = sparse(b"\x93NUMPY\x02\x00" + struct.pack("<I", 2**31), 2**31)
    assert "length of the .npy header" in capped("compare", small, header)
    ids = sparse(npy_header((2**30,), "|u1"), 2**30).rename(tmp_path / "ids.npy")
    assert "number of token ids" in capped("compare", small, small, "--tokens-a", ids)

    with zipfile.ZipFile(bomb := tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("logits.npy", small.read_bytes())
        archive.infolist()[0].file_size = 2**44
    assert "save it as a .npy" in capped("compare", small, bomb)


def test_a_base_file(capped, sparse, tiny_model):
    chunks = 2**27
    base = sparse(b"_logits_" + struct.pack("<3i", 4, 2, chunks), chunks * (4 * 4 + 12))
    options = ("--kl-divergence", "--kl-divergence-base", base)
    assert "number of tokens" in capped("perplexity", tiny_model, *options)


def test_gguf_headers(capped, sparse):
    def header(tensors, keys):
        return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)

    assert "at most 65536 tensors" in capped("show", sparse(header(2**40, 0), 2**31))
    key = header(0, 1) + struct.pack("<Q", 1) + b"k"
    long_text = sparse(key + struct.pack("<IQ", 8, 2**31), 2**31)
    assert "the size of the header" in capped("show", long_text)
