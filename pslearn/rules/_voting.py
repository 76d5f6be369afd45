"""Run a tagger's rules on training text, and write their votes as labels for `Rules`."""

from dataclasses import dataclass, field
from typing import Any

from pslearn._common import message_of, warn
from pslearn._text import from_spans, look_like_tags, scheme_of, split_tag
from pslearn.annotation import TRUE, Codebook, show
from pslearn.rules._running import check_rules, run_rules, sentences_of
from pslearn.rules._use import RuleUse

_SILENCE: dict[Any, Any] = {}


@dataclass
class Voting:
    """Labels the batches of one text in turn. A rule votes under its place among the rules."""

    rules: Any
    column: int | None  # of the word, if items are tuples
    missing_label: Any
    scheme: str | None  # None until the first batch, whose true labels then decide
    types: set[str] = field(default_factory=set)
    _fired: set[int] = field(default_factory=set)
    _has_truth: bool = False
    _n_sentences: int = 0

    def __post_init__(self) -> None:
        check_rules(self.rules)
        declared = (getattr(rule, "type", None) for rule in self.rules.values())
        self.types |= {kind for kind in declared if isinstance(kind, str)}

    @property
    def classes(self) -> list[str]:
        """Every tag of the types so far. Between them, these three spans have all of a scheme's."""
        spans = [[(0, 3, kind), (3, 4, kind), (4, 6, kind)] for kind in self.types]
        return sorted(
            {"O", *(tag for own in spans for tag in from_spans(own, 7, self.scheme or "IOB2"))}
        )

    @property
    def feature_names(self) -> list[str]:
        """Those that the rules' tags may need. Only true labels can give them weights."""
        use = RuleUse(list(self.rules), list(range(len(self.rules))), self.column)
        return use.feature_names(self.classes) if self._has_truth else []

    def label(self, X: Any, y: Any, lengths: Any = None) -> tuple[list[list[Any]], list[list[Any]]]:
        """X as lists of items, and a dict of votes for each, with any true label among them."""
        items, sentences = sentences_of(X, lengths, self.column)
        sizes = list(map(len, sentences))
        truth = self._true_labels(y, sizes)
        labels = [[_SILENCE] * size for size in sizes]
        for j, marks in enumerate(run_rules(self.rules, sentences)):
            # Equal votes are one dict, which a codebook reads once. An entry keeps its id alive.
            grown: dict[tuple[int, str], tuple[dict[Any, Any], dict[Any, Any]]] = {}
            for i in [i for i, spans in enumerate(marks) if spans]:
                own, tags = labels[i], from_spans(marks[i], sizes[i], self.scheme or "IOB2")
                for start, end, kind in marks[i]:
                    for at in range(start, end):
                        if (key := (id(own[at]), tags[at])) not in grown:
                            grown[key] = own[at], own[at] | {j: tags[at]}
                        own[at] = grown[key][1]
                    self.types.add(kind)
                self._fired.add(j)
        for i, given in enumerate(truth):
            if given.count(None) < len(given):
                pairs = zip(labels[i], given, strict=True)
                labels[i] = [v if true is None else v | {TRUE: true} for v, true in pairs]
        self._n_sentences += len(sizes)
        return items, labels

    def check(self) -> None:
        """After the last batch: refuse a text on which nothing was said."""
        if not self._fired and not self._has_truth:
            raise ValueError(
                f"No rule marked anything in the {self._n_sentences} sentences, and there is no "
                "true label. Check that the rules' spelling, case and word borders are those of X."
            )
        if silent := [name for j, name in enumerate(self.rules) if j not in self._fired]:
            warn(f"The rules {show(silent)} marked nothing in the training sentences.")

    def _true_labels(self, y: Any, sizes: list[int]) -> list[list[Any]]:
        book, truth = Codebook(self.missing_label), []
        is_blank = isinstance(y, list) and len(y) == len(sizes) and all(own is None for own in y)
        if any(sizes) and not (y is None or is_blank):
            try:
                truth = book.read(y, sizes)
            except ValueError as error:
                if "annotation" not in message_of(error).parameters:
                    raise
                raise ValueError(
                    "With rules=, y holds true labels, but it has a dict that is not of "
                    "probabilities. To learn from votes that were cast elsewhere, pass "
                    "annotation=Rules() and no rules=."
                ) from None
        if not look_like_tags(named := book.classes.tolist()):
            raise ValueError(f"With rules=, y must hold tags such as 'B-PER', not {show(named)}.")
        self._has_truth |= bool(named)
        self.types |= {split_tag(tag)[1] for tag in named} - {""}
        self.scheme = self.scheme or scheme_of(truth) or "IOB2"
        return truth
