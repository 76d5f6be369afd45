"""What a fitted tagger keeps of its rules, and their tags as columns for its templates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pslearn._features import Encoder
from pslearn._storage import require
from pslearn._text import from_spans
from pslearn.annotation import show
from pslearn.rules._running import Marks, check_rules, run_rules, sentences_of, winners


@dataclass(frozen=True)
class RuleUse:
    """What a model keeps of its rules. The rules themselves are the tagger's parameter."""

    names: list[str | int]
    voters: list[int]  # those that do not repeat another
    column: int | None  # of the word, if items are tuples
    as_features: bool

    def __post_init__(self) -> None:
        require(self.voters and all(0 <= j < len(self.names) for j in self.voters), "the rules")
        require(self.column is None or self.column >= 0, "the column that rules read")

    @property
    def n_added_columns(self) -> int:
        """How many of the model's columns the user does not give."""
        return len(self.voters) + 1 if self.as_features else 0

    def run(self, rules: Any, X: Any, lengths: Any) -> tuple[list[list[Any]], Marks]:
        """X as lists of items, and the spans of the rules that vote."""
        if not isinstance(rules, Mapping) or not rules.keys() >= set(self.names):
            raise ValueError(
                f"This tagger was fitted with the rules {show(self.names)}, and needs them to "
                "predict. Set them again, or fit anew."
            )
        check_rules(rules)
        items, sentences = sentences_of(X, lengths, self.column)
        return items, run_rules(
            {self.names[j]: rules[self.names[j]] for j in self.voters}, sentences
        )

    def templates(self, given: Any, summaries: list[str]) -> list[str]:
        """The tagger's templates, and more for the columns that `with_columns` adds."""
        header, *lines = Encoder(given or ["word.builtin"]).settings["templates"]
        word = header.split()[1 + (self.column or 0)]
        own = [f"rule{j}_" + re.sub(r"\W", "_", str(self.names[j])) for j in self.voters]
        lines += [f"{name}[0]" for name in own]
        for name in summaries:
            lines += [f"{name}[-1..1]", f"{name}[-1..0]|{name}[0..1]", f"{name}[0].prefix1"]
            lines += [f"{name}[0]|{word}[0].shape", f"{name}[0].lower"]
        return [" ".join([header, *own, *summaries]), *lines]


def with_columns(items: list[list[Any]], marks: Marks, *more: list[list[str]]) -> list[list[tuple]]:
    """Each item, then each rule's tag for it, the vote's tag, and its tag in each of `more`."""
    extended = []
    for i, (own, won) in enumerate(zip(items, winners(marks), strict=True)):
        outside = ["O"] * len(own)
        by_rule = [*(spans[i] for spans in marks), won]
        tags = [from_spans(spans, len(own)) if spans else outside for spans in by_rule]
        rows = zip(*tags, *(column[i] for column in more), strict=True)
        pairs = zip(own, rows, strict=True)
        extended.append([(w, *row) if isinstance(w, str) else (*w, *row) for w, row in pairs])
    return extended
