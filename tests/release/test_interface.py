"""Programs written against the last release find every name, parameter and flag that it had."""

from itertools import takewhile
from pathlib import Path

import pytest
from release import interface


def released(heading):
    """The lines under "[heading]", as the words after each name."""
    text = Path(__file__).with_name("interface.txt").read_text()
    lines = text.partition(f"[{heading}]\n")[2].partition("\n\n")[0].splitlines()
    assert lines
    return {name: words for name, *words in map(str.split, lines)}


def keeps(then, now):
    """Whether every call that was valid then is valid now."""
    old, new = ([name.rstrip("!") for name in each] for each in (then, now))
    by_place = list(takewhile(lambda name: name != "*", old))
    needed = {name for name in now if name.endswith("!")}
    return new[: len(by_place)] == by_place and set(old) <= {*new, "*"} and needed <= set(then)


@pytest.mark.parametrize("module", interface.MODULES, ids="pslearn{}".format)
def test_names_and_parameters_are_kept(module):
    pytest.importorskip(interface.MODULES[module])
    then, now = released(f"pslearn{module}"), interface.names(module)
    assert then.keys() - now.keys() == set()
    assert {name: now[name] for name in then if not keeps(then[name], now[name])} == {}


def test_only_optional_parameters_may_be_added():
    then = ["X!", "y", "*", "n"]
    assert keeps(then, ["X!", "y", "*", "new", "n"]) and keeps(then, ["X", "y", "n"])
    for now in (["X!", "y", "*", "n", "new!"], ["X!", "new", "y", "*", "n"], then[:2]):
        assert not keeps(then, now)


def test_commands_and_flags_are_kept():
    now = interface.flags()
    for command, then in released("commands").items():
        assert keeps(["*", *then], now[command]), (command, set(then) ^ set(now[command]))
