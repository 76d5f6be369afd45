"""How the tagger turns its input and its parameters into a problem, and the options for it."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from pslearn._automata import Language, check_grammar
from pslearn._common import check_choice, is_a, param, thread_count, warn, wording
from pslearn._data import Packed
from pslearn._features import Encoder, first_of, for_one_pass, read_templates
from pslearn._model import Extras, Model, labels_as_read, with_rule_features
from pslearn._predictors import Predictor
from pslearn._text import schemes
from pslearn._training import OnShards, Options, Problem, Settings, Trained
from pslearn.annotation import (
    Channel,
    Codebook,
    FieldCounts,
    Relabeller,
    Rules,
    SplitLabels,
    constraint_relabellers,
    has_constraints,
)
from pslearn.estimators._base import FitInput, Prepared, checked_weights
from pslearn.estimators._corpus import Corpus, write_corpus
from pslearn.estimators._feature_estimator import FeatureEstimator
from pslearn.estimators._sequence_labels import expect
from pslearn.estimators._weak_sources import sources_of
from pslearn.layout import Page
from pslearn.rules import RuleUse, Voting, rule_relabellers, use_of
from pslearn.structures import CompiledChain, CompiledSemiMarkov

_SCHEMES = ("auto", *schemes.SCHEMES, None)
# With fewer labels their transitions stay in the cache, and the exact search is nearly as quick.
_MANY_LABELS = 256
_BEAM = 16


class ChainEstimator(FeatureEstimator):
    """The training side of `SequenceTagger`."""

    _unit = "sequence"
    templates: str | os.PathLike[str] | Iterable[str] | None
    min_count: int
    hash_size: int | None
    scheme: str | None
    encoder: Any
    durations: bool
    rules: Any
    beam: int | str | None
    grammar: str | None

    def _new_encoder(self) -> Encoder:
        return Encoder(read_templates(self.templates), self.min_count, self.hash_size)

    def _pack(self, encoder: Encoder, X: Any, grow: bool, lengths: Any = None) -> Packed:
        encode = encoder.fit_transform if grow else encoder.transform
        return Packed(*encode(X, lengths, thread_count(self.n_jobs), function=self.encoder))

    def _joined(self, inputs: list[Any]) -> tuple[Any, list[int]]:
        inputs = [[] if X is None else list(X) for X in inputs]
        return [sequence for X in inputs for sequence in X], list(map(len, inputs))

    def _structure(self, n_states: int, data: Packed) -> CompiledChain:
        if not isinstance(self.durations, bool | np.bool_):
            raise ValueError(f"durations must be True or False, got {self.durations!r}")
        if self.durations and self._settings().target.per_part:
            raise ValueError(
                param("loss", self.loss) + " scores each item alone, so it cannot learn durations. "
                "Use another loss, or " + wording("durations=False.", "drop --durations.")
            )
        beam = self.beam
        if beam is None or (isinstance(beam, str) and beam == "auto"):
            return CompiledChain(n_states)
        if not is_a(Integral, beam) or int(beam) < 1:
            raise ValueError(f"beam must be a positive integer, 'auto' or None, got {beam!r}")
        if self.durations:
            raise ValueError("durations=True searches exactly. Set beam to 'auto' or None.")
        return CompiledChain(n_states, beam=int(beam) if int(beam) < n_states else None)

    def _predictors(
        self,
        prepared: Prepared,
        settings: Settings,
        old: Model | None,
        rng: np.random.Generator,
        is_stream: bool = False,
    ) -> dict[str, Predictor]:
        exact = super()._predictors(prepared, settings, old, rng, is_stream)
        n_states = prepared.problem.structure.n_states
        if is_stream and self.durations:  # `fit` adds them in a stage of their own
            return {
                name: replace(own, structure=CompiledSemiMarkov(n_states))
                for name, own in exact.items()
            }
        if self.beam != "auto" or self.durations or n_states <= _MANY_LABELS:
            return exact
        chain = CompiledChain(n_states, beam=_BEAM)
        beams = {f"{name} and a beam": own.with_structure(chain) for name, own in exact.items()}
        if is_stream:  # which has no trials, so only an earlier fit can vouch for a beam
            return beams if old is not None and getattr(old.structure, "beam", None) else exact
        return beams | {f"{name} and the exact search": own for name, own in exact.items()}

    def _codebook(
        self, old: Model | None, classes: Any, annotation: Channel | None = None
    ) -> Codebook:
        if self.rules is None:
            return super()._codebook(old, classes, annotation)
        if annotation is not None or self.annotation not in (None, Rules()):
            raise ValueError(
                "With rules=, the labels in y are taken as true and the rules are the weak ones, "
                "so there can be no annotation= or weak=."
            )
        return super()._codebook(old, classes, Rules())

    def _voting(self, old: Model | None) -> Voting:
        columns = (self._new_encoder() if old is None else old.encoder).columns
        column = None if columns is None else columns.index("word") if "word" in columns else 0
        scheme = self.scheme if self.scheme != "auto" else old.extras.scheme if old else None
        return Voting(self.rules, column, self.missing_label, scheme)

    def _encode(
        self, examples: Iterable[tuple[Any, Any]], folder: str | os.PathLike[str], classes: Any
    ) -> Corpus:
        old = getattr(self, "_model", None) if self.warm_start else None
        encoder = self._encoder_from(old)
        voting = None if self.rules is None else self._voting(old)
        function, n_threads = for_one_pass(self.encoder), thread_count(self.n_jobs)
        codebook = self._codebook(None, classes)
        return write_corpus(
            examples, folder, encoder, codebook, n_threads, function, voting, self._given_scheme
        )

    def _prepare(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        check_choice("scheme", self.scheme, _SCHEMES)
        if self.grammar is not None:
            check_grammar(self.grammar)
        if (
            old is not None
            and (use := old.extras.rules)
            and (use.as_features or use.names != list(self.rules or ()))
        ):
            raise ValueError(
                "This tagger was fitted with other rules, or by a version that used them in "
                "another way, so training cannot go on from it. Fit it anew."
            )
        given = replace(given, X=_listed(given.X), y=_listed(given.y))
        if isinstance(given.X, Corpus):
            prepared = self._prepare_corpus(given, settings, old)
        elif self.rules is None:
            prepared = self._prepare_labelled(given, settings, old)
        else:
            prepared = self._prepare_votes(given, settings, old)
        return prepared if self.grammar is None else self._with_grammar(prepared)

    def _prepare_votes(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        if has_constraints(given.y) or isinstance(first_of(given.X), Page):
            raise ValueError("rules= takes lists of words, and in y the labels of single words.")
        voting = self._voting(old)
        X, y = voting.label(given.X, given.y, given.lengths)
        if old is None:
            voting.check()
        classes = sorted({*voting.classes, *(() if given.classes is None else given.classes)})
        encoder = self._encoder_from(old)
        codebook = self._codebook_for(replace(given, classes=classes), old)
        data = self._pack(encoder, X, True)
        if voting.feature_names and len(data.rows):  # columns in case the rules become features
            encoder.columns_named(voting.feature_names, grow=True)
            data = replace(data, rows=replace(data.rows, n_sparse=encoder.n_sparse))
        data = self._with_labels(data, y, codebook)
        prepared = self._assemble(encoder, codebook, data, given.sample_weight, settings, old)
        return replace(prepared, extras=replace(prepared.extras, scheme=voting.scheme))

    def _prepare_labelled(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        encoder, weak = self._encoder_from(old), given.weak
        sources = {} if weak is None else sources_of(weak)
        sources = {name: (_listed(a), _listed(b)) for name, (a, b) in sources.items()}
        for pair in [(given.X, given.y), *sources.values()] if given.lengths is None else ():
            expect(encoder, *pair)
        y = split = labels_as_read(encoder, given.X, given.y)
        known = [] if old is None else old.codebook.classes.tolist()

        def as_lists(labels: Any, others: str | None = "O") -> Any:
            if not isinstance(labels, SplitLabels):
                return labels
            lists = labels.as_lists(known, self._given_scheme, others)
            labels.counts().report("They are left out")
            return lists

        if weak is not None:
            y = as_lists(y, None)
            weak = {
                name: (texts, as_lists(labels_as_read(encoder, texts, labels)))
                for name, (texts, labels) in sources.items()
            }
        elif self.annotation is not None:
            y = as_lists(y)
        prepared = self._prepare_with(encoder, replace(given, y=y, weak=weak), settings, old)
        if not isinstance(split, SplitLabels):
            return prepared
        counts = split.counts(
            next(prepared.problem.batches(True)).data.lengths if split.orders else None
        )
        prepared = _with_fields(prepared, counts.fields, old)
        if y is not split:
            return prepared
        counts.report()
        return replace(prepared, constraint_counts=counts)

    @property
    def _given_scheme(self) -> str | None:
        return None if self.scheme == "auto" else self.scheme

    def _with_labels(self, data: Packed, y: Any, codebook: Codebook) -> Packed:
        if not isinstance(y, SplitLabels):
            return super()._with_labels(data, y, codebook)
        codes, constraints = y.encode(codebook, data.lengths, self._given_scheme)
        return replace(data, codes=codes, constraints=constraints)

    def _with_grammar(self, prepared: Prepared) -> Prepared:
        problem, classes = prepared.problem, prepared.codebook.classes.tolist()
        language = Language.of(classes, prepared.extras.scheme, self.grammar)
        language.transition_mask(problem.tables.task_cost.shape[1])  # refuses other decisions
        if self.durations and not language.is_local:
            raise ValueError(
                param("durations", True) + " goes only with a grammar that says which label may "
                "follow which. This one says more; write the lengths into it, as in 'walk{20,}'."
            )
        broken: list[int] = []
        first = 0

        def within(batch: Packed) -> Packed:
            nonlocal first
            batch = replace(batch, allowed=language.constraints(batch.offsets))
            batch, own = batch.reconciled(problem.tables_of(batch))
            broken.extend((first + np.intersect1d(own, batch.labelled())).tolist())
            first += len(batch)
            return batch

        problem = problem.relabelled(within)
        if broken:
            warn(
                f"The labels of {len(broken):,} of {problem.n_examples:,} sequences break the "
                f"grammar, first those of sequence {broken[0]}. They are trained without it."
            )
        return replace(
            prepared, problem=problem, extras=replace(prepared.extras, grammar=self.grammar)
        )

    def _prepare_corpus(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        if any(value is not None for value in (given.y, given.lengths, given.weak)):
            raise ValueError("A Corpus holds its own labels and lengths. Pass it alone.")
        corpus: Corpus = given.X
        encoder = corpus._encoder_for(
            self._new_encoder(), None if old is None else old.encoder
        ).copy()
        encoder.vectors = encoder.vectors_with(self.encoder)
        codebook, scheme = self._codebook(old, given.classes), corpus._scheme_for(self.rules)
        if scheme is not None or corpus._constraint_counts is not None:
            codebook.add_classes(corpus.classes)
        elif corpus._codebook.columns and given.classes is None:
            codebook.add_classes(corpus._codebook.columns)
        weights = checked_weights(given.sample_weight, len(corpus), self._unit)
        codes, counts = corpus._recode(codebook, weights)
        tables, predictor = self._lay_out(settings, old, encoder, codebook, counts, None)
        shards = corpus._shards(codes, tables, weights, codebook.classes.tolist())
        problem = Problem.on(predictor, tables, OnShards.of(shards), thread_count(self.n_jobs))
        extras = self._extras(problem, codebook, old)
        extras = replace(extras, scheme=scheme or extras.scheme)
        prepared = Prepared(encoder, codebook, problem, counts, extras)
        if (whole := corpus._constraint_counts) is None:
            return prepared
        if corpus._has_probabilities:
            raise ValueError(f"{corpus!r} holds both constraints and arrays of probabilities.")
        prepared = _with_fields(prepared, whole.fields, old)
        return prepared if codebook.annotation else replace(prepared, constraint_counts=whole)

    def _extras(self, problem: Problem, codebook: Codebook, old: Model | None) -> Extras:
        """The tagging scheme, and the counts of neighbouring labels that it was detected from."""
        classes, tables = codebook.classes.tolist(), problem.tables
        counts = np.zeros((len(classes) + 2, len(classes)), np.int64)
        n_labels, is_soft = np.zeros(codebook.n_codes, np.int64), False
        fields, has_fields = old.extras.fields if old else None, codebook.annotation is None
        for data, _ in problem.batches():
            evidence, is_soft = data.tables_or(tables).evidence, is_soft or data.tables is not None
            known = np.where((evidence == 0).sum(axis=1) == 1, evidence.argmax(axis=1), -1)
            n_labels += np.bincount(data.codes, minlength=len(known))[: len(n_labels)]
            counts += np.vstack(
                schemes.count_neighbours(known[data.codes], data.offsets, len(classes))
            )
            if has_fields and data.rows.n_sparse:
                own = FieldCounts.of_labels(known[data.codes], data.offsets, classes)
                fields = fields + own if fields else own
        if old is None and not is_soft:
            codebook.check_neighbours(n_labels, counts)
        elif old is not None and old.extras.neighbours is not None:
            place = {value: k for k, value in enumerate(classes)}
            at = [place[value] for value in old.codebook.classes.tolist()]
            counts[np.ix_([*at, -2, -1], at)] += old.extras.neighbours
        scheme = self.scheme
        if scheme == "auto":
            noisy = is_soft or codebook.annotation is not None
            scheme = schemes.detect_scheme(classes, counts[:-2], counts[-2], counts[-1], noisy)
        elif scheme is not None:
            schemes.allowed_transitions(classes, scheme)  # refuses labels of another scheme
        return Extras(scheme, counts, fields=fields)

    def _options(
        self, prepared: Prepared, predictors: dict[str, Predictor], validation: Problem | None
    ) -> Options:
        options = replace(
            super()._options(prepared, predictors, validation), durations=bool(self.durations)
        )
        if prepared.constraint_counts is not None:
            unique = prepared.codebook.unique_labels()
            return replace(
                options, relabellers=constraint_relabellers(unique, prepared.constraint_counts)
            )
        if self.rules is None:
            return options
        codebook, use = prepared.codebook, self._rule_use(prepared)
        unique, scheme = codebook.unique_labels(), prepared.extras.scheme
        assert isinstance(codebook.fitted_annotation, Rules) and scheme is not None
        # A scikit-learn estimator has been fitted before the rules' tags could join its features.
        takes_features = self._classifier is None
        ways = rule_relabellers(
            codebook.fitted_annotation, unique, prepared.counts[1:], use, scheme, takes_features
        )
        columns = prepared.encoder.columns_named(use.feature_names(unique.classes))
        return replace(options, relabellers=ways, columns=columns)

    def _rule_use(self, prepared: Prepared) -> RuleUse:
        column = self._voting(None).column
        return RuleUse.of(list(self.rules), prepared.codebook.unique_labels(), column)

    def _stream_relabeller(self, options: Options, old: Model | None) -> Relabeller | None:
        if self.rules is None or old is None:
            return options.relabellers[0]

        def way(use: RuleUse | None) -> bool | None:
            return use.as_indicators if use else None

        kept = (own for own in options.relabellers if way(use_of(own)) == way(old.extras.rules))
        return next(kept, options.relabellers[0])

    def _validation(self, prepared: Prepared, validation: Any) -> Problem:
        if isinstance(validation, tuple | list) and len(validation) == 2:
            labels = labels_as_read(prepared.encoder, *validation)
            if isinstance(labels, SplitLabels):
                if labels.orders or labels.stretches:
                    raise ValueError(
                        "validation takes the labels of single items, or Fields. To stop early on "
                        "an Order or a Contains, set early_stopping=True."
                    )
                classes = prepared.codebook.classes.tolist()
                labels = labels.as_lists(classes, prepared.extras.scheme, None)
            validation = validation[0], labels
        held = super()._validation(prepared, validation)
        if self.rules is None:
            return held
        # Their weights stay zero unless the rules become features.
        use, tags = self._rule_use(prepared), prepared.codebook.classes.tolist()
        marks = use.run(self.rules, validation[0], None)[1]
        columns = prepared.encoder.columns_named(use.feature_names(tags))
        scheme = prepared.extras.scheme
        assert scheme is not None
        return held.relabelled(lambda data: with_rule_features(data, marks, columns, tags, scheme))

    def _model_of(self, prepared: Prepared, settings: Settings, trained: Trained) -> Model:
        model = super()._model_of(prepared, settings, trained)
        if self.rules is None:
            return model
        return replace(model, extras=replace(model.extras, rules=use_of(trained.relabeller)))


def _with_fields(prepared: Prepared, fields: FieldCounts, old: Model | None) -> Prepared:
    """Records say how many values each field has, which their labels cannot."""
    if not fields.n_sequences:
        return prepared
    fields = fields + old.extras.fields if old and old.extras.fields else fields
    return replace(prepared, extras=replace(prepared.extras, fields=fields))


def _listed(values: Any) -> Any:
    return list(values) if isinstance(values, Iterator) else values
