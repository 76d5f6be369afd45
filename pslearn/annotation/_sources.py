"""Several sources of labels in one data set, each with its own channel."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from pslearn.annotation._beside_true import Pooled, beside_true
from pslearn.annotation._channel import Channel, class_list, classes_in, draw_rows
from pslearn.annotation._labels import (
    LABEL,
    NOT,
    SET,
    VOTES,
    Key,
    LabelError,
    is_blank,
    show,
    unparse,
)
from pslearn.annotation._layout import is_container
from pslearn.annotation._matrices import MatrixChannel, label_keys, prior_of
from pslearn.annotation._relabelling import Relabeller
from pslearn.annotation._theory import check_rank, confounded, least_variance
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels, Votes, class_prior


class Sources(Channel):
    """Labels from several sources. Each label is a dict from source to what that source said.

    A label given bare, without a dict, is taken at face value, so a clean set needs no wrapping.
    Which sources label a part must not depend on its class. Sources that each miss some
    distinction, such as `Specialist` and `Superclasses`, are stacked into one mixing matrix,
    which must tell all classes apart.

    Beside true labels, `fit` checks by cross-validation on those whether the weak ones help as
    they are, after correction by a model of the true ones, or not at all.

    Parameters
    ----------
    channels : dict
        Each source's name with its channel, or with None for labels to take at face value.

    Attributes
    ----------
    channels_ : dict
        The channels with what they learned.
    shares_ : dict
        Each source's share of the labels. Bare labels are under None.

    Examples
    --------
    >>> from pslearn.annotation import Unmarked
    >>> sources = Sources({"lists": Unmarked(0.5)})
    >>> [["B-PER", "O"]] + sources.wrap("lists", [["O", None, "B-LOC"]])
    [['B-PER', 'O'], [{'lists': 'O'}, None, {'lists': 'B-LOC'}]]
    """

    kinds: ClassVar = (VOTES, LABEL, SET, NOT)

    channels_: dict[Any, Channel | None]
    shares_: dict[Any, float]
    prior_: np.ndarray

    def __init__(self, channels: Mapping[Any, Channel | None]) -> None:
        self.channels = channels
        self.validate()

    def wrap(self, source: Any, y: Any) -> Any:
        """Mark the labels `y`, nested to any depth, as coming from `source`. Gives lists."""
        if source not in self.channels:
            raise ValueError(f"{show(source)} is not among the sources {show([*self.channels])}.")
        shared: dict[Any, Any] = {}  # one dict for all parts with the same label

        def wrapped(label: Any) -> Any:
            if type(label) in (str, int):
                return shared.setdefault(label, {source: label})
            if is_container(type(label)):
                items = label.tolist() if hasattr(label, "tolist") else label
                return [wrapped(item) for item in items]
            return None if is_blank(label) else {source: label}

        return wrapped(y)

    def validate(self) -> None:
        if not isinstance(self.channels, Mapping) or not self.channels:
            raise ValueError(f"channels must be a dict by source, not {show(self.channels)}.")
        class_list(list(self.channels))
        for name, channel in self.channels.items():
            if channel is None:
                continue
            if not isinstance(channel, Channel):
                raise ValueError(f"The source {show(name)} has {show(channel)}, not a channel.")
            channel.validate()
            if VOTES in channel.kinds:
                raise ValueError(
                    f"The source {show(name)} has a {type(channel).__name__}, whose labels are "
                    "dicts themselves. List each annotator as a source; or use it alone, "
                    "which takes bare labels as true."
                )
            if channel._reads_examples or type(channel).read_examples is not Channel.read_examples:
                raise ValueError(
                    f"The source {show(name)} has a {type(channel).__name__}, which reads whole "
                    "examples, while sources are joined part by part. Use that channel alone."
                )
            if channel._reads_blanks():
                raise ValueError(
                    f"The source {show(name)} has a row for None, but among sources None means "
                    "that the source did not look. Give that weak label a name."
                )

    def has_unknowns(self) -> bool:
        channels = getattr(self, "channels_", self.channels).values()
        return any(channel is not None and channel.has_unknowns() for channel in channels)

    def voters(self, n_columns: int) -> list[Any]:
        return list(self.channels)

    def _channel(self, name: Any) -> Channel | None:
        return getattr(self, "channels_", self.channels).get(name)

    def _own_classes(self) -> Sequence[Any]:
        return [v for c in self.channels.values() if c is not None for v in c._own_classes()]

    def _classes_in(self, key: Key) -> Iterable[Any]:
        if key[0] != VOTES:
            return classes_in(None, key)
        values: list[Any] = []
        for name, vote in key[1]:
            if name not in self.channels:
                raise LabelError(
                    f"names {show(name)}, which is not among the sources {show([*self.channels])}."
                )
            try:
                values += classes_in(self.channels[name], vote)
            except LabelError as error:
                what = f"{show(unparse(vote))} from {show(name)}"
                raise LabelError(f"has {what}, which {error}") from None
        return values

    def _weights(self, unique: UniqueLabels, sources: dict[Any, Votes]) -> dict[Any, np.ndarray]:
        """Each vote's share of its part: equal, except that a true label silences the others."""
        exact = {
            name: votes.unique.are(LABEL)[votes.which] & (self._channel(name) is None)
            for name, votes in sources.items()
        }
        settled, total = np.zeros(len(unique), dtype=bool), np.zeros(len(unique))
        for name, votes in sources.items():
            settled[votes.rows] |= exact[name]
        heard = {name: exact[name] | ~settled[votes.rows] for name, votes in sources.items()}
        for name, votes in sources.items():
            total[votes.rows] += heard[name]
        return {name: heard[name] / total[votes.rows] for name, votes in sources.items()}

    def learn_from_counts(self, unique: UniqueLabels, counts: np.ndarray) -> None:
        sources = unique.by_source()
        weights = self._weights(unique, sources)
        channels = dict(self.channels)
        self.shares_ = {}
        for name, votes in sources.items():
            self.shares_[name] = float(counts[votes.rows] @ weights[name] / max(counts.sum(), 1))
            if (channel := channels.get(name)) is not None:
                own = np.bincount(votes.which, counts[votes.rows])
                channels[name] = channel._fitted(votes.unique, own)
        self.channels_ = channels
        self.prior_ = class_prior(self.rows(unique).likelihood, counts)

    def relabellers(
        self, unique: UniqueLabels, counts: np.ndarray, true_counts: np.ndarray | None
    ) -> list[Relabeller]:
        # Beside bare labels, even a source at face value is the less trusted one.
        trusted = (
            [] if unique.are(LABEL).any() else [n for n, c in self.channels.items() if c is None]
        )

        def true(key: Key) -> Key | None:
            if key[0] != VOTES:
                return key
            return next(
                (vote for name, vote in key[1] if name in trusted and vote[0] == LABEL), None
            )

        def weak(key: Key) -> Key | None:
            votes = [vote for vote in key[1] if vote[0] not in trusted] if key[0] == VOTES else []
            return ((VOTES, tuple(votes)) if votes else None) if true(key) else key

        true_labels, weak_labels = unique.select(true), unique.select(weak)
        if not (len(true_labels.unique) and len(weak_labels.unique)):
            return [Relabeller(self, unique)]
        if self._stack(unique):  # the sources mean nothing apart, so none can be corrected alone
            return [Relabeller(self, unique)]
        relabeller = Relabeller(self, weak_labels.unique)
        return beside_true(Pooled(self, unique, relabeller, true_labels, weak_labels), counts)

    def _shares(self) -> dict[Any, float]:
        return getattr(self, "shares_", dict.fromkeys(self.channels, 1 / len(self.channels)))

    def _stack(self, unique: UniqueLabels) -> dict[Any, tuple[dict[Key, int], np.ndarray]]:
        """By source, its weak labels and their virtual labels; empty if no source needs help."""
        blocks = {}
        for name, share in self._shares().items():
            channel = self._channel(name)
            if share > 0 and (channel is None or isinstance(channel, MatrixChannel)):
                blocks[name] = _block(channel, unique.classes)
        if not any(self._channel(name) and confounded(m) for name, (_, m) in blocks.items()):
            return {}
        total = sum(self._shares()[name] for name in blocks)
        matrix = np.vstack([self._shares()[name] / total * m for name, (_, m) in blocks.items()])
        advice = "Merge those classes, or add a source of plain labels that separates them."
        check_rank(matrix, unique.classes, "Even together, the sources", advice)
        ends = np.cumsum([len(m) for _, m in blocks.values()])[:-1]
        virtual = np.split(least_variance(matrix, prior_of(self, unique)).T, ends)
        return {
            name: ({key: z for z, key in enumerate(keys)}, rows)
            for (name, (keys, _)), rows in zip(blocks.items(), virtual, strict=True)
        }

    def rows(self, unique: UniqueLabels) -> LabelRows:
        shape = len(unique), len(unique.classes)
        virtual = np.zeros(shape)
        log = np.zeros(shape)
        candidates = np.ones(len(unique), dtype=bool)
        sources, stack = unique.by_source(), self._stack(unique)
        weights = self._weights(unique, sources)
        for name, votes in sources.items():
            rows = self._source_rows(name, votes.unique, stack.get(name))
            weight = weights[name][:, None]
            virtual[votes.rows] += weight * rows.virtual[votes.which]
            with np.errstate(divide="ignore"):
                log[votes.rows] += np.where(weight > 0, np.log(rows.likelihood)[votes.which], 0)
            candidates[votes.rows] &= rows.candidates is not None and rows.candidates[votes.which]
        best = log.max(axis=1, keepdims=True)
        unique.refuse(
            np.isinf(best[:, 0]),
            "cannot occur: its sources contradict each other, and their channels allow no error. "
            "Correct it, or use a channel with noise, such as MixingMatrix.",
        )
        return LabelRows(virtual, np.exp(log - best), candidates)

    def _source_rows(
        self, name: Any, unique: UniqueLabels, stacked: tuple[dict[Key, int], np.ndarray] | None
    ) -> LabelRows:
        channel = self._channel(name)
        if isinstance(channel, MatrixChannel) and (stacked or not self._shares().get(name)):
            matrix, which = channel._select(unique)
            # A source that had no say in training may be unable to stand alone.
            if stacked or confounded(matrix):
                virtual = (
                    stacked[1] if stacked else matrix / matrix.sum(axis=1).clip(1e-300)[:, None]
                )
                return LabelRows(virtual[which], matrix[which])
        rows = unique.at_face_value() if channel is None else channel.rows(unique)
        if stacked:
            plain = unique.are(LABEL)
            rows.virtual[plain] = stacked[1][[stacked[0][k] for k in unique.keys if k[0] == LABEL]]
        return rows

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        labels, blocks = [], []
        for name, share in self._shares().items():
            keys, matrix = _block(self._channel(name), classes)
            labels += [_from_source(name, unparse(key)) for key in keys]
            blocks.append(share * matrix)
        return labels, np.vstack(blocks)

    def draw(
        self, truth: np.ndarray, starts: np.ndarray, classes: list[Any], rng: np.random.Generator
    ) -> list[Any]:
        """Each part is labelled by one source."""
        shares = np.array([*self._shares().values()])[:, None]
        chosen = draw_rows(shares, np.zeros_like(truth), rng)
        labels: list[Any] = [None] * len(truth)
        for s, name in enumerate(self._shares()):
            parts, channel = np.flatnonzero(chosen == s), self._channel(name)
            drawn = [classes[y] for y in truth[parts]]
            if channel is not None:
                drawn = channel.draw(truth[parts], np.ones(len(parts), bool), classes, rng)
            for part, label in zip(parts, drawn, strict=True):
                labels[part] = _from_source(name, label)
        return labels


def _from_source(name: Any, label: Any) -> Any:
    return label if name is None or label is None else {name: label}


def _block(channel: Channel | None, classes: list[Any]) -> tuple[list[Key], np.ndarray]:
    if channel is None:
        return label_keys(classes), np.eye(len(classes))
    return channel._matrix(classes)
