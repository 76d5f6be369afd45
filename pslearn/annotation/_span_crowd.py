"""A model of annotators who err by whole spans, after Simpson and Gurevych (2019).

The true tags are a Markov chain. An annotator's mixing matrix depends on the tag that they gave
just before, so a span of three wrong tags is one error and not three. It also depends on whether
they marked nothing in an example where others did, which is seldom a judgement on each token.
"""

from typing import Any

import numpy as np

from pslearn._core import passes
from pslearn._core.chain import ChainOracle
from pslearn._data import padded
from pslearn._storage import require
from pslearn._text import schemes
from pslearn.annotation._unique_labels import UniqueLabels
from pslearn.annotation._votes import VoteMatrix

MAX_ENTRIES = 1 << 23  # of all annotators' matrices; beyond it each gets a single one
_ROUNDS = 8  # of EM; the labels have settled by then
_POOLED_VOTES = 50.0  # each column of a matrix starts from so many votes of the whole crowd
_FORBIDDEN = -30.0  # the score of a step against the scheme, which a true label may still take
_LEAST_PROBABILITY = 1e-3  # no model may overrule every vote


def n_entries(n_annotators: int, n_classes: int) -> int:
    return n_annotators * (n_classes + 1) * n_classes**2


def check_stored(matrices: dict[Any, np.ndarray], steps: Any, c: int) -> None:
    sound = all(m.shape == (c + 1, c, c) and ((m > 0) & (m <= 1)).all() for m in matrices.values())
    require(sound and None in matrices, "the annotators' matrices for spans")
    require(np.shape(steps) == (c + 2, c) and np.isfinite(steps).all(), "the crowd's chain of tags")


class SpanVotes:
    """The votes on some sequences, each with its context."""

    def __init__(self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray) -> None:
        from scipy.sparse import csr_array

        matrix, c = VoteMatrix(unique), len(unique.classes)
        self.annotators, self.classes, self.offsets = matrix.voters, unique.classes, offsets
        self.trusted, self.labelled = matrix.trusted_parts(codes), codes > 0
        voters, parts, tags = matrix.by_part(codes)
        example, outside = np.searchsorted(offsets, parts, "right") - 1, unique.column["O"]
        # A sheet is one annotator's work on one example.
        same_sheet = (np.diff(voters, prepend=-1) == 0) & (np.diff(example, prepend=-1) == 0)
        follows = same_sheet & (np.diff(parts, prepend=-1) == 1)
        context = np.where(follows, np.roll(tags, 1), outside)
        sheet, marks = np.cumsum(~same_sheet) - 1, tags != outside
        blank = (np.bincount(sheet, marks)[sheet] == 0) & (np.bincount(example, marks)[example] > 0)
        context[blank] = c
        at = parts, (voters * (c + 1) + context) * c + tags
        shape = len(codes), len(self.annotators) * (c + 1) * c
        self.votes = csr_array((np.ones(len(parts)), at), shape=shape)
        tally = np.append(np.zeros((1, c)), matrix.tally(), axis=0)[codes]
        tally += self.trusted[:, None] == np.arange(c)
        self.shares = tally / np.maximum(tally.sum(axis=1, keepdims=True), 1)

    def learn(self) -> tuple[dict[Any, np.ndarray], np.ndarray]:
        """Each annotator's matrices and the chain's scores, by EM from the shares of the votes."""
        model = self.maximise(self.shares)
        for _ in range(_ROUNDS - 1):
            model = self.maximise(self.posterior(*model))
        return model

    def maximise(self, probabilities: np.ndarray) -> tuple[dict[Any, np.ndarray], np.ndarray]:
        """The matrices are ``[context, said, true]``, with the whole crowd's under None."""
        c, probabilities = len(self.classes), probabilities * self.labelled[:, None]
        counts = (self.votes.T @ probabilities).reshape(-1, c + 1, c, c)
        pooled = counts.sum(axis=0) + np.eye(c) + 1 / c
        pooled /= pooled.sum(axis=1, keepdims=True)
        own = counts + _POOLED_VOTES * pooled
        own /= own.sum(axis=2, keepdims=True)
        matrices = {None: pooled, **dict(zip(self.annotators, own, strict=True))}
        matrices = {name: m.astype(np.float32) for name, m in matrices.items()}
        return matrices, self._steps(probabilities)

    def _steps(self, probabilities: np.ndarray) -> np.ndarray:
        """The log probabilities of the next tag, then of the first; and a row for the last."""
        filled = np.diff(self.offsets) > 0
        starts, before = self.offsets[:-1][filled], probabilities.copy()
        before[self.offsets[1:][filled] - 1] = 0
        counts = np.vstack([before[:-1].T @ probabilities[1:], probabilities[starts].sum(axis=0)])
        counts = counts + 0.1
        steps = np.log(counts / counts.sum(axis=1, keepdims=True))
        steps = np.vstack([steps, np.zeros(len(self.classes))])
        best = np.where(self.labelled, self.shares.argmax(axis=1), -1)
        pairs, first, last = schemes.count_neighbours(best, self.offsets, len(self.classes))
        if scheme := schemes.detect_scheme(self.classes, pairs, first, last, noisy=True):
            steps[~np.vstack(schemes.allowed_transitions(self.classes, scheme))] = _FORBIDDEN
        return steps

    def posterior(
        self, matrices: dict[Any, np.ndarray], steps: np.ndarray, model: np.ndarray | None = None
    ) -> np.ndarray:
        """Each part's marginals given all votes, and any probabilities from a `model`."""
        unary = self._unary(matrices, model)
        out = np.empty_like(unary)
        passes.marginalize(*self._chains(), unary, padded(steps, np.float64), 1.0, out)
        return out[:, : len(self.classes)]

    def best_path(self, matrices: dict[Any, np.ndarray], steps: np.ndarray) -> np.ndarray:
        """The likeliest tags. A vote that nobody checked stands: the chain alone knows less."""
        unary = self._unary(matrices, None)
        alone = np.flatnonzero(np.diff(self.votes.indptr) == 1)
        unary[alone, self.shares[alone].argmax(axis=1)] -= _FORBIDDEN / 3
        return passes.decode(*self._chains(), unary, padded(steps, np.float64))

    def _chains(self) -> tuple[ChainOracle, passes.Batch, np.ndarray]:
        examples = np.arange(len(self.offsets) - 1, dtype=np.int64)
        return ChainOracle(len(self.classes), np.float64), passes.Batch(self.offsets), examples

    def _unary(self, matrices: dict[Any, np.ndarray], model: np.ndarray | None) -> np.ndarray:
        c = len(self.classes)
        stacked = np.array([matrices.get(name, matrices[None]) for name in self.annotators])
        unary = self.votes @ np.log(stacked.reshape(-1, c), dtype=np.float64)
        if model is not None:  # the chain already counts the classes' shares
            model = model + _LEAST_PROBABILITY
            unary += np.log(model / model.mean(axis=0))
        bare = self.trusted >= 0
        unary[bare] = np.where(self.trusted[bare, None] == np.arange(c), 0, -np.inf)
        return padded(unary, np.float64, -np.inf)
