"""Model files that CRFsuite itself wrote."""

import pickle
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from crfsuite_examples import sentences

import pslearn
from pslearn._storage import CRFsuiteModel

pycrfsuite = pytest.importorskip("pycrfsuite")
X, Y = sentences(40)
X_TEST = sentences(30, seed=1)[0]


def trained(path, X=X, y=Y, algorithm="lbfgs", **parameters):
    trainer = pycrfsuite.Trainer(algorithm, {"max_iterations": 30} | parameters, verbose=False)
    for items, tags in zip(X, y, strict=True):
        trainer.append(items, tags)
    trainer.train(str(path))
    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))
    return tagger


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"c1": 2.0},
        {"c1": 1e6},
        {"algorithm": "l2sgd"},
        {"algorithm": "pa"},
        {"algorithm": "arow"},
    ],
)
def test_the_tags_and_marginals_are_the_same(tmp_path, options):
    theirs, ours = trained(tmp_path / "m", **options), pslearn.load(tmp_path / "m")
    assert type(ours) is pslearn.SequenceTagger
    # Items with no known feature tie, and CRFsuite then takes the label that it met first.
    batch = [*X_TEST, [{"new": 1}], [{"new": 1}, {}, {}], [{}, *X_TEST[0], {}]]
    assert ours.predict(batch) == [theirs.tag(items) for items in batch]
    for items, table in zip(batch, ours.predict_marginals(batch), strict=True):
        theirs.set(items)
        expected = [[theirs.marginal(y, t) for y in ours.classes_] for t in range(len(items))]
        assert table == pytest.approx(np.array(expected), abs=1e-4)


def test_a_loaded_model_is_a_whole_tagger(tmp_path):
    trained(tmp_path / "m")
    tagger, batch = pslearn.load(tmp_path / "m"), [*X_TEST, [{}]]
    tagger.save(tmp_path / "m.psl")
    for copy in (pslearn.load(tmp_path / "m.psl"), pickle.loads(pickle.dumps(tagger))):
        assert copy.predict(batch) == tagger.predict(batch)
    assert tagger.predict_nbest(X_TEST[:1], 2)[0][0][0] == tagger.predict(X_TEST[:1])[0]
    assert tagger.predict([[{}]], pinned=[["B-LOC"]]) == [["B-LOC"]]
    before = tagger.score(X, Y)
    tagger.partial_fit([*X, [{"word": "May"}]], [*Y, ["B-DATE"]])
    assert "B-DATE" in tagger.classes_ and tagger.score(X, Y) > before - 0.1


def test_a_model_that_came_from_crfsuite_and_was_saved_still_opens():
    tagger = pslearn.load(Path(__file__).with_name("from-crfsuite.v2.psl"))
    assert tagger.predict([[["a"], ["b"]], [["new"]]]) == [["A", "B"], ["B"]]


def test_what_is_written_is_what_crfsuite_writes(tmp_path):
    names = ["", *("x" * size for size in range(1, 40)), "日本語", "a:b\t c"]
    trained(tmp_path / "m", [[[name] for name in names]], [["B", "A", "é"] * 14])
    data = (tmp_path / "m").read_bytes()
    crf = CRFsuiteModel.from_bytes(data)
    assert (crf.labels, crf.attributes) == (["B", "A", "é"], names)
    after_weights = struct.unpack_from("<I", data, 32)[0]  # they were rounded to float32
    assert crf.to_bytes()[after_weights:] == data[after_weights:]
    assert pslearn.load(tmp_path / "m").predict([[[""]], [["日本語"]]]) == [["B"], ["A"]]


def test_names_that_are_not_text_draw_a_warning(tmp_path):
    trained(tmp_path / "m", [[[b"caf\xe9\xff"], [b"tea"]]], [["A", "B"]])
    with pytest.warns(UserWarning, match="not UTF-8"):
        assert pslearn.load(tmp_path / "m").predict([[["tea"]]]) == [["B"]]


def test_a_model_past_the_limit_is_refused_before_it_is_laid_out(tmp_path):
    labels = [str(k) for k in range(5001)]
    empty = CRFsuiteModel(labels, [], np.zeros((0, 1)), np.zeros((0, 1)))
    (tmp_path / "m").write_bytes(empty.to_bytes())
    with pytest.raises(ValueError, match="5,000 labels"):
        pslearn.load(tmp_path / "m")


def test_a_cut_or_lengthened_file_is_refused(tmp_path):
    trained(tmp_path / "m")
    data = (tmp_path / "m").read_bytes()
    for damaged in [data + b"\0", *(data[:size] for size in range(4, len(data), 97))]:
        (tmp_path / "m").write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged CRFsuite model"):
            pslearn.load(tmp_path / "m")


def test_a_flipped_bit_is_refused_unless_it_is_in_a_feature_or_means_nothing(tmp_path):
    trained(tmp_path / "m", X[:2], Y[:2])
    data = (tmp_path / "m").read_bytes()
    whole, (first, last) = CRFsuiteModel.from_bytes(data), struct.unpack_from("<II", data, 28)
    for at in range(4, len(data), 3):
        if at >= first + 12 and at < last and (at - first - 12) % 20 >= 8:
            continue  # a feature's label and weight are stored once
        damaged = bytearray(data)
        damaged[at] ^= 1 << at % 8
        try:
            crf = CRFsuiteModel.from_bytes(bytes(damaged))
        except ValueError:
            continue
        assert (crf.labels, crf.attributes) == (whole.labels, whole.attributes)
        assert np.array_equal(crf.states, whole.states)
        assert np.array_equal(crf.transitions, whole.transitions)


FUZZ = """
import pathlib, random, resource, sys
import numpy as np
from pslearn._storage import ModelFile

path = pathlib.Path(sys.argv[1])
data, rng, n_refused = path.read_bytes(), random.Random(0), 0
ModelFile.read(path)
size = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (100 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
heads = [0, *np.frombuffer(data, "<u4", 5, 28).tolist()]
for _ in range(int(sys.argv[2])):
    damaged = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.choice([rng.choice(heads) + 4 * rng.randrange(12), rng.randrange(len(data))])
        word = rng.choice([0, 1, 2**31, 2**32 - 1, rng.randrange(len(data)), rng.getrandbits(32)])
        damaged[at : at + 4] = word.to_bytes(4, "little")
    path.write_bytes(damaged)
    try:
        assert np.isfinite(ModelFile.read(path).model.weights).all()
    except ValueError as error:
        assert "memory" not in str(error) and "malformed" not in str(error), error
        n_refused += 1
print(n_refused)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs limits on a process")
def test_garbled_files_load_or_are_refused_within_limits_on_time_and_memory(tmp_path):
    if "asan" in Path("/proc/self/maps").read_text():
        pytest.skip("the sanitizer needs its own address space")
    trained(tmp_path / "m")
    command = [sys.executable, "-W", "error", "-c", FUZZ, tmp_path / "m", "600"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 400
