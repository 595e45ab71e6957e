"""llama-server's routes."""

from concurrent.futures import ThreadPoolExecutor

import gguf
import pytest

from cli.tiny_gguf import BOS, CHATML, IM_END, IM_START, TOKENS, add_vocabulary, add_weights, save
from running_server import Server

GREEDY = {"prompt": "hi", "n_predict": 8, "temperature": 0, "ignore_eos": True}


@pytest.fixture(scope="module")
def server(isobit, tiny_model):
    with Server(isobit, tiny_model, "--ctx", 1024) as running:
        yield running


def complete(server, **fields):
    return server.post("/completion", GREEDY | fields).json


def streamed(server, **fields):
    return server.post("/completions", GREEDY | fields | {"stream": True}).events


def spelling(text):
    """Fields that make the model say this."""
    return {"grammar": f'root ::= "{text}"', "ignore_eos": False, "n_predict": -1}


def test_a_reply_is_runs(server, receipt):
    settings = {"temperature": 1.5, "top_k": 20, "repeat_penalty": 1.5, "seed": 7}
    flags = ["--temp", 1.5, "--top-k", 20, "--repeat-penalty", 1.5, "--seed", 7]
    run = receipt("hi", "--raw", *flags, "--logit-bias", "5=-inf")
    reply = complete(server, **settings, logit_bias=[[5, False]], return_tokens=True, receipt=True)
    assert (reply["content"], reply["tokens"]) == (run["text"], run["tokens"])
    assert reply["receipt"]["receipt_hash"] == run["receipt_hash"]
    assert (reply["tokens_evaluated"], reply["tokens_predicted"]) == (3, 8)
    assert reply["prompt"] == "<s>hi" and reply["stop_type"] == "limit" and not reply["truncated"]
    assert complete(server, **settings | {"seed": 8})["content"] != reply["content"]


def test_a_seed_is_drawn_and_reported(server):
    first, second = (complete(server, temperature=2, seed=-1) for _ in range(2))
    seed = first["generation_settings"]["seed"]
    assert seed != second["generation_settings"]["seed"]
    assert complete(server, temperature=2, seed=seed)["content"] == first["content"]


def test_harmless_and_neutral_fields_change_nothing(server):
    extras = {"cache_prompt": False, "id_slot": 3, "mirostat": 0, "typical_p": 1.0, "lora": []}
    assert complete(server, **extras, stop=None)["content"] == complete(server)["content"]


def test_flags_are_the_defaults(serve, server, tiny_model, file):
    template = file("{{ strftime_now('%Y') }}{% for m in messages %} {{ m.content }}{% endfor %}")
    flags = ["--chat-template", template, "--date", "2001-02-03", "--system", "Be brief."]
    own = serve(tiny_model, *flags, "--temp", 0, "-n", 8, "--ignore-eos")
    assert own.post("/completion", {"prompt": "hi"}).json["content"] == complete(server)["content"]
    assert complete(own, n_predict=3)["tokens_predicted"] == 3
    chat = {"messages": [{"role": "user", "content": "hi"}]}
    assert own.post("/apply-template", chat).json == {"prompt": "2001 Be brief. hi"}
    usual = "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"
    assert server.post("/apply-template", chat).json == {"prompt": usual}


def test_forms_of_prompt(server):
    text = complete(server)["content"]
    for prompt in [BOS, *b"hi"], ["h", ord("i")], [BOS, "hi"]:
        assert complete(server, prompt=prompt)["content"] == text
    assert complete(server, prompt=[*b"hi"])["tokens_evaluated"] == 2
    replies = complete(server, prompt=["other", [BOS, *b"hi"]], n_cmpl=2)
    assert [reply["index"] for reply in replies] == [0, 1, 2, 3]
    assert [reply["content"] == text for reply in replies] == [False, False, True, True]
    one, two = complete(server, temperature=2, seed=1, n_cmpl=2)
    assert one["content"] == complete(server, temperature=2, seed=1)["content"] != two["content"]
    assert complete(server, n_predict=0)["tokens_predicted"] == 0
    only = complete(server, response_fields=["content", "timings/predicted_n", "no/such"])
    assert only == {"content": text, "timings/predicted_n": 8}


def test_chunks_join_to_the_whole_reply(server):
    whole = complete(server, n_probs=3, return_tokens=True)
    *chunks, last = streamed(server, n_probs=3)
    assert last["stop"] and not any(chunk["stop"] for chunk in chunks)
    assert "".join(chunk["content"] for chunk in chunks) == whole["content"]
    assert sum((chunk["tokens"] for chunk in chunks), []) == whole["tokens"]
    scores = sum((chunk.get("completion_probabilities", []) for chunk in chunks), [])
    assert scores == whole["completion_probabilities"]
    assert [entry["top_logprobs"][0]["id"] for entry in scores] == whole["tokens"]


@pytest.mark.parametrize(("limit", "text"), [(-1, "🦩𠮷"), (6, "🦩\ufffd")])
def test_no_chunk_splits_a_character(server, limit, text):
    fields = spelling("🦩𠮷") | {"n_predict": limit}
    assert complete(server, **fields)["content"] == text
    chunks = [chunk["content"] for chunk in streamed(server, **fields)]
    assert [chunk for chunk in chunks if chunk] == list(text)


def test_a_stop_string_that_spans_tokens_is_never_sent(server):
    *chunks, last = streamed(server, **spelling("a EN END b"), stop=["END"])
    assert "".join(chunk["content"] for chunk in chunks) == "a EN "
    assert (last["stop_type"], last["stopping_word"]) == ("word", "END")
    *chunks, last = streamed(server, **spelling("a EN"), stop=["END"])
    assert "".join(chunk["content"] for chunk in chunks) == "a EN" and last["stop_type"] == "eos"


@pytest.mark.parametrize(("fields", "context"), [({}, 1024), ({"num_ctx": 100}, 100)])
def test_the_context_limits_prompt_and_reply(server, fields, context):
    too_long = GREEDY | fields | {"prompt": [1] * (context + 1)}
    error = server.post("/completion", too_long, status=400).json["error"]
    assert error["type"] == "exceed_context_size_error"
    assert (error["n_prompt_tokens"], error["n_ctx"]) == (context + 1, context)
    reply = complete(server, **fields, prompt=[1] * (context - 5), n_predict=10**12)
    assert reply["tokens_predicted"] == 5 and reply["truncated"] and reply["stop_type"] == "limit"


def test_one_seeded_request_has_one_answer(serve, tiny_model):
    prompt = [BOS, *range(250), *range(250)]

    def answer(server):
        reply = complete(server, prompt=prompt, temperature=1, seed=3, n_probs=5, n_predict=20)
        return (reply["content"], reply["completion_probabilities"]), reply["timings"]["cache_n"]

    first, restarted = serve(tiny_model), serve(tiny_model, "--chunk", 37)
    expected, reused = answer(first)
    assert reused == 0
    for _ in range(2):
        again, reused = answer(first)
        assert again == expected and reused >= 384
    complete(restarted, prompt=prompt[:300] + [7] * 9)
    partly_cached, reused = answer(restarted)
    assert partly_cached == expected and 0 < reused <= 300
    with ThreadPoolExecutor(8) as clients:
        assert all(each == expected for each, _ in clients.map(answer, [restarted] * 8))


def test_tokenize_and_detokenize(server):
    def tokens(content, **fields):
        return server.post("/tokenize", {"content": content, **fields}).json["tokens"]

    assert tokens("a<|im_end|>") == [97, IM_END]
    assert tokens("a<|im_end|>", parse_special=False) == [*b"a<|im_end|>"]
    assert tokens("a", add_special=True) == [BOS, 97]
    pieces = [(97, "a"), (0xC3, [0xC3]), (0xA9, [0xA9])]
    assert [(t["id"], t["piece"]) for t in tokens("aé", with_pieces=True)] == pieces
    text = server.post("/detokenize", {"tokens": [IM_START, *"é".encode(), 0xC3]}).json["content"]
    assert text == "<|im_start|>é\ufffd"
    server.post("/detokenize", {"tokens": [260]}, status=400)


def test_infill(serve, server, tmp_path):
    request = GREEDY | {"input_prefix": "a<s>", "input_suffix": "z", "prompt": "b", "receipt": True}
    assert (
        server.post("/infill", request, status=501).json["error"]["type"] == "not_supported_error"
    )
    marks = {"fim_pre": IM_START, "fim_suf": IM_END, "fim_mid": BOS}
    writer = gguf.GGUFWriter(tmp_path / "coder.gguf", "llama")
    add_vocabulary(writer, template=None)
    for name, token in marks.items():
        writer.add_uint32(f"tokenizer.ggml.{name}_token_id", token)
    add_weights(writer, TOKENS, seed=0)
    coder = serve(save(writer, tmp_path / "coder.gguf"))
    ids = coder.post("/infill", request).json["receipt"]["prompt_tokens"]
    assert ids == [BOS, IM_START, *b"a<s>b", IM_END, *b"z", BOS]
    extra = coder.post("/infill", request | {"input_extra": [{"text": "more"}]}).json
    assert bytes(extra["receipt"]["prompt_tokens"][1 : 1 - len(ids)]).endswith(b"\n\nmore")


def test_props_and_metrics(server, receipt):
    props = server.get("/props").json
    assert props["default_generation_settings"]["n_ctx"] == 1024
    assert props["default_generation_settings"]["params"]["top_k"] == 40
    assert (props["total_slots"], props["chat_template"]) == (64, CHATML)
    assert props["fingerprint"] == receipt("hi")["fingerprint"]
    before = server.metrics()
    complete(server, prompt=[200, 201, 202])
    grown = {name: value - before[name] for name, value in server.metrics().items()}
    assert (grown["prompt_tokens_total"], grown["tokens_predicted_total"]) == (3, 8)
    assert grown["jobs_finished_total"] == 1 and grown["tokens_predicted_seconds_total"] > 0
