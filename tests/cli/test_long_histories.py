"""Histories as long as a context, and the loop shortcuts that make them linear."""

import json
import random

import pytest

from cli.test_templates import JINJA2, TOOLS, call, expected, say, write_model


@pytest.fixture(scope="module")
def render(isobit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories")
    model = write_model(folder / "bare.gguf")

    def render(source, request, status=0):
        (folder / "chat.jinja").write_text(source)
        options = ("--chat-template", folder / "chat.jinja", "--file", "-")
        return isobit("template", model, *options, input=json.dumps(request), status=status)

    return render


def agents_history(turns):
    messages = [say("user", "Go.")]
    for turn in range(turns):
        calls = [call(f"{turn:09}", "weather")]
        messages.append(say("assistant", "", tool_calls=calls, reasoning_content="Hm."))
        messages.append(say("tool", f"R{turn}.", tool_call_id=f"{turn:09}"))
        if turn % 7 == 3:
            messages += [say("assistant", "So."), say("user", "More.")]
    return {"messages": messages, "tools": TOOLS}


# The only published ones that scan the history for each message.
@pytest.mark.parametrize("name", ["google-gemma-4-31B-it", "openai-gpt-oss-120b"])
def test_an_agents_history_renders(render, public_data, name):
    source = public_data(f"chat-templates/{name}.jinja").read_text()
    source = source.replace("strftime_now", "'%s'.format")
    short = agents_history(40)
    assert render(source, short).stdout == expected(JINJA2.from_string(source), short)
    assert "R2999." in render(source, agents_history(3000)).stdout


def test_many_keys_in_arguments_keep_their_order(render):
    arguments = json.dumps({f"k{-key}": key for key in range(60_000)})
    message = say("assistant", "", tool_calls=[{"function": {"name": "f", "arguments": arguments}}])
    source = """{% set all = messages[0].tool_calls[0].function.arguments -%}
        {% for key in all if all[key] == 59_999 %}{{ key }}{% endfor %} {{ all | first }}"""
    assert render(source, {"messages": [message]}).stdout == "k-59999 k0"


def test_long_integers_equal_jinja2s(render):
    numbers = {"a": 10**30 + 1, "b": 10**30 + 1, "c": 10**30, "d": -(2**63) - 1}
    request = {"messages": [say("user", "")], "chat_template_kwargs": numbers}
    source = (
        "{{ a }} {{ [d, a] | tojson }} {{ {'k': a} }} {{ a | int ~ '' }} {{ a is integer }} "
        "{{ a == b }} {{ a == c }} {{ a == 1 }} {{ [a, b, c] | unique | list }} {{ not a }}"
    )
    assert render(source, request).stdout == expected(JINJA2.from_string(source), request)
    assert "past 64 bits" in render("{{ a + 1 }}", request, status=2).stderr


def random_loop(rng):
    """One that may or may not qualify for a shortcut."""
    tests = ["n.a", "not n.a", "not n.b", "x", "x == 2", "x is odd", "x == i", "loop.last", "0"]
    steps = ["{% set n.a = true %}", "{% set n.b = 1 %}", "{% set n.a = x %}", "{{ x }}", ""]
    items = ["xs[i:]", "xs[i:]", "xs[:i]", "xs[4 - i:]", "xs[i::-2]", "xs[1:][i:]", "range(i, 4)"]
    body = rng.choice(steps)
    if rng.random() < 0.3:
        body = f"{{% if {rng.choice(tests)} %}}{body}{{% endif %}}"
    if rng.random() < 0.3:
        body += "{% else %}" + rng.choice(steps)
    otherwise = "{% else %}E" if rng.random() < 0.2 else ""
    return (
        "{% for i in range(6) %}{% set n = namespace(a=false, b=0) %}"
        f"{{% for x in {rng.choice(items)} %}}{{% if {rng.choice(tests)} %}}{body}{{% endif %}}"
        f"{otherwise}{{% endfor %}}{{{{ n.a }}}}{{{{ n.b }}}},{{% endfor %}}\n;"
    )


def test_loop_shortcuts_change_no_output(render):
    rng = random.Random(1)
    source = "".join(random_loop(rng) for _ in range(400))
    request = {"messages": [say("user", "")], "chat_template_kwargs": {"xs": [0, 2, 3, 0, 0]}}
    assert render(source, request).stdout == expected(JINJA2.from_string(source), request)
