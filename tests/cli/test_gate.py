"""The gate's phases, goldens and reports. tests/gate/faulty_backends.cpp has the faults."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cli.tiny_gguf import write_model
from running_server import Server

PHASES = "ops attention placement answers needle kld invariance serving speed".split()  # noqa: SIM905
MODEL_PHASES = ("--short", "--phases", "attention,placement,answers,needle,kld,invariance")
INEXACT = ("--short", "--device", "inexact")
# Preloaded, it shows a folder of the test's in place of the kernel's list.
OTHER_PCI_DEVICES = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char* moved(const char* path) {
  static const char real[] = "/sys/bus/pci/devices";
  static __thread char other[4096];
  if (strncmp(path, real, strlen(real)) != 0) return path;
  snprintf(other, sizeof other, "%s%s", getenv("PCI_DEVICES"), path + strlen(real));
  return other;
}

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
void* opendir(const char* path) { return NEXT(opendir)(moved(path)); }
FILE* fopen(const char* path, const char* mode) { return NEXT(fopen)(moved(path), mode); }
FILE* fopen64(const char* path, const char* mode) { return NEXT(fopen64)(moved(path), mode); }
int openat(int at, const char* path, int flags, int mode) {
  return NEXT(openat)(at, moved(path), flags, mode);
}
"""


def junit(report, element):
    root = ElementTree.parse(report.out / "junit.xml")
    return [case.get("name") for case in root.iter("testcase") if case.find(element) is not None]


def test_the_short_form_passes_against_committed_goldens(gate):
    report = gate("--short")
    assert list(report.phases) == PHASES
    assert len(report.phases["ops"]["cases"]) > 30
    assert report.stdout == (report.out / "summary.md").read_text()
    assert "missed at recording, and held to its golden: fact" in report.stdout
    model = report.models[0]
    assert (model["backend"], model["driver"], model["held_to"]) == ("cpu", "unknown", "digests")
    assert model["revision"] and "1 thread" in model["device"]
    assert junit(report, "failure") == junit(report, "error") == []
    assert sum(file.stat().st_size for file in gate.goldens.iterdir()) < 10_000


@pytest.mark.parametrize(
    ("fault", "phases"),
    [
        ("none", []),
        ("rare", []),
        ("reassociated", ["answers", "needle", "kld"]),
        ("narrow-values", ["attention", "needle"]),
        ("off-device", ["placement"]),
        ("nan", ["answers", "needle", "kld"]),
        ("stale-cache", ["answers"]),
    ],
)
def test_a_planted_fault_fails_the_phases_that_can_see_it(gate, fault, phases):
    report = gate(*MODEL_PHASES, fault=fault, status=1 if phases else 0)
    assert list(report.failed) == phases
    assert all(f"failed: {phase}: " in report.stderr for phase in phases)
    assert junit(report, "failure") == [name for names in report.failed.values() for name in names]
    if fault == "nan":
        assert "not finite" in report.stderr
    if fault == "stale-cache":
        assert all(name.endswith(("repeated", "cached")) for name in report.failed["answers"])


def test_ops_catch_a_reassociated_sum(gate):
    report = gate("--short", "--phases", "ops", fault="reassociated", status=1)
    assert "failed: ops: " in report.stderr
    assert 0 < len(report.failed["ops"]) < len(report.phases["ops"]["cases"]) / 2


def test_invariance_catches_a_kernel_that_depends_on_the_batch(gate):
    report = gate("--short", "--phases", "invariance", fault="batch-dependent", status=1)
    assert report.failed == {"invariance": ["a batch of 3", "chunks of 7", "drafts of 3"]}


def test_repeat_catches_a_fault_that_fires_once_in_40_runs(gate):
    report = gate("--short", "--phases", "answers", "--repeat", 40, fault="rare", status=1)
    assert "failed: answers: " in report.stderr and "in run 39 of 40" in report.stderr


def test_serving_is_held_to_the_goldens(gate):
    report = gate("--short", "--phases", "serving", fault="reassociated", status=1)
    assert {"fresh load 2", "v1/completions, streamed"} <= set(report.failed["serving"])


def test_a_crash_fails_its_case_and_the_gate_goes_on(gate):
    report = gate("--short", "--phases", "answers,kld", fault="crash", status=1)
    assert report.failed == {"answers": ["fact"], "kld": ["chunk 1"]}


def test_faults_are_in_the_test_build_alone(isobit, gate):
    assert b"narrow-values" in (isobit.path.parent / "tests/faulty_isobit").read_bytes()
    assert b"narrow-values" not in isobit.path.read_bytes()
    assert "no backend 'planted-nan'" in gate("--backend", "planted-nan", status=2).stderr


def test_auto_does_not_pass_on_the_cpu_beside_an_unusable_card(gate, compile_library, tmp_path):
    card = tmp_path / "pci/0000:01:00.0"
    card.mkdir(parents=True)
    env = {
        "LD_PRELOAD": compile_library(OTHER_PCI_DEVICES, "pci.so"),
        "PCI_DEVICES": str(card.parent),
        "CUDA_VISIBLE_DEVICES": "",
    }
    (card / "class").write_text("0x030000\n")
    (card / "vendor").write_text("0x10de\n")
    args = ("--short", "--phases", "kld")
    report = gate(*args, "--backend", "auto", env=env, status=2)
    assert "a GPU is present but cannot be used" in report.stderr
    gate(*args, env=env)
    if not Path("/dev/nvidiactl").exists():
        (card / "vendor").write_text("0x8086\n")
        gate(*args, "--backend", "auto", env=env)


def test_layers_may_be_off_the_device_when_asked(gate):
    gate("--phases", "placement", "--gpu-layers", 1, fault="off-device")


def test_a_speed_under_its_floor_fails(gate):
    report = gate("--short", "--phases", "speed", "--min-decode", 1e9, status=1)
    assert report.failed == {"speed": ["decode"]}


@pytest.mark.parametrize(
    "args", [("speed", "--min-prefill", 0, "--min-decode", 0), ("needle", "--ctx", 600)]
)
def test_a_phase_that_checked_nothing_does_not_pass(gate, args):
    report = gate("--short", "--phases", *args, status=1)
    assert "it checked nothing" in report.stderr
    assert junit(report, "failure") == ["phase"]


def test_goldens_of_anything_else_are_refused(gate, tiny_model, tmp_path, file):
    def refusal(*args, **options):
        report = gate("--short", *args, status=2, **options)
        assert report.stdout == "" and len(report.stderr.splitlines()) == 1
        assert junit(report, "error") == ["model"]
        return report.stderr

    def edited(name, old, new):
        folder = shutil.copytree(gate.goldens, tmp_path / "edited", dirs_exist_ok=True)
        (folder / name).write_text((folder / name).read_text().replace(old, new, 1))
        return folder

    assert '"weights"' in refusal(model=tiny_model)
    assert '"act" is "int8", and this run\'s "int16"' in refusal("--act", "int16")
    assert '"kld_text"' in refusal("--kld-text", file("Another text. " * 50))
    assert "one chunk needs 512" in refusal("--kld-text", file("Too short."))
    assert "make them with --record" in refusal(goldens=tmp_path / "none")
    for name, old, new, cause in [
        ("manifest.json", '"numerics": "', '"numerics": "9', '"numerics"'),
        ("manifest.json", '"prompts": "', '"prompts": "0', '"prompts"'),
        ("manifest.json", '"goldens_version": 1', '"goldens_version": 2', "found 2"),
        ("goldens.json", '"digest":"', '"digest":"0', "has changed since it was recorded"),
    ]:
        assert cause in refusal(goldens=edited(name, old, new))
    assert "--record --base-logits" in refusal(*INEXACT, fault="none")
    assert "on an exact backend" in refusal(*INEXACT, "--record", fault="none")


def test_recording_adds_to_goldens_and_only_if_all_passes(gate, tmp_path):
    folder = tmp_path / "new"
    gate("--short", "--record", "--phases", "kld", goldens=folder)
    assert "lack 'answers/fact'" in gate("--short", goldens=folder, status=2).stderr
    gate("--short", "--record", "--phases", "answers", goldens=folder)
    recorded = json.loads((folder / "goldens.json").read_text())
    committed = json.loads((gate.goldens / "goldens.json").read_text())
    assert {"kld/chunk 1", "answers/fact"} <= set(recorded)
    assert recorded.items() <= committed.items()
    gate(*MODEL_PHASES, "--record", goldens=folder, fault="narrow-values", status=1)
    assert json.loads((folder / "goldens.json").read_text()) == recorded


def test_an_inexact_backend_is_held_to_limits(gate, tmp_path):
    gate.goldens = shutil.copytree(gate.goldens, tmp_path / "with-logits")
    gate("--short", "--record", "--base-logits", "--phases", "kld")
    report = gate(*INEXACT, fault="reassociated")
    assert report.models[0]["held_to"] == "limits"
    assert "mean KLD" in report.stdout

    strict = ("--max-op-error", 0, "--max-logprob-gap", 0, "--max-p99-kld", 0)
    report = gate(*INEXACT, *strict, "--phases", "ops,answers,kld", fault="reassociated", status=1)
    assert list(report.failed) == ["ops", "answers", "kld"]
    report = gate(*INEXACT, *MODEL_PHASES, fault="narrow-values", status=1)
    assert list(report.failed) == ["attention"]

    with open(gate.goldens / "base.kld", "r+b") as base:
        base.write(b"x")
    assert "base.kld has changed" in gate(*INEXACT, fault="none", status=2).stderr


def test_a_listed_flaky_case_is_rerun_three_times_and_named(gate):
    args = ("--short", "--phases", "needle")
    listed = (*args, "--flaky", "needle/1200 tokens", "--flaky", "needle/typo")
    gate(*INEXACT, *args, fault="nan-once", status=1)
    summary = gate(*INEXACT, *listed, fault="nan-once").stdout
    assert "flaky: 1200 tokens failed" in summary and "passed 3 of 3 reruns" in summary
    assert "no case is named 'needle/typo'" in summary
    assert "passed 0 of 3 reruns" in gate(*INEXACT, *listed, fault="nan", status=1).stdout
    assert "reruns" not in gate(*listed, fault="nan-once", status=1).stdout


def test_a_server_is_checked_through_its_api(isobit, gate, tiny_model, file):
    with Server(isobit, gate.model, "--ctx", 1300, "--api-key", "sesame") as server:
        args = ("--short", "--url", server.url + "/v1/", "--ctx", 1300)
        assert "status 401" in gate(*args, status=2).stderr
        args += ("--api-key-file", file("sesame\r\n"))
        assert "does not allow the phase kld" in gate(*args, "--phases", "kld", status=2).stderr
        report = gate(*args)
        assert list(report.phases) == ["answers", "needle", "invariance", "serving", "speed"]
        assert junit(report, "skipped") == []
        assert all(phase["locked_at"] is None for phase in report.phases.values())
        report = gate(*args, "--ctx", 1000, "--phases", "serving", status=1)
        assert report.failed == {"serving": ["the context boundary"]}
    with Server(isobit, tiny_model) as server:
        report = gate("--short", "--url", server.url, "--phases", "answers,serving", status=1)
        assert list(report.failed) == ["answers", "serving"]


def test_each_row_of_a_table_has_its_own_options_and_goldens(gate, tmp_path, file):
    other = write_model(tmp_path / "a <b> & c|d.gguf", seed=1)
    rows = [
        {"name": "wide <b> & |", "model": str(other), "act": "int16", "phases": ["kld", "speed"]},
        {"name": "plain", "model": str(gate.model)},
    ]

    def run(*args, **options):
        table = file("\ufeff" + json.dumps({"table_version": 1, "models": rows}))
        return gate("--short", "--phases", "kld", *args, table=table, goldens=tmp_path, **options)

    run("--record")
    manifests = [json.loads((tmp_path / row["name"] / "manifest.json").read_text()) for row in rows]
    assert [manifest["act"] for manifest in manifests] == ["int16", "int8"]
    rows[0]["min-prefill"] = 1e9
    report = run(status=1)
    statuses = [[phase["status"] for phase in model["phases"]] for model in report.models]
    assert statuses == [["passed", "failed"], ["passed"]]
    assert r"## wide \<b\> \& \|" in report.stdout and junit(report, "failure") == ["prefill"]

    for change, cause in [
        ({"colour": "red"}, "--colour"),
        ({"repeat": 0}, "row 2: --repeat: expected 1 or more"),
        ({"phases": "kld, sped"}, "there is no phase 'sped'"),
        ({"name": "../up"}, "cannot be a folder's"),
        ({"name": rows[0]["name"]}, "is taken"),
        ({"model": 3}, 'expected a string as "model"'),
    ]:
        rows[1] = {"name": "plain", "model": str(gate.model)} | change
        assert cause in run(status=2).stderr
