"""What a fitted chain says of new sequences. The tagger and the command line both ask here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pslearn._common import thread_count
from pslearn._core import passes
from pslearn._core.decoder import Decoder
from pslearn._data import Packed, padded
from pslearn._model.fitted import Model, Query
from pslearn._model.rule_prediction import check_stored_rules, query_with_rules
from pslearn._storage import require
from pslearn._text import schemes
from pslearn.structures import CompiledChain


class _Derived(NamedTuple):
    """What every prediction needs, and is the same for all."""

    pairwise: NDArray[np.float32]  # with -inf where the scheme forbids a step
    decoder: Decoder | None  # if the best path can be found in one compiled call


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

    def tokenize(self, text: str) -> list[tuple[int, int]]:
        return self.model.encoder.tokenizer(text)

    def predict(
        self, X: Any, *, lengths: Any = None, pinned: Any = None, posterior: bool = False
    ) -> list[list[Any]]:
        if lengths is None and pinned is None and not posterior and self.encoder is None:
            decoder = _derived(self.model).decoder
            if decoder and (found := decoder.tag(X, thread_count(self.n_jobs))) is not None:
                return found
        query = self.query(X, pinned, lengths)
        with self.explained(query):
            return query.data.cut(self.model.values(self.decide(query, posterior)))

    def predict_marginals(
        self, X: Any, *, lengths: Any = None, pinned: Any = None
    ) -> list[NDArray[np.float64]]:
        query = self.query(X, pinned, lengths)
        with self.explained(query):
            return query.data.cut(self.model.probabilities(query))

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


def _decoder(model: Model, pairwise: NDArray) -> Decoder | None:
    structure, encoder = model.structure, model.encoder
    is_plain = (
        model.predictor.scorer.linear and not structure.n_length_rows and model.rule == "argmax"
    )
    if not is_plain or model.extras.rules or (names := encoder.plain_names()) is None:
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
        plain_words=encoder.kind == "words",
        weights=weights,
        pairwise=pairwise,
        new_oracle=partial(structure.oracle, None, np.float32),
        labels=model.values(decisions),
    )


def _barriers(model: Model, n_states: int) -> NDArray[np.float32]:
    tags, scheme = model.decisions[: model.n_classes].tolist(), model.extras.scheme
    return padded(schemes.transition_mask(tags if scheme else None, scheme, n_states), np.float32)
