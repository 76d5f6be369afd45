"""From words and their partial labels to word pieces, and to padded batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import torch

from pslearn.annotation import Codebook
from pslearn.encoders import MARGIN_SHARE, Window

MISSING = -100
_UNSET_LENGTH = 1 << 30  # a tokenizer that knows no limit gives a huge number
_USUAL_LENGTH = 512
_SENTENCES_PER_CALL = 1024


def tokenize_and_align(
    tokenizer: Any,
    sentences: Iterable[Sequence[str]],
    labels: Iterable[Sequence[Any]] | None = None,
    tags: Sequence[str] | None = None,
    *,
    max_length: int | None = None,
) -> list[dict[str, list[Any]]]:
    """Cut words into pieces, and put each word's label on its first piece.

    Every word gets a piece, even one that the tokenizer would drop. A sentence that is too long
    becomes several examples, which overlap: each word is in the chain of one, with context on both
    sides. A word such as ``[SEP]`` is text like any other.

    Parameters
    ----------
    tokenizer : a fast tokenizer of Transformers
    sentences : lists of words
    labels : a list for each sentence, optional
        A label is a tag or its index; None or -100 if it is missing; a set of candidates; or `Not`.
    tags : list of str, optional
        The model's labels in order. They are needed with ``labels``.
    max_length : int, optional
        The most pieces in an example. By default the tokenizer's limit, or 512 if it has none.

    Returns
    -------
    examples : list of dict
        A data set for ``Trainer``. Beside the tokenizer's entries each has ``word_starts``, which
        is 1 on each word's first piece, and ``labels``: indices, with -100 on the other pieces and
        where a label is missing. If any label is a set or `Not`, all are rows of K booleans.

    Examples
    --------
    >>> from transformers import BertTokenizerFast
    >>> from pslearn.transformers import tokenize_and_align
    >>> pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "ad", "##a", "left"]
    >>> tokenizer = BertTokenizerFast(vocab={piece: k for k, piece in enumerate(pieces)})
    >>> [example] = tokenize_and_align(tokenizer, [["Ada", "left"]], [["PER", None]], ["O", "PER"])
    >>> example["word_starts"], example["labels"]
    ([0, 1, 0, 1, 0], [-100, 1, -100, -100, -100])
    """
    sentences = [_words(sentence, i) for i, sentence in enumerate(sentences)]
    rows = None if labels is None else _label_rows(labels, tags, [len(s) for s in sentences])
    if not any(sentences):
        return []
    if not tokenizer.is_fast:
        raise ValueError("This needs a fast tokenizer, which knows the word of each piece.")
    limit = max_length or longest_input(tokenizer)
    room = limit - tokenizer.num_special_tokens_to_add()
    if room < 1:
        raise ValueError(f"max_length={limit} leaves no room beside the special tokens.")

    # One word shows what the tokenizer puts around a text, and beside each of its pieces.
    frame = tokenizer(["a"], is_split_into_words=True)
    inside = [at for at, word in enumerate(frame.word_ids()) if word is not None]
    before, after = inside[0], inside[-1] + 1
    examples, done = [], 0
    for pieces in _pieces_of_words(tokenizer, sentences, room):
        edges = np.cumsum([0, *map(len, pieces)])
        for start, first, last, stop in _windows(edges, room):
            ids = list(chain.from_iterable(pieces[start:stop]))
            example = {
                name: values[:before]
                + (ids if name == "input_ids" else [values[before]] * len(ids))
                + values[after:]
                for name, values in frame.items()
            }
            starts = np.zeros(len(example["input_ids"]), bool)
            starts[before + edges[first:last] - edges[start]] = True
            example["word_starts"] = starts.astype(int).tolist()
            if rows is not None:
                spread = np.full((len(starts), *rows.shape[1:]), _blank(rows), rows.dtype)
                spread[starts] = rows[done + first : done + last]
                example["labels"] = spread.tolist()
            examples.append(example)
        done += len(pieces)
    return examples


def longest_input(tokenizer: Any) -> int:
    limit: int = tokenizer.model_max_length
    return _USUAL_LENGTH if limit > _UNSET_LENGTH else limit


class ChainCollator:
    """Pads the examples of `tokenize_and_align` to a batch: ``Trainer``'s ``data_collator``.

    Parameters
    ----------
    tokenizer : the tokenizer that made them
    """

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    def __call__(self, examples: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        ours = [name for name in ("word_starts", "labels") if name in examples[0]]
        theirs = [{k: v for k, v in example.items() if k not in ours} for example in examples]
        batch = dict(self.tokenizer.pad(theirs, return_tensors="pt"))
        width = batch["input_ids"].shape[1]
        for name in ours:
            rows = [torch.as_tensor(example[name]) for example in examples]
            filler = _blank(rows[0].numpy()) if name == "labels" else 0
            batch[name] = rows[0].new_full((len(rows), width, *rows[0].shape[1:]), filler)
            for padded, row in zip(batch[name], rows, strict=True):
                start = 0 if self.tokenizer.padding_side == "right" else width - len(row)
                padded[start : start + len(row)] = row
        return batch


def _blank(labels: np.ndarray) -> Any:
    """What says nothing: every candidate, or the missing index."""
    return True if labels.dtype == bool else MISSING


def _words(sentence: Any, number: int) -> list[str]:
    words = [] if isinstance(sentence, str) else list(sentence)
    if isinstance(sentence, str) or not all(isinstance(word, str) for word in words):
        raise ValueError(f"Sentence {number} is {sentence!r:.80}. Give a list of words.")
    return [str(word) for word in words]


def _label_rows(labels: Any, tags: Sequence[str] | None, lengths: list[int]) -> np.ndarray:
    """Each word's index; or, if some label allows several tags, each word's mask of them."""
    if tags is None or isinstance(tags, str | Mapping) or len(set(tags)) < len(tags):
        raise ValueError("With labels, give tags: a list of the model's labels, in its order.")
    tags = list(tags)
    index = dict(enumerate(tags))

    def named(label: Any) -> Any:
        if isinstance(label, set | frozenset):
            return {named(candidate) for candidate in label}
        if isinstance(label, Mapping):
            raise ValueError(f"The label {label!r:.80} is a dict. Give a tag, a set, Not or None.")
        return index.get(int(label), label) if isinstance(label, Integral) else label

    book = Codebook(MISSING, classes=tags)
    codes = book.encode([[named(label) for label in row] for row in labels], lengths)
    allowed = np.ones((1, len(tags)), bool)
    if codes.any():
        column = {tag: k for k, tag in enumerate(book.classes.tolist())}
        allowed = np.isfinite(book.tables().evidence)[:, [column[tag] for tag in tags]]
    if (allowed[1:].sum(axis=1) > 1).any():
        return allowed[codes]
    return np.where(codes > 0, allowed.argmax(axis=1)[codes], MISSING)


def _pieces_of_words(
    tokenizer: Any, sentences: list[list[str]], room: int
) -> Iterator[list[list[int]]]:
    """For each sentence with words, each word's pieces: at least one, and at most ``room``."""
    space, unknown = _space_before_words(tokenizer), tokenizer.unk_token_id
    stand_in = tokenizer.encode("?", add_special_tokens=False) if unknown is None else [unknown]
    filled = [words for words in sentences if words]
    for begin in range(0, len(filled), _SENTENCES_PER_CALL):
        batch = filled[begin : begin + _SENTENCES_PER_CALL]
        encoded = tokenizer(
            [[space + word for word in words] for words in batch],
            is_split_into_words=True,
            add_special_tokens=False,
            split_special_tokens=True,
            verbose=False,
        )
        for i, words in enumerate(batch):
            pieces: list[list[int]] = [[] for _ in words]
            for word, piece in zip(encoded.word_ids(i), encoded["input_ids"][i], strict=True):
                pieces[word].append(piece)
            yield [(own or stand_in)[:room] for own in pieces]


def _windows(edges: np.ndarray, room: int) -> Iterator[Window]:
    """Windows of whole words, and of at most ``room`` pieces. Word i begins at ``edges[i]``."""
    margin, n_words, first = int(room * MARGIN_SHARE), len(edges) - 1, 0
    while first < n_words:
        start = int(np.searchsorted(edges, max(edges[first] - margin, edges[first + 1] - room)))
        stop = int(np.searchsorted(edges, edges[start] + room, "right")) - 1
        last = int(np.searchsorted(edges, edges[stop] - margin))
        last = stop if stop == n_words else max(last, first + 1)
        yield Window(start, first, last, stop)
        first = last


def _space_before_words(tokenizer: Any) -> str:
    """RoBERTa's and GPT-2's pieces hold the space before a word, which a list of words lacks."""
    running = tokenizer("a a", add_special_tokens=False)["input_ids"]
    split = tokenizer(["a", "a"], is_split_into_words=True, add_special_tokens=False)["input_ids"]
    return "" if running[-1:] == split[-1:] else " "
