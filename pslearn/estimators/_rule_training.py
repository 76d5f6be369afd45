"""Fit a tagger from rules, and from any true labels beside them.

Without true labels, a model learns from the vote, and the vote's spans are pinned at prediction.
With them, a *teacher* learns from the true labels how far to trust each rule, and labels the rest
of the text; the tagger learns from all of it, with the rules' tags among its features.
Cross-validation on the true labels chooses between that, the rules alone and the labels alone.
"""

import math
import time
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pslearn._common import warn
from pslearn._features import Encoder, join
from pslearn._model import Model, with_spans_pinned
from pslearn._text import Tokenizer, from_spans, look_like_tags, scheme_of, to_spans
from pslearn.annotation import Codebook, Rules, Span, show
from pslearn.encoders import Pretrained
from pslearn.estimators._base import checked_weights
from pslearn.estimators._corpus import Corpus
from pslearn.rules import (
    Marks,
    RuleUse,
    check_rules,
    run_rules,
    sentences_of,
    winners,
    with_columns,
    without_copies,
)

Tags = list[list[Any]]

_FOLDS = 4
_FEWEST_TRUE, _PLENTY_TRUE = 8, 1500  # sentences between which the teacher has to prove itself
# The teacher leans to the tags of the rules alone by one of these log odds. The fewer the true
# labels, the less it has seen of how often the rules are right.
_LEANINGS = (0.0, 2.0, 4.0)
# In standard errors. The teacher is the best of several, and the tagger only imitates it.
_NEEDED_LEAD = 2.0
# The helpers are quick likelihood fits: alpha times the number of sentences, and the epochs.
_STRENGTH, _TEACHER_EPOCHS, _VOTE_EPOCHS = 0.3, 8, 3
_SHARED = ("templates", "min_count", "hash_size", "n_jobs", "random_state")  # with the helpers


def refuse_with_rules(tagger: Any, what: str, old: Model | None = None) -> None:
    if old is not None and old.extras.rules:
        raise ValueError("A tagger that was fitted with rules= cannot learn on. Fit it anew.")
    if tagger.rules is not None:
        raise ValueError(
            f"{what} cannot be used with rules=, since a fit from rules compares all sentences in "
            "memory. Call fit on lists; or label the text with pslearn.rules.vote, and learn from "
            "those labels without rules=."
        )


def fit_from_rules(
    tagger: Any, X: Any, y: Any, sample_weight: Any, lengths: Any, validation: Any, checkpoint: Any
) -> None:
    """Set the tagger's fitted attributes, all at once."""
    started = time.monotonic()
    check_rules(tagger.rules)
    if isinstance(X, Corpus) or tagger.warm_start:
        refuse_with_rules(tagger, "warm_start" if tagger.warm_start else "A Corpus")
    if tagger.annotation not in (None, Rules()):
        raise ValueError(
            "With rules=, the labels in y are taken as true, so annotation must be None."
        )
    tagger._settings(), tagger._monitor()  # refuse wrong parameters before any work
    text = _Text.of(tagger, X, y, sample_weight, lengths)
    way, labels = _best_way(text)
    use = replace(text.use, as_features=way == "both")
    changes: dict[str, Any] = {"rules": None, "missing_label": None, "scheme": text.scheme}
    if tagger.max_time is not None:
        changes["max_time"] = max(tagger.max_time - (time.monotonic() - started), 1e-3)
    validation = _validation(tagger, use, validation)
    X = text.items
    if way == "rules":
        final = _like(tagger, **changes, annotation=Rules())
    elif way == "labels":
        warn("On the true labels, the rules add nothing to a tagger without them, so it has none.")
        final = _like(tagger, **changes, annotation=None)
    else:
        templates = use.templates(tagger.templates, ["rules_vote"])
        final = _like(tagger, **changes, annotation=None, templates=templates)
        X = with_columns(X, text.marks)
    final._fit(X, labels, text.weights, validation, checkpoint=checkpoint, classes=text.classes)
    if use.as_features and use.column is None:  # raw text is cut as the words were
        joined = join(text.items, None, False)
        final._model.encoder.tokenizer = Tokenizer().updated(joined.items, joined.offsets)
    if way != "labels":
        final._model = replace(final._model, extras=replace(final._model.extras, rules=use))
    vars(tagger).update(final._learned(), _model=final._model)


@dataclass
class _Text:
    """The training sentences, with what the rules and the true labels say of them."""

    tagger: Any
    use: RuleUse
    items: list[list[Any]]
    marks: Marks  # of the rules that vote
    truth: Tags  # None where there is no label
    weights: Any
    scheme: str
    classes: list[str]
    vectors: dict[tuple[str, ...], Any] = field(default_factory=dict)  # from the tagger's encoder

    @classmethod
    def of(cls, tagger: Any, X: Any, y: Any, sample_weight: Any, lengths: Any) -> "_Text":
        columns = Encoder(tagger.templates).columns
        column = None if columns is None else columns.index("word") if "word" in columns else 0
        items, sentences = sentences_of(X, lengths, column)
        sizes, book = [len(words) for words in sentences], Codebook(tagger.missing_label)
        truth = book.read([None] * len(sizes) if y is None else y, sizes) if any(sizes) else []
        weights = checked_weights(sample_weight, len(sizes), "sequence")
        if not look_like_tags(named := book.classes.tolist()):
            raise ValueError(f"With rules=, y must hold tags such as 'B-PER', not {show(named)}.")
        marks = run_rules(tagger.rules, sentences)
        silent = [name for name, own in zip(tagger.rules, marks, strict=True) if not any(own)]
        if len(silent) == len(marks) and not named:
            raise ValueError(
                f"No rule marked anything in the {len(sizes)} sentences, and there is no true "
                "label. Check that the rules' spelling, case and word borders are those of X."
            )
        if silent:
            warn(f"The rules {show(silent)} marked nothing in the training sentences.")
        types = {kind for own in marks for spans in own for _, _, kind in spans}
        types |= {
            rule.type
            for rule in tagger.rules.values()
            if isinstance(getattr(rule, "type", None), str)
        }
        scheme = (
            tagger.scheme if tagger.scheme not in ("auto", None) else scheme_of(truth) or "IOB2"
        )
        # Between them, these three spans have every tag of the scheme.
        tags = [from_spans([(0, 3, t), (3, 4, t), (4, 6, t)], 7, scheme) for t in types]
        classes = sorted({"O", *named, *(tag for own in tags for tag in own)})
        use = RuleUse(list(tagger.rules), without_copies(marks), column, as_features=False)
        voting = [marks[j] for j in use.voters]
        return cls(tagger, use, items, voting, truth, weights, scheme, classes)

    @property
    def labelled(self) -> list[int]:
        counted = (
            range(len(self.truth))
            if self.weights is None
            else np.flatnonzero(self.weights).tolist()
        )
        return [i for i in counted if self.truth[i].count(None) < len(self.truth[i])]

    def votes(self, with_truth: bool) -> Tags:
        """Labels for the channel `Rules`. The vote is taken here, as it is at prediction."""
        labels = {tag: {} if tag == "O" else {"vote": tag} for tag in self.classes}
        true = {tag: {"truth": tag} for tag in self.classes}
        found = []
        for spans, truth in zip(winners(self.marks), self.truth, strict=True):
            own = [labels[tag] for tag in from_spans(spans, len(truth), self.scheme)]
            if with_truth and truth.count(None) < len(truth):
                own = [
                    true[t] if isinstance(t, str) else v for t, v in zip(truth, own, strict=True)
                ]
            found.append(own)
        return found

    def _encoded(self, sentences: list[list[str]]) -> list[Any]:
        """The user's encoder, asked once for each sentence. Pretrained ones have a cache."""
        if new := list(dict.fromkeys(tuple(s) for s in sentences if tuple(s) not in self.vectors)):
            answer = self.tagger.encoder([list(words) for words in new])
            self.vectors.update(zip(new, answer, strict=True))
        return [self.vectors[tuple(words)] for words in sentences]

    def helper(self, X: list[Any], y: Tags, rows: list[int], epochs: int, **options: Any) -> Any:
        """A quick linear tagger, fitted on these rows."""
        from pslearn.estimators._tagger import SequenceTagger  # which imports this module

        options = {name: getattr(self.tagger, name) for name in _SHARED} | options
        encoder = self.tagger.encoder
        options["encoder"] = encoder if isinstance(encoder, Pretrained | None) else self._encoded
        helper = SequenceTagger(
            "likelihood",
            alpha=_STRENGTH / len(rows),
            max_iter=epochs,
            scheme=self.scheme,
            **options,
        )
        weights = None if self.weights is None else self.weights[rows]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the last fit gives those that matter
            return helper._fit(
                [X[i] for i in rows], [y[i] for i in rows], weights, classes=self.classes
            )


def _best_way(text: _Text) -> tuple[str, Tags]:
    """Whether to learn from the "rules", the "labels" or "both"; and the labels to do it with."""
    labelled = text.labelled
    if len(labelled) < _FEWEST_TRUE:
        fire = any(map(any, text.marks))
        return ("rules", text.votes(with_truth=True)) if fire else ("labels", text.truth)
    if len(labelled) >= _PLENTY_TRUE and not any(None in own for own in text.truth):
        return "both", text.truth
    alone = _by_rules_alone(text, labelled)
    X = with_columns(text.items, text.marks, alone)
    templates = text.use.templates(text.tagger.templates, ["rules_vote", "rules_alone"])

    def teacher(rows: list[int]) -> Any:
        return text.helper(X, text.truth, rows, _TEACHER_EPOCHS, templates=templates)

    def taught(model: Any, rows: list[int], leaning: float) -> Tags:
        odds = dict.fromkeys(text.classes, 1 / (math.exp(leaning) + len(text.classes) - 1))
        soft = {tag: odds | {tag: odds[tag] * math.exp(leaning)} for tag in text.classes}
        return model.predict(
            [X[i] for i in rows], pinned=[[soft[t] for t in alone[i]] for i in rows]
        )

    def errors(guesses: Tags, rows: list[int]) -> list[int]:
        return [_errors(tags, text.truth[i]) for tags, i in zip(guesses, rows, strict=True)]

    leaning = 0.0
    if len(labelled) < _PLENTY_TRUE:
        by_leaning, by_labels = np.zeros((len(_LEANINGS), len(labelled))), np.zeros(len(labelled))
        for fold in range(_FOLDS):
            held = labelled[fold::_FOLDS]
            rest = [i for k, i in enumerate(labelled) if k % _FOLDS != fold]
            model = teacher(rest)
            by_leaning[:, fold::_FOLDS] = [errors(taught(model, held, x), held) for x in _LEANINGS]
            plain = text.helper(text.items, text.truth, rest, _TEACHER_EPOCHS)
            by_labels[fold::_FOLDS] = errors(plain.predict([text.items[i] for i in held]), held)
        best = int(by_leaning.sum(axis=1).argmin())
        by_rules = np.array(errors([alone[i] for i in labelled], labelled))
        if _lead(by_leaning[best], by_rules) <= _NEEDED_LEAD and _lead(by_labels, by_rules) <= 0:
            return "rules", text.votes(with_truth=True)
        if _lead(by_labels, by_leaning[best]) > _NEEDED_LEAD / 2:
            return "labels", text.truth
        leaning = _LEANINGS[best]
    guesses = taught(teacher(labelled), list(range(len(X))), leaning)
    return "both", [
        [guess if label is None else label for guess, label in zip(tags, truth, strict=True)]
        for tags, truth in zip(guesses, text.truth, strict=True)
    ]


def _lead(errors: np.ndarray, others: np.ndarray) -> float:
    """How far these errors lie below the others, in standard errors."""
    gains = others - errors
    return float(gains.sum() / math.sqrt(gains @ gains)) if gains.any() else 0.0


def _by_rules_alone(text: _Text, labelled: list[int]) -> Tags:
    """What a tagger with these rules and no true labels would predict for each sentence."""
    won, rows = winners(text.marks), sorted(set(range(len(text.items))) - set(labelled))
    rows = [i for i in rows if text.items[i] and (text.weights is None or text.weights[i])]
    if len(rows) < len(labelled):  # too few to add to the rules, or the labels are spread over all
        pairs = zip(won, text.items, strict=True)
        return [from_spans(spans, len(items), text.scheme) for spans, items in pairs]
    helper = text.helper(
        text.items, text.votes(with_truth=False), rows, _VOTE_EPOCHS, annotation=Rules()
    )
    model = helper._model
    query = with_spans_pinned(model, helper._query(model, text.items), won)
    return query.data.cut(model.decisions[helper._decide(model, query)].tolist())


def _errors(tags: list[str], truth: list[Any]) -> int:
    """The spans that are wrong or missed; or, where labels are partial, the wrong tags."""
    if all(isinstance(label, str) for label in truth):
        return len(set[Span](to_spans(tags)) ^ set(to_spans(truth)))
    return sum(
        isinstance(label, str) and label != tag for tag, label in zip(tags, truth, strict=True)
    )


def _validation(tagger: Any, use: RuleUse, validation: Any) -> Any:
    if not (isinstance(validation, tuple | list) and len(validation) == 2):
        return validation  # None, or a fault that the fit explains
    try:
        items, marks = use.run(tagger.rules, validation[0], None)
        y = Codebook(tagger.missing_label).read(validation[1], [len(own) for own in items])
    except ValueError as error:
        raise ValueError(f"In validation: {error}") from error
    return with_columns(items, marks) if use.as_features else items, y


def _like(tagger: Any, **changes: Any) -> Any:
    """An unfitted tagger of the same class, which shares the other parameters."""
    other = object.__new__(type(tagger))
    learned = {*tagger._learned(), "_model"}
    vars(other).update({k: v for k, v in vars(tagger).items() if k not in learned}, **changes)
    return other
