import copy
import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from toy_text import corpus

import pslearn
from pslearn import SequenceTagger
from pslearn.cli import main
from pslearn.datasets import generate_text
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


def test_spans_index_their_own_text(tagger):
    empty, spans, blank = tagger.predict_spans(iter(["", TEXT, " \n"]))
    assert empty == blank == []
    assert [(TEXT[span.start : span.end], span.label) for span in spans] == FOUND
    assert all(0.5 < span.confidence <= 1 for span in spans)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_long_and_many_texts_give_the_spans_of_their_lines(tagger, n_jobs):
    long = (TEXT + "\n") * 2500
    texts = [TEXT] * 1500 + [long, "", long + TEXT, TEXT]
    found = copy.copy(tagger).set_params(n_jobs=n_jobs).predict_spans(texts)
    assert [len(spans) // 4 for spans in found] == [1] * 1500 + [2500, 0, 2501, 1]
    for text, spans in zip(texts, found, strict=True):
        assert [(text[s.start : s.end], s.label) for s in spans] == FOUND * (len(spans) // 4)


@pytest.mark.parametrize(
    "marked",
    [
        "Hoy vino la Sra/B ./I Ruiz/I a casa con pan .",
        "Gestern kam Prof/B ./I Dr/I ./I Weber/I nach Hause .",
        "Вчера пришёл А/B ./I С/I ./I Пушкин/I домой .",
    ],
)
def test_a_long_line_gives_the_spans_of_its_sentences(marked):
    words, _, marks = zip(*(token.partition("/") for token in marked.split()), strict=True)
    tagger = SequenceTagger().fit([words] * 20, [[f"{m}-P" if m else "O" for m in marks]] * 20)
    sentence = " ".join(words).replace(" .", ".") + " "
    assert len(found(tagger, sentence)) == 1
    assert found(tagger, sentence * 8) == found(tagger, sentence) * 8


def test_a_language_cuts_long_lines_into_sentences():
    pytest.importorskip("sentencex")
    tagger = SequenceTagger(templates=["word[-1].outside"]).fit([["ab"] * 3], [["B-X", "O", "O"]])
    text = "Hoy vino la Sra. Ruiz. " * 9
    assert found(tagger, text) == [("Hoy", "X")]
    assert found(tagger, text, language="es") == [("Hoy", "X")] * 9


@pytest.mark.parametrize("scheme", ["IOB1", "BIOES"])
def test_every_scheme_gives_the_same_spans(scheme):
    assert found(SequenceTagger().fit(X, convert_scheme(Y, scheme))) == FOUND


@pytest.mark.parametrize("labels", [[0, 1, 1, 2], ["number", "street", "street", "O"]])
def test_labels_that_are_no_tags_make_a_span_of_each_run(labels, tmp_path, capsys):
    tagger = SequenceTagger(templates=["word[0]"]).fit([["12", "High", "St", "now"]], [labels])
    expected = [("12", labels[0]), ("High St", labels[1])] + [("now", 2)] * (labels[3] == 2)
    assert found(tagger, "12 High St now") == expected
    tagger.save(tmp_path / "model")
    (tmp_path / "text").write_text("12 High St now")
    assert main(["tag", str(tmp_path / "model"), str(tmp_path / "text"), "--json"]) == 0
    assert [
        (s["text"], s["label"]) for s in json.loads(capsys.readouterr().out)["spans"]
    ] == expected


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


@pytest.mark.parametrize("threads", ["1", "2"])
def test_the_command_writes_the_same_columns_by_either_way(tagger, tmp_path, capsys, threads):
    tagger.save(tmp_path / "model")
    (tmp_path / "text").write_text(f"{TEXT} \x1b[2J \u202eno\u2028é\n" * 1200, "utf-8")
    command = ["tag", str(tmp_path / "model"), str(tmp_path / "text"), "--threads", threads]
    assert main(command) == 0
    compiled = capsys.readouterr().out
    assert main([*command, "--confidence"]) == 0
    by_records = [line.rpartition("\t")[0] for line in capsys.readouterr().out.split("\n")]
    assert compiled.split("\n") == by_records and "\x1b" not in compiled


@pytest.mark.parametrize(
    "text",
    [
        "Boston MA\nAustin TX\n\nDenver CO\nMiami FL\n",
        "Plan B\nVitamin E\nSize M\nRoute S\n",
        "Take I-95\nTake I-80\nTake I-10\n",
        "km/h m/s\nand/or AC/DC\n",
        "ADA LEFT PARIS\nBOB LEFT ROME\nEVE WON GOLD\n",
        "Ada\nBob Ray\nEve\nTom\n",
    ],
)
def test_the_command_keeps_every_word_of_text_that_looks_like_columns(
    tagger, tmp_path, capsys, text
):
    tagger.save(tmp_path / "model")
    (tmp_path / "text").write_text(text)
    assert main(["tag", str(tmp_path / "model"), str(tmp_path / "text")]) == 0
    words = [line.split("\t")[0] for line in capsys.readouterr().out.splitlines()]
    assert "".join(words) == "".join(text.split())


def test_your_own_tokenizer_is_used_and_checked(tagger):
    assert found(tagger, "met_Lima", tokenizer=lambda line: [(0, 3), (4, 8)]) == [("Lima", "LOC")]
    with pytest.raises(ValueError, match="pairs in order"):
        found(tagger, tokenizer=str.split)


def test_confidence_is_calibrated():
    train, test = (list(generate_text(n, random_state=n)) for n in (20_000, 10_000))
    tagger = SequenceTagger().fit([s for s, _ in train], [tags for _, tags in train])
    confidences, right = [], []
    predicted = tagger.predict_spans(" ".join(words) for words, _ in test)
    for (words, tags), spans in zip(test, predicted, strict=True):
        starts = np.cumsum([0, *(len(word) + 1 for word in words)])
        true = {(starts[a], starts[b] - 1, kind) for a, b, kind in tags_to_spans(tags)}
        confidences += [span.confidence for span in spans]
        right += [span[:3] in true for span in spans]
    thirds = np.array_split(np.argsort(confidences), 3)
    gaps = [np.take(confidences, third).mean() - np.take(right, third).mean() for third in thirds]
    assert np.abs(gaps).mean() < 0.08


def test_wrong_input_is_named(tagger):
    with pytest.raises(ValueError, match=r"Write \[text\]"):
        tagger.predict_spans("met Ada")
    with pytest.raises(ValueError, match=r"Text 1 is \['met'"):
        tagger.predict_spans(["met", ["met", "Ada"]])
    with pytest.raises(ValueError, match="column that holds"):
        tagger.predict_spans(pd.DataFrame({"text": ["met Ada"]}))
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
