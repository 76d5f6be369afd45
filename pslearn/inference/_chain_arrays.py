"""The best labellings and the marginals of stacked chains."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._core import arrays, nbest
from pslearn._core.chain import ChainOracle
from pslearn._core.oracle import padded_width
from pslearn._core.passes import Batch, NoPathError
from pslearn._losses import Formula, evaluators
from pslearn.inference._array_checks import (
    bad_score,
    check_losses,
    check_scores,
    first,
    laid_out,
    numbers,
    positive,
    working_type,
)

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
        sequence = np.searchsorted(self.offsets, item, side="right") - 1
        return f"sequence {sequence}, position {item - self.offsets[sequence]}"

    def argmax(self) -> NDArray[np.int32]:
        with self._explained():
            return arrays.decode(self.oracle, Batch(self.offsets), self.unary, self.pairwise)

    def marginals(self, temperature: float) -> tuple[NDArray, NDArray[np.float64]]:
        """The marginals, and each sequence's log Z."""
        tau, batch = positive("temperature", temperature), Batch(self.offsets)
        with self._explained():
            found, values = arrays.marginalize(self.oracle, batch, self.unary, self.pairwise, tau)
        return found, values / tau

    def nbest(self, n: int) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        offsets, n_sequences = self.offsets, len(self.offsets) - 1
        nbest.check_size(n, max(len(self.unary), n_sequences))
        labels, scores = np.empty((n, len(self.unary)), np.int32), np.empty((n_sequences, n))
        batch, n_items = Batch(offsets), max(_CHUNK_ENTRIES // self.oracle.stride, 1)
        firsts = np.flatnonzero(np.diff(offsets[:-1] // n_items, prepend=-1))
        with self._explained():
            for begin, stop in itertools.pairwise([*firsts, n_sequences]):
                items, examples = (
                    slice(offsets[begin], offsets[stop]),
                    np.arange(begin, stop, dtype=np.int64),
                )
                table = arrays.pad(self.unary[items])
                found = nbest.nbest(self.oracle, batch, examples, table, self.pairwise, n)
                labels[:, items], scores[begin:stop] = found
        return labels, scores

    def evaluate(
        self, loss: Formula, codes: NDArray[np.int32], weights: NDArray[np.float64] | None
    ) -> tuple[NDArray[np.float64], list[NDArray]]:
        """Each sequence's loss, and the weighted gradients for unary, transitions, start, end."""
        (evaluator,), batch = evaluators(loss, [self.oracle]), Batch(self.offsets, codes, weights)
        residual = np.zeros(self.unary.shape, self.unary.dtype)
        evidence = None if loss.minus is None else loss.minus.table
        with self._explained(None if evidence is None else (evidence, codes)):
            values, padded = arrays.evaluate(evaluator, batch, self.unary, self.pairwise, residual)
        check_losses(values, "sequence")
        rows = padded[:, : self.oracle.n_states].astype(self.unary.dtype)
        return values, [residual, rows[:-2], rows[-2], rows[-1]]

    @contextmanager
    def _explained(self, evidence: tuple[NDArray, NDArray] | None = None) -> Iterator[None]:
        """Look for the cause of a kernel's refusal. ``evidence`` is a table and its codes."""
        try:
            yield
        except NoPathError as error:
            raise ValueError(self._no_path(error.example, evidence)) from None
        except ValueError:
            if (at := first(~(self.unary < np.inf))) is None:
                raise
            place = f"the score of label {at[1]} at {self.place(at[0])}"
            raise bad_score(place, self.unary[at]) from None

    def _no_path(self, sequence: int, evidence: tuple[NDArray, NDArray] | None) -> str:
        items = slice(*self.offsets[sequence : sequence + 2])
        allowed = np.isfinite(self.unary[items])
        if (t := self._dead_end(allowed)) is not None:
            return (
                f"no allowed path reaches {self.place(items.start + t)}: a score of -inf blocks "
                "every one. Allow more labels or transitions"
            )
        if evidence is not None:
            table, codes = evidence
            if (t := self._dead_end(allowed & np.isfinite(table)[codes[items]])) is not None:
                return (
                    f"no allowed path fits the labels up to {self.place(items.start + t)}: they "
                    "need a score that is -inf. Mend the labels, or forbid only when decoding"
                )
        return f"the scores of sequence {sequence} overflow; scale them down"

    def _dead_end(self, allowed: NDArray[np.bool_]) -> int | None:
        """The first item that no path of allowed labels and finite pairwise scores reaches."""
        steps = np.isfinite(self.pairwise[:, : self.oracle.n_states])
        reached = steps[-2]
        for t, row in enumerate(allowed):
            here = reached & row
            if not here.any():
                return t
            reached = here @ steps[:-2]
        return None if (here & steps[-1]).any() else t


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
    table = np.zeros((k + 2, padded_width(k)), unary.dtype)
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
