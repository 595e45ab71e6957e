"""llama-perplexity and isobit read each other's base files, and agree on what they hold."""

import json
import re
import subprocess

import pytest

from cli.distributions import read_base

SIZE = ("-c", "128", "--chunks", "2", "--threads", "1")


@pytest.fixture(scope="module")
def peer(llama_cpp):
    def run(*arguments):
        command = [llama_cpp("build/bin/llama-perplexity"), *SIZE, "-b", "128", "-m", *arguments]
        done = subprocess.run(command, check=True, capture_output=True, text=True)
        return done.stdout + done.stderr

    return run


@pytest.fixture(scope="module")
def bases(isobit, peer, real_gguf, public_data, tmp_path_factory):
    """Each program's file for Q8_0, and what it printed."""
    folder = tmp_path_factory.mktemp("bases")
    writing = (real_gguf("Q8_0"), "-f", public_data("text/wiki.test.raw"), "--kl-divergence-base")
    ours = isobit("perplexity", *SIZE, *writing, folder / "ours").stdout
    return (folder / "ours", ours), (folder / "theirs", peer(*writing, folder / "theirs"))


def figure(printed, label):
    return float(re.search(re.escape(label) + r" *[:=] *(-?[\d.]+)", printed)[1])


def test_both_write_the_same_tokens_and_nearly_the_same_rows(bases):
    (ours, our_output), (theirs, their_output) = bases
    assert ours.stat().st_size == theirs.stat().st_size
    (our_tokens, our_rows), (their_tokens, their_rows) = read_base(ours), read_base(theirs)
    assert (our_tokens == their_tokens).all()
    assert abs(our_rows - their_rows).mean() < 0.2 < abs(our_rows[1:] - their_rows[:-1]).mean()
    assert figure(our_output, "PPL") == pytest.approx(figure(their_output, "PPL"), rel=0.02)


@pytest.mark.parametrize("writer", [0, 1], ids=["our file", "their file"])
def test_both_measure_one_quantization_alike(isobit, peer, real_gguf, bases, writer):
    against = (real_gguf("Q4_K_M"), "--kl-divergence-base", bases[writer][0], "--kl-divergence")
    ours, theirs = isobit("perplexity", *SIZE, *against).stdout, peer(*against)
    # This one comes from the file alone. The others hold each engine's own rounding too.
    label = "Mean PPL(base)"
    assert figure(ours, label) == pytest.approx(figure(theirs, label), rel=1e-5)
    for label in ("Mean    KLD", "Median  KLD", "RMS Δp", "Same top p", "Mean PPL(Q)"):
        assert figure(ours, label) == pytest.approx(figure(theirs, label), rel=0.2), label


def test_their_file_fits_our_tokens_and_is_close_to_our_logits(
    isobit, real_gguf, bases, public_data
):
    against = ("--kl-divergence-base", bases[1][0], "--kl-divergence", "--json")
    text = ("-f", public_data("text/wiki.test.raw"))
    done = isobit("perplexity", real_gguf("Q8_0"), *SIZE, *text, *against)
    assert 0 < json.loads(done.stdout)["kld"]["mean"] < 0.005
