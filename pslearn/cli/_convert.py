"""pslearn convert: write any readable file in another format."""

import sys
from argparse import Namespace
from contextlib import AbstractContextManager
from itertools import chain, islice

from pslearn.cli._input import OUTER, Input
from pslearn.cli._terminal import say
from pslearn.io import Writer, are_span_tags, writing

_SAMPLE = 1000  # Sequences that show whether the labels are span tags.


def run(arguments: Namespace) -> None:
    with Input(arguments.file, arguments) as file:
        records = file.records()
        first = list(islice(records, _SAMPLE))
        with opened(arguments.output, arguments, are_span_tags(first)) as writer:
            for record in chain(first, records):
                writer.add(record)
        file.source.dismiss(OUTER)  # The writer has had every span.
    say(f"read {file.source.name} as {file.format}; wrote {writer.count:,} sequences")


def opened(
    output: str, arguments: Namespace, span_tags: bool, predicted: bool = False
) -> AbstractContextManager[Writer]:
    """A writer of the format that the flags name, to a file or to standard output for ``-``."""
    if output == "-" and arguments.to == "spacy" and sys.stdout.isatty():
        raise ValueError("--to spacy is binary; write it to a file")
    file = sys.stdout.buffer if output == "-" else output
    return writing(file, arguments.to, span_tags, predicted, arguments.label_config)
