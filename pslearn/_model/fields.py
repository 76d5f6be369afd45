"""From a sequence's spans to its record, by what training showed of each field."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._model.fitted import Query
from pslearn._text import Field, Offsets, comparable
from pslearn.annotation import FieldCounts, fields_of

Found = tuple[int, int, Any, float]  # start, end, type and confidence
# Each sequence's spans, and the marginals that their confidences come from unless they are given.
Decode = Callable[[Query, NDArray | None], tuple[list[list[Found]], NDArray]]

_PIN = 1e4  # finite, so that a grammar which leaves a field no room still has its way


@dataclass(frozen=True)
class FieldReader:
    """Chooses the values of each field. Without ``counts``, any field may have several."""

    counts: FieldCounts | None

    def spans(self, query: Query, classes: list[Any], decode: Decode) -> list[list[Found]]:
        """Those of the best paths. Where one lacks a field that nearly all training sequences had,
        that field's come from the best path through its likeliest item."""
        spans, marginals = decode(query, None)
        bounds = list(pairwise(query.data.offsets.tolist()))
        for name in self.counts.always() if self.counts and query.pins is None else ():
            is_own = np.array([own == name for own in fields_of(classes)])
            lacking = [i for i, own in enumerate(spans) if all(span[2] != name for span in own)]
            inside, codes = marginals @ is_own, np.zeros(len(marginals), np.int32)
            for start, stop in (bounds[i] for i in lacking):
                if inside[start:stop].max(initial=0) > 0:
                    codes[start + inside[start:stop].argmax()] = 1
            if not codes.any():
                continue
            pins = np.array([np.zeros(len(classes)), np.where(is_own, 0, -_PIN)])
            forced, _ = decode(
                replace(query, data=replace(query.data, codes=codes), pins=pins), marginals
            )
            for i in lacking:
                spans[i] += [span for span in forced[i] if span[2] == name]
        return spans

    def values(
        self, found: Iterable[Found], text_of: Callable[[int, int], str]
    ) -> dict[Any, list[Field]]:
        """Each field's distinct values in the order of the text, with spans in its words."""
        by_field: dict[Any, list[Found]] = {}
        for span in sorted(found, key=lambda span: span[0]):
            by_field.setdefault(span[2], []).append(span)
        return {name: self._values(name, spans, text_of) for name, spans in by_field.items()}

    def record(
        self, found: dict[Any, list[Field]], places: Callable[[int, int], Offsets] | None
    ) -> dict[Any, Any]:
        """Texts; or, given ``places``, `Field` objects whose spans are those."""

        def shown(value: Field) -> Field | str:
            if places is None:
                return value.text
            return value._replace(spans=[own for span in value.spans for own in places(*span)])

        return {
            name: shown(values[0]) if self._is_single(name) else list(map(shown, values))
            for name, values in found.items()
        }

    def _is_single(self, name: Any) -> bool:
        return self.counts is not None and self.counts.is_single(name)

    def _values(
        self, field: Any, spans: list[Found], text_of: Callable[[int, int], str]
    ) -> list[Field]:
        places: dict[str, list[Field]] = {}
        for pieces in self._grouped(field, spans, text_of):
            text = " ".join(text_of(start, end) for start, end, _, _ in pieces)
            value = Field(text, [span[:2] for span in pieces], min(span[3] for span in pieces))
            places.setdefault(comparable(value.text), []).append(value)
        # A value is right if it is so at any of its places.
        values = [
            max(same, key=_confidence)._replace(
                confidence=1 - float(np.prod([1 - value.confidence for value in same]))
            )
            for same in places.values()
        ]
        return [max(values, key=_confidence)] if self._is_single(field) else values

    def _grouped(
        self, field: Any, spans: list[Found], text_of: Callable[[int, int], str]
    ) -> list[list[Found]]:
        """The pieces of each value. If they were rare in training, only punctuation parts them."""
        if self.counts is None or not self._is_single(field) or field not in self.counts.scattered:
            return [[span] for span in spans]
        if self.counts.is_scattered(field):
            return [spans]
        groups = [spans[:1]]
        for (_, end, _, _), span in pairwise(spans):
            if end == span[0] or any(map(str.isalnum, text_of(end, span[0]))):
                groups.append([])
            groups[-1].append(span)
        return groups


def _confidence(value: Field) -> float:
    return value.confidence
