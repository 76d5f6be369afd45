"""The best labellings and the marginals of stacked chains."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._automata import FREE, Constraints, Language
from pslearn._common import warn
from pslearn._core import arrays, nbest
from pslearn._core.automaton import AutomatonEvaluator, AutomatonOracle
from pslearn._core.chain import ChainOracle
from pslearn._core.evaluator import Evaluator
from pslearn._core.oracle import padded_width
from pslearn._core.passes import Batch, NoPathError
from pslearn._data import Tables
from pslearn._losses import Formula, evaluators, widened
from pslearn.annotation import Constraint, Layout, has_constraints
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
from pslearn.inference._objective import Codes, Objective

_CHUNK_ENTRIES = 1 << 16  # scores padded at a time for n-best


class Automata(NamedTuple):
    """A grammar, which restricts every term, and what labels say of whole sequences."""

    allowed: Constraints | None = None
    given: Constraints | None = None

    @classmethod
    def for_training(
        cls,
        language: Language | None,
        offsets: NDArray[np.int64],
        codes: Codes,
        tables: Tables,
        given: Constraints | None,
    ) -> "Automata":
        if language is None or (grammar := language.constraints(offsets)) is None:
            return cls(None, given)
        language.transition_mask(tables.cost.shape[1])  # refuses decisions that are no labels
        allowed, given, broken = grammar.reconciled(given, offsets, codes, tables.evidence)
        if len(broken):
            warn("The labels of some sequences break the grammar, so their loss goes without it.")
        return cls(allowed, given)


_language = lru_cache(16)(Language.of)


def language_of(grammar: str | None, labels: Sequence[Any]) -> Language | None:
    """Of a grammar over a range or tuple of labels. A training loop compiles it once."""
    compiled = _language if isinstance(grammar, str) else Language.of
    return None if grammar is None else compiled(labels, None, grammar)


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
        self.restricted_by = ""

    def restricted(self, language: Language | None, pinned: Any = None) -> Self:
        """Allow only the labellings that are in the language, and agree with the pins."""
        k, lengths, allowed = self.unary.shape[1], np.diff(self.offsets), None
        if language is not None:
            language.check_lengths(lengths)
            self.pairwise[:, :k] += language.transition_mask(k)
            allowed = None if language.is_local else language.constraints(self.offsets)
        if pinned is not None:
            codes, tables, given = self.encoded(Objective(k, "likelihood"), pinned)
            self.unary = self.unary + tables.evidence.astype(self.unary.dtype)[codes]
            if given is not None:
                allowed = given.intersect(allowed, self.offsets) if allowed else given
        if allowed is not None:
            self.oracle = AutomatonOracle(k, self.unary.dtype, allowed.trellis(Batch(self.offsets)))
            self.restricted_by = "the grammar or the pinned labels"
        return self

    def encoded(
        self, objective: Objective, labels: Any
    ) -> tuple[Codes, Tables, Constraints | None]:
        """Labels in any form that `chain_loss` takes."""
        n_items, lengths = len(self.unary), np.diff(self.offsets)
        labels = [labels] if isinstance(labels, Constraint) else labels
        if has_constraints(labels):
            return objective.encode_sequences(labels, lengths)
        if hasattr(labels, "__array__") and np.ndim(labels) in (1, 2) and len(labels) == n_items:
            labels = np.asanyarray(labels)
        if not isinstance(labels, np.ndarray) or labels.dtype == object:
            labels = Layout(lengths, "sequence").flatten(labels)
        elif labels.ndim not in (1, 2) or len(labels) != n_items:
            raise ValueError(
                f"labels has shape {labels.shape}; give an entry or a row for each of the "
                f"{n_items} rows of unary"
            )
        return *objective.encode(labels, self.place), None

    def with_expected_costs(
        self, codes: Codes, tables: Tables, automata: Automata
    ) -> tuple[Codes, Tables]:
        """Each constrained part gets the cost that these scores expect, given the labels."""
        if automata.given is None:
            return codes, tables
        k, batch = self.unary.shape[1], Batch(self.offsets)
        oracle = AutomatonOracle(k, self.unary.dtype, automata.given.trellis(batch))
        unary = self.unary + widened(tables.evidence, k).astype(self.unary.dtype)[codes]
        with self._explained((widened(tables.evidence, k), codes), "the labels"):
            found = arrays.marginalize(oracle, batch, unary, self.pairwise, 1.0)[0]
        parts = np.flatnonzero(automata.given.switches != FREE)
        own = tables.take(np.append(0, codes[parts]))
        own.virtual[1:] = found[parts, : own.virtual.shape[1]]
        codes = codes.copy()
        codes[parts] = len(tables.cost) + np.arange(len(parts))
        return codes, Tables.stacked([tables, own.with_task_cost(tables.task_cost)])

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
                items = slice(offsets[begin], offsets[stop])
                examples = np.arange(begin, stop, dtype=np.int64)
                table = arrays.pad(self.unary[items])
                found = nbest.nbest(self.oracle, batch, examples, table, self.pairwise, n)
                labels[:, items], scores[begin:stop] = found
        return labels, scores

    def evaluate(
        self,
        loss: Formula,
        codes: Codes,
        weights: NDArray[np.float64] | None,
        automata: Automata | None = None,
    ) -> tuple[NDArray[np.float64], list[NDArray]]:
        """Each sequence's loss, and the weighted gradients for unary, transitions, start, end."""
        batch = Batch(self.offsets, codes, weights)
        allowed, given = (own.trellis(batch) if own else None for own in automata or Automata())
        given = given if loss.minus is not None and loss.minus.is_evidence else None
        oracle = self.oracle
        if allowed or given:
            oracle = AutomatonOracle(oracle.n_states, self.unary.dtype, allowed, given)
        (evaluator,) = evaluators(loss, [oracle], AutomatonEvaluator if given else Evaluator)
        residual = np.zeros(self.unary.shape, self.unary.dtype)
        evidence = None if loss.minus is None else loss.minus.table
        limit = "the labels or the grammar" if allowed or given else ""
        with self._explained(None if evidence is None else (evidence, codes), limit):
            values, padded = arrays.evaluate(evaluator, batch, self.unary, self.pairwise, residual)
        check_losses(values, "sequence")
        rows = padded[:, : self.oracle.n_states].astype(self.unary.dtype)
        return values, [residual, rows[:-2], rows[-2], rows[-1]]

    @contextmanager
    def _explained(
        self, evidence: tuple[NDArray, NDArray] | None = None, limit: str = ""
    ) -> Iterator[None]:
        """Look for the cause of a kernel's refusal. ``evidence`` is a table and its codes."""
        try:
            yield
        except NoPathError as error:
            raise ValueError(self._no_path(error.example, evidence, limit)) from None
        except ValueError:
            if (at := first(~(self.unary < np.inf))) is None:
                raise
            place = f"the score of label {at[1]} at {self.place(at[0])}"
            raise bad_score(place, self.unary[at]) from None

    def _no_path(self, sequence: int, evidence: tuple[NDArray, NDArray] | None, limit: str) -> str:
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
        if limit := limit or self.restricted_by:
            return f"no labelling of sequence {sequence} with a finite score agrees with {limit}"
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
    grammar: str | None = None,
    pinned: Any = None,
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
    grammar : str, optional
        A regular expression over the labels' indices, such as ``"0+ (1{3,} 0+)*"``, which each
        labelling must match.
    pinned : optional
        Labels that it must agree with, in the forms of `chain_loss`. An `Order` for each sequence
        gives its forced alignment.

    Returns
    -------
    (N,) int32 array

    Examples
    --------
    >>> from pslearn.inference import viterbi
    >>> unary = [[2, 0], [0, 1], [2, 0], [0, 1]]
    >>> viterbi(unary, [[1, 0], [0, 1]], lengths=[3, 1]).tolist()
    [0, 0, 0, 1]
    >>> viterbi(unary, [[1, 0], [0, 1]], grammar="0+ 1{3,}").tolist()
    [0, 1, 1, 1]
    """
    chains = Chains(unary, transitions, lengths, start, end)
    return chains.restricted(language_of(grammar, range(chains.unary.shape[1])), pinned).argmax()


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
    grammar: str | None = ...,
    pinned: Any = ...,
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
    grammar: str | None = ...,
    pinned: Any = ...,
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
    grammar: str | None = None,
    pinned: Any = None,
    temperature: float = 1.0,
    return_log_z: bool = False,
) -> NDArray | tuple[NDArray, NDArray[np.float64]]:
    """Compute each item's label probabilities, by the forward-backward algorithm.

    Parameters
    ----------
    unary, transitions, lengths, start, end, grammar, pinned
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
    chains = Chains(unary, transitions, lengths, start, end)
    chains.restricted(language_of(grammar, range(chains.unary.shape[1])), pinned)
    found = chains.marginals(temperature)
    return found if return_log_z else found[0]
