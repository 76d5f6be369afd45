"""A file with a right checksum and one wrong part is refused by `load`, or works throughout.

A sample of the changes is tried. With PSLEARN_FUZZ_ROUNDS=100000, all of them are.
"""

import copy
import os
import random

import numpy as np
import pytest
import saved_models
from release import written
from saved_models import outputs

from pslearn import Corpus, SequenceTagger, _storage, load
from pslearn._storage import codec, container

FILES = [*sorted(saved_models.FOLDER.glob("*.psl")), written.FOLDER / "tagger-sources.psl"]
ROUNDS = int(os.environ.get("PSLEARN_FUZZ_ROUNDS", 60))
GONE = object()


@pytest.fixture
def contents(monkeypatch):
    """Reads a file's tree and arrays, and lets a test put others in their place."""

    class Contents:
        forged = None

        def decode(self, tree, arrays, code):
            self.tree, self.arrays = self.forged or (tree, arrays)
            return codec.decode(self.tree, self.arrays, code)

    found = Contents()
    monkeypatch.setattr(container, "decode", found.decode)
    return found


def places(value, trail=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 4)):
            yield (*trail, key), value[key]
            yield from places(value[key], (*trail, key))


def wrong_values(value):
    if isinstance(value, np.ndarray):
        return [value[:-1], value[None], value * np.nan]
    nearby = [value + 1, value - 1] if type(value) is int else []
    return [GONE, None, "wrong", -1, [], *nearby]


def forgeries(tree, arrays, seed):
    whole = {"tree": tree, "arrays": arrays}
    changes = [(at, new) for at, old in places(tree, ("tree",)) for new in wrong_values(old)]
    changes += [(("arrays", i), new) for i, old in enumerate(arrays) for new in wrong_values(old)]
    for trail, new in random.Random(seed).sample(changes, min(ROUNDS, len(changes))):
        parent = forged = copy.deepcopy(whole)
        for step in trail[:-1]:
            parent = parent[step]
        parent[trail[-1]] = new
        if new is GONE:
            del parent[trail[-1]]
        yield f"{trail} = {new!r:.30}", (forged["tree"], forged["arrays"])


def use(model, X, y):
    outputs(model, X)
    model.score(X, y)
    repr(model), model.coef_, getattr(model, "feature_names_in_", None)
    if hasattr(model, "top_features"):
        model.top_features()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_model_with_a_wrong_part_is_refused_or_works(file, contents):
    _, X, y = written.examples()[file.name.split(".")[0]]
    load(file)
    failed_later, n_refused = [], 0
    for change, forged in forgeries(contents.tree, contents.arrays, file.name):
        contents.forged = forged
        try:
            model = load(file)
        except _storage.ArchiveError:
            n_refused += 1
            continue
        try:
            use(model, X, y)
        except Exception as error:
            failed_later.append(f"{change}: {error!r:.150}")
    assert not failed_later, "\n".join(failed_later)
    assert n_refused > 20


@pytest.mark.parametrize(
    ("name", "change"),
    [
        (
            "tagger-words",
            lambda file: file.model.extras.__dict__.update(neighbours=np.zeros(3, int)),
        ),
        ("tagger-words", lambda file: file.fitted.update(scheme_="BILOU")),
        ("tagger-words", lambda file: file.fitted.update(history_=[{"stage": "ramp"}])),
        ("tagger-words", lambda file: file.fitted.update(classes_=file.fitted["classes_"][::-1])),
        ("tagger-words", lambda file: file.fitted.pop("alpha_")),
        ("tagger-words", lambda file: file.fitted.update(coef_=1)),
        ("tagger-words", lambda file: file.notes.update(columns=[None])),
        ("tagger-words", lambda file: file.parameters.update(max_iter="many")),
        ("tagger-crowd", lambda file: vars(file.fitted["annotation_"]).update(prior_=np.ones(7))),
        ("weak-label", lambda file: file.model.extras.__dict__.update(feature_names=["one"])),
        ("multi-label", lambda file: file.model.extras.__dict__.update(sparse_output="no")),
    ],
)
def test_wrong_optional_parts_are_refused(name, change, tmp_path):
    file = _storage.ModelFile.read(saved_models.FOLDER / f"{name}.v1.psl")
    change(file)
    file.write(tmp_path / "model.psl")
    with pytest.raises(ValueError, match=r"cannot load the model .*model\.psl"):
        load(tmp_path / "model.psl")


def test_a_corpus_with_a_wrong_index_gives_a_clear_error_or_works(contents, tmp_path):
    pairs = zip(saved_models.WORDS, saved_models.TAGS, strict=True)
    SequenceTagger().encode(pairs, tmp_path)
    n_refused = 0
    for _, forged in forgeries(contents.tree, contents.arrays, 0):
        contents.forged = forged
        try:
            assert Corpus(tmp_path).n_features >= 0
        except _storage.ArchiveError:
            n_refused += 1
    assert n_refused > 20
