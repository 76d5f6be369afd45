"""pslearn train TRUE --weak FILE, and what train says of its choices."""

from pathlib import Path

import pytest

import pslearn
from pslearn import metrics
from pslearn.annotation import Unmarked
from pslearn.cli import _train, main
from pslearn.datasets import generate_text

X, Y = map(list, zip(*generate_text(1200, keep=1, random_state=0), strict=True))
WEAK = [Unmarked(0.8).sample(Y, random_state=seed) for seed in range(2)]


def write(path, *columns):
    rows = (
        "".join(" ".join(row) + "\n" for row in zip(*own, strict=True))
        for own in zip(*columns, strict=False)
    )
    Path(path).write_text("\n".join(rows))


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write("true", X, Y[:15])
    write("a", X, WEAK[0])
    write("b", X, WEAK[1])
    write("both", X, *WEAK)

    def train(flags, status=0):
        assert main(f"train {flags} -o model".split()) == status
        return capsys.readouterr().err

    return train


@pytest.mark.parametrize(
    ("flags", "n_sources"),
    [("--weak a", 1), ("--weak a b", 2), ("--weak both --label-column 1:", 2)],
)
def test_it_is_the_librarys_fit_and_says_what_it_found(train, flags, n_sources):
    said, model = train(f"true {flags}"), pslearn.load("model")
    expected = pslearn.SequenceTagger().fit(X[:15], Y[:15], weak=[(X, y) for y in WEAK[:n_sources]])
    assert model.predict(X) == expected.predict(X)
    assert "for weak labels" in said and "precision" in said
    assert model.selection_ in said and "Chose" in said


def test_a_table_takes_a_weak_table(train):
    head = "@relation r\n@attribute x real\n@attribute c {low,high}\n@data\n"
    for name, step in {"true.arff": 10, "weak.arff": 1}.items():
        rows = (f"{x},{'high' if x >= 0 else 'low'}\n" for x in range(-50, 50, step))
        Path(name).write_text(head + "".join(rows))
    assert "--weak weak.arff" in train("true.arff --weak weak.arff")


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--weak a --annotation noisy:0.1", "does not go with"), ("--weak model", "model")],
)
def test_what_cannot_work_is_refused(train, flags, message):
    assert message in train(f"true {flags}", status=1)


@pytest.mark.parametrize(
    "flags", ["both --label-column 1: --annotation rules", "true --patterns p"]
)
def test_rules_and_votes_train_from_disk_as_in_memory(train, flags, monkeypatch):
    Path("p").write_text("PER [A-M][a-z]+\n")
    train(flags)
    expected = pslearn.load("model").predict(X)
    monkeypatch.setattr(_train, "IN_MEMORY", 10)
    assert "encoding the examples" in train(flags)
    assert metrics.accuracy(expected, pslearn.load("model").predict(X)) > 0.98
