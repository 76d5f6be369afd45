"""The loops over tokens and spans that every sequence of a file goes through.

A `kind` is the subclass of tuple that results get.
"""

cdef object new_tuple = tuple.__new__


def spans_of(tags, split_tag, dict parts, type kind):
    """The ``(start, end, type)`` of each span. `parts` remembers what `split_tag` has said."""
    cdef list spans = []
    cdef Py_ssize_t start = 0, position = 0
    cdef Py_UCS4 role, previous = "O"
    cdef tuple part
    name = None
    for tag in tags:
        part = parts.get(tag) if type(tag) is str else split_tag(tag)
        if part is None:
            part = parts[tag] = split_tag(tag)
        role = part[0]
        if not (previous in "BI" and role in "IE" and name == part[1]):
            if previous != "O":
                spans.append(new_tuple(kind, (start, position, name)))
            start = position
        previous, name, position = role, part[1], position + 1
    if previous != "O":
        spans.append(new_tuple(kind, (start, position, name)))
    return spans


def are_strings(list values):
    for value in values:
        if type(value) is not str:
            return False
    return True


def looked_up(list keys, dict values):
    return [values[key] for key in keys]


def joined(list words):
    """The words with spaces between them, and where each lies."""
    cdef list offsets = []
    cdef Py_ssize_t start = 0, end
    for word in words:
        end = start + len(word)
        offsets.append((start, end))
        start = end + 1
    return " ".join(words), offsets


def words_at(str text, list offsets):
    cdef Py_ssize_t start, end
    cdef list words = []
    for start, end in offsets:
        words.append(text[start:end])
    return words


def in_characters(list spans, list offsets, type kind):
    """Spans of tokens as spans of characters."""
    cdef Py_ssize_t start, end
    cdef list found = []
    for start, end, label in spans:
        if not 0 <= start < end <= len(offsets):
            raise ValueError(f"the span {start} to {end} does not fit {len(offsets)} tokens")
        found.append(new_tuple(kind, (offsets[start][0], offsets[end - 1][1], label)))
    return found


def plain_regions(list given, dict known, type kind):
    """Read ``[start, end, label]`` and objects of those keys, or None if any needs more care.

    `known` has the labels that have been seen, and what each became.
    """
    cdef list regions = []
    for each in given:
        if type(each) is list and len(<list>each) == 3:
            start, end, label = <list>each
            quote = None
        elif type(each) is dict:
            start, end = (<dict>each).get("start"), (<dict>each).get("end")
            label, quote = (<dict>each).get("label"), (<dict>each).get("text")
        else:
            return None
        label = known.get(label) if type(label) is str else None
        if not (type(start) is int and type(end) is int and type(label) is str):
            return None
        regions.append(new_tuple(kind, (start, end, label, quote if type(quote) is str else None)))
    return regions


def plain_tags(list regions, str text, list offsets, type kind):
    """The spans and IOB2 tags of regions that are in order, apart and on the edges of tokens.

    None if they are not, or if one has no label or does not cover its own text.
    """
    cdef Py_ssize_t first, place = 0, n = len(offsets)
    cdef list spans = [], tags = ["O"] * n
    for start, end, label, quote in regions:
        while place < n and offsets[place][0] < start:
            place += 1
        first = place
        while place < n and offsets[place][1] < end:
            place += 1
        if place == n or offsets[first][0] != start or offsets[place][1] != end or start == end:
            return None
        if type(label) is not str or (quote is not None and text[start:end] != quote):
            return None
        place += 1
        tags[first] = "B-" + <str>label
        tags[first + 1 : place] = ["I-" + <str>label] * (place - first - 1)
        spans.append(new_tuple(kind, (start, end, label)))
    return spans, tags
