"""The readers against the published counts of public data sets."""

import gzip
import json

import numpy as np
import pytest

from pslearn.io import FormatWarning, read_arff, read_conll, read_sequences, tags_to_spans

pytestmark = pytest.mark.filterwarnings("error::pslearn.io.FormatWarning")


@pytest.mark.parametrize(
    ("name", "sequences", "tokens"),
    [
        ("conll2000/train.txt", 8936, 211_727),
        ("conll2000/test.txt", 2012, 47_377),
        ("conll2002-es/train.txt", 8323, 264_715),
        ("conll2002-es/testa.txt", 1915, None),
        ("conll2002-es/testb.txt", 1517, None),
        ("conll2003-crowd/dev.txt", 3250, None),
        ("conll2003-crowd/test.txt", 3453, None),
        ("ud-english-ewt/en_ewt-ud-dev.conllu", 2001, 25_147),
        ("ud-english-ewt/en_ewt-ud-test.conllu", 2077, 25_094),
        ("crfsuite/train_small.txt", 35, 945),
        ("crfsuite/test_small.txt", 39, 948),
        ("wikigold-distant/train.json", 1142, None),
        ("wikigold-distant/dev.json", 280, None),
        ("wikigold-distant/test.json", 274, None),
        ("webpage-distant/train.json", 385, None),
        ("webpage-distant/dev.json", 99, None),
        ("webpage-distant/test.json", 135, None),
    ],
)
def test_sequences_and_tokens(data_dir, name, sequences, tokens):
    X, y = read_sequences(data_dir / f"{name}.gz")
    assert len(X) == sequences
    assert tokens in (None, sum(map(len, X)))
    assert all(label is not None for labels in y for label in labels)


def test_distant_tags_take_their_names(data_dir):
    names = json.loads(
        gzip.decompress((data_dir / "wikigold-distant/tag_to_id.json.gz").read_bytes())
    )
    _, y = read_sequences(data_dir / "wikigold-distant/dev.json.gz", label_names=names)
    assert sum(tags[start][0] == "I" for tags in y for start, _, _ in tags_to_spans(tags)) == 2


def test_crowd_workers(data_dir):
    path = data_dir / "conll2003-crowd/train.txt.gz"
    X, said = read_conll(path, label_column=slice(2, None))
    gold = read_conll(path, label_column=1)[1]
    assert (len(X), sum(map(len, X))) == (5916, 78_107)
    workers = [set().union(*labels) for labels in said]
    assert len(set().union(*workers)) == 47
    assert np.mean(list(map(len, workers))) == pytest.approx(4.3, abs=0.05)
    right = [
        tag == truth
        for labels, truths in zip(said, gold, strict=True)
        for label, truth in zip(labels, truths, strict=True)
        for tag in label.values()
    ]
    assert np.mean(right) == pytest.approx(0.909, abs=0.0005)


@pytest.mark.parametrize(("name", "texts", "spans"), [("training", 1235, 527), ("eval", 500, 238)])
def test_prodigy(data_dir, name, texts, spans):
    _, y = read_sequences(data_dir / f"prodigy/fashion_brands_{name}.jsonl.gz")
    assert (len(y), sum(len(tags_to_spans(tags)) for tags in y)) == (texts, spans)


def test_doccano(data_dir):
    with pytest.warns(FormatWarning, match=r"cuts a token.*\(6 times"):
        _, y = read_sequences(data_dir / "doccano/admin.jsonl.gz")
    counts = [len(tags_to_spans(tags)) for tags in y]
    assert (len(y), sum(counts), counts.count(0)) == (454, 444, 223)


def test_both_old_doccano_formats_agree(data_dir):
    names = {12: "LOC", 13: "PER", 14: "ORG"}
    X, said = read_sequences(data_dir / "doccano-legacy/labeling.jsonl.gz", label_names=names)
    second_user = [[label[2] for label in labels] for labels in said]
    assert read_sequences(data_dir / "doccano-legacy/labeling_text_label.jsonl.gz") == (
        X,
        second_user,
    )
    assert [set(labels[0]) for labels in said] == [{1, 2}, {2}]


@pytest.mark.parametrize(
    ("name", "split", "shape"),
    [
        ("yeast", "train", (1500, 103, 14)),
        ("yeast", "test", (917, 103, 14)),
        ("bibtex", "train", (4880, 1836, 159)),
        ("bibtex", "test", (2515, 1836, 159)),
    ],
)
def test_multi_label(data_dir, name, split, shape):
    folder = data_dir / name
    X, y = read_arff(folder / f"{name}-{split}.arff.gz", labels=folder / f"{name}.xml.gz")
    assert (*X.shape, y.shape[1]) == shape
    assert set(np.unique(y)) == {0, 1}
