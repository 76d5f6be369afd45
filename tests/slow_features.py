"""Slow, obvious twins of the feature code."""

import re
from collections import Counter
from itertools import groupby


def decode(encoder, rows):
    """Each row as a dict from feature name to value, without zeros."""
    names = encoder.names(range(encoder.n_dense + encoder.n_sparse))
    assert (rows.n_dense, rows.n_sparse) == (encoder.n_dense, encoder.n_sparse)
    assert rows.indptr[-1] == len(rows.indices)
    items = []
    for i in range(len(rows)):
        item = Counter(dict(zip(names, rows.dense[i].tolist(), strict=False)))
        for at in range(rows.indptr[i], rows.indptr[i + 1]):
            value = 1 if rows.values is None else float(rows.values[at])
            item[names[rows.n_dense + rows.indices[at]]] += value
        items.append({name: value for name, value in item.items() if value})
    return items


def attribute(word, name):
    """For scripts with case."""
    lower = "".join(c.lower()[0] for c in word)
    classes = [
        "X" if c.isupper() else "x" if c.islower() else "d" if c.isdigit() else c for c in word
    ]
    if name in ("shape", "pattern"):
        run = 1 if name == "shape" else 4
        return "".join("".join(same)[:run] for _, same in groupby(classes))
    if name.startswith(("prefix", "suffix")):
        size = int(name[6:])
        if len(word) < size:
            return None
        return lower[:size] if name.startswith("prefix") else lower[-size:]
    if name == "char":
        return lower if len(word) == 1 else None
    return lower if name == "lower" else word


def apply_templates(templates, columns, sequence):
    """The feature names of each item, for templates without ranges."""
    return [
        [name for t in templates if (name := _feature(t, columns, sequence, i)) is not None]
        for i in range(len(sequence))
    ]


def _feature(template, columns, sequence, i):
    values = []
    for column, offset, name in re.findall(r"(\w+)\[(-?\d+)\]\.?(\w*)", template):
        at = i + int(offset)
        if (0 <= at < len(sequence)) == (name == "outside"):
            return None
        if name != "outside":
            values.append(attribute(sequence[at][columns.index(column)], name))
    if None in values:
        return None
    return f"{template}={'|'.join(values)}" if values else template
