"""The estimator for any structure."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from pslearn._data import Tables
from pslearn._losses import widened
from pslearn._threads import thread_count
from pslearn._training._channels import learn_channel
from pslearn._training._decisions import onto_simplex
from pslearn._training._examples import CompiledExamples, UserExamples, examples_for
from pslearn._training._memory import check_memory
from pslearn._training._own_costs import own_cost_tables
from pslearn._training._problem import Problem
from pslearn._training._recipe import train
from pslearn._training._settings import Settings
from pslearn.annotation import Codebook, mean_cost, task_cost
from pslearn.estimators._base import Estimator, checked_weights, document
from pslearn.structures._protocol import Structure

_UNIT = "example"
_FOR_STATES = ("cost", "reject_cost", "class_weight", "annotation", "missing_label")


@dataclass(frozen=True, eq=False)
class _Fit:
    """What prediction reads beside the weights."""

    structure: Structure
    n_states: int
    codebook: Codebook
    decisions: NDArray
    task_cost: NDArray[np.float64] | None  # None where the structure has its own costs
    score_cost: NDArray[np.float64] | None  # the same without class weights
    rule: str  # as in `Model`


@document
class StructuredModel(Estimator):
    """Trains any :class:`~pslearn.structures.Structure`, built in or your own.

    X is a list of whatever the structure takes. y has a list of labels per example. A label is a
    state's number, None (missing), a set of candidates, ``Not(state)`` or a dict of probabilities.
    With ``reject_cost``, the structure's last state is the reject, except under the likelihood and
    the square surrogate, which reject by their probabilities.

    If the structure has a ``cost`` method, a label is None or anything that the method takes, and
    ``cost``, ``reject_cost``, ``class_weight``, ``annotation`` and ``missing_label`` do not apply.
    The hinge, the likelihood and the square surrogate then take the cheapest states as the truth.

    Features are used as they are, so keep them of order 1. A structure written in Python runs on
    one thread.

    Parameters
    ----------
    structure : Structure
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}
    coef_ : ndarray of shape (structure.n_weights,)

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn import StructuredModel
    >>> from pslearn.structures import Chain
    >>> X = [np.array([[1.0], [0], [0]]), np.array([[-1.0], [0], [0]])]
    >>> model = StructuredModel(Chain(n_states=2, n_features=1))
    >>> model.fit(X, [[1, None, 1], [0, 0, None]]).predict(X)
    [[1, 1, 1], [0, 0, 0]]
    """

    structure: Structure
    coef_: NDArray[np.float64]
    _fit: _Fit

    def __init__(
        self,
        structure: Structure,
        loss: str = "ramp",
        *,
        surrogate: str = "softmax",
        solver: str = "auto",
        alpha: float | str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        cost: Any = None,
        reject_cost: float | None = None,
        reject_label: Any = None,
        class_weight: Any = None,
        annotation: Any = None,
        missing_label: Any = None,
        early_stopping: bool = False,
        n_iter_no_change: int = 5,
        max_time: float | None = None,
        callback: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        validation: tuple[Any, Any] | None = None,
    ) -> Self:
        """Learn from the labels that y has. If this fails, an earlier model stays as it was.

        Parameters
        ----------
        X, y : see the class
        sample_weight : array of shape (n_examples,), optional
        validation : (X, y), optional
            Examples to stop early on. Their labels may be partial.
        """
        settings, monitor, rng = self._settings(), self._monitor(), self._rng()
        examples = examples_for(self.structure, X, thread_count(self.n_jobs))
        settings.check_structure(examples.has_marginals)
        if isinstance(examples, CompiledExamples):
            compiled = examples.compiled
            check_memory(compiled.n_weights, compiled.n_states, compiled.n_features, self.solver)
        fit, codes, tables = self._learn_labels(settings, examples, y)
        by_example = checked_weights(sample_weight, len(examples), _UNIT)
        problem: Problem = examples.problem(codes, tables, by_example)
        held = None if validation is None else self._validation(fit, validation)
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            if len(self.coef_) != self.structure.n_weights:
                raise ValueError(
                    f"The fitted model has {len(self.coef_)} weights, but the structure now has "
                    f"{self.structure.n_weights}. Call fit with warm_start=False."
                )
            start = examples.to_problem(self.coef_)

        labels = fit.codebook, problem.counts
        tables_for = partial(self._tables_for, *labels)
        problem, held, plan = learn_channel(
            problem, held, *labels, tables_for, settings, monitor, rng
        )
        if fit.task_cost is not None:
            fit = replace(fit, task_cost=problem.tables.task_cost)
        trained = train(problem, settings, monitor, rng, start, held, plan)
        weights = examples.from_problem(trained.weights)
        self.__dict__.update(self._outcome(trained, fit.codebook), coef_=weights, _fit=fit)
        return self

    def predict(self, X: Any, *, pinned: Any = None) -> list[list[Any]]:
        """One list of states per example.

        Parameters
        ----------
        X : as in ``fit``
        pinned : list of lists, optional
            States, sets or ``Not`` that the prediction must respect; None leaves a part free.
        """
        fit, examples, pins = self._query(X, pinned)
        decided = self._decide(fit, examples, pins)
        return examples.cut(fit.decisions.astype(object)[decided].tolist())

    def predict_marginals(self, X: Any, *, pinned: Any = None) -> list[NDArray[np.float64]]:
        """One (n_parts, n_classes) array of probabilities per example.

        Built-in graphs and grids give approximate ones. Your own structure needs ``marginals``,
        unless the loss is additive.
        """
        fit, examples, pins = self._query(X, pinned)
        return examples.cut(self._chances(fit, examples, pins))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """One less the mean cost of a labelled part: under the Hamming loss, the accuracy."""
        fit, examples, _ = self._query(X, None)
        codes, tables = _held_labels(fit, examples, y, fit.score_cost)
        weights = checked_weights(sample_weight, len(examples), _UNIT)
        by_part = None if weights is None else np.repeat(weights, examples.lengths)
        return 1 - mean_cost(tables, codes, self._decide(fit, examples, None), by_part)

    def _learn_labels(
        self, settings: Settings, examples: CompiledExamples | UserExamples, y: Any
    ) -> tuple[_Fit, NDArray[np.int32], Tables]:
        if y is None or not examples.lengths.any():
            raise ValueError("StructuredModel needs examples in X, and their labels in y.")
        structure, n_states = self.structure, examples.n_states
        rule = "additive" if settings.per_part else "argmax"
        rule = "projection" if settings.per_part == "square" else rule
        if hasattr(structure, "cost"):
            for name in _FOR_STATES:
                if getattr(self, name) is not None:
                    raise ValueError(
                        f"{name} is for labels that are states, but {type(structure).__name__} "
                        "reads its labels with its own cost method. Use one or the other."
                    )
            codebook = Codebook(classes=n_states)
            fit = _Fit(structure, n_states, codebook, codebook.classes, None, None, rule)
            return fit, *_held_labels(fit, examples, y, None)

        n_classes = n_states
        if self.cost is not None and not hasattr(self.cost, "keys") and np.ndim(self.cost) == 2:
            n_classes = len(self.cost)
        elif self.reject_cost is not None and not settings.decides_by_probability:
            n_classes = max(n_states - 1, 1)
        codebook = Codebook(self.missing_label, self.annotation, n_classes)
        codes = codebook.encode(y, examples.lengths, _UNIT)
        tables = self._tables(codebook, np.bincount(codes, minlength=codebook.n_codes))
        if settings.n_states(tables) != n_states:
            raise ValueError(
                f"With loss={self.loss!r}, cost and reject_cost call for "
                f"{settings.n_states(tables)} states, but the structure has {n_states}."
            )
        examples.check_possible(codes, tables.evidence)
        costs, options = tables.task_cost, (self.cost, self.reject_cost, self.reject_label)
        if self.loss == "likelihood" and not np.array_equal(
            costs, costs.max() * (1 - np.eye(n_classes))
        ):
            rule = "marginals"
        plain = task_cost(codebook.classes.tolist(), *options)[0]
        fit = _Fit(structure, n_states, codebook, codebook.decisions(*options), costs, plain, rule)
        return fit, codes, tables

    def _validation(self, fit: _Fit, validation: Any) -> Problem:
        if not (isinstance(validation, tuple | list) and len(validation) == 2):
            raise ValueError("validation must be a pair (X, y), in the forms that fit takes.")
        try:
            examples = self._examples(fit, validation[0])
            return examples.problem(
                *_held_labels(fit, examples, validation[1], fit.task_cost), None
            )
        except ValueError as error:
            raise ValueError(f"In validation: {error}") from None

    def _examples(self, fit: _Fit, X: Any) -> CompiledExamples | UserExamples:
        return examples_for(fit.structure, X, thread_count(self.n_jobs), fit.n_states)

    def _query(
        self, X: Any, pinned: Any
    ) -> tuple[_Fit, CompiledExamples | UserExamples, NDArray | None]:
        """The examples, and each part's evidence if any is pinned."""
        check_is_fitted(self)
        fit, examples = self._fit, self._examples(self._fit, X)
        if pinned is None:
            return fit, examples, None
        try:
            codes, tables = fit.codebook.for_pins(pinned, examples.lengths, _UNIT)
            examples.check_possible(codes, tables.evidence)
        except ValueError as error:
            raise ValueError(f"In pinned: {error}") from None
        return fit, examples, widened(tables.evidence, len(fit.decisions))[codes]

    def _chances(
        self, fit: _Fit, examples: CompiledExamples | UserExamples, pins: NDArray | None
    ) -> NDArray[np.float64]:
        n_classes, temperature = len(self.classes_), self.temperature_
        added = np.zeros((int(examples.lengths.sum()), fit.n_states))
        if pins is not None:
            added += pins[:, : fit.n_states]
        added[:, n_classes:] = -np.inf
        if fit.rule == "projection":
            scores = examples.scores(self.coef_)
            chances = (onto_simplex(scores) + 1e-12 * np.isfinite(scores)) * np.exp(added)
        elif fit.rule == "additive":
            scores = examples.scores(self.coef_) / temperature + added
            chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        else:
            chances = examples.marginals(self.coef_ / temperature, added)
        return chances[:, :n_classes] / chances.sum(axis=1, keepdims=True)

    def _decide(
        self, fit: _Fit, examples: CompiledExamples | UserExamples, pins: NDArray | None
    ) -> NDArray[np.integer]:
        if fit.rule in ("argmax", "additive") or fit.task_cost is None:
            return examples.argmax(self.coef_, None if pins is None else pins * self.temperature_)
        gains = self._chances(fit, examples, pins) @ -fit.task_cost
        gains[:, : fit.n_states][np.isinf(examples.scores(self.coef_))] = -np.inf
        return (gains if pins is None else np.where(np.isinf(pins), -np.inf, gains)).argmax(axis=1)


def _held_labels(
    fit: _Fit, examples: CompiledExamples | UserExamples, y: Any, costs: NDArray | None
) -> tuple[NDArray[np.int32], Tables]:
    if costs is None:
        assert isinstance(examples, UserExamples)
        codes, tables = own_cost_tables(examples, y)
    else:
        codes, tables = fit.codebook.for_scoring(y, examples.lengths, _UNIT, costs)
    if not codes.any():
        raise ValueError("y has no label anywhere: every one is missing. Label some parts.")
    return codes, tables
