"""Programs that people point at a server, each kept from asking anything of another host."""

import json
import os
import shutil
import subprocess
import sys

import pexpect
import pytest
import torch
import transformers

from cli.mock_hub import MockHub
from cli.scripted_model import write_scripted_model
from cli.tiny_gguf import CHATML
from running_server import Server

MODEL = "Q8_0.gguf"
QUESTIONS = [
    ("The capital of France is", ["Paris", "a small brown dog"], 0),
    ("Water freezes at zero degrees", ["of freedom", "Celsius"], 1),
    ("One, two, three,", ["four", "café ☕"], 0),
    ("The opposite of hot is", ["cold", "Tuesday"], 0),
]


def program(variable, name):
    """The path in `variable`, or else the program beside this Python."""
    path = os.environ.get(variable) or shutil.which(name, path=os.path.dirname(sys.executable))
    return path or pytest.skip(f"set {variable} to the {name} program")


def run(command, folder, **env):
    env |= {"HOME": str(folder), "PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def server(isobit, real_gguf):
    with Server(isobit, real_gguf("Q8_0"), "--temp", 0, "-n", 12) as running:
        yield running


def ollama(server, folder, *args):
    return run([program("OLLAMA", "ollama"), *args], folder, OLLAMA_HOST=server.url)


def test_the_ollama_program(server, tmp_path):
    assert f"{MODEL}:latest" in ollama(server, tmp_path, "list")
    assert "Paris" in ollama(server, tmp_path, "run", MODEL, "What is the capital of France?")
    assert "100% CPU" in ollama(server, tmp_path, "ps")
    assert "134.52M" in ollama(server, tmp_path, "show", MODEL)

    env = {"HOME": str(tmp_path), "OLLAMA_HOST": server.url}
    with pexpect.spawn(program("OLLAMA", "ollama"), ["run", MODEL], env=env) as chat:
        for line, awaited in [("What is the capital of Italy?", "Rome"), ("/bye", pexpect.EOF)]:
            chat.expect("Send a message")
            chat.send(line + "\r")
            chat.expect(awaited)


def test_the_ollama_program_pulls_a_model_to_run_it(serve, tmp_path):
    with MockHub() as hub:
        model = write_scripted_model(tmp_path / "m.gguf", ["Hello"], template=CHATML)
        hub.files["m.Q8_0.gguf"] = model.read_bytes()
        env = {"ISOBIT_HOME": str(tmp_path / "home"), "HF_ENDPOINT": hub.url, "no_proxy": "*"}
        server = serve(env=env | {"HF_TOKEN": ""})
        assert "Hello" in ollama(server, tmp_path, "run", "hf.co/own/repo", "hi")
    for route, command in [("ps", "stop"), ("list", "rm")]:
        assert "own/repo" in ollama(server, tmp_path, route)
        ollama(server, tmp_path, command, "own/repo")
        assert "own/repo" not in ollama(server, tmp_path, route)


def aider(server, folder, model, *args):
    # aider fetches a list of models unless it has a fresh one.
    known = folder / ".aider/caches/model_prices_and_context_window.json"
    known.parent.mkdir(parents=True)
    known.write_text(json.dumps({model: {"max_input_tokens": 4096, "mode": "chat"}}))
    flags = "--no-analytics --no-check-update --no-show-release-notes --no-show-model-warnings"
    flags += " --no-git --no-pretty --no-detect-urls --no-auto-lint --disable-playwright"
    env = {"OPENAI_API_BASE": server.url + "/v1", "OPENAI_API_KEY": "none"}
    env |= {"OLLAMA_API_BASE": server.url, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    return run([program("AIDER", "aider"), "--model", model, *flags.split(), *args], folder, **env)


def test_aider_gets_an_answer(server, tmp_path):
    question = "What is the capital of France?"
    output = aider(server, tmp_path, f"openai/{MODEL}", "--chat-mode", "ask", "--message", question)
    assert "Paris" in output and "received" in output


def test_aider_edits_a_file_through_ollamas_routes(serve, tmp_path):
    reply = ["hello.txt\n```\n", "Good", "bye\n```\n"]
    server = serve(
        write_scripted_model(tmp_path / "m.gguf", reply, template=CHATML), "--alias", "m"
    )
    (tmp_path / "hello.txt").write_text("Hello\n")
    aider(server, tmp_path, "ollama_chat/m", "--message", "Say goodbye", "hello.txt")
    assert (tmp_path / "hello.txt").read_text() == "Goodbye\n"


def test_lm_evaluation_harness_agrees_with_transformers(serve, real_gguf, real_folder, tmp_path):
    rows = [{"text": text, "choices": choices, "gold": gold} for text, choices, gold in QUESTIONS]
    (tmp_path / "rows.json").write_text("\n".join(map(json.dumps, rows)))
    task = {"task": "facts", "output_type": "multiple_choice", "test_split": "test"}
    task |= {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "rows.json"}}}
    task |= {"doc_to_text": "text", "doc_to_choice": "choices", "doc_to_target": "gold"}
    (tmp_path / "facts.yaml").write_text(json.dumps(task))
    server = serve(real_gguf("BF16"), "--act", "int16")
    model = f"model=BF16.gguf,base_url={server.url}/v1/completions,tokenizer={real_folder}"
    command = [program("LM_EVAL", "lm_eval"), "--model", "local-completions", "--batch_size", "4"]
    command += ["--model_args", f"{model},tokenizer_backend=huggingface", "--tasks", "facts.yaml"]
    run([*command, "--log_samples", "--output_path", "out"], tmp_path, HF_HUB_OFFLINE="1")

    [samples] = tmp_path.glob("out/*/samples_facts*.jsonl")
    samples = sorted(map(json.loads, samples.read_text().splitlines()), key=lambda x: x["doc_id"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(real_folder)
    oracle = transformers.AutoModelForCausalLM.from_pretrained(real_folder, dtype=torch.float32)
    for (text, choices, _), sample in zip(QUESTIONS, samples, strict=True):
        assert sample["acc"] == 1
        for choice, (score, is_greedy) in zip(choices, sample["filtered_resps"], strict=True):
            first, ids = len(tokenizer.encode(text)), tokenizer.encode(f"{text} {choice}")
            with torch.no_grad():
                places = oracle(torch.tensor([ids])).logits[0, first - 1 : -1].log_softmax(-1)
            expected = places[range(len(places)), ids[first:]].sum().item()
            print(f"{text} {choice}: {score}, and transformers gives {expected}")
            assert float(score) == pytest.approx(expected, abs=0.01)
            assert str(is_greedy) == str(places.argmax(-1).tolist() == ids[first:])
