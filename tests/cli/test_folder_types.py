"""FOLDER:TYPE, and a base in its original precision."""

import json

import numpy as np
import pytest

from cli.tiny_folder import folder_files, random_weights, write_folder


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "model")


@pytest.fixture
def measure(isobit, env, file):
    text = ("--file", file("a text of some length, " * 2), "--ctx", 16, "-t", 1, "--json")
    return lambda *args: json.loads(isobit("perplexity", *args, *text, env=env).stdout)


@pytest.mark.parametrize("dtype, name", [(np.float32, "F32"), (np.float16, "F16")])
def test_a_folder_as_the_base_is_in_its_original_precision(measure, tmp_path, dtype, name):
    weights = {key: value.astype(dtype) for key, value in random_weights().items()}
    folder = write_folder(tmp_path / "model", weights=weights)
    measured = measure(folder, "--base-model", folder)
    assert measured["kld"]["mean"] > 1e-6 and measured["base"] == f"{folder}:{name}"
    original = (f"{folder}:{name}", "--base-model", folder)
    assert (
        measure(*original, "--requant", "none")["kld"]["max"]
        == 0
        < measure(*original)["kld"]["max"]
    )
    assert measure(folder, "--base-model", f"{folder}:q8_0")["kld"]["max"] == 0
    written = measure(folder, "--kl-divergence-base", tmp_path / "base.kld")
    assert written["perplexity"] == measured["base_perplexity"]


def test_so_is_a_repository(measure, hub, folder):
    hub.files = folder_files(config={"torch_dtype": "float32"})
    measured = measure("own/repo", "--base-model", "own/repo")
    assert measured["base"] == "own/repo:F32"
    assert measured["kld"] == measure(folder, "--base-model", folder)["kld"]


def test_a_type_goes_wherever_a_model_is_named(
    isobit, refused, receipt, serve, env, listed, folder
):
    name, file = f"{folder}:q4_0", folder.with_name("q4.gguf")
    isobit("convert", folder, file, "--type", "q4_0")
    made = receipt("hi", "--raw", "--draft", f"{folder}:F16", model=name, env=env)
    assert made["receipt_hash"] == receipt("hi", "--raw", model=file)["receipt_hash"]
    isobit("verify", "-", "--model", name, input=json.dumps(made), env=env)
    assert serve(name, env=env).get("/v1/models").json["data"][0]["id"] == "model:Q4_0"
    isobit("convert", name, folder.with_name("out.gguf"), env=env)
    assert "known types" in refused("run", f"{folder}:Q9", "hi", env=env)
    for command in ("show", "check", "rm"):
        isobit(command, name, env=env)
    assert [key for key, origin in listed().items() if origin == "folder"] == [f"{folder}:F16"]
