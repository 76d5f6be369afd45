"""The component that users copied from the examples of version 0.1.0. It must keep working."""

from pathlib import Path

from spacy.language import Language
from spacy.tokens import Span
from spacy.util import minibatch

import pslearn
from pslearn.io import tags_to_spans

TARGETS = ("ents", "tag", "pos")


def label_of(token, target):
    """The token's label, or None where spaCy has it as missing."""
    if target != "ents":
        return getattr(token, f"{target}_") or None
    if not token.ent_iob_:
        return None
    # A blocked token has a "B" and no type: it is known not to be an entity.
    return f"{token.ent_iob_}-{token.ent_type_}" if token.ent_type_ else "O"


def training_data(docs, target="ents"):
    """X and y for ``SequenceTagger.fit``."""
    docs = list(docs)
    labels = [[label_of(token, target) for token in doc] for doc in docs]
    return [[token.text for token in doc] for doc in docs], labels


@Language.factory("pslearn_tagger", default_config={"target": "ents"})
class TaggerComponent:
    """Sets ``doc.ents``, ``token.tag_`` or ``token.pos_`` from the fitted ``tagger``."""

    def __init__(self, nlp, name, target):
        if target not in TARGETS:
            raise ValueError(f"target must be one of {TARGETS}, got {target!r}")
        self.name, self.target, self.tagger = name, target, None

    def __call__(self, doc):
        return next(self.pipe([doc]))

    def pipe(self, docs, batch_size=256):
        for batch in minibatch(docs, batch_size):
            found = self._fitted().predict([[token.text for token in doc] for doc in batch])
            for doc, labels in zip(batch, found, strict=True):
                self._annotate(doc, labels)
                yield doc

    def to_disk(self, path, exclude=()):
        Path(path).mkdir(exist_ok=True)
        self._fitted().save(Path(path, "model.pslearn"))

    def from_disk(self, path, exclude=()):
        self.tagger = pslearn.load(Path(path, "model.pslearn"))
        return self

    def _fitted(self):
        if self.tagger is None:
            raise ValueError(f"Set nlp.get_pipe({self.name!r}).tagger to a fitted SequenceTagger")
        return self.tagger

    def _annotate(self, doc, labels):
        if self.target != "ents":
            for token, label in zip(doc, labels, strict=True):
                setattr(token, f"{self.target}_", label)
            return
        # Entities that an earlier component found take precedence.
        spans = [Span(doc, start, end, kind) for start, end, kind in tags_to_spans(labels)]
        doc.set_ents([*doc.ents, *(s for s in spans if not any(t.ent_type_ for t in s))])
