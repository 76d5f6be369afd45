"""Losses on score tables, with their gradients."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._core import arrays
from pslearn._core.grid import CouplingOracle
from pslearn._core.passes import Batch, NoPathError
from pslearn._losses import Formula, evaluators
from pslearn.inference._array_checks import check_losses, example_weights, numbers, working_type
from pslearn.inference._chain_arrays import Automata, Chains, language_of
from pslearn.inference._grid_arrays import (
    check_grid_values,
    count_axes,
    count_labels,
    given_couplings,
    is_batch,
    map_grids,
)
from pslearn.inference._objective import Codes, Objective, count_classes

Values = NDArray[np.float64]


def chain_loss(
    unary: ArrayLike,
    transitions: ArrayLike,
    labels: Any,
    lengths: ArrayLike | None = None,
    *,
    start: ArrayLike | None = None,
    end: ArrayLike | None = None,
    grammar: str | None = None,
    loss: str = "likelihood",
    surrogate: str = "softmax",
    annotation: Any = None,
    cost: ArrayLike | None = None,
    reject_cost: float | None = None,
    missing_label: int = -100,
    sample_weight: ArrayLike | None = None,
    temperature: float = 0.0,
    cost_scale: float = 1.0,
) -> tuple[Values, dict[str, NDArray]]:
    """Compute each sequence's loss, and the gradient of their sum.

    Parameters
    ----------
    unary, transitions, lengths, start, end
        As in `viterbi`.
    labels : array or list
        (N,) class indices; (N, K) boolean or integer candidate masks; (N, K) float probabilities;
        or, for a crowd, (N, annotators) votes. A list, flat or one per sequence, may hold indices,
        None, sets, `Not` and dicts. A sequence's entry may be an `Order` or a `Contains`. Its cost
        is then the one that these scores expect given it, and counts as a constant.
    grammar : str, optional
        As in `viterbi`. Both terms of the loss run over the labellings that match it.
    loss : {"likelihood", "ramp", "hinge", "additive"}
        The ramp learns nothing from a label that it gets wrong, so train with the likelihood first.
    surrogate : {"softmax", "square", "hinge"}
        The per-item loss of ``"additive"``, which ignores the transitions.
    annotation : channel from ``pslearn.annotation``, optional
        Its classes are the indices. What it has not been told, it learns from these labels.
    cost : (classes, decisions) array, optional
        The price of each decision for each true class; by default 1 for an error. The scores have a
        column per decision.
    reject_cost : float, optional
        Makes the last column of the scores a decision to reject, at this price.
    missing_label : int
        The index that means no label. None, NaN and masked entries mean that too.
    sample_weight : (B,) array, optional
        Multiplies each sequence's loss.
    temperature, cost_scale : float
        The ramp's smoothing, and a factor on its costs.

    Returns
    -------
    values : (B,) array
        A sequence with no label has the loss 0.
    gradients : dict of arrays
        For ``"unary"``, ``"transitions"``, ``"start"`` and ``"end"``.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.inference import chain_loss
    >>> values, gradients = chain_loss(np.zeros((3, 2)), np.zeros((2, 2)), [0, None, 1])
    >>> values.round(3).tolist(), gradients["unary"].tolist()
    ([1.386], [[-0.5, 0.5], [0.0, 0.0], [0.5, -0.5]])
    """
    chains = Chains(unary, transitions, lengths, start, end)
    n_columns, sizes = chains.unary.shape[1], np.diff(chains.offsets)
    objective = objective_for(
        n_columns, loss, surrogate, annotation, cost, reject_cost, missing_label
    )
    codes, tables, given = chains.encoded(objective, labels)
    language = language_of(grammar, range(objective.n_classes))
    automata = Automata.for_training(language, chains.offsets, codes, tables, given)
    if objective.uses_cost:
        codes, tables = chains.with_expected_costs(codes, tables, automata)
    formula = objective.formula(tables, temperature, cost_scale)
    weights = example_weights(sample_weight, len(sizes))
    values, gradients = chains.evaluate(formula, codes, weights, automata)
    names = "unary", "transitions", "start", "end"
    return values if weights is None else values * weights, dict(zip(names, gradients, strict=True))


def grid_loss(
    unary: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    labels: ArrayLike,
    *,
    diagonals: tuple[ArrayLike, ArrayLike] | None = None,
    loss: str = "hinge",
    surrogate: str = "softmax",
    annotation: Any = None,
    cost: ArrayLike | None = None,
    reject_cost: float | None = None,
    missing_label: int = -100,
    sample_weight: ArrayLike | None = None,
    cost_scale: float = 1.0,
) -> tuple[Any, dict[str, Any]]:
    """Compute the loss of a grid, or of each in a batch, and the gradient of their sum.

    With more than two labels the ramp and the hinge rest on alpha-expansion, and are approximate.

    Parameters
    ----------
    unary, vertical, horizontal, diagonals
        As in `grid_argmax`.
    labels : array
        The forms of `chain_loss`, with the axes (H, W) or (B, H, W) in place of N.
    loss : {"hinge", "ramp", "additive"}
        The likelihood needs exact marginals, which grids lack. Train with another loss before the
        ramp.
    surrogate, annotation, cost, reject_cost, missing_label, sample_weight, cost_scale
        As in `chain_loss`.

    Returns
    -------
    values : float, or (B,) array
    gradients : dict
        For ``"unary"``, ``"vertical"``, ``"horizontal"`` and, if given, the pair ``"diagonals"``.
        Each has the shape of its argument.

    Examples
    --------
    >>> from pslearn.inference import grid_loss
    >>> value, gradients = grid_loss([[[3, 0], [0.5, 0]]], 0, 0.25, [[0, 1]])
    >>> value, float(gradients["horizontal"])
    (1.75, 1.0)
    """
    scores, given = numbers("unary", unary), given_couplings(vertical, horizontal, diagonals)
    n_columns = count_labels(scores, given)
    objective = objective_for(
        n_columns, loss, surrogate, annotation, cost, reject_cost, missing_label
    )
    values, found = labelled_grids(scores, given, labels, objective, sample_weight, cost_scale)
    gradients: dict[str, Any] = dict(zip(("unary", "vertical", "horizontal"), found, strict=False))
    if diagonals is not None:
        gradients["diagonals"] = tuple(found[3:])
    return values, gradients


def labelled_grids(
    scores: NDArray,
    given: list[NDArray],
    labels: ArrayLike,
    objective: Objective,
    sample_weight: ArrayLike | None,
    cost_scale: float,
) -> tuple[Any, list[NDArray]]:
    """The weighted loss of one grid or of each, and the gradients for ``scores`` and ``given``."""
    objective.refuse_marginals()
    axes, several = scores.shape[:-1], is_batch(scores, given)
    labels = np.asanyarray(labels)
    if axes not in (labels.shape, labels.shape[:-1]):
        raise ValueError(
            f"labels has shape {labels.shape}; give an entry or a row for each of the {axes} pixels"
        )
    flat = labels.reshape(int(np.prod(axes)), *labels.shape[len(axes) :])
    codes, tables = objective.encode(flat, lambda part: pixel_place(part, axes, count_axes(given)))
    formula = objective.formula(tables, cost_scale=cost_scale)
    weights = example_weights(sample_weight, len(scores) if several else 1)
    values, found = evaluate_grids(scores, given, formula, codes, weights)
    values = values if weights is None else values * weights
    return values if several else float(values[0]), found


def pixel_place(part: int, axes: tuple[int, ...], n_axes: int = 2) -> str:
    place = tuple(map(int, np.unravel_index(part, axes)))
    grid = f"grid {place[0]}, " if len(place) > n_axes else ""
    return f"{grid}pixel {place[-n_axes:]}"


def evaluate_grids(
    unary: NDArray, given: list[NDArray], loss: Formula, codes: Codes, weights: Values | None
) -> tuple[Values, list[NDArray]]:
    """Each grid's loss, and the gradients of their weighted sum for ``unary`` and ``given``."""
    dtype, n_states = working_type(unary), unary.shape[-1]
    shape = unary.shape[-1 - count_axes(given) : -1]
    gradients = [np.zeros(array.shape, dtype) for array in (unary, *given)]
    n_pixels, evaluator = math.prod(shape), None

    def evaluate(index: int, scores: NDArray, *couplings: NDArray) -> float:
        nonlocal evaluator
        if not n_pixels:
            return 0.0
        if evaluator is None:
            oracle = CouplingOracle(n_states, shape, len(given) == 4, dtype)
            (evaluator,) = evaluators(loss, [oracle])
        own = codes[index * n_pixels : (index + 1) * n_pixels]
        if loss.surrogate is not None or not own.any():  # then no cut looks at the values
            check_grid_values(scores, list(couplings))
        pairwise: NDArray = np.zeros((evaluator.n_pairwise_rows, evaluator.stride), dtype)
        ends = np.cumsum([coupling.size for coupling in couplings])
        np.concatenate(couplings, axis=None, out=pairwise.reshape(-1)[: ends[-1]])
        weight = None if weights is None else weights[index : index + 1]
        batch = Batch(np.array([0, n_pixels], np.int64), own, weight)
        residual = gradients[0].reshape(-1, n_pixels, n_states)[index]
        try:
            (value,), edges = arrays.evaluate(
                evaluator, batch, scores.reshape(n_pixels, n_states), pairwise, residual
            )
        except NoPathError:
            raise ValueError(
                "no allowed labelling fits the labels: a score of -inf forbids one of them"
            ) from None
        parts = np.split(edges.reshape(-1), ends)
        for total, part, coupling in zip(gradients[1:], parts, couplings, strict=False):
            target = total[index] if total.ndim > len(shape) else total
            target += part.reshape(coupling.shape) if total.ndim else part.sum()
        return value

    values = np.array(map_grids(evaluate, unary, given), np.float64)
    check_losses(values, "grid")
    return values, gradients


def objective_for(
    n_columns: int,
    loss: str,
    surrogate: str,
    annotation: Any,
    cost: Any,
    reject_cost: float | None,
    missing_label: int,
) -> Objective:
    n_classes = count_classes(n_columns, cost, reject_cost)
    objective = Objective(n_classes, loss, surrogate, annotation, cost, reject_cost, missing_label)
    if objective.n_states != n_columns:
        raise ValueError(
            f"unary has {n_columns} columns, but the costs are for {objective.n_states} decisions"
        )
    return objective
