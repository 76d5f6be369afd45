"""Refuse a model that would not fit in memory, before allocating it."""

from pslearn._common import param, total_memory, wording
from pslearn.solvers import Solver


def check_memory(
    n_weights: int, n_states: int, n_features: int, solver: Solver, more: str = ""
) -> None:
    needed, limit = solver.memory(n_weights), total_memory()
    if needed > limit:
        other = "" if solver.stochastic else "use " + param("solver", "sgd") + ", "
        raise ValueError(
            f"{n_states:,} labels and {n_features:,} features{more} make {n_weights:,} weights, "
            f"and training them needs {needed / 2**30:,.1f} GiB; this machine has "
            f"{limit / 2**30:,.1f} GiB. To need less, " + other + "merge rare labels, or keep "
            "fewer features (for sequences, set "
            + wording("min_count or hash_size", "--min-count or --hash-size")
            + ")."
        )
