"""The graphs meant for an NPU, on a real model: on OpenVINO's CPU device, and on its NPU plugin."""

import json

import pytest

SIZE = ("--ctx", 256, "--chunk", 64, "--threads", 1)
QUESTION = "What is the capital of France?"


@pytest.fixture(params=["CPU", "NPU"])
def device(request, openvino):
    """Its options, and the variable that has the NPU plugin compute on the CPU."""
    return (*openvino, "--device", request.param, *SIZE), {"NPUW_DEVICES": "CPU"}


@pytest.fixture(scope="module")
def divergence(isobit, real_gguf, public_data, tmp_path_factory):
    base = ("--kl-divergence-base", tmp_path_factory.mktemp("base") / "cpu.kld")
    text = ("--file", public_data("text/wiki.test.raw"), "--chunks", 1)
    # On so few tokens, the rounding of int8 activations would decide the share of top tokens.
    isobit(
        "perplexity", real_gguf("Q8_0"), *text, *base, *SIZE, "--backend", "cpu", "--act", "int16"
    )

    def measure(*options, env=None):
        against = (*base, "--kl-divergence", "--json")
        done = isobit("perplexity", real_gguf("Q8_0"), *against, *options, env=env)
        figures = json.loads(done.stdout)
        return figures["kld"]["mean"], figures["same_top"]["value"]

    return measure


def test_8_bit_weights_are_close_to_the_cpu_backend(device, divergence):
    options, env = device
    kld, same_top = divergence(*options, env=env)
    assert kld <= 0.01 and same_top >= 0.95


def test_4_bit_weights_are_not(openvino, divergence):
    kld, same_top = divergence(*SIZE, "--requant", "q4_0", "--backend", "cpu")
    assert kld > 0.01 and same_top < 0.95


def test_run_and_serve_answer_and_a_second_start_compiles_nothing(isobit, serve, real_gguf, device):
    options, env = device
    model = real_gguf("Q8_0")
    done = isobit("run", model, QUESTION, "--temp", 0, "-n", 8, *options, env=env)
    assert "Paris" in done.stdout and "on openvino" in done.stderr

    server = serve(model, *options, env=env)
    assert "compiling" not in "".join(server.log)
    request = {"messages": [{"role": "user", "content": QUESTION}], "temperature": 0}
    for cached in (False, True):
        reply = server.post("/v1/chat/completions", request | {"max_tokens": 8}).json
        assert reply["choices"][0]["message"]["content"] == done.stdout.rstrip("\n")
        assert (reply["usage"]["prompt_tokens_details"]["cached_tokens"] > 0) == cached
