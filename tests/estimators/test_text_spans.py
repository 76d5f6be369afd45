import pickle
import warnings

import numpy as np
import pytest
from toy_text import corpus

import pslearn
from pslearn import SequenceTagger
from pslearn.cli import main
from pslearn.datasets import generate_text
from pslearn.estimators import _text_spans
from pslearn.io import convert_scheme, tags_to_spans

X, Y = corpus()
X.append(["the", "well-known", "Mr.", "Stone", "met", "Port-au-Prince", "."])
Y.append(["O", "O", "B-PER", "I-PER", "O", "B-LOC", "O"])
TEXT = "😀 met Ada Stone\r\n\r\nnear  Lima and Mr. Stone met Port-au-Prince."
FOUND = [("Ada Stone", "PER"), ("Lima", "LOC"), ("Mr. Stone", "PER"), ("Port-au-Prince", "LOC")]


@pytest.fixture(scope="module")
def tagger():
    return SequenceTagger().fit(X, Y)


def found(tagger, text=TEXT, **options):
    return [(span.text, span.label) for span in tagger.predict_spans([text], **options)[0]]


@pytest.mark.parametrize("batch", [1, 1000])
def test_spans_index_their_own_text(tagger, monkeypatch, batch):
    monkeypatch.setattr(_text_spans, "_BATCH_TOKENS", batch)
    empty, spans, blank = tagger.predict_spans(iter(["", TEXT, " \n"]))
    assert empty == blank == []
    assert [(TEXT[span.start : span.end], span.label) for span in spans] == FOUND
    assert all(0.5 < span.confidence <= 1 for span in spans)


@pytest.mark.parametrize("scheme", ["IOB1", "BIOES"])
def test_every_scheme_gives_the_same_spans(scheme):
    assert found(SequenceTagger().fit(X, convert_scheme(Y, scheme))) == FOUND


def test_labels_that_are_no_tags_make_a_span_of_each_token():
    tagger = SequenceTagger(templates=["word[0]"]).fit([["a", "cat", "ran"]], [[0, 1, 2]])
    assert found(tagger, "a cat ran") == [("a", 0), ("cat", 1), ("ran", 2)]


def test_the_tokenisation_outlives_saving_pruning_and_more_training(tagger, tmp_path):
    tagger.save(tmp_path / "model")
    on_disk = SequenceTagger().encode(zip(X, Y, strict=True), tmp_path / "corpus")
    for model in (
        pslearn.load(tmp_path / "model").prune(),
        pickle.loads(pickle.dumps(tagger)).partial_fit([["up", "-", "to"]], [["O"] * 3]),
        SequenceTagger().fit(on_disk),
    ):
        assert model.tokenize("Mr. X-ray.") == [(0, 3), (4, 9), (9, 10)]


def test_the_command_line_cuts_plain_text_in_the_same_way(tagger, tmp_path, capsys):
    tagger.save(tmp_path / "model")
    (tmp_path / "text").write_text("Then Mr. Stone met Port-au-Prince.")
    assert main(["tag", str(tmp_path / "model"), str(tmp_path / "text")]) == 0
    assert "Port-au-Prince\tB-LOC" in capsys.readouterr().out


def test_your_own_tokenizer_is_used_and_checked(tagger):
    assert found(tagger, "met_Lima", tokenizer=lambda line: [(0, 3), (4, 8)]) == [("Lima", "LOC")]
    with pytest.raises(ValueError, match="pairs in order"):
        found(tagger, tokenizer=str.split)


def test_confidence_is_calibrated():
    train, test = (list(generate_text(n, random_state=n)) for n in (20_000, 10_000))
    tagger = SequenceTagger().fit([s for s, _ in train], [tags for _, tags in train])
    chances, right = [], []
    predicted = tagger.predict_spans(" ".join(words) for words, _ in test)
    for (words, tags), spans in zip(test, predicted, strict=True):
        starts = np.cumsum([0, *(len(word) + 1 for word in words)])
        true = {(starts[a], starts[b] - 1, kind) for a, b, kind in tags_to_spans(tags)}
        chances += [span.confidence for span in spans]
        right += [span[:3] in true for span in spans]
    for third in np.array_split(np.argsort(chances), 3):
        assert abs(np.take(chances, third).mean() - np.take(right, third).mean()) < 0.08


def test_wrong_input_is_named(tagger):
    with pytest.raises(ValueError, match=r"Write \[text\]"):
        tagger.predict_spans("met Ada")
    with pytest.raises(ValueError, match=r"Text 1 is \['met'"):
        tagger.predict_spans(["met", ["met", "Ada"]])
    with pytest.raises(ValueError, match="plain words"):
        SequenceTagger().fit([[{"a": 1}]], [["x"]]).predict_spans(["a"])


@pytest.mark.parametrize(
    "given", [[["Ada left Lima"]], [["Ada left Lima.", "So did I."]], [[], ["a"], ["So did I."]]]
)
def test_a_sentence_given_as_a_word_draws_a_warning(tagger, given):
    with pytest.warns(UserWarning, match="looks like a sentence"):
        tagger.predict(given)


def test_a_word_with_spaces_draws_none(tagger):
    with warnings.catch_warnings(action="error"):
        tagger.predict([["Rio de Janeiro", "won"], ["New York"]])
