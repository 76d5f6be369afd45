"""What a fitted chain says of new sequences. The tagger and the command line both ask here."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pslearn._automata import Language
from pslearn._common import thread_count
from pslearn._core import passes
from pslearn._core.chain import ChainOracle
from pslearn._core.decoder import Decoder
from pslearn._core.features import Dictionary
from pslearn._core.oracle import Oracle
from pslearn._core.readout import SpanReader
from pslearn._core.tokens import Tokens
from pslearn._data import Packed, padded
from pslearn._features import CUTS, Document, EncodedWords, reading_order
from pslearn._model.fields import FieldReader
from pslearn._model.fitted import Model, Query
from pslearn._model.rule_prediction import check_stored_rules, query_with_rules
from pslearn._model.sequence_labels import labels_as_read, pinned_to
from pslearn._model.stream import Stream
from pslearn._storage import require
from pslearn._text import (
    Decided,
    Field,
    Templates,
    TextSpan,
    Tokenizer,
    WordTagger,
    find_spans,
    schemes,
    span_reader,
    text_cutter,
)
from pslearn.layout import Page
from pslearn.structures import CompiledChain


@dataclass
class _Derived:
    """What every prediction needs, and is the same for all."""

    language: Language
    pairwise: NDArray[np.float32]  # with -inf where the language forbids a step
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
        _derived(model)  # refuses labels of another scheme, and a bad grammar
        check_stored_rules(model, self.rules)

    @property
    def tokenizer(self) -> Tokenizer:
        return self.model.encoder.tokenizer

    def tokenize(self, text: str) -> list[tuple[int, int]]:
        strings = self.model.encoder.strings
        return (self.tokenizer if strings is None else CUTS[strings])(text)

    def word_index(self) -> dict[str, Any] | None:
        """What a model file holds so that `pslearn.runtime` can tag words at once."""
        model = self.model
        is_plain = not (model.encoder.vectors or model.encoder.strings or model.extras.grammar)
        if not is_plain or not (words := self.word_tagger()):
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
            if found is not None and (self.model.extras.grammar is None or all(found)):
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
        tokenizer = tokenizer or CUTS.get(self.model.encoder.strings)

        def decide(tokens: Tokens) -> Decided:
            return (words and words.decide(tokens, reader.inside)) or self.decide_words(tokens)

        # The general path has threads of its own, and a user's code may not bear any.
        n_threads = thread_count(self.n_jobs) if words and tokenizer is None else 1
        cut = text_cutter(self.tokenizer.cutter, tokenizer, language)
        return find_spans(texts, cut, decide, reader, n_threads)

    def predict_fields(self, X: Any, *, details: bool = False) -> list[dict[Any, Any]]:
        documents, found = self.field_values(X)
        reader, records = FieldReader(self.model.extras.fields), []
        for document, own in zip(documents, found, strict=True):
            records.append(reader.record(own, document.places if details else None))
        return records

    def field_values(
        self, X: Any, lengths: Any = None
    ) -> tuple[list[Document], list[dict[Any, list[Field]]]]:
        """Each sequence's words, and its fields' values with their spans in those words."""
        model = self.model
        if model.encoder.kind not in ("words", "columns"):
            raise ValueError("A field is a text, so this needs a tagger that was fitted on words.")
        if isinstance(X, str | bytes | Page) or not isinstance(X, Iterable) or lengths is not None:
            raise ValueError(f"X must be a list of texts, lists of words or Pages, not {X!r:.60}.")
        documents = [model.encoder.document(sequence) for sequence in X]
        items = [own.given if own.offsets is None else own.words for own in documents]
        reader = FieldReader(model.extras.fields)
        spans = reader.spans(self.query(items), self.classes_.tolist(), self._spans)
        pairs = zip(spans, documents, strict=True)
        return documents, [reader.values(own, document.text) for own, document in pairs]

    def _spans(self, query: Query, marginals: NDArray | None) -> tuple[list[list[Any]], NDArray]:
        with self.explained(query):
            states = np.ascontiguousarray(self.decide(query), np.int32)
            if marginals is None:
                marginals = np.ascontiguousarray(self.model.probabilities(query), np.float32)
        return self.span_reader.in_tokens(query.data.offsets, states, marginals), marginals

    def stream(self, delay: int) -> Stream:
        if self.model.encoder.reads_layout:
            raise ValueError("A tagger of Pages needs each page whole, so it has no stream.")
        query_of = partial(self.query, is_whole=False)
        return Stream(self.model, _derived(self.model).language, query_of, delay)

    def decide_words(self, tokens: Tokens) -> Decided:
        """By the general path."""
        if not tokens.n_tokens:
            return np.empty(0, np.int32), np.empty((0, self.model.n_classes), np.float32)
        query = self.query(tokens.words())
        with self.explained(query):
            states, marginals = self.decide(query), self.model.probabilities(query)
        return np.ascontiguousarray(states, np.int32), np.ascontiguousarray(marginals, np.float32)

    def query(
        self, X: Any, pinned: Any = None, lengths: Any = None, is_whole: bool = True
    ) -> Query:
        """Unless the sequences are whole, the grammar is not held against them."""
        X = list(X) if isinstance(X, Iterator) else X
        query_of = partial(self._query_without_rules, pinned=pinned, is_whole=is_whole)
        if self.model.extras.rules is None:
            return query_of(X, lengths=lengths)
        return query_with_rules(self.model, self.rules, X, lengths, query_of)

    def _query_without_rules(
        self, X: Any, pinned: Any, is_whole: bool, lengths: Any = None
    ) -> Query:
        model, n_threads, derived = self.model, thread_count(self.n_jobs), _derived(self.model)
        rows, offsets = model.encoder.transform(X, lengths, n_threads, function=self.encoder)
        data, evidence = Packed(rows, offsets, order=reading_order(X)), None
        if is_whole and not derived.language.is_local:
            data = replace(data, allowed=derived.language.constraints(offsets))
        if is_whole:
            derived.language.check_lengths(data.lengths)
        if pinned is not None:
            try:
                data, evidence = pinned_to(model, data, labels_as_read(model.encoder, X, pinned))
            except ValueError as error:
                raise ValueError(f"In pinned: {error}") from None
        return Query(data, evidence, derived.pairwise, n_threads)

    def decide(self, query: Query, posterior: bool = False) -> NDArray[np.integer]:
        """An index into the model's ``decisions`` for each item."""
        model = self.model
        if model.rule == "argmax" and not posterior:
            return model.argmax(query)
        gains, data = model.gains(query), query.data
        n_decisions = gains.shape[1]
        return passes.decode(
            CompiledChain(n_decisions, beam=model.chain.beam).oracle(data, np.float32),
            data.batch,
            data.everything,
            padded(gains, np.float32, -np.inf),
            padded(_derived(model).language.transition_mask(n_decisions), np.float32),
        )

    @contextmanager
    def explained(self, query: Query) -> Iterator[None]:
        """Say why a sequence of the query has no path."""
        try:
            yield
        except passes.NoPathError as error:
            if query.pins is not None and self.model.extras.grammar is not None:
                cause = "its pinned labels, or its rules' spans, break the grammar"
            elif query.pins is None or self.scheme_ is None:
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
        language, k = _language(model), structure.n_states
        pairwise[: k + 2, :k] += language.transition_mask(k)
        pairwise.flags.writeable = False
        known = _DERIVED[model] = _Derived(language, pairwise, _decoder(model, pairwise, language))
    return known


def _plain_names(model: Model, language: Language) -> tuple[Dictionary, Templates | None] | None:
    """The features, if a compiled pass can find the model's best path from their names."""
    is_linear = model.predictor.scorer.linear and not model.chain.n_length_rows
    if not is_linear or model.rule != "argmax" or model.extras.rules or not language.is_local:
        return None
    return model.encoder.plain_names()


def _word_tagger(model: Model, vectors: EncodedWords | None) -> WordTagger | None:
    dictionary, templates = _plain_names(model, _derived(model).language) or (None, None)
    structure = model.chain
    if dictionary is None or not templates or len(templates.columns) > 1 or structure.tie_order:
        return None
    weights, n_states = model.compiled.split(model.weights)[1], structure.n_states

    def new_oracles() -> tuple[Oracle, Oracle]:
        return structure.oracle(None, np.float32), structure.without_beam().oracle(None, np.float32)

    return WordTagger(
        dictionary,
        templates,
        weights,
        _derived(model).pairwise,
        model.temperature,
        model.values(np.arange(n_states)),
        model.n_classes,
        None if type(new_oracles()[0]) is ChainOracle else new_oracles,
        vectors.word_scorer(weights[1 : 1 + vectors.n_columns, :n_states]) if vectors else None,
    )


def _decoder(model: Model, pairwise: NDArray, language: Language) -> Decoder | None:
    structure, encoder = model.chain, model.encoder
    if (
        encoder.kind == "words"
        or encoder.vectors
        or (names := _plain_names(model, language)) is None
    ):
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


def _language(model: Model) -> Language:
    extras = model.extras
    language = Language.of(
        model.decisions[: model.n_classes].tolist(), extras.scheme, extras.grammar
    )
    require(language.is_local or not model.chain.n_length_rows, "the grammar")
    return language
