"""Labelled sequences, encoded once into a folder of shards."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pslearn import _storage
from pslearn._data import (
    FileShard,
    Packed,
    Tables,
    concatenate,
    n_bytes,
    offsets_of,
    with_unit_mean,
    write_shard,
)
from pslearn._features import Encoder, Tally, shown
from pslearn._model import labels_as_read
from pslearn.annotation import Codebook, ConstraintCounts, SplitLabels
from pslearn.estimators._base import weightless_counts
from pslearn.estimators._sequence_labels import expect
from pslearn.rules import Voting

T = TypeVar("T")

KIND, VERSION = "corpus", 2
_INDEX = "corpus.index"
_OWN_FILE = re.compile(r"\d{6,}\.shard|\.(\d{6,}\.shard|corpus\.index)\.[0-9a-f]+\.part")
IN_MEMORY = 3_000_000  # strings, at about 100 bytes each, beyond which examples go to a corpus
_BATCH_ITEMS = 1 << 15
_SHARD_BYTES = 1 << 25


class Corpus(_storage.Stored):
    """Encoded sequences and labels on disk, which ``SequenceTagger.fit`` takes in place of X, y.

    ``SequenceTagger.encode`` writes one. Training maps a few shards at a time, so its memory
    depends on the model and not on the corpus.

    Parameters
    ----------
    folder : path

    Attributes
    ----------
    folder : pathlib.Path
    n_items, n_labelled : int
        Items in all sequences, and those with a label. ``len(corpus)`` counts the sequences.
    n_features : int
    classes : ndarray

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from pslearn import Corpus, SequenceTagger
    >>> examples = iter([(["Ada", "runs"], ["NAME", "VERB"]), (["Go"], [None])])
    >>> with TemporaryDirectory() as folder:
    ...     _ = SequenceTagger().encode(examples, folder)
    ...     corpus = Corpus(folder)
    ...     tagger = SequenceTagger().fit(corpus)
    >>> len(corpus), corpus.n_labelled, tagger.predict([["Ada", "runs"]])
    (2, 2, [['NAME', 'VERB']])
    """

    _encoder: Encoder
    _codebook: Codebook
    _rules: list[str | int] | None = None  # the names of those that labelled it
    _has_probabilities = False
    _scheme: str | None = None  # of their tags
    _constraint_counts: ConstraintCounts | None = None
    _alphabets: list[list[Any]] | None = None  # the classes that each shard's automata know

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        index = self.folder / _INDEX
        if self.folder.exists() and not index.is_file():
            raise ValueError(
                f"{os.fspath(folder)!r} has no {_INDEX}: it is not a corpus, or its encoding was "
                "cut short. Make one with SequenceTagger.encode."
            )
        state = _storage.read(index, kind=KIND, version=VERSION)
        with _storage.refusing(index, KIND):
            self._encoder, self._codebook = state["encoder"], state["codebook"]
            self._rules, self._scheme = state.get("rules") or (None, None)
            self._has_probabilities = bool(state.get("has_probabilities"))
            self._constraint_counts, self._alphabets = state.get("constraints") or (None, None)
            _storage.check_types(Corpus, vars(self))
            self._digests = [str(digest) for digest in state["digests"]]
            self._sizes = _counts(state["sizes"], len(self._digests))
            self._counts = _counts(state["counts"], self._codebook.n_codes)
        self.n_items = int(self._counts.sum())
        self.n_labelled = int(self._counts[1:].sum())
        self.n_features = self._encoder.n_dense + self._encoder.n_sparse
        self.classes = self._codebook.classes

    def __len__(self) -> int:
        return int(self._sizes.sum())

    def __repr__(self) -> str:
        return f"Corpus({str(self.folder)!r})"

    def _recode(
        self, codebook: Codebook, weights: NDArray | None
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """What each stored code is in ``codebook``, which grows; and how often its codes occur."""
        stored = self._codebook
        if self._has_probabilities and codebook.annotation is not None:
            raise ValueError(
                f"{self!r} holds probabilities, which {codebook.annotation!r} cannot produce. "
                "Fit it with annotation=None."
            )
        try:
            codes = codebook.encode([stored.label(code) for code in range(stored.n_codes)])
        except ValueError as error:
            raise ValueError(f"Among the distinct labels of {self!r}: {error}") from None
        counts = np.zeros(codebook.n_codes, np.int64)
        np.add.at(counts, codes, self._counts)
        if weights is not None and weights.any() and not weights.all():
            by_shard = np.split(weights, offsets_of(self._sizes)[1:-1])
            for shard, own in zip(self._files(codes), by_shard, strict=True):
                counts -= weightless_counts(shard.load(), own, len(counts))
        return codes, counts

    def _files(self, codes: NDArray[np.int32], tables: Tables | None = None) -> list[FileShard]:
        widths = self._encoder.n_dense, self._encoder.n_sparse
        return [
            FileShard(str(self.folder / _shard_name(i)), digest, *widths, codes, tables=tables)
            for i, digest in enumerate(self._digests)
        ]

    def _shards(
        self, codes: NDArray[np.int32], tables: Tables, weights: NDArray | None, classes: list[Any]
    ) -> list[FileShard]:
        """``weights`` are scaled to a mean of 1 over the labelled sequences."""
        shards = self._files(codes, tables)
        for shard, alphabet in zip(shards, self._alphabets or (), strict=False):
            shard.meanings = _meanings(alphabet, classes)
        if weights is not None:
            starts = offsets_of(self._sizes)
            pairs = zip(shards, starts, strict=False)
            counted = np.concatenate([s.load().labelled() + start for s, start in pairs])
            if len(counted := counted[weights[counted] > 0]):
                weights = with_unit_mean(weights, counted)
            for shard, own in zip(shards, np.split(weights, starts[1:-1]), strict=True):
                shard.sample_weight = own
        return shards

    def _scheme_for(self, rules: Any) -> str | None:
        """That of its rules' tags, unless a tagger's ``rules`` are not those that labelled it."""
        if rules is not None and list(rules) != self._rules:
            raise ValueError(
                f"{self!r} was encoded with the rules {shown(self._rules)}, but the tagger has "
                f"{shown(list(rules))}. Encode the corpus with this tagger."
            )
        return self._scheme

    def _encoder_for(self, asked: Encoder, fitted: Encoder | None) -> Encoder:
        """The corpus's encoder, unless it goes against a tagger's parameters or fitted features."""
        own, defaults = self._encoder.settings, Encoder().settings
        for name, value in asked.settings.items():
            if value not in (own[name], defaults[name]):
                raise ValueError(
                    f"{self!r} was encoded with {name}={shown(own[name])}, but the tagger has "
                    f"{shown(value)}. Leave {name} at its default, or encode the corpus anew."
                )
        if fitted is not None and not self._encoder.extends(fitted):
            raise ValueError(
                f"{self!r} numbers its features differently from the fitted model, so training "
                "cannot go on from it. Encode the corpus with this tagger and warm_start=True."
            )
        return self._encoder


def write_corpus(
    examples: Iterable[tuple[Any, Any]],
    folder: str | os.PathLike[str],
    encoder: Encoder,
    codebook: Codebook,
    n_threads: int,
    function: Any = None,
    voting: Voting | None = None,
    scheme: str | None = None,
) -> Corpus:
    """The index is written last, so a folder that has one is complete."""
    folder = _emptied(Path(folder))
    digests: list[str] = []
    sizes: list[int] = []
    counts = np.zeros(0, np.int64)
    is_new, has_numbers, has_probabilities = encoder.kind is None, False, False
    whole: list[ConstraintCounts] = []
    alphabets = []
    batches = _encoded(examples, encoder, codebook, n_threads, function, voting, scheme, whole)
    for shard, alphabet in _shards(batches):
        alphabets.append(alphabet)
        digests.append(write_shard(folder / _shard_name(len(digests)), shard))
        sizes.append(len(shard))
        has_probabilities |= shard.probabilities is not None
        has_numbers |= encoder.kind == "matrix" or shard.rows.values is not None
        counts = np.pad(counts, (0, codebook.n_codes - len(counts)))
        counts += np.bincount(shard.codes, minlength=len(counts))  # type: ignore[arg-type]
    if encoder.kind is None or not counts.any():
        raise ValueError("The examples have no item. Give pairs of a sequence and its labels.")
    if is_new and has_numbers and counts.sum() > _BATCH_ITEMS:
        digests = _rescaled(folder, digests, encoder, codebook.n_codes)
    if voting is not None:
        voting.check()
        codebook.add_classes(voting.classes)
        encoder.columns_named(voting.feature_names, grow=True)
    state: dict[str, Any] = {
        "rules": voting and (list(voting.rules), voting.scheme),
        "has_probabilities": has_probabilities,
        "encoder": encoder,
        "codebook": codebook,
        "digests": digests,
        "sizes": np.array(sizes, np.int64),
        "counts": counts,
    }
    if whole:
        total = sum(whole, ConstraintCounts())
        total.report()
        state["constraints"] = total, alphabets
    _storage.write(folder / _INDEX, state, kind=KIND, version=VERSION)
    return Corpus(folder)


def _rescaled(folder: Path, digests: list[str], encoder: Encoder, n_codes: int) -> list[str]:
    """Write the shards again if the scaling of the first batch does not suit them all."""
    codes, widths = np.arange(n_codes, dtype=np.int32), (encoder.n_dense, encoder.n_sparse)
    shards = [
        FileShard(str(folder / _shard_name(i)), digest, *widths, codes, verified=True)
        for i, digest in enumerate(digests)
    ]
    convert = encoder.rescale((shard.load().rows for shard in shards), len(shards))
    if convert is None:
        return digests
    rewritten = []
    for shard in shards:
        data = shard.load()
        rewritten.append(write_shard(shard.path, replace(data, rows=convert(data.rows))))
    return rewritten


def _shard_name(number: int) -> str:
    return f"{number:06}.shard"


def _counts(array: Any, length: int) -> NDArray[np.int64]:
    array = np.asarray(array)
    if array.dtype != np.int64 or array.shape != (length,) or (array < 0).any():
        raise ValueError(f"expected {length} counts")
    return array


def _emptied(folder: Path) -> Path:
    """Remove what an unfinished encoding left, and refuse a folder with anything else."""
    if folder.is_file():
        raise ValueError(f"{str(folder)!r} is a file. Give a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    names = sorted(os.listdir(folder))
    if _INDEX in names:
        raise ValueError(
            f"{str(folder)!r} already holds a corpus. Open it with Corpus(folder), or delete it."
        )
    for name in names:
        if not _OWN_FILE.fullmatch(name):
            raise ValueError(f"{str(folder)!r} holds {name!r}. Give a new or empty folder.")
    for name in names:
        (folder / name).unlink()
    return folder


def drained(held: list[T]) -> Iterator[T]:
    """Examples that were held in memory, each let go as it is passed on to a corpus."""
    held.reverse()
    while held:
        yield held.pop()


def _batches(examples: Iterable[tuple[Any, Any]]) -> Iterator[tuple[list[Any], list[Any]]]:
    if not isinstance(examples, Iterable):
        raise ValueError(f"examples must yield (sequence, labels) pairs, got {shown(examples)}.")
    X: list[Any] = []
    y: list[Any] = []
    size = 0
    for number, example in enumerate(examples):
        if not (isinstance(example, tuple | list) and len(example) == 2):
            raise ValueError(
                f"Example {number} is {shown(example)}, not a pair (sequence, labels). With "
                "separate X and y, pass zip(X, y, strict=True)."
            )
        X.append(_detached(example[0]))
        y.append(_detached(example[1]))
        size += _length(X[-1]) + 1
        if size >= _BATCH_ITEMS:
            yield X, y
            X, y, size = [], [], 0
    if X:
        yield X, y


def _detached(value: Any) -> Any:
    """A reader may refill the same list or array for its next example."""
    if isinstance(value, list | np.ndarray):
        return value.copy()
    return list(value) if isinstance(value, Iterator) else value


def _length(sequence: Any) -> int:
    if shape := getattr(sequence, "shape", ()):
        return int(shape[0])
    return len(sequence) if hasattr(sequence, "__len__") else 0


def _encoded(
    examples: Iterable[tuple[Any, Any]],
    encoder: Encoder,
    codebook: Codebook,
    n_threads: int,
    function: Any,
    voting: Voting | None,
    scheme: str | None,
    whole: list[ConstraintCounts],
) -> Iterator[tuple[Packed, list[Any]]]:
    """Each batch, with the classes so far. ``whole`` gains the counts of any constraints."""
    tally, first = Tally() if encoder.min_count > 1 else None, 0
    for X, y in _batches(examples):
        if voting is not None:
            X, y = voting.label(X, y)
        expect(encoder, X, y)
        rows = encoder.fit_transform(
            X, None, n_threads, first=first, tally=tally, function=function
        )
        data, labels = Packed(*rows), labels_as_read(encoder, X, y, first)
        if isinstance(labels, SplitLabels):
            whole.append(labels.counts(data.lengths))
            if codebook.annotation is not None:
                labels = labels.as_lists(codebook.classes.tolist(), scheme)
        if isinstance(labels, SplitLabels):
            codes, constraints = labels.encode(codebook, data.lengths, scheme, spare=True)
            data = replace(data, codes=codes, constraints=constraints)
        else:
            codes, probabilities = codebook.encode_targets(labels, data.lengths, "sequence", first)
            data = replace(data, codes=codes, probabilities=probabilities)
        yield data, codebook.classes.tolist()
        first += len(X)


def _shards(batches: Iterator[tuple[Packed, list[Any]]]) -> Iterator[tuple[Packed, list[Any]]]:
    waiting: list[tuple[Packed, list[Any]]] = []
    size = 0
    for batch, classes in batches:
        waiting.append((batch, classes))
        size += n_bytes(batch) if len(batch.rows) else 0  # a shard needs a row to have a width
        if size >= _SHARD_BYTES:
            shard, waiting, size = _joined(waiting), [], 0
            yield shard
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[tuple[Packed, list[Any]]]) -> tuple[Packed, list[Any]]:
    """One batch, whose automata read the last one's classes and a spare label."""
    classes, alike = batches[-1][1], []
    for data, own in batches:
        constraints = data.constraints and data.constraints.relabelled(
            _meanings(own, [*classes, None])
        )
        alike.append(replace(data, constraints=constraints))
    data = concatenate(alike)
    return data, classes if data.constraints else []


def _meanings(alphabet: list[Any], classes: list[Any]) -> NDArray[np.bool_]:
    """Which class each label of an automaton is. Its spare one is any that it does not know."""
    row = {label: k for k, label in enumerate(alphabet)}
    return np.arange(len(alphabet) + 1)[:, None] == [row.get(x, len(alphabet)) for x in classes]
