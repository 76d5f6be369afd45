"""--names, --patterns and --annotation rules."""

from argparse import Namespace
from typing import Any

from pslearn.cli._input import read_text
from pslearn.io import Record, is_crowd
from pslearn.rules import Names, Pattern


def rules_of(arguments: Namespace) -> dict[str, Any] | None:
    """The rules that the flags give, each under its type and its place."""
    rules: dict[str, Any] = {}
    for kind, path in name_lists(arguments):
        names = [line for line in read_text(path).split("\n") if line.strip()]
        if not names:
            raise ValueError(f"{path} is empty; give one name a line")
        if any("\t" in name.strip() for name in names):
            raise ValueError(f"{path} has tabs, as a table does; give one name a line")
        rules[f"{kind}={path}"] = Names(names, kind, ignore_case=arguments.ignore_case)
    for path in arguments.patterns:
        rules |= _patterns(path, arguments.ignore_case)
    if arguments.ignore_case and not rules:
        raise ValueError("--ignore-case is for --names and --patterns")
    if rules and arguments.annotation:
        raise ValueError("with --names or --patterns, labels are taken as true; drop --annotation")
    return rules or None


def name_lists(arguments: Namespace) -> list[tuple[str, str]]:
    pairs = [given.partition("=") for given in arguments.names]
    for (kind, _, path), given in zip(pairs, arguments.names, strict=True):
        if not kind.strip() or not path:
            raise ValueError(f"--names {given} must be TYPE=FILE, as in --names PER=people.txt")
    return [(kind.strip(), path) for kind, _, path in pairs]


def _patterns(path: str, ignore_case: bool) -> dict[str, Pattern]:
    rules = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        fields = line.strip().split(None, 1)
        if not fields or fields[0].startswith("#"):
            continue
        if len(fields) < 2 or not fields[0].replace("-", "_").isidentifier():
            raise ValueError(
                f"{path}, line {number}: write a type, a space and a regular expression, as in "
                r"YEAR (19|20)\d\d"
            )
        try:
            rules[f"{path}:{number}"] = Pattern(fields[1], fields[0], ignore_case=ignore_case)
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    if not rules:
        raise ValueError(f"{path} has no pattern")
    return rules


def tags_of(rules: dict[str, Any] | None) -> list[str] | None:
    """The classes by which a file of labelled columns is told from plain text."""
    if rules is None:
        return None
    return ["O", *(f"{prefix}-{rule.type}" for rule in rules.values() for prefix in "BIESLU")]


def as_votes(record: Record, several: bool) -> Record:
    """With every O left out, since a rule's O abstains. Unless `several`, a column is one rule."""

    def votes(label: Any) -> Any:
        if label is None or (several and not is_crowd(label)):  # true labels, from another file
            return label
        return {r: tag for r, tag in (label if several else {0: label}).items() if tag != "O"}

    return record._replace(labels=list(map(votes, record.labels)))
