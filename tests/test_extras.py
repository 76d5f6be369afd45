"""A missing extra is named with a command that works however pslearn was installed."""

import shlex
import sys
import tomllib
from importlib import import_module, metadata
from pathlib import Path

import pytest

from pslearn._common import require

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def advised(extra):
    with pytest.raises(ModuleNotFoundError, match=f"the extra '{extra}'") as error:
        require("no_such_module", extra)
    return shlex.split(str(error.value).partition("run: pip install ")[2])


@pytest.fixture
def installed(monkeypatch):
    lines = [f'{line}; extra == "{name}"' for name in EXTRAS for line in EXTRAS[name]]
    monkeypatch.setattr(metadata, "requires", lambda name: PROJECT["dependencies"] + lines)


def test_the_command_lists_an_extra_with_those_that_it_includes(installed):
    assert advised("plot") == EXTRAS["plot"]
    assert advised("label") == EXTRAS["text"] + EXTRAS["label"][1:]
    assert {*EXTRAS["vectors"], *EXTRAS["torch"]} < set(advised("trainer"))


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_command_needs_no_checkout_and_never_fetches_pslearn(installed, extra):
    assert not any(package.startswith((".", "pslearn")) for package in advised(extra))


def test_a_checkout_that_is_not_installed_installs_itself(monkeypatch):
    monkeypatch.setattr(metadata, "requires", lambda name: metadata.distribution("no such name"))
    assert advised("plot") == [".[plot]"]


@pytest.mark.parametrize(
    ("extra", "module"), [("torch", "torch"), ("plot", "matplotlib.pyplot"), ("spacy", "spacy")]
)
def test_a_module_names_its_extra(monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"pslearn.{extra}", raising=False)
    with pytest.raises(ModuleNotFoundError, match=f"the extra '{extra}'"):
        import_module(f"pslearn.{extra}")
