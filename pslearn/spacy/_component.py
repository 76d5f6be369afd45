"""The pipeline component."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.scorer import Scorer, get_ner_prf
from spacy.tokens import Doc, Span
from spacy.training import Corpus, Example
from spacy.util import minibatch, resolve_dot_names

import pslearn
from pslearn._common import check_choice
from pslearn._text import to_spans
from pslearn.spacy._doc_labels import TARGETS, Labels, training_data

_MODEL_FILE = "model.pslearn"
_STREAM_SAMPLE = 100  # all that `spacy train` gives to initialize when max_epochs is -1


class TaggerComponent(Pipe):
    """Sets ``doc.ents``, ``token.tag_`` or ``token.pos_`` with a `pslearn.SequenceTagger`.

    Add it with ``nlp.add_pipe("pslearn", config=...)``, whose keys are the parameters here. It
    trains in ``nlp.initialize``, on all the examples at once. ``nlp.update`` cannot train it, so
    one that comes from another pipeline must be frozen or excluded there.

    Parameters
    ----------
    target : {"ents", "tag", "pos"}, default "ents"
        Entities that a document already has, and its blocked tokens, stay as they are.
    tagger : dict, optional
        Parameters of the tagger, such as ``{"loss": "likelihood"}``.

    Attributes
    ----------
    tagger : SequenceTagger
        Replace it to use a fitted one, or parameters that a config cannot hold.

    Examples
    --------
    >>> import spacy
    >>> from spacy.training import Example
    >>> import pslearn.spacy
    >>> nlp = spacy.blank("en")
    >>> _ = nlp.add_pipe("pslearn")
    >>> doc, tags = nlp.make_doc("Ada left early"), ["U-PER", "O", None]
    >>> _ = nlp.initialize(lambda: [Example.from_dict(doc, {"entities": tags})])
    >>> nlp("Ada left").ents
    (Ada,)
    """

    _fitted_here = False  # by initialize, and not loaded or assigned

    def __init__(
        self, name: str = "pslearn", target: str = "ents", tagger: dict[str, Any] | None = None
    ) -> None:
        check_choice("target", target, TARGETS)
        self.name, self.target = name, target
        scheme = "IOB2" if target == "ents" else None
        self.tagger = pslearn.SequenceTagger(scheme=scheme).set_params(**(tagger or {}))

    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types, tags or parts of speech that it can give."""
        classes = [str(label) for label in getattr(self.tagger, "classes_", ())]
        if self.target != "ents":
            return tuple(classes)
        return tuple(sorted({kind for tag in classes for _, _, kind in to_spans([tag])}))

    def initialize(
        self, get_examples: Callable[[], Iterable[Example]], *, nlp: Language | None = None
    ) -> None:
        """Fit the tagger. A fitted one is kept if the examples have no label."""
        X, y = training_data(get_examples(), self.target)
        is_streamed = nlp is not None and nlp.config["training"].get("max_epochs") == -1
        if nlp is not None and is_streamed and len(X) == _STREAM_SAMPLE:
            X, y = training_data(self._whole_corpus(nlp), self.target)
        if _has_labels(y):
            self.tagger.fit(X, y)
            self._fitted_here = True
        elif not self._is_fitted():
            raise ValueError(
                f"The component {self.name!r} trains in nlp.initialize, and no example has any "
                f"{self.target!r} annotation. Call nlp.initialize(lambda: examples)."
            )

    def update(self, examples: Iterable[Example], **unused: Any) -> None:
        """Train nothing, and refuse labels that the tagger has had no chance to learn from."""
        if not self._fitted_here and _has_labels(
            training_data((example.reference for example in examples), self.target)[1]
        ):
            raise ValueError(
                f"The component {self.name!r} trains only in nlp.initialize, so it would learn "
                'nothing from these examples. To train it, give it factory = "pslearn" in place '
                "of a source, or call nlp.initialize. To keep it as it is, list it in "
                "training.frozen_components, or in the exclude= of nlp.update."
            )

    def __call__(self, doc: Doc) -> Doc:
        self._annotate([doc])
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        """Annotate documents, a batch in each call of the tagger."""
        on_error = self.get_error_handler()
        for batch in minibatch(stream, batch_size):
            try:
                self._annotate(batch)
            except Exception as error:
                on_error(self.name, self, batch, error)
            else:
                yield from batch

    def score(self, examples: Iterable[Example], **unused: Any) -> dict[str, Any]:
        """spaCy's own scores for the target, which leave out what the reference has as missing."""
        if self.target == "ents":
            return get_ner_prf(examples)
        return Scorer.score_token_attr(examples, self.target)

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Write the model to a folder. Before training there is none to write."""
        Path(path).mkdir(exist_ok=True)
        if self._is_fitted():
            self.tagger.save(Path(path, _MODEL_FILE))
        else:
            Path(path, _MODEL_FILE).write_bytes(b"")

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Read what `to_disk` wrote. This never runs code from the folder."""
        if Path(path, _MODEL_FILE).stat().st_size:
            self.tagger = pslearn.load(Path(path, _MODEL_FILE))
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        """The contents of the model's file."""
        with tempfile.TemporaryDirectory() as folder:
            self.to_disk(folder)
            return Path(folder, _MODEL_FILE).read_bytes()

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Read what `to_bytes` gave."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _MODEL_FILE).write_bytes(data)
            return self.from_disk(folder)

    def _whole_corpus(self, nlp: Language) -> Iterable[Example]:
        config = nlp.config.interpolate()
        (corpus,) = resolve_dot_names(config, [config["training"]["train_corpus"]])
        if not isinstance(corpus, Corpus):  # a user's reader may never end
            raise ValueError(
                f"The component {self.name!r} trains on all the examples at once, and with "
                f"training.max_epochs = -1 it gets only the first {_STREAM_SAMPLE}. Set "
                "max_epochs = 0, with a reader that comes to an end."
            )
        return corpus(nlp)

    def _is_fitted(self) -> bool:
        return hasattr(self.tagger, "classes_")

    def _annotate(self, docs: list[Doc]) -> None:
        if not self._is_fitted():
            raise ValueError(
                f"The component {self.name!r} is not trained. Call nlp.initialize(lambda: "
                f"examples), or set nlp.get_pipe({self.name!r}).tagger to a fitted SequenceTagger."
            )
        found = self.tagger.predict([[token.text for token in doc] for doc in docs])
        for doc, labels in zip(docs, found, strict=True):
            if self.target == "ents":
                _add_entities(doc, labels)
            else:
                for token, label in zip(doc, labels, strict=True):
                    setattr(token, f"{self.target}_", label)


def _has_labels(y: list[Labels]) -> bool:
    return any(label is not None for labels in y for label in labels)


def _add_entities(doc: Doc, tags: list[str]) -> None:
    taken = [token.ent_iob_ in ("B", "I") for token in doc]
    new = [Span(doc, a, b, kind) for a, b, kind in to_spans(tags) if not any(taken[a:b])]
    blocked = [doc[t.i : t.i + 1] for t in doc if taken[t.i] and not t.ent_type]
    doc.set_ents([*doc.ents, *new], blocked=blocked)


@Language.factory(
    "pslearn",
    default_config={"target": "ents", "tagger": {}},
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_component(
    nlp: Language, name: str, target: str, tagger: dict[str, Any]
) -> TaggerComponent:
    return TaggerComponent(name, target, tagger)
