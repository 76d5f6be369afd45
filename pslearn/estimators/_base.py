"""The one engine behind every estimator: encode X and y, call training, and hold a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pslearn._common import thread_count
from pslearn._core.watch import hurry_when
from pslearn._data import Packed, Tables
from pslearn._features import FeatureEncoder
from pslearn._model import Extras, Model, Query, warm_weights
from pslearn._predictors import CompiledPredictor, Predictor
from pslearn._storage import PathLike, Stored
from pslearn._training import (
    NO_TRIALS,
    Options,
    Problem,
    Settings,
    Trained,
    check_memory,
    fit,
)
from pslearn.annotation import (
    TRUE,
    Channel,
    Codebook,
    ConstraintCounts,
    WeakSources,
    are_span_tags,
    mean_cost,
    task_cost,
)
from pslearn.estimators import _stored
from pslearn.estimators._searching import warn_if_channel_is_searched
from pslearn.estimators._weak_sources import join_sources, sources_of
from pslearn.solvers import Monitor
from pslearn.structures import CompiledStructure


@dataclass(frozen=True, eq=False)
class FitInput:
    """Training data, as ``fit`` or ``partial_fit`` was given it."""

    X: Any
    y: Any
    sample_weight: Any = None
    classes: Any = None
    lengths: Any = None  # of the sequences in a stacked X
    weak: Any = None
    mask: Any = None  # of the known entries of a multi-label y
    is_stream: bool = False  # one batch of several


class TrainArguments(TypedDict):
    """The keywords of `pslearn._training.fit`."""

    start: NDArray | None
    validation: Problem | None
    checkpoint: PathLike | None
    seed: Any
    spread: Callable[[Problem], Problem] | None


@dataclass(frozen=True, eq=False)
class Prepared:
    """Training data, encoded."""

    encoder: Any
    codebook: Codebook
    problem: Problem
    counts: NDArray[np.int64]  # of each code, earlier fits included
    extras: Extras
    constraint_counts: ConstraintCounts | None = None  # if y held constraints


class Estimator(Stored, BaseEstimator):
    """A subclass's ``__init__`` takes the shared parameters and calls ``_keep(locals())``.

    It supplies the three methods that raise here, and the public ones.
    """

    _unit: ClassVar[str] = "example"  # what errors call one
    _added: ClassVar[dict[str, Any]] = {"trials_": [], "selection_": NO_TRIALS}
    _model: Model

    loss: str
    surrogate: str
    solver: str
    alpha: float | str
    max_iter: int | None
    tol: float | None
    cost: Any
    reject_cost: float | None
    reject_label: Any
    class_weight: Any
    annotation: Any
    missing_label: Any
    max_time: float | None
    callback: Any
    warm_start: bool
    n_jobs: int | None
    random_state: Any
    verbose: int

    classes_: NDArray
    history_: list[dict[str, Any]]
    trials_: list[dict[str, Any]]
    selection_: str
    stage_: str
    converged_: bool
    n_iter_: int
    alpha_: float
    cost_scale_: float
    temperature_: float
    annotation_: Any

    def _new_encoder(self) -> Any:
        raise NotImplementedError

    def _pack(self, encoder: Any, X: Any, grow: bool, lengths: Any = None) -> Packed:
        """X without codes. With ``grow`` the encoder learns from it."""
        raise NotImplementedError

    def _structure(self, n_states: int, data: Packed) -> CompiledStructure:
        raise NotImplementedError

    def _label_shapes(self, data: Packed) -> Any:
        """Each example's number or shape of labels; None if y is flat."""
        return data.lengths

    def _extras(self, problem: Problem, codebook: Codebook, old: Model | None) -> Extras:
        return Extras()

    def _own_attributes(self, model: Model) -> dict[str, Any]:
        """The subclass's fitted attributes."""
        return {}

    def _saved_parameters(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def _check_stored(self, model: Model) -> None:
        """`require` what the subclass relies on in a model that comes from a file."""

    def _decide(self, model: Model, query: Query) -> NDArray[np.integer]:
        return model.decide(query)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slow beside one sentence
            check_is_fitted(self)
        return self._model

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which :func:`pslearn.load` reads.

        If writing fails, an earlier file at ``path`` stays whole. ``callback``, and a
        ``random_state`` that is not an integer, are saved as None.
        """
        check_is_fitted(self)
        _stored.write(self, path)

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def _settings(self) -> Settings:
        return Settings.of(self)

    def _monitor(self) -> Monitor:
        return Monitor(self.callback, self.max_time, self.verbose)

    def _rng(self) -> np.random.Generator:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(2**31))
        if isinstance(seed, np.random.Generator | None):
            return np.random.default_rng(seed)
        if not isinstance(seed, Integral) or int(seed) < 0:
            raise ValueError(
                f"random_state must be None, an integer from 0 or a NumPy generator, got {seed!r}"
            )
        return np.random.default_rng(int(seed))

    def _tables(self, codebook: Codebook, counts: NDArray[np.int64]) -> Tables:
        codebook.check(counts)
        return self._tables_for(codebook, counts, codebook.stand_in())

    def _tables_for(
        self, codebook: Codebook, counts: NDArray[np.int64], channel: Channel | None
    ) -> Tables:
        return codebook.tables(
            counts, self.cost, self.reject_cost, self.class_weight, self.reject_label, channel
        )

    def _decisions(self, codebook: Codebook) -> NDArray:
        return codebook.decisions(self.cost, self.reject_cost, self.reject_label)

    def _fit(
        self,
        given: FitInput,
        validation: Any = None,
        checkpoint: PathLike | None = None,
        spread: Callable[[Problem], Problem] | None = None,
    ) -> Self:
        """``spread`` turns the problem into one that runs on a cluster."""
        settings, monitor, rng = self._settings(), self._monitor(), self._rng()
        old = getattr(self, "_model", None) if self.warm_start else None
        self._check_scorer(settings, old)
        prepared = self._prepare(given, settings, old)
        prepared.codebook.check_whole(prepared.counts)
        predictors = self._predictors(prepared, settings, old, rng)
        prepared = replace(
            prepared, problem=prepared.problem.under(next(iter(predictors.values())))
        )
        prepared.codebook.forget_learned()
        held = None if validation is None else self._validation(prepared, validation)
        options = self._options(prepared, predictors, held)
        start = None if old is None else self._start(old, prepared)
        with hurry_when(lambda: monitor.reason == "max_time"):
            trained = self._train(
                prepared, options, settings, monitor, rng, start=start, validation=held,
                checkpoint=checkpoint, seed=self.random_state, spread=spread,
            )  # fmt: skip
            return self._adopt(prepared, settings, trained)

    def _check_scorer(self, settings: Settings, old: Model | None) -> None:
        """Refuse a choice of scores that cannot work."""

    def _predictors(
        self, prepared: Prepared, settings: Settings, old: Model | None, rng: np.random.Generator
    ) -> dict[str, Predictor]:
        """Those that the fit may choose from, by their names. The preferred comes first."""
        return {"linear scores": prepared.problem.predictor}

    def _options(
        self, prepared: Prepared, predictors: dict[str, Predictor], validation: Problem | None
    ) -> Options:
        codebook, counts = prepared.codebook, prepared.counts
        channel, classes = codebook.fitted_annotation, codebook.classes.tolist()
        true_counts = validation.summary.class_mass if validation else None
        return Options(
            channel.relabellers(codebook.unique_labels(), counts[1:], true_counts)
            if channel
            else [None],
            predictors,
            partial(self._tables_for, codebook, counts),
            tags=classes if are_span_tags(classes) else None,
        )

    def _train(
        self,
        prepared: Prepared,
        options: Options,
        settings: Settings,
        monitor: Monitor,
        rng: np.random.Generator,
        **arguments: Unpack[TrainArguments],
    ) -> Trained:
        return fit(prepared.problem, options, settings, monitor, rng, **arguments)

    def _start(self, old: Model, prepared: Prepared) -> NDArray:
        """The weights of a warm start."""
        predictor = prepared.problem.predictor
        assert isinstance(predictor, CompiledPredictor)
        return warm_weights(old, predictor, self._decisions(prepared.codebook)).ravel()

    def _prepare(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        """Encode with copies of the old model's encoder and codebook, which stay as they are."""
        return self._prepare_with(self._encoder_from(old), given, settings, old)

    def _prepare_with(
        self, encoder: FeatureEncoder, given: FitInput, settings: Settings, old: Model | None
    ) -> Prepared:
        codebook, sample_weight = self._codebook_for(given, old), given.sample_weight
        if given.weak is None:
            self._require_labels(given.y)
            data = self._pack(encoder, given.X, True, given.lengths)
            data = self._with_labels(data, given.y, codebook)
        else:
            sources = {TRUE: (given.X, given.y)} | sources_of(given.weak)
            labels = {name: own for name, (_, own) in sources.items()}
            if given.lengths is not None:
                raise ValueError("With weak=, give each X as a list of sequences, and no lengths.")
            X, sizes = self._joined([own for own, _ in sources.values()])
            data = self._pack(encoder, X, True)
            weights = checked_weights(sample_weight, sizes[0], self._unit)
            data = join_sources(data, sizes, labels, weights, codebook, self._unit)
            sample_weight = data.sample_weight
        return self._assemble(encoder, codebook, data, sample_weight, settings, old)

    def _assemble(
        self,
        encoder: FeatureEncoder,
        codebook: Codebook,
        data: Packed,
        sample_weight: Any,
        settings: Settings,
        old: Model | None,
    ) -> Prepared:
        """The problem of examples that have their rows and codes."""
        counts = np.bincount(data.codes, minlength=codebook.n_codes)
        if (weights := checked_weights(sample_weight, len(data), self._unit)) is not None:
            counts -= weightless_counts(data, weights, len(counts)) * weights.any()
        tables, predictor = self._lay_out(settings, old, encoder, codebook, counts, data)
        problem = self._problem(predictor, data.with_dense_rows(tables), tables, sample_weight)
        return Prepared(encoder, codebook, problem, counts, self._extras(problem, codebook, old))

    def _encoder_from(self, old: Model | None) -> Any:
        return self._new_encoder() if old is None else old.encoder.copy()

    def _with_labels(self, data: Packed, y: Any, codebook: Codebook) -> Packed:
        codes, probabilities = codebook.encode_targets(y, self._label_shapes(data), self._unit)
        return replace(data, codes=codes, probabilities=probabilities)

    def _joined(self, inputs: list[Any]) -> tuple[Any, list[int]]:
        """Several X as one, and the number of examples in each."""
        raise NotImplementedError

    def _require_labels(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )

    def _codebook_for(self, given: FitInput, old: Model | None) -> Codebook:
        return self._codebook(old, given.classes, None if given.weak is None else WeakSources())

    def _codebook(
        self, old: Model | None, classes: Any, annotation: Channel | None = None
    ) -> Codebook:
        """``annotation`` is a channel that the way of fitting implies."""
        book = Codebook(self.missing_label, self.annotation) if old is None else old.codebook.copy()
        if annotation is not None and book.annotation not in (None, annotation):
            raise ValueError(
                "weak= learns from the true labels in y how the weak ones err, so it does not go "
                f"with annotation={book.annotation!r}."
            )
        book.annotation = annotation or book.annotation
        if classes is not None:
            book.add_classes(classes)
        return book

    def _lay_out(
        self,
        settings: Settings,
        old: Model | None,
        encoder: FeatureEncoder,
        codebook: Codebook,
        counts: NDArray[np.int64],
        data: Any,
    ) -> tuple[Tables, CompiledPredictor]:
        """The tables and predictor of a model that fits in memory. ``counts`` gains the old."""
        if old is not None:
            counts[: len(old.counts)] += old.counts
        n_classes, n_features = len(codebook.classes), encoder.n_dense + encoder.n_sparse
        # Before the tables, which take long for as many classes as would be refused.
        check_memory(n_classes * n_features, n_classes, n_features, settings.first_choice)
        tables = self._tables(codebook, counts)
        structure = self._structure(settings.target.n_states(tables), data)
        settings.check_structure(structure)
        predictor = CompiledPredictor(structure, n_features)
        check_memory(predictor.n_weights, n_classes, n_features, settings.first_choice)
        return tables, predictor

    def _problem(
        self, predictor: Predictor, data: Packed, tables: Tables, sample_weight: Any
    ) -> Problem:
        data = replace(data, sample_weight=checked_weights(sample_weight, len(data), self._unit))
        return Problem.of(predictor, data, tables, thread_count(self.n_jobs))

    def _held_labels(
        self, encoder: Any, codebook: Codebook, data: Packed, y: Any, costs: Any
    ) -> tuple[Packed, Tables]:
        """``data`` with the codes of labels that are not trained on, and their tables."""
        codes, tables = codebook.for_scoring(y, self._label_shapes(data), self._unit, costs)
        return replace(data, codes=codes), tables

    def _validation(self, prepared: Prepared, validation: Any) -> Problem:
        if not (isinstance(validation, tuple | list) and len(validation) == 2):
            raise ValueError("validation must be a pair (X, y), in the forms that fit takes.")
        encoder, problem = prepared.encoder, prepared.problem
        try:
            data = self._pack(encoder, validation[0], False)
            data, tables = self._held_labels(
                encoder, prepared.codebook, data, validation[1], problem.tables.task_cost
            )
            held = Problem.of(problem.predictor, data, tables)
            if not held.n_examples:
                raise ValueError("y has no label anywhere.")
        except ValueError as error:
            raise ValueError(f"In validation: {error}") from None
        return held

    def _model_of(self, prepared: Prepared, settings: Settings, trained: Trained) -> Model:
        codebook, costs = prepared.codebook, trained.task_cost
        return Model(
            prepared.encoder,
            codebook,
            trained.predictor,
            trained.weights.astype(np.float32, copy=False),
            self._decisions(codebook),
            costs,
            task_cost(codebook.classes.tolist(), self.cost, self.reject_cost, self.reject_label)[0],
            trained.loss.decision_rule(costs),
            trained.temperature,
            prepared.counts,
            prepared.extras,
            trained.sgd_state,
        )

    def _adopt(self, prepared: Prepared, settings: Settings, trained: Trained) -> Self:
        """Set all fitted attributes at once, so that a failed fit leaves the old model."""
        model = self._model_of(prepared, settings, trained)
        outcome = {
            "classes_": model.codebook.classes,
            "history_": trained.history,
            "trials_": list(trained.trials),
            "selection_": trained.selection,
            "stage_": trained.stage,
            "converged_": trained.converged,
            "n_iter_": len({(r["stage"], r["iteration"], r["objective"]) for r in trained.history}),
            "alpha_": trained.alpha,
            "cost_scale_": trained.cost_scale,
            "temperature_": trained.temperature,
            "annotation_": model.codebook.fitted_annotation,
        }
        self.__dict__.update(outcome | self._own_attributes(model), _model=model)
        return self

    def _query(self, model: Model, X: Any, pinned: Any = None, lengths: Any = None) -> Query:
        data = self._pack(model.encoder, X, False, lengths)
        n_threads = thread_count(self.n_jobs)
        if pinned is None:
            return Query(data, n_threads=n_threads)
        try:
            data, evidence = self._pins(model, data, pinned)
        except ValueError as error:
            raise ValueError(f"In pinned: {error}") from None
        return Query(data, evidence, n_threads=n_threads)

    def _pins(self, model: Model, data: Packed, pinned: Any) -> tuple[Packed, NDArray]:
        codes, tables = model.codebook.for_pins(pinned, self._label_shapes(data), self._unit)
        return replace(data, codes=codes), tables.evidence

    def _score(self, X: Any, y: Any, sample_weight: Any, lengths: Any = None) -> float:
        """One less the mean cost of a labelled part, corrected for the annotation channel."""
        model = self._fitted()
        if self.annotation is not None:
            warn_if_channel_is_searched()
        query = self._query(model, X, lengths=lengths)
        data, tables = self._held_labels(
            model.encoder, model.codebook, query.data, y, model.score_cost
        )
        assert data.codes is not None
        weights = checked_weights(sample_weight, len(data), self._unit)
        by_part = None if weights is None else np.repeat(weights, data.lengths)
        return 1 - mean_cost(tables, data.codes, self._decide(model, query), by_part)


def weightless_counts(data: Packed, weights: NDArray, n_codes: int) -> NDArray[np.int64]:
    """Of each code in the examples of weight zero, which a channel must not learn from."""
    return np.bincount(data.codes[np.repeat(weights == 0, data.lengths)], minlength=n_codes)


def checked_weights(sample_weight: Any, n_examples: int, unit: str) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    try:
        weights = np.array(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"sample_weight must hold one number per {unit}.") from None
    if weights.shape != (n_examples,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one number per {unit}, {n_examples}."
        )
    usable = np.isfinite(weights) & (weights >= 0)
    if not usable.all():
        at = usable.argmin()
        raise ValueError(
            f"sample_weight is {weights[at]} for {unit} {at}; weights must be finite and >= 0."
        )
    return weights
