"""The cache of packed weights changes no bit, whatever happens to it."""

import json
import resource
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.tiny_gguf import write_model

RUN = ["hi", "--json", "-n", "4", "--temp", "0", "--ignore-eos", "--verbose", "--backend", "cpu"]


def settled(path):
    """A file is cached only once a further write would show in its times."""
    time.sleep(0.03)
    return path


@pytest.fixture
def model(tmp_path):
    return settled(write_model(tmp_path / "model.gguf"))


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def load(isobit, model, cache):
    """Returns the digest, and whether the weights came from the cache."""

    def run(*args, where=cache):
        done = isobit("run", model, *RUN, "--weight-cache", where, *args)
        return json.loads(done.stdout)["digest"], "mapping cached weights" in done.stderr

    return run


def test_ten_requantized_loads_give_one_digest(load, cache):
    places = [cache, "off"]
    loads = [load("--requant", "q4_0_64", "-t", 1 + i % 5, where=places[i % 2]) for i in range(10)]
    assert len({digest for digest, _ in loads}) == 1
    assert [cached for _, cached in loads] == [False, False] + [True, False] * 4
    assert load()[0] != loads[0][0]
    assert len(list(cache.glob("*.data"))) == 2


def test_options_are_in_the_fingerprint_and_logged_once(isobit, refused, model):
    done = isobit("run", model, *RUN, "--requant", "q4_0", "--embd", "q8_0_c", "--kv", "int16,int8")
    expected = {"requant": "q4_0", "embd": "q8_0_c", "kv": "int16,int8"}
    assert expected.items() <= json.loads(done.stdout)["fingerprint"].items()
    assert done.stderr.count("--requant q4_0 --embd q8_0_c --kv int16,int8") == 1
    for option, known in [("--requant", "q4_0_128"), ("--embd", "f16"), ("--kv", "int16")]:
        assert known in refused("run", model, "hi", option, "q9")


def test_a_truncated_cache_and_a_replaced_model_recover(load, model, cache):
    digest, _ = load()
    (data,) = cache.glob("*.data")
    data.write_bytes(data.read_bytes()[:-1])
    assert [load(), load()] == [(digest, False), (digest, True)]

    shutil.copyfile(write_model(model.with_name("other.gguf"), seed=1), model)
    replaced, cached = load(where=settled(cache))
    assert replaced != digest
    assert not cached
    assert load(where="off")[0] == replaced
    assert not data.exists()


def suffixes(cache):
    return sorted(path.suffix for path in cache.iterdir())


def test_a_killed_writer_recovers(isobit, load, model, cache):
    digest, _ = load(where="off")
    command = [isobit.path, "run", model, *RUN, "--weight-cache", cache]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen(command, env=isobit.env, **quiet) as writer:
        while writer.poll() is None and not any(cache.glob("*")):
            pass
        writer.kill()
    assert [load()[0], load()] == [digest, (digest, True)]

    # Where that kill landed is chance, so these are the states that one can leave.
    for left in (".partial", ".data"):
        (data,) = cache.glob("*.data")
        data.with_suffix(".index").unlink()
        data.rename(data.with_suffix(left)).write_bytes(b"half")
        assert [load(), load()] == [(digest, False), (digest, True)]
        assert suffixes(cache) == [".data", ".index"]


def test_a_full_disk_leaves_nothing_and_still_answers(isobit, load, model, cache):
    done = subprocess.run(
        [isobit.path, "run", model, *RUN, "--weight-cache", cache],
        env=isobit.env,
        input=b"",
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert b"were not cached" in done.stderr
    assert suffixes(cache) == []
    assert load() == (json.loads(done.stdout)["digest"], False)


def test_processes_at_once_agree(load, cache):
    with ThreadPoolExecutor(6) as pool:
        digests = {digest for digest, _ in pool.map(lambda _: load(), range(12))}
    assert digests == {load(where="off")[0]}
    load()
    assert load()[1]


def test_the_environment_moves_it_and_a_cap_limits_it(isobit, load, model, cache):
    load("--weight-cache-size", 0)
    assert not cache.exists()
    isobit("run", model, *RUN, env={"ISOBIT_WEIGHT_CACHE": str(cache)})
    assert load()[1]
