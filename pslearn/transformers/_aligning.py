"""From words and their partial labels to word pieces, and to padded batches."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import torch

from pslearn.annotation import Codebook

MISSING = -100
_UNSET_LENGTH = 1 << 30  # a tokenizer that knows no limit gives a huge number
_USUAL_LENGTH = 512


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
    becomes several examples, cut between words, so that no word is lost.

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
    limit = max_length or tokenizer.model_max_length
    room = (_USUAL_LENGTH if limit > _UNSET_LENGTH else limit) - (
        tokenizer.num_special_tokens_to_add()
    )
    if room < 1:
        raise ValueError(f"max_length={limit} leaves no room beside the special tokens.")

    stretches = list(_stretches(tokenizer, sentences, room))
    # Only a single word that is longer than the window can be truncated, and it keeps its start.
    most = room + tokenizer.num_special_tokens_to_add()
    encoded = tokenizer(stretches, is_split_into_words=True, truncation=True, max_length=most)
    examples, done = [], 0
    for i, words in enumerate(stretches):
        ids = [None, *encoded.word_ids(i)]
        starts = np.array([word not in (None, before) for before, word in pairwise(ids)])
        if starts.sum() != len(words):
            raise ValueError(f"The tokenizer gives no piece for a word among {words!r:.200}.")
        example = {name: values[i] for name, values in encoded.items()}
        example["word_starts"] = starts.astype(int).tolist()
        if rows is not None:
            spread = np.full((len(starts), *rows.shape[1:]), _blank(rows), rows.dtype)
            spread[starts] = rows[done : done + len(words)]
            example["labels"] = spread.tolist()
        examples.append(example)
        done += len(words)
    return examples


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


def _stretches(tokenizer: Any, sentences: list[list[str]], room: int) -> Iterator[list[str]]:
    """The sentences, in runs of words that have at most ``room`` pieces."""
    space = _space_before_words(tokenizer)
    sentences = [[space + word for word in words] for words in sentences if words]
    bare = tokenizer(sentences, is_split_into_words=True, add_special_tokens=False, verbose=False)
    for i, words in enumerate(sentences):
        sizes, used = Counter(bare.word_ids(i)), 0
        stretch: list[str] = []
        for position, word in enumerate(words):
            # A stand-in may bring the piece for a space with it.
            size = sizes[position] or 2
            if stretch and used + size > room:
                yield stretch
                stretch, used = [], 0
            stretch.append(word if sizes[position] else tokenizer.unk_token or "?")
            used += size
        yield stretch


def _space_before_words(tokenizer: Any) -> str:
    """RoBERTa's and GPT-2's pieces hold the space before a word, which a list of words lacks."""
    running = tokenizer("a a", add_special_tokens=False)["input_ids"]
    split = tokenizer(["a", "a"], is_split_into_words=True, add_special_tokens=False)["input_ids"]
    return "" if running[-1:] == split[-1:] else " "
