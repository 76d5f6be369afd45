"""Training on a Dask cluster. It needs the ``dask`` extra: ``pip install ".[dask]"``."""

from pslearn.distributed._fit import fit

__all__ = ["fit"]
