"""Runs GGUF language models, with the same logits, bit for bit, on every CPU and GPU."""

from isobit._model import Model
from isobit._native import VERSION, Error
from isobit._options import ChatOptions, EngineOptions, ModelOptions, ReplyOptions
from isobit._reply import Reply, Score, Stream, ToolCall
from isobit._verify import Verdict, verify

__version__ = VERSION
__all__ = [
    "ChatOptions",
    "EngineOptions",
    "Error",
    "Model",
    "ModelOptions",
    "Reply",
    "ReplyOptions",
    "Score",
    "Stream",
    "ToolCall",
    "Verdict",
    "verify",
]
