import pkgutil
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

import pslearn

ROOT = Path(__file__).resolve().parents[1]


def test_imports_point_one_way():
    pytest.importorskip("importlinter")
    lint = "from importlinter.cli import lint_imports_command as run; run(['--no-cache'])"
    done = subprocess.run([sys.executable, "-c", lint], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "KEPT" in done.stdout


def test_no_modules_import_one_another_in_a_cycle():
    graph = pytest.importorskip("grimp").build_graph("pslearn", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_every_module_with_public_names_is_in_the_reference():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    public = {"pslearn"}
    for module in pkgutil.iter_modules(pslearn.__path__, "pslearn."):
        if "._" in module.name or module.name == "pslearn.cli":
            continue
        try:
            if getattr(import_module(module.name), "__all__", None):
                public.add(module.name)
        except ImportError:
            continue  # It needs an extra.
    assert public <= set(re.findall(r"automodule:: (\S+)", page))
