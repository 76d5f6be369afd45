"""Resume a fit by running it again, with its finished passes read from a folder.

A fit is deterministic, and nearly all its time goes into passes over the data. So each pass is a
numbered step whose outcome is stored: a value and gradient, or the state after some epochs. No
solver needs to know, and none needs a state that can be saved. A step also stores a fingerprint of
what it began from; if the rerun arrives with anything else, the step is simply taken anew.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn import _storage
from pslearn._data import Packed, Subset, Tables
from pslearn._training.backend import Backend, Expired, Positions
from pslearn._training.batch_loss import BatchLoss
from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn.solvers import ElasticNet, Monitor, SGDState

KIND, VERSION = "checkpoint", 1
_INDEX = "checkpoint.index"
_RECIPE = 3  # counts the changes to a fit's passes; the first checkpoints do not state it


def fingerprint(*values: Any) -> str:
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            digest.update(f"{value.dtype.str}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            digest.update(f"{value.item() if isinstance(value, np.generic) else value!r};".encode())
    return digest.hexdigest()


class Journal:
    """The folder of one fit. Opening it puts ``rng`` in the state that the fit began with."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        problem: Problem,
        settings: Settings,
        seed: Any,
        rng: np.random.Generator,
        monitor: Monitor,
    ) -> None:
        if not isinstance(folder, str | os.PathLike) or Path(folder).is_file():
            raise ValueError(f"checkpoint must be the path of a folder, got {folder!r}.")
        self.folder, self.monitor = Path(folder), monitor
        self._n_steps = 0
        self._run: _Run | None = None
        seed = seed if isinstance(seed, int | np.integer) else type(rng.bit_generator).__name__
        fit = {
            "data": fingerprint(*problem.backend.fingerprint()),
            "parameters": fingerprint(*settings.identity(), seed),
        }
        index = self.folder / _INDEX
        if not index.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            if names := sorted(n for n in os.listdir(folder) if not n.startswith(".")):
                raise ValueError(
                    f"{os.fspath(folder)!r} holds {names[0]!r} and is no checkpoint. Give a new or "
                    "empty folder."
                )
            first = {**fit, "recipe": _RECIPE, "rng": rng.bit_generator.state}
            _storage.write(index, first, kind=KIND, version=VERSION)
        stored = _storage.read(index, kind=KIND, version=VERSION)
        self.is_older = stored.get("recipe") != _RECIPE
        self._data = fit["data"]
        rows = next(problem.batches(with_unlabelled=True)).data.rows
        if "recipe" not in stored and (rows.n_dense or rows.values is not None):
            del fit["data"]  # numbers were scaled in another way then
        for name, value in fit.items():
            if stored[name] != value:
                raise ValueError(
                    f"The checkpoint {os.fspath(folder)!r} is of a fit with other {name}. Call fit "
                    "as you did then, or give another folder."
                )
        rng.bit_generator.state = stored["rng"]
        for leftover in self.folder.glob(".*.step.*.part"):
            leftover.unlink()

    def attach(self, problem: Problem) -> Problem:
        """``problem`` may have been relabelled since the journal was opened."""
        return replace(problem, backend=self.journaled(problem.backend))

    def journaled(self, backend: Backend) -> Backend:
        data = fingerprint(*backend.fingerprint())
        return _Journaled(backend, self, () if data == self._data else (data,))

    def next_step(self, origin: str) -> tuple[Path, Any]:
        """The next step's file, and its outcome if it has been taken from this origin."""
        self.end_run()
        path = self.folder / f"{self._n_steps:06}.step"
        self._n_steps += 1
        if not path.exists():
            return path, None
        stored = self._read(path)
        return path, stored["outcome"] if stored["origin"] == origin else None

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return _storage.read(path, kind=KIND, version=VERSION)
        except _storage.ArchiveError as error:
            raise _storage.ArchiveError(f"{error}. Delete it to take that step again.") from None

    def store(self, path: Path, origin: str, outcome: Any, compress: bool = False) -> None:
        step = {"origin": origin, "outcome": outcome}
        _storage.write(path, step, kind=KIND, version=VERSION, compress=compress)

    def run_of(self, state: SGDState, key: str, rng: np.random.Generator) -> "_Run":
        """Consecutive epochs share one file, unless something has looked at the weights between."""
        run = self._run
        if run is None or run.state is not state or run.key != key:
            self._run = run = _Run(self, state, key, rng)
        return run

    def inherited(self, state: SGDState) -> SGDState | None:
        """For a fresh state, the furthest one that an older recipe left, which no rerun meets."""
        if not self.is_older or state.n_steps:
            return None
        for path in sorted(self.folder.glob("*.step"), reverse=True):
            outcome = self._read(path)["outcome"]
            if isinstance(outcome, dict):
                older = SGDState._from_state(outcome["descent"])
                return older if older.weights.shape == state.weights.shape else None
        return None

    def end_run(self) -> None:
        self._run = None


class _Run:
    """Epochs of one state on one objective. Only the state after the last is kept."""

    def __init__(
        self, journal: Journal, state: SGDState, key: str, rng: np.random.Generator
    ) -> None:
        self.state, self.key = state, key
        self._journal, self._rng = journal, rng
        self._origin = fingerprint(key, rng.bit_generator.state, *state._state().values())
        self._path, stored = journal.next_step(self._origin)
        self._objectives: list[float] = []
        self._n_done = 0
        if stored is not None:
            self._objectives = stored["objectives"]
            rng.bit_generator.state = stored["rng"]
            # In place, since others hold views of the weights.
            reached = SGDState._from_state(stored["descent"])
            state.weights[:] = reached.weights
            vars(state).update(vars(reached), weights=state.weights)
        elif older := journal.inherited(state):
            state.weights[:], state.accumulators[:] = older.weights, older.accumulators
            state.n_steps = older.n_steps

    def epoch(self, take: Callable[[], float]) -> float:
        if self._n_done == len(self._objectives):
            objective = take()
            if self._journal.monitor.expired:  # the epoch may have been cut short
                return objective
            self._objectives.append(objective)
            outcome = {
                "objectives": self._objectives,
                "rng": self._rng.bit_generator.state,
                "descent": self.state._state(),
            }
            self._journal.store(self._path, self._origin, outcome)
        self._n_done += 1
        return self._objectives[self._n_done - 1]


@dataclass(frozen=True, eq=False)
class _Journaled:
    """A `Backend` whose passes go through a journal. Trial fits on samples are just repeated."""

    backend: Backend
    journal: Journal
    targets: tuple[str, ...]  # the data's fingerprint, unless it is the one that the fit began with

    @property
    def n_examples(self) -> int:
        return self.backend.n_examples

    @property
    def n_unlabelled(self) -> int:
        return self.backend.n_unlabelled

    def batches(self, with_unlabelled: bool = False) -> Iterator[Subset]:
        self.journal.end_run()
        return self.backend.batches(with_unlabelled)

    def select(self, labelled: Positions, unlabelled: Positions) -> Iterator[Subset]:
        self.journal.end_run()
        return self.backend.select(labelled, unlabelled)

    def split(self, held: Positions) -> tuple[Backend, Backend]:
        rest, apart = self.backend.split(held)
        return replace(self, backend=rest), replace(self, backend=apart)

    def relabelled(self, function: Callable[[Packed], Packed]) -> Backend:
        self.journal.end_run()
        return self.journal.journaled(self.backend.relabelled(function))

    def whole(self) -> Subset | None:
        self.journal.end_run()
        return self.backend.whole()

    def fingerprint(self) -> list[Any]:
        return self.backend.fingerprint()

    def anchor(self, loss: BatchLoss, w: NDArray) -> NDArray:
        return self.backend.anchor(loss, w)

    def add_gradient(self, loss: BatchLoss, w: NDArray, gradient: NDArray | None) -> float:
        origin = fingerprint(self._key(loss), loss.anchor, w, gradient is None)
        path, outcome = self.journal.next_step(origin)
        if outcome is None:
            outcome = self.backend.add_gradient(loss, w, gradient), gradient
            self.journal.store(path, origin, outcome, compress=True)
        if gradient is not None:
            gradient[:] = outcome[1]
        return outcome[0]

    def epoch(
        self,
        loss: BatchLoss,
        state: SGDState,
        penalty: ElasticNet,
        rng: np.random.Generator,
        expired: Expired,
    ) -> float:
        strengths = [penalty.alpha, penalty.l1] if penalty.l1 else [penalty.alpha]
        key = fingerprint(self._key(loss), *strengths, state.learning_rate)
        run = self.journal.run_of(state, key, rng)
        return run.epoch(lambda: self.backend.epoch(loss, state, penalty, rng, expired))

    def _key(self, loss: BatchLoss) -> str:
        formula = loss.formula
        if loss.tables.cost.shape[0] == 1:  # the batches have their own, so show it some rows
            formula = formula.on(Tables.exact(loss.tables.task_cost))
        terms = [term for term in (formula.plus, formula.minus) if term is not None]
        tables = [part for term in terms for part in (term.table, term.tau)]
        return fingerprint(formula.surrogate, self.n_examples, *tables, *self.targets)
