"""The invariants. Each gives the points of a default fit, and those of its plain alternative."""

from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.robustness import baselines
from benchmarks.robustness.fits import Fit, flat, name_lists, nested, stacked
from benchmarks.robustness.labels import LABELS, wrong_classes
from pslearn import rules
from pslearn.annotation import Not

CHECKED = 0.25  # the share of the parts that true labels are added to
TIME_GIVEN, TIME_SLACK = 0.2, 0.2  # a share of the unchanged fit's time; and seconds


class Change(NamedTuple):
    needs: str  # traits of the set or the labels; one after "no-" must be absent
    compare: Callable[[Fit, np.random.Generator], tuple[float, float]]
    may_refuse: str | None = None  # traits of the sets on which a ValueError is a right answer


def changed(change):
    """The fit after the change, beside the fit before it."""
    return lambda fit, rng: (change(fit, rng).points, fit.points)


def added(**params):
    return changed(lambda fit, rng: fit.having(**params))


def without(**params):
    return lambda fit, rng: (fit.points, fit.having(**params).points)


def beside(baseline):
    return lambda fit, rng: (fit.points, baseline(fit))


# What must not matter.


def _seed(fit, rng):
    return fit.having(random_state=int(rng.integers(100, 1 << 30)))


def taken(choose):
    """``choose(n, rng)`` gives the places of the new examples among the n old ones."""

    def change(fit, rng):
        at = choose(len(fit.y), rng)
        return replace(fit, examples=[fit.examples[i] for i in at], y=[fit.y[i] for i in at])

    return changed(change)


def _some_twice(n, rng):
    return np.append(np.arange(n), rng.integers(n, size=(n + 1) // 2))


def _renamed(fit, rng):
    """Names that sort in another order. Tags keep their prefix, and O its name."""
    if not isinstance(fit.classes[0], str):
        name = dict(zip(fit.classes, (f"c{k}" for k in rng.permutation(1000)), strict=False)).get
    else:

        def name(value):
            start = 2 * (value[1:2] == "-")
            return value if value == "O" else f"{value[:start]}x{value[start:][::-1]}"

    def label(given):
        if isinstance(given, Mapping):
            return {
                name(k) if isinstance(v, float) else k: v if isinstance(v, float) else name(v)
                for k, v in given.items()
            }
        if isinstance(given, Not):
            return Not(name(given.label))
        return (
            set(map(name, given))
            if isinstance(given, Set)
            else None
            if given is None
            else name(given)
        )

    def examples(old):
        return [e._replace(truth=np.vectorize(name)(e.truth.astype(object))) for e in old]

    names = fit.names and {name(kind): own for kind, own in fit.names.items()}
    y = nested(map(label, flat(fit.y)), fit.y)
    return replace(
        fit, examples=examples(fit.examples), scored=examples(fit.scored), y=y, names=names
    )


def features(change):
    """``change(X, n, rng)`` gets all parts' features, of which the first n are trained on."""

    def apply(fit, rng):
        old = fit.examples + fit.scored
        sizes = [example.x[..., 0].size for example in old]
        X = change(stacked([e.x for e in old]).astype(float), sum(sizes[: len(fit.y)]), rng)
        parts = zip(old, np.split(X, np.cumsum(sizes)[:-1]), strict=True)
        new = [e._replace(x=x.reshape(*e.x.shape[:-1], -1)) for e, x in parts]
        return replace(fit, examples=new[: len(fit.y)], scored=new[len(fit.y) :])

    return changed(apply)


def _rescaled(X, n, rng):
    return X * 10 ** rng.uniform(-3, 3, X.shape[1])


def _outlier(X, n, rng):
    X[rng.integers(n), X.std(axis=0).argmax()] = 1e4 * np.abs(X).max()
    return X


def _noise(X, n, rng):
    return np.column_stack([X, rng.normal(0, X.std(axis=0).mean(), len(X))])


def _drift(X, n, rng):
    return np.column_stack([X, np.append(np.linspace(0, 1, n), np.linspace(1, 2, len(X) - n))])


# More true labels.


def checked(where=None, label=lambda true, wrong: true):
    """True labels on the first parts, in place of gaps and votes. ``where`` picks among them."""

    def change(fit, rng):
        truth, labels = flat([example.truth for example in fit.examples]), flat(fit.y)
        chosen = np.array([given is None or isinstance(given, Mapping) for given in labels])
        chosen[int(CHECKED * len(labels)) :] = False
        chosen &= True if where is None else where(fit, truth)
        for i, wrong in zip(
            np.flatnonzero(chosen), wrong_classes(fit, truth[chosen], rng), strict=True
        ):
            labels[i] = label(truth[i], wrong)
        return replace(fit, y=nested(labels, fit.y))

    return changed(change)


def _hits(fit, truth):
    if fit.names:
        return flat(rules.vote(fit.rules, fit.X(fit.examples))) != "O"
    return np.array([bool(votes) for votes in flat(fit.y)])


def _entities(fit, truth):
    return truth != "O"


# Additions.


def _weak_labels(fit, rng):
    spare = replace(fit, examples=fit.spare, y=[e.truth.astype(object) for e in fit.spare])
    kind = "real-noise" if fit.spare and isinstance(flat([fit.spare[0].real])[0], str) else "wrong"
    return replace(fit, weak=(fit.spare, LABELS[kind].make(spare, rng).y)) if fit.spare else fit


def _other_names(fit, rng):
    return replace(fit, names=name_lists(fit.spare))


def _own_names(fit, rng):
    return replace(fit, names=name_lists(fit.examples))


def _reject(fit, rng):
    label = "reject" if isinstance(fit.classes[0], str) else -5
    return without(loss="likelihood")(fit.having(reject_cost=0.15, reject_label=label), rng)


# What is not about accuracy.


def _score_sees_ruin(fit, rng):
    """How far `score` falls when the parts' features are shuffled, beside a quarter of truth."""
    if fit.kind == "words":
        words = iter(rng.permutation([word for e in fit.examples for word in e.x]).tolist())
        ruined = [e._replace(x=[next(words) for _ in e.x]) for e in fit.examples]
    else:
        X = stacked([example.x for example in fit.examples])
        X, ends = (
            X[rng.permutation(X.shape[0])],
            np.cumsum([np.prod(e.x.shape[:-1]) for e in fit.examples]),
        )
        pairs = zip(fit.examples, np.append(0, ends), ends, strict=False)
        ruined = [e._replace(x=X[start:end].reshape(e.x.shape)) for e, start, end in pairs]
    truth = flat([example.truth for example in fit.examples])
    said = [fit.model.score(fit.X(own), fit.labels(fit.y)) for own in (fit.examples, ruined)]
    true = [np.mean(fit.predicted(own) == truth) for own in (fit.examples, ruined)]
    return 100 * (said[0] - said[1]), 100 * (true[0] - true[1]) / 4


def in_time(change=lambda fit, rng: fit):
    """The time that was allowed as a percentage of the time taken, up to 100."""

    def compare(fit, rng):
        limit = TIME_GIVEN * fit.seconds
        taken = change(fit, rng).having(max_time=limit).seconds
        return 100 * min(1, (limit + TIME_SLACK) / taken), 100

    return compare


def _forest(fit, rng):
    return fit.having(estimator=ExtraTreesClassifier(10))


_FIT, _DENSE = "no-strokes no-beam", "dense no-strokes"
_more = partial(Change, may_refuse="")

CHANGES = {
    "constant": Change(_FIT, beside(baselines.constant)),
    "logistic": Change(f"{_FIT} no-whole", beside(baselines.logistic_regression)),
    "vote": Change("lists", beside(baselines.vote)),
    "fit-on-vote": Change("votes", beside(baselines.fit_on_vote)),
    "random-walker": Change("strokes", beside(baselines.random_walker)),
    "seed": Change(_FIT, changed(_seed)),
    "order": Change(_FIT, taken(lambda n, rng: rng.permutation(n))),
    "names": Change(f"{_FIT} parts no-named no-numbered", changed(_renamed)),
    "repeated": Change(_FIT, taken(lambda n, rng: np.tile(np.arange(n), 2))),
    "some-repeated": Change(_FIT, taken(_some_twice)),
    "rescaled": Change(_DENSE, features(_rescaled), "unscaled"),
    "outlier": Change(_DENSE, features(_outlier), "unscaled"),
    "noise": Change(_DENSE, features(_noise)),
    "drift": Change(_DENSE, features(_drift)),
    "more-labels": Change("gaps", checked()),
    "more-on-hits": _more("gaps rules", checked(_hits)),
    "more-on-entities": _more("gaps entities", checked(_entities)),
    "more-as-not": _more("gaps parts no-votes", checked(label=lambda true, wrong: Not(wrong))),
    "more-as-sets": _more(
        "gaps parts no-votes no-binary", checked(label=lambda true, wrong: {true, wrong})
    ),
    "name-list": Change("exact entities", changed(_other_names)),
    "training-names": Change("exact entities", changed(_own_names)),
    "weak-sequences": Change("exact sequences no-beam", changed(_weak_labels)),
    "weak-rows": Change("exact rows", changed(_weak_labels)),
    "durations": Change("sequences no-words no-votes", added(durations=True)),
    "annotation": Change("plain", without(annotation=None)),
    "reject": Change("sequences exact no-beam", _reject),
    "beam": Change("beam", without(beam=None)),
    "score": Change(f"{_FIT} no-unlabelled", _score_sees_ruin),
    "max-time": Change(_FIT, in_time()),
    "max-time-rules": Change("exact entities", in_time(_other_names)),
    "max-time-forest": Change("sequences dense", in_time(_forest)),
}
