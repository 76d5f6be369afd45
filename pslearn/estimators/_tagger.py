"""The sequence tagger."""

import os
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._common import check_choice
from pslearn._core import nbest
from pslearn._data import read_only
from pslearn._model import Model, Query, Stream, Tagging, labels_as_read
from pslearn._storage import require
from pslearn._text import TextSpan
from pslearn.annotation import SplitLabels
from pslearn.estimators._base import FitInput, checked_weights
from pslearn.estimators._best_paths import best_paths
from pslearn.estimators._chain_estimator import ChainEstimator
from pslearn.estimators._corpus import Corpus
from pslearn.estimators._explaining import Explanation, explain
from pslearn.estimators._sequence_labels import score_constraints
from pslearn.estimators._shared_docs import document


@document
class SequenceTagger(ChainEstimator):
    """A linear-chain tagger that learns from partial and weak labels.

    X is a list of sequences. A sequence is a list of words, of tuples of columns (with
    ``templates``), of lists of feature names or of feature dicts; or a 2-D array or sparse matrix.
    y has a list of labels per sequence. A label may be None (missing), a set of candidates,
    ``Not(label)`` or a dict of probabilities.

    In place of a sequence's list, y may have an :class:`~pslearn.annotation.Order`,
    :class:`~pslearn.annotation.Contains` or :class:`~pslearn.annotation.Fields`. A sequence may
    also be a :class:`~pslearn.layout.Page`; a text, if y has ``Fields``; or a string of letters,
    such as a protein, if y has a label for each.

    Parameters
    ----------
    {shared_parameters}
    {hidden_parameter}
    {estimator_parameter}
    templates : list of str, or path, optional
        Window templates over columns, such as ``["columns: word pos", "word[-1..1]", "pos[0]"]``.
        They may be in a file, and in CRF++'s syntax. Without them, words get built-in features.
    min_count : int, default 1
        Named features that occur less often are dropped.
    hash_size : int, optional
        Hash named features into this many columns, which bounds the model.
    scheme : {"auto", "IOB1", "IOB2", "BIOES", "BILOU", None}, default "auto"
        Predictions are valid under this scheme. "auto" detects it from the training labels.
    encoder : callable, optional
        A pretrained model from :mod:`pslearn.encoders`, or any function from a list of sentences
        to one (length, width) array each. Its vectors join the other features.
    durations : bool, default False
        Also score how long each segment, a run of one label, lasts. It is meant for recordings.
    rules : dict, optional
        Names with their rules: those of :mod:`pslearn.rules`, or any function from a list of words
        to ``(start, end, type)`` spans. They label the training text, so ``fit`` needs no y, and
        they run at prediction too. Any labels in y are taken as true.
    beam : int, "auto" or None, default "auto"
        Search approximately, going on from only this many labels of each item. "auto" takes 16
        where there are over 256 labels and trials show no loss, and None is always exact. It is
        fixed by ``fit``. Probabilities and ``predict_nbest`` are always exact.
    grammar : str, optional
        A regular expression over the labels, such as ``"sit+ (walk{20,} sit+)*"``, which every
        prediction matches. Spaces separate the labels, and the signs are ``( ) | ? * + {m,n}``.
        A label is written as ``str(label)``, in quotes if it has a space or a sign. The limit is
        10,000 states. It is fixed by ``fit``.

    Attributes
    ----------
    {shared_attributes}
    scheme_ : str or None

    Examples
    --------
    >>> from pslearn import SequenceTagger
    >>> X = [["Ada", "lives", "in", "Paris"], ["Rome", "is", "far"], ["ask", "Ada"]]
    >>> y = [["B-PER", "O", None, {"B-LOC", "B-ORG"}], ["B-LOC", "O", "O"], ["O", None]]
    >>> SequenceTagger().fit(X, y).predict([["Ada", "lives", "in", "Paris"]])
    [['B-PER', 'O', 'O', 'B-LOC']]
    """

    _added: ClassVar = ChainEstimator._added | {"distillation_": None}
    distillation_: dict[str, float | None] | None
    scheme_: str | None

    def __init__(
        self,
        loss: str = "ramp",
        *,
        surrogate: str = "softmax",
        solver: str = "auto",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        hidden: int | str | None = None,
        estimator: Any = None,
        max_iter: int | None = None,
        tol: float | None = None,
        cost: Any = None,
        reject_cost: float | None = None,
        reject_label: Any = None,
        class_weight: Any = None,
        annotation: Any = None,
        missing_label: Any = None,
        early_stopping: bool = False,
        n_iter_no_change: int = 5,
        max_time: float | None = None,
        callback: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
        templates: str | os.PathLike[str] | Iterable[str] | None = None,
        min_count: int = 1,
        hash_size: int | None = None,
        scheme: str | None = "auto",
        encoder: Any = None,
        durations: bool = False,
        rules: Any = None,
        beam: int | str | None = "auto",
        grammar: str | None = None,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        classes: Any = None,
        validation: tuple[Any, Any] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        weak: Any = None,
    ) -> Self:
        """Learn from the labels that y has. If this fails, an earlier model stays as it was.

        Parameters
        ----------
        X, y : see the class
            Or a :class:`Corpus` as X, and no y.
        sample_weight : array of shape (n_sequences,), optional
        lengths : array of shape (n_sequences,), optional
            Cuts X into sequences if it is one stacked matrix. y may then be flat too.
        classes : list, optional
            Names the columns where y has a (length, n_classes) array of probabilities for a
            sequence. ``score`` and ``validation`` then read such arrays in the same order.
        validation : (X, y), optional
            Examples to stop early on. Their labels may be partial.
        checkpoint : path, optional
            A folder that records each finished pass. If the fit is stopped or killed, the same
            call goes on from there and ends with the same model.
        weak : (X, y), or a list or dict of such pairs, optional
            Labels from a language model or another unreliable source, beside the true ones in y.
            The texts may overlap. The true labels show where the weak ones err.
        """
        given = FitInput(X, y, sample_weight, classes, lengths, weak)
        return self._fit(given, validation, checkpoint)

    def encode(
        self,
        examples: Iterable[tuple[Any, Any]],
        folder: str | os.PathLike[str],
        *,
        classes: Any = None,
    ) -> Corpus:
        """Write a stream of examples to disk, for a ``fit`` on more than memory holds.

        It uses this tagger's feature and label parameters, and leaves the tagger as it is.

        Parameters
        ----------
        examples : iterable of (sequence, labels)
            Read once, a few thousand at a time. Labels are as in ``fit``, or None.
        folder : path
            New or empty.
        classes : list, optional
            As in ``fit``.
        """
        return self._encode(examples, folder, classes)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        classes: Any = None,
    ) -> Self:
        """Make one stochastic pass over a batch, which may bring new labels and features.

        The ramp learns nothing from a label that it gets wrong, so under ``loss="ramp"`` this
        trains the ramp's start, as ``stage_`` says. ``classes`` declares labels that are yet to
        come, which matters to ``Not`` and to annotation channels.
        """
        return self._partial_fit(FitInput(X, y, sample_weight, classes, lengths))

    def predict(
        self, X: Any, *, lengths: Any = None, pinned: Any = None, decoding: str = "auto"
    ) -> list[list[Any]]:
        """One list of labels per sequence.

        Parameters
        ----------
        X, lengths : as in ``fit``
        pinned : like y, optional
            Labels, sets or ``Not`` that the prediction must respect; None leaves an item free.
            An ``Order`` gives a forced alignment.
        decoding : {"auto", "posterior"}, default "auto"
            "auto" is the rule that the loss was trained for: as a rule the best path (Viterbi).
            "posterior" takes the path with the least expected cost under the marginals.
        """
        check_choice("decoding", decoding, ("auto", "posterior"))
        tagging = self._tagging(self._fitted())
        return tagging.predict(X, lengths=lengths, pinned=pinned, posterior=decoding == "posterior")

    def predict_marginals(
        self, X: Any, *, lengths: Any = None, pinned: Any = None
    ) -> list[NDArray[np.float64]]:
        """One (length, n_classes) array of probabilities per sequence, columns as ``classes_``."""
        return self._tagging(self._fitted()).predict_marginals(X, lengths=lengths, pinned=pinned)

    def predict_nbest(
        self, X: Any, n: int = 5, *, lengths: Any = None, pinned: Any = None
    ) -> list[list[tuple[list[Any], float]]]:
        """For each sequence, up to ``n`` pairs (labels, probability of that path), best first."""
        model = self._fitted()
        if model.rule == "projection":
            raise ValueError(
                "The square surrogate gives each item's probabilities but no scores of paths. "
                "Use predict_marginals, or another loss."
            )
        if model.chain.n_length_rows:
            raise ValueError(
                "A tagger with durations=True finds only the best path. Use predict or "
                "predict_marginals, or fit with durations=False."
            )
        _check_count(n)
        query = self._query(model, X, pinned, lengths=lengths)
        _refuse_automata(query, "predict_nbest")
        nbest.check_size(n, int(query.data.offsets[-1]))
        with self._tagging(model).explained(query):
            return best_paths(model, query, n)

    def predict_spans(
        self,
        texts: Iterable[str],
        *,
        tokenizer: Callable | None = None,
        language: str | None = None,
    ) -> list[list[TextSpan]]:
        """For each raw text, a list of the spans in it.

        A span has the character offsets ``start`` and ``end``, a ``label``, its ``text`` and a
        ``confidence``. Each line is tagged as one sequence.

        Parameters
        ----------
        texts : iterable of str
        tokenizer : callable, optional
            From a line to (start, end) pairs, in place of :meth:`tokenize`.
        language : str, optional
            A code such as ``"de"``. Long lines are then cut into sentences by that language's
            rules, which needs the ``text`` extra.

        Examples
        --------
        >>> tagger = SequenceTagger().fit([["Ada", "left", "."]], [["B-PER", "O", "O"]])
        >>> [(span.start, span.end, span.label) for span in tagger.predict_spans(["Ada left."])[0]]
        [(0, 3, 'PER')]
        """
        tagging = self._tagging(self._fitted())
        return tagging.predict_spans(texts, tokenizer=tokenizer, language=language)

    def predict_fields(self, X: Any, *, details: bool = False) -> list[dict[Any, Any]]:
        """For each text, list of words or ``Page``, a dict from each field to its text.

        A field is a type of span, or a label if there are no ``B-`` and ``I-`` tags. One that never
        had two values in a training sequence gets one at most, and any other gets a list. One that
        nine in ten of them had always gets its likeliest value.

        With ``details``, a :class:`pslearn.runtime.Field` stands for each text, and also has its
        ``spans`` and its ``confidence``.

        Examples
        --------
        >>> X, y = [["12", "Elm", "Road"], ["7", "Hill"]], [["no", "road", "road"], ["no", "road"]]
        >>> SequenceTagger().fit(X, y).predict_fields(["7 Elm Road"])
        [{'no': '7', 'road': 'Elm Road'}]
        """
        return self._tagging(self._fitted()).predict_fields(X, details=details)

    def stream(self, delay: int) -> Stream:
        """Label one sequence while it arrives.

        The result's ``push(items)`` returns the labels that are now final: all but those of the
        last ``delay`` items. They never change, and can always be continued under the scheme and
        the grammar. ``finish()`` returns the rest, or raises if the grammar needs more items.

        A push takes time in proportion to its items and the delay, however long the stream is. With
        a delay of the whole length, the labels are those of :meth:`predict`.

        Examples
        --------
        >>> tagger = SequenceTagger().fit([[[0.0], [0.1], [0.9], [1.0]]], [list("aabb")])
        >>> stream = tagger.stream(delay=2)
        >>> stream.push([[0.0], [0.1], [1.0]]), stream.push([[0.9]]), stream.finish()
        (['a'], ['a'], ['b', 'b'])
        """
        return self._tagging(self._fitted()).stream(delay)

    def tokenize(self, text: str) -> list[tuple[int, int]]:
        """The (start, end) of each token, cut in the way that the training words seem to be."""
        return self._tagging(self._fitted()).tokenize(text)

    def explain(self, sequence: Any, n: int = 5) -> list[Explanation]:
        """What decided each label of one sequence. Each explanation prints as a small table.

        It has the ``label``, its ``probability``, the ``rival`` label on the best other path, and
        the ``margin`` between the two paths' scores. That is split into the ``n`` strongest
        ``features`` and two ``transitions``, as (name, effect) pairs, and the ``rest``.

        Examples
        --------
        >>> tagger = SequenceTagger(templates=["word[0]"]).fit([["a"], ["b"]], [["x"], ["y"]])
        >>> why = tagger.explain(["a"])[0]
        >>> why.label, why.rival, why.features[0][0]
        ('x', 'y', 'word[0]=a')
        """
        _check_count(n)
        model = self._fitted()
        if model.chain.n_length_rows:
            raise ValueError(
                "explain leaves out the lengths of segments. Fit with durations=False."
            )
        query = self._query(model, [sequence])
        _refuse_automata(query, "explain")
        with self._tagging(model).explained(query):
            return explain(model, query, self._decide(model, query), sequence, n)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> float:
        """The accuracy on the labels that y has.

        Under an annotation channel it is corrected for the channel, and with ``cost`` or
        ``reject_cost`` it is one less the mean cost.

        Each segment of an ``Order`` counts as a label, by the edit distance. So does a
        ``Contains``, and each value of a ``Fields`` that is in the text, by :meth:`predict_fields`.
        """
        model = self._fitted()
        X = list(X) if isinstance(X, Iterator) else X
        y = labels_as_read(model.encoder, X, y)
        if not isinstance(y, SplitLabels):
            return self._score(X, y, sample_weight, lengths=lengths)
        weights = checked_weights(sample_weight, len(y.labels), self._unit)
        weights = np.ones(len(y.labels)) if weights is None else weights
        n_errors, size = score_constraints(self._tagging(model), X, y, lengths) @ weights
        if n_single := y.n_single_labels(model.codebook) @ weights:
            n_errors += n_single * (1 - self._score(X, y.labels, sample_weight, lengths=lengths))
        if not size + n_single:
            raise ValueError("y has nothing to score: none of its values is in the texts.")
        return float(1 - n_errors / (size + n_single))

    @property
    def transitions_(self) -> NDArray[np.float64]:
        """From-to scores, in the order of ``classes_`` and then any other decisions."""
        return self._chain_weights()[:-2]

    @property
    def boundaries_(self) -> NDArray[np.float64]:
        """Two rows like those of ``transitions_``: the scores of starting and of ending."""
        return self._chain_weights()[-2:]

    @property
    def feature_names_(self) -> list[str]:
        """The names of the columns of ``coef_``."""
        model = self._fitted()
        return list(model.encoder.names(range(model.compiled.n_features)))

    def top_features(self, n: int = 10) -> dict[Any, list[tuple[str, float]]]:
        """For each class, the ``n`` features that speak most for it, as (name, weight).

        They are ranked by their effect at a typical value, so that units do not matter.
        """
        model = self._fitted()
        _check_count(n)
        rows, scale = model.linear_rows()[1:], model.encoder.scale
        found = {}
        for k, label in enumerate(model.decisions[: model.n_classes].tolist()):
            best = _largest(rows[:, k], n)
            weights = (rows[best, k] * scale[best]).tolist()
            found[label] = list(zip(model.encoder.names(best), weights, strict=True))
        return found

    def top_transitions(self, n: int = 10) -> list[tuple[Any, Any, float]]:
        """The ``n`` highest-scoring transitions, as (from, to, score)."""
        _check_count(n)
        labels, scores = self._fitted().decisions.tolist(), self.transitions_
        pairs = (divmod(int(at), len(scores)) for at in _largest(scores.ravel(), n))
        return [(labels[a], labels[b], float(scores[a, b])) for a, b in pairs]

    def _chain_weights(self) -> NDArray[np.float64]:
        model = self._fitted()
        structure = model.structure
        rows = model.compiled.split(model.weights)[0][: structure.n_states + 2]
        return read_only(rows[:, : structure.n_states].astype(np.float64))

    def _tagging(self, model: Model) -> Tagging:
        return Tagging(model, self.n_jobs, self.encoder, self.rules)

    def _saved_parameters(self) -> dict[str, Any]:
        """A pretrained encoder is saved as the model holds it: with its revision or full path."""
        vectors = self._model.encoder.vectors
        pretrained = vectors is not None and vectors.identity is not None
        return super()._saved_parameters() | ({"encoder": vectors.function} if pretrained else {})

    def _check_stored(self, model: Model) -> None:
        counts, k = model.extras.neighbours, model.n_classes
        require(model.extras.scheme == self.scheme_, "the scheme")
        is_sound = counts is not None and counts.shape == (k + 2, k) and counts.dtype.kind == "i"
        require(is_sound, "the neighbouring labels")
        self._tagging(model).check_stored()

    def _own_attributes(self, model: Model) -> dict[str, Any]:
        return {"scheme_": model.extras.scheme, "distillation_": None}

    def _query(self, model: Model, X: Any, pinned: Any = None, lengths: Any = None) -> Query:
        return self._tagging(model).query(X, pinned, lengths)

    def _decide(self, model: Model, query: Query) -> NDArray[np.integer]:
        return self._tagging(model).decide(query)


def _refuse_automata(query: Query, name: str) -> None:
    if query.data.allowed is not None:
        raise ValueError(
            f"{name} follows only a grammar that says which label may follow which, and no pins "
            "that are constraints. Use predict or predict_marginals."
        )


def _check_count(n: int) -> None:
    if not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n must be a positive integer, got {n!r}")


def _largest(values: NDArray, n: int) -> NDArray[np.intp]:
    """The places of the ``n`` largest values, largest first."""
    top = np.argpartition(-values, n)[:n] if n < len(values) else np.arange(len(values))
    return top[np.lexsort((top, -values[top]))]
