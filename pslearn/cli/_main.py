"""Runs one command, and turns whatever goes wrong into one line and an exit status."""

import contextlib
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from pslearn.cli._arguments import parser
from pslearn.cli._outputs import check_outputs
from pslearn.cli._terminal import say, with_flags

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # As a shell reports SIGINT and SIGPIPE.


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv`, by default the process's own, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        arguments = parser().parse_args(argv)
        with warnings.catch_warnings(), _tidy_on_sigterm():
            warnings.showwarning = _show_warning
            # Imported only now, so that --help does not wait for NumPy.
            with _kept_for_good() if argv is None else contextlib.nullcontext():
                command = import_module(f"pslearn.cli._{arguments.command}")
            check_outputs(arguments)
            command.run() if arguments.command == "demo" else command.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        say("pslearn: interrupted")
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("PSLEARN_TRACEBACK"):
            raise
        say(f"pslearn: error: {_explain(error)}")
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        return 1
    return 0


@contextlib.contextmanager
def _kept_for_good() -> Iterator[None]:
    """Keep the garbage collector off what is made here. It takes a sixth of a short command."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if collecting:
            gc.enable()


@contextlib.contextmanager
def _tidy_on_sigterm() -> Iterator[None]:
    """Leave by an exception, so that half-written files and encoded examples are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _discard_output() -> None:
    """Keep Python from failing again when it flushes the streams at exit."""
    with contextlib.suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory; --min-count or --hash-size makes a model smaller"
    if isinstance(error, ValueError | OSError | ImportError):
        return with_flags(error)
    return f"{error!r}, which is a fault in pslearn; PSLEARN_TRACEBACK=1 shows where"


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    say(f"pslearn: warning: {with_flags(message)}")
