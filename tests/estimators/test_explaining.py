from itertools import product

import numpy as np
import pytest
from scipy import sparse
from toy_text import corpus, noisy_chain

from pslearn import SequenceTagger


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_margins_and_effects_agree_with_enumeration(form):
    X, y = noisy_chain(60, length=4)
    tagger = SequenceTagger().fit(list(map(form, X)), y)
    unary = X[0] @ tagger.coef_.T + tagger.intercept_
    steps, (starts, ends) = tagger.transitions_, tagger.boundaries_

    def terms(path):
        return [starts[path[0]], *steps[path[:-1], path[1:]], ends[path[-1]]]

    def score(path):
        return unary[range(4), path].sum() + sum(terms(path))

    best, *others = sorted(product(range(3), repeat=4), key=score, reverse=True)
    for at, why in enumerate(tagger.explain(form(X[0]))):
        second = next(path for path in others if path[at] != best[at])
        assert (why.label, why.rival) == (best[at], second[at])
        assert why.margin == pytest.approx(score(best) - score(second), abs=1e-4)
        expected = np.subtract(terms(best), terms(second))[at : at + 2]
        assert [effect for _, effect in why.transitions] == pytest.approx(expected, abs=1e-4)
        if form is sparse.csr_matrix:  # Dense features count from their mean.
            effects = X[0][at] * (tagger.coef_[why.label] - tagger.coef_[why.rival])
            named = dict(zip(tagger.feature_names_, effects, strict=True))
            assert dict(why.features) == pytest.approx(named, abs=1e-4)


def test_the_deciding_feature_is_named_first():
    tagger = SequenceTagger(templates=["word[0]", "word[-1]"]).fit(*corpus())
    why = tagger.explain(["met", "Lima", "\x1b"], n=1)
    assert [each.label for each in why] == tagger.predict([["met", "Lima", "\x1b"]])[0]
    assert [name for name, _ in why[1].features] == ["word[0]=Lima"]
    assert str(why[1]).startswith("'Lima' is B-LOC (") and "\x1b" not in str(why[2])


@pytest.mark.parametrize("hidden", [None, 4])
def test_an_effect_is_what_the_lead_loses_without_the_feature(hidden):
    X = [[{"a": 1, "b": 1}, {"b": 1, "c": 1}], [{"c": 1}, {"a": 1, "c": 1}]] * 5
    tagger = SequenceTagger(hidden=hidden).fit(X, [["x", "y"], ["y", "x"]] * 5)
    (why,) = tagger.explain([["a", "b", "a", "unseen"]])
    for name, rest in ("a", ["b"]), ("b", ["a", "a"]):
        (without,) = tagger.explain([rest])
        lead = without.margin if without.label == why.label else -without.margin
        assert dict(why.features)[name] == pytest.approx(why.margin - lead, abs=1e-4)


def test_an_empty_sequence_and_a_single_class_have_no_rival():
    tagger = SequenceTagger().fit([["a"]], [["x"]])
    assert tagger.explain([]) == []
    assert str(tagger.explain(["b"])[0]) == "'b' is x (100%)"


def test_a_tagger_with_durations_is_refused():
    y = [[0] * 6 + [1] * 6] * 8
    X = [np.random.default_rng(k).normal(np.c_[labels], 0.8) for k, labels in enumerate(y)]
    with pytest.raises(ValueError, match="durations=False"):
        SequenceTagger(durations=True, alpha=0.1).fit(X, y).explain(X[0])
