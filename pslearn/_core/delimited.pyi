from collections.abc import Iterable, Sequence

class Run:
    lines: Sequence[int]
    cells: dict[int, list[str]]
    closes: bool
    key: tuple[str, ...]
    def __init__(
        self,
        lines: Sequence[int],
        cells: dict[int, list[str]],
        closes: bool = ...,
        key: tuple[str, ...] = ...,
    ) -> None: ...
    def cut(self, places: list[int]) -> list[Run]: ...

class Splitter:
    def __init__(
        self,
        blocks: Iterable[str],
        separator: str,
        width: int,
        wanted: Sequence[int],
        top: int = ...,
        special: Iterable[str] = ...,
        quoted: bool = ...,
    ) -> None: ...
    def __iter__(self) -> Splitter: ...
    def __next__(self) -> Run | tuple[int, str]: ...
    def line(self) -> str | None: ...

def unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]: ...
