"""Describe public names, signatures and flags as JSON. interface.json is that of version 0.1.0."""

import argparse
import inspect
import json
from importlib import import_module
from pathlib import Path

from pslearn.cli._arguments import parser

STORED = Path(__file__).with_name("interface.json")
MODULES = ["pslearn"] + [
    f"pslearn.{name}"
    for name in (
        *("annotation", "metrics", "io", "images", "datasets", "plot", "inference", "torch"),
        *("structures", "testing", "solvers", "distributed"),
    )
]


def signature(function):
    """One "KIND name=default" for each parameter."""
    found = []
    for parameter in inspect.signature(function).parameters.values():
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        found.append(f"{parameter.kind.name} {parameter.name}{default}")
    return found


def describe(module_name):
    """Each public name with its signature, or None if it is not called."""
    module, found = import_module(module_name), {}
    for name in module.__all__:
        value = getattr(module, name)
        found[name] = signature(value) if _is_called(value) else None
        if inspect.isclass(value):
            for member in _own_members(value):
                held = getattr(value, member)
                found[f"{name}.{member}"] = signature(held) if inspect.isroutine(held) else None
    return found


def _is_called(value):
    if inspect.isclass(value):
        return not (issubclass(value, Exception) or getattr(value, "_is_protocol", False))
    return callable(value)


def _own_members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("pslearn")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    # scikit-learn adds the set_*_request methods.
    return sorted(name for name in names if not name.endswith("_request"))


def flags():
    """For each command, what each of its flags and positional arguments takes."""
    (commands,) = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    found = {}
    for name, command in {"": parser(), **commands.choices}.items():
        found[name] = {
            flag: {
                "nargs": action.nargs,
                "required": action.required,
                "choices": action.choices and list(action.choices),
            }
            for action in command._actions
            for flag in action.option_strings or [action.dest]
        }
    return found


if __name__ == "__main__":
    contents = {"modules": {name: describe(name) for name in MODULES}, "commands": flags()}
    with STORED.open("x") as file:
        file.write(json.dumps(contents, indent=1) + "\n")
