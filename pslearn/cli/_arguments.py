"""The commands and their flags. This imports nothing heavy, so that a command starts at once."""

import argparse
from collections.abc import Iterator
from importlib import import_module
from itertools import chain
from typing import Any, NoReturn

from pslearn import __version__
from pslearn.cli._terminal import safe

CHANNELS = (
    "noisy:RATE, noisy:auto, unmarked:RECALL, unmarked:auto, unmarked:share=SHARE (each may end in "
    ",by=name), crowd, rules, timestamps, timestamps:MISSED, independent:RATE, quasi-independent, "
    "complementary, missing-at-random:SHARE"
)
_LABEL_CONFIG = "with --to label-studio, the project's configuration, for its names"
_FILE = "a file, which may be compressed, or - for standard input"


class _Names:
    """The keys of the library's own tables, which are imported only when they are needed."""

    def __init__(self, module: str, *tables: str, first: tuple[str, ...] = ()) -> None:
        self._module, self._tables, self._first = module, tables, first

    def __iter__(self) -> Iterator[str]:
        module = import_module(f"pslearn.{self._module}")
        return chain(self._first, *(getattr(module, table) for table in self._tables))


def _choice(add: Any, flag: str, names: _Names, help: str, **more: Any) -> None:
    action = add(flag, metavar="NAME", **more)
    # Set afterwards, since argparse would otherwise list them to check the help text.
    action.choices, action.help = names, help.format("%(choices)s")


_FORMATS = _Names("io._registry", "FORMATS", "ALIASES", "SCHEMAS")
_WRITTEN = _Names("io._registry", "WRITERS")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"pslearn: error: {safe(message)} (see {self.prog} --help)\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="pslearn", description="Train and use taggers on partly and weakly labelled files."
    )
    top.add_argument("--version", action="version", version=f"pslearn {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=f"{purpose.capitalize()}.", allow_abbrev=False
        )

    command("demo", "learn to read handwritten postcodes with most labels hidden")
    _train(command("train", "train a model on labelled files"))
    _distill(command("distill", "train a fast tagger on a slow one's labels for unlabelled text"))
    _tag(command("tag", "label a file or a pipe"))
    _evaluate(command("evaluate", "score a model against a labelled file"))
    _convert(command("convert", "write a labelled file in another format"))
    _inspect(command("inspect", "describe a model, or what is read from a file"))
    _label(command("label", "label texts in a browser, by correcting a model's guesses"))
    _suspects(command("suspects", "list the labels in files that are likeliest to be wrong"))
    return top


def _train(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("files", nargs="+", metavar="FILE", help=_FILE)
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add("-q", "--quiet", action="store_true", help="print only warnings and errors")
    _reading(command)
    add = command.add_argument_group("learning").add_argument
    add(
        "--annotation",
        metavar="CHANNEL",
        help=f"how the labels arose: {CHANNELS} "
        "(default: crowd if there are several annotators, and otherwise right where given)",
    )
    add(
        "--weak",
        action="extend",
        nargs="+",
        metavar="FILE",
        help="labels from a model or another unreliable source, beside the true ones; the texts "
        "may overlap",
    )
    add(
        "--names",
        action="append",
        default=[],
        metavar="TYPE=FILE",
        help="a rule that marks the names in this file, one a line; the text then needs no labels",
    )
    add(
        "--patterns",
        action="append",
        default=[],
        metavar="FILE",
        help="more rules: on each line a type, a space and a regular expression",
    )
    add("--ignore-case", action="store_true", help="in names and patterns")
    _choice(add, "--loss", _Names("_losses", "LOSSES"), "{} (default: ramp; for ARFF, likelihood)")
    _choice(add, "--surrogate", _Names("_losses", "SURROGATES"), "of the additive loss: {}")
    _choice(add, "--solver", _Names("solvers", "SOLVERS", first=("auto",)), "{} (default: auto)")
    add("--alpha", type=float, metavar="X", help="the penalty (default: chosen from the data)")
    add("--l1-ratio", type=float, metavar="X", help="its L1 share, 0 to 1, for a sparse model")
    add("--max-iter", type=_count, metavar="N", help="the most passes in each stage")
    add("--max-time", type=float, metavar="SECONDS", help="stop then, and keep what there is")
    add("--validation", metavar="FILE", help="examples for stopping early and for unmarked:auto")
    add("--checkpoint", metavar="FOLDER", help="lets the same command resume a killed run")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    _threads(add)
    add = command.add_argument_group("scores").add_argument
    add("--grammar", metavar="PATTERN", help="a regular expression over labels: 'a+ (b{3,} a+)*'")
    add("--durations", action="store_true", default=None, help="score each segment's length too")
    add("--beam", type=_count, metavar="N", help="labels to keep; default: 16 of over 256")
    add("--hidden", type=_units, metavar="N", help="a hidden layer of N units, or auto, or none")
    classifiers = _Names("cli._scorer_flags", "ESTIMATORS")
    _choice(add, "--estimator", classifiers, "take the scores from a scikit-learn classifier: {}")
    _encoder(add)
    add = command.add_argument_group("recordings", "Each FILE is a table of samples.").add_argument
    add("--intervals", nargs="+", metavar="FILE", help="a table of start, end and label for each")
    add("--interval-columns", metavar="NAMES", help="those three, if their names are unusual")
    add("--time-column", type=_column, metavar="COLUMN", help="or none (default: detected)")
    add("--rate", type=float, metavar="HZ", help="samples in a second, if they have no times")
    add("--background", metavar="LABEL", help="the label of the gaps (default: not known)")
    add("--hop", type=_count, metavar="N", help="samples for each frame (default: by the labels)")
    add("--widths", type=_columns, metavar="N,N", help="of the windows, in samples")
    add = command.add_argument_group("features and size").add_argument
    add("--templates", metavar="FILE", help="window templates over --columns, one a line")
    _size(add)


def _distill(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="the teacher")
    add("files", nargs="+", metavar="TEXTS", help=f"{_FILE}; any labels in it are ignored")
    add("-o", "--output", required=True, metavar="STUDENT", help="the model file to write")
    add("--labelled", metavar="FILE", help="true labels, which overrule the teacher's")
    add("--cache", metavar="FOLDER", help="keeps the teacher's answers, so a killed run resumes")
    add("--encoder", metavar="SOURCE", help="for the student, as in train; try vectors:NAME")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("-q", "--quiet", action="store_true", help="print only warnings and errors")
    command.set_defaults(device=None, encoder_cache=None, labels=None)
    _threads(add)
    _size(command.add_argument_group("size").add_argument)
    _reading(command, arff=False)


def _size(add: Any) -> None:
    add("--min-count", type=_count, metavar="N", help="drop features that occur less often")
    add("--hash-size", type=_count, metavar="N", help="hash the features into N columns")
    add("--prune", action="store_true", help="drop the weakest weights, for a small model file")


def _tag(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL")
    add("file", nargs="?", default="-", metavar="FILE", help=f"{_FILE} (the default)")
    add("--json", action="store_true", help="write JSON Lines, with spans and character offsets")
    add("--confidence", action="store_true", help="add the probability of each label")
    add("--uncertain", type=_count, metavar="N", help="list only the N least certain tokens")
    add("--fields", action="store_true", help="write records, as for a model trained on them")
    add("--keep-labels", action="store_true", help="keep the file's labels and fill in the rest")
    _choice(add, "--to", _WRITTEN, "write one of {}")
    add("--label-config", metavar="XML", help=_LABEL_CONFIG)
    add("-o", "--output", metavar="FILE", help="with --to or a recording, the file to write")
    add("--time-column", type=_column, metavar="COLUMN", help="of a recording, or none")
    _threads(add)
    _reading(command)


def _evaluate(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL")
    add("file", metavar="FILE", help=_FILE)
    add("--json", action="store_true", help="write one JSON object, with scores as fractions")
    _threads(add)
    _reading(command)


def _convert(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="IN", help=_FILE)
    add("output", metavar="OUT", help="the file to write, or - for standard output")
    _choice(add, "--to", _WRITTEN, "one of {}", required=True)
    add("--label-config", metavar="XML", help=_LABEL_CONFIG)
    _reading(command)


def _inspect(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help="a model, or a file of examples")
    add("--top", type=_count, default=5, metavar="N", help="features for each class (default: 5)")
    add("--json", action="store_true", help="write one JSON object")
    _reading(command)


def _label(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("texts", metavar="TEXTS", help="plain text, or any other file that tag reads")
    add("--labels", dest="types", metavar="TYPES", help="the types of span, such as PER,LOC")
    add("-o", "--output", required=True, metavar="ANSWERS", help="the answers file; it is resumed")
    add("--save-model", metavar="MODEL", help="default: ANSWERS with the suffix .psl")
    add("--port", type=_port, default=0, metavar="N", help="default: any free one")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--language", metavar="CODE", help="such as en or de, to find the ends of sentences")
    _encoder(add)
    add = command.add_mutually_exclusive_group().add_argument
    add("--weak", metavar="FILE", help="texts with unreliable labels, for guesses from the start")
    add("--start-from", metavar="MODEL", help="a tagger to improve; its file is not changed")
    add("--names", action="append", metavar="TYPE=FILE", help="one name a line; may be repeated")
    _reading(command, arff=False)
    command.set_defaults(labels=None, quiet=False)


def _suspects(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("files", nargs="+", metavar="FILE", help=_FILE)
    add("-n", "--top", type=_count, default=20, metavar="N", help="how many (default: 20)")
    add("--json", action="store_true", help="write JSON Lines")
    add("--templates", metavar="FILE", help="window templates over --columns, one a line")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    _threads(add)
    _reading(command)


def _encoder(add: Any) -> None:
    add(
        "--encoder",
        metavar="SOURCE",
        help="add pretrained vectors: a transformer's name on the Hugging Face hub or its folder; "
        "vectors:NAME for only its input embeddings; or a word2vec, GloVe or fastText text file",
    )
    add("--device", metavar="NAME", help="for the transformer (default: a CUDA GPU, or the CPU)")
    add("--encoder-cache", metavar="FOLDER", help="keeps the transformer's vectors for later runs")


def _threads(add: Any) -> None:
    add("--threads", type=int, metavar="N", help="default: 1; -1 is all cores")


def _reading(command: argparse.ArgumentParser, arff: bool = True) -> None:
    add = command.add_argument_group("reading", "Columns count from 0, or go by name.").add_argument
    _choice(add, "--format", _FORMATS, "one of {} (default: detected)")
    add("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8)")
    add(
        "--columns",
        type=_columns,
        metavar="COLUMNS",
        help="the column or JSON key of the words; several, such as 0,1, all give features",
    )
    add(
        "--label-column",
        type=_columns,
        metavar="COLUMNS",
        help="the column or JSON key of the labels; several, such as 2,3 or 2:, are annotators",
    )
    add("--sentence-column", type=_column, metavar="COLUMN", help="the sentence ids of a table")
    add("--delimiter", type=_delimiter, metavar="CHARACTER", help="such as ; or tab or space")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add(
        "--missing-label",
        action="append",
        metavar="LABEL",
        help="a label that means 'not known', such as _ or ?; may be repeated. "
        "'' says that every other label is a class",
    )
    add(
        "--candidates",
        nargs="?",
        const="|",
        metavar="SEPARATOR",
        help="read B-PER|B-ORG as 'one of these' (default separator: |)",
    )
    add("--label-names", metavar="FILE", help="a JSON list or object that names numbered labels")
    if arff:
        hint = "ARFF: the last N attributes, or Mulan's"
        add("--labels", type=_column, metavar="N|XML", help=hint)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def _units(text: str) -> int | str:
    return text if text in ("auto", "none") else _count(text)


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 1 << 16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


def _column(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        return text.strip()


def _columns(text: str) -> Any:
    ends = [_column(end) if end else None for end in text.split(":")]
    if len(ends) == 2 and not any(isinstance(end, str) for end in ends):
        return slice(*ends)
    return [_column(each) for each in text.split(",") if each] if "," in text else _column(text)


def _delimiter(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
