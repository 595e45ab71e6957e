"""What perplexity and compare must report, in NumPy."""

from html.parser import HTMLParser

import numpy as np

PERCENTILES = {"max": 100, "median": 50, "min": 0}
PERCENTILES |= {f"p{p}": p for p in (99.9, 99, 95, 90, 75, 25, 10, 5, 1, 0.1)}


def log_softmax(logits):
    shifted = logits.astype(float) - logits.max(-1, keepdims=True).astype(float)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def standard_error(values):
    return values.std(ddof=1) / len(values) ** 0.5


def sample(values):
    percentiles = {name: np.percentile(values, p) for name, p in PERCENTILES.items()}
    return {"mean": values.mean(), "uncertainty": standard_error(values), **percentiles}


def statistics(base, model, tokens, floor=-np.inf):
    """From rows of log-probabilities and the token that each predicts."""
    rows = np.arange(len(tokens))
    loss, base_loss = -model[rows, tokens], -base[rows, tokens]
    covariance = np.cov(loss, base_loss) / len(tokens)
    ppl, base_ppl = np.exp(loss.mean()), np.exp(base_loss.mean())
    change = np.exp(-loss) - np.exp(-base_loss)
    rms = (change**2).mean() ** 0.5
    same = (base.argmax(-1) == model.argmax(-1)).mean()

    def estimate(value, *slopes):
        return {"value": value, "uncertainty": np.dot(slopes, covariance @ slopes) ** 0.5}

    return {
        "perplexity": estimate(ppl, ppl, 0),
        "base_perplexity": estimate(base_ppl, 0, base_ppl),
        "correlation": np.corrcoef(loss, base_loss)[0, 1],
        "log_perplexity_ratio": estimate(np.log(ppl / base_ppl), 1, -1),
        "perplexity_ratio": estimate(ppl / base_ppl, ppl / base_ppl, -ppl / base_ppl),
        "perplexity_difference": estimate(ppl - base_ppl, ppl, -base_ppl),
        "kld": sample((np.exp(base) * (base - model) * (base > floor)).sum(-1)),
        "probability_change": sample(change),
        "rms_probability_change": {
            "value": rms,
            "uncertainty": standard_error(change**2) / (2 * rms),
        },
        "same_top": {"value": same, "uncertainty": (same * (1 - same) / (len(rows) - 1)) ** 0.5},
    }


def read_base(path):
    """A base file's tokens, by chunk, and its rows of log-probabilities."""
    length, vocabulary, chunks = np.fromfile(path, "<i4", 3, offset=8)
    tokens = np.fromfile(path, "<i4", chunks * length, offset=20).reshape(chunks, length)
    row = [("scale", "<f4"), ("lowest", "<f4"), ("codes", "<u2", vocabulary + vocabulary % 2)]
    rows = np.fromfile(path, row, offset=20 + tokens.nbytes)
    codes = rows["codes"][:, :vocabulary]
    return tokens, rows["scale"][:, None].astype(float) * codes + rows["lowest"][:, None]


class Page(HTMLParser):
    """A report's tags and text, once it is known to refer to nothing and to run nothing."""

    TAGS = "html head meta style title body h1 h2 p table tr th td svg path text g"
    ATTRIBUTES = "lang charset name content http-equiv class viewbox role aria-label d x y"

    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))
        assert "url(" not in self.text

    def handle_starttag(self, tag, attributes):
        assert tag in self.TAGS.split()
        assert {name for name, _ in attributes} <= {*self.ATTRIBUTES.split(), "stroke-width"}
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data
