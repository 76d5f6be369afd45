"""What a job is written with.

A job is a generator. It measures through `Bench`, which gives each run a fresh process, and
yields `Row`, `Table` and `Curves`. Its docstring is stored with its results as the method::

    def fit_ours(share, seed):            # top level, JSON in and out, imports inside
        X, y = data.conll2000("train")
        with measure() as used:
            model = ...
        return {"f1": ..., **used}        # used: seconds, extra_mib

    @job("Sequences", "Chunking", data=["conll2000"])
    def chunking(bench):
        '''How the figures were measured.'''
        ours = bench.seeds(fit_ours, share=0.3)
        peer = bench.seeds(fit_peer, share=0.3, peer="pycrfsuite")
        yield Row("F1 at 30%", ours["f1"], {"CRFsuite": peer["f1"]})
"""

import hashlib
import inspect
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks import _memory

ROOT = Path(__file__).resolve().parents[1]
THREAD_VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]

# One number, one number per seed, or None for what could not be measured.
Value = float | Sequence[float] | None


@dataclass
class Row:
    """One figure of ours, beside peers or baselines by name."""

    name: str
    ours: Value
    peers: dict[str, Value] = field(default_factory=dict)
    unit: str = ""
    note: str = ""


@dataclass
class Table:
    """Figures that are no comparison. A cell is text or a `Value`."""

    columns: list[str]
    rows: list[list[Any]]


@dataclass
class Curves:
    """Figures along an axis. Each series is (xs, ys), and each y is a `Value`."""

    name: str
    title: str
    xlabel: str
    ylabel: str
    series: dict[str, tuple[Sequence[float], Sequence[Value]]]
    logx: bool = False
    ylim: tuple[float, float] | None = None


@dataclass
class Job:
    name: str
    section: str
    title: str
    method: str
    timing: bool
    data: Sequence[str]
    function: Callable[["Bench"], Iterator[Row | Table | Curves]]


JOBS: dict[str, Job] = {}


def job(section: str, title: str, *, timing: bool = False, data: Sequence[str] = ()) -> Callable:
    """Register a job under its function's name.

    A ``timing`` job needs a quiet machine. The job is skipped unless every data set named in
    ``data`` is there.
    """

    def register(function: Callable) -> Callable:
        name, method = function.__name__, inspect.getdoc(function) or ""
        if name in JOBS:
            raise ValueError(f"Two jobs are named {name!r}. Rename one.")
        JOBS[name] = Job(name, section, title, method, timing, data, function)
        return function

    return register


@contextmanager
def measure() -> Iterator[dict[str, float]]:
    """Fill a dict with the block's ``seconds`` and ``extra_mib``, its peak beyond its start."""
    used: dict[str, float] = {}
    before = _memory.restart_peak()
    start = time.perf_counter()
    yield used
    used["seconds"] = time.perf_counter() - start
    used["extra_mib"] = _memory.recent_peak() - before


@contextmanager
def cut_short(wanted: bool = True) -> Iterator[None]:
    """Hide the warning of a fit that was given too few iterations on purpose."""
    with warnings.catch_warnings():
        if wanted:
            warnings.filterwarnings("ignore", ".*it reached max_iter")
        yield


def best_time(call: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of several calls, in seconds, after one call to warm up."""
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


class Missing(dict):
    """The result of a run whose module is not installed: None under every key."""

    def __missing__(self, key: str) -> None:
        return None


@dataclass
class Bench:
    """Runs functions for one job, and logs every run."""

    quick: bool = False
    pystruct_python: str | None = None
    peer_cache: Path | None = None
    runs: list[dict[str, Any]] = field(default_factory=list)

    def run(
        self,
        function: Callable[..., dict[str, Any]],
        *,
        needs: str | None = None,
        peer: str | None = None,
        threads: int = 1,
        env: dict[str, str] | None = None,
        **arguments: Any,
    ) -> dict[str, Any]:
        """Call a top-level function in a fresh process, and add ``peak_mib`` to its result.

        ``needs`` names a module without which the result is `Missing`. ``peer`` does the same
        for a run that fits no model of ours, which ``--reuse-peers`` may therefore keep.
        ``threads`` limits BLAS and OpenMP.
        """
        if any(module and find_spec(module) is None for module in (needs, peer)):
            return Missing()
        call = {"module": function.__module__, "name": function.__name__, "arguments": arguments}
        kept = None
        if peer and self.peer_cache:
            key = hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest()[:16]
            kept = self.peer_cache / f"{function.__name__}-{key}.json"
        if kept and kept.exists():
            result = json.loads(kept.read_text("utf-8"))
        else:
            limits = dict.fromkeys(THREAD_VARIABLES, str(threads))
            result = _in_fresh_process(call, limits | (env or {}))
            if kept:
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.write_text(json.dumps(result), "utf-8")
        figures = {key: value for key, value in result.items() if not isinstance(value, list)}
        self.runs.append({"function": function.__name__, "arguments": arguments, **figures})
        return result

    def seeds(
        self, function: Callable[..., dict[str, Any]], *, count: int = 3, **options: Any
    ) -> dict[str, Any]:
        """`run` with ``count`` seeds from 0 up (0 alone when quick). Each key gets a list."""
        results = [self.run(function, seed=s, **options) for s in range(1 if self.quick else count)]
        if isinstance(results[0], Missing):
            return Missing()
        return {key: [result[key] for result in results] for key in results[0]}


def _in_fresh_process(call: dict[str, Any], env: dict[str, str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "call.json")
        exchange.write_text(json.dumps(call), "utf-8")
        command = [sys.executable, "-m", "benchmarks._worker", str(exchange)]
        subprocess.run(command, cwd=ROOT, env=os.environ | env, check=True)
        return json.loads(exchange.read_text("utf-8"))
