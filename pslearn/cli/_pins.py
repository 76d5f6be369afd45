"""The labels of a file as pins, for `tag --keep-labels`: in the model's scheme and its classes."""

from typing import Any

from pslearn._text import schemes
from pslearn.annotation import Not
from pslearn.io import Record, Source, convert_scheme, is_crowd


class Pins:
    def __init__(self, model: Any, source: Source) -> None:
        self._source, self._scheme = source, model.scheme_
        # A column file spells the integer 3 as "3".
        self._classes = {str(label): label for label in model.classes_.tolist()}
        # The file's scheme, as far as it has shown.
        self._spelling = "IOB1" if self._scheme == "IOB1" else "IOB2"

    def __call__(self, record: Record) -> tuple[list[Any], dict[int, Any]]:
        """The pins, and by position the labels to write that the model has no class for."""
        labels = list(map(_candidates, record.labels))
        if self._scheme is not None:
            labels = self._respelled(labels, record)
        pins = list(map(self._known, labels))
        foreign = {}
        for place, (label, pin) in enumerate(zip(labels, pins, strict=True)):
            if pin is None and isinstance(label, str | int):
                foreign[place] = label
                kind = "a label that the model was not trained on is kept, but does not guide it"
                self._source.note(record.line_of(place), kind, label)
        return pins, foreign

    def _respelled(self, labels: list[Any], record: Record) -> list[Any]:
        if any(schemes.split_tag(label)[0] in "ES" for label in labels):
            self._spelling = "BIOES"
        spelled = [str(label) if isinstance(label, int) else label for label in labels]
        [respelled] = convert_scheme([spelled], self._scheme, source=self._spelling)
        for place, (old, new) in enumerate(zip(spelled, respelled, strict=True)):
            if isinstance(old, str) and isinstance(new, str) and old != new:
                kind = f"a tag that does not follow the model's {self._scheme} scheme is respelled"
                self._source.note(record.line_of(place), kind, (old, new))
        return respelled

    def _known(self, label: Any) -> Any:
        if label is None:
            return None
        given = label.label if isinstance(label, Not) else label
        names = map(str, given if isinstance(given, set | frozenset) else [given])
        known = {self._classes[name] for name in names if name in self._classes}
        if isinstance(label, Not):
            return Not(known) if 0 < len(known) < len(self._classes) else None
        return known if len(known) > 1 else next(iter(known), None)


def _candidates(label: Any) -> Any:
    """What annotators said, or what has some probability, as the labels to stay within."""
    if not isinstance(label, dict):
        return label
    if not is_crowd(label):
        return {name for name, probability in label.items() if probability}
    given = [said for said in label.values() if not isinstance(said, Not)]
    return set().union(*(said if isinstance(said, set) else [said] for said in given)) or None
