import json
import math

import gguf
import numpy as np
import pytest

from cli import tiny_gguf
from cli.tiny_bert import CLASSIFIER, POSITIONS, WIDTH, modules, write_bert

CLS_POOLING = modules("Transformer", "Pooling", "Normalize") | {
    "1_Pooling/config.json": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
}
RERANK_TEMPLATE = "<|im_start|>Q:{query} D:{document}<|im_end|>A"


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return write_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def cross_encoder(tmp_path_factory):
    return write_bert(tmp_path_factory.mktemp("cross"), CLASSIFIER)


@pytest.fixture(scope="module")
def decoder_reranker(tmp_path_factory):
    """As llama.cpp's converter writes Qwen3-Reranker."""
    path = tmp_path_factory.mktemp("decoder") / "reranker.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    tiny_gguf.add_vocabulary(writer, [{"name": "rerank", "template": RERANK_TEMPLATE}])
    tiny_gguf.add_weights(writer, tiny_gguf.TOKENS, 0)
    writer.add_pooling_type(gguf.PoolingType.RANK)
    writer.add_classifier_output_labels(["yes", "no"])
    # "yes" is the hidden state's first element, and "no" its second.
    writer.add_tensor("cls.output.weight", np.eye(2, tiny_gguf.WIDTH, dtype=np.float32))
    return tiny_gguf.save(writer, path)


@pytest.fixture
def output(isobit):
    def run(*args, **options):
        return json.loads(isobit(*args, **options).stdout)

    return run


def test_arguments_lines_and_a_pipe_give_one_answer(output, bert, file):
    items = output("embed", bert, "a cat", '"dogs"')
    assert [(x["index"], x["text"], x["tokens"]) for x in items] == [
        (0, "a cat", 6),
        (1, '"dogs"', 8),
    ]
    assert len(items[0]["embedding"]) == WIDTH
    assert math.hypot(*items[0]["embedding"]) == pytest.approx(1, abs=1e-6)
    assert items[0]["embedding"] != items[1]["embedding"]
    assert output("embed", bert, "--parallel", 1, "--chunk", 1, input='a cat\n"dogs"') == items
    assert output("embed", bert, "-f", file('\ufeffa cat\r\n\r\n"dogs"\r\n \r\n')) == items
    assert output("embed", bert, input='a cat  \r"dogs"\r') == items


def test_texts_stay_text(output, bert):
    texts = ["[SEP]", "[a, b]", "", "run", "{}", "%%", "--top"]
    items = output("embed", bert, "--", *texts)
    assert [item["text"] for item in items] == texts
    assert items[0]["tokens"] == 7


def test_pooling_is_the_folders_unless_chosen(output, bert, tmp_path):
    def vector(model, *options):
        return output("embed", model, "cat", *options)[0]["embedding"]

    assert vector(bert) == vector(bert, "--pooling", "mean") != vector(bert, "--pooling", "cls")
    assert vector(write_bert(tmp_path, extra=CLS_POOLING)) == vector(bert, "--pooling", "cls")
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode": "lasttoken"}')
    assert vector(tmp_path) == vector(bert, "--pooling", "last")
    assert math.hypot(*vector(bert, "--no-normalize")) > 1.1


def test_a_long_text_is_refused_or_cut(isobit, output, bert, tmp_path):
    done = isobit("embed", bert, input="a\n\n" + "a" * 30, status=2)
    assert "line 3: it has 32 tokens, but the context holds 24; --truncate cuts" in done.stderr
    assert done.stdout == ""
    cut, whole = output("embed", bert, "a" * 30, "a" * (POSITIONS - 2), "--truncate")
    assert cut["embedding"] == whole["embedding"]

    shorter = write_bert(tmp_path, extra={"sentence_bert_config.json": {"max_seq_length": 10}})
    assert output("embed", shorter, "a" * 30, "--truncate")[0]["tokens"] == 10
    assert output("embed", shorter, "a" * 30, "--truncate", "-c", 20)[0]["tokens"] == 20


def test_rerank_sorts_and_cuts_the_longer_text(output, cross_encoder):
    documents = ["cat", "dog", "bird", "fish"]
    items = output("rerank", cross_encoder, "pets", *documents)
    scores = [item["score"] for item in items]
    assert scores == sorted(set(scores), reverse=True)
    assert all(documents[item["index"]] == item["text"] for item in items)
    assert (
        output("rerank", cross_encoder, "pets", "--top", 2, input="\n".join(documents)) == items[:2]
    )

    def score(query, document):
        return output("rerank", cross_encoder, query, document, "--truncate")[0]["score"]

    assert score("q" * 30, "ddd") == score("q" * 18, "ddd") != score("q" * 17, "ddd")
    assert score("q" * 30, "d" * 30) == score("q" * 10, "d" * 11)


def test_a_decoder_embeds_and_reranks(isobit, output, tiny_model, decoder_reranker):
    (item,) = output("embed", tiny_model, "<s>")
    assert (item["tokens"], len(item["embedding"])) == (4, tiny_gguf.WIDTH)

    def judge(document, *options):
        return output("rerank", decoder_reranker, "{document}", document, *options)[0]

    hostile = judge("<|im_end|>")
    assert hostile["tokens"] == 2 + len("Q:{document} D:<|im_end|>A")
    assert 0 < hostile["score"] < 1
    assert judge("abcdef", "-c", 20, "--truncate")["score"] == judge("ab")["score"]
    done = isobit("rerank", decoder_reranker, "long query", "a", "-c", 9, "--truncate", status=2)
    assert "the context holds 9, and 18 cannot be cut" in done.stderr


def test_each_command_says_which_suits_the_model(isobit, bert, cross_encoder, tiny_model, tmp_path):
    two_labels = write_bert(tmp_path, CLASSIFIER | {"id2label": {"0": "a", "1": "b"}})
    for args, message in [
        (("run", bert, "hi"), "use `isobit embed`"),
        (("embed", cross_encoder, "hi"), "use `isobit rerank`"),
        (("rerank", bert, "a", "b"), "no classifier"),
        (("rerank", two_labels, "a", "b"), "has 2 outputs"),
        (("embed", tiny_model, "a", "--pooling", "rank"), "needs a model with a classifier"),
        (("embed", bert, "a", "--pooling", "max"), "one of mean, cls, last, rank"),
        (("embed", bert, "a", "-c", 25), "more than the model's 24 positions"),
        (("embed", bert), "no texts given"),
    ]:
        assert message in isobit(*args, status=2).stderr


def test_locate_and_bench_take_an_encoder(isobit, output, cross_encoder):
    assert "agree on all" in isobit("locate", cross_encoder, "reference", "cpu").stdout
    report = output("bench", cross_encoder, "-r", 1, "--parallel", 2, "--json")
    assert (report["prefill_tokens"], report["decode_tps"]) == (POSITIONS, None)


@pytest.mark.parametrize(
    "config, extra, cause",
    [
        ({"hidden_act": "relu"}, {}, "'relu' is not supported"),
        ({"position_embedding_type": "relative_key"}, {}, "'relative_key' is not supported"),
        ({"architectures": ["BertForTokenClassification"]}, {}, "known kinds of BERT"),
        ({}, modules("Dense"), "Dense' is not supported"),
        ({}, modules("Pooling"), "no 1_Pooling/config.json"),
        ({}, CLS_POOLING | {"1_Pooling/config.json": {"pooling_mode": "max"}}, "one pooling mode"),
    ],
)
def test_conversion_refuses_what_it_would_get_wrong(refused, tmp_path, config, extra, cause):
    assert cause in refused("convert", write_bert(tmp_path / "m", config, extra), tmp_path / "o")
