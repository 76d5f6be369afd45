import copy
import functools
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import saved_models
from release.own_code import Threshold
from saved_models import CHAIN_LABELS, CHAINS, TAGS, WORDS, outputs
from sklearn.exceptions import NotFittedError

import pslearn
from pslearn import SequenceTagger, StructuredModel, _storage, annotation, load, structures
from pslearn.datasets import generate_text
from pslearn.estimators import read

NAMES = list(saved_models.examples())
fitted = functools.cache(saved_models.fitted)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.psl"


def test_every_estimator_has_an_example():
    kinds = {type(estimator).__name__ for estimator, _, _ in saved_models.examples().values()}
    assert kinds == {name for name in pslearn.__all__ if hasattr(getattr(pslearn, name), "save")}


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_model_is_the_one_that_was_saved(name, path):
    model, X, y = fitted(name)
    model.save(path)
    loaded = load(path)
    assert outputs(loaded, X) == outputs(model, X)
    assert repr(loaded.predict(X)) == repr(model.predict(X))
    assert loaded.score(X, y) == model.score(X, y)
    assert repr(loaded) == repr(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert repr(loaded.history_) == repr(model.history_)
    assert outputs(pickle.loads(pickle.dumps(loaded)), X) == outputs(model, X)


@pytest.mark.parametrize("name", NAMES)
def test_files_of_every_format_version_still_load(name):
    files = sorted(saved_models.FOLDER.glob(f"{name}.v*.psl"))
    assert len(files) == _storage.MODEL_VERSION, "run python tests/saved_models.py"
    for file in files:
        expected = json.loads(file.with_suffix(".json").read_text())
        labels, probabilities = outputs(load(file), saved_models.examples()[name][1])
        assert labels == expected["labels"]
        assert probabilities == pytest.approx(expected["probabilities"], abs=1e-3)


@pytest.mark.parametrize(
    "labels", [[np.int8(1), np.int8(2)], [True, False], [b"a", b"b"], [1, "one"], ["\x1b", "é"]]
)
@pytest.mark.parametrize("reject", [None, np.nan, "?"])
def test_labels_keep_their_kind(labels, reject, path):
    X = [["a", "b"], ["unseen"]]
    model = SequenceTagger("likelihood", alpha=0.01, reject_cost=0.2, reject_label=reject)
    model.fit(X[:1], [labels]).save(path)
    assert repr(load(path).predict(X)) == repr(model.predict(X))


def test_parameters_that_are_code_are_dropped_and_the_rest_kept(path):
    names = ["B-LOC", "B-PER", "O"]
    model = SequenceTagger(
        alpha=0.01,
        callback=lambda record: False,
        random_state=np.random.default_rng(0),
        cost=pd.DataFrame(1 - np.eye(3), names, names),
        missing_label={"_", -100},
        annotation=annotation.Unmarked({"PER": 0.9}),
    )
    model.fit(WORDS, [["B-PER", "O", "B-LOC"], *TAGS[1:]]).save(path)
    loaded = load(path)
    assert (loaded.callback, loaded.random_state, loaded.missing_label) == (None, None, {"_", -100})
    assert loaded.cost["O"] == {"B-LOC": 1, "B-PER": 1, "O": 0}
    assert loaded.annotation_.recall_ == {"PER": 0.9}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "channel",
    [
        annotation.Complementary(),
        annotation.Crowd({"ann": np.eye(3)}),
        annotation.Independent(0.2),
        annotation.MissingAtRandom(0.7),
        annotation.MixingMatrix(0.1 + 0.7 * np.eye(3)),
        annotation.QuasiIndependent(),
        annotation.Superclasses({"low": [0, 1]}, rate=0.3),
        annotation.Unmarked(background=0, share=0.7),
        annotation.Unmarked("auto", background=0),
    ],
    ids=repr,
)
def test_every_channel_is_saved_with_what_it_learned(channel, path):
    X, truth = saved_models.ROWS, saved_models.CLASSES.tolist()
    simulated = annotation.Unmarked(0.8, 0) if type(channel) is annotation.Unmarked else channel
    y = simulated.sample(truth, random_state=0)
    model = pslearn.WeakLabelClassifier(alpha=0.1, annotation=channel)
    for step in (lambda: model.fit(X, y, validation=(X, truth)), lambda: model.partial_fit(X, y)):
        step().save(path)
        assert repr(load(path).annotation_._learned()) == repr(model.annotation_._learned())
        assert load(path).score(X, y) == model.score(X, y)


def test_training_goes_on_from_a_loaded_model(path):
    fitted("tagger-words")[0].save(path)
    model = load(path).partial_fit([["Acme", "left"]] * 30, [["B-ORG", "O"]] * 30)
    assert model.predict([["Acme", "left"], ["ask", "Ada"]]) == [["B-ORG", "O"], ["O", "B-PER"]]


class Own(structures.Chain):
    pass


def test_a_users_own_structure_is_passed_to_load(path):
    model = StructuredModel(Own(3, 3), alpha=0.01).fit(CHAINS, CHAIN_LABELS)
    model.save(path)
    assert load(path, structure=Own(3, 3)).predict(CHAINS) == model.predict(CHAINS)
    for wrong in (None, Own(4, 3)):
        with pytest.raises(ValueError, match=r"your own Own.*structure="):
            load(path, structure=wrong)


def test_what_cannot_be_saved_leaves_the_old_file(path):
    path.write_bytes(b"old")
    with pytest.raises(NotFittedError):
        SequenceTagger().save(path)
    with pytest.raises(ValueError, match="Use pickle"):
        type("Mine", (SequenceTagger,), {})(alpha=0.1).fit(WORDS, TAGS).save(path)
    assert path.read_bytes() == b"old"


def test_a_model_cut_or_altered_at_any_byte_is_refused(path):
    fitted("multi-label")[0].save(path)
    data = path.read_bytes()
    with open(path, "r+b", buffering=0) as file:
        for at in reversed(range(len(data))):
            file.seek(at)
            file.write(bytes([data[at] ^ 1 << at % 8]))
            with pytest.raises(ValueError, match=r"model\.psl"):
                load(path)
            file.seek(at)
            file.write(data[at : at + 1])
        for at in reversed(range(len(data))):
            file.truncate(at)
            with pytest.raises(ValueError, match=r"model\.psl"):
                load(path)


def test_a_pickle_and_a_newer_format_are_refused_by_name(path, monkeypatch):
    path.write_bytes(pickle.dumps(fitted("tagger-words")[0]))
    with pytest.raises(ValueError, match="not a pslearn model"):
        load(path)
    with monkeypatch.context() as patch:
        patch.setattr(_storage.model_files, "MODEL_VERSION", 99)
        fitted("tagger-words")[0].save(path)
    with pytest.raises(ValueError, match=r"version 99.*newer"):
        load(path)


def test_a_model_is_read_without_scikit_learn_or_scipy():
    files = [str(file) for file in saved_models.FOLDER.glob("*.psl")]
    program = (
        "import sys; from pslearn._storage import ModelFile\n"
        "assert all(ModelFile.read(file).model.weights.size for file in sys.argv[1:])\n"
        "assert not {'sklearn', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, *files], check=True)


def test_what_a_file_lacks_gets_its_default(path, monkeypatch):
    file = _storage.ModelFile.read(saved_models.FOLDER / "tagger-words.v1.psl")
    del file.parameters["n_iter_no_change"]
    file.write(path)
    monkeypatch.setattr(SequenceTagger, "_added", SequenceTagger._added | {"later_": []})
    assert (load(path).n_iter_no_change, load(path).later_) == (5, [])


def test_code_in_a_dict_is_asked_for_by_its_key(path):
    _storage.write(path, [_storage.Code(len, "rules", "long")], kind="test")
    assert _storage.read(path, kind="test", code={"rules": {"long": abs}}) == [abs]
    assert _storage.read(path, kind="test", code={"rules": _storage.ABSENT})[0].name == "len"
    with pytest.raises(ValueError, match=r"own len.*rules=\{'long': ...\}"):
        _storage.read(path, kind="test", code={"rules": {"short": abs}})


def test_a_model_can_be_looked_at_without_its_structure(path):
    model = StructuredModel(Threshold(), "additive", alpha=0.1).fit([np.arange(2.0)], [[0, 1]])
    model.save(path)
    assert np.array_equal(read(path, structure=_storage.ABSENT)[0].coef_, model.coef_)


@pytest.mark.parametrize("hash_size", [None, 1 << 14])
def test_pruning_shrinks_the_file_and_keeps_the_predictions(path, hash_size):
    X, y = zip(*generate_text(6000, random_state=0), strict=True)
    model = SequenceTagger("likelihood", alpha=1e-3, hash_size=hash_size).fit(X, y)
    before, predicted = model.coef_, np.concatenate(model.predict(X))
    model.save(path)
    size = path.stat().st_size
    model.prune(0.01).save(path)
    assert path.stat().st_size < size / 2
    assert np.mean(np.concatenate(load(path).predict(X)) == predicted) > 0.99
    assert 0.99 <= np.sum(model.coef_**2) / np.sum(before**2) < 0.991
    assert (model.coef_.shape[1] < before.shape[1]) == (hash_size is None)


@pytest.mark.parametrize("name", NAMES)
def test_pruning_by_nothing_changes_nothing(name):
    model, X, _ = fitted(name)
    if hasattr(model, "prune"):
        assert outputs(copy.copy(model).prune(0), X)[0] == outputs(model, X)[0]
        with pytest.raises(ValueError, match="tolerance"):
            model.prune(1)
