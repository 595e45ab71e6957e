"""The sweep's rows for the servers. Each times its requests, from first to last."""

import json
from collections.abc import Callable, Iterator

from grammar_cost import PERSON, PROMPT
from sweep_setup import STREAMS, Json, Row, Server, Setup

CHAT = "/v1/chat/completions"
PEOPLE = {"type": "array", "items": {"type": "object", **PERSON}, "minItems": 50}
NO_CUTS = {"temperature": 0.8, "top_k": 0, "top_p": 1, "min_p": 0}
USUAL_CUTS = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
SAMPLERS: dict[str, Json] = {
    "greedy": {"temperature": 0, "top_k": 1},
    "the defaults": USUAL_CUTS,
    "temperature alone": NO_CUTS,
    "top-p alone": {**NO_CUTS, "top_p": 0.9},
    "min-p alone": {**NO_CUTS, "min_p": 0.05},
    "top-k 2,000": {**USUAL_CUTS, "top_k": 2000},
    "min-p and XTC": {**NO_CUTS, "min_p": 0.05, "xtc_probability": 0.5},
    "top-n-sigma alone": {**NO_CUTS, "top_n_sigma": 1},
    "typical alone": {**NO_CUTS, "typical_p": 0.9},
    "penalties": {**USUAL_CUTS, "repeat_penalty": 1.1, "frequency_penalty": 0.2},
    "DRY": {**USUAL_CUTS, "dry_multiplier": 0.8},
    "5 logprobs": {**USUAL_CUTS, "n_probs": 5},
}


def lasting(tokens: int, turn: int) -> Json:
    return {"max_tokens": tokens, "ignore_eos": True, "seed": turn}


def from_user(text: str) -> Json:
    return {"role": "user", "content": text}


def tools(count: int, turn: int) -> list[Json]:
    """Their names are new in each round, so that no grammar is remembered."""
    parameters = {"type": "object", "properties": {"people": PEOPLE}, "required": ["people"]}
    names = (f"store_{turn}_{index}" for index in range(count))
    functions = ({"name": name, "description": "", "parameters": parameters} for name in names)
    return [{"type": "function", "function": function} for function in functions]


def request(setup: Setup, name: str, role: str, route: str, body: Callable[[int], Json]) -> Row:
    def work(server: Server, turn: int) -> float:
        asked = body(turn)
        return server.time(route, asked, tokens=asked.get("max_tokens"))

    return setup.on_servers(name, role, work)


def tokenize(setup: Setup, words: int) -> Row:
    name = f"`/tokenize`, {words:,} words"
    return request(setup, name, "chat", "/tokenize", lambda n: {"content": setup.passage(words, n)})


def template(setup: Setup, calls: int, offered: int) -> Row:
    def body(turn: int) -> Json:
        messages = [from_user(setup.passage(30, turn))]
        for index, text in enumerate(setup.passages(calls, 200, turn)):
            function = {"name": f"store_{turn}_0", "arguments": json.dumps({"people": [text[:80]]})}
            call = {"id": f"call{index:05}", "type": "function", "function": function}
            messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
        return {"messages": messages, "tools": tools(offered, turn)}

    name = f"`/apply-template`, {offered} tools and {calls} calls"
    return request(setup, name, "chat", "/apply-template", body)


def embeddings(setup: Setup, count: int, words: int) -> Row:
    def body(turn: int) -> Json:
        return {"input": setup.passages(count, words, turn)}

    name = f"`/v1/embeddings`, {count} x {words} words"
    return request(setup, name, "embedder", "/v1/embeddings", body)


def rerank(setup: Setup, count: int, words: int) -> Row:
    def body(turn: int) -> Json:
        return {"query": setup.passage(8, turn), "documents": setup.passages(count, words, turn)}

    return request(setup, f"`/v1/rerank`, {count} x {words} words", "reranker", "/v1/rerank", body)


def completion(setup: Setup, role: str, words: int, tokens: int) -> Row:
    def body(turn: int) -> Json:
        return {"prompt": setup.passage(words, turn), **lasting(tokens, turn)}

    name = f"`/v1/completions`, {role} model, {words} words and {tokens} tokens"
    return request(setup, name, role, "/v1/completions", body)


def score(setup: Setup, words: int) -> Row:
    """llama.cpp has no such route, so it only reads the text, and computes one row of logits."""

    def work(server: Server, turn: int) -> float:
        asked = {"echo": True, "logprobs": 1} if server.is_ours else {}
        body = {"prompt": setup.passage(words, "score", turn), "max_tokens": 1, **asked}
        return server.time("/v1/completions", body)

    return setup.on_servers(f"a prompt's logprobs, {words} words, against a prefill", "chat", work)


def sampler(setup: Setup, name: str, streams: int) -> Row:
    tokens = 24 if streams == 1 else 6

    def work(server: Server, turn: int) -> float:
        ids = setup.random(name, streams, turn)
        prompts = ([ids.randrange(1000, 30000) for _ in range(16)] for _ in range(streams))
        bodies = [{"prompt": each, **lasting(tokens, turn), **SAMPLERS[name]} for each in prompts]
        return server.time("/completion", *bodies, tokens=tokens)

    return setup.on_servers(f"sampling, {name}, {streams} x {tokens} tokens", "wide", work)


def schema(setup: Setup, role: str, streams: int, tokens: int) -> Row:
    def work(server: Server, turn: int) -> float:
        # A new schema, so that no grammar is remembered.
        held = {**PEOPLE, "minItems": 50 + turn, "maxItems": 100 + streams + tokens}
        asked = {"prompt": PROMPT, "json_schema": held, "cache_prompt": False, "max_tokens": tokens}
        bodies = [{**asked, "seed": turn * streams + index} for index in range(streams)]
        return server.time("/completion", *bodies, tokens=tokens)

    name = f"a new JSON Schema, {role} model, {streams} x {tokens} tokens"
    return setup.on_servers(name, role, work)


def tool_call(setup: Setup, tokens: int) -> Row:
    def body(turn: int) -> Json:
        asked = {"messages": [from_user(PROMPT)], "tools": tools(1, turn), "cache_prompt": False}
        return {**asked, "tool_choice": "required", "max_tokens": tokens, "seed": turn}

    return request(setup, f"a required call of a new tool, {tokens} tokens", "chat", CHAT, body)


def next_turn(setup: Setup, words: int) -> Row:
    """The warm-up reads the system message, and each round adds a turn."""

    def body(turn: int) -> Json:
        messages = [{"role": "system", "content": setup.passage(words)}]
        for index in range(turn + 1):
            reply = {"role": "assistant", "content": setup.passage(4, index)}
            messages += [from_user(setup.passage(10, index)), reply]
        return {"messages": messages[:-1], **lasting(4, turn)}

    return request(setup, f"a chat's next turn, after {words:,} cached words", "chat", CHAT, body)


def streaming(setup: Setup, route: str, peer_route: str, streams: int) -> Row:
    tokens = 128 // streams

    def work(server: Server, turn: int) -> float:
        limit = {**lasting(tokens, turn), **USUAL_CUTS}
        bodies = []
        for text in setup.passages(streams, 4, route, turn):
            said = {"input": text} if route == "/v1/responses" else {"messages": [from_user(text)]}
            if route == "/api/chat" and server.is_ours:
                limit = {"options": {"num_predict": tokens, "ignore_eos": True, **USUAL_CUTS}}
            elif route == "/v1/responses":
                limit = {"max_output_tokens": tokens, "ignore_eos": True, **USUAL_CUTS}
            bodies.append({**said, **limit, "stream": True})
        return server.time(route if server.is_ours else peer_route, *bodies, tokens=tokens)

    against = "" if route == peer_route else ", against OpenAI's route"
    return setup.on_servers(
        f"streaming `{route}`, {streams} x {tokens} tokens{against}", "wide", work
    )


def rows(setup: Setup) -> Iterator[Row]:
    has_tools = setup.model("chat") and setup.args.template
    if setup.model("embedder"):
        yield from (embeddings(setup, *sizes) for sizes in ((1, 8), (64, 16), (1, 300), (8, 150)))
    if setup.model("reranker"):
        yield from (rerank(setup, *sizes) for sizes in ((2, 16), (24, 60)))
    for role in filter(setup.model, ("chat", "float")):
        yield from (completion(setup, role, *sizes) for sizes in ((4, 32), (300, 1)))
    if setup.model("chat"):
        yield from (score(setup, words) for words in (10, 300))
        yield from (next_turn(setup, words) for words in (50, 1000))
    # Not first, since a server that has just started is still checking or caching its weights.
    if setup.model("chat"):
        yield from (tokenize(setup, words) for words in (10, 100_000))
    if has_tools:
        yield from (template(setup, *sizes) for sizes in ((1, 2), (200, 30)))
    for role in filter(setup.model, ("chat", "wide")):
        yield from (schema(setup, role, *sizes) for sizes in ((1, 1), (1, 32), (STREAMS, 8)))
    if has_tools:
        yield from (tool_call(setup, tokens) for tokens in (1, 48))
    if setup.model("wide"):
        yield from (sampler(setup, name, streams) for name in SAMPLERS for streams in (1, STREAMS))
        for route in (CHAT, "/v1/responses", "/v1/messages", "/api/chat"):
            peer_route = CHAT if route == "/api/chat" else route
            yield from (streaming(setup, route, peer_route, streams) for streams in (1, STREAMS))
