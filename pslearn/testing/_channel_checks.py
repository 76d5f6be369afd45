"""The contract that every annotation channel must meet."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import clone

from pslearn.annotation import VOTES, Channel, Codebook, UniqueLabels, calibration
from pslearn.estimators import SequenceTagger

_RUN = 6  # parts in a simulated sequence
_PARTS_PER_CLASS = 600
_STANDARD_ERRORS = 5.0  # by which a simulated frequency may miss its probability
_LEAST_ACCURACY = 0.9  # where a feature gives the class away


def check_channel(channel: Channel, classes: Any = None, *, random_state: int = 0) -> None:
    """Simulate a channel, and check that its hooks agree with each other and can train a model.

    It must survive ``clone``, and fitting must leave it unchanged. ``rows`` must give finite
    tables of the right shape, in which a label's row does not depend on the other labels. If it
    has ``mixing``, its matrix must be stochastic, ``draw`` must follow it, the likelihood must be
    proportional to it, and the virtual labels must undo it. Last, a tagger must recover the classes
    from its labels and a feature that gives them away.

    Parameters
    ----------
    channel : Channel
    classes : list of labels, optional
        By default the channel's own; or else three, with its background among them.
    random_state : int, default 0

    Raises
    ------
    AssertionError
        Names the hook and what was expected.

    Examples
    --------
    >>> from pslearn.annotation import Noisy
    >>> from pslearn.testing import check_channel
    >>> check_channel(Noisy(0.2), ["cat", "dog"])
    """
    _require(isinstance(channel, Channel), channel, "it must be a subclass of Channel")
    with _blamed(channel, "clone, which needs each argument kept under its own name,"):
        _require(clone(channel) == channel, channel, "it must equal its clone")
    before = copy.deepcopy(channel)
    classes = Codebook(None, channel, classes or _some_classes(channel)).classes.tolist()
    rng = np.random.default_rng(random_state)
    truth = rng.permutation(np.arange(_PARTS_PER_CLASS * len(classes)) % len(classes))
    y = [[classes[k] for k in run] for run in truth.reshape(-1, _RUN)]
    X = list(np.eye(len(classes))[truth].reshape(len(y), _RUN, -1))
    # A channel that cannot be simulated before it has learned is given labels without errors.
    simulated = not channel.has_unknowns() and channel.stand_in() is None
    if simulated:
        with _blamed(channel, "draw"):
            weak = channel.sample(y, classes, rng)
    elif VOTES in channel.kinds:
        weak = [[dict.fromkeys(channel.voters(3), label) for label in run] for run in y]
    else:
        weak = y

    book = Codebook(None, channel, classes)
    with _blamed(channel, "reading the labels that it drew"):
        codes = book.encode(weak, [_RUN] * len(y))
    with _blamed(channel, "learn_from_counts or rows"):
        book.tables(np.bincount(codes), fitted=channel.stand_in())
    assert book.fitted_annotation is not None
    _check_rows(book.fitted_annotation, book.unique_labels())
    if simulated:
        _check_mixing(channel, book.unique_labels(), truth, [z for run in weak for z in run])

    validation = None if channel.stand_in() is None else (X, y)
    with _blamed(channel, "a fit"):
        tagger = SequenceTagger(annotation=channel).fit(X, weak, validation=validation)
    unchanged = channel == before and vars(channel).keys() == vars(before).keys()
    _require(unchanged, channel, "fitting changed it; learn into a copy")
    for name in vars(tagger.annotation_).keys() - vars(channel).keys():
        _require(name.endswith("_"), channel, f"the learned {name!r} must end in an underscore")
    accuracy = np.mean(np.array(tagger.predict(X), object) == np.array(y, object))
    _require(accuracy >= _LEAST_ACCURACY, channel, f"an easy fit has accuracy {accuracy:.2f}")


def _some_classes(channel: Channel) -> list[Any]:
    if own := list(channel._own_classes()):
        return own
    background = getattr(channel, "background", 0)
    return [background, "a", "b"] if isinstance(background, str) else list({background, 0, 1, 2})


def _check_rows(channel: Channel, unique: UniqueLabels) -> None:
    rows, shape = channel.rows(unique), (len(unique), len(unique.classes))
    for name, table in ("virtual", rows.virtual), ("likelihood", rows.likelihood):
        _require(np.shape(table) == shape, channel, f"rows must give {name} the shape {shape}")
        _require(np.isfinite(table).all(), channel, f"rows gave a {name} that is not finite")
    possible = rows.likelihood.min() >= 0 and rows.likelihood.any(axis=1).all()
    _require(possible, channel, "rows must give likelihoods >= 0, and one > 0 for each label")
    last = channel.rows(UniqueLabels(unique.keys[-1:], unique.classes))
    alone = np.allclose(last.virtual[0], rows.virtual[-1])
    _require(alone, channel, "rows must give a label the same row beside any other labels")


def _check_mixing(
    channel: Channel, unique: UniqueLabels, truth: np.ndarray, drawn: list[Any]
) -> None:
    try:
        labels, matrix = channel.mixing(unique.classes)
    except (NotImplementedError, ValueError):
        return  # it has none, or one too large to list
    matrix, shape = np.asarray(matrix, float), (len(labels), len(unique.classes))
    _require(matrix.shape == shape, channel, f"mixing must give a matrix of shape {shape}")
    stochastic = matrix.min() >= 0 and np.allclose(matrix.sum(axis=0), 1)
    _require(stochastic, channel, "each column of the matrix of mixing must be a distribution")
    # A set of one class is that class.
    drawn = [next(iter(z)) if isinstance(z, set) and len(z) == 1 else z for z in drawn]
    for label, probabilities in zip(labels, matrix, strict=True):
        hits = np.array([z == label for z in drawn])
        shares = np.bincount(truth, hits) / _PARTS_PER_CLASS
        slack = _STANDARD_ERRORS * np.sqrt(0.25 / _PARTS_PER_CLASS)
        follows = labels.count(label) > 1 or np.abs(shares - probabilities).max() <= slack
        _require(follows, channel, f"draw gives {label!r} at other rates than mixing states")
    for label, likelihood in zip(unique.labels, channel.rows(unique).likelihood, strict=True):
        _require(label in labels, channel, f"draw gave {label!r}, which mixing does not list")
        probabilities = matrix[labels.index(label)]
        same = np.allclose(likelihood / likelihood.max(), probabilities / probabilities.max())
        _require(
            same, channel, f"the likelihood of {label!r} must be proportional to its probabilities"
        )
    undone = calibration(matrix, channel.virtual_labels(unique.classes)).ranking
    _require(undone, channel, "the virtual labels of rows must undo the matrix of mixing")


def _require(holds: Any, channel: Any, message: str) -> None:
    if not holds:
        raise AssertionError(f"{type(channel).__name__}: {message}")


@contextmanager
def _blamed(channel: Channel, what: str) -> Iterator[None]:
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(f"{type(channel).__name__}: {what} failed: {error}") from error
