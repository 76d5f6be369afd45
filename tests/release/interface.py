"""List the public names with their parameters, and the commands with their flags, a line each.

interface.txt is that of commit 383c426, less the hooks for writing a channel or a solver. A line
goes from it, or changes, only with an upgrade step in CHANGELOG.md.
"""

import argparse
import inspect
from importlib import import_module

from pslearn.cli._arguments import parser

# Each public module, and the package that it needs.
MODULES = dict.fromkeys(
    (
        *("", ".annotation", ".rules", ".active", ".metrics", ".io", ".encoders", ".signals"),
        *(".images", ".datasets", ".inference", ".crfsuite", ".structures", ".testing", ".solvers"),
    ),
    "numpy",
) | {
    ".plot": "matplotlib",
    ".torch": "torch",
    ".transformers": "transformers",
    ".spacy": "spacy",
    ".distributed": "distributed",
}


def parameters(value):
    """The names that may be given by place, in order, then "*" and the keywords.

    A name that must be given ends in "!".
    """
    found, by_place = [], True
    for parameter in inspect.signature(value).parameters.values() if _is_called(value) else ():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if by_place and parameter.kind is parameter.KEYWORD_ONLY:
            found, by_place = [*found, "*"], False
        found.append(parameter.name + "!" * (parameter.default is parameter.empty))
    return [name for name in found if name != "self!"]


def _is_called(value):
    if inspect.isclass(value):
        return not (
            issubclass(value, (Exception, dict, list)) or getattr(value, "_is_protocol", False)
        )
    return inspect.isroutine(value)


def names(suffix):
    """The parameters of each public name of a module, and of its classes' members."""
    module, found = import_module(f"pslearn{suffix}"), {}
    for name in module.__all__:
        value = getattr(module, name)
        found[name] = parameters(value)
        for member in _own_members(value) if inspect.isclass(value) else ():
            held = getattr(value, member)
            found[f"{name}.{member}"] = parameters(held) if inspect.isroutine(held) else []
    return found


def _own_members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("pslearn")]
    found = {name for base in ours for name in vars(base) if not name.startswith("_")}
    # scikit-learn adds the set_*_request methods.
    return sorted(name for name in found if not name.endswith("_request"))


def flags():
    """The flags of each command. One with choices is also listed as flag=choice for each."""
    (commands,) = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        name: [
            flag + choice
            for action in command._actions
            for flag in action.option_strings
            for choice in ["!" * action.required, *(f"={each}" for each in action.choices or ())]
        ]
        for name, command in {"pslearn": parser(), **commands.choices}.items()
    }
