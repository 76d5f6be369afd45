"""A second peer for sequences: Vowpal Wabbit's learning to search."""

from pathlib import Path

BITS = 24  # of its table of weights; its default of 18 is far too few for millions of them


def write(path: Path, X: list, y: list, tags: list[str]) -> None:
    """Its text format, in which `|` and `:` have a meaning."""
    plain = str.maketrans("|:", "/;")
    numbers = {tag: k for k, tag in enumerate(tags, 1)}
    with path.open("w", encoding="utf-8") as file:
        for items, labels in zip(X, y, strict=True):
            for features, label in zip(items, labels, strict=True):
                file.write(f"{numbers.get(label, 1)} | {' '.join(features).translate(plain)}\n")
            file.write("\n")


def train(examples: Path, model: Path, n_tags: int) -> None:
    _run("--search", n_tags, "--search_task", "sequence", "-b", BITS, "-d", examples, "-f", model)


def tag(examples: Path, model: Path, tags: list[str]) -> list[list[str]]:
    out = model.with_suffix(".tags")
    _run("-t", "-i", model, "-d", examples, "-p", out)
    lines = filter(None, map(str.split, out.read_text().splitlines()))
    return [[tags[int(number) - 1] for number in line] for line in lines]


def _run(*arguments: object) -> None:
    from vowpalwabbit import Workspace

    Workspace(arg_list=["--quiet", *map(str, arguments)]).finish()
