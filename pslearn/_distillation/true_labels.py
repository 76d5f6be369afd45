"""True labels, and how they overrule the teacher's."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from pslearn._distillation.text import TeacherInput, as_sentence
from pslearn._features import shown
from pslearn._text import look_like_tags, to_spans
from pslearn.annotation import Not, is_blank, is_exact


class TrueLabels:
    """Copies of a sentence each keep their own labels."""

    def __init__(self, labelled: Any, missing: list[Any]) -> None:
        self._examples: dict[bytes, tuple[TeacherInput, list[list[Any]]]] = {}
        if labelled is None:
            return
        if not (isinstance(labelled, tuple | list) and len(labelled) == 2):
            raise ValueError(f"labelled must be a pair (X, y), got {shown(labelled)}.")
        X, y = map(list, labelled)
        if len(X) != len(y):
            raise ValueError(f"labelled has {len(X)} sentences and {len(y)} lists of labels.")
        for number, (items, given) in enumerate(zip(X, y, strict=True)):
            sentence = as_sentence(items, "labelled", number)
            if given is None or not sentence.length:
                continue
            is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
            labels = [None if is_blank(v) or v in missing else v for v in given] if is_list else []
            if len(labels) != sentence.length:
                raise ValueError(
                    f"There are {sentence.length} items in {sentence}, but its labels are "
                    f"{shown(given)}."
                )
            if any(label is not None for label in labels):
                self._examples.setdefault(sentence.key, (sentence, []))[1].append(labels)
        self._complete = {
            key
            for key, (_, copies) in self._examples.items()
            if all(is_exact(label) for labels in copies for label in labels)
        }

    def __contains__(self, sentence: TeacherInput) -> bool:
        return sentence.key in self._examples

    def __len__(self) -> int:
        return len(self._examples)

    def sentences(self) -> Iterator[TeacherInput]:
        return (sentence for sentence, _ in self._examples.values())

    def leave_open(self, sentence: TeacherInput) -> bool:
        """Whether the teacher has anything to add."""
        return sentence not in self or sentence.key not in self._complete

    def complete(self) -> Iterator[tuple[TeacherInput, list[Any]]]:
        for sentence, copies in self._examples.values():
            if not self.leave_open(sentence):
                yield from ((sentence, labels) for labels in copies)

    def over(self, sentence: TeacherInput, taught: list[Any]) -> Iterator[list[Any]]:
        return (_overruled(taught, truth) for truth in self._examples[sentence.key][1])


def _allows(truth: Any, label: Any) -> bool:
    if truth is None:
        return True
    if not is_exact(label) or isinstance(truth, Mapping):
        return False
    if isinstance(truth, Not):
        return label not in (truth.label if isinstance(truth.label, Set) else [truth.label])
    return label in truth if isinstance(truth, Set) else bool(label == truth)


def _overruled(taught: list[Any], truth: list[Any]) -> list[Any]:
    """A wrong tag also discredits its span and its neighbours, which may not fit the true one."""
    wrong = {at for at, label in enumerate(taught) if not _allows(truth[at], label)}
    doubted = set(wrong)
    tags = [label if is_exact(label) else "O" for label in taught]
    if wrong and look_like_tags({*tags, *filter(is_exact, truth)}):
        doubted.update(at + step for at in wrong for step in (-1, 1))
        for start, end, _ in to_spans(tags):
            if not wrong.isdisjoint(range(start, end)):
                doubted.update(range(start, end))
    return [truth[at] if at in doubted else label for at, label in enumerate(taught)]
