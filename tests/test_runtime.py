"""pslearn.runtime predicts as the estimator does, with NumPy alone."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from toy_text import corpus, noisy_chain

import pslearn
from pslearn import SequenceTagger, runtime
from pslearn._storage import MODEL_VERSION, read, write
from pslearn.annotation import Unmarked
from pslearn.rules import Names

X, Y = corpus()
TEXTS = ["met Ada Stone near Lima.", "", "é 北 😀\nLima"]
DICTS = [[{"word": word, "length": len(word)} for word in words] for words in X]
RUNS = [[0] * 6 + [1] * 6] * 8
SEGMENTS = [np.random.default_rng(k).normal(np.c_[y], 0.8) for k, y in enumerate(RUNS)]
MODELS = {
    "words": ({}, X, Y),
    "hashed": ({"hash_size": 256}, X, Y),
    "numbers": ({"templates": ["word[0]"]}, X, [list(np.int8(list(map(len, y)))) for y in Y]),
    "reject": ({"reject_cost": 0.3}, X, Y),
    "beam": ({"beam": 2}, X, Y),
    "channel": ({"annotation": Unmarked(0.9)}, X, Y),
    "rules": ({"rules": {"places": Names(["Lima"], "LOC")}}, X, None),
    "dicts": ({}, DICTS, Y),
    "arrays": ({}, *noisy_chain(10)),
    "durations": ({"durations": True}, SEGMENTS, RUNS),
    "grammar": ({"grammar": "(O|B-PER|I-PER)* (B-LOC (O|B-PER|I-PER)*){0,9}"}, X, Y),
}
# As if nothing but NumPy were installed.
ALONE = """
import json, sys
class Absent:
    def find_spec(self, name, *_):
        if name.split(".")[0] not in {*sys.stdlib_module_names, "numpy", "pslearn"}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from pslearn import runtime
found = []
for path, X in json.load(sys.stdin):
    tagger = runtime.load(path)
    X = [__import__("numpy").array(x) for x in X] if isinstance(X[0][0], list) else X
    tagger.predict_marginals(X)
    found.append([[list(map(str, y)) for y in tagger.predict(X)], "pslearn._model" in sys.modules])
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("models"), {}
    for name, (options, X, y) in MODELS.items():
        tagger = SequenceTagger("likelihood", alpha=0.01, **options).fit(X, y)
        tagger.save(folder / name)
        found[name] = tagger, folder / name
    return found


@pytest.mark.parametrize("name", MODELS)
def test_it_predicts_as_the_estimator_does(saved, name):
    (tagger, path), X = saved[name], MODELS[name][1]
    served = runtime.load(path, n_jobs=2)
    assert repr(served.predict(X)) == repr(tagger.predict(X))
    assert served.classes_.tolist() == tagger.classes_.tolist()
    for ours, theirs in zip(served.predict_marginals(X), tagger.predict_marginals(X), strict=True):
        assert np.array_equal(ours, theirs)
    if isinstance(X[0][0], str):
        assert served.predict_spans(TEXTS) == tagger.predict_spans(TEXTS)
        assert served.tokenize(TEXTS[0]) == tagger.tokenize(TEXTS[0])


def test_it_needs_numpy_alone_and_words_need_no_more_than_their_index(saved):
    inputs = [(str(saved[name][1]), MODELS[name][1][:3]) for name in MODELS]
    given = json.dumps(inputs, default=np.ndarray.tolist)
    done = subprocess.run(
        [sys.executable, "-c", ALONE], input=given, capture_output=True, text=True
    )
    assert not done.stderr
    labels, unpacked = zip(*json.loads(done.stdout), strict=True)
    assert unpacked[:3] == (False, False, False)
    for name, found in zip(MODELS, labels, strict=True):
        assert found == [list(map(str, y)) for y in saved[name][0].predict(MODELS[name][1][:3])]


def test_unusual_input_is_read_or_refused_though_the_file_has_gone(saved, tmp_path):
    tagger = saved["words"][0]
    tagger.save(tmp_path / "model")
    served = runtime.load(tmp_path / "model")
    (tmp_path / "model").write_bytes(b"something else")
    assert served.predict(map(np.array, X)) == tagger.predict(X)
    assert served.predict([["met", "Lima"]], pinned=[[None, "O"]]) == [["O", "O"]]
    with pytest.raises(ValueError, match="sequence 0, position 1"):
        served.predict([["met", 3]])


@pytest.mark.parametrize(
    "path",
    [*Path(__file__).parent.glob("model_files/tagger-[tw]*.psl")],
    ids=lambda path: path.name,
)
def test_files_of_every_version_open(path):
    n_columns = len(pslearn.load(path)._model.encoder.columns or "w")
    X = [[word if n_columns == 1 else (word,) * n_columns for word in ["Ada", "left", "Lima"]]]
    assert runtime.load(path).predict(X) == pslearn.load(path).predict(X)


def test_a_model_that_needs_more_says_what(tmp_path):
    def rule(words):
        return [(0, 1, "X")]

    for model, message in [
        (SequenceTagger(hidden=4).fit(X, Y), "hidden=, which needs SciPy"),
        (pslearn.WeakLabelClassifier().fit([[0], [1]], [0, 1]), "WeakLabelClassifier"),
        (SequenceTagger(rules={"first": rule}).fit(X), "rules={'first': ...}"),
    ]:
        model.save(tmp_path / "model")
        with pytest.raises(ValueError, match=message):
            runtime.load(tmp_path / "model")
    assert runtime.load(tmp_path / "model", rules={"first": rule}).predict(X) == model.predict(X)
    with pytest.raises(ValueError, match="WeakLabelClassifier"):
        runtime.load(Path(__file__).parent / "model_files/weak-label.v1.psl")


def test_a_damaged_file_is_refused(saved, tmp_path):
    data = saved["words"][1].read_bytes()
    for damaged in b"", data[:20], data[:-1], data[:-99] + bytes([data[-99] ^ 1]) + data[-98:]:
        (tmp_path / "model").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged|cut short|not a pslearn"):
            runtime.load(tmp_path / "model")


@pytest.mark.parametrize(
    "key", ["templates", "n_rows", "pairwise", "temperature", "used", "keys", "classes"]
)
@pytest.mark.parametrize("wrong", [None, -1, "x", np.zeros(0, np.uint8), np.zeros(1, np.uint64)])
def test_an_index_that_does_not_fit_is_refused(saved, tmp_path, key, wrong):
    state = read(saved["words"][1], kind="model", version=MODEL_VERSION)
    state["words"][key] = wrong
    write(tmp_path / "model", state, kind="model", version=MODEL_VERSION)
    with pytest.raises(ValueError, match="cannot load the model"):
        runtime.load(tmp_path / "model")


def test_a_span_is_pickled_by_its_public_name(saved):
    data = pickle.dumps(spans := saved["words"][0].predict_spans(TEXTS))
    assert b"pslearn.runtime" in data and pickle.loads(data) == spans
