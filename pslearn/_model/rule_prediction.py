"""How a tagger's rules enter its predictions: as spans that are pinned, or as features."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pslearn._common import warn
from pslearn._data import Packed
from pslearn._legacy import rule_columns
from pslearn._model.fitted import Model, Query
from pslearn._storage import require
from pslearn._text import SCHEMES, Span, from_spans
from pslearn.annotation import show, vote_features
from pslearn.rules import Marks, RuleUse, check_rules, classes_of, pins, winners


def query_with_rules(
    model: Model, rules: Any, X: Any, lengths: Any, query_of: Callable[[Any], Query]
) -> Query:
    """`query_of` makes the query that a tagger without rules would."""
    use, tags = model.extras.rules, model.decisions[: model.n_classes].tolist()
    scheme = model.extras.scheme
    assert use is not None and scheme is not None
    items, marks = use.run(rules, X, lengths)
    if use.as_features:
        sizes = list(map(len, items))
        columns = [list(map(from_spans, own, sizes)) for own in (*marks, winners(marks))]
        return query_of(rule_columns.with_columns(items, columns))
    query = query_of(items)
    if not use.as_indicators:
        return _with_spans_pinned(query, winners(marks), tags, scheme, use)
    ids = model.encoder.columns_named(use.feature_names(tags))
    return replace(query, data=with_rule_features(query.data, marks, ids, tags, scheme))


def with_rule_features(
    data: Packed, marks: Marks, columns: np.ndarray, tags: list[str], scheme: str
) -> Packed:
    """`columns` has the sparse column of each of `RuleUse.feature_names`, or -1."""
    votes = np.column_stack([classes_of(own, data.offsets, tags, scheme)[0] for own in marks])
    merged = _known_classes(winners(marks), data, tags, scheme)
    merged[merged < 0] = tags.index("O")
    ids = vote_features(votes, [merged], data.offsets, len(tags)).ids
    return replace(data, rows=data.rows.with_indicators(np.append(columns, -1)[ids]))


def _with_spans_pinned(
    query: Query, spans: list[list[Span]], tags: list[str], scheme: str, use: RuleUse
) -> Query:
    """The query with these spans pinned too, but for those that touch the user's own pins."""
    data = query.data
    if query.pins is not None:
        spans = [
            [span for span in own if not any(given[max(span[0] - 1, 0) : span[1] + 1])]
            for own, given in zip(spans, data.cut(data.codes.tolist()), strict=True)
        ]
    targets = pins(_known_classes(spans, data, tags, scheme), data.offsets, tags, scheme, use)
    with np.errstate(divide="ignore"):
        table = np.vstack([np.zeros(len(tags)), np.log(targets.rows.likelihood)])
    if query.pins is None:
        return replace(query, data=replace(data, codes=targets.codes), pins=table)
    codes = np.where(data.codes > 0, data.codes + len(table), targets.codes)
    return replace(query, data=replace(data, codes=codes), pins=np.vstack([table, query.pins]))


def _known_classes(
    spans: list[list[Span]], data: Packed, tags: list[str], scheme: str
) -> np.ndarray:
    classes, unknown = classes_of(spans, data.offsets, tags, scheme)
    if unknown:
        warn(
            f"The rules marked spans of the types {show(sorted(unknown))}, which they never did in "
            "training, so the tagger cannot give them. Fit on text where they occur."
        )
    return classes


def check_stored_rules(model: Model, rules: Any) -> None:
    if (use := model.extras.rules) is not None:
        require(isinstance(use, RuleUse) and model.extras.scheme in SCHEMES, "the use of rules")
        require(isinstance(rules, Mapping) and rules.keys() >= set(use.names), "the rules")
        check_rules(rules)
