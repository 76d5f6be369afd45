"""Labels for a sequence that is still arriving."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._automata import Constraints, Language
from pslearn._common import is_a
from pslearn._core import passes
from pslearn._core.automaton import AutomatonOracle
from pslearn._core.oracle import Oracle
from pslearn._data import padded
from pslearn._model.fitted import Model, Query
from pslearn.structures import CompiledChain

_WIDE_REACH = 64  # items on either side that an encoder or a rule is shown
_CONTEXT = 128  # items with final labels whose scores still count; ten times that for durations
_PIN = 1e4  # the price of breaking a rule's pin, which may contradict a label that is final
_ONLY = np.zeros(1, np.int64)


class Stream:
    """What :meth:`SequenceTagger.stream` returns. It serves one sequence, and one thread.

    Attributes
    ----------
    delay : int
    """

    def __init__(
        self, model: Model, language: Language, query_of: Callable[[Any], Query], delay: int
    ) -> None:
        if not is_a(Integral, delay) or delay < 0:
            raise ValueError(f"delay must be a number of items, 0 or more, got {delay!r}")
        self.delay = int(delay)
        self._model, self._language, self._query_of = model, language, query_of
        self._reach = model.encoder.reach
        if model.encoder.vectors is not None or model.extras.rules is not None:
            self._reach = _WIDE_REACH
        self._recent: list[Any] = []  # the items that later ones have in their context
        self._pending: list[NDArray] = []  # the scores of the items with no label yet
        self._n_pending = self._n_final = 0
        self._context: list[NDArray] = []  # the scores of the last items that have one
        self._last: int | None = None  # the last final label
        self._state = 0  # of the grammar, before that label
        self._finished = False
        self._oracle = lru_cache(64)(self._new_oracle)

    def push(self, items: Any) -> list[Any]:
        """Add items, in the form of one sequence of X. Returns the labels that are now final.

        If it raises, the stream is as it was.
        """
        self._check_open()
        if getattr(items, "ndim", 0) == 1 and self._model.encoder.n_dense > 1 and not self._reach:
            items = items.to_frame().T if hasattr(items, "to_frame") else items[None]
        if isinstance(items, str):
            raise ValueError(f"push takes a list of items. For one word, write [{items!r:.60}].")
        window = [*self._recent, *items] if self._reach else items
        scores = self._scores(window)
        n_new = len(scores) - len(self._recent)
        # The newest items were scored without what follows them.
        n_stale = min(self._reach, self._n_pending)
        fresh, n_pending = scores[len(self._recent) - n_stale :], self._n_pending + n_new
        labels: list[int] = []
        if n_pending > self.delay:
            table = np.concatenate([*self._pending, fresh])
            table = np.delete(table, slice(self._n_pending - n_stale, self._n_pending), axis=0)
            labels = self._decode(table, ended=False)[: n_pending - self.delay]
            self._pending = [table[len(labels) :]]
            self._commit(labels, table[: len(labels)])
        else:
            self._drop(n_stale)
            self._pending += [fresh] * bool(len(fresh))
        self._n_pending = n_pending - len(labels)
        self._recent = window[-2 * self._reach :] if self._reach else []
        return self._model.values(np.array(labels, np.intp))

    def finish(self) -> list[Any]:
        """End the sequence, and return the labels that are left.

        It raises a ValueError if the grammar or the scheme needs more items. The stream then stays
        open for them.
        """
        self._check_open()
        labels = []
        if self._n_pending or self._n_final:
            labels = self._decode(np.concatenate(self._pending), ended=True)
        else:
            self._language.check_lengths(np.zeros(1, np.int64))
        self._finished, self._pending = True, []
        return self._model.values(np.array(labels, np.intp))

    def _check_open(self) -> None:
        if self._finished:
            raise ValueError("This stream has finished. Call stream for a new one.")

    def _scores(self, items: Any) -> NDArray[np.float32]:
        model, query = self._model, self._query_of([items])
        if model.rule in ("additive", "projection"):
            return np.maximum(model.gains(query), -_PIN).astype(np.float32)
        scores = model.scores(query)
        if (pins := model.pin_table(query)) is not None:
            scores = scores + np.maximum(pins, -_PIN).astype(np.float32)[query.data.codes]
        return scores

    def _drop(self, n_items: int) -> None:
        while n_items:
            last = self._pending.pop()
            self._pending += [last[:-n_items]] * (len(last) > n_items)
            n_items = max(n_items - len(last), 0)

    def _commit(self, labels: list[int], scores: NDArray) -> None:
        """The scores stay, and not the labels, unless a grammar must count them. Else a label that
        was given too soon would be kept for ever, since no one item outweighs a change."""
        automaton = self._language.automaton
        if automaton is None or self._language.is_local:
            n_kept = _CONTEXT * (10 if self._model.chain.n_length_rows else 1)
            self._context = [np.concatenate([*self._context, scores[-n_kept:]])[-n_kept:]]
        else:
            before = labels[:-1] if self._last is None else [self._last, *labels[:-1]]
            self._state = automaton.follow(before, self._state)
            self._context = [np.where(np.arange(scores.shape[1]) == labels[-1], 0, -np.inf)[None]]
        self._last, self._n_final = labels[-1], self._n_final + len(labels)

    def _decode(self, table: NDArray, ended: bool) -> list[int]:
        """The best labels that go on from the final ones."""
        # A path that can go on for ever is preferred, so that no later item is left without one.
        for ending in ["now"] if ended else ["never", "later"]:
            with suppress(passes.NoPathError):
                return self._best(table, ending).tolist()
        n_items = self._n_final + len(table)
        if ended:
            raise ValueError(
                f"The stream cannot end after {n_items} items: no labelling that keeps the "
                f"{self._n_final} final labels is complete under the grammar and the scheme. Push "
                "more items, or use a longer delay."
            )
        raise ValueError(
            f"The stream has {n_items} items, and no labelling of that length fits the grammar."
        )

    def _best(self, table: NDArray, ending: str) -> NDArray[np.int32]:
        model, first = self._model, sum(map(len, self._context))
        table = np.concatenate([*self._context, table])
        batch, is_scored = passes.Batch(np.array([0, len(table)])), model.rule == "argmax"
        where = self._state, self._n_final > first, ending
        if model.rule == "marginals":
            oracle, pairwise = self._oracle(*where, True)
            unary = padded(table, np.float32, -np.inf)
            found = np.empty_like(unary)
            passes.marginalize(oracle, batch, _ONLY, unary, pairwise, model.temperature, found)
            table = found[:, : model.n_classes] @ -model.task_cost
            if not self._language.is_local:
                table[:first] = self._context[0] if first else 0
        oracle, pairwise = self._oracle(*where, is_scored)
        unary, k = padded(table, np.float32, -np.inf), table.shape[1]
        if self._last is not None and len(table) > first:
            unary[first, np.isinf(pairwise[self._last])] = -np.inf
        elif self._last is not None and np.isinf(pairwise[k + 1, self._last]):
            raise passes.NoPathError(0)
        return passes.decode(oracle, batch, _ONLY, unary, pairwise)[first:]

    def _new_oracle(
        self, state: int, begun: bool, ending: str, scored: bool
    ) -> tuple[Oracle, NDArray[np.float32]]:
        """With the model's pairwise scores if ``scored``, and else with the mask alone."""
        model, automaton = self._model, self._language.automaton
        structure = model.chain if scored else CompiledChain(len(model.decisions))
        k = structure.n_states
        pairwise = np.zeros((structure.n_pairwise_rows, structure.stride), np.float32)
        if scored:
            pairwise[:] = model.compiled.split(model.weights)[0]
        pairwise[: k + 2, :k] += self._language.transition_mask(k)
        if begun:
            pairwise[k] = 0
        if ending != "now":
            pairwise[k + 1] = 0
        if automaton is not None and ending != "now":
            accepting = automaton.endless | (ending == "later")
            automaton = replace(automaton, accepting=accepting)
            pairwise[k + 1, :k] = np.where(automaton.neighbours[-1], 0, -np.inf)
        if automaton is None or self._language.is_local:
            return structure.oracle(None, np.float32), pairwise
        return AutomatonOracle(
            k, np.float32, Constraints.for_any_length(automaton, state)
        ), pairwise
