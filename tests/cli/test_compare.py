import json

import numpy as np
import pytest

from cli.distributions import Page, log_softmax, sample

ROWS, WIDTH = 24, 260


def peaked(seed, rows=ROWS):
    """Rows as unlike each other as a real model's. Every float type holds them exactly."""
    return np.round(np.random.default_rng(seed).normal(0, 4, (rows, WIDTH)) * 8).astype("f4") / 8


A = peaked(0)
NOISY = A + np.random.default_rng(1).normal(0, 0.3, A.shape).astype("f4")
IDS = np.arange(100, 100 + ROWS)


@pytest.fixture
def saved(tmp_path):
    """An array as a .npy file, or a dict of them as a .npz file. A path stays as it is."""

    def save(content, save_archive=np.savez):
        path = tmp_path / f"array-{len(list(tmp_path.iterdir()))}"
        if isinstance(content, dict):
            save_archive(path, **content)
            return path.with_suffix(".npz")
        if isinstance(content, np.ndarray):
            np.save(path, content)
            return path.with_suffix(".npy")
        return content

    return save


@pytest.fixture
def compare(isobit, saved):
    def run(a, b, *args, status=0):
        done = isobit("compare", saved(a), saved(b), "--json", *args, status=status)
        return json.loads(done.stdout)

    return run


def test_each_figure_matches_numpy(compare):
    result = compare(A, NOISY, "--top", 3)
    a, b = log_softmax(A), log_softmax(NOISY)
    divergences = (np.exp(a) * (a - b)).sum(-1)
    summary = result["summary"]
    assert summary["kld"] == pytest.approx(sample(divergences), rel=1e-9)
    assert 0 < summary["same_top"] == (a.argmax(-1) == b.argmax(-1)).sum() < ROWS
    assert summary["largest_logprob_change"] == pytest.approx(np.abs(a - b).max())
    assert result["aligned"] and not result["identical"]
    for at, position in enumerate(result["positions"]):
        assert position["kld"] == pytest.approx(divergences[at], rel=1e-9)
        for side, key, own, other in (("a", "a_in_b", a[at], b[at]), ("b", "b_in_a", b[at], a[at])):
            top = np.argsort(-own, kind="stable")[:3].tolist()
            assert [entry["token"] for entry in position[f"top_{side}"]] == top
            rank = np.argsort(-other, kind="stable").tolist().index(top[0]) + 1
            expected = {"token": top[0], "rank": rank, "probability": np.exp(other[top[0]])}
            assert position[f"choice_of_{key}"] == pytest.approx(expected)


FORMS = {
    "f16": A.astype("f2"),
    "bf16": (A.view("<u4") >> 16).astype("<u2").view("V2"),
    "f64": A.astype("f8"),
    "big-endian": A.astype(">f4"),
    "fortran": np.asfortranarray(A),
    "batch": A[None],
    "fortran batch": np.asfortranarray(A[None]),
    "stacked steps": A[:, None],
    "archive": {"anything": A, "tokens": IDS},
    "usual name": {"hidden": NOISY, "logits": A},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_one_array_is_identical(compare, form):
    assert compare(A, FORMS[form], "--identical")["identical"]


def test_one_bit_is_not_identical(compare):
    other = A.copy()
    other.view("u4")[5, 7] ^= 1
    result = compare(A, other, "--identical", status=1)
    assert [at["position"] for at in result["positions"] if not at["same_bits"]] == [5]
    assert "same bits until position 5" in result["notes"][0]
    assert not compare(A, A[:-1], "--identical", status=1)["identical"]


def test_other_forms_of_one_distribution_do_not_diverge(compare, saved):
    deflated = saved({"first": NOISY, "second": A}, np.savez_compressed)
    assert compare(A, deflated, "--array-b", "second")["identical"]
    padded = np.pad(A, ((0, 0), (0, 60)), constant_values=np.nan)
    for other in (log_softmax(A), np.exp(log_softmax(A)), padded):
        assert compare(A, other)["summary"]["kld"]["max"] < 1e-12
    masked = np.where(A < 0, -np.inf, A)
    assert compare(A, masked)["summary"]["kld"]["mean"] == "inf"
    assert compare(masked, A)["summary"]["kld"]["max"] < 0.1


@pytest.mark.parametrize(
    ("b", "offset"),
    [(NOISY[1:], -1), (np.vstack([peaked(2, 1), NOISY[:-1]]), 1), (NOISY[7:15], -7)],
)
def test_an_offset_is_named_and_applied(compare, b, offset):
    result = compare(A, b, status=1)
    assert (result["offset"], result["diverges_at"]) == (offset, None)
    assert ("offset of one position" in result["notes"][0]) == (abs(offset) == 1)
    assert result["summary"]["kld"]["max"] < 0.2
    assert compare(A, b, "--offset", offset)["positions"] == result["positions"]
    assert compare(A, b, "--offset", 0, "--same-context")["summary"]["kld"]["mean"] > 5


def test_diverged_contexts_are_named_and_left_out(compare):
    parted = np.vstack([NOISY[:10], peaked(2)[10:]])
    result = compare(A, parted, status=1)
    assert (result["diverges_at"], result["summary"]["positions"]) == (10, 10)
    assert compare(A, peaked(2), status=1)["summary"] is None
    inserted = np.vstack([NOISY[:1], peaked(2, 1), NOISY[1:]])
    assert compare(A, inserted, status=1)["diverges_at"] == 1
    tied, swapped = A.copy(), np.vstack([A[:6], peaked(2, 1), A[7:]])
    tied[5, :2], swapped[5, :2] = (30.1, 30), (30, 30.1)
    assert "position 5, A has 0 and B 1" in compare(tied, swapped, status=1)["notes"][0]

    # A fault is no divergence: it is in one row, or the ids show that the contexts are the same.
    one_bad_row = np.vstack([NOISY[:10], peaked(2, 1), NOISY[11:]])
    assert compare(A, one_bad_row)["summary"]["kld"]["max"] > 5
    with_ids = compare({"logits": A, "tokens": IDS}, {"logits": parted, "tokens": IDS})
    assert with_ids["summary"]["kld"]["median"] > 5


def test_ids_find_a_divergence_that_the_rows_hide(compare, saved, file):
    def against(ids, status=1):
        ours = file(str([1, 2, *IDS.tolist()]))
        return compare(A, NOISY, "--tokens-a", ours, "--tokens-b", saved(ids), status=status)

    result = against(np.where(IDS == 104, 7, IDS))
    assert result["diverges_at"] == 5 and "A has 104 and B 7" in result["notes"][0]
    assert "prompts" in against(np.array([1, 3, *IDS]))["notes"][0]
    assert "different lengths" in against(np.array([2, *IDS]))["notes"][0]
    assert against(np.array([[2, *IDS[:-1]]]), status=0)["aligned"]  # the ids that the rows read


def test_dumps_of_two_replies(isobit, compare, receipt, tiny_model, tmp_path, file):
    def dump(name, *options):
        made = receipt("hi", "--dump-logits", tmp_path / name, "--threads", 1, *options)
        return made["tokens"], file(json.dumps(made))

    tokens, first = dump("a")
    _, second = dump("b", "--force-tokens", file(str([*tokens[:3], *b"other"])))
    folders = tmp_path / "a", tmp_path / "b"
    for ids in ((), ("--tokens-a", first, "--tokens-b", second)):
        result = compare(*folders, *ids, status=1)
        assert (result["diverges_at"], result["summary"]["same_bits"]) == (4, 4)
    printed = isobit("compare", folders[0], folders[0]).stdout
    assert printed.count("same bits") == 8 and "A and B are identical" in printed


@pytest.mark.parametrize("limit", ["max-mean-kld", "max-p99-kld", "max-kld", "min-same-top"])
def test_a_limit_decides_the_exit_status(compare, limit):
    summary = compare(A, NOISY)["summary"]
    figures = {"mean-kld": "mean", "p99-kld": "p99", "kld": "max"}
    if limit.startswith("max"):
        loose, tight = (summary["kld"][figures[limit[4:]]] * by for by in (1.001, 0.999))
    else:
        loose, tight = (summary["same_top"] / ROWS * by for by in (0.999, 1.001))
    assert compare(A, NOISY, f"--{limit}", loose)["passed"]
    assert len(compare(A, NOISY, f"--{limit}", tight, status=1)["broken_limits"]) == 1


def test_the_same_top_limit_is_a_share(compare, refused, saved):
    assert "below 95%" in compare(A, NOISY, "--min-same-top", 0.95, status=1)["broken_limits"][0]
    assert "for 95% give 0.95" in refused("compare", saved(A), saved(A), "--min-same-top", 95)


def test_rows_without_a_partner_fail_unless_an_offset_is_given(compare):
    for a, b in ((A[:2], A[:16]), (A, A[0])):
        assert "Not aligned: A has" in compare(a, b, "--same-context", status=1)["notes"][-1]
        assert compare(a, b, "--offset", 0)["passed"]


def test_bad_input_is_named(refused, saved, file, tmp_path):
    archive = saved({"logits": A}).read_bytes()
    folders = {"gap": {0: 8, 2: 8}, "uneven": {0: 4 * WIDTH, 1: 8}, "empty": {}}
    for name, steps in folders.items():
        (tmp_path / name).mkdir()
        for step, size in steps.items():
            (tmp_path / name / f"step_{step}.bin").write_bytes(bytes(size))
    for b, cause in [
        (np.stack([A, A]), "not a batch"),
        (A.T.copy(), "vocabularies differ"),
        (A.astype("i4"), "not floats"),
        (np.where(np.arange(ROWS)[:, None] == 3, np.nan, A), "position 3 the logit of token 0"),
        ({"x": A, "y": A}, "'x, y'"),
        (file(saved(A).read_bytes()[:-1]), "cut short"),
        (file(archive[:-30]), "damaged or cut short"),
        (file(archive[:999] + b"bad" + archive[1002:]), "CRC"),
        (file("1,2,3"), "expected a .npy file"),
        (tmp_path / "gap", "step_1.bin is missing"),
        (tmp_path / "uneven", "step_1.bin has 8 bytes"),
        (tmp_path / "empty", "no step_0.bin"),
    ]:
        message = refused("compare", saved(A), path := saved(b))
        assert cause in message and str(path) in message


def test_a_report_keeps_names_and_tokens_as_text(isobit, saved, tiny_model, tmp_path):
    rows = A.copy()
    rows[range(3), [ord("<"), 257, 255]] = 30
    named = saved(rows).rename(tmp_path / '"><img src=x>.npy')
    report = ("--report", tmp_path / "page.html", "--model", tiny_model)
    isobit("compare", named, saved((rows + NOISY - A)[:-1]), "--max-kld", 0, *report, status=1)
    page = Page(tmp_path / "page.html")
    assert page.tags.count("svg") == 3
    for text in ('"><img src=x>', "60 '<'", "257 '<s>'", "255 '\ufffd'", "Failed: the largest"):
        assert text in page.text
