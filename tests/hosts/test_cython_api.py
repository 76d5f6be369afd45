"""Build an outside extension against pslearn/oracles.pxd, and call the oracles without the GIL."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numpy as np
import pytest
from slow_chain import DTYPES, random_chain, recursed, tolerance
from slow_grid import random_grid

import pslearn
from pslearn.inference import grid_argmax, grid_marginals

HERE = Path(__file__).parent
LENGTHS = np.array([3, 0, 40, 1])


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """outside.pyx, and the sample of the manual, built with no C header of ours in reach."""
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools")
    folder, page = tmp_path_factory.mktemp("outside"), HERE.parents[1] / "docs" / "embedding.md"
    (sample,) = re.findall(r"```cython\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    (folder / "outside.pyx").write_text((HERE / "outside.pyx").read_text("utf-8") + sample)
    installed = str(Path(pslearn.__file__).parents[1])
    script = (
        "from Cython.Build import cythonize; from setuptools import setup; "
        f"setup(ext_modules=cythonize('outside.pyx', include_path=[{installed!r}]))"
    )
    command = [sys.executable, "-c", script, "build_ext", "--inplace"]
    subprocess.run(command, cwd=folder, env=os.environ | {"CFLAGS": "-O0"}, check=True)
    (binary,) = [*folder.glob("outside.*so"), *folder.glob("outside.*pyd")]
    assert "pslearn._core" not in (folder / "outside.c").read_text("utf-8")
    module = module_from_spec(spec := spec_from_file_location("outside", binary))
    spec.loader.exec_module(module)
    return module


def chain_arguments(k=3, dtype=np.float64):
    n = LENGTHS.sum()
    unary, pairwise = (a.astype(dtype) for a in random_chain(np.random.default_rng(k), n, k, dtype))
    sizes = {"itemsize": unary.itemsize, "n_labels": k, "n_sequences": 4, "lengths": LENGTHS}
    scores = {
        "unary": unary,
        "transitions": pairwise[:k],
        "start": pairwise[k],
        "end": pairwise[-1],
    }
    outputs = {"labels": np.empty(n, np.int32), "marginals": np.empty_like(unary)}
    outputs |= {"log_z": np.full(4, np.nan), "counts": np.full((k, k), np.nan)}
    return {**sizes, **scores, "temperature": 2, **outputs}


def grid_arguments(k=2, dtype=np.float64, diagonals=False):
    unary, couplings = random_grid(np.random.default_rng(k), 5, 6, k, diagonals, dtype)
    names = "vertical", "horizontal", "diagonal", "antidiagonal"
    sizes = {"itemsize": unary.itemsize, "n_labels": k, "height": 5, "width": 6}
    scores = {"unary": unary, **dict(zip(names, [*couplings, None, None], strict=False))}
    outputs = {"labels": np.empty((5, 6), np.int32), "marginals": np.empty_like(unary)}
    return {**sizes, **scores, "temperature": 2, **outputs}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("k", [1, 3, 8, 23])
def test_chains_agree_with_the_textbook_recursions(outside, vector_path, k, dtype):
    given = chain_arguments(k, dtype)
    assert outside.chains(**given) == ("ok", "ok")
    pairwise = np.vstack([given[name] for name in ("transitions", "start", "end")]).astype(float)
    pieces = [p.astype(float) for p in np.split(given["unary"], LENGTHS.cumsum()) if len(p)]
    best = np.vstack([recursed(piece, pairwise, 0)[1] for piece in pieces])
    assert given["labels"].tolist() == best.argmax(axis=1).tolist()
    values, marginals, counts = zip(*(recursed(p, pairwise, 2) for p in pieces), strict=True)
    expected = np.insert(values, 1, 0) / 2, np.vstack(marginals), sum(counts)[:k]
    for name, wanted in zip(("log_z", "marginals", "counts"), expected, strict=True):
        np.testing.assert_allclose(given[name], wanted, atol=tolerance(dtype))


def test_optional_arrays_may_be_null_and_threads_may_share_the_input(outside):
    zeros = {**chain_arguments(), "start": np.zeros(3), "end": np.zeros(3)}
    outside.chains(**zeros)

    def run(_):
        given = {**zeros, **dict.fromkeys(["start", "end", "log_z", "counts"])}
        given |= {name: np.empty_like(zeros[name]) for name in ("labels", "marginals")}
        assert outside.chains(**given) == ("ok", "ok")
        return all((given[name] == zeros[name]).all() for name in ("labels", "marginals"))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, range(16)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("k", "diagonals"), [(2, False), (2, True), (4, True)])
def test_grids_agree_with_the_array_functions(outside, k, diagonals, dtype):
    given = grid_arguments(k, dtype, diagonals)
    assert outside.grid(**given) == ("ok", "ok")
    arrays = given["unary"], given["vertical"], given["horizontal"]
    pair = (given["diagonal"], given["antidiagonal"]) if diagonals else None
    assert (given["labels"] == grid_argmax(*arrays, diagonals=pair)).all()
    assert (given["marginals"] == grid_marginals(*arrays, diagonals=pair, temperature=2)).all()


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"itemsize": 2}, "bad input"),
        ({"n_labels": 0}, "bad input"),
        ({"n_sequences": -1}, "bad input"),
        ({"lengths": np.array([3, -1, 1, 1])}, "bad input"),
        *(({name: None}, "bad input") for name in ("lengths", "unary", "transitions")),
        ({"labels": None, "marginals": None}, "bad input"),
        ({"unary": np.full((44, 3), np.nan)}, "bad input"),
        ({"transitions": np.full((3, 3), np.inf)}, "bad input"),
        ({"end": np.array([0, np.nan, 0])}, "bad input"),
        ({"start": np.full(3, -np.inf)}, "no path"),
        ({"lengths": np.array([2**62, 0, 0, 0])}, "no memory"),
        ({"n_sequences": 0, "lengths": None, "unary": None}, "ok"),
    ],
)
def test_bad_chains_give_a_status(outside, change, status):
    assert outside.chains(**{**chain_arguments(), **change}) == (status, status)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"itemsize": 0}, "bad input"),
        ({"n_labels": 0}, "bad input"),
        ({"height": -1}, "bad input"),
        ({"height": 2**40, "width": 2**40}, "bad input"),
        *(({name: None}, "bad input") for name in ("unary", "vertical", "horizontal")),
        ({"diagonal": np.ones((4, 5))}, "bad input"),
        ({"vertical": -np.ones((4, 6))}, "bad input"),
        ({"unary": np.full((5, 6, 2), np.nan)}, "bad input"),
        ({"unary": np.full((5, 6, 2), -np.inf)}, "no path"),
        ({"height": 1, "vertical": None}, "ok"),
        ({"width": 0, "unary": None}, "ok"),
    ],
)
def test_bad_grids_give_a_status(outside, change, status):
    assert outside.grid(**{**grid_arguments(), **change}) == (status, status)


@pytest.mark.parametrize("temperature", [0, -1, np.nan])
def test_a_bad_temperature_gives_a_status(outside, temperature):
    for call, given in (outside.chains, chain_arguments()), (outside.grid, grid_arguments()):
        assert call(**{**given, "temperature": temperature}) == ("ok", "bad input")


def test_the_sample_of_the_manual_works(outside):
    unary = np.array([[2, 0], [0, 1], [2, 0]], np.float32)
    assert outside.best_path(unary, np.eye(2, dtype=np.float32)).tolist() == [0, 0, 0]
