"""Trains a tiny Qwen3.5 and its MTP head on a pattern."""

import safetensors.torch
import torch
import transformers
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen

from oracle.family_models import FULL, LINEAR, QWEN35, QWEN35_ROPE
from oracle.tiny_models import COMMON, build_model

FIRST, SYMBOLS = 300, 12
# The next symbol mostly follows from the last two, so the head needs both of its inputs.
FOLLOWER = torch.randint(SYMBOLS, (3, SYMBOLS), generator=torch.Generator().manual_seed(0))


def pattern(count, length):
    symbols = torch.randint(SYMBOLS, (count, length))
    for at in range(2, length):
        usual = FOLLOWER[symbols[:, at - 2] % 3, symbols[:, at - 1]]
        symbols[:, at] = torch.where(torch.rand(count) < 0.8, usual, symbols[:, at])
    return symbols + FIRST


class Head(torch.nn.Module):
    """Its names are those of a checkpoint, after "mtp."."""

    def __init__(self, config):
        super().__init__()
        width = config.hidden_size
        self.fc = torch.nn.Linear(2 * width, width, bias=False)
        self.layers = torch.nn.ModuleList([qwen.Qwen3_5DecoderLayer(config, 1)])
        for name in "pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm":
            setattr(self, name, qwen.Qwen3_5RMSNorm(width, config.rms_norm_eps))

    def forward(self, model, hidden, next_tokens):
        embedded = self.pre_fc_norm_embedding(model.model.embed_tokens(next_tokens))
        x = self.fc(torch.cat([embedded, self.pre_fc_norm_hidden(hidden)], -1))
        positions = torch.arange(x.shape[1]).expand(3, x.shape[0], -1)
        return model.lm_head(self.norm(self.layers[0](x, model.model.rotary_emb(x, positions))))


def train(folder):
    """Writes the checkpoint, and returns a function from ids to the head's best guesses."""
    sizes = dict(hidden_size=64, intermediate_size=128, linear_num_value_heads=2)
    config = transformers.Qwen3_5TextConfig(
        **COMMON | QWEN35 | sizes,
        layer_types=[LINEAR, FULL],
        rope_parameters=QWEN35_ROPE,
        mtp_num_hidden_layers=1,
    )
    build_model(folder, config, dtype=torch.float32)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    head = Head(model.config)
    optimizer = torch.optim.Adam([*model.parameters(), *head.parameters()], lr=1e-2)
    for _ in range(80):
        ids = pattern(6, 48)
        hidden = model.model(ids, use_cache=False).last_hidden_state
        logits = [model.lm_head(hidden[:, :-1]), head(model, hidden[:, :-2], ids[:, 1:-1])]
        losses = [
            torch.nn.functional.cross_entropy(rows.transpose(1, 2), ids[:, ahead:])
            for ahead, rows in enumerate(logits, 1)
        ]
        optimizer.zero_grad()
        sum(losses).backward()
        optimizer.step()

    weights = model.state_dict() | {"mtp." + name: w for name, w in head.state_dict().items()}
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})

    @torch.no_grad()
    def guesses(tokens):
        """Item p is the guess at token p + 2."""
        ids = torch.tensor([tokens])
        hidden = model.model(ids, use_cache=False).last_hidden_state
        return head(model, hidden[:, :-1], ids[:, 1:]).argmax(-1)[0].tolist()

    return guesses
