"""`isobit template` against jinja2, set up as transformers sets it up."""

import copy
import datetime
import json

import gguf
import jinja2
import pytest
from jinja2.ext import Extension, loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment

from cli.jinja_snippets import REFUSED, RENDERED, VARIABLES, WHITE_SPACE

DATE = "2024-02-09"


class Refusal(Exception):
    pass


class GenerationTag(Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("_run"), [], [], body)

    def _run(self, caller):
        return caller()


def refuse(message):
    raise Refusal(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


JINJA2 = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, loopcontrols]
)
JINJA2.filters["tojson"] = tojson
JINJA2.globals["raise_exception"] = refuse
JINJA2.globals["strftime_now"] = datetime.datetime.fromisoformat(DATE).strftime


def expected(template, request):
    """The prompt that jinja2 gives, or what it raises."""
    try:
        return template.render(
            messages=request["messages"],
            tools=request.get("tools"),
            documents=None,
            add_generation_prompt=request.get("add_generation_prompt", True),
            bos_token="<s>",
            eos_token="</s>",
            **request.get("chat_template_kwargs", {}),
        )
    except Exception as error:
        return error


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(id, name, **arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name, description, required, **properties):
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool(
        "weather",
        'The "météo" of a <city> & more.',
        ["city"],
        city={"type": "string", "description": " Its name. "},
        unit={"type": "string", "enum": ["°C", "°F"], "default": "°C"},
        days={"type": ["integer", "null"], "description": "How many.", "minimum": 1e-05},
    ),
    tool(
        "plot",
        "Draws\nlines.",
        [],
        points={"type": "array", "items": {"type": "number"}, "description": "Heights."},
        labels={"type": "array"},
        style={"type": "object", "properties": {"Bold": {"type": "boolean"}}, "nullable": True},
    ),
]
SYSTEM = say("system", "Be brief.\n")
ASK = say("user", "Weather in 東京?")
WEATHER = call("call00001", "weather", city="東京", days=2)
PLOT = call("call00002", "plot", points=[1.0, 2.5e20], style={"Bold": True, "dash": None})
RESULT = say("tool", '{"°C": 21}', tool_call_id="call00001")
CONVERSATIONS = {
    "one turn": {"messages": [say("user", "hi")]},
    "system, turns, Unicode": {
        "messages": [
            SYSTEM,
            say("user", "\u3000 Straße 🦩𠮷 e\u0301 \"q\" 'r' \\ {{ x }}\r\n\u00a0"),
            say("assistant", "\n مرحبا\t"),
            ASK,
        ]
    },
    "no generation prompt": {
        "messages": [ASK, say("assistant", "Mild.")],
        "add_generation_prompt": False,
    },
    "system twice": {"messages": [SYSTEM, ASK, SYSTEM, ASK]},
    "reasoning": {
        "messages": [
            ASK,
            say("assistant", "<think>\nHm.\n</think>\n\nMild."),
            say("user", "Sure?"),
            say("assistant", "Yes.", reasoning_content="Check.\n", thinking="Check."),
        ],
        "chat_template_kwargs": {"enable_thinking": False, "reasoning_effort": "low"},
    },
    "tools": {
        "messages": [SYSTEM, ASK],
        "tools": TOOLS,
        "chat_template_kwargs": {"enable_thinking": True},
    },
    "a call and its result": {
        "messages": [ASK, say("assistant", "", tool_calls=[WEATHER]), RESULT],
        "tools": TOOLS,
    },
    "two calls": {
        "messages": [
            SYSTEM,
            ASK,
            say("assistant", "Looking.", tool_calls=[WEATHER, PLOT], reasoning_content="Both."),
            RESULT,
            say("tool", "drawn", tool_call_id="call00002", name="plot"),
            say("assistant", "21 °C."),
            say("user", "Thanks."),
        ],
        "tools": TOOLS,
    },
}


def write_model(path, template=None, tool_template=None):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))])
    writer.add_token_scores([0.0] * 259)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL] + [kinds.BYTE] * 256)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    if template:
        variants = {"default": template, "tool_use": tool_template}
        writer.add_chat_template([{"name": k, "template": v} for k, v in variants.items()])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("templates")


@pytest.fixture(scope="module")
def run(isobit, folder):
    bare_model = write_model(folder / "bare.gguf")

    def run(source, request, status=0, model=bare_model, date=DATE):
        (folder / "request.json").write_text(json.dumps(request))
        options = ["--file", folder / "request.json", "--date", date]
        if source is not None:
            (folder / "chat.jinja").write_bytes(source.encode())
            options += ["--chat-template", folder / "chat.jinja"]
        return isobit("template", model, *options, status=status)

    return run


@pytest.fixture(scope="module")
def published(public_data):
    paths = sorted(public_data("chat-templates").glob("*.jinja"))
    assert paths
    sources = {path.stem: path.read_bytes().decode() for path in paths}
    return [(name, source, JINJA2.from_string(source)) for name, source in sources.items()]


def check(run, name, source, request, want):
    if isinstance(want, str):
        assert run(source, request).stdout == want, name
    else:
        done = run(source, request, status=2)
        assert done.stdout == "", name
        assert (str(want) if isinstance(want, Refusal) else "line ") in done.stderr, name


@pytest.mark.parametrize("conversation", CONVERSATIONS)
def test_published_templates_equal_jinja2(run, published, conversation):
    request = CONVERSATIONS[conversation]
    rendered = 0
    for name, source, template in published:
        want = expected(template, request)
        check(run, name, source, request, want)
        rendered += isinstance(want, str)
    assert rendered > len(published) / 2


def test_what_openai_clients_send_equals_the_plain_request(run, published):
    plain = copy.deepcopy(CONVERSATIONS["a call and its result"])
    sent = copy.deepcopy(plain)
    sent["messages"][0]["content"] = [
        {"type": "text", "text": text} for text in ("Weather in ", "東京?")
    ]
    sent["messages"][0]["tool_calls"] = None
    sent["messages"][1] |= {"content": None, "refusal": None}
    function = sent["messages"][1]["tool_calls"][0]["function"]
    function["arguments"] = json.dumps(function["arguments"])
    with_null = copy.deepcopy(plain)
    with_null["messages"][1]["content"] = None
    for name, source, template in published:
        want = expected(template, with_null)
        check(run, name, source, sent, want if isinstance(want, str) else expected(template, plain))


SNIPPET_REQUEST = {"messages": [ASK], "chat_template_kwargs": VARIABLES}


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("source", WHITE_SPACE + RENDERED)
def test_snippet_equals_jinja2(run, source):
    want = expected(JINJA2.from_string(source), SNIPPET_REQUEST)
    assert run(source, SNIPPET_REQUEST).stdout == want


@pytest.mark.parametrize("source", REFUSED)
def test_snippet_fails_as_in_jinja2(run, source):
    try:
        want = expected(JINJA2.from_string(source), SNIPPET_REQUEST)
    except (jinja2.TemplateSyntaxError, SyntaxError) as error:
        want = error
    assert isinstance(want, Exception)
    assert "line 2: " in run("\n" + source, SNIPPET_REQUEST, status=2).stderr


def test_the_models_own_templates(run, folder):
    model = write_model(folder / "own.gguf", "plain{{ eos_token }}", "{{ tools|length }} tools")
    assert run(None, CONVERSATIONS["one turn"], model=model).stdout == "plain</s>"
    assert run(None, CONVERSATIONS["tools"], model=model).stdout == "2 tools"
    assert run("override", CONVERSATIONS["tools"], model=model).stdout == "override"


def test_a_model_without_a_template_says_what_to_do(run):
    assert "--chat-template" in run(None, CONVERSATIONS["one turn"], status=2).stderr


def test_a_date_that_does_not_exist_is_refused(run):
    assert "2023-02-29" in run("x", CONVERSATIONS["one turn"], status=2, date="2023-02-29").stderr
