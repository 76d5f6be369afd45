"""The sequence tagger."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._common import check_choice, thread_count
from pslearn._core import nbest
from pslearn._data import Packed
from pslearn._features import Encoder, for_one_pass, read_templates
from pslearn._model import Extras, Model, Query, Tagging
from pslearn._storage import require
from pslearn._text import TextSpan, schemes
from pslearn._training import OnShards, Problem, Settings, Trained
from pslearn.annotation import Codebook
from pslearn.estimators._base import Prepared, checked_weights
from pslearn.estimators._best_paths import best_paths
from pslearn.estimators._corpus import Corpus, write_corpus
from pslearn.estimators._durations import check_tally, earlier_tally, with_durations
from pslearn.estimators._explaining import Explanation, explain
from pslearn.estimators._feature_estimator import FeatureEstimator
from pslearn.estimators._rule_training import fit_from_rules, refuse_with_rules
from pslearn.estimators._shared_docs import document
from pslearn.structures import CompiledChain

_SCHEMES = ("auto", "IOB1", "IOB2", "BIOES", "BILOU", None)
# With fewer labels their transitions stay in the cache, and the exact search is nearly as quick.
_MANY_LABELS = 256
_BEAM = 16  # wider ones were no more accurate on held-back sentences


@document
class SequenceTagger(FeatureEstimator):
    """A linear-chain tagger that learns from partial and weak labels.

    X is a list of sequences. A sequence is a list of words, of tuples of columns (with
    ``templates``), of lists of feature names or of feature dicts; or a 2-D array or sparse matrix.
    y has a list of labels per sequence. A label may be None (missing), a set of candidates,
    ``Not(label)`` or a dict of probabilities.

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
        where there are over 256 labels, and None is always exact. It is fixed by ``fit``.
        Probabilities and ``predict_nbest`` are always exact.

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

    _unit = "sequence"
    templates: str | os.PathLike[str] | Iterable[str] | None
    min_count: int
    hash_size: int | None
    scheme: str | None
    encoder: Any
    durations: bool
    rules: Any
    beam: int | str | None
    scheme_: str | None

    def __init__(
        self,
        loss: str = "ramp",
        *,
        surrogate: str = "softmax",
        solver: str = "auto",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        hidden: int | None = None,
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
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        validation: tuple[Any, Any] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Learn from the labels that y has. If this fails, an earlier model stays as it was.

        Parameters
        ----------
        X, y : see the class
            Or a :class:`Corpus` as X, and no y.
        sample_weight : array of shape (n_sequences,), optional
        lengths : array of shape (n_sequences,), optional
            Cuts X into sequences if it is one stacked matrix. y may then be flat too.
        validation : (X, y), optional
            Examples to stop early on. Their labels may be partial.
        checkpoint : path, optional
            A folder that records each finished pass. If the fit is stopped or killed, the same
            call goes on from there and ends with the same model.
        """
        if self.rules is not None:
            fit_from_rules(self, X, y, sample_weight, lengths, validation, checkpoint)
            return self
        return self._fit(X, y, sample_weight, validation, checkpoint=checkpoint, lengths=lengths)

    def encode(self, examples: Iterable[tuple[Any, Any]], folder: str | os.PathLike[str]) -> Corpus:
        """Write a stream of examples to disk, for a ``fit`` on more than memory holds.

        It uses this tagger's feature and label parameters, and leaves the tagger as it is.

        Parameters
        ----------
        examples : iterable of (sequence, labels)
            Read once, a few thousand at a time.
        folder : path
            New or empty.
        """
        refuse_with_rules(self, "A Corpus")
        old = getattr(self, "_model", None) if self.warm_start else None
        encoder = self._new_encoder() if old is None else old.encoder.copy()
        codebook = Codebook(self.missing_label, self.annotation)
        function, n_threads = for_one_pass(self.encoder), thread_count(self.n_jobs)
        return write_corpus(examples, folder, encoder, codebook, n_threads, function)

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
        return self._partial_fit(X, y, sample_weight, classes, lengths=lengths)

    def predict(
        self, X: Any, *, lengths: Any = None, pinned: Any = None, decoding: str = "auto"
    ) -> list[list[Any]]:
        """One list of labels per sequence.

        Parameters
        ----------
        X, lengths : as in ``fit``
        pinned : like y, optional
            Labels, sets or ``Not`` that the prediction must respect; None leaves an item free.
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
        if model.structure.n_length_rows:
            raise ValueError(
                "A tagger with durations=True finds only the best path. Use predict or "
                "predict_marginals, or fit with durations=False."
            )
        _check_count(n)
        query = self._query(model, X, pinned, lengths=lengths)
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
        if model.structure.n_length_rows:
            raise ValueError(
                "explain leaves out the lengths of segments. Fit with durations=False."
            )
        query = self._query(model, [sequence])
        with self._tagging(model).explained(query):
            return explain(model, query, self._decide(model, query), sequence, n)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> float:
        """The accuracy on the labels that y has.

        Under an annotation channel it is corrected for the channel, and with ``cost`` or
        ``reject_cost`` it is one less the mean cost.
        """
        return self._score(X, y, sample_weight, lengths=lengths)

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
        return rows[:, : structure.n_states].astype(np.float64)

    def _tagging(self, model: Model) -> Tagging:
        return Tagging(model, self.n_jobs, self.encoder, self.rules)

    def _new_encoder(self) -> Encoder:
        return Encoder(read_templates(self.templates), self.min_count, self.hash_size)

    def _pack(self, encoder: Encoder, X: Any, grow: bool, **layout: Any) -> Packed:
        encode = encoder.fit_transform if grow else encoder.transform
        n_threads = thread_count(self.n_jobs)
        return Packed(*encode(X, layout.get("lengths"), n_threads, function=self.encoder))

    def _structure(self, n_states: int, data: Packed) -> CompiledChain:
        if not isinstance(self.durations, bool | np.bool_):
            raise ValueError(f"durations must be True or False, got {self.durations!r}")
        if self.durations and self._settings().target.per_part:
            raise ValueError(
                f"loss={self.loss!r} scores each item alone, so it cannot learn durations. Use "
                "another loss, or durations=False."
            )
        return CompiledChain(n_states, beam=self._beam_width(n_states))

    def _beam_width(self, n_states: int) -> int | None:
        beam = self.beam
        if isinstance(beam, str) and beam == "auto":
            return _BEAM if n_states > _MANY_LABELS and not self.durations else None
        if beam is None:
            return None
        if isinstance(beam, bool) or not isinstance(beam, Integral) or int(beam) < 1:
            raise ValueError(f"beam must be a positive integer, 'auto' or None, got {beam!r}")
        if self.durations:
            raise ValueError("durations=True searches exactly. Set beam to 'auto' or None.")
        return int(beam) if int(beam) < n_states else None

    def _prepare(
        self,
        settings: Settings,
        old: Model | None,
        X: Any,
        y: Any,
        sample_weight: Any,
        classes: Any,
        **layout: Any,
    ) -> Prepared:
        refuse_with_rules(self, "partial_fit or a cluster", old)
        if not isinstance(X, Corpus):
            # A channel may ask for the words again.
            X = _listed(X)
            X = [_listed(sequence) for sequence in X] if isinstance(X, list | tuple) else X
            layout = {name: _listed(value) for name, value in layout.items()}
            prepared = super()._prepare(settings, old, X, y, sample_weight, classes, **layout)
            word_ids = partial(prepared.encoder.word_ids, X, layout.get("lengths"))
            return replace(prepared, word_ids=word_ids)
        if y is not None or layout.get("lengths") is not None:
            raise ValueError("A Corpus holds its own labels and lengths. Pass it alone.")
        encoder = X._encoder_for(self._new_encoder(), None if old is None else old.encoder).copy()
        encoder.vectors = encoder.vectors_with(self.encoder)
        codebook = self._codebook(old, classes)
        codes, counts = X._recode(codebook)
        tables, predictor = self._lay_out(settings, old, encoder, codebook, counts, None)
        shards = X._shards(codes, checked_weights(sample_weight, len(X), self._unit))
        problem = Problem.on(predictor, tables, OnShards.of(shards), thread_count(self.n_jobs))
        return Prepared(encoder, codebook, problem, counts, self._extras(problem, codebook, old))

    def _extras(self, problem: Problem, codebook: Codebook, old: Model | None) -> Extras:
        """The tagging scheme, and the counts of neighbouring labels that it was detected from."""
        check_choice("scheme", self.scheme, _SCHEMES)
        classes, tables = codebook.classes.tolist(), problem.tables
        sure = (tables.evidence == 0).sum(axis=1) == 1
        known = np.where(sure, tables.evidence.argmax(axis=1), -1)
        counts = np.zeros((len(classes) + 2, len(classes)), np.int64)
        n_labels = np.zeros(len(known), np.int64)
        for data, _ in problem.batches():
            n_labels += np.bincount(data.codes, minlength=len(known))
            counts += np.vstack(
                schemes.count_neighbours(known[data.codes], data.offsets, len(classes))
            )
        if old is None:
            codebook.check_neighbours(n_labels, counts)
        else:
            place = {value: k for k, value in enumerate(classes)}
            at = [place[value] for value in old.codebook.classes.tolist()]
            counts[np.ix_([*at, -2, -1], at)] += old.extras.neighbours
        scheme = self.scheme
        if scheme == "auto":
            noisy = codebook.annotation is not None
            scheme = schemes.detect_scheme(classes, counts[:-2], counts[-2], counts[-1], noisy)
        elif scheme is not None:
            schemes.allowed_transitions(classes, scheme)  # refuses labels of another scheme
        return Extras(scheme, counts, earlier_tally(old, classes))

    def _model_of(self, prepared: Prepared, settings: Settings, trained: Trained) -> Model:
        model = super()._model_of(prepared, settings, trained)
        return with_durations(model, prepared.problem) if self.durations else model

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
        check_tally(model)
        self._tagging(model).check_stored()

    def _own_attributes(self, model: Model) -> dict[str, Any]:
        return {"scheme_": model.extras.scheme}

    def _query(self, model: Model, X: Any, pinned: Any = None, **layout: Any) -> Query:
        return self._tagging(model).query(X, pinned, layout.get("lengths"))

    def _decide(self, model: Model, query: Query) -> NDArray[np.integer]:
        return self._tagging(model).decide(query)


def _listed(values: Any) -> Any:
    return list(values) if isinstance(values, Iterator) else values


def _check_count(n: int) -> None:
    if not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n must be a positive integer, got {n!r}")


def _largest(values: NDArray, n: int) -> NDArray[np.intp]:
    """The places of the ``n`` largest values, largest first."""
    top = np.argpartition(-values, n)[:n] if n < len(values) else np.arange(len(values))
    return top[np.lexsort((top, -values[top]))]
