"""A fitted tagger behind the methods of ``pycrfsuite.Tagger``."""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._storage import CRFsuiteModel
from pslearn.estimators import SequenceTagger
from pslearn.inference import chain_loss


def as_items(sequence: Any) -> Any:
    """A sequence that can be read twice. python-crfsuite's ItemSequence gives up its dicts."""
    if type(sequence).__name__ == "ItemSequence":
        return sequence.items()
    return list(sequence) if hasattr(sequence, "__next__") else sequence


class StatefulTagger:
    """`set` chooses a sequence, and `tag`, `marginal` and `probability` answer for it."""

    def __init__(self, tagger: SequenceTagger) -> None:
        self._tagger, self._model = tagger, tagger._fitted()
        classes = tagger.classes_.tolist()
        self.order = list(getattr(self._model.structure, "order", range(len(classes))))
        self._column = {classes[k]: k for k in self.order}
        self._items: Any = []
        self._marginals: NDArray | None = None

    def labels(self) -> list[Any]:
        return list(self._column)

    def set(self, xseq: Any) -> None:
        self._items, self._marginals = as_items(xseq), None

    def tag(self, xseq: Any = None) -> list[Any]:
        if xseq is not None:
            self.set(xseq)
        return self._tagger.predict([self._items])[0]

    def marginal(self, y: Any, pos: int) -> float:
        if self._marginals is None:
            self._marginals = self._tagger.predict_marginals([self._items])[0]
        return float(self._marginals[pos, self._column_of(y)])

    def probability(self, yseq: Any) -> float:
        tagger, tau = self._tagger, self._model.temperature
        unary = self._model.scores(tagger._query(self._model, [self._items])).astype(np.float64)
        start, end = tagger.boundaries_ / tau
        labels = [[self._column_of(label) for label in yseq]]
        losses = chain_loss(unary / tau, tagger.transitions_ / tau, labels, start=start, end=end)[0]
        return float(np.exp(-losses[0]))

    def info(self) -> SimpleNamespace:
        """The weights by name, and the header of the model's CRFsuite file."""
        counts = {"num_labels": len(self.order), "num_attrs": len(self.weights.attributes)}
        return SimpleNamespace(
            header={name: str(n) for name, n in (counts | {"size": self.size}).items()},
            labels={label: str(k) for k, label in enumerate(self.weights.labels)},
            attributes={name: str(k) for k, name in enumerate(self.weights.attributes)},
            transitions=self.transitions,
            state_features=self.state_features,
        )

    @cached_property
    def weights(self) -> CRFsuiteModel:
        tagger, order = self._tagger, self.order
        states, transitions = tagger.coef_[order].T, tagger.transitions_[np.ix_(order, order)]
        return CRFsuiteModel(self.labels(), tagger.feature_names_, states, transitions)

    @cached_property
    def fits_crfsuite(self) -> bool:
        """Whether `weights` is the whole model, and a CRFsuite file can hold it."""
        names = [*self._column, *self.weights.attributes]
        return (
            self._model.encoder.kind == "features"
            and not (self._tagger.intercept_.any() or self._tagger.boundaries_.any())
            and all(isinstance(name, str) and "\0" not in name for name in names)
        )

    @cached_property
    def size(self) -> int:
        crf = self.weights
        labels = [str(label) for label in crf.labels]
        return len(CRFsuiteModel(labels, crf.attributes, crf.states, crf.transitions).to_bytes())

    @cached_property
    def state_features(self) -> dict[tuple[str, Any], float]:
        return _by_name(self.weights.states, self.weights.attributes, self.labels())

    @cached_property
    def transitions(self) -> dict[tuple[Any, Any], float]:
        return _by_name(self.weights.transitions, self.labels(), self.labels())

    def _column_of(self, label: Any) -> int:
        if label not in self._column:
            raise ValueError(f"{label!r} is not among the model's labels, {self.labels()}")
        return self._column[label]


def _by_name(table: NDArray, rows: list[Any], columns: list[Any]) -> dict[tuple[Any, Any], float]:
    i, j = np.nonzero(table)
    entries = zip(i.tolist(), j.tolist(), table[i, j].tolist(), strict=True)
    return {(rows[row], columns[column]): weight for row, column, weight in entries}
