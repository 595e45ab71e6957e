"""Split models, as the gguf package writes them."""

import shutil
import time

import gguf
import pytest

from cli.tiny_gguf import write_model


def write_shards(folder, shard_tensors=8, **options):
    folder.mkdir(exist_ok=True)
    write_model(folder / "m.gguf", shard_tensors=shard_tensors, **options)
    return sorted(folder.iterdir())


@pytest.fixture
def shards(tmp_path):
    return write_shards(tmp_path / "split")


@pytest.fixture
def result(receipt):
    def run(model):
        done = receipt("hi", model=model)
        return done["digest"], done["fingerprint"]["weights"]

    return run


def test_any_shard_gives_the_whole_files_logits_and_hash(result, tiny_model, shards, tmp_path):
    whole = result(tiny_model)
    time.sleep(0.05)  # a file that was only just written is not remembered
    assert [result(shard) for shard in shards] == [whole] * 3

    shutil.copy(write_shards(tmp_path / "other", seed=1)[2], shards[2])
    digest, weights = result(shards[0])
    assert digest != whole[0] and weights != whole[1]


def test_names_the_shard_at_fault(refused, shards, tmp_path):
    first, second, third = shards
    whole = second.read_bytes()
    uneven = write_shards(tmp_path / "uneven", shard_tensors=10)
    vocabulary = write_model(tmp_path / "vocabulary.gguf", weights=False)
    for content, message in [
        (whole[:-40], "the file is truncated"),
        (b"<html>", "an HTML page"),
        (vocabulary.read_bytes(), "expected shard 2 of 3, found a whole model"),
        (first.read_bytes(), "appears twice"),
        (third.read_bytes(), "expected shard 2 of 3, found shard 3 of 3"),
    ]:
        second.write_bytes(content)
        error = refused("run", first, "hi")
        assert f"shard 2 of 3: {second}: " in error and message in error
    second.unlink()
    assert f"shard 2 of 3: cannot open {second}: No such file" in refused("run", third, "hi")

    second.write_bytes(whole)
    shutil.copy(uneven[2], third)
    assert "expected 21 tensors in the 3 shards, found 17" in refused("run", first, "hi")
    gguf.GGUFReader(third, "r+").fields["split.tensors.count"].parts[-1][0] = 30
    assert "a model of 21 tensors, found one of 30" in refused("run", first, "hi")
    renamed = second.rename(tmp_path / "model.gguf")
    assert "its name to end in '-00002-of-00003.gguf'" in refused("run", renamed, "hi")
