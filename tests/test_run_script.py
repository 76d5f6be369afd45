"""run.py compiles only when a compiled source has changed."""

import importlib.util
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "run.py"


@pytest.fixture
def script(monkeypatch, tmp_path):
    if not SCRIPT.exists():
        pytest.skip("needs a checkout")
    spec = importlib.util.spec_from_file_location("run", SCRIPT)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.calls = []
    monkeypatch.setattr(module, "call", lambda *command: module.calls.append(command))
    monkeypatch.setattr(module.venv, "create", lambda *_, **__: None)
    monkeypatch.setattr(module, "PACKAGE", tmp_path)
    return module


def test_an_extra_is_added_once_and_without_building_again(script, tmp_path):
    for extras in set(), {"test"}, set(), {"all"}, {"test", "all"}:
        script.prepare(tmp_path, extras)
    build, test, everything = script.calls
    assert "--editable" in build and "--editable" not in test + everything
    assert any(str(word).startswith("pytest") for word in test)
    assert any(str(word).startswith("sentencex") for word in everything)
    # The package of that name on PyPI is a stranger's.
    assert not any(str(word).startswith("pslearn") for word in everything)


def test_a_changed_source_is_built_again(script, tmp_path):
    script.prepare(tmp_path, {"test"})
    (tmp_path / "kernel.c").write_text("int changed;")
    script.prepare(tmp_path, {"test"})
    assert ["--editable" in command for command in script.calls] == [True, True]


def test_an_unknown_extra_is_named(script, tmp_path):
    with pytest.raises(SystemExit, match="no extra 'tset'"):
        script.prepare(tmp_path, {"tset"})
