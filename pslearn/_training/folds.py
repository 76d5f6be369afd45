"""A bounded sample of a problem, and its folds. Nothing that is held out leaks into training.

Copies of an example share a fold, and a few long examples are held out in long blocks.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, concatenate, example_hashes, offsets_of, ranges_of, sums_of
from pslearn._training.problem import Problem

FEWEST_GROUPS = 8  # with fewer labelled examples than this, blocks of them are held out
# Examples with the same features are not copies, but draws from few values, if they repeat more
# often than this on average, or if their labels differ in more than this share of the cases.
_MOST_COPIES, _MOST_DISAGREEING = 10, 0.2
_LONG = 256  # parts of an example that is a recording or an image


def sample_of(
    problem: Problem, share: float, rng: np.random.Generator, is_true: NDArray | None = None
) -> Packed:
    """About this share of the labelled examples. Any other example in the result has no label.

    Examples with a code that `is_true` marks come first, up to half of the sample.
    """
    n = problem.n_examples
    size = min(n, max(round(share * n), 2 * FEWEST_GROUPS))
    order = rng.permutation(n)
    if is_true is not None and size < n:
        has_true = np.concatenate(
            [
                np.maximum.reduceat(is_true[data.codes_of(own)], offsets_of(data.lengths[own])[:-1])
                for data, own in problem.batches()
            ]
        )[order]
        order = order[np.argsort(~(has_true & (np.cumsum(has_true) <= size // 2)), kind="stable")]
    copies = []
    for data, examples in problem.backend.select(np.sort(order[:size]), order[:0]):
        copy = data if len(examples) == len(data) else problem.predictor.take(data, examples)
        copies.append(only(data, np.isin(owners(data), examples)) if copy is None else copy)
    data = copies[0] if len(copies) == 1 else concatenate(copies, problem.tables)
    surplus = size / (share * n)
    if surplus < 2 or not problem.structure.has_runs:
        return data
    # So few recordings are still too much, so some blocks of each stand for it.
    blocks = replace(data, sample_weight=None, offsets=_blocks(data, int(2 * surplus * size)))
    labelled = blocks.labelled()
    kept = labelled[np.linspace(0, len(labelled) - 1, 2 * size).astype(np.intp)]
    return cut(data, blocks.offsets).take(np.unique(kept))


def only(data: Packed, parts: NDArray[np.bool_]) -> Packed:
    """The data with labels on these parts alone."""
    return replace(data, codes=data.codes * parts)


def owners(data: Packed) -> NDArray[np.int64]:
    """The example of each part."""
    return np.repeat(data.everything, data.lengths)


def cut(data: Packed, offsets: NDArray[np.int64]) -> Packed:
    """The same parts as more and shorter examples."""
    wholes = np.minimum(np.searchsorted(data.offsets, offsets[:-1], "right"), len(data)) - 1
    weights = None if data.sample_weight is None else data.sample_weight[wholes]
    return replace(data, offsets=offsets, sample_weight=weights)


def copy_groups(data: Packed, examples: NDArray[np.int64]) -> NDArray[np.intp]:
    """A number for each of these examples, from 0, which its copies share."""
    groups = np.unique(example_hashes(data)[examples], return_inverse=True)[1]
    apart = np.arange(len(examples))
    if not max(FEWEST_GROUPS, len(examples) / _MOST_COPIES) <= groups.max() + 1 < len(examples):
        return apart
    places = np.arange(len(data.codes)) - np.repeat(data.offsets[:-1], data.lengths) + 1
    codes = data.codes if data.tables is None else data.tables.virtual.argmax(axis=1)[data.codes]
    labels = sums_of(codes * places, data.offsets)[examples]
    first = np.empty(groups.max() + 1, labels.dtype)
    first[groups] = labels
    differ = np.bincount(groups, labels != first[groups])[np.bincount(groups) > 1] > 0
    return apart if differ.mean() > _MOST_DISAGREEING else groups


def mean_copies(data: Packed, examples: NDArray[np.int64]) -> float:
    """How many examples there are for each distinct one."""
    return len(examples) / (copy_groups(data, examples).max() + 1) if len(examples) else 1.0


@dataclass(frozen=True, eq=False)
class Folds:
    """A fold for each part of a sample, or -1 for a part that is never held out."""

    data: Packed  # the sample. A chain is cut where its fold changes.
    of_part: NDArray[np.intp]
    groups: NDArray[np.intp]  # for each part; the parts of a group are held out together
    n_groups: int

    @classmethod
    def of(
        cls,
        data: Packed,
        judged: NDArray[np.bool_],
        n_folds: int,
        rng: np.random.Generator,
        cuts: bool,
    ) -> "Folds":
        """Spread the `judged` parts over the folds. With `cuts`, examples may be cut apart."""
        offsets, examples = data.offsets, only(data, judged).labelled()
        if len(examples) < FEWEST_GROUPS:
            offsets = _blocks(only(data, judged), FEWEST_GROUPS)
            examples = cut(only(data, judged), offsets).labelled()
            # In turn, so that every fold has some of each stretch.
            groups, order = np.arange(len(examples)), np.arange(len(examples))
            data = cut(data, offsets) if cuts else data
        else:
            groups = copy_groups(data, examples)
            order = rng.permutation(groups.max() + 1)
            if np.median(data.lengths[examples]) > _LONG:
                # Recordings in a row tend to be of one person or day.
                firsts = np.unique(groups, return_index=True)[1]
                order = np.argsort(np.argsort(firsts)) * FEWEST_GROUPS // len(firsts)
        of_block = np.full(len(offsets) - 1, -1)
        of_block[examples] = order[groups]
        by_part = np.repeat(of_block, np.diff(offsets))
        return cls(
            data,
            np.where(by_part < 0, -1, by_part % n_folds),
            by_part,
            int(order.max(initial=-1)) + 1,
        )

    def carried_to(self, other: Packed) -> NDArray[np.intp]:
        """The fold of each part of another batch: that of its copy here, or else -1."""
        hashes, wanted = self._hashes, example_hashes(other)
        order = np.argsort(hashes)
        match = order[np.minimum(np.searchsorted(hashes[order], wanted), len(order) - 1)]
        found = (hashes[match] == wanted) & (self.data.lengths[match] == other.lengths)
        folds = np.full(len(other.rows), -1)
        folds[np.repeat(found, other.lengths)] = self.of_part[
            ranges_of(self.data.offsets, match[found])[0]
        ]
        return folds

    @cached_property
    def _hashes(self) -> NDArray:
        return example_hashes(self.data)


def _blocks(data: Packed, n_blocks: int) -> NDArray[np.int64]:
    """Offsets that cut the labelled parts into about so many runs, and keep the examples apart.

    A run begins and ends with a label, since a stamp says nothing of the frames beyond a cut.
    """
    labelled = np.flatnonzero(data.codes)
    firsts = np.unique(np.arange(1, n_blocks) * len(labelled) // n_blocks)
    firsts = firsts[firsts > 0]
    cuts = np.concatenate([labelled[firsts], labelled[firsts - 1] + 1])
    may_cut = np.append(data.divisible(), True)[np.searchsorted(data.offsets, cuts, "right") - 1]
    return np.union1d(data.offsets, cuts[may_cut])
