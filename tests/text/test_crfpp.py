import random
import re

import pytest

import pslearn
from pslearn import SequenceTagger
from pslearn._features import Encoder

TEMPLATES = """\
# Unigram, 100% of them
U00:%x[-1,0]
U01:%x[0,0]
U02:%x[1,1]
U05:%x[-1,0]/%x[0,0]
U06:%x[-1,1]#%x[0,1]/%x[1,0]
#U07:%x[2,0]
U99:bias

a remark, which CRF++ skips
B
"""
X = [[("the", "DT", "x"), ("cat", "NN", "x"), ("ran", "VB", "y")], [("cat", "NN", "x")]]
Y = [["B", "I", "O"], ["B"]]


def as_crfpp(sentences):
    """The features that CRF++ gives each item."""
    lines = [line for line in TEMPLATES.splitlines() if line.startswith("U0")]

    def expanded(line, items, t):
        def read(match):
            at = t + int(match[1])
            return items[at][int(match[2])] if 0 <= at < len(items) else f"_B{min(max(at, -1), 1)}"

        return re.sub(r"%x\[(-?\d),(\d)\]", read, line)

    return [[[expanded(line, s, t) for line in lines] for t in range(len(s))] for s in sentences]


def test_items_share_features_exactly_where_they_do_in_crfpp():
    rng = random.Random(0)
    sentences = [
        [(rng.choice("abc"), rng.choice("XY")) for _ in range(rng.randint(1, 4))] for _ in range(40)
    ]
    ours = Encoder(TEMPLATES).fit_transform(sentences)[0]
    theirs = Encoder().fit_transform(as_crfpp(sentences))[0]
    assert ours.indptr.tolist() == theirs.indptr.tolist()
    assert ours.indices.tolist() == theirs.indices.tolist()


@pytest.mark.parametrize("form", [str, lambda path: path])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n")])
def test_a_file_is_read_and_the_saved_model_does_without_it(tmp_path, form, saved):
    (path := tmp_path / "template").write_bytes(saved(TEMPLATES).encode())
    tagger = SequenceTagger(templates=form(path)).fit(X, Y)
    assert tagger.feature_names_ == SequenceTagger(templates=TEMPLATES).fit(X, Y).feature_names_
    tagger.save(tmp_path / "model")
    path.unlink()
    assert pslearn.load(tmp_path / "model").predict(X) == Y


def test_columns_may_be_named_and_unread_ones_are_ignored():
    tagger = SequenceTagger(templates=["columns: word", "U:%x[0,0]"]).fit(X, Y)
    assert tagger.feature_names_ == ["word[0]=the", "word[0]=cat", "word[0]=ran"]
    assert tagger.predict([["the", "cat", "ran"]]) == Y[:1]
    with pytest.raises(ValueError, match="tuple of 4 strings"):
        SequenceTagger(templates=["U:%x[0,3]"]).fit(X, Y)


@pytest.mark.parametrize(
    "line", ["B01:%x[0,0]", "U01:%x[0]", "U01:%t[0,0,'a']", "*:%x[0,0]", "word[0]", "U01:%x[99,0]"]
)
def test_what_cannot_be_translated_is_refused_with_its_line(line):
    with pytest.raises(ValueError, match="line 2 of the CRF"):
        Encoder(["U00:%x[0,0]", line])


def test_a_missing_or_undecodable_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        SequenceTagger(templates=str(tmp_path / "nowhere")).fit(X, Y)
    (tmp_path / "wide").write_text(TEMPLATES, "utf-16")
    with pytest.raises(ValueError, match=r"encoding of .*wide"):
        SequenceTagger(templates=tmp_path / "wide").fit(X, Y)


def test_garbled_templates_are_read_or_refused():
    rng, n_read = random.Random(0), 0
    for _ in range(500):
        text = list(TEMPLATES)
        for _ in range(rng.randint(1, 3)):
            text[rng.randrange(len(text))] = rng.choice(["", "9" * 30, *"%x[],-0\n#UB\0é"])
        try:
            Encoder("".join(text)).fit_transform(X)
            n_read += 1
        except ValueError:
            continue
    assert 50 < n_read < 450
