"""What perplexity and compare must report, in NumPy."""

from html.parser import HTMLParser

import numpy as np

PERCENTILES = {"max": 100, "median": 50, "min": 0}
PERCENTILES |= {f"p{p}": p for p in (99.9, 99, 95, 90, 75, 25, 10, 5, 1, 0.1)}


def log_softmax(logits):
    shifted = logits.astype(float) - logits.max(-1, keepdims=True).astype(float)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def pinned_logprobs(logits):
    """As docs/numerics.md defines them, from f32 logits."""
    f32 = np.float32

    def horner(x, *coefficients):
        total = f32(coefficients[0])
        for coefficient in coefficients[1:]:
            total = (total * x.astype(float) + f32(coefficient)).astype(f32)
        return total

    gaps = logits - logits.max(-1, keepdims=True)
    power = gaps * f32(1.44269504)
    terms = (0.00132647355, 0.00967151765, 0.0555073395, 0.240222424, 0.693147004, 1)
    masses = horner(power - np.rint(power), *terms) * 2 ** (32 + np.rint(power).astype(float))
    total = (np.rint(masses).sum(-1, keepdims=True) / 2**32).astype(f32)
    exponent = np.floor(np.log2(total.astype(float) / f32(0.707106781)))
    mantissa = (total / 2**exponent).astype(f32)
    s = (mantissa - 1) / (mantissa + 1)
    series = horner(s * s, 2 / 9, 2 / 7, 2 / 5, 2 / 3, 2)
    return (gaps - (exponent * f32(0.693147181) + s * series).astype(f32)).astype(float)


def standard_error(values):
    return values.std(ddof=1) / len(values) ** 0.5


def sample(values):
    percentiles = {name: np.percentile(values, p) for name, p in PERCENTILES.items()}
    return {"mean": values.mean(), "uncertainty": standard_error(values), **percentiles}


def statistics(base, model, tokens, floor=None):
    """From rows of logits and the token that each predicts. A base with a floor is a file's."""
    rows = np.arange(len(tokens))
    loss = -pinned_logprobs(model)[rows, tokens]
    base_loss = -(base if floor else pinned_logprobs(base))[rows, tokens]
    base, model = base if floor else log_softmax(base), log_softmax(model)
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
        "kld": sample((np.exp(base) * (base - model) * (base > (floor or -np.inf))).sum(-1)),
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
