"""What a fitted chain says of new sequences. The tagger and the command line both ask here."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pslearn._common import thread_count
from pslearn._core import passes
from pslearn._core.chain import ChainOracle
from pslearn._core.decoder import Decoder
from pslearn._core.features import Dictionary
from pslearn._core.oracle import Oracle
from pslearn._core.readout import SpanReader
from pslearn._core.tokens import Tokens
from pslearn._data import Packed, padded
from pslearn._features import EncodedWords
from pslearn._model.fitted import Model, Query
from pslearn._model.rule_prediction import check_stored_rules, query_with_rules
from pslearn._storage import require
from pslearn._text import (
    Decided,
    Templates,
    TextSpan,
    Tokenizer,
    WordTagger,
    find_spans,
    schemes,
    span_reader,
    text_cutter,
)
from pslearn.structures import CompiledChain


@dataclass
class _Derived:
    """What every prediction needs, and is the same for all."""

    pairwise: NDArray[np.float32]  # with -inf where the scheme forbids a step
    decoder: Decoder | None  # if columns or feature names can be tagged in one compiled call
    word_taggers: dict[object, WordTagger | None] = field(default_factory=dict)  # by encoder
    span_reader: SpanReader | None = None


# Beside the models and not in them, since it is neither stored nor copied.
_DERIVED: WeakKeyDictionary[Model, _Derived] = WeakKeyDictionary()


@dataclass(frozen=True)
class Tagging:
    """A model, with those parameters of its tagger that prediction reads."""

    model: Model
    n_jobs: int | None = None
    encoder: Any = None
    rules: Any = None

    @property
    def classes_(self) -> NDArray:
        return self.model.codebook.classes

    @property
    def scheme_(self) -> str | None:
        return self.model.extras.scheme

    @property
    def n_columns(self) -> int:
        """How many strings an item has, if templates read it. Rules may add more of their own."""
        use = self.model.extras.rules
        return len(self.model.encoder.columns or ()) - (use.n_added_columns if use else 0)

    def check_stored(self) -> None:
        """`require` what prediction relies on in a model that comes from a file."""
        model = self.model
        require(isinstance(model.structure, CompiledChain), "the structure")
        require(self.scheme_ in (None, *schemes.SCHEMES), "the scheme")
        _derived(model)  # refuses labels of another scheme
        check_stored_rules(model, self.rules)

    @property
    def tokenizer(self) -> Tokenizer:
        return self.model.encoder.tokenizer

    def tokenize(self, text: str) -> list[tuple[int, int]]:
        return self.tokenizer(text)

    def word_index(self) -> dict[str, Any] | None:
        """What a model file holds so that `pslearn.runtime` can tag words at once."""
        if self.model.encoder.vectors or not (words := self.word_tagger()):
            return None
        index = words.index()
        return index and index | {"classes": self.classes_, "tokenizer": self.tokenizer.state()}

    @property
    def reads_words(self) -> bool:
        """Whether raw text gives all that the model reads."""
        return self.model.encoder.kind == "words" or self.n_columns == 1

    @property
    def span_reader(self) -> SpanReader:
        derived = _derived(self.model)
        if derived.span_reader is None:
            derived.span_reader = span_reader(self.classes_.tolist(), len(self.model.decisions))
        return derived.span_reader

    def word_tagger(self) -> WordTagger | None:
        """The compiled pass from words to labels, if it serves this model."""
        vectors = self.model.encoder.vectors
        if vectors is None and self.encoder is not None:
            return None  # which the general path refuses
        if vectors is not None and not vectors.reach:
            return None
        known, key = _derived(self.model).word_taggers, self.encoder
        if key is not None and not isinstance(key, Hashable):
            return None
        if key not in known:
            known[key] = _word_tagger(self.model, self.model.encoder.vectors_with(key))
        return known[key]

    def predict(
        self, X: Any, *, lengths: Any = None, pinned: Any = None, posterior: bool = False
    ) -> list[list[Any]]:
        if lengths is None and pinned is None and not posterior:
            found, n_threads = None, thread_count(self.n_jobs)
            if words := self.word_tagger():
                found = words.predict(X, n_threads)
            elif self.encoder is None and (decoder := _derived(self.model).decoder):
                found = decoder.tag(X, n_threads)
            if found is not None:
                return found
        query = self.query(X, pinned, lengths)
        with self.explained(query):
            return query.data.cut(self.model.values(self.decide(query, posterior)))

    def predict_marginals(
        self, X: Any, *, lengths: Any = None, pinned: Any = None
    ) -> list[NDArray[np.float64]]:
        words = lengths is None and pinned is None and self.word_tagger()
        if words and (found := words.predict_marginals(X, thread_count(self.n_jobs))) is not None:
            return found
        query = self.query(X, pinned, lengths)
        with self.explained(query):
            return query.data.cut(self.model.probabilities(query))

    def predict_spans(
        self,
        texts: Iterable[str],
        *,
        tokenizer: Callable | None = None,
        language: str | None = None,
    ) -> list[list[TextSpan]]:
        if not self.reads_words:
            raise ValueError(
                "predict_spans needs a tagger that was fitted on plain words, since raw text has "
                "no other columns or features. Make those yourself, and call predict."
            )
        words, reader = self.word_tagger(), self.span_reader

        def decide(tokens: Tokens) -> Decided:
            return (words and words.decide(tokens, reader.inside)) or self.decide_words(tokens)

        # The general path has threads of its own, and a user's code may not bear any.
        n_threads = thread_count(self.n_jobs) if words and tokenizer is None else 1
        cut = text_cutter(self.tokenizer.cutter, tokenizer, language)
        return find_spans(texts, cut, decide, reader, n_threads)

    def decide_words(self, tokens: Tokens) -> Decided:
        """By the general path."""
        if not tokens.n_tokens:
            return np.empty(0, np.int32), np.empty((0, self.model.n_classes), np.float32)
        query = self.query(tokens.words())
        with self.explained(query):
            states, marginals = self.decide(query), self.model.probabilities(query)
        return np.ascontiguousarray(states, np.int32), np.ascontiguousarray(marginals, np.float32)

    def query(self, X: Any, pinned: Any = None, lengths: Any = None) -> Query:
        if self.model.extras.rules is None:
            return self.query_without_rules(X, pinned, lengths)
        query_of = partial(self.query_without_rules, pinned=pinned)
        return query_with_rules(self.model, self.rules, X, lengths, query_of)

    def query_without_rules(self, X: Any, pinned: Any = None, lengths: Any = None) -> Query:
        model, n_threads = self.model, thread_count(self.n_jobs)
        data = Packed(*model.encoder.transform(X, lengths, n_threads, function=self.encoder))
        evidence = None
        if pinned is not None:
            try:
                codes, tables = model.codebook.for_pins(pinned, data.lengths)
            except ValueError as error:
                raise ValueError(f"In pinned: {error}") from None
            data, evidence = replace(data, codes=codes), tables.evidence
        return Query(data, evidence, _derived(model).pairwise, n_threads)

    def decide(self, query: Query, posterior: bool = False) -> NDArray[np.integer]:
        """An index into the model's ``decisions`` for each item."""
        model = self.model
        if model.rule == "argmax" and not posterior:
            return model.argmax(query)
        gains, data = model.gains(query), query.data
        n_decisions = gains.shape[1]
        return passes.decode(
            CompiledChain(n_decisions, beam=model.structure.beam).oracle(data, np.float32),
            data.batch,
            data.everything,
            padded(gains, np.float32, -np.inf),
            _barriers(model, n_decisions),
        )

    @contextmanager
    def explained(self, query: Query) -> Iterator[None]:
        """Say why a sequence of the query has no path."""
        try:
            yield
        except passes.NoPathError as error:
            if query.pins is None or self.scheme_ is None:
                cause = "its features are so large that the scores overflow. Check their scale"
            else:
                cause = (
                    f"the pinned labels break the {self.scheme_} scheme. Change them, or fit with "
                    "scheme=None"
                )
            raise ValueError(f"Sequence {error.example} has no valid labelling: {cause}.") from None


def _derived(model: Model) -> _Derived:
    if (known := _DERIVED.get(model)) is None:
        structure = model.structure
        pairwise = model.compiled.split(model.weights)[0].copy()
        pairwise[: structure.n_states + 2] += _barriers(model, structure.n_states)
        pairwise.flags.writeable = False
        known = _DERIVED[model] = _Derived(pairwise, _decoder(model, pairwise))
    return known


def _plain_names(model: Model) -> tuple[Dictionary, Templates | None] | None:
    """The features, if a compiled pass can find the model's best path from their names."""
    is_linear = model.predictor.scorer.linear and not model.structure.n_length_rows
    if not is_linear or model.rule != "argmax" or model.extras.rules:
        return None
    return model.encoder.plain_names()


def _word_tagger(model: Model, vectors: EncodedWords | None) -> WordTagger | None:
    dictionary, templates = _plain_names(model) or (None, None)
    structure = model.structure
    if dictionary is None or not templates or len(templates.columns) > 1 or structure.tie_order:
        return None
    weights = model.compiled.split(model.weights)[1]

    def new_oracles() -> tuple[Oracle, Oracle]:
        return structure.oracle(None, np.float32), structure.without_beam().oracle(None, np.float32)

    return WordTagger(
        dictionary,
        templates,
        weights,
        _derived(model).pairwise,
        model.temperature,
        model.values(np.arange(structure.n_states)),
        model.n_classes,
        None if type(new_oracles()[0]) is ChainOracle else new_oracles,
        vectors and vectors.word_scorer(weights[1 : 1 + vectors.n_columns, : structure.n_states]),
    )


def _decoder(model: Model, pairwise: NDArray) -> Decoder | None:
    structure, encoder = model.structure, model.encoder
    if encoder.kind == "words" or encoder.vectors or (names := _plain_names(model)) is None:
        return None
    weights, decisions = model.compiled.split(model.weights)[1], np.arange(len(model.decisions))
    if (order := structure.tie_order) is not None:
        k, decisions = len(order), np.array(order)
        weights = padded(weights[:, order], np.float32)
        pairwise = padded(pairwise[[*order, k, k + 1]][:, order], np.float32)
    dictionary, templates = names
    return Decoder(
        dictionary,
        templates,
        weights=weights,
        pairwise=pairwise,
        new_oracle=partial(structure.oracle, None, np.float32),
        labels=model.values(decisions),
    )


def _barriers(model: Model, n_states: int) -> NDArray[np.float32]:
    tags, scheme = model.decisions[: model.n_classes].tolist(), model.extras.scheme
    return padded(schemes.transition_mask(tags if scheme else None, scheme, n_states), np.float32)
