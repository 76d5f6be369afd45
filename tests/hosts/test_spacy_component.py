import pytest

spacy = pytest.importorskip("spacy")

from spacy.tokens import Doc, DocBin  # noqa: E402

from examples.spacy_component import sample_docs, training_data  # noqa: E402
from pslearn import SequenceTagger  # noqa: E402

TEXT = "They read Jane Austen in Buenos Aires"


def entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


@pytest.fixture
def nlp():
    nlp = spacy.blank("en")
    tagger = SequenceTagger("likelihood").fit(*training_data(sample_docs(nlp.vocab)))
    nlp.add_pipe("pslearn_tagger").tagger = tagger
    return nlp


def test_missing_tags_stay_missing_through_a_doc_bin():
    vocab = spacy.blank("en").vocab
    doc = Doc(
        vocab, list("abcde"), ents=["B-X", "I-X", None, "O", None], tags=["N", "", "V", "", ""]
    )
    doc.set_ents([], blocked=[doc[4:]], default="unmodified")
    docs = list(DocBin().from_bytes(DocBin(docs=[doc]).to_bytes()).get_docs(vocab))
    assert training_data(docs) == ([list("abcde")], [["B-X", "I-X", None, "O", "O"]])
    assert training_data(iter(docs), "tag")[1] == [["N", None, "V", None, None]]


def test_a_saved_pipeline_tags_streams_of_texts(nlp, tmp_path):
    nlp.to_disk(tmp_path)
    found = [entities(doc) for doc in spacy.load(tmp_path).pipe([TEXT, "", TEXT], batch_size=2)]
    expected = [("Jane Austen", "PER"), ("Buenos Aires", "LOC")]
    assert found == [expected, [], expected]


def test_earlier_entities_are_kept(nlp):
    ruler = nlp.add_pipe("entity_ruler", first=True)
    ruler.add_patterns([{"label": "AUTHOR", "pattern": "Austen"}])
    assert entities(nlp(TEXT)) == [("Austen", "AUTHOR"), ("Buenos Aires", "LOC")]


def test_the_component_can_set_parts_of_speech():
    nlp = spacy.blank("en")
    component = nlp.add_pipe("pslearn_tagger", config={"target": "pos"})
    with pytest.raises(ValueError, match="fitted SequenceTagger"):
        nlp("cats sleep")
    component.tagger = SequenceTagger("likelihood").fit([["cats", "sleep"]], [["NOUN", "VERB"]])
    assert [token.pos_ for token in nlp("cats sleep")] == ["NOUN", "VERB"]
