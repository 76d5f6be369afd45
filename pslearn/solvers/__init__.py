"""Minimise ``alpha / 2 * |w|^2 + risk(w)``. A solver sees a :class:`Risk` and nothing else."""

from pslearn.solvers._bmrm import bmrm
from pslearn.solvers._cccp import cccp
from pslearn.solvers._lbfgs import lbfgs
from pslearn.solvers._monitor import Monitor
from pslearn.solvers._result import Result
from pslearn.solvers._risk import Risk

__all__ = ["Monitor", "Result", "Risk", "bmrm", "cccp", "lbfgs"]
