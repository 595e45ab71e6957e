"""The OpenVINO backend, as the program shows it. tests/openvino checks what it computes."""

import json
import re
import shutil
import time

import numpy as np

from cli.tiny_bert import write_bert
from cli.tiny_gguf import write_model

SMALL = ("--ctx", 128, "--chunk", 1, "--threads", 1)


def test_it_is_listed_but_never_chosen(isobit, openvino, tiny_model):
    assert re.search(r"^openvino +CPU .*not exact$", isobit("devices").stdout, re.M)
    assert "openvino" not in isobit("run", tiny_model, "hi", "-n", 1).stderr


def test_its_receipts_say_that_they_cannot_be_verified(
    isobit, openvino, receipt, refused, tiny_model, file
):
    inexact, exact = receipt("hi", *openvino, *SMALL), receipt("hi")
    assert inexact["fingerprint"]["inexact_backend"] == "openvino"
    assert re.fullmatch(r"CPU, .*, OpenVINO [\d.]+", inexact["fingerprint"]["inexact_device"])
    assert "inexact_backend" not in exact["fingerprint"]
    model = ("--model", tiny_model)
    assert "made on 'openvino'" in refused("verify", file(json.dumps(inexact)), *model)
    assert "not exact" in refused("verify", file(json.dumps(exact)), *model, *openvino, *SMALL[2:])
    isobit("verify", file(json.dumps(exact)), *model)


def test_a_missing_device_is_an_error(isobit, openvino, refused, tiny_model):
    present = isobit("devices").stdout
    for device in ("NPU", "GPU", "AUTO", "cpu"):
        if not re.search(f"^openvino +{device}", present, re.M):
            line = refused("run", tiny_model, "hi", "--backend", "openvino", "--device", device)
            assert re.search(rf"no device '{device}' \(usable: .*CPU\)", line)


def test_a_draft_model_is_refused(openvino, refused, tiny_model):
    assert "--draft" in refused("run", tiny_model, "hi", *openvino, "--draft", tiny_model)


def test_a_missing_or_wrong_library_is_named(
    isobit, openvino, refused, tiny_model, compile_library, tmp_path
):
    env = {"ISOBIT_OPENVINO_LIBS": str(tmp_path)}
    line = refused("run", tiny_model, "hi", *openvino, env=env)
    assert re.search(rf"libopenvino\.so\.\d+ is not in {tmp_path}", line)
    listed = isobit("devices", env=env)
    assert "openvino" not in listed.stdout and "is not in" in listed.stderr

    source = """struct Version { const char *build, *description; };
        struct Version get_openvino_version() { return (struct Version){"2025.4.0-1-abc", ""}; }"""
    compile_library(source, "libopenvino.so.2540")
    line = refused("run", tiny_model, "hi", *openvino, env=env)
    assert re.search(r"built for OpenVINO 20\d\d\.\d+\.\d+, but .*2540 is 2025\.4\.0$", line)


def test_compiled_graphs_are_cached_by_every_option(isobit, openvino, tmp_path):
    model, cache = write_model(tmp_path / "model.gguf"), tmp_path / "cache"

    def run(*args, env=None):
        options = (*openvino, *SMALL, "--weight-cache", cache, "--json", "--verbose", *args)
        done = isobit("run", model, "a", "--raw", "-n", 2, "--seed", 1, *options, env=env)
        assert ("compiling the" in done.stderr) != ("importing the cached" in done.stderr)
        return "compiling the" in done.stderr, json.loads(done.stdout)["digest"]

    time.sleep(0.05)  # nothing is cached from a file whose next change might not show
    compiled, digest = run()
    assert compiled and run() == (False, digest)
    (entry,) = cache.glob("*.data")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert run() == (True, digest)

    for changed in (("--ctx", 256), ("--requant", "q4_0"), ("--embd", "f16")):
        assert run(*changed)[0], changed
    stand_in = {"NPUW_DEVICES": "CPU"}
    for compiles in (True, False):
        assert run("--device", "NPU", env=stand_in) == (compiles, digest)
    assert run("--device", "NPU", env=stand_in | {"NPUW_FOLD": "YES"})[0]
    assert run() == (False, digest)
    write_model(model, seed=1)
    assert run()[1] != digest


def test_a_server_reports_its_context_and_refuses_more(openvino, serve, tiny_model):
    server = serve(tiny_model, *openvino, "--chunk", 16)
    assert "context 4096" in "".join(server.log)
    assert server.get("/props").json["default_generation_settings"]["n_ctx"] == 4096
    refusal = server.post("/v1/completions", {"prompt": [1] * 4097}, status=400)
    assert "4097" in refusal.text and "4096" in refusal.text
    assert server.metrics()["n_decode_total"] == 0
    server.post("/v1/completions", {"prompt": [1] * 20, "max_tokens": 2})
    assert server.metrics()["n_decode_total"] > 0


def test_nothing_is_read_past_a_matrix_of_odd_height(isobit, openvino, tiny_model, compile_library):
    # Each aligned allocation ends at a page that cannot be read.
    source = """#include <sys/mman.h>
        void __libc_free(void*);
        static char pool[1 << 30] __attribute__((aligned(4096)));
        static _Atomic size_t used;
        int posix_memalign(void** out, size_t alignment, size_t size) {
          size = (size + alignment - 1) & -alignment;
          size_t pages = (size + 4095) & -4096;
          char* end = pool + (used += pages + 4096) - 4096;
          *out = end - size;
          return mprotect(end, 4096, PROT_NONE);
        }
        void free(void* p) { if ((size_t)((char*)p - pool) >= sizeof pool) __libc_free(p); }"""
    env = {"LD_PRELOAD": compile_library(source, "guard.so")}
    options = (*openvino, "--ctx", 128, "--chunk", 16, "--threads", 1, "--temp", 0)
    command = ("run", tiny_model, "a" * 20, "--raw", "-n", 2, *options)
    assert isobit(*command, env=env).stdout == isobit(*command).stdout


def test_an_encoder_is_close_to_the_cpu(isobit, openvino, tmp_path):
    model = write_bert(tmp_path)

    def embed(*args):
        done = isobit("embed", model, "a b a", "b", *args)
        return np.array([item["embedding"] for item in json.loads(done.stdout)])

    expected, actual = embed("--act", "int16"), embed(*openvino)
    assert abs(actual - expected).max() < 0.005 < abs(actual - expected[::-1]).max()


def test_the_gate_judges_it_by_limits(openvino, gate, tmp_path):
    gate.goldens = shutil.copytree(gate.goldens, tmp_path / "with-logits")
    gate("--short", "--record", "--base-logits", "--phases", "kld")
    kld = ("--short", *openvino, "--ctx", 512, "--phases", "placement,kld")
    report = gate(*kld)
    assert report.models[0]["held_to"] == "limits" and "mean KLD" in report.stdout
    assert list(gate(*kld, "--max-mean-kld", 0, status=1).failed) == ["kld"]
