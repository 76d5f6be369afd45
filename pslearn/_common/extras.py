"""Load an optional dependency, or say how to install it."""

import re
from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """The imported ``module``, which comes with pslearn's ``extra``."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ModuleNotFoundError(
            f"This needs {module}, which cannot be imported ({error}). {_how_to_add(extra)}",
            name=module,
        ) from error


def _how_to_add(extra: str) -> str:
    """A sentence with the command that installs an extra.

    The command names the extra's own packages. One that named pslearn would need the checkout,
    wheel or URL that it came from, since the name on PyPI is someone else's.
    """
    from importlib import metadata  # slow to import

    try:
        packages = _packages(extra, metadata.requires("pslearn") or [])
    except metadata.PackageNotFoundError:  # pslearn runs from a checkout
        packages = []
    quoted = " ".join(f'"{package}"' for package in dict.fromkeys(packages or [f".[{extra}]"]))
    return f"To add the extra {extra!r}, run: pip install {quoted}"


def _packages(extra: str, requirements: list[str]) -> list[str]:
    """What the extra requires, with the packages of the extras that it includes."""
    packages = []
    for line in requirements:
        package, _, marker = line.partition(";")
        if marker.strip() != f'extra == "{extra}"':
            continue
        if included := re.fullmatch(r"pslearn\[(.*)\]", package):
            for name in included[1].split(","):
                packages += _packages(name, requirements)
        else:
            packages.append(package)
    return packages
