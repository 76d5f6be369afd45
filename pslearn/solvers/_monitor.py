"""The history of a fit, its progress bar, and every reason to stop that is not convergence."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from pslearn.solvers._result import Result
from pslearn.solvers._risk import Vector

Record = dict[str, Any]


@dataclass
class _Stage:
    name: str
    validation: Callable[[Vector], float] | None
    patience: int
    bar: Any = None
    iteration: int = 0
    best_weights: Vector | None = None
    best_record: Record | None = None
    n_stale: int = 0  # validations since the best one


class Monitor:
    """Watches one fit through all of its stages.

    Parameters
    ----------
    callback : callable, optional
        Called with each new record. A true result stops the fit.
    max_time : float, optional
        Seconds, from the monitor's creation, after which the fit stops.
    verbose : int
        If true, each stage shows a progress bar on standard error.

    Attributes
    ----------
    history : list of dict
        One record per iteration: ``stage``, ``iteration`` (from 1 in each stage), ``objective``,
        ``gap`` (or None), ``time`` in seconds and, where it was measured, ``validation_loss``.

    Examples
    --------
    >>> from pslearn.solvers import Monitor
    >>> monitor = Monitor(callback=lambda record: record["objective"] < 1)
    >>> with monitor.stage("descent"):
    ...     monitor.record(None, 2.0), monitor.record(None, 0.5)
    (False, True)
    """

    def __init__(
        self,
        callback: Callable[[Record], object] | None = None,
        max_time: float | None = None,
        verbose: int = 0,
    ) -> None:
        if callback is not None and not callable(callback):
            raise ValueError(f"callback must be a function of one record or None, got {callback!r}")
        if max_time is not None and not (isinstance(max_time, Real) and max_time > 0):
            raise ValueError(f"max_time must be a positive number of seconds, got {max_time!r}")
        self.history: list[Record] = []
        self._callback = callback
        self._max_time = max_time
        self._verbose = verbose
        self._began = time.perf_counter()
        self._called_off = False
        self._stage = _Stage("fit", None, 1)
        self._in_stage = False

    @property
    def expired(self) -> bool:
        """Whether the time limit or the callback has ended the fit. Cheap enough to poll."""
        return self._called_off or (self._max_time is not None and self._elapsed > self._max_time)

    @property
    def reason(self) -> str | None:
        """``"callback"``, ``"early_stopping"`` (this stage only), ``"max_time"``, or None."""
        if self._called_off:
            return "callback"
        if self._stage.n_stale >= self._stage.patience:
            return "early_stopping"
        return "max_time" if self.expired else None

    @property
    def _elapsed(self) -> float:
        return time.perf_counter() - self._began

    def _for_trials(self) -> "Monitor":
        """A silent monitor for trial fits, which may take a third of the time that is left."""
        if self._max_time is None:
            return Monitor()
        return Monitor(max_time=max((self._max_time - self._elapsed) / 3, 1e-9))

    @contextmanager
    def stage(
        self,
        name: str,
        max_iter: int | None = None,
        *,
        validation: Callable[[Vector], float] | None = None,
        patience: int = 5,
    ) -> Iterator[None]:
        """Name the records made inside a ``with`` block.

        A stage opened inside another joins it, so a solver's own stage yields to its caller's.

        Parameters
        ----------
        name : str
        max_iter : int, optional
            The length of the progress bar.
        validation : callable, optional
            Maps weights to a loss on held-out data. The stage stops after ``patience`` new
            weight vectors in a row that do not lower it, and the solver returns the best ones.
        patience : int
        """
        if not (isinstance(patience, Integral) and patience >= 1):
            raise ValueError(f"patience must be an integer, 1 or more, got {patience!r}")
        if self._in_stage:
            if validation is not None:
                raise ValueError(f"give validation to the outer stage, {self._stage.name!r}")
            yield
            return
        self._stage = stage = _Stage(name, validation, patience)
        if self._verbose:
            from tqdm import tqdm

            stage.bar = tqdm(desc=name, total=max_iter, file=sys.stderr)
        self._in_stage = True
        try:
            yield
        finally:
            self._in_stage = False
            self._stage = _Stage("fit", None, 1)
            if stage.bar is not None:
                stage.bar.close()

    def record(
        self,
        weights: Vector | Callable[[], Vector] | None,
        objective: float,
        gap: float | None = None,
    ) -> bool:
        """Note one iteration, and return True if the solver should stop.

        ``weights`` is read only for validation. It may be a function that makes them, or None
        when there are no new weights worth validating.
        """
        stage = self._stage
        stage.iteration += 1
        record: Record = {
            "stage": stage.name,
            "iteration": stage.iteration,
            "objective": float(objective),
            "gap": None if gap is None else float(gap),
        }
        if stage.validation is not None and weights is not None:
            w = weights() if callable(weights) else weights
            record["validation_loss"] = loss = float(stage.validation(w))
            if stage.best_record is None or loss < stage.best_record["validation_loss"]:
                stage.best_weights, stage.best_record, stage.n_stale = np.array(w), record, 0
            else:
                stage.n_stale += 1
        record["time"] = self._elapsed
        self.history.append(record)
        if stage.bar is not None:
            shown = ("objective", "gap", "validation_loss")
            stage.bar.set_postfix(
                {key: record[key] for key in shown if record.get(key) is not None}, refresh=False
            )
            stage.bar.update()
        if self._callback is not None and self._callback(dict(record)):
            self._called_off = True
        return self.reason is not None


def best_validated(monitor: Monitor, result: Result) -> Result:
    """``result``, with the weights of the open stage's lowest validation loss if it has any."""
    stage = monitor._stage
    if stage.best_record is None or stage.best_weights is None:
        return result
    record = stage.best_record
    return replace(
        result, weights=stage.best_weights, objective=record["objective"], gap=record["gap"]
    )
