"""How a tagger's rules enter its predictions: as spans that are pinned, or as features."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pslearn._common import warn
from pslearn._model.fitted import Model, Query
from pslearn._storage import require
from pslearn._text import SCHEMES, from_spans, split_tag
from pslearn.annotation import Span, show
from pslearn.rules import RuleUse, check_rules, winners, with_columns

# The model has learned where rules fire, so it is too sure of a span that all of them passed over.
# It must also get the type right, so the log odds against such a token grow with the types.
_LEAST_RELUCTANCE, _MOST_RELUCTANCE = 0.25, 2.0


def query_with_rules(
    model: Model, rules: Any, X: Any, lengths: Any, query_of: Callable[[Any], Query]
) -> Query:
    """`query_of` makes the query that a tagger without rules would."""
    use = model.extras.rules
    items, marks = use.run(rules, X, lengths)
    if use.as_features:
        return query_of(with_columns(items, marks))
    return with_spans_pinned(model, query_of(items), winners(marks))


def with_spans_pinned(model: Model, query: Query, spans: list[list[Span]]) -> Query:
    """The query with these spans pinned too, but for those that touch the user's own pins."""
    data, k, scheme = query.data, model.n_classes, model.extras.scheme
    index = {value: at for at, value in enumerate(model.decisions[:k].tolist())}
    given = np.zeros(data.offsets[-1], np.int32) if data.codes is None else data.codes
    table = np.zeros((1, k)) if query.pins is None else query.pins
    only, all_but = len(table), len(table) + k  # the first codes of "this class" and "any other"
    codes, unknown = given.copy(), set()
    for own, first, length in zip(
        spans, data.offsets.tolist(), data.lengths.tolist(), strict=False
    ):
        tags = from_spans(own, length, scheme) if own else []
        for start, end, kind in own:
            near = slice(first + max(start - 1, 0), first + min(end + 1, length))
            if not index.keys() >= set(tags[start:end]):
                unknown.add(kind)
            elif query.pins is None or not given[near].any():
                codes[first + start : first + end] = [only + index[t] for t in tags[start:end]]
                if end < length and scheme == "IOB2":  # nor may the span grow
                    codes[first + end] = all_but + index[f"I-{kind}"]
    if unknown:
        warn(
            f"The rules marked spans of the types {show(sorted(unknown))}, which they never did in "
            "training, so the tagger cannot give them. Fit on text where they occur."
        )
    silence, own_class = _silence(list(index)), np.eye(k, dtype=bool)
    rows = np.where(own_class, 0.0, -np.inf), np.where(own_class, -np.inf, silence)
    pins = np.vstack([silence, table[1:], *rows])
    return replace(query, data=replace(data, codes=codes), pins=pins)


def _silence(classes: list[str]) -> np.ndarray:
    """What it says of each class that no rule spoke, as log odds."""
    types = [split_tag(tag)[1] for tag in classes]
    n_types = max(len(set(types) - {""}), 1)
    reluctance = min(_LEAST_RELUCTANCE + np.log(n_types), _MOST_RELUCTANCE)
    return np.array([-reluctance if kind else 0.0 for kind in types])


def check_stored_rules(model: Model, rules: Any) -> None:
    if (use := model.extras.rules) is not None:
        require(isinstance(use, RuleUse) and model.extras.scheme in SCHEMES, "the use of rules")
        require(isinstance(rules, Mapping) and rules.keys() >= set(use.names), "the rules")
        check_rules(rules)
