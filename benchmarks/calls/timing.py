"""Time the groups, and find the public names that none of them has."""

import contextlib
import inspect
import os
import tempfile
import time
import warnings
from importlib import import_module

from benchmarks.calls import GROUPS, files, labels, models  # noqa: F401

ENOUGH = 0.1  # seconds of repeats


def _clock():
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def seconds(call):
    """The least processor time of a call. Only a slow one is not repeated."""
    times = []
    while sum(times) < ENOUGH * (1 if len(times) > 1 else 5) and len(times) < 50:
        start = _clock()
        call()
        times.append(_clock() - start)
    return min(times)


def timed_group(name, quick=False):
    """For each call: its baseline's name, and both times at each size."""
    cases, _, small, large = GROUPS[name]
    found = {}
    for size in (small,) if quick else (small, large):
        quiet = warnings.catch_warnings(action="ignore")
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), quiet:
            for call, ours, baseline, theirs in cases(size):
                found.setdefault(call, [baseline]).extend(map(seconds, (ours, theirs)))
    return {"calls": [[call, *rest] for call, rest in found.items()]}


def untimed(calls):
    """The public functions, and the estimators' methods, whose names are not among these."""
    import pslearn

    named = {call.split(",")[0].rpartition(".")[2] for call in calls}
    names = []
    for entry in ["", *sorted(os.listdir(pslearn.__path__[0]))]:
        with contextlib.suppress(ImportError):  # an extra, or no module
            module = import_module(f"pslearn.{entry.removesuffix('.py')}".rstrip("."))
            public = [] if entry.startswith("_") else getattr(module, "__all__", [])
            names += [name for name in public if inspect.isfunction(getattr(module, name))]
    methods = inspect.getmembers(pslearn.SequenceTagger, inspect.isfunction)
    names += [n for n, own in methods if n[0] != "_" and own.__module__.startswith("pslearn")]
    return sorted(set(names) - named)
