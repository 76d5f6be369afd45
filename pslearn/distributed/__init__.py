"""Training on a Dask cluster. It needs the ``dask`` extra."""

from pslearn.distributed._fit import fit

__all__ = ["fit"]
