"""The task's cost matrix, its decisions, and the tables that follow from them."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from pslearn._common import is_a, warn
from pslearn._data import Tables
from pslearn.annotation._labels import LabelError, is_blank, plain, show
from pslearn.annotation._unique_labels import LabelRows, class_prior


def task_cost(
    classes: list[Any], cost: Any, reject_cost: Any, reject_label: Any
) -> tuple[np.ndarray, list[Any]]:
    """The (classes, decisions) matrix, and the names of the decisions that are not classes."""
    n_classes = len(classes)
    if hasattr(cost, "columns") and hasattr(cost, "to_dict"):
        cost = cost.to_dict("index")
    extra: list[Any] = []
    if cost is None:
        matrix = 1 - np.eye(n_classes)
    elif isinstance(cost, Mapping):
        matrix, extra = _from_labelled(cost, classes)
    else:
        matrix = _from_matrix(cost, classes)
        extra = [f"decision {t}" for t in range(n_classes, matrix.shape[1])]
        if len(extra) == 1 and reject_cost is None:
            extra = [reject_label]
    if not np.isfinite(matrix).all():
        y, t = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(
            f"The cost of deciding {show([*classes, *extra][t])} for class {show(classes[y])} is "
            f"{matrix[y, t]}. Costs must be finite; use a large number to discourage a decision."
        )
    if reject_cost is not None:
        if not is_a(Real, reject_cost) or not 0 <= reject_cost < np.inf:
            raise ValueError(f"reject_cost must be a finite number >= 0, not {show(reject_cost)}.")
        matrix = np.column_stack([matrix, np.full(n_classes, float(reject_cost))])
        extra.append(reject_label)
    taken = set(classes)
    for name in extra:
        try:
            key = None if is_blank(name) else plain(name)
        except LabelError as error:
            raise ValueError(f"reject_label={show(name)} {error}") from None
        if key in taken:
            raise ValueError(f"Two decisions are named {show(name)}. Choose another reject_label.")
        taken.add(key)
    return matrix, extra


def _from_matrix(cost: Any, classes: list[Any]) -> np.ndarray:
    try:
        matrix = np.array(cost, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"cost must be a matrix or a dict of dicts, not {show(cost)}.") from None
    if matrix.ndim != 2 or not len(classes) == len(matrix) <= matrix.shape[1]:
        raise ValueError(
            f"cost has shape {matrix.shape}, but it needs a row and a column for each of the "
            f"{len(classes)} classes {show(classes)}, in that order; further columns are "
            "decisions that are not labels. A dict, cost[true][decided], needs no order."
        )
    return matrix


def _from_labelled(cost: Mapping[Any, Any], classes: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Pairs of classes that are left out cost what they do under the Hamming loss."""
    column = {value: k for k, value in enumerate(classes)}
    _check_names("cost", cost, column)
    entries, extra = [], []
    for true, row in cost.items():
        if not isinstance(row, Mapping) or not all(map(partial(is_a, Real), row.values())):
            raise ValueError(
                f"cost[{show(true)}] must be a dict from decisions to numbers, not {show(row)}."
            )
        for decided, price in row.items() if column.get(true, len(classes)) < len(classes) else ():
            if decided not in column and decided not in cost:
                try:
                    extra.append(None if decided is None else plain(decided))
                except LabelError as error:
                    raise ValueError(f"The decision {show(decided)} in cost {error}") from None
                column[decided] = len(column)
            if decided in column:
                entries.append((column[true], column[decided], price))
    matrix = 1 - np.eye(len(classes), len(column))
    for y, t, price in entries:
        matrix[y, t] = price
    for name in extra:
        for true in classes:
            if name not in cost.get(true, ()):
                raise ValueError(
                    f"cost names the decision {show(name)}, which is not a class, but gives no "
                    f"cost[{show(true)}][{show(name)}]. Give its cost for every class."
                )
    return matrix, extra


def _check_names(parameter: str, given: Mapping[Any, Any], classes: Mapping[Any, int]) -> None:
    """A fold may lack a class, so only a dict that names no class at all is an error."""
    unseen = [name for name in given if name not in classes]
    if not unseen:
        return
    message = f"{parameter} names {show(unseen)}, not among the classes {show(list(classes))}."
    if len(unseen) == len(given):
        raise ValueError(message)
    warn(f"{message} Those entries are not used.")


def class_weights(
    class_weight: Any, classes: list[Any], rows: LabelRows, counts: np.ndarray
) -> np.ndarray:
    """One weight per class, from None, "balanced", a dict or an array."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        if (rows.virtual >= 0).all():
            mass = counts @ rows.virtual
        else:  # unbiased counts of rare classes can be negative
            mass = counts.sum() * class_prior(rows.likelihood, counts)
        present = mass > 0
        weights = np.ones(len(classes))
        weights[present] = mass.sum() / (present.sum() * mass[present])
        return weights
    given = class_weight
    if isinstance(class_weight, Mapping):
        _check_names("class_weight", class_weight, {v: k for k, v in enumerate(classes)})
        given = [class_weight.get(value, 1.0) for value in classes]
    try:
        weights = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        weights = np.zeros(0)
    valid = weights.shape == (len(classes),) and np.isfinite(weights).all()
    if not valid or weights.min() < 0 or not weights.any():
        raise ValueError(
            "class_weight must be None, 'balanced', or a dict from classes to finite weights "
            f">= 0 that are not all zero. It is {show(class_weight)}."
        )
    return weights


def build_tables(rows: LabelRows, matrix: np.ndarray, unseen: np.ndarray | None = None) -> Tables:
    """Tables with the missing label's row in front.

    `unseen` is each row's weight on classes that the model does not have.
    """
    n_classes = len(matrix)
    cost = rows.virtual @ matrix
    if rows.candidates is not None and rows.candidates.any():
        possible = (rows.likelihood > 0) & (rows.virtual > 0)
        cost[rows.candidates] = _best_candidate(possible[rows.candidates], matrix)
    if unseen is not None:
        wrong = matrix.max(axis=0)
        wrong[:n_classes] = wrong[:n_classes].max() if n_classes > 1 else 1
        cost += unseen[:, None] * (wrong - cost)
    offset = cost.min(axis=1)
    cost -= offset[:, None]
    with np.errstate(divide="ignore"):
        evidence = np.log(rows.likelihood)
    evidence -= evidence.max(axis=1, keepdims=True)
    return Tables(
        task_cost=matrix,
        virtual=_after_zeros(rows.virtual),
        cost=_after_zeros(cost),
        cost_offset=_after_zeros(offset),
        evidence=_after_zeros(evidence),
    )


def _after_zeros(table: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros((1, *table.shape[1:])), table])


def _best_candidate(mask: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """cost[z, t] = min over the candidates y of z of matrix[y, t]."""
    n_classes = len(matrix)
    error = matrix[:, :n_classes].max(axis=1)
    if not np.array_equal(matrix[:, :n_classes], error[:, None] * (1 - np.eye(n_classes))):
        return np.array([matrix[members].min(axis=0) for members in mask])
    # A weighted Hamming loss needs no pass over classes x classes for each set.
    least = [np.where(mask, c, np.inf).min(axis=1) for c in (error, *matrix[:, n_classes:].T)]
    return np.column_stack([np.where(mask, 0.0, least[0][:, None]), *least[1:]])


def mean_cost(
    tables: Tables, codes: np.ndarray, decided: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The corrected cost per labelled part. `decided` holds one decision index per part."""
    known = codes != 0
    cost = tables.cost[codes[known], decided[known]] + tables.cost_offset[codes[known]]
    weights = np.ones(len(cost)) if weights is None else weights[known]
    if not weights.sum() > 0:
        raise ValueError("y has no label to score against: every one is missing or has no weight.")
    return float(cost @ weights / weights.sum())
