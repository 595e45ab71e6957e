"""Embeddings and scores against transformers and sentence-transformers."""

import json
import subprocess
import sys

import gguf
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from sentence_transformers import CrossEncoder, SentenceTransformer

from text.samples import mixed_text

OWN_FLOATS = ("--requant", "none")
QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin has a population of 3,520,031 registered inhabitants.",
    "Berlin is well known for its museums.",
    "Naïve CAFÉ owners in 東京 don't sell Äpfel — do they?",
    "a",
    mixed_text(0, 60),
    "The quick brown fox jumps over the lazy dog. " * 70,
]


def download(name):
    return snapshot_download(name, allow_patterns=["*.json", "vocab.txt", "model.safetensors"])


@pytest.fixture(scope="module")
def embedder():
    return download("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture(scope="module")
def cross_encoder():
    return download("cross-encoder/ms-marco-MiniLM-L6-v2")


@pytest.fixture
def convert(isobit, tmp_path):
    def run(folder, kind="f32"):
        isobit("convert", folder, tmp_path / f"{kind}.gguf", "--type", kind)
        return tmp_path / f"{kind}.gguf"

    return run


@pytest.fixture
def convert_by_peer(llama_cpp, tmp_path):
    def run(folder):
        script, path = llama_cpp("convert_hf_to_gguf.py"), tmp_path / "peer.gguf"
        command = [sys.executable, script, folder, "--outtype", "f32", "--outfile", path]
        subprocess.run(command, check=True, capture_output=True)
        return path

    return run


@pytest.fixture
def embed(isobit):
    def run(model, *options):
        items = json.loads(isobit("embed", model, *TEXTS, "--truncate", *options).stdout)
        return np.array([item["embedding"] for item in items])

    return run


@pytest.fixture
def rerank(isobit):
    def run(model, *options):
        items = json.loads(isobit("rerank", model, QUERY, *TEXTS, "--truncate", *options).stdout)
        return np.array([item["score"] for item in sorted(items, key=lambda x: x["index"])])

    return run


def error(ours, theirs):
    largest = float(np.abs(ours - np.asarray(theirs)).max())
    print(f"largest difference {largest:.2g}")
    return largest


def save_random(kind, config, tokenizer, folder):
    """With norms and biases random too."""
    torch.manual_seed(0)
    model = kind(config).eval()
    with torch.no_grad():
        for name, values in model.named_parameters():
            is_gain = "norm" in name.lower() and name.endswith("weight")
            values.normal_(float(is_gain), 0.3 if values.dim() == 1 else values.shape[1] ** -0.5)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.requires_grad_(False)


def test_a_random_bert_equals_transformers(cross_encoder, convert, embed, rerank, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(cross_encoder)
    sizes = {"hidden_size": 96, "intermediate_size": 160, "max_position_embeddings": 300}
    config = transformers.BertConfig(
        num_hidden_layers=2, num_attention_heads=3, num_labels=1, **sizes
    )
    model = save_random(
        transformers.BertForSequenceClassification, config, tokenizer, tmp_path / "m"
    )
    path = convert(tmp_path / "m")

    def encode(*texts):
        return tokenizer(*texts, truncation=True, max_length=300, return_tensors="pt")

    states = [model.bert(**encode(text)).last_hidden_state[0].numpy() for text in TEXTS]
    for pooling, rows in [("mean", slice(None)), ("cls", slice(1)), ("last", slice(-1, None))]:
        ours = embed(path, "--pooling", pooling, "--no-normalize", *OWN_FLOATS)
        assert error(ours, [state[rows].mean(0) for state in states]) < 3e-4
    assert error(ours, [state[0] for state in states]) > 0.1

    scores, pairs = rerank(path, *OWN_FLOATS), [encode(QUERY, text) for text in TEXTS]
    assert error(scores, [model(**pair).logits.item() for pair in pairs]) < 1e-4
    assert error(scores, [model(pair["input_ids"]).logits.item() for pair in pairs]) > 1e-2


def test_minilm_equals_sentence_transformers(embedder, convert, embed):
    theirs = SentenceTransformer(embedder).encode(TEXTS)
    assert error(embed(convert(embedder), *OWN_FLOATS), theirs) < 5e-5
    assert error(embed(convert(embedder)), theirs) < 2e-4
    assert error(embed(convert(embedder), "--ctx", 512), theirs) > 1e-3
    # A folder runs as Q8_0.
    assert error((embed(embedder) * theirs).sum(1), 1) < 2e-3


def test_ms_marco_equals_sentence_transformers(cross_encoder, convert, rerank):
    theirs = CrossEncoder(cross_encoder).predict([(QUERY, text) for text in TEXTS])
    assert np.ptp(theirs) > 10
    assert error(rerank(convert(cross_encoder)), theirs) < 1e-3
    assert error(rerank(cross_encoder), theirs) < 0.1


def test_llama_cpps_berts_load(embedder, cross_encoder, convert, convert_by_peer, embed, isobit):
    ours = embed(convert(embedder))
    assert (embed(convert_by_peer(embedder), "--ctx", 256) == ours).all()

    # That converter drops the pooler before the classifier.
    done = isobit("rerank", convert_by_peer(cross_encoder), "a", "b", status=2)
    assert "cls.weight" in done.stderr


@pytest.fixture
def qwen3(real_folder, tmp_path):
    """A random model with a real tokenizer, in a folder of the given name."""

    def make(name):
        # AutoTokenizer would drop this one's splitting of digits.
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_file=str(real_folder / "tokenizer.json")
        )
        sizes = {"hidden_size": 64, "intermediate_size": 96, "head_dim": 32}
        heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
        config = transformers.Qwen3Config(
            vocab_size=len(tokenizer), num_hidden_layers=2, **sizes, **heads
        )
        model = save_random(transformers.Qwen3ForCausalLM, config, tokenizer, tmp_path / name)
        return tmp_path / name, model, tokenizer

    return make


def test_a_decoders_embeddings_equal_transformers(qwen3, convert, embed):
    folder, model, tokenizer = qwen3("m")
    path = convert(folder)
    states = [model.model(**tokenizer(text, return_tensors="pt"))[0][0].numpy() for text in TEXTS]
    last = embed(path, "--no-normalize")
    assert error(last, [state[-1] for state in states]) < 2e-3
    mean = embed(path, "--no-normalize", "--pooling", "mean")
    assert error(mean, [state.mean(0) for state in states]) < 2e-3
    assert error(mean, last) > 0.1


def test_llama_cpps_qwen3_reranker_equals_transformers(qwen3, convert_by_peer, rerank):
    folder, model, tokenizer = qwen3("qwen3-reranker")
    path = convert_by_peer(folder)
    template = gguf.GGUFReader(path).fields["tokenizer.chat_template.rerank"].contents()
    answers = tokenizer.convert_tokens_to_ids(["yes", "no"])
    prompts = [template.format(query=QUERY, document=text) for text in TEXTS]
    logits = [model(**tokenizer(text, return_tensors="pt")).logits[0, -1] for text in prompts]
    theirs = np.array([row[answers].softmax(0)[0].item() for row in logits])
    assert error(rerank(path), theirs) < 2e-4
    assert error(rerank(path), 1 - theirs) > 1e-2
