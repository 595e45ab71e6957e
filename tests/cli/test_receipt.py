"""Receipts and dumps, recomputed from their definitions in docs/receipts.md."""

import hashlib
import json
import struct

import gguf
import numpy as np

from cli.tiny_gguf import TOKENS, write_model


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def steps(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_receipt_holds_what_the_sampler_read_and_hashes_it(receipt):
    made = receipt("hé", "--temp", 0.7, "--seed", 2**64 - 1, "--logit-bias", "9=-inf")
    assert made["receipt_version"] == 2
    assert made["seed"] == 2**64 - 1
    assert made["sampling"]["temperature"] == 0.7
    assert made["sampling"]["logit_bias"] == {"9": "-inf"}
    assert len(made["row_hashes"]) == len(made["tokens"]) == 8
    rows = b"".join(struct.pack("<Q", int(row, 16)) for row in made["row_hashes"])
    assert made["digest"] == sha256(rows)

    timings, stated = made.pop("timings"), made.pop("receipt_hash")
    text = json.dumps(made, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    assert stated == sha256(text.encode())
    assert min(timings["load_s"], timings["prefill_tps"], timings["decode_tps"]) > 0
    assert timings["drafted"] >= timings["accepted"] >= 0


def test_the_weights_hash_follows_its_definition(receipt, tiny_model):
    reader = gguf.GGUFReader(tiny_model)
    lines = ""
    for key, field in sorted(reader.fields.items()):
        if key == "general.architecture" or key.startswith("llama."):
            value = b"".join(part.tobytes() for part in field.parts[3:])
            lines += f"key {len(key)}:{key} {field.types[-1].value} {sha256(value)}\n"
    for tensor in sorted(reader.tensors, key=lambda tensor: tensor.name):
        shape = "x".join(map(str, tensor.shape))
        lines += f"tensor {len(tensor.name)}:{tensor.name} {tensor.tensor_type.value} {shape} "
        lines += f"{sha256(tensor.data.tobytes())}\n"
    assert receipt("hi")["fingerprint"]["weights"] == sha256(lines.encode())


def test_only_the_function_changes_a_receipt(receipt, tmp_path, file):
    base = receipt("hi")
    schedule = ("--backend", "reference", "--threads", 3, "--chunk", 5, "--ctx", 100)
    assert receipt("hi", *schedule)["receipt_hash"] == base["receipt_hash"]
    for homeless in (
        {"ISOBIT_HOME": str(file(""))},
        dict(ISOBIT_HOME="", XDG_DATA_HOME="", HOME=""),
    ):
        assert receipt("hi", env=homeless)["receipt_hash"] == base["receipt_hash"]
    other_model = write_model(tmp_path / "other.gguf", seed=1)
    for other in (receipt("hi", "--act", "int16"), receipt("hi", model=other_model)):
        assert other["fingerprint"] != base["fingerprint"]
        assert other["digest"] != base["digest"]


def test_a_dump_holds_the_raw_logits_behind_each_token(receipt, tmp_path, file):
    greedy, biased, forced = (tmp_path / "new" / name for name in ("greedy", "biased", "forced"))
    made = receipt("hi", "--dump-logits", greedy)
    rows = [np.fromfile(greedy / f"step_{step}.bin", "<f4") for step in range(8)]
    assert len(steps(greedy)) == 8
    assert {len(row) for row in rows} == {TOKENS}
    assert [row.argmax() for row in rows] == made["tokens"]

    receipt("hi", "--dump-logits", biased, "--logit-bias", f"{made['tokens'][0]}=-inf", "--temp", 2)
    assert steps(biased)["step_0.bin"] == steps(greedy)["step_0.bin"]
    assert steps(biased)["step_1.bin"] != steps(greedy)["step_1.bin"]

    tokens = file(json.dumps(made["tokens"]))
    assert (
        receipt("hi", "--dump-logits", forced, "--force-tokens", tokens)["digest"] == made["digest"]
    )
    assert steps(forced) == steps(greedy)


def test_a_new_dump_replaces_the_old_steps_only_once_it_runs(isobit, refused, tiny_model, tmp_path):
    arguments = ("run", tiny_model, "hi", "--ignore-eos", "--dump-logits", tmp_path)
    kept = {"notes.txt", "step_1.bin.bak", "step_01.bin", "step_x.bin"}
    for name in kept:
        (tmp_path / name).write_text("mine")
    isobit(*arguments, "-n", 5)
    before = steps(tmp_path)
    refused(*arguments, "--ctx", 8)
    assert steps(tmp_path) == before
    assert "replacing an earlier dump of 5 steps" in isobit(*arguments, "-n", 2).stderr
    assert set(steps(tmp_path)) == kept | {"step_0.bin", "step_1.bin"}


def test_a_folder_that_cannot_be_made_is_refused_before_the_model(refused, tmp_path, file):
    cause = refused("run", tmp_path / "absent.gguf", "hi", "--dump-logits", file("") / "dump")
    assert "cannot make the dump folder" in cause


def test_a_folder_that_cannot_be_written_is_refused_before_the_model(refused, tmp_path):
    (tmp_path / "step_0.bin").mkdir()  # stops root too, as permissions would not
    cause = refused("run", tmp_path / "absent.gguf", "hi", "--dump-logits", tmp_path)
    assert "cannot write" in cause


def test_a_failed_write_is_an_error(refused, tiny_model, tmp_path):
    (tmp_path / "step_2.bin").mkdir()
    cause = refused("run", tiny_model, "hi", "--json", "--ignore-eos", "--dump-logits", tmp_path)
    assert "step_2.bin" in cause
