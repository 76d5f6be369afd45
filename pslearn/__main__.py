"""Lets ``python -m pslearn`` stand for the ``pslearn`` command."""

import sys

from pslearn.cli import main

if __name__ == "__main__":
    sys.exit(main())
