"""Gets rows of logits out of isobit and transformers, and compares them."""

import json

import numpy as np
import torch


def read_dump(folder):
    count = len(list(folder.glob("step_*.bin")))
    return np.stack([np.fromfile(folder / f"step_{i}.bin", "<f4") for i in range(count)])


def isobit_logits(isobit, model, tokens, first, folder, *options):
    """The rows for positions `first` up to the one before the last."""
    folder.mkdir(exist_ok=True)
    (folder / "prompt.json").write_text(json.dumps(tokens[: first + 1]))
    (folder / "forced.json").write_text(json.dumps(tokens[first + 1 :]))
    files = ("--tokens", folder / "prompt.json", "--force-tokens", folder / "forced.json")
    isobit("run", model, *files, "--dump-logits", folder / "dump", *options)
    return read_dump(folder / "dump")


def transformers_logits(model, tokens, first):
    with torch.no_grad():
        return model(torch.tensor([tokens[:-1]])).logits[0, first:].numpy()


def log_probabilities(logits):
    return torch.from_numpy(logits).double().log_softmax(-1)


def mean_kld(base_logits, other_log_probabilities):
    base = log_probabilities(base_logits)
    return (base.exp() * (base - other_log_probabilities)).sum(-1).mean().item()
