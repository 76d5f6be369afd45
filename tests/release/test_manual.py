"""The programs of the manual of commit 383c426, as they were printed, still run.

To keep them quick, the text that they ask to have generated is cut short.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import pslearn
from pslearn import datasets

FOLDER = Path(__file__).with_name("manual")
NEEDS = {"embedding": "torch spacy", "images": "matplotlib", "signals": "matplotlib pandas"}
# Enough tokens to leave a page the sentences that it slices.
MOST_TOKENS = {"annotations": 2400, "metrics": 10_000}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", sorted(path.stem for path in FOLDER.glob("*.txt")))
def test_a_page_runs(page, tmp_path, monkeypatch):
    for package in NEEDS.get(page, "").split():
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    generate, most = datasets.generate_text, MOST_TOKENS.get(page, 2000)
    monkeypatch.setattr(datasets, "generate_text", lambda n, **kw: generate(min(n, most), **kw))
    path = FOLDER / f"{page}.txt"
    exec(compile(path.read_text("utf-8"), path, "exec"), {"__name__": "__main__"})


def test_the_cython_sample_builds_and_finds_the_best_path(tmp_path):
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools")
    (tmp_path / "best_path.pyx").write_bytes((FOLDER / "best_path.pyx").read_bytes())
    script = f"""
from Cython.Build import cythonize
from setuptools import setup
modules = cythonize("best_path.pyx", include_path=[{str(Path(pslearn.__file__).parents[1])!r}])
setup(ext_modules=modules, script_args=["-q", "build_ext", "--inplace"])

import importlib, numpy as np
importlib.invalidate_caches()
from best_path import best_path
unary, sticky = np.float32([[3, 0], [0, 1], [3, 0]]), 2 * np.eye(2, dtype=np.float32)
assert best_path(unary, sticky).tolist() == [0, 0, 0]
assert best_path(unary, 0 * sticky).tolist() == [0, 1, 0]
"""
    quick = os.environ | {"CFLAGS": "-O0"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=quick, check=True)
