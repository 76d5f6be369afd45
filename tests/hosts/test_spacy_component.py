import itertools
import os
import pickle
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

spacy = pytest.importorskip("spacy")

from spacy.tokens import Doc, DocBin  # noqa: E402
from spacy.training import Example  # noqa: E402
from spacy.training.initialize import init_nlp  # noqa: E402

from examples.spacy_component import sample_docs  # noqa: E402
from pslearn import SequenceTagger  # noqa: E402
from pslearn.spacy import training_data  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]
TEXT = "They read Jane Austen in Buenos Aires"
FOUND = [("Jane Austen", "PER"), ("Buenos Aires", "LOC")]


def entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


def examples_for(nlp):
    return [Example(nlp.make_doc(doc.text), doc) for doc in sample_docs(nlp.vocab)]


def untrained(**config):
    nlp = spacy.blank("en")
    nlp.add_pipe("pslearn", config={"tagger": {"loss": "likelihood"}} | config)
    return nlp


@pytest.fixture
def nlp():
    nlp = untrained()
    nlp.initialize(lambda: examples_for(nlp))
    return nlp


def test_missing_and_blocked_tokens_survive_a_doc_bin():
    vocab = spacy.blank("en").vocab
    doc = Doc(
        vocab, list("abcde"), ents=["B-X", "I-X", None, "O", None], tags=["N", "", "V", "", ""]
    )
    doc.set_ents([], blocked=[doc[4:]], default="unmodified")
    docs = list(DocBin().from_bytes(DocBin(docs=[doc]).to_bytes()).get_docs(vocab))
    assert training_data(docs) == ([list("abcde")], [["B-X", "I-X", None, "O", "O"]])
    assert training_data(iter(docs), "tag")[1] == [["N", None, "V", None, None]]


def test_labels_follow_the_tokens_of_the_pipeline():
    vocab = spacy.blank("en").vocab
    tags = ["B-LOC", "B-PER", "I-PER", "B-ORG", "O", None, "O"]
    gold = Doc(vocab, ["NewYork", "Mc", "Coy", "IBM", "s", "x", "y"], [False] * 7, ents=tags)
    own = Doc(vocab, ["New", "York", "McCoy", "IBMs", "x", "y"], [False] * 6)
    with pytest.warns(UserWarning, match="1 tokens cross"):
        X, y = training_data([Example(own, gold)])
    assert [[token.text for token in own]] == X
    assert y == [["B-LOC", "I-LOC", "B-PER", None, None, "O"]]


def test_it_tags_in_batches_and_is_scored_on_what_is_known(nlp, monkeypatch):
    component, sizes = nlp.get_pipe("pslearn"), []
    predict = component.tagger.predict
    monkeypatch.setattr(component.tagger, "predict", lambda X: sizes.append(len(X)) or predict(X))
    assert [entities(doc) for doc in nlp.pipe([TEXT, "", TEXT], batch_size=2)] == [FOUND, [], FOUND]
    assert sizes == [2, 1] and component.labels == ("LOC", "PER")
    tags = ["O", "O", "B-LOC", "L-LOC", "O", None, None]
    wrong = Example.from_dict(nlp.make_doc(TEXT), {"entities": tags})
    assert nlp.evaluate(examples_for(nlp))["ents_f"] == 1
    assert nlp.evaluate([*examples_for(nlp), wrong])["ents_p"] == pytest.approx(8 / 9)


def test_it_survives_disk_bytes_and_pickle(nlp, tmp_path):
    nlp.to_disk(tmp_path)
    copies = spacy.load(tmp_path), untrained().from_bytes(nlp.to_bytes())
    for copy in (*copies, pickle.loads(pickle.dumps(nlp))):
        assert entities(copy(TEXT)) == FOUND
    untrained().to_disk(tmp_path)
    with pytest.raises(ValueError, match="not trained"):
        spacy.load(tmp_path)(TEXT)


def test_earlier_entities_and_blocked_tokens_are_kept(nlp):
    doc = nlp.make_doc(TEXT)
    doc.set_ents([], blocked=[doc[6:]], default="unmodified")
    assert entities(nlp(doc)) == FOUND[:1] and doc[6].ent_iob_ == "B" and doc[0].ent_iob_ == "O"
    ruler = nlp.add_pipe("entity_ruler", first=True)
    ruler.add_patterns([{"label": "AUTHOR", "pattern": "Austen", "id": "ja"}])
    assert entities(nlp(TEXT)) == [("Austen", "AUTHOR"), FOUND[1]]
    assert nlp(TEXT).ents[0].id_ == "ja"


@pytest.mark.parametrize(("target", "key"), [("pos", "pos"), ("tag", "tags")])
def test_it_can_set_parts_of_speech(target, key):
    nlp = untrained(target=target)
    example = Example.from_dict(nlp.make_doc("cats sleep well"), {key: ["NOUN", "VERB", ""]})
    nlp.initialize(lambda: [example])
    assert [getattr(token, f"{target}_") for token in nlp("cats sleep")] == ["NOUN", "VERB"]
    assert nlp.evaluate([example])[f"{target}_acc"] == 1


def test_initialize_needs_labels_or_a_fitted_tagger(nlp):
    other = untrained()
    with pytest.raises(ValueError, match="no example has any 'ents'"):
        other.initialize()
    other.get_pipe("pslearn").tagger = nlp.get_pipe("pslearn").tagger
    other.initialize()
    assert entities(other(TEXT)) == FOUND
    with pytest.raises(ValueError, match="target must be"):
        untrained(target="lemma")


def from_config(nlp, folder, docs, **training):
    """The pipeline as `spacy train` initialises it."""
    DocBin(docs=docs).to_disk(folder / "docs.spacy")
    config = nlp.config.copy()
    config["paths"] |= dict.fromkeys(("train", "dev"), str(folder / "docs.spacy"))
    config["training"] |= training
    return init_nlp(config)


def test_a_streamed_corpus_is_read_whole_or_refused(tmp_path):
    nlp = untrained()
    docs = [Doc(nlp.vocab, ["Ada", "left"], ents=["B-PER", "O"])] * 120
    docs += [Doc(nlp.vocab, ["to", "Rome"], ents=["O", "B-LOC"])] * 5
    trained = from_config(nlp, tmp_path, docs, max_epochs=-1)
    assert trained.get_pipe("pslearn").labels == ("LOC", "PER")

    @spacy.registry.readers("endless.v1")
    def endless():
        return lambda nlp: (Example(doc, doc) for doc in itertools.cycle(docs))

    nlp.config["corpora"]["train"] = {"@readers": "endless.v1"}
    with pytest.raises(ValueError, match="only the first 100"):
        from_config(nlp, tmp_path, docs, max_epochs=-1)


def test_a_sourced_component_must_be_frozen(nlp, tmp_path):
    nlp.update(examples_for(nlp))
    nlp.to_disk(tmp_path / "source")
    other = spacy.blank("en")
    config = other.config.copy()
    config["nlp"]["pipeline"] = ["pslearn"]
    config["components"] = {"pslearn": {"source": str(tmp_path / "source")}}
    sourced = from_config(SimpleNamespace(config=config), tmp_path, sample_docs(other.vocab))
    with pytest.raises(ValueError, match="frozen_components"):
        sourced.update(examples_for(sourced))
    sourced.update(examples_for(sourced), exclude=["pslearn"])
    sourced.update([Example.from_dict(sourced.make_doc("cats"), {"tags": ["NOUN"]})])
    assert entities(sourced(TEXT)) == FOUND


def test_a_copy_of_the_first_example_works_beside_it(nlp, tmp_path):
    copied = runpy.run_path(str(Path(__file__).with_name("copied_component.py")), run_name="copied")
    tagger = SequenceTagger("likelihood").fit(*copied["training_data"](sample_docs(nlp.vocab)))
    nlp.add_pipe("pslearn_tagger", first=True).tagger = tagger
    nlp.to_disk(tmp_path)
    assert entities(spacy.load(tmp_path, exclude=["pslearn"])(TEXT)) == FOUND


PROGRAM = """
import sys
import spacy
from spacy.cli.train import train

nlp = spacy.blank("en")
assert "pslearn.spacy" in sys.modules and "pslearn.estimators" not in sys.modules
nlp.add_pipe("pslearn")
nlp.config.to_disk("config.cfg")
paths = {"paths.train": "docs.spacy", "paths.dev": "docs.spacy"}
train("config.cfg", "out", overrides=paths | {"training.max_steps": 1})
print(spacy.load("out/model-best").meta["performance"]["ents_f"])
"""


def test_spacy_finds_it_by_the_entry_point_and_trains_it_from_a_config(tmp_path):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    lines = [f"{k} = {v}" for k, v in declared["entry-points"]["spacy_factories"].items()]
    (metadata := tmp_path / "pslearn-0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: pslearn\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("\n".join(["[spacy_factories]", *lines]))
    DocBin(docs=sample_docs(spacy.blank("en").vocab)).to_disk(tmp_path / "docs.spacy")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) > 0.9
