from collections.abc import Iterable

from pslearn._core.features import Dictionary

UNSPACED: tuple[tuple[int, int], ...]
UNITS: tuple[str, ...]
PLACES: tuple[str, ...]
MOST_PIECES: int

class Tokens:
    n_tokens: int
    n_sequences: int
    @staticmethod
    def at_offsets(
        texts: Iterable[str], sentences: Iterable[tuple[int, Iterable[tuple[int, int]]]]
    ) -> Tokens: ...
    def words(self) -> list[list[str]]: ...

class Cutter:
    def __init__(self, unit: str, joined: Dictionary, negation: bool) -> None: ...
    def offsets(self, text: str) -> list[tuple[int, int]]: ...
    def cut(self, texts: Iterable[str], at_breaks: bool) -> Tokens: ...
