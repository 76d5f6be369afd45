"""Refuse a model that would not fit in memory, before allocating it."""

import os
from contextlib import suppress
from pathlib import Path

from pslearn.solvers import Solver

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def total_memory() -> float:
    """Bytes of memory that this process could have; infinite where the system does not say."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def check_memory(
    n_weights: int, n_states: int, n_features: int, solver: Solver, more: str = ""
) -> None:
    needed, limit = solver.memory(n_weights), total_memory()
    if needed > limit:
        other = "" if solver.stochastic else "use solver='sgd', "
        raise ValueError(
            f"{n_states:,} labels and {n_features:,} features{more} make {n_weights:,} weights, "
            f"and training them needs {needed / 2**30:,.1f} GiB; this machine has "
            f"{limit / 2**30:,.1f} GiB. To need less, {other}merge rare labels, or keep fewer "
            "features (for sequences, set min_count or hash_size)."
        )
