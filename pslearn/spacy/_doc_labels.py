"""spaCy's annotations as the tagger's labels, with what is missing kept missing."""

from collections.abc import Iterable

from spacy.tokens import Doc, Token
from spacy.training import Example

from pslearn._common import check_choice, warn

TARGETS = ("ents", "tag", "pos")

Labels = list[str | None]


def training_data(
    examples: Iterable[Doc | Example], target: str = "ents"
) -> tuple[list[list[str]], list[Labels]]:
    """X and y for `pslearn.SequenceTagger`.

    A token that spaCy has as missing gets None. A blocked one is known not to be an entity, and
    gets "O". An example is read in the pipeline's own tokens, and those that its annotation does
    not fit get None, with a warning that counts them.

    Parameters
    ----------
    examples : iterable of Doc or Example
    target : {"ents", "tag", "pos"}

    Examples
    --------
    >>> import spacy
    >>> from pslearn.spacy import training_data
    >>> doc = spacy.blank("en")("Ada left early")
    >>> doc.set_ents([doc.char_span(0, 3, "PER")], missing=[doc[2:]])
    >>> training_data([doc])
    ([['Ada', 'left', 'early']], [['B-PER', 'O', None]])
    """
    check_choice("target", target, TARGETS)
    X, y, n_lost = [], [], 0
    for example in examples:
        if not isinstance(example, Doc | Example):
            raise ValueError(f"Give spaCy's Docs or Examples, not a {type(example).__name__}.")
        doc = example if isinstance(example, Doc) else example.reference
        words, labels = _words(doc), [_label(token, target) for token in doc]
        if isinstance(example, Example) and _words(example.predicted) != words:
            words = _words(example.predicted)
            labels, lost = _aligned(example, labels, target)
            n_lost += lost
        X.append(words)
        y.append(labels)
    if n_lost:
        warn(
            f"{n_lost:,} tokens cross the edge of an annotation, so their labels count as missing. "
            "The pipeline's tokenizer cuts the text otherwise than the examples do."
        )
    return X, y


def _words(doc: Doc) -> list[str]:
    return [token.text for token in doc]


def _label(token: Token, target: str) -> str | None:
    if target != "ents":
        return getattr(token, f"{target}_") or None
    if not token.ent_iob_:
        return None
    # A blocked token has a "B" and no type.
    return f"{token.ent_iob_}-{token.ent_type_}" if token.ent_type_ else "O"


def _aligned(example: Example, labels: Labels, target: str) -> tuple[Labels, int]:
    """The labels of the pipeline's tokens, and how many of those cover labels that disagree."""
    found: Labels = []
    alignment, last, n_lost = example.alignment.x2y, -1, 0
    for token in example.predicted:
        covered = alignment[token.i].tolist()
        own = [labels[i] for i in covered]
        if not own or None in own:
            found.append(None)
        else:
            first = own[0]
            inside = f"I{first[1:]}" if target == "ents" and first and first != "O" else first
            agree = all(label == inside for label in own[1:])
            n_lost += not agree
            found.append(None if not agree else inside if covered[0] == last else first)
        last = covered[-1] if covered else last
    return found, n_lost
