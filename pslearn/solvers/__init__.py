"""Minimise ``alpha / 2 * |w|^2 + risk(w)``. A solver sees a :class:`Risk` and nothing else."""

from pslearn._storage import publish
from pslearn.solvers._automatic import FEW_STEPS, Automatic, Planned, Polish, checked_by_lbfgs
from pslearn.solvers._bmrm import bmrm
from pslearn.solvers._cccp import cccp
from pslearn.solvers._dual_ascent import Planes
from pslearn.solvers._lbfgs import lbfgs
from pslearn.solvers._mixing import Moves, SparseMoves, fork, join_counters, join_penalty, join_rows
from pslearn.solvers._monitor import Monitor
from pslearn.solvers._patched_state import PatchedState
from pslearn.solvers._penalty import ElasticNet, Penalty, mixed_penalty
from pslearn.solvers._result import Result, warn_if_short
from pslearn.solvers._risk import Risk, Vector, nonnegative_indices
from pslearn.solvers._sgd import sgd
from pslearn.solvers._sgd_state import SGDState
from pslearn.solvers._solver import LARGE_PASS, Limits, Solver, Task
from pslearn.solvers._solver_table import LBFGS, SGD, SOLVERS
from pslearn.solvers._steps import (
    CoordinateSteps,
    LinearSteps,
    MinibatchSteps,
    Network,
    NetworkSteps,
    StepRule,
)

__all__ = ["Monitor", "Result", "Risk", "bmrm", "cccp", "lbfgs"]
publish(__name__, __all__)
