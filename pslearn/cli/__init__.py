"""The ``pslearn`` command."""

from pslearn.cli._main import main

__all__ = ["main"]
