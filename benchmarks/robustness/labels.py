"""The kinds of label. Each turns a fit on true labels into one on that kind."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from benchmarks.robustness.fits import Fit, flat, name_lists, nested
from pslearn import annotation as channels
from pslearn.io import tags_to_spans

KEPT, WRONG = 0.3, 0.2  # shares of the labels


class Labels(NamedTuple):
    needs: str  # traits of the set; one after "no-" must be absent
    gives: str  # traits that changes may need: see `changes.CHANGES`
    make: Callable[[Fit, np.random.Generator], Fit]


def relabelled(fit, labels, channel=None):
    fit = replace(fit, y=nested(labels, fit.y))
    return fit if channel is None else fit.having(annotation=channel)


def drawn_from(channel, told="the same"):
    """Labels that a channel draws. Either argument may be a function of the classes."""

    def make(fit, rng):
        true = channel(fit.classes) if callable(channel) else channel
        weak = true.sample([labels.ravel().tolist() for labels in fit.y], fit.classes, rng)
        labels = [label for own in weak for label in own]
        return relabelled(fit, labels, true if told == "the same" else told)

    return make


def some_are(other, share=1 - KEPT, channel=None):
    """``other(true class, a wrong one)`` replaces this share of the labels."""

    def make(fit, rng):
        truth = flat(fit.y)
        chosen = rng.random(len(truth)) < share
        pairs = zip(truth, wrong_classes(fit, truth, rng), chosen, strict=True)
        return relabelled(fit, [other(t, w) if is_in else t for t, w, is_in in pairs], channel)

    return make


def wrong_classes(fit, truth, rng):
    classes = np.array(fit.classes, object)
    steps = rng.integers(1, len(classes), len(truth))
    return classes[(np.searchsorted(classes, truth) + steps) % len(classes)]


def real(channel=None):
    return lambda fit, rng: relabelled(fit, flat([e.real for e in fit.examples]), channel)


def _annotators(classes):
    rates = {"good": 0.1, "fair": 0.25, "poor": 0.45}
    return channels.Crowd({k: channels.Noisy(r).mixing_matrix(classes) for k, r in rates.items()})


def _halves(classes):
    return channels.Superclasses({"first half": classes[: (len(classes) + 1) // 2]}, rate=0.6)


def _right_votes(fit, rng):
    votes = [{j: t for j in range(4) if rng.random() < 0.5} for t in flat(fit.y)]
    return relabelled(fit, votes, channels.Rules())


def _clean_and_noisy(fit, rng):
    noisy = drawn_from(channels.Noisy(0.3))(fit, rng)
    n_clean = len(labels := flat(fit.y)) // 5
    labels[n_clean:] = [{"cheap": label} for label in flat(noisy.y)[n_clean:]]
    return relabelled(fit, labels, channels.Sources({"cheap": channels.Noisy(0.3)}))


def _ticked(fit, rng):
    labels = flat(fit.y)
    return relabelled(fit, labels * (rng.random(len(labels)) < 0.5), channels.Unmarked(0.5))


def _listed_names(fit, rng):
    return replace(relabelled(fit, [None] * len(flat(fit.y))), names=name_lists(fit.spare))


def _few_sentences(fit, rng):
    y = [labels if i % 5 == 0 else np.full_like(labels, None) for i, labels in enumerate(fit.y)]
    return replace(fit, y=y)


def _as(whole):
    return lambda fit, rng: replace(fit, whole=whole)


def _order(example, labels):
    return channels.Order([label for label, _ in groupby(labels)])


def _record(example, tags):
    values = {}
    for start, end, kind in tags_to_spans(tags):
        values.setdefault(kind, []).append(" ".join(example.x[start:end]))
    return channels.Fields(values)


_gap, _other = (lambda true, wrong: None), (lambda true, wrong: wrong)
_ANY, _ONE = "no-strokes", "parts no-beam"  # any estimator; one class for each part
_ALONE = f"{_ONE} no-spans"  # errors of single parts, which break the tags of spans

# "exact": no channel, and right where given. "gaps": true labels can be added. "plain": the same
# labels can be fitted without the channel. "rules" have hits, and "lists" are in rules=.
LABELS = {
    "true": Labels(_ANY, "exact", lambda fit, rng: fit),
    "missing": Labels(f"{_ANY} no-beam", "exact gaps", some_are(_gap)),
    "few-sentences": Labels("words no-beam", "exact gaps", _few_sentences),
    "wrong": Labels(f"{_ANY} no-beam", "", some_are(_other, WRONG)),
    "sets": Labels(f"{_ONE} no-binary", "exact", some_are(lambda true, wrong: {true, wrong})),
    "not": Labels(_ONE, "exact", some_are(lambda true, wrong: channels.Not(wrong))),
    "soft": Labels(_ONE, "", some_are(lambda true, wrong: {true: 0.7, wrong: 0.3})),
    "noisy": Labels(f"{_ANY} no-beam", "plain", some_are(_other, WRONG, channels.Noisy(WRONG))),
    "noisy-auto": Labels(_ALONE, "plain", some_are(_other, WRONG, channels.Noisy("auto"))),
    "at-random": Labels(_ONE, "plain", drawn_from(channels.MissingAtRandom(KEPT))),
    "candidates": Labels(_ALONE, "plain", drawn_from(channels.Independent(0.15))),
    "quasi": Labels(
        "rows no-binary", "plain", some_are(lambda t, w: {t, w}, 0.5, channels.QuasiIndependent())
    ),
    "complementary": Labels("rows", "plain", drawn_from(channels.Complementary())),
    "superclasses": Labels(f"{_ALONE} rows no-binary", "named", drawn_from(_halves)),
    "crowd": Labels(_ALONE, "votes", drawn_from(_annotators, channels.Crowd())),
    "sources": Labels(_ALONE, "", _clean_and_noisy),
    "votes": Labels("rows", "votes gaps", _right_votes),
    "unmarked": Labels("entities", "plain", drawn_from(channels.Unmarked(0.5))),
    "ticked": Labels("tags", "plain", _ticked),
    "name-lists": Labels("entities", "gaps rules lists unlabelled", _listed_names),
    "stamps": Labels("runs", "plain", drawn_from(channels.Timestamps())),
    "orders": Labels("runs no-binary", "whole", _as(_order)),
    "records": Labels("entities", "whole", _as(_record)),
    "real-crowd": Labels("real-crowd", "votes", real(channels.Crowd())),
    "real-rules": Labels("real-rules", "votes gaps rules", real(channels.Rules())),
    "real-sets": Labels("real-sets", "", real()),
    "real-noise": Labels("real-noise", "", real()),
    "real-strokes": Labels("strokes", "", lambda fit, rng: fit),
}
