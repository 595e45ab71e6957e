"""`run --grammar` and `--json-schema`. A random model at a high temperature walks the grammar."""

import json
import re

import jsonschema
import pytest

from cli.tiny_gguf import CHATML, IM_END, write_model

PET = {
    "type": "object",
    "properties": {"kind": {"const": "cat"}, "lives": {"type": "integer", "maximum": 9}},
    "required": ["kind"],
}
SCHEMAS = [
    {"type": "array", "items": {"$ref": "#/$defs/pet"}, "minItems": 1},
    {"type": "object", "oneOf": [PET, {"properties": {"kind": {"enum": ["dog", 1]}}}]},
    {"type": "number", "exclusiveMinimum": -1.25, "maximum": 0.03},
    {"type": "integer", "allOf": [{"multipleOf": 6}, {"minimum": -70}], "exclusiveMaximum": 300},
    {"type": "string", "minLength": 3, "maxLength": 5},
    {"type": "string", "pattern": r'^(?!a)[a-c"\\\n]{2,}(x|yz)?$', "maxLength": 6},
    {
        "type": "object",
        "properties": {"a": {"type": "null"}},
        "patternProperties": {"^[ab]": {"type": ["null", "boolean"]}, "b$": {"const": True}},
        "additionalProperties": {"const": 1},
        "propertyNames": {"pattern": "^[a-c]{1,2}$"},
        "minProperties": 1,
    },
    *({"type": "string", "format": name} for name in ("date", "email", "ipv4", "ipv6", "uuid")),
]
# Without these a random model would seldom close anything.
CLOSERS = [f"--logit-bias={ord(character)}=2" for character in '"]}.@']
RANDOM = ("--temp", 3, "--top-k", 0, "--top-p", 1, "--min-p", 0, "--threads", 1, *CLOSERS)


@pytest.fixture
def run(isobit, tiny_model):
    def made(*args, model=tiny_model):
        return json.loads(isobit("run", model, "hi", "--json", *RANDOM, *args).stdout)

    return made


@pytest.mark.parametrize("items", SCHEMAS)
def test_walks_of_a_schema_are_valid(run, file, items):
    schema = {"type": "array", "items": items, "minItems": 20, "maxItems": 20}
    schema["$defs"] = {"pet": PET}
    made = run("--json-schema", file(json.dumps(schema)), "--seed", 1)
    assert made["finish_reason"] == "stop"
    checker = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    values = json.loads(made["text"])
    checker.validate(values)
    assert len({json.dumps(value) for value in values}) > 3
    assert not checker.is_valid([*values[1:], None])


def test_a_receipt_holds_the_grammar_and_speculation_changes_nothing(run, file):
    grammar = 'root ::= ("ab" [éü] "cd "){12}\n'
    arguments = ("--grammar", file(grammar), "--seed", 1)
    made = run(*arguments)
    assert re.fullmatch("(ab[éü]cd ){12}", made["text"])
    assert made["tokens"][-1] == IM_END
    assert made["sampling"]["grammar"] == dict(gbnf=grammar, after="", opener="", triggers=[])
    assert run(*arguments, "--draft", "none")["receipt_hash"] == made["receipt_hash"]
    assert (
        run("--grammar", file(grammar + "#"), "--seed", 1)["receipt_hash"] != made["receipt_hash"]
    )
    assert run(*arguments, "--raw")["finish_reason"] == "stop"


def test_a_grammar_binds_the_answer_of_a_thinking_model(run, file, tmp_path):
    template = CHATML.replace("assistant\n", "assistant\n<think>\n") + "{# </think> #}"
    model = write_model(tmp_path / "thinks.gguf", template=template)
    made = run("--grammar", file('root ::= "yes"'), "-n", 20, "--seed", 1, model=model)
    assert made["sampling"]["grammar"]["after"] == "</think>"
    assert made["finish_reason"] == "length"
    assert not made["text"].startswith("y")


@pytest.mark.parametrize(
    ("flag", "content", "cause"),
    [
        ("--grammar", "\nroot ::= x", "line 2: rule 'x' is not defined"),
        ("--grammar", "", "the grammar is empty"),
        ("--json-schema", '{"items": {"uniqueItems": true}}', "#/items/uniqueItems"),
        ("--json-schema", "{'type': 'string'}", "is not valid JSON"),
        ("--json-schema", '{"name": "a", "schema": {}}', "not a request's wrapper"),
        (
            "--json-schema",
            '{"type": "object", "required": ["nmae"], "additionalProperties": false}',
            "'nmae' is required, but is not among the properties",
        ),
        ("--json-schema", "false", "matches no text"),
    ],
)
def test_a_bad_file_is_refused_by_name(refused, tiny_model, file, flag, content, cause):
    path = file(content)
    message = refused("run", tiny_model, "hi", flag, path)
    assert str(path) in message
    assert cause in message


def test_the_ways_to_choose_tokens_exclude_each_other(refused, tiny_model, file):
    for other in ("--json-schema", "--force-tokens"):
        arguments = ("--grammar", file('root ::= "a"'), other, file("{}"))
        assert "exclude each other" in refused("run", tiny_model, "hi", *arguments)
