"""Span tagging schemes: recognise one, say what it allows, and move between tags and spans.

A tag is a prefix and a type, as in ``B-PER``. The prefix gives the tag's role in its span.
BIOES and BILOU spell the same roles differently, and BMES is read as BIOES.
"""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._core.standoff import are_strings, spans_of
from pslearn._text.spans import Span

SCHEMES = ("IOB1", "IOB2", "BIOES", "BILOU")

Mask = NDArray[np.bool_]

_ROLES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}
_OUTSIDE = ("O", "")
_PARTS: dict[str, tuple[str, str]] = {}  # The role and type of the tags that have been split.
_MAX_PARTS = 1 << 16
# Share of the observed span borders and interiors that may break a scheme. Crowd workers and
# name lists stay near 1%; labels drawn at random from B, I and O reach 12%.
_TOLERANCE = 0.05


def split_tag(tag: object) -> tuple[str, str]:
    """Return the role (B, I, E, S or O) and the type. What is no span tag has the role O."""
    if not isinstance(tag, str) or tag[:1].upper() not in _ROLES:
        return _OUTSIDE
    if len(tag) == 1 or (len(tag) > 2 and tag[1] in "-_"):
        return _ROLES[tag[0].upper()], str(tag[2:])
    return _OUTSIDE


def count_neighbours(
    labels: ArrayLike, offsets: ArrayLike, n_classes: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Count adjacent pairs (K, K), first labels (K,) and last labels (K,).

    ``labels`` holds stacked class indices, negative where the label is not known exactly.
    Sequence ``i`` is ``labels[offsets[i]:offsets[i + 1]]``.
    """
    labels, offsets = np.asarray(labels, np.intp), np.asarray(offsets, np.intp)
    filled = offsets[1:] > offsets[:-1]
    starts, ends = offsets[:-1][filled], offsets[1:][filled] - 1
    known = labels >= 0
    followed = known.copy()
    followed[ends] = False
    at = np.flatnonzero(followed[:-1] & known[1:])
    pairs = np.bincount(labels[at] * n_classes + labels[at + 1], minlength=n_classes**2)
    first = np.bincount(labels[starts[known[starts]]], minlength=n_classes)
    last = np.bincount(labels[ends[known[ends]]], minlength=n_classes)
    return pairs.reshape(n_classes, n_classes), first, last


def detect_scheme(
    classes: Iterable[Any], pairs: ArrayLike, first: ArrayLike, last: ArrayLike, noisy: bool = False
) -> str | None:
    """Name the scheme that the counts of `count_neighbours` follow, or return None.

    Labels known to be ``noisy`` break any scheme, so tags with types then get the nearest one.
    """
    classes = list(classes)
    candidates = _schemes_by_name(classes)
    if not candidates:
        return None
    counts = [np.asarray(count) for count in (pairs, first, last)]
    roles, types = _split_all(classes)
    inside = roles != "O"
    telling = (inside[:, None] | inside, inside, inside)
    evidence = sum(count[mask].sum() for count, mask in zip(counts, telling, strict=True))
    if evidence < 5 and not any(types):
        return None  # Bare letters are only a scheme when the data says so.

    def violations(scheme: str) -> float:
        masks = _masks(roles, types, scheme, repair=False)
        return sum(count[~mask].sum() for count, mask in zip(counts, masks, strict=True))

    best = min(candidates, key=violations)
    if noisy and any(types):
        return best
    one_slip = 1 if evidence >= 10 else 0
    return best if violations(best) <= _TOLERANCE * evidence + one_slip else None


def scheme_of(sequences: Iterable[Iterable[Any]]) -> str | None:
    """Detect the scheme of lists of tags. Whatever is no string counts as not known."""
    index: dict[str, int] = {}
    labels: list[int] = []
    offsets = [0]
    for tags in sequences:
        labels += [index.setdefault(t, len(index)) if isinstance(t, str) else -1 for t in tags]
        offsets.append(len(labels))
    if not _schemes_by_name(list(index)):
        return None
    return detect_scheme(index, *count_neighbours(labels, offsets, len(index)))


def look_like_tags(classes: Iterable[Any]) -> bool:
    """Whether spans can be read from these classes, going by their names alone."""
    distinct = set(classes)
    return distinct <= {"O", "B", "I"} or bool(_schemes_by_name(list(distinct)))


def allowed_transitions(classes: Iterable[Any], scheme: str) -> tuple[Mask, Mask, Mask]:
    """Return what may follow what (K, K; from, to), what may start (K,) and what may end (K,).

    Where ``classes`` lacks the tag that would open or close a span, the others of its type
    stand in. So every class lies on some allowed path, and every length has one.
    """
    _check_scheme(scheme)
    return _masks(*_split_all(list(classes)), scheme, repair=True)


def to_spans(tags: Iterable[Any]) -> list[Span]:
    """Return ``(start, end, type)`` for each span, in any scheme. The end is exclusive.

    As in the CoNLL scorer, a tag that continues nothing opens a span.
    """
    if len(_PARTS) > _MAX_PARTS:
        _PARTS.clear()
    return spans_of(tags, split_tag, _PARTS, Span)


def is_whole(span: Span, tags: Sequence[Any]) -> bool:
    """False for the visible part of a span whose start or end is not labelled."""
    start, end, _ = span
    cut_left = start > 0 and tags[start - 1] is None and split_tag(tags[start])[0] in "IE"
    cut_right = end < len(tags) and tags[end] is None and split_tag(tags[end - 1])[0] in "BI"
    return not (cut_left or cut_right)


def from_spans(
    spans: Iterable[tuple[int, int, str]], length: int, scheme: str = "IOB2"
) -> list[str]:
    """Return the tags of a sequence of ``length`` items with the given disjoint spans."""
    _check_scheme(scheme)
    tags = ["O"] * length
    previous_end, previous_type = 0, None
    for start, end, kind in sorted(spans):
        if not 0 <= start < end <= length:
            raise ValueError(
                f"The span {(start, end, kind)!r} does not fit a sequence of {length} items. "
                "Give 0 <= start < end <= length."
            )
        if start < previous_end:
            raise ValueError(
                f"The span {(start, end, kind)!r} overlaps the one that ends at {previous_end}. "
                "Tags can only hold disjoint spans: drop or cut one of them."
            )
        touches = (previous_end, previous_type) == (start, kind)
        for position in range(start, end):
            tags[position] = _spell(kind, position == start, position == end - 1, touches, scheme)
        previous_end, previous_type = end, kind
    return tags


def convert(tags: Sequence[Any], scheme: str, source: str = "IOB2") -> list[Any]:
    """Rewrite one sequence of tags, sets of tags and None in another scheme.

    A tag whose new spelling depends on a neighbour that is not known becomes the set of its
    possible spellings. ``source`` only matters beside such a neighbour.
    """
    _check_scheme(scheme)
    _check_scheme(source)
    if are_strings(tags := list(tags)):
        spans = to_spans(tags)
        if sum(end - start for start, end, _ in spans) + tags.count("O") == len(tags):
            return list(from_spans(spans, len(tags), scheme))
    known = [_OUTSIDE, *(split_tag(t) if isinstance(t, str) else None for t in tags), _OUTSIDE]
    converted: list[Any] = []
    for position, label in enumerate(tags):
        if label is None:
            converted.append(None)
            continue
        spellings: set[str] = set()
        for tag in label if isinstance(label, set | frozenset) else [label]:
            if not isinstance(tag, str):
                raise ValueError(
                    f"Position {position} holds {label!r}. Only tags, sets of tags and None "
                    "can be converted to another scheme."
                )
            spellings |= _respell(known[position], tag, known[position + 2], source, scheme)
        converted.append(spellings.pop() if len(spellings) == 1 else spellings)
    return converted


def continues(previous: tuple[str, str], current: tuple[str, str]) -> bool:
    """Whether two adjacent tags, as `split_tag` gives them, lie in one span."""
    return previous[0] in "BI" and current[0] in "IE" and previous[1] == current[1]


def _check_scheme(scheme: str) -> None:
    if scheme not in SCHEMES:
        raise ValueError(f"Unknown tagging scheme {scheme!r}. Use one of {', '.join(SCHEMES)}.")


def _split_all(classes: list[Any]) -> tuple[NDArray[np.str_], NDArray[np.str_]]:
    parts = [split_tag(label) for label in classes]
    roles = np.array([role for role, _ in parts], np.str_)
    return roles, np.array([kind.casefold() for _, kind in parts], np.str_)


def _schemes_by_name(classes: list[Any]) -> tuple[str, ...]:
    """The schemes that these class names could belong to, the likeliest first."""
    tags = [label for label in classes if split_tag(label) != _OUTSIDE]
    others = [label for label in classes if split_tag(label) == _OUTSIDE]
    roles = {split_tag(tag)[0] for tag in tags}
    typed = sum(len(tag) > 1 for tag in tags)
    if typed:
        if len(classes) - typed > max(typed, 2):
            return ()
    elif "B" not in roles or not roles & {"I", "E"} or set(others) - {"O", "o"}:
        return ()
    if roles & {"E", "S"}:
        return ("BILOU",) if any(tag[0] in "LUlu" for tag in tags) else ("BIOES",)
    return ("IOB2", "IOB1") if "B" in roles else ("IOB1",)


def _masks(
    roles: NDArray[np.str_], types: NDArray[np.str_], scheme: str, repair: bool
) -> tuple[Mask, Mask, Mask]:
    """A pair is allowed if it lies in one span, or if one tag may close and the other open."""
    same = (types[:, None] == types) & (roles != "O")[:, None] & (roles != "O")

    def lacks(role: str) -> Mask:
        return repair & (roles != "O") & ~same[:, roles == role].any(axis=1)

    closes = np.ones(len(roles), bool)
    if scheme == "IOB1":
        opens = (roles != "B") | lacks("I")
        return same | opens, opens, closes
    opens = ~np.isin(roles, ["I", "E"]) | lacks("B")
    if scheme != "IOB2":
        closes = ~np.isin(roles, ["B", "I"]) | lacks("E")
        if repair and not (opens & closes).any():
            closes |= roles == "B"  # Otherwise a sequence of one item has no tag.
    joined = same & np.isin(roles, ["B", "I"])[:, None] & np.isin(roles, ["I", "E"])
    return joined | (closes[:, None] & opens), opens, closes


def _spell(kind: str, opens: bool, closes: bool, touches: bool, scheme: str) -> str:
    """``touches`` says that a span of the same type ends where this one starts."""
    if scheme in ("IOB1", "IOB2"):
        prefix = "B" if opens and (touches or scheme == "IOB2") else "I"
    else:
        prefix = ("IEBS" if scheme == "BIOES" else "ILBU")[2 * opens + closes]
    return f"{prefix}-{kind}" if kind else prefix


def _respell(
    before: tuple[str, str] | None,
    tag: str,
    after: tuple[str, str] | None,
    source: str,
    scheme: str,
) -> set[str]:
    """Every spelling of ``tag`` between two neighbours, of which None is not known."""
    role, kind = current = split_tag(tag)
    if role == "O":
        return {tag}
    inside = ("I", kind)
    befores = [before] if before else [inside, _OUTSIDE]
    afters = [after] if after else [inside, _OUTSIDE]
    if before is None and role in ("B" if source == "IOB1" else "IE"):
        befores = [inside]
    if after is None and source in ("BIOES", "BILOU"):
        afters = [inside]
    return {
        _spell(
            kind,
            opens=not continues(left, current),
            closes=not continues(current, right),
            touches=left[0] != "O" and left[1] == kind,
            scheme=scheme,
        )
        for left, right in product(befores, afters)
    }
