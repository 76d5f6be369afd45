"""Load an optional dependency, or say how to install it."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """The imported ``module``, which comes with pslearn's ``extra``."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ModuleNotFoundError(
            f"This needs {module}, which cannot be imported ({error}). In a checkout of pslearn, "
            f'run: pip install ".[{extra}]"',
            name=module,
        ) from error
