"""Open the stored pickles. They were written under NumPy 2, and NumPy 1 cannot read its arrays."""

import pickle

import numpy as np
import pytest
from release.written import FOLDER


def require_numpy_2():
    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        pytest.skip("the stored pickles need NumPy 2")


def unpickled(name, folder=FOLDER):
    require_numpy_2()
    return pickle.loads((folder / f"{name}.pickle").read_bytes())
