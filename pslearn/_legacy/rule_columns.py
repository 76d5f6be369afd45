"""A tagger of version 0.1.0 with rules as features reads their tags as columns, by templates."""

from typing import Any


def with_columns(items: list[list[Any]], tags: list[list[list[str]]]) -> list[list[tuple]]:
    """Each item with its tag from each voting rule, and from the vote. `tags` is by those."""
    return [
        [(w, *row) if isinstance(w, str) else (*w, *row) for w, *row in zip(*columns, strict=True)]
        for columns in zip(items, *tags, strict=True)
    ]
