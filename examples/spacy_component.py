"""Train the spaCy component on partly annotated Docs, save the pipeline, and load it again.

    python examples/spacy_component.py                # a few built-in sentences
    python examples/spacy_component.py train.spacy    # a DocBin with entities

It needs the ``spacy`` extra.
"""

import argparse
import tempfile

import spacy
from spacy.tokens import Doc, DocBin
from spacy.training import Example

import pslearn.spacy  # noqa: F401  (only a checkout that is not installed needs this line)


def sample_docs(vocab):
    """Sentences in which nobody looked at the words that have no tag."""
    for line in [
        "We/O flew/O to New/B-LOC York/I-LOC today/O",
        "She/O lives in/O Paris/B-LOC now/O",
        "They drove/O to/O Buenos/B-LOC Aires/I-LOC today",
        "We/O read/O Jane/B-PER Austen/I-PER in/O Rome",
        "She read/O Tolstoy/B-PER in Lima/B-LOC",
        "They/O flew to/O Rome/B-LOC and/O read Mary/B-PER Shelley/I-PER",
    ]:
        words, _, tags = zip(*(item.partition("/") for item in line.split()), strict=True)
        yield Doc(vocab, list(words), ents=[tag or None for tag in tags])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("docs", nargs="?", help="a .spacy file")
    parser.add_argument("--text", default="They read Jane Austen in Buenos Aires")
    arguments = parser.parse_args()

    nlp = spacy.blank("en")
    path = arguments.docs
    docs = DocBin().from_disk(path).get_docs(nlp.vocab) if path else sample_docs(nlp.vocab)
    examples = [Example(nlp.make_doc(doc.text), doc) for doc in docs]
    nlp.add_pipe("pslearn", config={"target": "ents"})
    nlp.initialize(lambda: examples)
    with tempfile.TemporaryDirectory() as folder:
        nlp.to_disk(folder)
        nlp = spacy.load(folder)
    print([(entity.text, entity.label_) for entity in nlp(arguments.text).ents])


if __name__ == "__main__":
    main()
