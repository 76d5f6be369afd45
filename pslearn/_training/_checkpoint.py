"""Resume a fit by running it again, with its finished passes read from a folder.

A fit is deterministic, and nearly all its time goes into passes over the data. So each pass is a
numbered step whose outcome is stored: a value and gradient, or the state after some epochs. No
solver needs to know, and none needs a state that can be saved. A step also stores a fingerprint of
what it began from; if the rerun arrives with anything else, the step is simply taken anew.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import astuple, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn import _archive
from pslearn._data import MemoryShard
from pslearn._losses import Formula
from pslearn._training._problem import Problem
from pslearn._training._settings import Settings
from pslearn._training._sharded import ShardedProblem
from pslearn.solvers import Descent, Monitor, Vector

KIND, VERSION = "checkpoint", 1
_INDEX = "checkpoint.index"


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
        problem: Any,  # packed or sharded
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
        is_sharded = isinstance(problem, ShardedProblem)
        shards = problem.shards if is_sharded else [MemoryShard(problem.data)]
        data = fingerprint(*(value for shard in shards for value in shard.fingerprint()))
        fit = {"data": data, "parameters": fingerprint(*astuple(settings), seed)}
        index = self.folder / _INDEX
        if not index.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            for name in sorted(n for n in os.listdir(folder) if not n.startswith("."))[:1]:
                raise ValueError(
                    f"{os.fspath(folder)!r} holds {name!r} and is no checkpoint. Give a new or "
                    "empty folder."
                )
            state = {**fit, "rng": rng.bit_generator.state}
            _archive.write(index, state, kind=KIND, version=VERSION)
        stored = _archive.read(index, kind=KIND, version=VERSION)
        for name, value in fit.items():
            if stored[name] != value:
                raise ValueError(
                    f"The checkpoint {os.fspath(folder)!r} is of a fit with other {name}. Call fit "
                    "as you did then, or give another folder."
                )
        rng.bit_generator.state = stored["rng"]
        for leftover in self.folder.glob(".*.step.*.part"):
            leftover.unlink()

    def attach(self, problem: Problem | None) -> Any:
        return problem and JournaledProblem(problem, self)

    def next_step(self, origin: str) -> tuple[Path, Any]:
        """The next step's file, and its outcome if it has been taken from this origin."""
        self.end_run()
        path = self.folder / f"{self._n_steps:06}.step"
        self._n_steps += 1
        if not path.exists():
            return path, None
        try:
            stored = _archive.read(path, kind=KIND, version=VERSION)
        except _archive.ArchiveError as error:
            raise _archive.ArchiveError(f"{error}. Delete it to take that step again.") from None
        return path, stored["outcome"] if stored["origin"] == origin else None

    def store(self, path: Path, origin: str, outcome: Any, compress: bool = False) -> None:
        state = {"origin": origin, "outcome": outcome}
        _archive.write(path, state, kind=KIND, version=VERSION, compress=compress)

    def run_of(self, descent: Descent, key: str, rng: np.random.Generator) -> "_Run":
        """Consecutive epochs share one file, unless something has looked at the weights between."""
        run = self._run
        if run is None or run.descent is not descent or run.key != key:
            self._run = run = _Run(self, descent, key, rng)
        return run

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


class JournaledProblem:
    """A ``Problem`` whose passes go through a journal. Trial fits on samples are just repeated."""

    def __init__(self, problem: Problem, journal: Journal) -> None:
        self._problem, self._journal = problem, journal

    def __getattr__(self, name: str) -> Any:
        return getattr(self._problem, name)

    def risk(self, loss: Formula) -> "_JournaledRisk":
        risk = self._problem.risk(loss)
        terms = [term for term in (loss.plus, loss.minus) if term is not None]
        tables = [part for term in terms for part in (term.table, term.tau)]
        key = fingerprint(loss.surrogate, self._problem.n_examples, *tables)
        return _JournaledRisk(risk, lambda: risk, key, self._journal)

    def errors(self, w: NDArray) -> NDArray[np.float64]:
        self._journal.end_run()
        return self._problem.errors(w)

    def split(self, held: NDArray[np.int64]) -> tuple["JournaledProblem", "JournaledProblem"]:
        rest, apart = self._problem.split(held)
        return JournaledProblem(rest, self._journal), JournaledProblem(apart, self._journal)


class _JournaledRisk:
    """``make`` gives the risk itself, which for a majoriser takes a pass and may not be needed."""

    def __init__(self, like: Any, make: Callable[[], Any], key: str, journal: Journal) -> None:
        self._like, self._make, self._key, self._journal = like, make, key, journal

    def __getattr__(self, name: str) -> Any:
        return getattr(self._like, name)

    @cached_property
    def _risk(self) -> Any:
        return self._make()

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        origin = fingerprint(self._key, w)
        path, outcome = self._journal.next_step(origin)
        if outcome is None:
            outcome = self._risk.value_and_grad(w)
            self._journal.store(path, origin, outcome, compress=True)
        return outcome[0], outcome[1]

    def majorize(self, w: Vector) -> "_JournaledRisk":
        at, key = w.copy(), fingerprint(self._key, w)
        majorizer = _JournaledRisk(self._like, lambda: self._risk.majorize(at), key, self._journal)
        vars(majorizer)["convex"] = True
        return majorizer

    def epoch(
        self, descent: Descent, alpha: float, rng: np.random.Generator, expired: Callable[[], bool]
    ) -> float:
        run = self._journal.run_of(descent, fingerprint(self._key, alpha, descent.rate), rng)
        return run.epoch(lambda: self._risk.epoch(descent, alpha, rng, expired))
