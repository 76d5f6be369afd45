"""Everything that commit 383c426 stored opens whole, and predicts as it did."""

import copy
import json
import os
import pickle
import shutil

import numpy as np
import pytest
from release import written2
from release.unpickling import unpickled
from release.written import SURE
from release.written2 import FOLDER, TAGS, TEXTS, WORDS
from sklearn.base import clone

import pslearn
from pslearn.io import read_sequences

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
NEEDS = {"tagger-transformer": "transformers", "weak-label-table": "pandas"}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def in_the_folder(monkeypatch):
    monkeypatch.chdir(FOLDER)


@pytest.fixture(scope="module")
def examples():
    return written2.examples()


def check(estimator, name, X):
    exact, close = written2.behaviour(estimator, X)
    assert exact == EXPECTED[name]["exact"]
    for key, value in EXPECTED[name]["close"].items():
        np.testing.assert_allclose(close[key], value, atol=2e-3, rtol=1e-4, err_msg=key)
    assert [key for key in EXPECTED[name]["attributes"] if not hasattr(estimator, key)] == []


@pytest.mark.parametrize("name", EXPECTED)
def test_a_pickled_estimator_is_whole_and_can_be_copied(name, examples):
    pytest.importorskip(NEEDS.get(name, "numpy"))
    estimator, (made, X, _) = unpickled(name, FOLDER), examples[name]
    for each in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert type(each) is type(made) and each.annotation == made.annotation
        check(each, name, X)
    assert clone(estimator).get_params().keys() == made.get_params().keys()


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.psl")))
def test_a_model_file_is_whole_and_can_be_saved_again(name, examples, tmp_path):
    pytest.importorskip("skops" if name.endswith("-estimator") else NEEDS.get(name, "numpy"))
    own = written2.own_parts(name)
    estimator = pslearn.load(f"{name}.psl", **own)
    check(estimator, name, examples[name][1])
    estimator.save(tmp_path / "again.psl")
    check(pslearn.load(tmp_path / "again.psl", **own), name, examples[name][1])


@pytest.mark.parametrize("name", written2.STREAMED)
def test_a_pickled_stream_goes_on_with_its_steps(name, examples):
    _, X, y = examples[name]
    kept, afresh = unpickled(name, FOLDER), pslearn.load(f"{name}.psl")
    kept, again, fresh = (
        written2.behaviour(each.partial_fit(X, y), X)[1]["probabilities"]
        for each in [kept, copy.deepcopy(kept), afresh]
    )
    assert kept == again != fresh and kept != EXPECTED[name]["close"]["probabilities"]


def test_unfitted_estimators_channels_structures_rules_and_encoders_unpickle():
    for old, new in zip(unpickled("loose", FOLDER), written2.loose_objects(), strict=True):
        assert type(old) is type(new) and (old == new or repr(old) == repr(new))
    *_, names, pattern = unpickled("loose", FOLDER)
    assert list(names(["in", "New", "York"])) == [(1, 3, "LOC")]
    assert list(pattern(["ask", "Ada"])) == [(1, 2, "PER")]


def test_results_unpickle():
    found = unpickled("results", FOLDER)
    np.testing.assert_allclose(found["result"].weights, 1, atol=0.05)
    assert found["monitor"].history and found["calibration"].classification
    assert found["report"].micro.f1 == 1 and "LOC" in str(found["report"])
    assert 0 < found["scorer"](unpickled("tagger-words", FOLDER), WORDS, SURE) <= 1
    assert found["crowd"].merge([{"ann": "b", "bo": "b"}])[0] == ["b"]
    span = found["spans"][1][0]
    assert span[:4] == (4, 8, "LOC", "Rome") and TEXTS[1][span.start : span.end] == span.text
    assert "Ada" in str(found["explanation"][0]) and "places" in str(found["rule report"])
    assert [(each.start, each.end, each.label) for each in found["intervals"]] == [
        (0, 1, "sit"),
        (1, 1.5, "walk"),
    ]
    assert [list(tags) for tags in found["crf"].predict(written2.attributes())] == SURE


def test_torch_modules_unpickle():
    torch = pytest.importorskip("torch")
    chain = torch.arange(6.0).reshape(1, 2, 3), torch.tensor([[0, -100]])
    grid = torch.arange(8.0).reshape(1, 2, 2, 2), torch.tensor([[[0, 1], [0, -100]]])
    rows = chain[0][0], torch.tensor([0, 1])
    modules, batches = copy.deepcopy(unpickled("torch", FOLDER)), (chain, grid, chain, rows)
    for old, new, batch in zip(modules, written2.torch_modules(), batches, strict=True):
        assert repr(old) == repr(new) and old(*batch) == new(*batch) > 0
    assert modules[0].steps == 2


def test_a_spacy_component_opens():
    spacy = pytest.importorskip("spacy")
    pytest.importorskip("pslearn.spacy")
    for read, source in [
        ("from_disk", FOLDER / "spacy-component"),
        ("from_bytes", (FOLDER / "spacy-component.bytes").read_bytes()),
    ]:
        nlp = spacy.blank("en")
        getattr(nlp.add_pipe("pslearn"), read)(source)
        assert [(e.text, e.label_) for e in nlp("Ada left Paris").ents] == [
            ("Ada", "PER"),
            ("Paris", "LOC"),
        ]


@pytest.mark.skipif(os.name == "nt", reason="the pickle holds a POSIX path")
@pytest.mark.parametrize(("name", "hash_size"), [("corpus", None), ("corpus-hashed", 64)])
def test_a_corpus_and_its_pickle_train_as_the_examples_do(name, hash_size):
    tagger = pslearn.SequenceTagger("likelihood", alpha=0.01, hash_size=hash_size)
    expected = clone(tagger).fit(WORDS, TAGS).predict(WORDS)
    for corpus in (pslearn.Corpus(name), unpickled(name, FOLDER)):
        assert (len(corpus), corpus.n_items, corpus.n_labelled) == (4, 10, 9)
        assert tagger.fit(corpus).predict(WORDS) == expected


@pytest.mark.parametrize("name", written2.CHECKPOINTED)
def test_an_interrupted_fit_resumes_from_what_its_checkpoint_holds(name, tmp_path):
    """A later solver may end elsewhere, but it reads the work that was done."""
    tagger = pslearn.SequenceTagger(**written2.CHECKPOINTED[name])
    whole, cut = (shutil.copytree(f"checkpoint-{name}", tmp_path / k) for k in "ab")
    assert tagger.fit(WORDS, TAGS, checkpoint=whole).score(WORDS, TAGS) == 1
    for step in cut.glob("*.step"):
        step.write_bytes(step.read_bytes()[:-40])
    with pytest.raises(ValueError, match=r"\.step"):
        tagger.fit(WORDS, TAGS, checkpoint=cut)


def test_the_answers_file_gives_its_last_labels():
    X, y = read_sequences("answers.jsonl")
    assert [list(words) for words in X] == WORDS[:2]
    assert y == [["B-PER", "O", None], [{"B-LOC", "O"}, None, None]]


def test_the_page_resumes_from_the_answers_file_and_can_undo(tmp_path):
    pytest.importorskip("filelock")
    from pslearn._labelling.answers import AnswersFile

    file = AnswersFile(shutil.copy("answers.jsonl", tmp_path))
    assert [file.undo().answer.action for _ in range(3)] == ["skip", "not", "label"]
    file.close()
    assert read_sequences(file.path)[1][0] == ["B-PER", None, None]
