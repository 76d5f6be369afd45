"""Moving labels between tagging schemes, and between tags and spans."""

from collections.abc import Iterable, Sequence
from typing import Any

from pslearn._text import Span, schemes
from pslearn.annotation import Not


def convert_scheme(
    labels: Iterable[Sequence[Any]], scheme: str, *, source: str | None = None
) -> list[list[Any]]:
    """Rewrite tags in another scheme, keeping what is partial.

    A tag whose new spelling depends on a missing neighbour becomes the set of its spellings.

    Parameters
    ----------
    labels : list of lists
        Tags, sets of tags, ``Not``, None, or dicts from annotator to one of those.
    scheme : {"IOB1", "IOB2", "BIOES", "BILOU"}
    source : str, optional
        The scheme of `labels`. Detected by default.

    Returns
    -------
    list of lists

    Examples
    --------
    >>> convert_scheme([["I-PER", "I-PER", "O", "I-LOC"]], "BIOES")
    [['B-PER', 'E-PER', 'O', 'S-LOC']]
    """
    sequences = [_as_tags(tags) for tags in labels]
    views = [_by_annotator(tags) for tags in sequences]
    source = source or schemes.scheme_of(tags for view in views for tags in view.values())
    converted = []
    for tags, view in zip(sequences, views, strict=True):
        given = {name: _respelled(each, scheme, source or "IOB2") for name, each in view.items()}
        converted.append(
            [
                {name: given[name][i] for name in tag} if isinstance(tag, dict) else given[...][i]
                for i, tag in enumerate(tags)
            ]
        )
    return converted


def tags_to_spans(tags: Sequence[Any]) -> list[Span]:
    """Return ``(start, end, type)`` for each span in one sequence of tags, in any scheme.

    Positions count tokens, and the end is exclusive. A tag that continues nothing opens a span.

    Examples
    --------
    >>> tags_to_spans(["B-PER", "I-PER", "O", "B-LOC"])
    [(0, 2, 'PER'), (3, 4, 'LOC')]
    """
    return schemes.to_spans(_as_tags(tags))


def spans_to_tags(
    spans: Iterable[tuple[int, int, str]], length: int, scheme: str = "IOB2"
) -> list[str]:
    """Return the tags of a sequence of `length` tokens that holds these disjoint spans.

    Examples
    --------
    >>> spans_to_tags([(0, 2, "PER")], 3, "BILOU")
    ['B-PER', 'L-PER', 'O']
    """
    return schemes.from_spans(spans, length, scheme)


def _respelled(tags: list[Any], scheme: str, source: str) -> list[Any]:
    result = schemes.convert([None if isinstance(t, Not) else t for t in tags], scheme, source)
    for place, tag in enumerate(tags):
        if isinstance(tag, Not) and scheme == source:
            result[place] = tag
        elif isinstance(tag, Not) and source != "IOB1":
            # A new tag is ruled out only if each old tag that it may stand for is.
            old = tag.label if isinstance(tag.label, frozenset) else {tag.label}
            new = _spellings(old, scheme, source)
            excluded = {each for each in new if _spellings({each}, source, scheme) <= old}
            result[place] = Not(excluded) if excluded else None
    return result


def _spellings(tags: Any, scheme: str, source: str) -> set[str]:
    """What these tags may become, whatever their neighbours are."""
    spelled = schemes.convert([None, set(tags), None], scheme, source)[1]
    return spelled if isinstance(spelled, set) else {spelled}


def _as_tags(tags: Sequence[Any]) -> list[Any]:
    if isinstance(tags, str):
        raise ValueError(f"expected a sequence of tags, not the string {tags!r}; wrap it in a list")
    return list(tags)


def _by_annotator(tags: list[Any]) -> dict[Any, list[Any]]:
    """Each annotator's own sequence. Labels that name no annotator go under Ellipsis."""
    names = dict.fromkeys(name for tag in tags if isinstance(tag, dict) for name in tag)
    view = {name: [t.get(name) if isinstance(t, dict) else None for t in tags] for name in names}
    return {...: [None if isinstance(tag, dict) else tag for tag in tags], **view}
