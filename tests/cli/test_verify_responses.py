"""`verify` checks all that a response shows, on every API, and the model's text side."""

import hashlib
import json

import gguf
import pytest

from cli.chat_apis import APIS, user
from cli.scripted_model import TEMPLATE, THINKS_AND_CALLS_TWICE, WEATHER, write_scripted_model
from cli.test_verify import changed, sealed
from cli.tiny_gguf import CHATML, write_model
from running_server import Server

# Names, clocks and what the cache decided, which no receipt can vouch for.
UNCHECKED = {"receipt", "timings", "model", "object", "id", "call_id", "created", "created_at"}
UNCHECKED |= {"prompt_tokens_details", "input_tokens_details", "cache_creation_input_tokens"}
UNCHECKED |= {"completion_tokens_details", "output_tokens_details", "tokens_cached", "id_slot"}
UNCHECKED |= {"total_duration", "load_duration", "prompt_eval_duration", "eval_duration"}
# The request's own fields, and the envelope's.
UNCHECKED |= {"tools", "tool_choice", "parallel_tool_calls", "max_output_tokens", "store", "done"}
UNCHECKED |= {"n_probs", "stream", "truncated", "stop", "index", "status", "type"}

LOGPROBS = {"logprobs": True, "top_logprobs": 2}
RAW = {"prompt": "hé", "seed": 1, "max_tokens": 3, "ignore_eos": True}
RAW_REQUESTS = [
    ("/v1/completions", RAW | {"logprobs": 2, "n": 2}),
    ("/v1/completions", RAW | {"logprobs": 2, "echo": True}),
    ("/v1/completions", RAW | {"logprobs": 1, "echo": True, "prompt": [257, 200, 65]}),
    ("/v1/completions", RAW | {"logprobs": 1, "echo": True, "max_tokens": 0}),
    ("/completion", RAW | {"n_probs": 2, "return_tokens": True}),
    ("/api/generate", {"prompt": "hi", "options": {"seed": 1, "num_predict": 3}} | LOGPROBS),
    ("/v1/responses", {"input": "hi", "seed": 1, "max_output_tokens": 3, "top_logprobs": 1}),
]


@pytest.fixture(scope="module")
def scripted(isobit, tmp_path_factory):
    path = tmp_path_factory.mktemp("scripted") / "model.gguf"
    with Server(isobit, write_scripted_model(path, THINKS_AND_CALLS_TWICE)) as server:
        yield path, server


@pytest.fixture(scope="module")
def tiny(isobit, tiny_model):
    with Server(isobit, tiny_model) as server:
        yield tiny_model, server


@pytest.fixture
def verify(isobit):
    def run(model, shown, *args, status=0):
        text = shown if isinstance(shown, str) else json.dumps(shown)
        return isobit("verify", "-", "--model", model, "-t", 1, *args, input=text, status=status)

    return run


def edits(value, path=()):
    """The path of each shown value (of a long list, the last), with another value for it."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            is_inner_item = isinstance(key, int) and len(value) > 3 and key < len(value) - 1
            if key not in UNCHECKED and not is_inner_item:
                yield from edits(inner, (*path, key))
    elif value is not None:
        step = {str: "x", float: 0.01, int: 1}.get(type(value))
        yield path, not value if step is None else value + step


def replaced(holder, path, value):
    if not path:
        return value
    copy = holder.copy()
    copy[path[0]] = replaced(holder[path[0]], path[1:], value)
    return copy


def assert_every_edit_fails(verify, model, response):
    verify(model, response)
    found = list(edits({key: value for key, value in response.items() if key != "reasoning"}))
    forged = [replaced(response, path, value) for path, value in found]
    verdicts = json.loads(verify(model, forged, "--json", status=1).stdout)["receipts"]
    each = len(verdicts) // len(forged)
    for index, (path, _) in enumerate(found):
        assert not all(own["verified"] for own in verdicts[index * each :][:each]), path


@pytest.mark.parametrize("api", APIS, ids=lambda api: type(api).__name__)
def test_every_edit_to_text_reasoning_calls_or_logprobs_fails(verify, scripted, api):
    model, server = scripted
    body = api.body(user("hi"), 40, {"temperature": 0}, tool=WEATHER, thinks=True)
    body |= {"receipt": True} | ({} if "messages?" in api.path else {"top_logprobs": 1})
    response = server.post(api.path, body | {"stream": False}).json
    answer = api.read(response)
    assert (answer.content, answer.reasoning) == ("Let me look.", "Two cities.")
    assert_every_edit_fails(verify, model, response)

    stream = server.post(api.path, body | {"stream": True}).text
    assert "note" not in verify(model, stream).stdout
    for said in ("Let me", "cities", "Oslo"):
        # Only the last event of the Responses API is a response, so there it is refused instead.
        status = 2 if "responses" in api.path else 1
        verify(model, stream.replace(said, "Rome", 1), status=status)


@pytest.mark.parametrize("path, body", RAW_REQUESTS)
def test_every_edit_to_a_completion_fails(verify, tiny, path, body):
    model, server = tiny
    body = body | {"receipt": True}
    assert_every_edit_fails(verify, model, server.post(path, body | {"stream": False}).json)
    assert "note" not in verify(model, server.post(path, body | {"stream": True}).text).stdout


def test_parts_cannot_be_dropped_moved_or_added(verify, scripted):
    model, server = scripted
    body = APIS[0].body(user("hi"), 40, {"temperature": 0}, tool=WEATHER) | {"receipt": True}
    response = server.post(APIS[0].path, body | {"stream_options": None}).json
    message = response["choices"][0]["message"]
    thought = {"reasoning": message["content"], "reasoning_content": message["content"]}
    for edit, named in [
        ({"content": None}, "text differs from byte 0"),
        ({"reasoning": None, "reasoning_content": None}, "reasoning differs"),
        ({"content": message["reasoning"]} | thought, "text differs"),
        ({"tool_calls": message["tool_calls"][:1]}, "1 tool calls"),
        ({"tool_calls": message["tool_calls"][::-1]}, "tool call 0 differs"),
        ({"refusal": "No."}, "message.refusal is nothing"),
    ]:
        forged = changed(response, "choices.0.message", message | edit)
        assert named in verify(model, forged, status=1).stdout
    verify(model, response | {"choices": response["choices"] * 2}, status=1)
    verify(model, response | {"response": "other"}, status=1)
    # As an SDK saves it.
    verify(model, changed(response, "choices.0.message", message | {"refusal": None}))


def test_a_prefill_a_stop_and_a_schema_verify(verify, scripted):
    model, server = scripted
    for extra in (
        {"messages": [*user("hi"), {"role": "assistant", "content": "So"}]},
        {"messages": [*user("hi"), {"role": "assistant", "content": "<think>Hm"}]},
        {"reasoning_effort": "none"},
        {"stop": ["look"]},
        {"tools": [{"type": "function", "function": WEATHER}], "parallel_tool_calls": False},
        {"tools": [{"type": "function", "function": WEATHER}], "max_tokens": 5},
        {"response_format": {"type": "json_object"}, "max_tokens": 9},
    ):
        body = {"messages": user("hi"), "temperature": 0, "receipt": True, "max_tokens": 40}
        verify(model, server.post(APIS[0].path, body | extra).json)


def test_bare_arguments_are_read_by_their_types(verify, serve, tmp_path):
    values = {"a": "1", "b": "2", "c": "Oslo"}
    parameters = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in values.items())
    call = f"</think><tool_call>\n<function=f>\n{parameters}</function>\n</tool_call>"
    template = TEMPLATE + "{# <parameter= #}"
    model = write_scripted_model(tmp_path / "m.gguf", ["Hm", call], template=template)
    types = {"a": {"type": "string"}, "b": {"type": "integer"}, "c": {"type": "string"}}
    tool = {"name": "f", "parameters": {"type": "object", "properties": types}}
    body = APIS[3].body(user("hi"), 9, {"temperature": 0}, tool=tool)
    response = serve(model).post(APIS[3].path, body | {"receipt": True, "stream": False}).json
    assert APIS[3].read(response).calls[0][2] == values | {"b": 2}
    assert_every_edit_fails(verify, model, response)


def test_a_scored_prompt_is_in_its_digest(verify, tiny):
    model, server = tiny
    body = {"echo": True, "max_tokens": 0, "logprobs": 0, "receipt": True}
    made, other = (server.post("/v1/completions", body | {"prompt": x}).json for x in ("ab", "cd"))
    assert (
        len({hashlib.sha256().hexdigest(), *(x["receipt"]["digest"] for x in (made, other))}) == 3
    )
    forged = sealed(changed(made["receipt"], "prompt_tokens.1", 9))
    assert "scored prompt differ" in verify(model, forged, status=1).stdout


def test_an_edit_to_a_released_response_fails(verify, pytestconfig):
    folder = pytestconfig.rootpath / "tests/released/e8dfd34"
    response = json.loads((folder / "response.json").read_text())
    assert_every_edit_fails(verify, folder / "tiny.gguf", response)


def test_forced_tokens_pass_only_with_forced(verify, receipt, tiny_model, file):
    made = receipt("hi", "--force-tokens", file(str([*b"lie"])))
    assert "--forced accepts" in verify(tiny_model, made, status=1).stdout
    assert "note: the tokens were forced" in verify(tiny_model, made, "--forced").stdout


def with_key(path, key, value):
    reader = gguf.GGUFReader(write_model(path), "r+")
    reader.fields[key].parts[-1][-1] = value
    reader.data.flush()
    return path


def test_the_fingerprint_has_the_template_tokenizer_and_end_tokens(verify, receipt, tmp_path):
    made = receipt("hi", "--raw")
    assert made["fingerprint"]["template"] == hashlib.sha256(CHATML.encode()).hexdigest()
    for model, fields in [
        (write_model(tmp_path / "a.gguf", template=CHATML + " "), ["template"]),
        (with_key(tmp_path / "b.gguf", "tokenizer.ggml.token_type", 4), ["tokenizer"]),
        (
            with_key(tmp_path / "c.gguf", "tokenizer.ggml.eos_token_id", 0),
            ["tokenizer", "end_tokens"],
        ),
    ]:
        other = receipt("hi", "--raw", model=model)["fingerprint"]
        assert [key for key in other if other[key] != made["fingerprint"][key]] == fields
        assert fields[-1].replace("_", " ") in verify(model, made, status=1).stdout


def test_a_template_that_replaced_the_models(verify, serve, receipt, file, tmp_path):
    model = write_scripted_model(tmp_path / "m.gguf", THINKS_AND_CALLS_TWICE, template=CHATML)
    option = ("--chat-template", file(TEMPLATE))
    body = {"messages": user("hi"), "temperature": 0, "receipt": True}
    response = serve(model, *option).post(APIS[0].path, body).json
    fingerprint = response["receipt"]["fingerprint"]
    assert fingerprint == receipt("hi", *option, model=model)["fingerprint"]
    assert fingerprint != receipt("hi", model=model)["fingerprint"]
    assert "note: another template" in verify(model, response["receipt"]).stdout
    assert "give --chat-template" in verify(model, response, status=1).stdout
    assert "note" not in verify(model, response, *option).stdout
    verify(model, response["receipt"], "--chat-template", file(TEMPLATE + " "), status=1)
