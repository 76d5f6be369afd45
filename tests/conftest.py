import os
from pathlib import Path

import pytest
from hypothesis import settings

from pslearn._core import kernels

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which is not part of the project."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("PSLEARN_DATA", default))
    if not folder.is_dir():
        pytest.skip("no data folder: set PSLEARN_DATA")
    return folder


@pytest.fixture(params=kernels.PATHS)
def vector_path(request):
    """Run a test on each vector path that this CPU has."""
    before = kernels.current_path()
    kernels.use_path(request.param)
    yield request.param
    kernels.use_path(before)
