"""pslearn label: serve a page on which to correct the model's guesses."""

import contextlib
import gc
import os
import sys
import unicodedata
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from pslearn._labelling import AnswersFile, Learner, Refitter, Sentence, Server, Session, WeakLabels
from pslearn._text import Tokenizer, locate, schemes, sentences
from pslearn.cli._input import Input, read_text
from pslearn.cli._outputs import model_beside_answers
from pslearn.cli._scorer_flags import encoder_of
from pslearn.cli._terminal import say
from pslearn.estimators import SequenceTagger, load
from pslearn.io import Record, convert_scheme, is_crowd, word_of

# A sentence is shown, and written with each answer, whole. A longer one is cut into pieces.
_MOST_TOKENS = 200
_LONGEST_LABEL = 100


def run(arguments: Namespace) -> None:
    model_path = model_beside_answers(arguments)
    _check_paths(arguments, model_path)
    start = _starting_model(arguments.start_from) if arguments.start_from else None
    rules = dict(map(_name_list, arguments.names or []))
    weak = _weak_labels(arguments) if arguments.weak else []
    types = _types(arguments, start, weak)
    encoder = _encoder(arguments)
    # The first refits have a handful of labels, and nobody can act on this.
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    with contextlib.closing(Server(arguments.port)) as server:
        pool = _read_pool(arguments, start)
        refitter = Refitter(
            pool, arguments.seed, start=start, rules=rules, weak=weak, encoder=encoder
        )
        learner = Learner(pool, refitter, model_path, arguments.seed)
        with contextlib.closing(AnswersFile(arguments.output)) as file:
            say(f"{len(pool):,} different sentences; {len(file.steps):,} answers so far")
            session = Session(pool, types, file, learner, arguments.seed)
            _favour_answers()
            say("open this address in a browser; Ctrl-C ends")
            with contextlib.suppress(KeyboardInterrupt, SystemExit):  # Ctrl-C and SIGTERM
                print(server.address, flush=True)
                server.run(session)
            say(f"{len(file.steps):,} answers are in {arguments.output}")
            learner.finish()
    if learner.error:
        raise ValueError(f"the model could not be refitted and saved: {learner.error}")
    say(f"wrote {model_path}" if learner.is_saved else "there are too few answers for a model")


def _favour_answers() -> None:
    """Keep the refitting thread from holding up the one that answers."""
    gc.freeze()  # A full collection would walk every sentence, for 100 ms or more.
    sys.setswitchinterval(0.001)  # An answer waits this long at each of its system calls.


def _check_paths(arguments: Namespace, model_path: str) -> None:
    is_new = not os.path.exists(arguments.output)
    if is_new and os.path.exists(model_path) and not arguments.save_model:
        raise ValueError(f"{model_path} exists; say with --save-model where the model should go")


def _starting_model(path: str) -> SequenceTagger:
    model = load(path)
    if not (isinstance(model, SequenceTagger) and schemes.look_like_tags(model.classes_.tolist())):
        raise ValueError(f"{path} is no tagger of spans, with labels such as B-PER and O")
    return model


def _name_list(entry: str) -> tuple[str, Any]:
    from pslearn.rules import Names

    kind, _, path = entry.partition("=")
    if not path:
        raise ValueError(f"--names takes TYPE=FILE, such as LOC=cities.txt, not {entry!r}")
    names = [name for line in read_text(path).split("\n") if (name := line.strip())]
    if not names:
        raise ValueError(f"{path} has no name in it; write one on each line")
    return entry, Names(names, _clean(kind))


def _encoder(arguments: Namespace) -> Any:
    if arguments.encoder and arguments.start_from:
        raise ValueError("--encoder does not go with --start-from, whose model has its features")
    if (encoder := encoder_of(arguments)) is not None:
        encoder([["word"]])  # A download, or a wrong name, should not wait for the first answers.
    return encoder


def _weak_labels(arguments: Namespace) -> WeakLabels:
    with Input(arguments.weak, arguments) as file:
        records = list(file.records())
    tags = {label for record in records for label in record.labels if isinstance(label, str)}
    if any(is_crowd(label) for record in records for label in record.labels):
        raise ValueError(f"{arguments.weak} has several annotators; choose one with --label-column")
    if not (schemes.look_like_tags(tags) and any(schemes.split_tag(tag)[1] for tag in tags)):
        raise ValueError(f"{arguments.weak} marks no spans, with labels such as B-PER and O")
    labels = convert_scheme([record.labels for record in records], "IOB2")
    words = (list(map(word_of, record.items)) for record in records)
    return list(zip(words, labels, strict=True))


def _types(arguments: Namespace, start: SequenceTagger | None, weak: WeakLabels) -> list[str]:
    given = [_clean(kind) for kind in (arguments.types or "").split(",")]
    listed = [_clean(entry.partition("=")[0]) for entry in arguments.names or []]
    tags = sorted({tag for _, labels in weak for tag in labels if isinstance(tag, str)})
    known = [schemes.split_tag(tag)[1] for tag in (tags if start is None else start.classes_)]
    types = [kind for kind in dict.fromkeys([*given, *listed, *known]) if kind and kind != "O"]
    if not types:
        raise ValueError("name the types of span to mark, as in --labels PER,LOC")
    folded: dict[str, str] = {}
    for kind in types:
        if kind[:2] in ("B-", "I-"):
            raise ValueError(f"--labels takes types such as {kind[2:]}, not tags such as {kind}")
        if len(kind) > _LONGEST_LABEL:
            raise ValueError(f"the label {kind!r:.40} has over {_LONGEST_LABEL} characters")
        if folded.setdefault(kind.casefold(), kind) != kind:
            raise ValueError(f"the labels {folded[kind.casefold()]} and {kind} differ only in case")
    return types


def _clean(kind: str) -> str:
    """A label as the readers will give it back."""
    return unicodedata.normalize("NFC", kind.strip())


def _read_pool(arguments: Namespace, start: SequenceTagger | None) -> list[Sentence]:
    tokenizer = Tokenizer() if start is None else start.tokenize
    classes = [] if start is None else start.classes_.tolist()
    with Input(arguments.texts, arguments, None, classes, labelled=False) as file:
        if file.format in ("arff", "crfsuite"):
            raise file.source.error(None, f"this is read as {file.format}, which has no text")
        found = chain.from_iterable(
            _sentences(record, tokenizer, arguments.language) for record in file.records()
        )
        pool = list(dict.fromkeys(found))
    if not pool:
        raise ValueError(f"there is no text in {file.source.name}")
    return pool


def _sentences(record: Record, tokenizer: Callable, language: str | None) -> Iterator[Sentence]:
    """Running text is cut here. A file that has only tokens keeps them."""
    text = record.text
    if text is None:
        if not all(isinstance(item, str) for item in record.items):
            raise ValueError(f"line {record.line} has features, not words; give one --columns")
        text = " ".join(record.items)
        cut = [locate(record.items, text) or []]
    else:
        cut = list(sentences(text, tokenizer, language))
    for offsets in cut:
        for first in range(0, len(offsets), _MOST_TOKENS):
            piece = offsets[first : first + _MOST_TOKENS]
            words = [text[start:end] for start, end in piece]
            shown = text[piece[0][0] : piece[-1][1]]
            yield Sentence(shown if locate(words, shown) else " ".join(words), tuple(words))
