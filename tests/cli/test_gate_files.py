"""What the gate may replace, and what a kill leaves."""

import itertools
import os
import shutil
import signal
import stat

import pytest

from cli.file_faults import signal_at, watching

KLD = ("--short", "--phases", "kld")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def goldens(gate, tmp_path):
    gate.goldens = shutil.copytree(gate.goldens, tmp_path / "goldens")
    return gate.goldens


@pytest.mark.parametrize("name", ["results.json", "summary.md", "junit.xml"])
def test_reports_replace_only_reports(isobit, gate, tmp_path, name):
    def run(*args, status=0):
        return isobit(*gate.command((*KLD, *args), out)[1:], status=status)

    out = tmp_path / "out"
    out.mkdir()
    (out / name).write_text('{"results": "mine"}')
    (out / name).chmod(0o600)
    assert f"{name} exists and is not" in run(status=2).stderr
    assert contents(out) == {name: b'{"results": "mine"}'}
    run("--force", "--backend", "none", status=2)
    assert "no backend 'none'" in run("--backend", "none", status=2).stderr
    assert len(contents(out)) == 3 and stat.S_IMODE((out / name).stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["manifest.json", "goldens.json", "base.kld"])
def test_a_recording_spares_another_programs_files(gate, tmp_path, name):
    gate.goldens = tmp_path / "web-app"
    gate.goldens.mkdir()
    (gate.goldens / name).write_text('{"name": "My app"}')
    assert f"{name} exists" in gate(*KLD, "--record", "--base-logits", status=2).stderr
    assert contents(gate.goldens) == {name: b'{"name": "My app"}'}


def test_other_goldens_are_replaced_only_by_force(gate, goldens, tiny_model):
    before = contents(goldens)
    for options, model, pin in [((), tiny_model, "weights"), (("--kv", "int8"), None, "kv")]:
        message = gate(*KLD, "--record", *options, model=model, status=2).stderr
        assert f'"{pin}"' in message and "--force" in message
    assert contents(goldens) == before
    gate(*KLD, "--record", "--force", model=tiny_model)
    gate(*KLD, model=tiny_model)


def test_a_kill_at_any_point_leaves_one_recording_or_the_other(
    isobit, gate, goldens, tmp_path, compile_library
):
    """The goldens gain base.kld, so all three files change."""
    watched = watching(compile_library, tmp_path / "killed")
    record = (*KLD, "--record", "--base-logits")
    outcomes = []
    # Each file takes three calls, and the second gives it its name.
    for step in itertools.count(2, 3):
        gate.goldens = shutil.copytree(goldens, tmp_path / f"killed-{step}")
        process = gate.start(*record, env=watched | signal_at(step, signal.SIGKILL))
        process.communicate()
        if process.returncode == 0:
            break
        assert process.returncode == -signal.SIGKILL
        gate(*KLD)
        outcomes.append("base.kld" in os.listdir(gate.goldens))
        if outcomes[-1]:
            gate(*KLD, "--device", "inexact", fault="none")
    assert outcomes == [False, False, True, True]

    whole = contents(gate.goldens)
    gate(*record, goldens=tmp_path / "killed-8")
    assert contents(tmp_path / "killed-8") == whole
