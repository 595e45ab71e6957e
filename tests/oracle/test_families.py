"""Every decoder family against transformers and llama.cpp. `pytest -s` prints the figures."""

import functools
import json
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors.torch
import torch
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from oracle.family_models import CASES, OUR_CASES
from oracle.logits import isobit_logits, log_probabilities, mean_kld, transformers_logits
from oracle.ollama_files import VARIANTS, write_variant
from oracle.test_convert import check_that_llama_cpp_runs, differing_tensors, run
from oracle.tiny_models import auto_class, build_model

TOKENS = np.random.default_rng(0).integers(512, size=301).tolist()
ALL_CASES = CASES | OUR_CASES
MXFP4 = "gpt-oss-mxfp4"


def edit_weights(folder, edit):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    edit(weights)
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})


def edit_config(folder, edit):
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))


def build_mxfp4(packed, plain):
    """gpt-oss with experts in MXFP4 that are large enough to be clamped, and its unpacked twin."""
    blocks = {}

    def unpack(weights):
        for name in [name for name in weights if name.endswith("_proj")]:
            experts, columns, rows = weights[name].shape
            shape = experts, rows, columns // 32
            codes = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            scales = torch.randint(3, shape, dtype=torch.uint8) + (122 if "up" in name else 118)
            blocks[name] = {name + "_blocks": codes, name + "_scales": scales}
            weights[name] = convert_moe_packed_tensors(codes, scales).contiguous()

    def pack(weights):
        for name, parts in blocks.items():
            del weights[name]
            weights.update(parts)

    for folder, edit in (plain, unpack), (packed, pack):
        edit_weights(build_model(folder, CASES["gpt-oss"].config()), edit)
    edit_config(packed, lambda c: c.update(quantization_config={"quant_method": "mxfp4"}))


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")

    @functools.cache
    def build(name):
        if name == MXFP4:
            build_mxfp4(root / name, root / "unpacked")
            return root / name
        return build_model(root / name, ALL_CASES[name].config())

    return build


@pytest.fixture(scope="module")
def logits_of(isobit, tmp_path_factory):
    @functools.cache
    def logits(path):
        return isobit_logits(
            isobit, path, TOKENS, 0, tmp_path_factory.mktemp("logits"), "--act", "int16"
        )

    return logits


@pytest.fixture(scope="module")
def converted(isobit):
    @functools.cache
    def convert(folder, kind="bf16"):
        isobit("convert", folder, folder / f"{kind}.gguf", "--type", kind)
        return folder / f"{kind}.gguf"

    return convert


def kld(folder, config, ours):
    model = auto_class(config).from_pretrained(
        folder, config=config, dtype=torch.float32, attn_implementation="eager"
    )
    return mean_kld(transformers_logits(model, TOKENS, 0), log_probabilities(ours))


@pytest.mark.parametrize("name", ALL_CASES)
def test_matches_transformers(folder_of, converted, logits_of, name):
    case, folder = ALL_CASES[name], folder_of(name)
    ours = logits_of(converted(folder))
    found = kld(folder, case.config(), ours)
    controls = [kld(folder, case.config(**change), ours) for change in case.controls]
    print(f"\n{name}: mean KLD {found:.2g}; of the nearest control {min(controls):.2g}")
    assert found < 1e-6
    assert min(controls) > 1e-5


def test_mxfp4_experts_match_transformers(folder_of, converted, logits_of):
    packed, config = folder_of(MXFP4), CASES["gpt-oss"].config()
    ours = logits_of(converted(packed))
    assert kld(packed.parent / "unpacked", config, ours) < 1e-6
    assert kld(folder_of("gpt-oss"), config, ours) > 1e-5


@pytest.fixture(scope="module")
def theirs(folder_of, llama_cpp):
    driver = Path(__file__).with_name("llama_cpp_convert.py")
    folders = map(folder_of, [*CASES, MXFP4])
    run(sys.executable, "-P", driver, llama_cpp("convert_hf_to_gguf.py"), *folders)
    return lambda name, kind: folder_of(name) / f"{kind}.theirs"


def family_keys(reader):
    prefix = reader.fields["general.architecture"].contents() + "."
    return {key: field.contents() for key, field in reader.fields.items() if key.startswith(prefix)}


@pytest.mark.parametrize("kind", ["bf16", "q8_0"])
@pytest.mark.parametrize("name", [*CASES, MXFP4])
def test_equals_llama_cpps_file(folder_of, converted, logits_of, theirs, llama_cpp, name, kind):
    paths = converted(folder_of(name), kind), theirs(name, kind)
    ours, reference = map(gguf.GGUFReader, paths)
    # We leave out what is the family's default.
    our_keys = {"gpt-oss.rope.scaling.yarn_truncate": False} | family_keys(ours)
    assert our_keys | family_keys(reference) == our_keys
    # PyTorch's exp may be off in the last bit.
    assert [t for t in differing_tensors(ours, reference) if not t.endswith(".ssm_a")] == []
    our_logits, their_logits = map(logits_of, paths)
    assert mean_kld(our_logits, log_probabilities(their_logits)) < 1e-7
    check_that_llama_cpp_runs(llama_cpp, *paths)


@pytest.mark.parametrize("name", VARIANTS)
def test_ollamas_file_gives_the_same_bits(folder_of, converted, logits_of, tmp_path, name):
    usual = converted(folder_of(name), "f32")
    write_variant(usual, tmp_path / "blob", VARIANTS[name])
    assert logits_of(tmp_path / "blob").tobytes() == logits_of(usual).tobytes()


def fuse_experts(weights):
    for layer in range(2):
        prefix = f"model.layers.{layer}.mlp.experts"
        gate, up, down = (
            torch.stack([weights.pop(f"{prefix}.{e}.{part}_proj.weight") for e in range(8)])
            for part in ("gate", "up", "down")
        )
        weights[f"{prefix}.gate_up_proj"] = torch.cat([gate, up], 1)
        weights[f"{prefix}.down_proj"] = down


def drop_the_prefix(weights):
    for name in list(weights):
        weights[name.removeprefix("model.")] = weights.pop(name)


def add_a_draft_block(weights):
    weights["mtp.fc.weight"] = torch.ones(128, 256)


def older_gemma3(config):
    text = config["text_config"]
    del text["layer_types"], text["rope_parameters"], text["rms_norm_eps"]
    text["rope_scaling"] = {"rope_type": "linear", "factor": 8.0}


def older_gemma4(config):
    del config["per_layer_config"]
    config.update(global_head_dim=64, num_global_key_value_heads=1)


@pytest.mark.parametrize(
    "name, edit, change",
    [
        ("qwen3moe", edit_weights, fuse_experts),
        ("qwen3", edit_weights, drop_the_prefix),
        ("qwen35", edit_weights, add_a_draft_block),
        ("qwen35moe", edit_weights, add_a_draft_block),
        ("gemma3", edit_config, older_gemma3),
        ("gemma4-moe", edit_config, older_gemma4),
    ],
)
def test_other_layouts_convert_to_the_same_file(folder_of, converted, tmp_path, name, edit, change):
    other = build_model(tmp_path / name, CASES[name].config())
    edit(other, change)
    assert converted(other).read_bytes() == converted(folder_of(name)).read_bytes()
