"""The best labellings and the marginals of stacked chains."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._core import arrays, nbest
from pslearn._core.chain import ChainOracle
from pslearn._core.evaluator import Evaluator
from pslearn._core.passes import Batch, NoPathError
from pslearn.inference._checks import (
    bad_score,
    check_scores,
    first,
    laid_out,
    numbers,
    positive,
    working_type,
)

T = TypeVar("T")

_CHUNK_ENTRIES = 1 << 16  # scores padded at a time for n-best


class Chains:
    """Stacked chains whose shapes are checked. The kernels check the values of ``unary``."""

    def __init__(
        self,
        unary: ArrayLike,
        transitions: ArrayLike,
        lengths: ArrayLike | None,
        start: ArrayLike | None,
        end: ArrayLike | None,
    ) -> None:
        scores = numbers("unary", unary)
        if scores.ndim != 2 or scores.shape[1] == 0:
            raise ValueError(
                f"unary has shape {scores.shape}; give (items, labels) with at least one label. "
                "Stack the sequences of a batch, and pass their lengths"
            )
        self.unary = laid_out(scores, working_type(scores))
        self.offsets = _offsets(lengths, len(scores))
        self.pairwise = _pairwise(transitions, start, end, self.unary)
        self.oracle = ChainOracle(scores.shape[1], self.unary.dtype)

    def place(self, item: int) -> str:
        sequence = self.sequence_of(item)
        return f"sequence {sequence}, position {item - self.offsets[sequence]}"

    def sequence_of(self, item: int) -> int:
        return int(np.searchsorted(self.offsets, item, side="right")) - 1

    def argmax(self) -> NDArray[np.int32]:
        return self._run(arrays.decode, self.oracle, Batch(self.offsets), self.unary, self.pairwise)

    def marginals(self, temperature: float) -> tuple[NDArray, NDArray[np.float64]]:
        """The marginals, and each sequence's log Z."""
        tau, batch = positive("temperature", temperature), Batch(self.offsets)
        found, values = self._run(
            arrays.marginalize, self.oracle, batch, self.unary, self.pairwise, tau
        )
        return found, values / tau

    def nbest(self, n: int) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        offsets, n_sequences = self.offsets, len(self.offsets) - 1
        nbest.check_size(n, max(len(self.unary), n_sequences))
        labels, scores = np.empty((n, len(self.unary)), np.int32), np.empty((n_sequences, n))
        batch, n_items = Batch(offsets), max(_CHUNK_ENTRIES // self.oracle.stride, 1)

        def fill(examples: NDArray[np.int64]) -> None:
            items = slice(offsets[examples[0]], offsets[examples[-1] + 1])
            table = arrays.pad(self.unary[items])
            found = nbest.nbest(self.oracle, batch, examples, table, self.pairwise, n)
            labels[:, items], scores[examples] = found

        if n_sequences:
            cuts = np.flatnonzero(np.diff(offsets[:-1] // n_items)) + 1
            for examples in np.split(np.arange(n_sequences, dtype=np.int64), cuts):
                self._run(fill, examples)
        return labels, scores

    def evaluate(
        self, evaluator: Evaluator, codes: NDArray[np.int32], weights: NDArray[np.float64] | None
    ) -> tuple[NDArray[np.float64], list[NDArray]]:
        """Each sequence's loss, and the gradients for unary, transitions, start and end."""
        residual, batch = (
            np.zeros(self.unary.shape, self.unary.dtype),
            Batch(self.offsets, codes, weights),
        )
        values, padded = self._run(
            arrays.evaluate, evaluator, batch, self.unary, self.pairwise, residual
        )
        rows = padded[:, : self.oracle.n_states].astype(self.unary.dtype)
        return values, [residual, rows[:-2], rows[-2], rows[-1]]

    def _run(self, kernel: Callable[..., T], *arguments: Any) -> T:
        try:
            return kernel(*arguments)
        except NoPathError as error:
            raise self._no_path(error.example) from None
        except ValueError:
            if (at := first(~(self.unary < np.inf))) is None:
                raise
            place = f"the score of label {at[1]} at {self.place(at[0])}"
            raise bad_score(place, self.unary[at]) from None

    def _no_path(self, sequence: int) -> ValueError:
        begin, stop = self.offsets[sequence : sequence + 2]
        scores, k = self.unary[begin:stop], self.oracle.n_states
        allowed = np.isfinite(self.pairwise[:, :k])
        reached = allowed[k]
        for t, row in enumerate(np.isfinite(scores)):
            reached = reached & row & (allowed[k + 1] if t == len(scores) - 1 else True)
            if not reached.any():
                return ValueError(
                    f"no allowed path reaches {self.place(begin + t)}: a score of -inf blocks "
                    "every one. Allow more labels or transitions"
                )
            reached = allowed[:k][reached].any(axis=0)
        try:
            whole = Batch(np.array([0, len(scores)], np.int64))
            arrays.decode(self.oracle, whole, scores, self.pairwise)
        except NoPathError:
            return ValueError(f"the scores of sequence {sequence} overflow; scale them down")
        return ValueError(
            f"no allowed path of sequence {sequence} fits its labels: a score of -inf forbids a "
            "label or transition that they need. Mend the labels, or forbid only when decoding"
        )


def _offsets(lengths: ArrayLike | None, n_items: int) -> NDArray[np.int64]:
    if lengths is None:
        return np.array([0, n_items], np.int64)
    counts = numbers("lengths", lengths)
    if counts.ndim != 1 or (counts.size and counts.dtype.kind not in "iu"):
        raise ValueError(
            f"lengths has shape {counts.shape} and type {counts.dtype}; give one whole number "
            "per sequence"
        )
    offsets = np.zeros(len(counts) + 1, np.int64)
    offsets[1:] = counts
    # Seen as unsigned, a negative length is too large. This also keeps the sum from wrapping.
    if offsets.view(np.uint64).max() > n_items:
        at = int(np.argmax(offsets[1:].view(np.uint64) > n_items))
        raise ValueError(
            f"lengths[{at}] is {counts[at]}; a length is from 0 to the {n_items} rows of unary"
        )
    if offsets.cumsum(out=offsets)[-1] != n_items:
        raise ValueError(f"lengths add up to {offsets[-1]}, but unary has {n_items} rows")
    return offsets


def _pairwise(
    transitions: ArrayLike, start: ArrayLike | None, end: ArrayLike | None, unary: NDArray
) -> NDArray:
    """The padded rows of a ChainOracle."""
    k = unary.shape[1]
    parts: dict[str, tuple[Any, NDArray]] = {}
    for name, given, rows, shape in (
        ("transitions", transitions, slice(k), (k, k)),
        ("start", start, k, (k,)),
        ("end", end, k + 1, (k,)),
    ):
        if given is not None or name == "transitions":
            array = numbers(name, given)
            if array.shape != shape:
                raise ValueError(f"{name} has shape {array.shape}, but {k} labels need {shape}")
            parts[name] = rows, laid_out(array, unary.dtype)
    table = np.zeros((k + 2, -(-k // 8) * 8), unary.dtype)
    for rows, array in parts.values():
        table[rows, :k] = array
    if not table.max() < np.inf:
        for name, (_, array) in parts.items():
            check_scores(name, array)
    return table


def viterbi(
    unary: ArrayLike,
    transitions: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    start: ArrayLike | None = None,
    end: ArrayLike | None = None,
) -> NDArray[np.int32]:
    """Find the best labelling of each sequence. Ties go to the lowest label.

    Parameters
    ----------
    unary : (N, K) array
        The score of each label at each item, with the sequences stacked. Any score may be
        ``-inf``, which forbids it. float32 and float16 scores are solved in float32, and all others
        in float64. A C-contiguous float32 or float64 array is not copied.
    transitions : (K, K) array
        ``transitions[a, b]`` scores label ``a`` followed by ``b``.
    lengths : (B,) int array, optional
        The sequences' lengths, which add up to N. By default there is one sequence.
    start, end : (K,) arrays, optional
        Scores for the first and for the last label of each sequence.

    Returns
    -------
    (N,) int32 array

    Examples
    --------
    >>> from pslearn.inference import viterbi
    >>> unary = [[2, 0], [0, 1], [2, 0], [0, 1]]
    >>> viterbi(unary, [[1, 0], [0, 1]], lengths=[3, 1]).tolist()
    [0, 0, 0, 1]
    """
    return Chains(unary, transitions, lengths, start, end).argmax()


def chain_nbest(
    unary: ArrayLike,
    transitions: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    n: int,
    start: ArrayLike | None = None,
    end: ArrayLike | None = None,
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Find the ``n`` best labellings of each sequence, best first.

    Parameters
    ----------
    unary, transitions, lengths, start, end
        As in `viterbi`.
    n : int
        At most 100,000, and ``n`` x N is at most 2**29.

    Returns
    -------
    labels : (n, N) int32 array
        Row r stacks each sequence's path of rank r. Where a sequence has fewer allowed paths, the
        rest hold -1.
    scores : (B, n) array
        The paths' scores; ``-inf`` where there is no path.

    Examples
    --------
    >>> from pslearn.inference import chain_nbest
    >>> labels, scores = chain_nbest([[2, 0], [0, 0.5]], [[1, 0], [0, 1]], n=2)
    >>> labels.tolist(), scores.tolist()
    ([[0, 0], [0, 1]], [[3.0, 2.5]])
    """
    return Chains(unary, transitions, lengths, start, end).nbest(n)


@overload
def chain_marginals(
    unary: ArrayLike,
    transitions: ArrayLike,
    lengths: ArrayLike | None = ...,
    *,
    start: ArrayLike | None = ...,
    end: ArrayLike | None = ...,
    temperature: float = ...,
    return_log_z: Literal[False] = ...,
) -> NDArray: ...
@overload
def chain_marginals(
    unary: ArrayLike,
    transitions: ArrayLike,
    lengths: ArrayLike | None = ...,
    *,
    start: ArrayLike | None = ...,
    end: ArrayLike | None = ...,
    temperature: float = ...,
    return_log_z: Literal[True],
) -> tuple[NDArray, NDArray[np.float64]]: ...
def chain_marginals(
    unary: ArrayLike,
    transitions: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    start: ArrayLike | None = None,
    end: ArrayLike | None = None,
    temperature: float = 1.0,
    return_log_z: bool = False,
) -> NDArray | tuple[NDArray, NDArray[np.float64]]:
    """Compute each item's label probabilities, by the forward-backward algorithm.

    Parameters
    ----------
    unary, transitions, lengths, start, end
        As in `viterbi`.
    temperature : float
        A labelling's probability is ``exp(score / temperature) / Z``.
    return_log_z : bool
        Also return each sequence's log Z.

    Returns
    -------
    marginals : (N, K) array
    log_z : (B,) array

    Examples
    --------
    >>> from pslearn.inference import chain_marginals
    >>> chain_marginals([[0, 2], [0, 0]], [[1, 0], [0, 1]]).round(2).tolist()
    [[0.12, 0.88], [0.32, 0.68]]
    """
    found = Chains(unary, transitions, lengths, start, end).marginals(temperature)
    return found if return_log_z else found[0]
