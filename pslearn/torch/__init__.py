"""Structured losses as PyTorch modules. Needs the ``torch`` extra."""

from importlib.util import find_spec as _find_spec

if _find_spec("torch") is None:
    raise ModuleNotFoundError(
        'pslearn.torch needs PyTorch: run pip install ".[torch]" in a checkout of pslearn',
        name="torch",
    )

from pslearn._storage import publish
from pslearn.torch._chain_loss import ChainLoss
from pslearn.torch._grid_loss import GridLoss
from pslearn.torch._row_loss import RowLoss

__all__ = ["ChainLoss", "GridLoss", "RowLoss"]
publish(__name__, __all__)
