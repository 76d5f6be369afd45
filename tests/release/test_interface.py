"""Programs written against version 0.1.0 find every name, parameter and flag that it had."""

import json

import pytest
from release import interface

RELEASED = json.loads(interface.STORED.read_text())


def breaks(then, now):
    """The parameters that changed, other than new keyword-only ones with defaults."""
    if then is None or now is None:
        return [] if then == now else ["callable or not"]
    by_place = [[p for p in each if not p.startswith("KEYWORD_ONLY")] for each in (then, now)]
    if by_place[0] != by_place[1]:
        return by_place[1] or by_place[0]
    return [p for p in then if p not in now] + [p for p in now if p not in then and "=" not in p]


@pytest.mark.parametrize("module", RELEASED["modules"])
def test_names_and_signatures_are_kept(module):
    if module == "pslearn.torch":
        pytest.importorskip("torch")
    if module == "pslearn.plot":
        pytest.importorskip("matplotlib")
    if module == "pslearn.distributed":
        pytest.importorskip("distributed")
    then, now = RELEASED["modules"][module], interface.describe(module)
    assert then.keys() - now.keys() == set()
    assert {name: found for name in then if (found := breaks(then[name], now[name]))} == {}


def test_only_optional_keywords_may_be_added():
    then = ["POSITIONAL_OR_KEYWORD X", "KEYWORD_ONLY n=1"]
    assert not breaks(then, [then[0], "KEYWORD_ONLY new=0", then[1]])
    assert breaks(then, [*then, "KEYWORD_ONLY new"])
    assert breaks(then, [then[0], "POSITIONAL_OR_KEYWORD new=0", then[1]])
    assert breaks(then, [then[0], "KEYWORD_ONLY n=2"])
    assert breaks(then, then[:1])


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_commands_and_flags_are_kept(command):
    then, now = RELEASED["commands"][command], interface.flags()[command]
    assert then.keys() - now.keys() == set()
    assert [flag for flag in now if flag not in then and now[flag]["required"]] == []
    for flag, old in then.items():
        new = now[flag]
        assert new["nargs"] == old["nargs"] and new["required"] <= old["required"], flag
        assert new["choices"] is None or set(old["choices"]) <= set(new["choices"]), flag
