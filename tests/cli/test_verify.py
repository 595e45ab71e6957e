import copy
import hashlib
import json
import struct

import pytest

from cli.tiny_gguf import IM_END, write_model

SAMPLED = ("--temp", 0.9, "--seed", 5, "--top-k", 50, "--top-p", 0.9, "--min-p", 0.02, "-n", 24)
PENALIZED = ("--repeat-penalty", 1.5, "--frequency-penalty", 0.4, "--presence-penalty", 0.3)
GRAMMAR = 'root ::= [a-f]{6} "!"'


def sealed(receipt):
    """With its hashes made anew, as a forger would."""
    hashes = receipt.get("prompt_row_hashes", []) + receipt["row_hashes"]
    rows = b"".join(struct.pack("<Q", int(row, 16)) for row in hashes)
    fields = {**receipt, "digest": hashlib.sha256(rows).hexdigest()}
    del fields["receipt_hash"]
    fields.pop("timings", None)
    text = json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return {**fields, "receipt_hash": hashlib.sha256(text.encode()).hexdigest()}


def changed(receipt, path, value):
    result = holder = copy.deepcopy(receipt)
    *outer, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in outer:
        holder = holder[key]
    holder[last] = value
    return result


@pytest.fixture
def make(receipt):
    return lambda *args, **options: receipt("hi", "--threads", 1, *args, **options)


@pytest.fixture
def made(make):
    return make(*SAMPLED, *PENALIZED, "--logit-bias", "97=3")


@pytest.fixture
def verify(isobit, tiny_model, file):
    def run(receipt, *args, status=0, model=tiny_model):
        arguments = (file(json.dumps(receipt)), "--model", model, "--threads", 1, *args)
        return isobit("verify", *arguments, status=status).stdout

    return run


def test_a_receipt_verifies_under_any_schedule(verify, made):
    for schedule in ((), ("--backend", "reference"), ("--chunk", 3, "--ctx", 500)):
        assert verify(made, *schedule).endswith(f"receipt_hash {made['receipt_hash']}\n")


def test_the_function_comes_from_the_receipt(verify, make):
    verify(make("--act", "int16", "--kv", "int8,int16", "--requant", "q4_0", "--embd", "f16"))


@pytest.mark.parametrize("position", [0, 11, 23])
def test_a_changed_token_is_found(verify, made, position):
    forged = changed(made, f"tokens.{position}", made["tokens"][position] ^ 1)
    expected = f"FAILED: position {position}: the receipt has token {forged['tokens'][position]} "
    printed = verify(sealed(forged), status=1)
    assert printed.startswith(expected) and f"draw {made['tokens'][position]} " in printed
    assert "receipt_hash is not" in verify(forged, status=1)
    assert json.loads(verify(forged, "--json", status=1))["receipts"][0]["position"] == position


def test_a_reply_of_the_forgers_choosing_has_true_logits_and_still_fails(verify, make, file):
    forced = make("--force-tokens", file(str([*b"lie", IM_END, *b"s"])), "--stop", "i")
    assert "forced" in verify(forced, "--forced")
    assert "position 0" in verify(sealed(changed(forced, "sampling.forced", False)), status=1)
    assert "position 2: the logits" in verify(sealed(changed(forced, "tokens.1", 9)), status=1)


FORGERIES = {
    "seed": (6, "draw"),
    "sampling.temperature": (0.3, "draw"),
    "sampling.top_k": (5, "draw"),
    "sampling.top_p": (0.3, "draw"),
    "sampling.min_p": (0.5, "draw"),
    "sampling.repeat_penalty": (0.5, "draw"),
    "sampling.repeat_last_n": (0, "draw"),
    "sampling.frequency_penalty": (-1.0, "draw"),
    "sampling.presence_penalty": (-1.0, "draw"),
    "sampling.logit_bias": ({}, "draw"),
    "sampling.choice": (1, "draw"),
    "sampling.max_tokens": (20, "position 20: the reply should have ended"),
    "sampling.stop": (["a"], "should have ended"),
    "text": ("forged", "the text differs from byte 0"),
    "finish_reason": ("stop", "finish_reason is stop"),
    "prompt_tokens.4": (1, "position 0: the logits differ"),
    "prompt_tokens.5": (999, "no token 999"),
    "tokens.0": (999, "position 0: the model has no token 999"),
    "row_hashes.7": ("0" * 16, "position 7: the logits differ"),
    "row_hashes": ([], "24 tokens, but 0 row_hashes"),
    "fingerprint.act": ("int16", "position 0: the logits differ"),
    "fingerprint.weights": ("0" * 64, "the model differs"),
}


def test_each_forgery_is_named(verify, made):
    assert sealed(made)["receipt_hash"] == made["receipt_hash"]
    for path, (value, expected) in FORGERIES.items():
        assert expected in verify(sealed(changed(made, path, value)), status=1), path
    assert "digest is not" in verify(changed(made, "digest", "0"), status=1)


def test_only_the_hash_tells_of_a_setting_that_draws_the_same_tokens(verify, make):
    harmless = changed(make(), "sampling.top_k", 39)
    assert (
        verify(harmless, status=1) == "FAILED: receipt_hash is not the hash of the other fields\n"
    )
    verify(sealed(harmless))


def test_another_model_fails_even_under_its_own_fingerprint(verify, make, made, tmp_path):
    other = write_model(tmp_path / "other.gguf", seed=1)
    assert "the model differs" in verify(made, model=other, status=1)
    forged = sealed(changed(made, "fingerprint", make(model=other)["fingerprint"]))
    assert "position 0: the logits differ" in verify(forged, model=other, status=1)


def test_each_ending(isobit, verify, make, tiny_model):
    stopped = make(*SAMPLED, "--logit-bias", "97=4", "--stop", "a")
    ending = ("--seed", 1, "--logit-bias", f"{IM_END}=3", "--threads", 1)
    ended = json.loads(isobit("run", tiny_model, "hi", "--json", *ending).stdout)
    for receipt in (stopped, ended):
        assert receipt["finish_reason"] == "stop"
        assert "note" not in verify(receipt)
        forged = sealed(changed(receipt, "finish_reason", "length"))
        assert "finish_reason is length" in verify(forged, status=1)
    assert "verified: 0 tokens" in verify(make("-n", 0))
    cut = make("--ctx", 26)
    assert "context of 26 tokens" in verify(cut)
    assert "cancelled" in verify(sealed(changed(cut, "finish_reason", "cancelled")))


def test_a_grammar_and_where_it_binds_are_replayed(verify, make, file):
    made = make(*SAMPLED, "-n", 7, "--grammar", file(GRAMMAR))
    assert made["text"].endswith("!")
    verify(made)
    for path, value in [
        ("sampling.grammar", None),
        ("sampling.grammar.gbnf", GRAMMAR.replace("a-f", "a-z")),
        ("sampling.grammar.after", "</think>"),
        ("sampling.grammar.triggers", ["abc"]),
    ]:
        assert "draw" in verify(sealed(changed(made, path, value)), status=1), path


def test_a_receipt_as_other_programs_save_it(isobit, verify, made, tiny_model):
    verify({"model": "any", "choices": [], "receipt": made})
    both = verify({"receipt": [made, sealed(changed(made, "seed", 6))]}, status=1)
    assert both.startswith("receipt 0: verified") and "receipt 1: FAILED" in both
    # jq writes 0.0 as 0.
    plain = sealed(changed(made, "sampling.min_p", 0.0))
    text = "\ufeff" + json.dumps(changed(plain, "sampling.min_p", 0), indent=2, sort_keys=True)
    isobit("verify", "-", "--model", tiny_model, "-t", 1, input=text.replace("\n", "\r\n"))


def test_a_servers_response_verifies(serve, verify, tiny_model):
    request = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 6, "receipt": True}
    response = serve(tiny_model).post("/v1/chat/completions", request | {"n": 2, "seed": 1}).json
    assert verify(response).count("verified") == 2
    response["receipt"][1] = sealed(changed(response["receipt"][1], "sampling.choice", 0))
    assert "receipt 1: FAILED: position" in verify(response, status=1)


def test_the_model_is_found_in_the_store_and_never_downloaded(
    isobit, refused, hub, env, pull, made, tiny_model, file, tmp_path
):
    path = file(json.dumps(made))
    other = write_model(tmp_path / "other.gguf", seed=1)
    hub.files = {"model-Q8_0.gguf": tiny_model.read_bytes()}
    hub.others = {("own/other", "main"): {"model-Q8_0.gguf": other.read_bytes()}}
    pull("own/other")
    hub.tokens.clear()  # one for each request
    assert "no model in the store has the weights" in refused("verify", path, env=env)
    assert "downloads nothing" in refused("verify", path, "--model", "own/repo", env=env)
    assert not hub.tokens
    pull()
    assert "those of own/repo" in isobit("verify", path, "-t", 1, env=env).stderr
    isobit("verify", path, "--model", "own/repo", "-t", 1, env=env)


def test_what_cannot_be_verified_is_refused_by_name(refused, made, tiny_model, file):
    for path, value, cause in [
        ("receipt_version", 3, "receipt_version 3"),
        ("choices", [], "unknown field 'choices'"),
        ("fingerprint.numerics", 99, "numerics version 99"),
        ("fingerprint.inexact_backend", "npu", "'npu'"),
        ("sampling.mirostat", 2, "unknown field 'sampling.mirostat'"),
        ("sampling.top_k", "many", "sampling.top_k: expected a whole number"),
        ("sampling.temperature", -1, "temperature"),
        ("sampling", None, "sampling.temperature is missing"),
        ("seed", 1.8e19, "seed"),
    ]:
        bad = file(json.dumps(changed(made, path, value)))
        assert cause in refused("verify", bad, "--model", tiny_model)
    assert "holds no receipt" in refused("verify", file('{"choices": []}'))
    assert "sets --act int8" in refused("verify", file(json.dumps(made)), "--act", "int16")
