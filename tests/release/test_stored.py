"""The model files, pickles, corpus and checkpoint that version 0.1.0 wrote open whole."""

import copy
import json
import os
import pickle
import shutil

import numpy as np
import pytest
from release import own_code, written
from release.unpickling import unpickled
from release.written import FOLDER, SURE, TAGS, WORDS
from saved_models import outputs
from sklearn.base import clone

import pslearn

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore")


def check(estimator, name):
    (_, X, y), expected = written.examples()[name], EXPECTED[name]
    labels, chances = outputs(estimator, X)
    assert labels == expected["labels"]
    np.testing.assert_allclose(chances, expected["probabilities"], atol=2e-4)
    assert np.abs(estimator.coef_).sum() == pytest.approx(expected["coef"], rel=1e-5)
    assert estimator.score(X, y) == pytest.approx(expected["score"], abs=1e-5)
    assert {key for key in expected["attributes"] if not hasattr(estimator, key)} <= {"remark"}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_pickled_estimator_is_whole_and_can_be_copied(name):
    estimator, made = unpickled(name), written.examples()[name][0]
    for each in (estimator, pickle.loads(pickle.dumps(estimator)), copy.deepcopy(estimator)):
        assert type(each) is type(made) and each.remark == {"set by": "the user"}
        assert each.annotation == made.annotation and each.alpha == 0.01
        check(each, name)
    assert clone(estimator).get_params().keys() == made.get_params().keys()


def test_a_pickle_keeps_the_users_code():
    tagger = unpickled("tagger-code")
    assert tagger.callback is own_code.never_stop
    assert isinstance(tagger.random_state, np.random.Generator)
    assert unpickled("tagger-subclass").note == "kept"
    assert type(unpickled("tagger-own-channel").annotation_) is own_code.OwnNoise
    assert unpickled("structured-own").structure.gain == 2


@pytest.mark.parametrize("name", written.STREAMED)
def test_a_pickled_stream_goes_on_with_its_steps(name, tmp_path):
    estimator, (_, X, y) = unpickled(name), written.examples()[name]
    estimator.save(tmp_path / "model.psl")
    twin, afresh = pickle.loads(pickle.dumps(estimator)), pslearn.load(tmp_path / "model.psl")
    kept, again, fresh = (each.partial_fit(X, y).coef_ for each in (estimator, twin, afresh))
    assert np.array_equal(kept, again) and not np.allclose(kept, fresh)


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.psl")))
def test_a_model_file_is_whole(name):
    structure = written.examples()[name][0].structure if "own" in name else None
    check(pslearn.load(FOLDER / f"{name}.psl", structure=structure), name)


def test_unfitted_estimators_channels_and_structures_unpickle():
    for old, new in zip(unpickled("loose"), written.loose_objects(), strict=True):
        assert type(old) is type(new) and repr(old) == repr(new)
        if hasattr(new, "get_params"):
            assert old.get_params() == new.get_params()
    tagger = unpickled("loose")[0].fit(WORDS, SURE)
    assert tagger.coef_.shape == (3, 32)


def test_torch_modules_unpickle():
    torch = pytest.importorskip("torch")
    chain = torch.arange(6.0).reshape(1, 2, 3), torch.tensor([[0, -100]])
    grid = torch.arange(8.0).reshape(1, 2, 2, 2), torch.tensor([[[0, 1], [0, -100]]])
    modules = copy.deepcopy(unpickled("torch"))
    for old, new, batch in zip(modules, written.torch_modules(), (chain, grid), strict=True):
        assert repr(old) == repr(new) and old(*batch) == new(*batch) > 0
    assert modules[0].steps == 2


def test_results_unpickle():
    found = unpickled("results")
    np.testing.assert_allclose(found["result"].weights, 1, atol=0.05)
    assert found["monitor"].history and found["calibration"].classification
    assert found["report"].micro.f1 == 1
    assert 0 < found["scorer"](unpickled("tagger-words"), WORDS, SURE) <= 1
    assert found["crowd"].merge([{"ann": "b", "bo": "b"}])[0] == ["b"]


@pytest.mark.skipif(os.name == "nt", reason="the pickle holds a POSIX path")
def test_the_corpus_and_its_pickle_train_as_the_examples_do(monkeypatch):
    monkeypatch.chdir(FOLDER)
    tagger = pslearn.SequenceTagger("likelihood", alpha=0.01)
    expected = clone(tagger).fit(WORDS, TAGS).predict(WORDS)
    for corpus in (pslearn.Corpus("corpus"), unpickled("corpus")):
        assert (len(corpus), corpus.n_items, corpus.n_labelled) == (4, 10, 9)
        assert tagger.fit(corpus).predict(WORDS) == expected


def test_the_checkpoint_is_accepted_and_ends_with_the_same_predictions(tmp_path):
    folder = shutil.copytree(FOLDER / "checkpoint", tmp_path / "fit")
    tagger = pslearn.SequenceTagger(**written.CHECKPOINTED)
    resumed = clone(tagger).fit(WORDS, SURE, checkpoint=folder)
    assert resumed.predict(WORDS) == tagger.fit(WORDS, SURE).predict(WORDS)
