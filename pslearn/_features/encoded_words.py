"""The vectors of the tagger's ``encoder=``, as a dense block beside the other features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypeGuard

import numpy as np
from numpy.typing import NDArray

from pslearn._features.joining import JoinedItems, shown
from pslearn._features.scaling import LARGEST, describe_unusable, first_unusable, row_chunks
from pslearn._storage import check_types, name_of, require
from pslearn._text import UnusableWordError

if TYPE_CHECKING:  # a tagger without an encoder should not wait for that package to load
    from pslearn.encoders import Pretrained

Sentences = list[list[Any]]
Function = Callable[[Sentences], Any]

# Vectors without context are cut to this many principal components, and each word also gets those
# of its two neighbours.
COMPONENTS = 128
# Of one word's vector, beside about 4.5 for its built-in features. Larger ones overfit few labels.
NORM, NORM_WITHOUT_CONTEXT = 4.0, 2.0
_ROUNDING = 1e-6  # an axis with less than this share of the largest variance holds nothing
_PRIOR_WORDS = 100  # the spread of a column is pooled with the others', as if by so many words
_PROBE_TOLERANCE = 0.02  # of a vector's size: far more than another device's rounding changes


@dataclass(frozen=True, eq=False)
class EncodedWords:
    """An encoder, and how its vectors become features: ``(vector @ projection - centre) * scale``.

    A built-in encoder is known by its ``identity``. Any other is known by what it gave for one
    sentence, and is not stored, so ``function`` is None until the user gives it again.
    """

    function: Function | None
    name: str
    identity: str | None
    probe: list[str]
    probe_vectors: NDArray[np.float32]  # (len(probe), the encoder's width)
    projection: NDArray[np.float32] | None
    centre: NDArray[np.float32]
    scale: NDArray[np.float32]
    reach: int  # the neighbours on each side whose vectors a word also gets

    @classmethod
    def fit(cls, function: Function, joined: JoinedItems, word: int | None) -> tuple[Self, NDArray]:
        """The features for these sequences, and their block. ``word`` is the column to read."""
        sentences, identity, vocabulary = _sentences(joined, word), None, None
        if _is_built_in(function):
            function = function._pinned()
            identity, vocabulary = function._identity(), function._vocabulary()
        projection = None if vocabulary is None else _principal_axes(vocabulary)
        block = _stacked(function, sentences, joined, projection, None)
        probe, width = [], block.shape[1] if projection is None else len(projection)
        probe_vectors = np.empty((0, width), np.float32)
        if identity is None and (at := _probe_sentence(sentences)) is not None:
            probe = [str(word) for word in sentences[at]]
            probe_vectors = block[joined.offsets[at] : joined.offsets[at + 1]].copy()
        centre, scale = _standardiser(block, NORM if vocabulary is None else NORM_WITHOUT_CONTEXT)
        features = cls(
            function=function,
            name=_name_of(function),
            identity=identity,
            probe=probe,
            probe_vectors=probe_vectors,
            projection=projection,
            centre=centre,
            scale=scale,
            reach=int(vocabulary is not None),
        )
        return features, features._finished(block, joined)

    @property
    def n_columns(self) -> int:
        return len(self.centre) * (2 * self.reach + 1)

    def names(self) -> list[str]:
        places = range(-self.reach, self.reach + 1)
        return [f"encoder[{place}][{j}]" for place in places for j in range(len(self.centre))]

    def transform(self, joined: JoinedItems, word: int | None) -> NDArray[np.float32]:
        function = self.checked_function()
        sentences, width = _sentences(joined, word), self.probe_vectors.shape[1]
        block = _stacked(function, sentences, joined, self.projection, width)
        return self._finished(block, joined)

    def checked_function(self) -> Function:
        if self.function is None:
            raise ValueError(
                f"This model was trained with your own encoder {self.name}, which is code and so "
                "is not stored. Give it again, as in load(path, encoder=...) or "
                "set_params(encoder=...)."
            )
        if _is_built_in(self.function):
            self._check_identity(self.function)
        return self.function

    def word_scorer(self, weights: NDArray[np.float32]) -> Callable[[list[str]], NDArray]:
        """From words to what each adds to the scores of a token that has it at offset -1, 0 and 1.

        It is for vectors without context. ``weights`` has a row for each of their columns.
        """
        n_states, function = weights.shape[1], self.checked_function()
        assert self.reach == 1 and _is_built_in(function)
        by_offset = weights.reshape(3, -1, n_states).transpose(1, 0, 2).reshape(-1, 3 * n_states)
        scaled = self.scale[:, None].astype(np.float64) * by_offset
        folded = scaled if self.projection is None else self.projection @ scaled
        project = function._projector(folded.astype(np.float32))
        shift = (self.centre @ scaled).astype(np.float32)

        def scores_of(words: list[str]) -> NDArray[np.float32]:
            with np.errstate(all="ignore"):
                scores = project(words) - shift
            if not np.isfinite(scores).all():
                raise UnusableWordError
            return scores.reshape(len(words), 3, n_states)

        return scores_of

    def using(self, function: Function) -> Self:
        """With another copy of the same encoder: in another place, say, or on another device."""
        if function is self.function:
            return self
        if _is_built_in(function):
            if _is_built_in(self.function):
                function = function._replacing(self.function)
            if self.identity is not None:
                self._check_identity(function)
                return replace(self, function=function._pinned())
        if self.identity is not None or not self._answers_probe(function):
            raise self._mismatch(function)
        return replace(self, function=function)

    def equals(self, other: "EncodedWords | None") -> bool:
        if other is None:
            return False
        arrays = ("probe_vectors", "projection", "centre", "scale")
        same = (np.array_equal(getattr(self, name), getattr(other, name)) for name in arrays)
        return self.identity == other.identity and all(same)

    def _check_identity(self, function: "Pretrained") -> None:
        if self.identity not in (None, function._identity()):
            raise self._mismatch(function)

    def _answers_probe(self, function: Function) -> bool:
        if not self.probe:
            return True
        joined = JoinedItems("words", self.probe, np.array([0, len(self.probe)]), 0)
        found = _stacked(function, [list(self.probe)], joined, None, None)
        allowed = _PROBE_TOLERANCE * np.linalg.norm(self.probe_vectors)
        return found.shape == self.probe_vectors.shape and bool(
            np.linalg.norm(found - self.probe_vectors) <= allowed
        )

    def _mismatch(self, function: Function) -> ValueError:
        return ValueError(
            f"This model was trained with the encoder {self.name}, and {_name_of(function)} is "
            "another one now: its files or its vectors differ. Give the model its own encoder, or "
            "fit it anew."
        )

    def _finished(self, block: NDArray[np.float32], joined: JoinedItems) -> NDArray[np.float32]:
        block -= self.centre
        block *= self.scale
        if not self.reach:
            return block
        wide = np.zeros((len(block), 3, block.shape[1]), np.float32)
        wide[1:, 0], wide[:, 1], wide[:-1, 2] = block[:-1], block, block[1:]
        filled = np.diff(joined.offsets) > 0
        wide[joined.offsets[:-1][filled], 0] = wide[joined.offsets[1:][filled] - 1, 2] = 0
        return wide.reshape(len(block), self.n_columns)

    def _state(self) -> dict[str, Any]:
        return vars(self) | {"function": self.function if self.identity else None}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        check_types(cls, {name: value for name, value in state.items() if name != "function"})
        features = cls(**state)
        is_named = _is_built_in(features.function) and features.identity
        require(is_named or (features.function, features.identity) == (None, None), "the encoder")
        n, width = len(features.centre), features.probe_vectors.shape[1]
        shapes = {"centre": (n,), "scale": (n,), "probe_vectors": (len(features.probe), width)}
        if features.projection is not None or n != width:
            shapes["projection"] = (width, n)
        for name, shape in shapes.items():
            array = state[name]
            require(array.dtype == np.float32 and array.shape == shape, f"the encoder's {name}")
            require(np.isfinite(array).all(), f"the encoder's {name}")
        require(features.reach in (0, 1), "the encoder's reach")
        return features


def check_function(function: Any) -> None:
    if isinstance(function, type) or not callable(function):
        advice = f", such as Transformer({function!r})" if isinstance(function, str) else ""
        raise ValueError(
            f"encoder must be one from pslearn.encoders{advice}, or a function from a list of "
            f"sentences to one (length, width) array each; got {shown(function)}."
        )


def for_one_pass(function: Any) -> Any:
    """For a stream, whose sentences should not be kept in memory."""
    return function._for_one_pass() if _is_built_in(function) else function


def _is_built_in(function: Any) -> TypeGuard["Pretrained"]:
    """A user's subclass may give other vectors, so it counts as their own."""
    return name_of(function) in ("Transformer", "WordVectors")


def _name_of(function: Function) -> str:
    if _is_built_in(function):
        return repr(type(function)._from_state(function._state()))
    return repr(getattr(function, "__name__", type(function).__name__))


def _sentences(joined: JoinedItems, word: int | None) -> Sentences:
    items = joined.items
    if word is not None:
        items = [item if isinstance(item, str) else item[word] for item in items]
    return [items[start:stop] for start, stop in pairwise(joined.offsets.tolist())]


def _probe_sentence(sentences: Sentences) -> int | None:
    """The first sentence of a usual length, or else the shortest, if the items are words."""
    usable = [i for i, sentence in enumerate(sentences) if sentence]
    at = min(usable, key=lambda i: (not 5 <= len(sentences[i]) <= 50) * len(sentences[i]))
    return at if all(isinstance(word, str) for word in sentences[at]) else None


def _answers(function: Function, sentences: Sentences) -> Iterator[tuple[int, Any]]:
    if _is_built_in(function):
        return function._numbered(sentences)
    filled = [i for i, sentence in enumerate(sentences) if sentence]
    answer = function([sentences[i] for i in filled]) if filled else []
    arrays = list(answer) if hasattr(answer, "__iter__") else None
    if arrays is None or len(arrays) != len(filled):
        gave = shown(answer) if arrays is None else f"{len(arrays)} arrays"
        raise ValueError(
            f"The encoder gave {gave} for {len(filled)} sentences. It takes a list of sentences "
            "and must give one (length, width) array for each."
        )
    return zip(filled, arrays, strict=True)


def _stacked(
    function: Function,
    sentences: Sentences,
    joined: JoinedItems,
    projection: NDArray[np.float32] | None,
    width: int | None,
) -> NDArray[np.float32]:
    """All words' vectors, checked and projected. Without a ``width``, the first one sets it."""
    block = None
    for i, answer in _answers(function, sentences):
        if not sentences[i]:
            continue
        vectors = np.asarray(answer)
        if width is None and vectors.ndim == 2:
            width = vectors.shape[1]
        if (
            vectors.shape != (len(sentences[i]), width)
            or not width
            or vectors.dtype.kind not in "biuf"
        ):
            raise ValueError(
                f"For sequence {joined.first + i}, the encoder gave an array of shape "
                f"{vectors.shape} and type {vectors.dtype}. It must give a row of "
                f"{width or 'one or more'} numbers for each of the {len(sentences[i])} words."
            )
        if (at := first_unusable(vectors, LARGEST)) is not None:
            raise ValueError(
                f"In {joined.place(joined.offsets[i] + at // width)}, entry {at % width} of the "
                f"encoder's vector {describe_unusable(vectors.flat[at])}"
            )
        if projection is not None:
            vectors = vectors @ projection
        if block is None:
            block = np.empty((len(joined.items), vectors.shape[1]), np.float32)
        block[joined.offsets[i] : joined.offsets[i + 1]] = vectors
    assert block is not None  # sequences have a kind only if they have an item
    return block


def _principal_axes(table: NDArray[np.float32]) -> NDArray[np.float32] | None:
    """The directions in which the table varies most, if it has more than are wanted."""
    if table.shape[1] <= COMPONENTS or len(table) <= COMPONENTS:
        return None
    centred = table - table.mean(axis=0)
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    n_axes = np.clip((variances > _ROUNDING * variances[-1]).sum(), 1, COMPONENTS)
    return np.ascontiguousarray(axes[:, ::-1][:, :n_axes], np.float32)


def _standardiser(
    block: NDArray[np.float32], norm: float
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The centre and scale that give all columns one spread, and a vector that norm."""
    n, width = block.shape
    centre = block.mean(axis=0, dtype=np.float64)
    squares = sum(np.square(chunk - centre).sum(axis=0) for _, chunk in row_chunks(block))
    pooled = np.mean(squares) / n or np.mean(np.square(centre)) or 1.0
    variance = (squares + _PRIOR_WORDS * pooled) / (n + _PRIOR_WORDS)
    # A short vector is not stretched beyond what its values would get as plain columns.
    scale = min(norm / np.sqrt(width), 1) / np.sqrt(variance)
    return centre.astype(np.float32), np.minimum(scale, LARGEST).astype(np.float32)
