"""A tiny random BERT folder whose tokens are single letters, made without transformers."""

import string

import numpy as np

from cli.tiny_folder import write_folder

WIDTH, POSITIONS = 32, 24
LETTERS = string.ascii_lowercase
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[", "]", *LETTERS, *(f"##{x}" for x in LETTERS)]
CONFIG = {
    "model_type": "bert",
    "architectures": ["BertModel"],
    "vocab_size": len(TOKENS),
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "max_position_embeddings": POSITIONS,
}
CLASSIFIER = {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "score"}}


def modules(*kinds):
    listed = [
        {"type": f"sentence_transformers.models.{kind}", "path": f"1_{kind}"} for kind in kinds
    ]
    return {"modules.json": listed}


def random_weights(labels):
    shapes = {
        f"bert.embeddings.{name}_embeddings.weight": (rows, WIDTH)
        for name, rows in [("word", len(TOKENS)), ("position", POSITIONS), ("token_type", 2)]
    }
    layer = "bert.encoder.layer.0"
    for name in ["bert.embeddings", f"{layer}.attention.output", f"{layer}.output"]:
        shapes |= {f"{name}.LayerNorm.{part}": (WIDTH,) for part in ("gamma", "beta")}
    matrices = {f"{layer}.attention.self.{name}": WIDTH for name in ("query", "key", "value")}
    matrices |= {
        f"{layer}.{x}.dense": WIDTH for x in ("attention.output", "intermediate", "output")
    }
    matrices |= {"bert.pooler.dense": WIDTH} | ({"classifier": labels} if labels else {})
    for name, rows in matrices.items():
        shapes |= {f"{name}.weight": (rows, WIDTH), f"{name}.bias": (rows,)}
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    return weights | {"bert.embeddings.position_ids": np.arange(POSITIONS)[None]}


def write_bert(folder, config=None, extra=None):
    config = CONFIG | (config or {})
    files = {"tokenizer.json": None, "tokenizer_config.json": None}
    files |= {"vocab.txt": "\n".join(TOKENS).encode()} | (extra or {})
    weights = random_weights(len(config.get("id2label", [])))
    return write_folder(folder, config=config, weights=weights, extra=files)
