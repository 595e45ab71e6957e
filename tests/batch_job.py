"""Requests for `isobit batch`, and ways to watch a job."""

import json
import time


def request(name, url="/v1/chat/completions", **body):
    return {"custom_id": str(name), "method": "POST", "url": url, "body": {"model": "any", **body}}


def chat(name, text="hi", **body):
    return request(name, messages=[{"role": "user", "content": text}], **{"max_tokens": 8} | body)


def jsonl(lines):
    return "".join(f"{json.dumps(x, ensure_ascii=False) if x else x}\n" for x in lines)


def mixed_job(count, tokens=8):
    """Requests of every kind and of unequal lengths, few with a seed, among bad and blank lines."""
    schema = {"type": "json_schema", "json_schema": {"schema": {"enum": ["sí", "no"]}}}

    def line(n):
        text, limit = f"What comes after {n}?", 1 + n * 7 % tokens
        return [
            chat(n, text, max_tokens=limit),
            chat(n, text, max_tokens=limit, logprobs=True, top_logprobs=2, seed=n),
            chat(n, text, max_tokens=limit, n=2, receipt=True),
            chat(n, text, response_format=schema),
            request(n, "/v1/completions", prompt=text, max_tokens=limit, echo=True, logprobs=1),
            request(n, "/v1/responses", input=text, max_output_tokens=limit, receipt=True),
            request(n, "/v1/embeddings", input=[text], dimensions=8),
        ][n % 7]

    return "".join(
        "\n{broken\n" if n % 50 == 30 else jsonl([line(n)]) for n in range(count)
    ).encode()


def rows_in(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def wait_for_rows(process, path, count):
    while rows_in(path) < count:
        assert process.poll() is None, "the job ended first"
        time.sleep(0.005)
