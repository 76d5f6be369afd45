"""Sequences in any form, as rows."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn import layout
from pslearn._common import is_a, param
from pslearn._core.features import Dictionary
from pslearn._data import Rows
from pslearn._features import documents
from pslearn._features.encoded_words import EncodedWords, Function, check_function
from pslearn._features.joining import KINDS, JoinedItems, join, join_frames
from pslearn._features.matrix_encoder import MAX_WIDTH, MatrixEncoder
from pslearn._features.named_encoder import NamedEncoder
from pslearn._features.rescaling import converted, revised
from pslearn._features.tally import MAX_COUNT, Tally
from pslearn._storage import require
from pslearn._text import Templates, Tokenizer, warn_of_sentences


@cache
def _builtin() -> Templates:
    return Templates(["word.builtin"])


class Encoder:
    """Learns which features sequences have, and turns sequences into `Rows`.

    Columns count the dense features first, then the sparse ones. Column ``j`` holds
    ``(x - shift[j]) * scale[j]``, so its weight in the user's units is ``w[j] * scale[j]``.

    Parameters
    ----------
    templates : list of str, optional
        Window templates, for items that are strings or tuples of strings.
    min_count : int
        A new named feature is kept if it occurs this often in one call of `fit_transform`.
    hash_size : int, optional
        Hash named features into this many columns, and keep no names.
    """

    vectors: EncodedWords | None = None  # of the tagger's `encoder`: the last dense columns
    strings: str | None = None  # how a sequence that is one string is cut: a key of CUTS

    def __init__(
        self,
        templates: str | Iterable[str] | None = None,
        min_count: int = 1,
        hash_size: int | None = None,
    ) -> None:
        self.min_count = _count("min_count", min_count, MAX_COUNT)
        self.hash_size = None if hash_size is None else _count("hash_size", hash_size, MAX_WIDTH)
        if self.hash_size and self.min_count > 1:
            raise ValueError(
                param("min_count", python="min_count")
                + " and "
                + param("hash_size", python="hash_size")
                + " cannot be combined, since hashed features are not counted. Set one of them."
            )
        self._templates = None if templates is None else Templates(templates)
        self.kind: str | None = None  # a key of KINDS, once an item has been seen
        self.tokenizer = Tokenizer()  # cuts raw text as the words so far were cut
        self._inner: MatrixEncoder | NamedEncoder = MatrixEncoder()

    @property
    def n_dense(self) -> int:
        return self._inner.n_dense + self._n_encoded

    @property
    def n_sparse(self) -> int:
        return self._inner.n_sparse

    @property
    def scale(self) -> NDArray[np.float64]:
        return np.insert(self._inner.scale, self._inner.n_dense, np.ones(self._n_encoded))

    @property
    def shift(self) -> NDArray[np.float64]:
        return np.insert(self._inner.shift, self._inner.n_dense, np.zeros(self._n_encoded))

    @property
    def _n_encoded(self) -> int:
        return 0 if self.vectors is None else self.vectors.n_columns

    @property
    def columns(self) -> list[str] | None:
        """The names of an item's strings, if templates read it."""
        return self._templates and list(self._templates.columns)  # type: ignore[return-value]

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "templates": self._templates and self._templates.lines,
            "min_count": self.min_count,
            "hash_size": self.hash_size,
        }

    @property
    def reach(self) -> int:
        """How many items on either side have a say in an item's named features."""
        templates = getattr(self._inner, "templates", None)
        return 0 if templates is None else int(np.abs(templates.terms[:, 1]).max())

    @property
    def reads_layout(self) -> bool:
        return (self.columns or [])[:2] == ["word", "gap"] and "last_row" in (self.columns or [])

    def expect(self, X: Any, strings: str | None) -> None:
        """Before the first item: cut strings in this way, and take templates that suit X."""
        if self.kind is not None:
            self.strings = self.strings or (strings if self.kind == "words" else None)
            return
        self.strings = self.strings or strings
        if self._templates is not None:
            return
        if isinstance(documents.first_of(X), layout.Page):
            self._templates = Templates(layout.TEMPLATES)
        elif strings == "letters" and len(set().union(*X)) <= documents.MOST_LETTERS:
            self._templates = Templates(documents.LETTER_TEMPLATES)

    def document(self, sequence: Any) -> documents.Document:
        cut = self.tokenizer if self.strings is None else documents.CUTS[self.strings]
        columns = self.columns or ()
        return documents.Document.of(
            sequence, cut, columns.index("word") if "word" in columns else 0
        )

    def extends(self, earlier: "Encoder") -> bool:
        """Whether the first columns mean what all those of ``earlier`` do."""
        n = earlier.n_dense + earlier.n_sparse
        return (
            (self.kind, self.n_dense, self.hash_size)
            == (earlier.kind, earlier.n_dense, earlier.hash_size)
            and self.n_sparse >= earlier.n_sparse
            and np.array_equal(self.scale[:n], earlier.scale)
            and np.array_equal(self.shift[:n], earlier.shift)
            and self._inner.identity().startswith(earlier._inner.identity())
            and (self.vectors is None or self.vectors.equals(earlier.vectors))
        )

    def names(self, columns: Iterable[int]) -> list[str]:
        ids = np.fromiter(columns, np.int64)
        if ids.size and not 0 <= ids.min() <= ids.max() < self.n_dense + self.n_sparse:
            raise IndexError(f"there are {self.n_dense + self.n_sparse} columns")
        if self.vectors is None:
            return self._inner.names(ids)
        own, first = self.vectors.names(), self._inner.n_dense
        is_own = (ids >= first) & (ids < self.n_dense)
        others = iter(self._inner.names(np.where(ids < first, ids, ids - len(own))[~is_own]))
        return [
            own[i - first] if mine else next(others) for i, mine in zip(ids, is_own, strict=True)
        ]

    def fit_transform(
        self,
        X: Any,
        lengths: Any = None,
        n_jobs: int = 1,
        *,
        first: int = 0,
        tally: Tally | None = None,
        function: Function | None = None,
    ) -> tuple[Rows, NDArray[np.int64]]:
        """Rows, and where each sequence starts. New sparse features go after the known ones.

        On failure the encoder is as it was. Along a stream, ``first`` numbers the batch's first
        sequence in errors, and ``tally`` carries the counts for ``min_count`` between batches.
        ``function`` is the tagger's ``encoder``; None keeps any that was given before.
        """
        joined = self._join(X, lengths, first)
        if joined.kind is None:
            return self._no_rows(), joined.offsets
        inner = self._inner if self.kind else self._new_inner(joined.kind)
        vectors: EncodedWords | None
        block: NDArray[np.float32] | None
        if self.kind is None and function is not None:
            check_function(function)
            vectors, block = EncodedWords.fit(function, joined, self._word_column(joined))
        else:
            vectors = self.vectors_with(function)
            block = vectors.transform(joined, self._word_column(joined)) if vectors else None
        if isinstance(inner, MatrixEncoder):
            rows = inner.fit_transform(joined.items, joined.place)
        else:
            rows = inner.fit_transform(joined, n_jobs, self.min_count, tally)
            self.tokenizer = self.tokenizer.updated(joined.items, joined.offsets)
        self.kind, self._inner, self.vectors = joined.kind, inner, vectors
        return _with_block(rows, block), joined.offsets

    def transform(
        self,
        X: Any,
        lengths: Any = None,
        n_jobs: int = 1,
        *,
        first: int = 0,
        function: Function | None = None,
    ) -> tuple[Rows, NDArray[np.int64]]:
        """The same, with unseen features ignored. Several threads may call it at once."""
        joined = self._join(X, lengths, first)
        if joined.kind is None:
            return self._no_rows(), joined.offsets
        if self.kind is None:
            raise ValueError("The model has not seen a single item. Fit it first.")
        vectors = self.vectors_with(function)
        if isinstance(self._inner, MatrixEncoder):
            return self._inner.transform(joined.items, joined.place), joined.offsets
        rows = self._inner.transform(joined, n_jobs)
        block = vectors.transform(joined, self._word_column(joined)) if vectors else None
        return _with_block(rows, block), joined.offsets

    def columns_named(self, names: list[str], grow: bool = False) -> NDArray[np.int64]:
        """The sparse column of each feature that is only a name, or -1 if there is none.

        With ``grow`` those that are missing are added, whatever ``min_count`` is.
        """
        if not isinstance(self._inner, NamedEncoder):
            raise ValueError("Only a model of words or named features has columns with names.")
        return self._inner.ids_of(names, grow)

    def plain_names(self) -> tuple[Dictionary, Templates | None] | None:
        """See `NamedEncoder.plain_names`. The ``vectors``, if any, come beside those features."""
        if not isinstance(self._inner, NamedEncoder):
            return None
        return self._inner.plain_names()

    def vectors_with(self, function: Function | None) -> EncodedWords | None:
        """The fitted ``vectors``, from ``function`` if it is given. It must be the same encoder."""
        if function is None:
            return self.vectors
        check_function(function)
        if self.vectors is None:
            raise ValueError(
                "The features were made without an encoder, and cannot gain one. Set encoder=None, "
                "or start again with it: fit anew, or encode the corpus anew."
            )
        return self.vectors.using(function)

    def rescale(self, pieces: Iterable[Rows], n_pieces: int) -> Callable[[Rows], Rows] | None:
        """Fit the scaling anew to all the rows that this encoder gave, if it does not suit them.

        Returns what brings such rows up to date.
        """
        inner, is_dense = self._inner, self.kind == "matrix" and self.n_dense > 0
        old, new = inner.scaling, revised(inner.scaling, pieces, n_pieces, is_dense)
        if new is None:
            return None
        inner.scaling = new
        return lambda rows: converted(rows, old, new, is_dense)

    def copy(self) -> "Encoder":
        other = copy(self)
        other._inner = self._inner.copy()
        return other

    def subset(self, sparse_ids: Any) -> "Encoder":
        """An encoder with only these sparse features (increasing ids), numbered anew."""
        other = copy(self)
        other._inner = self._inner.subset(sparse_ids)
        return other

    def _join(self, X: Any, lengths: Any, first: int) -> JoinedItems:
        if isinstance(X, Iterator) or (getattr(X, "ndim", 0) == 1 and X.dtype == object):
            X = list(X)
        if lengths is None and isinstance(X, layout.Page):
            raise ValueError("X is one Page, and not a list of them. Write [page].")
        given = documents.first_of(X)
        if self.reads_layout and given is not None and not isinstance(given, layout.Page):
            raise ValueError(
                f"The model reads the layout of pages, but sequence {first} has no boxes. Give a "
                "pslearn.layout.Page for each sequence."
            )
        # Texts may follow lists of words, as weak examples follow the checked ones.
        has_texts = self.strings and given is not None
        if lengths is None and (has_texts or isinstance(given, layout.Page)):
            X = documents.as_items(X, self.strings, self.reads_layout)
        joined = (
            join_frames(X, lengths, first) if self.kind in (None, "matrix", "columns") else None
        )
        if joined and (names := self.columns):
            # Templates read the columns that they name, or else the columns in their order.
            table = joined.items[names] if set(names) <= set(joined.items.columns) else joined.items
            joined = join(table, np.diff(joined.offsets), True, first)
        joined = joined or join(X, lengths, self._templates is not None, first)
        if joined.kind is None:
            return joined
        expected = "columns" if self._templates else self.kind or joined.kind
        if joined.kind != expected:
            why = "was fitted on" if self.kind else "expects"
            raise ValueError(
                f"X holds {KINDS[joined.kind]} (see {joined.place(0)}), but the model {why} "
                f"{KINDS[expected]}. X is a list of sequences, and each is a list of such items."
            )
        if joined.kind == "words":
            warn_of_sentences(joined.items, joined.offsets)
        return joined

    def _word_column(self, joined: JoinedItems) -> int | None:
        """Which of an item's strings the encoder reads. None gives it the whole item."""
        if joined.kind == "matrix":
            raise ValueError(
                "An encoder turns words into vectors, but X already holds rows of numbers. Give "
                "lists of words, or set encoder=None."
            )
        if (columns := self.columns) is None:
            return None
        return columns.index("word") if "word" in columns else 0

    def _new_inner(self, kind: str) -> MatrixEncoder | NamedEncoder:
        if kind == "matrix":
            return MatrixEncoder()
        return NamedEncoder(_builtin() if kind == "words" else self._templates, self.hash_size)

    def _no_rows(self) -> Rows:
        dense = np.empty((0, self.n_dense), np.float32)
        return Rows(np.zeros(1, np.int64), np.empty(0, np.int32), None, dense, self.n_sparse)

    def _state(self) -> dict[str, Any]:
        state = {**self.settings, "kind": self.kind, "features": self._inner._state()}
        state |= {"strings": self.strings} if self.strings else {}
        state["tokenizer"] = self.tokenizer.state()
        return state if self.vectors is None else state | {"vectors": self.vectors._state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Encoder":
        encoder = cls(state["templates"], state["min_count"], state["hash_size"])
        encoder.kind = kind = state["kind"]
        if kind in (None, "matrix"):
            encoder._inner = MatrixEncoder._from_state(state["features"])
        elif kind in KINDS:
            encoder._inner = inner = NamedEncoder._from_state(state["features"], encoder.hash_size)
            require((inner.templates is None) == (kind == "features"), "the templates")
        else:
            raise ValueError(f"{kind!r} is no kind of input")
        require(kind is None or (encoder._templates is None) != (kind == "columns"), "the input")
        encoder.strings = state.get("strings")
        require(encoder.strings in (None, *documents.CUTS), "the cutting of strings")
        if "tokenizer" in state:
            encoder.tokenizer = Tokenizer.from_state(state["tokenizer"])
        if "vectors" in state:
            require(kind not in (None, "matrix"), "the encoder")
            encoder.vectors = EncodedWords._from_state(state["vectors"])
        return encoder


def _with_block(rows: Rows, block: NDArray[np.float32] | None) -> Rows:
    if block is None:
        return rows
    return replace(rows, dense=np.hstack([rows.dense, block]) if rows.n_dense else block)


def _count(name: str, value: Any, limit: int) -> int:
    if not is_a(Integral, value) or not 1 <= int(value) <= limit:
        raise ValueError(f"{name} must be an integer from 1 to {limit:,}, got {value!r}.")
    return int(value)
