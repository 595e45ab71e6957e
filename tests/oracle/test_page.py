"""The chat page, in Chromium, against a server of a tiny model whose replies a grammar dictates."""

import json
import math
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from cli.tiny_gguf import CHATML, write_model
from running_server import Server

MARKDOWN = """# Title
Some **bold *nested***, ~~gone~~, `a*b*c` and snake_case_name. 🦩

1. one
   - inner
2. two

| name | n |
|---|--:|
| a | 1 |

> quoted

```c
if (a < b) *p = *q;
```
[https://example.invalid](https://example.invalid/a_(b)) and http://example.invalid/bare."""

HTML = """<script>document.title = "taken"</script>
<img src="/elsewhere" onerror="document.title = 'taken'">
<style>body { display: none }</style> &lt;
[bad](javascript:document.title='taken') [worse](data:text/html,x) [near](/health)
![picture](http://example.invalid/a.png)

| <iframe src="/elsewhere"></iframe> |
|---|"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if not path:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def server(isobit, tiny_model):
    with Server(isobit, tiny_model) as running:
        yield running


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("page") / "tiny.gguf")


class ChatPage:
    def __init__(self, page, server):
        self.page, self.url = page, server.url
        self.requests, self.problems, self.bodies, self.extra = [], [], [], {}
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.problems.append(error.message))
        page.on("console", lambda message: self.note(message.text))
        page.route("**/*", self.forward)
        page.goto(self.url)

    def note(self, text):
        if not text.startswith("Failed to load resource"):
            self.problems.append(text)

    def forward(self, route):
        if not route.request.url.startswith(self.url + "/"):
            return route.abort()
        if route.request.method != "POST":
            return route.continue_()
        self.bodies.append(route.request.post_data_json)
        return route.continue_(post_data=json.dumps(self.bodies[-1] | self.extra))

    def set(self, **settings):
        if not self.page.locator("#settings").is_visible():
            self.page.click("#show-settings")
        for name, value in settings.items():
            self.page.fill(f"[name={name}]", str(value))
            self.page.locator(f"[name={name}]").blur()

    def send(self, text, reply=None):
        self.page.select_option("#model", index=0)
        if reply:
            self.extra = {"grammar": f"root ::= {json.dumps(reply, ensure_ascii=False)}"}
        self.page.fill("#prompt", text)
        self.page.press("#prompt", "Enter")
        return self.page.locator("article").last

    def ask(self, text, reply=None):
        article = self.send(text, reply)
        expect(article.locator(".facts")).to_contain_text("digest", timeout=60_000)
        return article


@pytest.fixture
def visit(browser):
    """Opens the page, which must make no error and no request to another origin."""
    chats = []

    def open_page(server, **options):
        chats.append(ChatPage(browser.new_page(**options), server))
        return chats[-1]

    yield open_page
    for chat in chats:
        chat.page.close()
        assert chat.problems == []
        assert [url for url in chat.requests if not url.startswith(chat.url + "/")] == []


def test_markdown_is_rendered(visit, server):
    answer = visit(server).ask("hi", MARKDOWN).locator(".answer")
    for selector, texts in {
        "h1": ["Title"],
        "strong > em": ["nested"],
        "em": ["nested"],
        "del": ["gone"],
        "p > code": ["a*b*c"],
        "ol > li > ul > li": ["inner"],
        "ol > li > p": ["one", "two"],
        "th, td": ["name", "n", "a", "1"],
        "blockquote": ["quoted"],
        "pre": ["if (a < b) *p = *q;"],
    }.items():
        assert answer.locator(selector).all_text_contents() == texts, selector
    links = [link.get_attribute("href") for link in answer.locator("a").all()]
    assert links == ["https://example.invalid/a_(b)", "http://example.invalid/bare"]


def test_html_stays_text_in_every_view(visit, server):
    chat = visit(server)
    article = chat.ask(HTML, HTML)
    page = chat.page
    assert HTML.split("\n[bad]")[0] in article.locator(".answer").text_content()
    assert article.locator(".tokens").text_content() == HTML
    assert page.locator(".user").text_content() == HTML
    assert page.locator("#chat :is(script, img, style, iframe)").count() == 0
    assert article.locator("a").all_text_contents() == ["picture"]
    assert page.title() == "isobit"
    assert not any("elsewhere" in url for url in chat.requests)


def test_the_policy_stops_what_the_page_never_does(visit, server):
    chat = visit(server)
    assert "TrustedHTML" in chat.page.evaluate(
        "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } }"
    )
    chat.page.evaluate("() => { new Image().src = '/health' }")
    chat.page.wait_for_timeout(300)
    assert any("img-src" in problem for problem in chat.problems)
    chat.problems.clear()


def test_settings_are_sent_and_kept_and_the_digest_is_the_servers(visit, server):
    chat = visit(server)
    chat.set(system="Be brief", temperature=0.5, seed=2**53 + 1, max_tokens=5)
    chat.page.reload()
    facts = chat.ask("one").locator(".facts").text_content()
    body = chat.bodies[0]
    assert (body["temperature"], body["seed"], body["max_tokens"]) == (0.5, 2**53 + 1, 5)
    assert body["messages"][0] == {"role": "system", "content": "Be brief"}
    reply = server.post("/v1/chat/completions", body | {"stream": False}).json
    assert reply["receipt"]["digest"] in facts
    assert re.search(r"5 tokens · [\d.]+ tokens/s", facts)

    chat.ask("two")
    sent = [message["content"] for message in chat.bodies[1]["messages"]]
    assert sent == ["Be brief", "one", reply["choices"][0]["message"]["content"], "two"]
    chat.page.click("#clear")
    chat.ask("three")
    assert len(chat.bodies[2]["messages"]) == 2


def test_tokens_are_coloured_and_show_their_alternatives(visit, server):
    chat = visit(server)
    article = chat.ask("hi", "a🦩")
    token = article.locator(".tokens span").first
    expect(token).to_be_hidden()
    chat.page.click("#colour")
    assert article.locator(".tokens").inner_text() == "a🦩"
    reply = server.post("/v1/chat/completions", chat.bodies[0] | chat.extra | {"stream": False})
    first = reply.json["choices"][0]["logprobs"]["content"][0]
    shade = float(token.evaluate("span => span.style.getPropertyValue('--p')"))
    assert shade == pytest.approx(math.exp(first["logprob"]), abs=1e-3)
    token.hover()
    expect(chat.page.locator("#alternatives .chosen")).to_contain_text('"a"')
    assert chat.page.locator("#alternatives tr").count() in (5, 6)


def test_text_streams_and_stop_keeps_it(visit, server):
    chat = visit(server)
    chat.extra = {"grammar": 'root ::= "word "{6000}'}
    article = chat.send("hi")
    expect(article.locator(".answer")).to_contain_text("word word")
    chat.page.click("#stop")
    expect(article.locator(".facts")).to_contain_text("stopped")
    chat.ask("more", "ok")
    assert chat.bodies[1]["messages"][1]["content"].startswith("word word")


def test_reasoning_is_folded_away(visit, serve, tmp_path):
    template = CHATML.replace("assistant\n{% endif", "assistant\n<think>{% endif")
    chat = visit(serve(write_model(tmp_path / "thinks.gguf", template=template)))
    chat.set(max_tokens=3)
    chat.extra = {"logit_bias": {"97": 100}}
    article = chat.ask("hi")
    expect(article.locator("details div")).to_be_hidden()
    article.locator("summary").click()
    assert article.locator("details div").inner_text() == "aaa"
    assert article.locator(".answer").inner_text() == ""


def test_errors_are_shown_and_the_message_is_kept(visit, serve, tiny_model):
    chat = visit(serve(tiny_model, "--api-key", "secret", "--ctx", 64))
    error = chat.page.locator("#error")
    expect(error).to_contain_text("key")
    chat.set(key="secret")
    expect(error).to_be_hidden()
    chat.send("x" * 100)
    expect(error).to_contain_text("64")
    expect(chat.page.locator("#prompt")).to_have_value("x" * 100)
    assert chat.page.locator("#chat > *").count() == 0
    assert "secret" not in chat.page.evaluate("() => JSON.stringify(localStorage)")


def test_it_fits_a_phone_in_the_dark(visit, server):
    chat = visit(server, viewport={"width": 360, "height": 640}, color_scheme="dark")
    chat.ask("y" * 90, f"```\n{'x' * 90}\n```\n{'z' * 90}")
    for selector in ("html", "main"):
        assert chat.page.locator(selector).evaluate("node => node.scrollWidth") <= 360
    expect(chat.page.locator("#send")).to_be_in_viewport()
    expect(chat.page.locator("body")).to_have_css("background-color", "rgb(20, 23, 27)")
