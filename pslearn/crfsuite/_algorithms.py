"""The two ways in which `CRF` trains: on CRFsuite's objective, or by correcting mistakes."""

import math
import warnings
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from pslearn._data import Packed, Rows
from pslearn._features import Encoder
from pslearn._predictors import CompiledPredictor
from pslearn._storage import CRFsuiteModel, tagger_state, unscaled_encoder
from pslearn._training import Settings, check_memory
from pslearn.annotation import Codebook
from pslearn.crfsuite._free_weights import FreeRisk, free_weights, zero_valued
from pslearn.crfsuite._log import Log, held_out_scores
from pslearn.crfsuite._options import TrainerOptions
from pslearn.estimators import SequenceTagger
from pslearn.solvers import Monitor, lbfgs
from pslearn.structures import CompiledChain

HeldOut = tuple[list[Any], list[Any]] | None

_LEAST_PENALTY = 1e-10  # the solver needs one, and c1 = c2 = 0 is allowed


def minimise_objective(
    X: list[Any], y: list[Any], held_out: HeldOut, options: TrainerOptions, log: Log
) -> SequenceTagger:
    """Minimise the summed negative log-likelihood plus ``c1 |w|_1 + c2 |w|^2``."""
    encoder, rows, offsets = _encoded(X)
    codebook = Codebook(missing_label=[])
    codes = codebook.encode(y, np.diff(offsets))
    counts = np.bincount(codes, minlength=codebook.n_codes)
    codebook.check(counts)
    classes, data = codebook.classes.tolist(), Packed(rows, offsets, codes=codes)
    predictor = CompiledPredictor(CompiledChain(len(classes)), rows.n_sparse)
    check_memory(predictor.n_weights, len(classes), rows.n_sparse, Settings().first_choice)
    tables = codebook.tables(counts)

    zeros = None
    if any(isinstance(item, dict) for item in chain.from_iterable(X)):
        zeros = encoder.transform([[zero_valued(item) for item in items] for items in X])[0]
    free = free_weights(
        data, zeros, np.isfinite(tables.evidence), predictor.structure.stride, options
    )
    log.public.featgen_num_features = len(free)

    weights = np.zeros(predictor.n_weights)
    if len(free):
        risk = FreeRisk(predictor, data, tables, free, options.c2)
        progress = _Progress(risk, options, log, _judge(held_out, encoder, predictor, classes))
        alpha = max(options.c1 + 2 * options.c2, _LEAST_PENALTY)
        limits: dict[str, Any] = {"tol": 0.0, "max_iter": options.max_iterations}
        result = lbfgs(
            risk, alpha, l1_ratio=options.c1 / alpha, monitor=progress, warn=False, **limits
        )
        weights = risk.spread(result.weights)

    order = _as_first_seen(codebook)
    pairwise, unary = predictor.split(weights)
    used = np.flatnonzero(unary[1:].any(axis=1))
    crf = CRFsuiteModel(
        [classes[k] for k in order],
        encoder.names(used),
        unary[1:][np.ix_(used, np.array(order))],
        pairwise[np.ix_(order, order)],
    )
    state = tagger_state(crf, encoder.subset(used))
    return SequenceTagger._assembled(state["parameters"], state["fitted"])


def correct_mistakes(
    X: list[Any], y: list[Any], held_out: HeldOut, options: TrainerOptions, log: Log
) -> SequenceTagger:
    """The hinge by averaged stochastic descent, for the perceptron and its relatives."""
    tagger = SequenceTagger(
        "hinge",
        solver="sgd",
        max_iter=options.max_iterations,
        min_count=max(math.ceil(options.min_freq), 1),
        scheme=None,
        missing_label=[],
        callback=lambda record: log.add(record["objective"] * len(X)),
    )
    with warnings.catch_warnings():  # for these algorithms the passes are a budget
        warnings.simplefilter("ignore", ConvergenceWarning)
        tagger.fit(X, y).prune().set_params(callback=None)
    log.public.featgen_num_features = int(np.count_nonzero(tagger._model.weights))
    if held_out is not None:
        predicted = tagger.predict(held_out[0])
        log.public.last_iteration |= held_out_scores(
            held_out[1], predicted, tagger.classes_.tolist()
        )
    return tagger


class _Progress(Monitor):
    """Logs each iteration, and stops by CRFsuite's two rules."""

    def __init__(
        self,
        risk: FreeRisk,
        options: TrainerOptions,
        log: Log,
        judge: Callable[[NDArray], dict] | None,
    ) -> None:
        super().__init__(callback=lambda record: self._is_done())
        self._risk, self._options, self._log, self._judge = risk, options, log, judge

    def record(self, weights: Any, objective: float, gap: float | None = None) -> bool:
        c1, c2 = self._options.c1, self._options.c2
        slope = self._risk.last_gradient + 2 * c2 * weights
        if c1:
            at_zero = np.maximum(np.abs(slope) - c1, 0)
            slope = np.where(weights == 0, at_zero, slope + c1 * np.sign(weights))
        self._log.add(
            float(objective),
            feature_norm=float(np.linalg.norm(weights)),
            error_norm=float(np.linalg.norm(slope)),
            active_features=int(np.count_nonzero(weights)),
            **({} if self._judge is None else self._judge(self._risk.spread(weights))),
        )
        return super().record(weights, objective, gap)

    def _is_done(self) -> bool:
        options, records = self._options, self._log.public.iterations
        last = records[-1]
        if last["error_norm"] <= options.epsilon * max(last["feature_norm"], 1):
            return True
        if not 0 < options.period < len(records):
            return False
        return records[-1 - options.period]["loss"] - last["loss"] < options.delta * last["loss"]


def _encoded(X: list[Any]) -> tuple[Encoder, Rows, NDArray[np.int64]]:
    """The features with their values as given, since the penalties depend on their units."""
    encoder = Encoder()
    rows, offsets = encoder.fit_transform(X)
    if encoder.kind == "matrix" or encoder.n_dense:
        raise ValueError(
            "X holds arrays of numbers, and CRF takes named features, as CRFsuite does. Give each "
            "number a name, or use pslearn.SequenceTagger, which takes arrays."
        )
    if rows.values is not None:
        encoder = unscaled_encoder(encoder.names(range(encoder.n_sparse)))
        rows, offsets = encoder.transform(X)
    return encoder, rows, offsets


def _as_first_seen(codebook: Codebook) -> list[int]:
    """The classes in the order in which y first gives each as a sure label."""
    left = {label: k for k, label in enumerate(codebook.classes.tolist())}
    said = [codebook.label(code) for code in range(1, codebook.n_codes)]
    seen = [left.pop(label) for label in said if isinstance(label, str | int) and label in left]
    return seen + list(left.values())


def _judge(
    held_out: HeldOut, encoder: Encoder, predictor: CompiledPredictor, classes: list[Any]
) -> Callable[[NDArray], dict] | None:
    """From weights to their scores on the development data."""
    if held_out is None:
        return None
    try:
        data = Packed(*encoder.transform(held_out[0]))
        Codebook(missing_label=[]).encode(held_out[1], data.lengths)
    except ValueError as error:
        raise ValueError(f"In X_dev and y_dev: {error}") from None

    def scores(weights: NDArray) -> dict[str, Any]:
        predicted = [classes[k] for k in predictor.decode(data, weights).tolist()]
        return held_out_scores(held_out[1], data.cut(predicted), classes)

    return scores
