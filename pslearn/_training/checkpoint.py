"""Resume a fit by running it again, with its finished passes read from a folder.

A fit is deterministic, and nearly all its time goes into passes over the data. So each pass is a
numbered step whose outcome is stored: a value and gradient, or the state after some epochs. No
solver needs to know, and none needs a state that can be saved. A step also stores a fingerprint of
what it began from; if the rerun arrives with anything else, the step is simply taken anew.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn import _storage
from pslearn._training.backend import Backend, Expired, Piece
from pslearn._training.mean_loss import MeanLoss
from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn.solvers import Descent, Monitor, Penalty

KIND, VERSION = "checkpoint", 1
_INDEX = "checkpoint.index"
_RECIPE = 2  # counts the changes to a fit's passes; the first checkpoints do not state it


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
            state = {**fit, "recipe": _RECIPE, "rng": rng.bit_generator.state}
            _storage.write(index, state, kind=KIND, version=VERSION)
        stored = _storage.read(index, kind=KIND, version=VERSION)
        self.is_older = stored.get("recipe") != _RECIPE
        rows = next(problem.backend.pieces()).data.rows
        if self.is_older and (rows.n_dense or rows.values is not None):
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
        return replace(problem, backend=_Journaled(problem.backend, self))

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
        state = {"origin": origin, "outcome": outcome}
        _storage.write(path, state, kind=KIND, version=VERSION, compress=compress)

    def run_of(self, descent: Descent, key: str, rng: np.random.Generator) -> "_Run":
        """Consecutive epochs share one file, unless something has looked at the weights between."""
        run = self._run
        if run is None or run.descent is not descent or run.key != key:
            self._run = run = _Run(self, descent, key, rng)
        return run

    def inherited(self, descent: Descent) -> dict[str, Any] | None:
        """For a fresh descent, the furthest one that an older recipe left, which no rerun meets."""
        if not self.is_older or descent.n_steps:
            return None
        for path in sorted(self.folder.glob("*.step"), reverse=True):
            outcome = self._read(path)["outcome"]
            if isinstance(outcome, dict):
                state = outcome["descent"]
                return state if state["weights"].shape == descent.weights.shape else None
        return None

    def end_run(self) -> None:
        self._run = None


class _Run:
    """Epochs of one descent on one objective. Only the state after the last is kept."""

    def __init__(
        self, journal: Journal, descent: Descent, key: str, rng: np.random.Generator
    ) -> None:
        self.descent, self.key = descent, key
        self._journal, self._rng = journal, rng
        self._origin = fingerprint(key, rng.bit_generator.state, *_state(descent).values())
        self._path, stored = journal.next_step(self._origin)
        self._objectives: list[float] = []
        self._n_done = 0
        if stored is not None:
            self._objectives = stored["objectives"]
            rng.bit_generator.state = stored["rng"]
            # In place, since others hold views of the weights.
            descent.weights[:] = stored["descent"].pop("weights")
            vars(descent).update(stored["descent"])
        elif state := journal.inherited(descent):
            descent.weights[:], descent.rows[:] = state["weights"], state["rows"]
            descent.n_steps = state["n_steps"]

    def epoch(self, take: Callable[[], float]) -> float:
        if self._n_done == len(self._objectives):
            objective = take()
            if self._journal.monitor.expired:  # the epoch may have been cut short
                return objective
            self._objectives.append(objective)
            outcome = {
                "objectives": self._objectives,
                "rng": self._rng.bit_generator.state,
                "descent": _state(self.descent),
            }
            self._journal.store(self._path, self._origin, outcome)
        self._n_done += 1
        return self._objectives[self._n_done - 1]


def _state(descent: Descent) -> dict[str, Any]:
    return {field.name: getattr(descent, field.name) for field in fields(descent)}


@dataclass(frozen=True, eq=False)
class _Journaled:
    """A `Backend` whose passes go through a journal. Trial fits on samples are just repeated."""

    backend: Backend
    journal: Journal

    @property
    def n_examples(self) -> int:
        return self.backend.n_examples

    def pieces(self) -> Iterator[Piece]:
        self.journal.end_run()
        return self.backend.pieces()

    def split(self, held: NDArray[np.int64], n_parts: float) -> tuple[Backend, Backend]:
        rest, apart = self.backend.split(held, n_parts)
        return _Journaled(rest, self.journal), _Journaled(apart, self.journal)

    def whole(self) -> Piece | None:
        self.journal.end_run()
        return self.backend.whole()

    def gather(self, positions: NDArray[np.int64]) -> Piece:
        self.journal.end_run()
        return self.backend.gather(positions)

    def fingerprint(self) -> list[Any]:
        return self.backend.fingerprint()

    def anchor(self, risk: MeanLoss, w: NDArray) -> NDArray:
        return self.backend.anchor(risk, w)

    def add_gradient(self, risk: MeanLoss, w: NDArray, gradient: NDArray | None) -> float:
        origin = fingerprint(_key(risk), risk.anchor, w, gradient is None)
        path, outcome = self.journal.next_step(origin)
        if outcome is None:
            outcome = self.backend.add_gradient(risk, w, gradient), gradient
            self.journal.store(path, origin, outcome, compress=True)
        if gradient is not None:
            gradient[:] = outcome[1]
        return outcome[0]

    def epoch(
        self,
        risk: MeanLoss,
        descent: Descent,
        penalty: Penalty,
        rng: np.random.Generator,
        expired: Expired,
    ) -> float:
        key = fingerprint(_key(risk), *astuple(penalty), descent.rate)
        run = self.journal.run_of(descent, key, rng)
        return run.epoch(lambda: self.backend.epoch(risk, descent, penalty, rng, expired))


def _key(risk: MeanLoss) -> str:
    formula = risk.formula
    terms = [term for term in (formula.plus, formula.minus) if term is not None]
    tables = [part for term in terms for part in (term.table, term.tau)]
    return fingerprint(formula.surrogate, risk.n_examples, *tables)
