import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from large_examples import in_small_shards, problem_of, text
from scipy import sparse

from pslearn import Corpus, SequenceTagger, _storage
from pslearn._losses import Likelihood, loss_named
from pslearn._training import on_shards
from pslearn.annotation import Crowd, Noisy, Not, Unmarked
from pslearn.datasets import generate_text
from pslearn.estimators import _corpus
from pslearn.solvers import ElasticNet

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = text()
y[3] = [None] * len(y[3])
X.insert(5, [])
y.insert(5, [])
WEIGHTS = np.random.default_rng(0).integers(3, size=len(X)) * 10.0
QUICK = {"loss": "likelihood", "alpha": 0.01}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return in_small_shards(SequenceTagger(), X, y, tmp_path_factory.mktemp("corpus"))


@pytest.fixture
def folder(corpus, tmp_path):
    return Path(shutil.copytree(corpus.folder, tmp_path / "copy"))


def test_a_corpus_counts_what_it_holds(corpus):
    labels = [label for sequence in y for label in sequence]
    assert (len(corpus), corpus.n_items) == (len(X), len(labels))
    assert corpus.n_labelled == len(labels) - labels.count(None)
    assert corpus.classes.tolist() == sorted(set(labels) - {None})
    assert len(list(corpus.folder.glob("*.shard"))) > on_shards._SHARDS_AT_ONCE


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("loss", ["ramp", "hinge", "likelihood", "additive"])
def test_the_sharded_risk_equals_the_one_in_memory(corpus, loss, weights):
    ours = problem_of(SequenceTagger(n_jobs=2), corpus, None, weights)
    twin = problem_of(SequenceTagger(), X, y, weights)
    w, at = np.random.default_rng(0).normal(size=(2, *twin.predictor.shape))
    w[:, twin.structure.n_states :] = at[:, twin.structure.n_states :] = 0
    risks = [problem.risk(loss_named(loss).formula(twin.tables)) for problem in (ours, twin)]
    for pair in (risks, [risk.majorize(at.ravel()) for risk in risks]):
        (value, gradient), expected = (risk.value_and_grad(w.ravel()) for risk in pair)
        assert value == pytest.approx(expected[0], rel=1e-9)
        assert np.abs(gradient - expected[1]).max() < 1e-9


@pytest.mark.parametrize("gathered", [0, 10**9])
def test_splits_and_samples_equal_those_in_memory(corpus, gathered, monkeypatch):
    monkeypatch.setattr("pslearn._training.problem._GATHERED_PARTS", gathered)
    found = []
    for problem in (problem_of(SequenceTagger(), corpus), problem_of(SequenceTagger(), X, y)):
        w = np.random.default_rng(0).normal(size=problem.predictor.n_weights)
        rest, held = problem.split(np.arange(0, problem.n_examples, 3))
        parts = [*rest.split(np.array([0, 7, 8, 50])), *held.split(np.array([1, 20]))]
        sample = parts[0].sample(np.array([2, 30, 31]))
        found.append(
            [
                (
                    p.errors(w).tolist(),
                    p.summary.class_mass.tolist(),
                    round(p.log_losses(w, 2).sum(), 6),
                )
                for p in parts
            ]
            + [sample.backend.data.codes.tolist(), sample.predictor.n_weights]
        )
    assert found[0] == found[1]


def test_an_epoch_takes_one_step_per_labelled_sequence(corpus):
    problem = problem_of(SequenceTagger(), corpus)
    risk = problem.risk(Likelihood().formula(problem.tables))
    descent = risk.sgd_state(None)
    risk.epoch(descent, ElasticNet(0.01), np.random.default_rng(0), lambda: False)
    assert descent.n_steps == sum(any(labels) for labels in y)


def test_a_default_fit_is_as_good_as_in_memory(corpus):
    test = text(3000, keep=1, seed=1)
    ours, twin = SequenceTagger().fit(corpus), SequenceTagger().fit(X, y)
    assert ours.score(*test) == pytest.approx(twin.score(*test), abs=0.015)
    assert ours.scheme_ == twin.scheme_ == "IOB2"
    assert ours.feature_names_ == twin.feature_names_


@pytest.mark.parametrize(
    ("written", "read", "labels"),
    [
        ({}, {}, ["a", {"a", "b"}, Not("c"), {"b": 0.3, "c": 0.7}, None]),
        ({}, {"missing_label": "?"}, ["a", "?", "b", "?", "a"]),
        ({}, {"annotation": Noisy(0.2)}, [1, 2, 2, None, 3]),
        ({"annotation": Crowd()}, {"annotation": Crowd()}, [{"x": 1, "y": 2}, {"x": 2}] * 2 + [{}]),
    ],
)
def test_labels_mean_what_they_do_in_memory(tmp_path, written, read, labels):
    X, y = [list("vwxyz"), list("zyxwv")] * 3, [labels] * 6
    stored = in_small_shards(SequenceTagger(**written), X, y, tmp_path, items=10)
    tagger = SequenceTagger(solver="lbfgs", tol=1e-9, **QUICK, **read)
    expected = tagger.fit(X, y).predict_marginals(X)[0]
    assert tagger.fit(stored).predict_marginals(X)[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: rows,
        sparse.csr_array,
        lambda rows: ({"e": row, "sign": str(row[0] > 0)} for row in rows),
        lambda rows: [{"x": row[0]} if row[1] > 1.5 else [str(row[0] > 0)] for row in rows],
    ],
)
def test_every_form_of_sequence_can_be_encoded(tmp_path, form):
    rows = np.random.default_rng(0).normal(size=(40, 5, 3))
    labels = (rows[..., 0] > 0).tolist()
    X, y = [[]] * 30 + [form(r) for r in rows] + [[]] * 30, [[]] * 30 + labels + [[]] * 30
    tagger = SequenceTagger(**QUICK).fit(in_small_shards(SequenceTagger(), X, y, tmp_path, 12))
    assert tagger.score(map(form, rows), labels) > 0.9


@pytest.mark.parametrize("channel", [Crowd(), Unmarked("auto")])
def test_a_channel_is_learned_from_a_corpus_as_from_lists(tmp_path, channel):
    X, y = text(1500, keep=1)
    options = {"validation": (X[:20], y[:20])}
    if isinstance(channel, Crowd):
        y, options = [[{"a": tag, "b": tag, "c": "O"} for tag in tags] for tags in y], {}
    tagger = SequenceTagger(annotation=channel, hash_size=500, max_iter=4, **QUICK)
    expected = np.concatenate(tagger.fit(X, y, **options).predict(X))
    tagger.fit(in_small_shards(tagger, X, y, tmp_path, 600), **options)
    assert np.mean(np.concatenate(tagger.predict(X)) == expected) > 0.95


def test_a_reader_may_refill_its_buffers(tmp_path):
    def examples():
        words, labels = [], np.zeros(1, int)
        for label, word in enumerate(["ab", "cd", "ef"]):
            words[:], labels[:] = [word], label
            yield words, labels

    tagger = SequenceTagger(**QUICK)
    tagger.fit(tagger.encode(examples(), tmp_path))
    assert tagger.predict([["ab"], ["cd"], ["ef"]]) == [[0], [1], [2]]


def test_min_count_and_hashing_bound_the_model(corpus, tmp_path):
    counted = in_small_shards(SequenceTagger(min_count=3), X, y, tmp_path / "a")
    whole = SequenceTagger(min_count=3, **QUICK).fit(X, y).coef_.shape[1]
    assert 0.99 * whole <= counted.n_features <= whole < corpus.n_features / 3
    assert in_small_shards(SequenceTagger(hash_size=99), X, y, tmp_path / "b").n_features == 99


def test_memory_does_not_grow_with_the_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(_corpus, "_BATCH_ITEMS", 4000)
    monkeypatch.setattr(_corpus, "_SHARD_BYTES", 1)
    monkeypatch.setattr(on_shards, "_SHARDS_AT_ONCE", 2)
    monkeypatch.setattr(on_shards, "_TURNS", 1)
    tagger, peaks = SequenceTagger(hash_size=1000, max_iter=2, tol=9, **QUICK), []
    examples = list(generate_text(10_000))
    for copies in (1, 6):
        tracemalloc.start()
        stream = (example for _ in range(copies) for example in examples)
        tagger.fit(tagger.encode(stream, tmp_path / str(copies)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_training_goes_on_only_with_a_corpus_that_extends_the_model(corpus, tmp_path):
    tagger = SequenceTagger(warm_start=True, **QUICK).fit([["zzz", "qq"]], [["B-NEW", "O"]])
    with pytest.raises(ValueError, match="numbers its features differently"):
        tagger.fit(corpus)
    grown = in_small_shards(tagger, X, y, tmp_path)
    assert "B-NEW" in tagger.fit(grown).classes_
    assert tagger.partial_fit(grown).score(X, y) > 0.9


def test_arguments_that_a_corpus_would_ignore_are_refused(corpus):
    with pytest.raises(ValueError, match="its own labels"):
        SequenceTagger().fit(corpus, y)
    with pytest.raises(ValueError, match="encoded with hash_size=None"):
        SequenceTagger(hash_size=8).fit(corpus)


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["000002.shard", "corpus.index"])
@pytest.mark.parametrize(
    "damage",
    [
        flip,
        Path.unlink,
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_bytes(b""),
        lambda path: shutil.copy(path.with_name("000001.shard"), path),
    ],
)
def test_a_damaged_file_is_named(folder, name, damage):
    damage(folder / name)
    with pytest.raises(ValueError, match=name):
        SequenceTagger().fit(Corpus(folder))


@pytest.mark.parametrize("array", ["indices", "indptr", "offsets", "codes"])
def test_a_shard_with_a_sound_checksum_cannot_point_outside(folder, array):
    shard, index = folder / "000000.shard", folder / "corpus.index"
    state = _storage.read(shard, kind="shard")
    state[array][-1] = np.iinfo(state[array].dtype).max
    _storage.write(shard, state, kind="shard")
    state = _storage.read(index, kind="corpus", version=2)
    state["digests"][0] = _storage.checksum(shard)
    _storage.write(index, state, kind="corpus", version=2)
    with pytest.raises(ValueError, match=r"000000\.shard.* is malformed"):
        SequenceTagger().fit(Corpus(folder))


def test_an_unfinished_corpus_is_refused_and_can_be_written_again(tmp_path):
    with pytest.raises(ValueError, match="sequence 100, position 1"):
        in_small_shards(SequenceTagger(), [*X[:100], ["a", 5]], [*y[:100], ["O", "O"]], tmp_path)
    with pytest.raises(ValueError, match="cut short"):
        Corpus(tmp_path)
    assert len(in_small_shards(SequenceTagger(), X[:2], y[:2], tmp_path)) == 2
    assert len(list(tmp_path.iterdir())) == 2


def test_encoding_overwrites_nothing(folder, tmp_path):
    for place, message in [(folder, "already holds a corpus"), (tmp_path, "holds 'copy'")]:
        with pytest.raises(ValueError, match=message):
            SequenceTagger().encode(zip(X, y, strict=True), place)
    assert len(Corpus(folder)) == len(X)


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ([], "no item"),
        (7, "must yield"),
        ([["a", "b", "c"]], "Example 0 is .* not a pair"),
        ([["Ada", "runs"]], "Sequence 0 is 'Ada'"),
        ([(["a"], ["O"]), (["a"], ["O", "O"])], "sequence 1 has 1 parts"),
    ],
)
def test_bad_examples_are_named(tmp_path, examples, message):
    with pytest.raises(ValueError, match=message):
        SequenceTagger().encode(examples, tmp_path)


@pytest.mark.parametrize("name", ["corpus-v1", "corpus-v2"])
def test_a_corpus_of_every_version_still_trains(name):
    tagger = SequenceTagger(**QUICK).fit(Corpus(Path(__file__).with_name(name)))
    assert tagger.predict([["Ada", "runs"], ["señor"]]) == [["NAME", "VERB"], ["NOUN"]]
