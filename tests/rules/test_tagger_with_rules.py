"""SequenceTagger(rules=...)."""

import pickle
import warnings

import numpy as np
import pytest
from sklearn.base import clone

from pslearn import SequenceTagger, load
from pslearn._text.schemes import convert, to_spans
from pslearn.annotation import Noisy, Not
from pslearn.metrics import span_f1
from pslearn.rules import Names, Pattern, vote
from tests.named_text import NAMES, named_text

X, Y = named_text(300, 0)
X_TEST, Y_TEST = named_text(150, 1)
PEOPLE = [name + " Vane" * (at % 3 == 0) for at, name in enumerate(NAMES["PER"])]
LISTS = {"people": Names(PEOPLE[::2], "PER"), "places": Names(NAMES["LOC"][::2], "LOC")}
FEW = Y[:60] + [None] * 240


def mistaken(words):
    return [(at, at + 1, "LOC") for at, word in enumerate(words) if word == "often"]


def f1(tagger):
    return span_f1(Y_TEST, tagger.predict(X_TEST))


@pytest.fixture(scope="module")
def alone():
    return SequenceTagger(rules=LISTS | {"odd": mistaken}).fit(X)


@pytest.fixture(scope="module")
def taught():
    return SequenceTagger(rules=LISTS | {"odd": mistaken}).fit(X, FEW)


def test_the_votes_spans_stay_and_more_are_found(alone):
    voted, predicted = vote(alone.rules, X_TEST), alone.predict(X_TEST)
    assert all(set(to_spans(a)) <= set(to_spans(b)) for a, b in zip(voted, predicted, strict=True))
    assert f1(alone) > span_f1(Y_TEST, voted) + 0.05


def test_true_labels_overrule_a_wrong_rule(alone, taught):
    assert f1(taught) > max(f1(alone), f1(SequenceTagger().fit(X[:60], Y[:60])) - 0.005)
    assert taught.predict([["they", "often", "met", "Zed", "."]])[0][1] == "O"


def test_a_handful_of_true_labels_do_no_harm():
    perfect = {"people": Names(PEOPLE, "PER"), "places": Names(NAMES["LOC"], "LOC")}
    for n in 2, 12:
        assert f1(SequenceTagger(rules=perfect).fit(X, Y[:n] + [None] * (300 - n))) == 1


@pytest.mark.parametrize("name", ["alone", "taught"])
def test_every_way_to_predict_runs_the_rules(name, request):
    tagger, few = request.getfixturevalue(name), X_TEST[:20]
    tags = tagger.predict(few)
    flat = [word for words in few for word in words]
    assert tagger.predict(flat, lengths=list(map(len, few))) == tags
    assert [paths[0][0] for paths in tagger.predict_nbest(few, 2)] == tags
    likeliest = tagger.classes_[np.concatenate(tagger.predict_marginals(few)).argmax(axis=1)]
    assert np.mean(likeliest == np.concatenate(tags)) > 0.98
    assert tagger.score(few, tags) == 1
    assert [e.label for e in tagger.explain(few[0])] == tags[0]
    spans = tagger.predict_spans([" ".join(few[0])])[0]
    assert [span.label for span in spans] == [kind for _, _, kind in to_spans(tags[0])]
    assert tagger.predict([[]]) == [[]]


@pytest.mark.parametrize("name", ["alone", "taught"])
def test_lists_are_saved_and_functions_are_asked_for(name, request, tmp_path):
    tagger = request.getfixturevalue(name)
    tagger.save(tmp_path / "model")
    with pytest.raises(ValueError, match="odd"):
        load(tmp_path / "model")
    for again in (
        load(tmp_path / "model", rules={"odd": mistaken}),
        pickle.loads(pickle.dumps(tagger)),
    ):
        assert again.predict(X_TEST) == tagger.predict(X_TEST)
        assert again.get_params() == tagger.get_params() == clone(tagger).get_params()


def test_a_users_pin_overrules_a_rule(alone):
    words = ["we", "met", *PEOPLE[0].split()]
    assert alone.predict([words]) == [["O", "O", "B-PER", "I-PER"]]
    assert alone.predict([words], pinned=[[None, None, None, "I-LOC"]])[0][2:] == ["B-LOC", "I-LOC"]


def test_a_list_that_training_never_met_still_marks_its_names():
    with pytest.warns(UserWarning, match=r"\['firms'\] marked nothing"):
        tagger = SequenceTagger(rules=LISTS | {"firms": Names(["Acme Ltd"], "ORG")}).fit(X[:30])
    assert tagger.predict([["Acme", "Ltd"]]) == [["B-ORG", "I-ORG"]]


@pytest.mark.parametrize("n_true", [3, 60])
def test_the_scheme_of_the_true_labels_is_kept(n_true):
    y = [convert(tags, "BIOES") for tags in Y[:n_true]] + [None] * (100 - n_true)
    tagger = SequenceTagger(rules=LISTS).fit(X[:100], y)
    assert tagger.predict([["in", NAMES["LOC"][0], "."]]) == [["O", "S-LOC", "O"]]


@pytest.mark.parametrize("y", [None, FEW[:100]], ids=["alone", "taught"])
def test_columns_an_encoder_and_validation_go_with_rules(y):
    def columns(sentences):
        return [[(word[-1], word) for word in words] for words in sentences]

    def encoder(sentences):
        return [np.array([[word.istitle(), len(word)] for word in s], float) for s in sentences]

    templates = ["columns: last word", "word.builtin", "last[0]"]
    tagger = SequenceTagger(rules=LISTS, templates=templates, encoder=encoder)
    tagger.fit(columns(X[:100]), y, validation=(columns(X[200:]), Y[200:]))
    assert span_f1(Y_TEST, tagger.predict(columns(X_TEST))) > span_f1(Y_TEST, vote(LISTS, X_TEST))


def test_a_failed_fit_leaves_the_model(alone):
    tagger = pickle.loads(pickle.dumps(alone))
    with pytest.raises(ValueError, match="No rule marked anything"):
        tagger.fit([["nothing", "here"]])
    assert tagger.predict(X_TEST) == alone.predict(X_TEST)
    with pytest.raises(ValueError, match="needs them to predict"):
        tagger.set_params(rules=None).predict(X_TEST)
    assert tagger.fit([["a"]], [["A"]]).predict([["a"]]) == [["A"]]


def test_what_cannot_go_with_rules_is_refused(tmp_path):
    tagger = SequenceTagger(rules={"r": Pattern("a", "X")})
    corpus = SequenceTagger().encode([(["a"], ["O"])], tmp_path / "corpus")
    for attempt, message in [
        (lambda: tagger.fit(corpus), "was encoded with the rules None"),
        (lambda: tagger.fit([["a"]], [["NOUN"]]), "tags such as"),
        (lambda: tagger.fit([["a"]], [["O", "O"]]), "sequence 0"),
        (lambda: clone(tagger).set_params(annotation=Noisy(0.1)).fit([["a"]]), "taken as true"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()


@pytest.mark.parametrize("y", [[None] * 300, FEW], ids=["alone", "taught"])
def test_rules_train_from_a_corpus_as_in_memory(y, tmp_path):
    tagger = SequenceTagger(rules=LISTS)
    corpus = tagger.encode(zip(X, y, strict=True), tmp_path / "corpus")
    assert f1(clone(tagger).fit(corpus)) == pytest.approx(f1(tagger.fit(X, y)), abs=0.01)


def test_rules_train_from_a_stream_and_go_on_from_a_model(alone, taught):
    stream = SequenceTagger(rules=LISTS)
    for first in range(0, 300, 50):
        stream.partial_fit(X[first : first + 50])
    assert f1(stream) >= span_f1(Y_TEST, vote(LISTS, X_TEST))
    for fitted in alone, taught:
        again = pickle.loads(pickle.dumps(fitted)).set_params(warm_start=True).fit(X, FEW)
        assert f1(again.partial_fit(X[:60], Y[:60])) > f1(taught) - 0.02


def test_a_stream_does_not_unlearn_the_names_that_the_rules_miss(alone):
    stream, more = pickle.loads(pickle.dumps(alone)), named_text(600, 7)[0]
    for first in range(0, 600, 10):
        stream.partial_fit(more[first : first + 10])
    assert f1(stream) > f1(alone) - 0.02


@pytest.mark.parametrize("checked", ["hits", "entities"])
def test_true_labels_on_some_kinds_of_token_alone_do_no_harm(checked):
    chosen = vote(LISTS, X) if checked == "hits" else Y
    y = [
        [tag if mark != "O" else None for tag, mark in zip(tags, marks, strict=True)]
        for tags, marks in zip(Y[:100], chosen, strict=False)
    ]
    plain = SequenceTagger(rules=LISTS).fit(X)
    assert f1(SequenceTagger(rules=LISTS).fit(X, y + [None] * 200)) > f1(plain) - 0.02


@pytest.mark.parametrize("label", ["O", Not({"B-LOC", "I-LOC"}), {"O", "B-PER"}], ids=repr)
def test_any_label_that_rules_a_tag_out_overrules_a_rule(label):
    y = [
        [label if word == "often" else tag for word, tag in zip(words, tags, strict=True)]
        for words, tags in zip(X, Y, strict=True)
    ]
    tagger = SequenceTagger(rules=LISTS | {"odd": mistaken}).fit(X, y)
    assert tagger.predict([["they", "often", "met", "Zed", "."]])[0][1] != "B-LOC"


def test_a_list_of_the_training_names_is_not_leaned_on_alone():
    seen = {kind: set() for kind in NAMES}
    for words, tags in zip(X[:80], Y[:80], strict=True):
        for start, end, kind in to_spans(tags):
            seen[kind].add(" ".join(words[start:end]))
    rules = {kind: Names(sorted(names), kind) for kind, names in seen.items()}
    plain = SequenceTagger().fit(X[:80], Y[:80])
    assert f1(SequenceTagger(rules=rules).fit(X[:80], Y[:80])) > f1(plain) - 0.02


@pytest.mark.parametrize("label", ["O", Not({"B-ORG", "I-ORG"}), {"O", "B-FOOD"}], ids=str)
def test_true_labels_on_the_whole_text_overrule_a_rule_however_short_it_is(label):
    words = [["we", "baked", "Apple", "tart"], ["Apple", "hired"]] * 30
    y = [["O", "O", label, "O"], ["B-ORG", "O"]] * 30
    tagger = SequenceTagger(rules={"firms": Names(["Apple"], "ORG")})
    with warnings.catch_warnings(action="ignore"):
        assert tagger.fit(words, y).predict(words[:1])[0][2] != "B-ORG"
