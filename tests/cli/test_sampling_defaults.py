"""Where a setting comes from when a request or a command leaves it out."""

import gguf
import pytest

from cli.chat_apis import Ollama, ask, each_api, user
from cli.ollama_store import add_to_ollama
from cli.tiny_gguf import CHATML, TOKENS, add_vocabulary, add_weights, save
from running_server import Server

NAMES = "temperature", "top_k", "top_p", "min_p"


def write_with_keys(path, **keys):
    writer = gguf.GGUFWriter(path, "llama")
    add_vocabulary(writer, CHATML)
    add_weights(writer, TOKENS, 0)
    for name, value in keys.items():
        add = writer.add_int32 if isinstance(value, int) else writer.add_float32
        add(f"general.sampling.{name}", value)
    return save(writer, path)


def settings(receipt):
    return pytest.approx([receipt["sampling"][name] for name in NAMES])


def served(server, **fields):
    body = {"prompt": "Once", "max_tokens": 1, "receipt": True} | fields
    return settings(server.post("/v1/completions", body).json["receipt"])


@pytest.fixture(scope="module")
def server(isobit, tiny_model):
    with Server(isobit, tiny_model) as running:
        yield running


def test_a_files_keys_are_its_defaults_below_the_flags(serve, receipt, tmp_path):
    keys = {"temp": 1, "top_k": 64, "penalty_repeat": 1.25, "penalty_last_n": 100_000}
    model = write_with_keys(tmp_path / "m.gguf", **keys, mirostat=2)
    server = serve(model)
    shown = server.post("/completion", {"prompt": "Once", "n_predict": 1}).json
    names = "temperature", "top_k", "repeat_penalty", "repeat_last_n"
    assert [shown["generation_settings"][name] for name in names] == list(keys.values())
    assert "general.sampling.mirostat" in "".join(server.log)
    assert served(server) == [1, 64, 0.95, 0.05]
    assert served(server, temperature=2) == [2, 64, 1, 0]
    assert served(server, options={"temperature": 2}) == [2, 64, 1, 0]
    assert settings(receipt("hi", "--temp", 3, model=model)) == [3, 64, 0.95, 0.05]


def test_a_bad_key_is_named_and_a_flag_replaces_it(refused, receipt, tmp_path):
    model = write_with_keys(tmp_path / "m.gguf", top_p=5.0, top_k=-1)
    assert "general.sampling.top_p" in refused("run", model, "hi")
    assert settings(receipt("hi", "--top-p", 0.5, model=model)) == [0, 0, 0.5, 0.05]


def test_a_thousand_draws_are_not_cut(server):
    def distinct(**fields):
        body = {"prompt": "Once", "max_tokens": 1, "n": 1000, "seed": 1, "logprobs": 0} | fields
        choices = server.post("/v1/completions", body).json["choices"]
        return len({choice["logprobs"]["token_logprobs"][0] for choice in choices})

    assert distinct(temperature=1, top_p=1) > 150
    assert distinct(temperature=1, top_k=40) <= 40


@each_api
def test_only_ollamas_clients_expect_cuts(server, api):
    def used(sampling):
        return settings(ask(server, api, user("hi"), limit=1, sampling=sampling).last["receipt"])

    top_k, top_p, min_p = (40, 0.95, 0.05) if isinstance(api, Ollama) else (0, 1, 0)
    assert used({"seed": 1, "temperature": 1}) == [1, top_k, top_p, min_p]
    assert used({"seed": 1, "top_p": 0.5}) == [0.8, top_k, 0.5, min_p]
    assert used({"seed": 1}) == [0.8, 40, 0.95, 0.05]


def test_the_operators_cut_stays_even_at_its_usual_value(serve, tiny_model):
    assert served(serve(tiny_model, "--top-k", 40), temperature=1) == [1, 40, 1, 0]


def test_what_ollama_stored_wins_over_the_file(serve, tmp_path):
    model = write_with_keys(tmp_path / "m.gguf", top_k=64, min_p=0.25)
    add_to_ollama(tmp_path, {"model": model.read_bytes(), "params": b'{"top_k": 20}'})
    server = serve(env={"OLLAMA_MODELS": str(tmp_path)})
    assert served(server, model="tiny", temperature=1) == [1, 20, 1, 0.25]
