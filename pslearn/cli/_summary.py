"""What was read: counts of sequences, tokens and labels, gathered while they stream by."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from pslearn._text import schemes
from pslearn.annotation import Not
from pslearn.cli._terminal import aligned
from pslearn.io import Record, is_crowd

_SCHEME_SAMPLE = 5000
_SHOWN_CLASSES = 30


class InputSummary:
    def __init__(self) -> None:
        self.files: list[str] = []
        self.sequences = self.tokens = self.longest = self.candidates = self.missing = 0
        self.classes: Counter[Any] = Counter()
        self.annotators: set[Any] = set()
        self._sample: list[list[Any]] = []
        self._first: Record | None = None

    def counted(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            self.add(record.labels)
            if self._first is None and record.items:
                self._first = record
            yield record

    def add(self, labels: list[Any]) -> None:
        self.sequences += 1
        self.tokens += len(labels)
        self.longest = max(self.longest, len(labels))
        self.missing += labels.count(None)
        if {set, dict, Not}.isdisjoint(map(type, labels)):
            self.classes.update(labels)
        else:
            for label in labels:
                self._add_weak(label)
        if len(self._sample) < _SCHEME_SAMPLE:
            self._sample.append([_one_opinion(label) for label in labels])

    def facts(self) -> dict[str, Any]:
        return {
            "files": self.files,
            "sequences": self.sequences,
            "tokens": self.tokens,
            "longest": self.longest,
            "labelled": self.tokens - self.missing,
            "candidate_sets": self.candidates,
            "annotators": len(self.annotators),
            "scheme": schemes.scheme_of(self._sample),
            "classes": {str(k): n for k, n in self.classes.most_common() if k is not None},
        }

    def lines(self) -> list[str]:
        facts = self.facts()
        labelled = f"{facts['labelled']:,} ({facts['labelled'] / max(self.tokens, 1):.1%})"
        if self.candidates:
            labelled += f", {self.candidates:,} of them with candidates"
        if self.annotators:
            labelled += f", by {len(self.annotators):,} annotators"
        rows = [
            ("sequences", f"{self.sequences:,} (the longest has {self.longest:,} tokens)"),
            ("tokens", f"{self.tokens:,}"),
            ("labelled", labelled),
            ("classes", listed(facts["classes"])),
        ]
        if facts["scheme"]:
            rows.append(("scheme", facts["scheme"]))
        if self._first is not None:
            pairs = zip(self._first.items[:5], self._first.labels, strict=False)
            shown = (f"{item!s:.30}/{_brief(label)}" for item, label in pairs)
            rows.append(("first tokens", " ".join(shown)))
        return [f"read {', '.join(self.files)}", *aligned(rows, "  ")]

    def _add_weak(self, label: Any) -> None:
        if isinstance(label, set):
            self.candidates += 1
            self.classes.update(sorted(label, key=str))
        elif isinstance(label, Not):
            self.candidates += 1
        elif not isinstance(label, dict):
            self.classes[label] += 1
        elif is_crowd(label):
            self.annotators.update(label)
            for said in label.values():
                if not isinstance(said, Not):
                    self.classes.update(sorted(said, key=str) if isinstance(said, set) else [said])
        else:
            self.classes.update(label.keys())


def listed(counts: dict[str, int]) -> str:
    shown = [f"{name} {count:,}" for name, count in list(counts.items())[:_SHOWN_CLASSES]]
    return f"{len(counts):,}: {', '.join(shown)}" + ", ..." * (len(counts) > _SHOWN_CLASSES)


def _one_opinion(label: Any) -> Any:
    return next(iter(label.values()), None) if isinstance(label, dict) else label


def _brief(label: Any) -> str:
    if is_crowd(label):
        return ",".join(dict.fromkeys(map(_brief, label.values())))
    if isinstance(label, set | dict):
        return "|".join(sorted(map(str, label)))
    return "(missing)" if label is None else str(label)
