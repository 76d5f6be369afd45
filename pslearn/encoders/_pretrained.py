"""What the built-in encoders share, and what the tagger's features ask of them."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, repr=False)
class Pretrained:
    """A small immutable value. What it loads is shared by all equal ones, such as its clones."""

    source: str | os.PathLike[str]
    _: KW_ONLY
    revision: str | None = None

    # The others, such as a device or a cache, belong to one machine and are not saved.
    _saved: ClassVar[tuple[str, ...]] = ("revision",)

    def __post_init__(self) -> None:
        if not isinstance(self.source, str | os.PathLike) or not os.fspath(self.source):
            raise ValueError(f"source must be a model's name or a path, got {self.source!r}.")
        if not isinstance(self.revision, str | None):
            raise ValueError(f"revision must be a string or None, got {self.revision!r}.")

    def __repr__(self) -> str:
        changed = [
            f", {field.name}={getattr(self, field.name)!r}"
            for field in fields(self)[1:]
            if getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({self.source!r}{''.join(changed)})"

    def __call__(self, inputs: Iterable[Any]) -> list[NDArray[np.float32]]:
        """An array of vectors for each list of words, or for each image."""
        found = dict(self._numbered(inputs))
        return [found[i] for i in range(len(found))]

    def _numbered(self, inputs: Iterable[Any]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Each input's number and vectors, in any order, without holding them all."""
        raise NotImplementedError

    def _identity(self) -> str:
        """Equal for encoders that give the same vectors, wherever their files lie."""
        raise NotImplementedError

    def _commit(self) -> str | None:
        """The revision on the hub, or None for a file or folder."""
        raise NotImplementedError

    def _vocabulary(self) -> NDArray[np.float32] | None:
        """Vectors of common words, if a word's vector does not depend on its context."""
        return None

    def _projector(self, matrix: NDArray[np.float32]) -> Callable[[list[str]], NDArray[np.float32]]:
        """If there is a vocabulary: from words to their vectors times the matrix."""
        raise NotImplementedError

    def _for_one_pass(self) -> Self:
        """For sentences that will not come again, and so should take no memory."""
        return self

    def _pinned(self) -> Self:
        """The same model, whatever the hub or the working directory may become."""
        if (commit := self._commit()) is not None:
            return replace(self, revision=commit)
        return replace(self, source=str(Path(self.source).expanduser().absolute()))

    def _replacing(self, held: "Pretrained") -> Self:
        """In the place of a fitted model's encoder, whose choices fill those left open here."""
        if os.fspath(self.source) != held.source:
            return self
        return replace(self, revision=self.revision or held.revision)

    def _state(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in self._saved}
        return {"source": os.fspath(self.source), **options}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["source"], **{name: state[name] for name in cls._saved})
