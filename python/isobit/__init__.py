"""Runs GGUF language models, with the same logits, bit for bit, on every CPU and GPU."""
