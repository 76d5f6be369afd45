"""Which parts to label next."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn.active._pool import Place, Pool, check_count
from pslearn.active._variety import varied_order

# Any part may then get a label, and there is a fair sample to score on.
RANDOM_SHARE = 1 / 5
# The scale of the noise on margins, which keeps a round from going to one kind of doubt.
_NOISE = 0.08
# Without a model, varied parts are chosen from a random sample: this many for each, and more.
_SAMPLE_FOR_EACH, _SMALLEST_SAMPLE = 4, 2000


def suggest(model: Any, X: Any, y: Any, n: int, random_state: Any = None) -> list[Place]:
    """Choose ``n`` unlabelled parts to label next, best first.

    Four in five are parts whose two likeliest labels are close, chosen with a little noise so
    that they vary; copies of one part count once. The last ``n // 5`` are drawn at random, and are
    the only ones that give a fair score. It takes one pass of prediction, a batch at a time.

    Parameters
    ----------
    model : SequenceTagger, GridSegmenter, GraphLabeler, WeakLabelClassifier or None
        If it is None, is not fitted or knows one class, parts are chosen for their variety.
    X : as in the model's ``fit``
        A list of examples, or a classifier's rows.
    y : as in the model's ``fit``, or None
        The labels so far. Only parts whose label is missing are suggested.
    n : int
        Fewer are returned only if fewer are unlabelled.
    random_state : int, numpy.random.Generator or None, default None

    Returns
    -------
    list
        (example, position) pairs, so that ``y[example][position]`` is the label to fill in. A
        pixel's position is a tuple. For a classifier, row numbers.

    Examples
    --------
    >>> from pslearn import SequenceTagger
    >>> X = [["Ada", "left", "Rome"], ["Ada", "left", "Lima"]]
    >>> y = [["B-PER", "O", "B-LOC"], ["B-PER", "O", None]]
    >>> suggest(SequenceTagger().fit(X, y), X, y, 5)
    [(1, 2)]
    """
    check_count(n)
    pool, rng = Pool(model, X, y), np.random.default_rng(random_state)
    # Rounded at random, so that rounds of one question have their share too.
    n_random = int(n * RANDOM_SHARE + rng.random())
    is_informed = len(getattr(model, "classes_", ())) > 1
    drawn = _Shortlist(n if is_informed else _SMALLEST_SAMPLE + _SAMPLE_FOR_EACH * n)
    doubtful = _Shortlist(n)
    for examples in pool.batches():
        parts = pool.parts(examples)
        is_open = (pool.codes(examples) == 0) & pool.have_data(examples)
        if is_informed and is_open.any():
            margins = _margins(pool.probabilities(model, examples)[is_open])
            doubtful.add(parts[is_open], margins - _NOISE * rng.gumbel(size=len(margins)), margins)
        lots = rng.random(int(is_open.sum()))
        drawn.add(parts[is_open], lots, lots)
    at_random, rest = drawn.parts[:n_random], drawn.parts[n_random:]
    n_chosen = min(n - n_random, len(rest))
    if is_informed:
        kept = np.flatnonzero(~np.isin(doubtful.parts, at_random))[:n_chosen]
        margins = doubtful.marks[kept]
        chosen = doubtful.parts[kept[np.lexsort((margins, _are_repeats(margins)))]]
    else:
        chosen = rest[varied_order(pool.features(rest), n_chosen, rng) if n_chosen else slice(0)]
    return pool.places(np.concatenate([chosen, at_random]))


@dataclass
class _Shortlist:
    """The parts with the lowest keys so far. Of those with equal marks, all but one go last.

    Copies of a part have the same margin to the last bit, so with margins as marks this finds
    them without a look at their features.
    """

    size: int
    parts: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    keys: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    marks: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))

    def add(self, parts: NDArray[np.int64], keys: NDArray, marks: NDArray) -> None:
        if 0 < len(self.parts) == self.size and not _are_repeats(self.marks)[-1]:
            better = keys < self.keys[-1]
            parts, keys, marks = parts[better], keys[better], marks[better]
        parts = np.concatenate([self.parts, parts])
        keys, marks = np.concatenate([self.keys, keys]), np.concatenate([self.marks, marks])
        order = np.argsort(keys, kind="stable")
        order = order[np.argsort(_are_repeats(marks[order]), kind="stable")][: self.size]
        self.parts, self.keys, self.marks = parts[order], keys[order], marks[order]


def _are_repeats(values: NDArray) -> NDArray[np.bool_]:
    repeats = np.ones(len(values), bool)
    repeats[np.unique(values, return_index=True)[1]] = False
    return repeats


def _margins(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    top = np.partition(probabilities, -2, axis=1)
    return top[:, -1] - top[:, -2]
