"""The architecture page's claim that the pieces vary independently."""

import ast
from pathlib import Path

import pytest

import pslearn
from pslearn._losses import LOSSES, SURROGATES, Loss
from pslearn._scorers import Scorer
from pslearn.solvers import SOLVERS, Penalty, Solver
from pslearn.structures import BaseStructure, CompiledStructure

PACKAGE = Path(pslearn.__file__).parent
# Each piece's folder, its interfaces, the attributes that hold one's name, and the names.
PIECES = [
    ("_scorers", [Scorer], (), ()),
    ("structures", [BaseStructure, CompiledStructure], (), ()),
    ("_losses", [Loss], ("name", "loss", "surrogate"), (*LOSSES, *SURROGATES)),
    ("solvers", [Penalty], (), ()),
    ("solvers", [Solver], ("name", "solver"), tuple(SOLVERS)),
]


def subclasses(kind):
    return {kind}.union(*map(subclasses, kind.__subclasses__()))


def words_in(node):
    return {getattr(inner, "id", getattr(inner, "attr", None)) for inner in ast.walk(node)}


def questions(source, classes, attributes, names):
    """The lines that branch on one of these classes or names. Checks of a file decide nothing."""
    waiting = [ast.parse(source)]
    while waiting:
        node = waiting.pop()
        called = getattr(getattr(node, "func", None), "id", None)
        if isinstance(node, ast.Assert) or called == "require":
            continue
        if called in ("isinstance", "issubclass") and words_in(node.args[1]) & classes:
            yield node.lineno
        if isinstance(node, ast.Compare):
            texts = {inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant)}
            by_name = texts & set(names) and words_in(node) & set(attributes)
            if by_name or ("type" in words_in(node) and words_in(node) & classes):
                yield node.lineno
        waiting.extend(ast.iter_child_nodes(node))


@pytest.mark.parametrize(("folder", "interfaces", "attributes", "names"), PIECES)
def test_only_estimators_ask_which_piece_they_have(folder, interfaces, attributes, names):
    classes = {kind.__name__ for kind in subclasses(interfaces[0]) - set(interfaces)}
    found = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in PACKAGE.rglob("*.py")
        if path.relative_to(PACKAGE).parts[0] not in (folder, "estimators")
        for source in [path.read_text("utf-8")]
        for known in [classes if f"pslearn.{folder}" in source else set()]  # PyTorch has a Linear
        for line in questions(source, known, attributes, names)
    ]
    assert not found


@pytest.mark.parametrize(
    "line", ["isinstance(s, A | m.Ramp)", "type(s) is Ramp", "s.name in ('ramp', 'other')"]
)
def test_each_way_of_asking_is_found(line):
    assert list(questions(line, {"Ramp"}, ["name"], ["ramp"])) == [1]
