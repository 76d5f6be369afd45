"""Scores of the spans that tags such as B-PER mark."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from pslearn._text import Span, schemes
from pslearn.annotation import in_order, is_exact, show
from pslearn.metrics._coded_labels import aligned
from pslearn.metrics._reports import Report, report_of


def span_report(
    y_true: Any,
    y_pred: Any,
    *,
    missing_label: Any = None,
    strict: bool = False,
    scheme: str | None = None,
    nested: Sequence[Iterable[tuple[int, int, str]]] | None = None,
) -> Report:
    """Precision, recall and F1 of each span type, for IOB1, IOB2, BIOES or BILOU tags.

    By default a tag that continues nothing opens a span, as in the CoNLL scorer and in seqeval's
    default mode.

    With partial labels, a span, true or predicted, counts only if ``y_true`` has an exact tag at
    every position that decides it. Those are its own positions, the next one in IOB2, and both
    neighbours in IOB1. Whether a predicted span counts does not depend on whether it is right.
    Short spans count more often than long ones, so compare only scores on the same labels.

    Parameters
    ----------
    y_true, y_pred : one list of tags per sequence
    missing_label : label or list of labels, optional
    strict : bool, default False
        Count only spans, true or predicted, that are tagged as the scheme requires. In IOB2, one
        that opens with ``I-`` is then no span. This is seqeval's strict mode.
    scheme : {"IOB1", "IOB2", "BIOES", "BILOU"}, optional
        By default it is recognised from ``y_true``.
    nested : one list of (start, end, type) per sequence, optional
        Further true spans, which overlap those of ``y_true`` and so have no tags.

    Examples
    --------
    >>> y_true = [["B-PER", "I-PER", "O", "B-LOC"], ["B-LOC", None]]
    >>> print(span_report(y_true, [["B-PER", "O", "O", "B-LOC"], ["B-LOC", "O"]]))
                   precision     recall         f1    support
    LOC               1.0000     1.0000     1.0000          1
    PER               0.0000     0.0000     0.0000          1
    <BLANKLINE>
    micro average     0.5000     0.5000     0.5000          2
    macro average     0.5000     0.5000     0.5000          2
    """
    truth, prediction = aligned(y_true, y_pred, missing_label)
    if truth.lengths is None or truth.lengths.ndim != 1:
        raise ValueError("Span scores need one list of tags per sequence, as in [['B-PER', 'O']].")
    exact = [label if is_exact(label) else None for label in truth.labels]
    named = [label for label in exact + prediction.labels if label is not None]
    if not schemes.look_like_tags(named):
        raise ValueError(
            f"The labels {show(in_order(set(named)))} are no span tags such as 'B-PER' and 'O'. "
            "Use accuracy or class_report."
        )
    true_tags = truth.sequences(exact)
    scheme = _scheme(scheme, true_tags, named, strict)
    right, true, predicted = Counter[str](), Counter[str](), Counter[str]()
    nested = [()] * len(true_tags) if nested is None else nested
    if len(nested) != len(true_tags):
        raise ValueError(f"y_true has {len(true_tags)} sequences, and nested has {len(nested)}.")
    guessed = prediction.sequences(prediction.labels)
    for tags, guesses, inner in zip(true_tags, guessed, nested, strict=True):
        gold, found = set(schemes.to_spans(tags)), set(schemes.to_spans(guesses))
        if strict:
            gold = {s for s in gold if _is_well_formed(s, tags, scheme)}
            found = {s for s in found if _is_well_formed(s, guesses, scheme)}
        if None in tags:
            gold = {s for s in gold if _is_decided(s, tags, scheme) and schemes.is_whole(s, tags)}
            found = {s for s in found if _is_decided(s, tags, scheme)}
        gold.update(span for span in map(Span._make, inner) if _is_decided(span, tags, scheme))
        for counter, spans in ((right, gold & found), (true, gold), (predicted, found)):
            counter.update(kind for _, _, kind in spans)
    return report_of(right, true, predicted)


def span_precision(
    y_true: Any,
    y_pred: Any,
    *,
    missing_label: Any = None,
    strict: bool = False,
    scheme: str | None = None,
) -> float:
    """The share of predicted spans that are right. See `span_report`."""
    report = span_report(y_true, y_pred, missing_label=missing_label, strict=strict, scheme=scheme)
    return report.micro.precision


def span_recall(
    y_true: Any,
    y_pred: Any,
    *,
    missing_label: Any = None,
    strict: bool = False,
    scheme: str | None = None,
) -> float:
    """The share of true spans that are found. See `span_report`."""
    report = span_report(y_true, y_pred, missing_label=missing_label, strict=strict, scheme=scheme)
    return report.micro.recall


def span_f1(
    y_true: Any,
    y_pred: Any,
    *,
    missing_label: Any = None,
    strict: bool = False,
    scheme: str | None = None,
) -> float:
    """The F1 of all spans together. See `span_report`.

    Examples
    --------
    >>> span_f1([["B-PER", "O", "B-LOC"]], [["B-PER", "O", "B-ORG"]])
    0.5
    >>> span_f1([["B-PER", "O"]], [["I-PER", "O"]], strict=True)
    0.0
    """
    report = span_report(y_true, y_pred, missing_label=missing_label, strict=strict, scheme=scheme)
    return report.micro.f1


def _scheme(given: str | None, true_tags: list[list[Any]], named: list[Any], strict: bool) -> Any:
    """The scheme to read the tags by. Unless the reading is strict, it may be unknown."""
    if given is not None and given not in schemes.SCHEMES:
        raise ValueError(f"scheme must be one of {', '.join(schemes.SCHEMES)}, got {show(given)}.")
    scheme = given or schemes.scheme_of(true_tags)
    if not strict:
        return scheme
    roles = {schemes.split_tag(tag)[0]: tag for tag in named}
    if scheme is None and roles.keys() - {"O"}:
        raise ValueError(
            "Strict scores need the tagging scheme, and y_true follows none clearly. "
            "Name it, as in scheme='IOB2'."
        )
    closing = roles.get("E") or roles.get("S")
    if scheme in ("IOB1", "IOB2") and closing:
        raise ValueError(f"The tag {show(closing)} does not belong to {scheme}. Check scheme.")
    return scheme


def _is_well_formed(span: Span, tags: list[Any], scheme: str) -> bool:
    """Whether the span opens and closes as the scheme says. What lies between is always I."""
    start, end, kind = span
    first, last = schemes.split_tag(tags[start])[0], schemes.split_tag(tags[end - 1])[0]
    if scheme == "IOB2":
        return first == "B"
    if scheme == "IOB1":
        before = schemes.split_tag(tags[start - 1] if start else "O")
        return first == "I" or (before[0] != "O" and before[1] == kind)
    return first == "S" or (first, last) == ("B", "E")


def _is_decided(span: Span, tags: list[Any], scheme: str | None) -> bool:
    before = scheme not in ("IOB2", "BIOES", "BILOU")
    after = scheme not in ("BIOES", "BILOU")
    return None not in tags[max(span[0] - before, 0) : span[1] + after]
