"""The one check, before a command starts, that it can write its outputs and loses no input."""

import contextlib
import os
import stat
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

_OUTPUTS = {"output": "-o", "save_model": "--save-model"}
_NO_PATHS = ("command", "to", "format", "grammar")
_NO_EXAMPLES = ("model", "start_from", "encoder")
_STREAMING = ("tag", "convert")  # whose output may be - or a device


def check_outputs(arguments: Namespace) -> None:
    """Any other argument that names a file counts as an input, so a new flag is covered too."""
    paths = _output_paths(arguments)
    for name, path in paths.items():
        if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
            if arguments.command in _STREAMING and not os.path.isdir(path):
                continue
            raise ValueError(
                f"cannot write {path}: give {_flag(arguments, name)} the name of a file"
            )
        folder = os.path.dirname(os.path.realpath(path))
        if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
            raise ValueError(f"cannot write {path}: {folder} is no folder that you can write to")
    if len({_identity(path) or os.path.realpath(path) for path in paths.values()}) < len(paths):
        raise ValueError(f"{arguments.output} would hold two outputs; give one another name")
    refuse_overwriting(arguments, _inputs(arguments))


def refuse_overwriting(arguments: Namespace, inputs: Iterable[Any]) -> None:
    """`inputs` are paths, of files or of a model's folder, and open streams."""
    outputs: list[tuple[Any, str, str]] = [(sys.stdout, "standard output", "the redirection")]
    outputs += [
        (p, p, _flag(arguments, n)) for n, p in _output_paths(arguments).items() if p != "-"
    ]
    existing = {key: names for file, *names in outputs if (key := _identity(file))}
    for source in inputs if existing else ():
        is_folder = isinstance(source, Path) and source.is_dir()
        for file in source.iterdir() if is_folder else [source]:
            if (key := _identity(file)) in existing:
                name, flag = existing[key]
                raise ValueError(
                    f"writing {name} would overwrite an input, "
                    f"{'standard input' if file is sys.stdin else file}; give {flag} another name"
                )


def model_beside_answers(arguments: Namespace) -> str:
    return str(arguments.save_model or os.path.splitext(arguments.output)[0] + ".psl")


def _flag(arguments: Namespace, name: str) -> str:
    return "OUT" if arguments.command == "convert" else _OUTPUTS[name]


def _output_paths(arguments: Namespace) -> dict[str, str]:
    paths = {name: path for name in _OUTPUTS if (path := getattr(arguments, name, None))}
    if "save_model" in arguments:
        paths["save_model"] = model_beside_answers(arguments)
    return paths


def _inputs(arguments: Namespace) -> Iterator[Any]:
    for name, given in vars(arguments).items():
        for text in given if isinstance(given, list) else [given]:
            if not isinstance(text, str) or name in _OUTPUTS or name in _NO_PATHS:
                continue
            if name == "encoder":
                yield Path(text.removeprefix("vectors:")).expanduser()
            yield from (sys.stdin if text == "-" else text, text.partition("=")[2])  # TYPE=FILE
            if name not in _NO_EXAMPLES and os.path.isfile(text):
                yield from _files_of_a_pair(text, arguments)


def _files_of_a_pair(path: str, arguments: Namespace) -> list[Path]:
    from pslearn.cli._input import Input  # which --help need not wait for
    from pslearn.io import files_read

    with contextlib.suppress(ValueError):  # no file of examples, or one that the command refuses
        file = Input(path, arguments, classes=[])
        with contextlib.closing(file.source):
            return files_read(file.source, file.format)
    return []


def _identity(file: Any) -> tuple[int, int] | None:
    """What every name of one regular file shares."""
    try:
        status = os.fstat(file.fileno()) if hasattr(file, "fileno") else os.stat(file)
    except (OSError, ValueError, TypeError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
