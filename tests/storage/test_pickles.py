import copy
import io
import pickle
import subprocess
import sys
from collections import OrderedDict
from importlib import import_module

import joblib
import numpy as np
import pytest
from release import written
from release.unpickling import require_numpy_2, unpickled
from saved_models import TAGS, WORDS, outputs

import pslearn
from pslearn import SequenceTagger, annotation
from pslearn._storage import pickles

FOLDER = written.FOLDER


def our_names_in(value):
    found = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(value))).load()
    return {(module, name) for module, name in found if module.split(".")[0] == "pslearn"}


@pytest.mark.parametrize("name", [*written.examples(), "loose", "corpus"])
def test_a_pickle_names_only_public_classes(name):
    value = unpickled(name)
    if name in written.examples():
        outputs(value, written.examples()[name][1])  # which may leave something cached
    for module, attribute in our_names_in(value):
        assert "._" not in module and attribute in import_module(module).__all__


def test_a_pickled_torch_module_names_only_public_classes():
    pytest.importorskip("torch")
    names = {("pslearn.torch", "ChainLoss"), ("pslearn.torch", "GridLoss")}
    assert our_names_in(unpickled("torch")) == names


def test_a_pickle_of_version_two_opens():
    stored = unpickled("tagger.v2", FOLDER.parents[1] / "model_files")
    assert outputs(stored, WORDS)[0] == outputs(unpickled("tagger-stream"), WORDS)[0]
    assert ("pslearn", "SequenceTagger") in our_names_in(stored)


def test_what_a_user_set_comes_back_exactly():
    tagger = unpickled("tagger-words")
    tagger.mine, tagger._own_ = OrderedDict(a=np.float32(1)), [tagger]
    for twin in (pickle.loads(pickle.dumps(tagger)), copy.deepcopy(tagger)):
        assert repr(twin.mine) == repr(tagger.mine) and twin._own_[0] is twin
    assert copy.copy(tagger)._model is tagger._model


def test_joblib_maps_a_stream_that_can_go_on(tmp_path):
    joblib.dump(tagger := unpickled("tagger-stream"), tmp_path / "tagger")
    mapped = joblib.load(tmp_path / "tagger", mmap_mode="r")
    assert np.array_equal(*(each.partial_fit(WORDS, TAGS).coef_ for each in (tagger, mapped)))


def test_what_a_pickle_lacks_gets_its_default(monkeypatch):
    monkeypatch.setattr(SequenceTagger, "_added", {"later_": []})
    tagger, channel = unpickled("tagger-subclass"), annotation.Crowd()
    del tagger.min_count, channel.rounds
    tagger, channel, unfitted = copy.deepcopy([tagger, channel, SequenceTagger()])
    assert (tagger.min_count, tagger.later_, channel.rounds) == (1, [], 2)
    assert not hasattr(unfitted, "later_")


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickles, "PICKLE_VERSION", 99)
        data = pickle.dumps(SequenceTagger())
    with pytest.raises(ValueError, match="newer format 99"):
        pickle.loads(data)


def test_old_pickles_open_when_every_private_class_has_left_its_file():
    require_numpy_2()
    program = """
import pickle, sys
import pslearn
assert "numpy" not in sys.modules
pslearn.load
for file, names in pslearn._legacy.pickles1._PRIVATE.items():
    module = sys.modules.get(f"pslearn.{file}")
    for name in {*names.split()} & {*getattr(module, "__dict__", ())}:
        delattr(module, name)
for path in sys.argv[1:]:
    assert pickle.load(open(path, "rb")).coef_.any()
"""
    names = ["tagger-stream", "tagger-crowd", "graph-loopy", "grid-cut", "multi-label"]
    paths = [FOLDER / f"{name}.pickle" for name in names]
    subprocess.run([sys.executable, "-c", program, *paths], check=True)
    assert not hasattr(pslearn.annotation._codebook, "Other")
