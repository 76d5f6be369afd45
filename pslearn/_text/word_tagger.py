"""A linear chain over words, tagged in one compiled pass.

Each call gives None where its input is unusual or wrong. The general path then reads or refuses it,
so that error messages live in one place.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._common import thread_map
from pslearn._core.chain import ChainOracle
from pslearn._core.features import Dictionary
from pslearn._core.oracle import Oracle, padded_width
from pslearn._core.tokens import Tokens
from pslearn._core.word_decoder import WordDecoder
from pslearn._text.raw_text import Decided
from pslearn._text.templates import Templates

Table = NDArray[np.float32]

# Sequences that a thread takes at a time. Fewer would not pay for starting it.
_SHARE = 1000


class UnusableWordError(ValueError):
    """From ``vector_rows``, which cannot say where the word is."""


class WordTagger:
    """The arguments are those of `WordDecoder`. States from ``n_classes`` on are no classes.

    Without ``new_oracles`` the search is the exact one of a plain chain.
    """

    def __init__(
        self,
        dictionary: Dictionary,
        templates: Templates,
        weights: Table,
        pairwise: Table,
        temperature: float,
        labels: list[Any],
        n_classes: int,
        new_oracles: Callable[[], tuple[Oracle, Oracle]] | None = None,
        vector_rows: Callable[[list[str]], Table] | None = None,
    ) -> None:
        self.labels, self.n_classes = labels, n_classes
        self._dictionary, self._templates, self._weights = dictionary, templates, weights
        self._pairwise, self._temperature = pairwise, temperature
        self._is_plain = new_oracles is None and vector_rows is None
        new_oracles = new_oracles or partial(_plain_oracles, len(labels))
        self._decoder = WordDecoder(
            dictionary, templates, weights, pairwise, new_oracles, temperature, labels, vector_rows
        )

    def predict(self, X: Any, n_threads: int) -> list[list[Any]] | None:
        return self._in_shares(self._decoder.tag, X, n_threads)

    def predict_marginals(self, X: Any, n_threads: int) -> list[NDArray[np.float64]] | None:
        def marginals_of(share: Any) -> list[NDArray[np.float64]] | None:
            tokens = self._decoder.tokens_of(share)
            everything = np.ones(self.n_classes, np.uint8)
            if tokens is None or (found := self.decide(tokens, everything)) is None:
                return None
            stacked = found[1][:, : self.n_classes].astype(np.float64)
            stacked /= stacked.sum(axis=1, keepdims=True)
            return [stacked[a:b] for a, b in pairwise(accumulate(map(len, share), initial=0))]

        return self._in_shares(marginals_of, X, n_threads)

    def decide(self, tokens: Tokens, wanted: NDArray[np.uint8] | None) -> Decided | None:
        """The best states; and the marginals of each sequence with a state that is ``wanted``."""
        if wanted is not None and len(self.labels) > self.n_classes:
            return None
        try:
            return self._decoder.decode(tokens, wanted)
        except UnusableWordError:
            return None

    @staticmethod
    def _in_shares(
        call: Callable[[Sequence[Any]], list[Any] | None], X: Any, n_threads: int
    ) -> list[Any] | None:
        if type(X) not in (list, tuple):
            return None
        try:
            if n_threads == 1 or len(X) <= _SHARE:
                return call(X)
            with thread_map(n_threads) as each:
                found = each(call, [X[at : at + _SHARE] for at in range(0, len(X), _SHARE)])
        except UnusableWordError:
            return None
        return None if None in found else list(chain.from_iterable(found))

    def index(self) -> dict[str, Any] | None:
        """With the model's weights, all that `from_index` needs. None if that would not do.

        It has the keys of the features that have a weight, so no name need be unpacked or hashed.
        """
        if not self._is_plain or len(self.labels) > self.n_classes:
            return None
        used = np.ones(len(self._weights), bool)
        state = {"templates": self._templates.lines, "temperature": self._temperature}
        if not self._dictionary.is_hashed:
            used[1:] = self._weights[1:].any(axis=1)
            state["keys"] = self._dictionary.keys(0)[used[1:]]
        pairwise = self._pairwise[:, : self.n_classes]
        return state | {"pairwise": pairwise, "n_rows": len(used), "used": np.packbits(used)}

    @classmethod
    def from_index(
        cls, index: dict[str, Any], rows_of: Callable[[NDArray[np.bool_]], Table], labels: list[Any]
    ) -> Self:
        """``rows_of`` gives marked rows of the model's weights, which start with the chain's."""
        k, used = len(labels), np.unpackbits(index["used"]).view(bool)[: index["n_rows"]]
        rows = rows_of(np.append(np.zeros(k + 2, bool), used))
        dictionary = Dictionary(0 if "keys" in index else len(rows) - 1)
        if "keys" in index:
            dictionary.load_keys(index["keys"])
        fits = rows.shape == (1 + len(dictionary), padded_width(k))
        if not (fits and 0 < index["temperature"] < np.inf):
            raise ValueError("the index of its words does not fit its weights")
        pairwise = np.zeros((k + 2, padded_width(k)), np.float32)
        pairwise[:, :k] = index["pairwise"].reshape(k + 2, k)
        templates = Templates(index["templates"])
        return cls(dictionary, templates, rows, pairwise, index["temperature"], labels, k)


def _plain_oracles(n_states: int) -> tuple[Oracle, Oracle]:
    oracle = ChainOracle(n_states, np.float32)
    return oracle, oracle
