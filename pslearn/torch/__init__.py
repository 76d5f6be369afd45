"""Structured losses as PyTorch modules. Needs the ``torch`` extra."""

from pslearn._common import require as _require

_require("torch", "torch")

from pslearn._storage import publish  # noqa: E402
from pslearn.torch._chain_loss import ChainLoss  # noqa: E402
from pslearn.torch._grid_loss import GridLoss  # noqa: E402
from pslearn.torch._row_loss import RowLoss  # noqa: E402

__all__ = ["ChainLoss", "GridLoss", "RowLoss"]
publish(__name__, __all__)
