"""What a request or a model's file says is obeyed exactly, or refused by name."""

import json

import gguf
import pytest

from cli import tiny_gguf
from cli.scripted_model import TEMPLATE, write_scripted_model
from cli.tiny_bert import CLASSIFIER, write_bert
from running_server import Server

CHAT = "/v1/chat/completions"
HI = {"role": "user", "content": "hi"}
LONG = 98765432109876543211


@pytest.fixture(scope="module")
def server(isobit, tiny_model, tmp_path_factory):
    template = tmp_path_factory.mktemp("template") / "chat.jinja"
    template.write_text(TEMPLATE)
    with Server(isobit, tiny_model, "--chat-template", template) as running:
        yield running


def ask(server, status=200, **fields):
    body = {"messages": [HI], "max_tokens": 1, "seed": 1, "reasoning_effort": "none"} | fields
    return server.post(CHAT, body, status=status)


def calling(**function):
    call = {"id": "a", "type": "function", "function": {"name": "f"} | function}
    return [HI, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "ok"}]


def tools(**function):
    return [{"type": "function", "function": {"name": "f"} | function}]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": [{"role": "user", "Content": "hi"}]}, "'Content'; did you mean 'content'?"),
        ({"messages": [{"role": "user", "text": "hi"}]}, "no 'content', and its key 'text'"),
        ({"messages": [HI | {"toolCalls": [{}]}]}, "'toolCalls'; did you mean 'tool_calls'?"),
        ({"messages": calling(Arguments="{}")}, "tool_calls[0].function has the unknown key"),
        ({"messages": calling(parameters={"a": 1})}, "no 'arguments', and its key 'parameters'"),
        ({"tools": tools(Parameters={})}, "tools[0].function has the unknown key 'Parameters'"),
        ({"tools": tools(input_schema={})}, "tools[0].function.input_schema is not read"),
        ({"tools": [tools()[0] | {"strict": True}]}, "tools[0].strict is not read"),
        ({"response_format": {"type": "json_object", "Schema": {}}}, "did you mean 'schema'?"),
    ],
)
def test_a_key_that_would_be_dropped_is_refused(server, fields, cause):
    assert cause in ask(server, 400, **fields).json["error"]["message"]


def test_a_clients_own_keys_and_an_empty_message_pass(server):
    own = {"messages": [HI | {"timestamp": "noon", "_id": "7"}, {"role": "user"}]}
    plain = {"messages": [HI, {"role": "user", "content": ""}]}
    assert ask(server, **own).json["choices"] == ask(server, **plain).json["choices"]


def test_a_strict_tool_that_cannot_be_enforced_is_refused(server):
    schema = {"properties": {"tags": {"type": "array", "contains": {"const": 1}}}}
    ask(server, tools=tools(parameters=schema))
    message = ask(server, 400, tools=tools(parameters=schema, strict=True)).json["error"]["message"]
    assert "strict tool 'f': JSON Schema at #/properties/tags/contains" in message


@pytest.mark.parametrize("arguments", [{"id": LONG}, json.dumps({"id": LONG})])
def test_a_long_integer_in_the_history_is_exact(server, arguments):
    body = {"messages": calling(arguments=arguments), "tools": tools(parameters={"const": -LONG})}
    prompt = server.post("/apply-template", body).json["prompt"]
    assert f'{{"id": {LONG}}}' in prompt
    assert f'{{"const": {-LONG}}}' in prompt


@pytest.mark.parametrize(
    "schema",
    [
        {"const": LONG},
        {"type": "integer", "enum": [LONG, LONG + 1], "maximum": LONG},
        {"type": "integer", "exclusiveMinimum": LONG - 1, "maximum": LONG},
        {"type": "integer", "minimum": LONG - 1, "maximum": LONG + 1, "multipleOf": 3},
    ],
)
def test_a_long_integer_in_a_schema_is_exact(server, schema):
    form = {"type": "json_schema", "json_schema": {"schema": schema}}
    reply = ask(server, response_format=form, max_tokens=40).json["choices"][0]["message"]
    assert reply["content"] == str(LONG - LONG % schema.get("multipleOf", 1))


@pytest.mark.parametrize("route", [CHAT, "/v1/messages", "/api/chat"])
def test_a_long_integer_in_a_reply_is_exact(serve, tmp_path, route):
    call = f'</think><tool_call>{{"name": "f", "arguments": {{"id": {LONG}}}}}</tool_call>'
    running = serve(write_scripted_model(tmp_path / "calls.gguf", [call]))
    schema = {"properties": {"id": {"type": "integer"}}}
    is_anthropic = route == "/v1/messages"
    offered = [{"name": "f", "input_schema": schema}] if is_anthropic else tools(parameters=schema)
    body = {"messages": [HI], "tools": offered, "stream": False, "max_tokens": 4}
    reply = running.post(route, body).text
    assert str(LONG) in reply
    assert "<tool_call>" not in reply


def test_a_grammar_past_its_limit_is_always_a_bad_request(server):
    grammar = 'root ::= (("x"{1,999}){1,999}){1,999}'
    fields = {"grammar": grammar, "max_tokens": 200, "logit_bias": {ord("x"): 100}}
    replies = {ask(server, 400, **fields).text for _ in range(2)}
    assert len(replies) == 1
    assert "too ambiguous" in replies.pop()


def copy_without(source, target, left_out):
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(target, "bert")
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture" and field.data:
            writer.add_key_value(name, field.contents(), *field.types)
    for tensor in reader.tensors:
        if tensor.name not in left_out:
            writer.add_tensor(tensor.name, tensor.data)
    return tiny_gguf.save(writer, target)


def test_a_reranker_without_its_pooler_is_refused(isobit, refused, tmp_path):
    (tmp_path / "folder").mkdir()
    whole = tmp_path / "whole.gguf"
    isobit("convert", write_bert(tmp_path / "folder", CLASSIFIER), whole, "--type", "f32")
    copy = copy_without(whole, tmp_path / "copy.gguf", [])
    assert isobit("rerank", copy, "a", "b").stdout == isobit("rerank", whole, "a", "b").stdout

    cut = copy_without(whole, tmp_path / "cut.gguf", ["cls.weight", "cls.bias"])
    message = refused("rerank", cut, "a", "b")
    assert "'cls.weight' is missing" in message
    assert "isobit convert" in message
    cut = copy_without(whole, tmp_path / "unbiased.gguf", ["cls.output.bias"])
    assert "'cls.output.bias' is missing" in refused("rerank", cut, "a", "b")
