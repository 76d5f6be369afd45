import json

import pytest

import pslearn
from pslearn.annotation import Timestamps
from pslearn.cli import main
from pslearn.datasets import make_recordings


def write(path, X, y):
    """Frames as CRFsuite's attributes with weights. An empty label is missing."""
    with open(path, "w", encoding="utf-8") as file:
        for frames, labels in zip(X, y, strict=True):
            for frame, label in zip(frames, labels, strict=True):
                values = [f"f{k}:{value:.3f}" for k, value in enumerate(frame)]
                print("" if label is None else f"c{label}", *values, sep="\t", file=file)
            print(file=file)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_recordings(6, 200, duration=20, noise=1)
    write("stamps.txt", X[:4], Timestamps().sample(y[:4], random_state=0))
    write("test.txt", X[4:], y[4:])


def test_a_file_of_stamps_trains_a_tagger_with_durations(capsys):
    flags = "--annotation timestamps:0.05 --durations --loss likelihood -q"
    assert main(f"train stamps.txt -o model {flags}".split()) == 0
    model = pslearn.load("model")
    assert (model.annotation.missed, model.durations) == (0.05, True)
    assert main(["inspect", "model"]) == 0
    capsys.readouterr()
    assert main(["evaluate", "model", "test.txt", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] > 0.8  # all labels give 0.9


def test_a_loss_without_durations_names_the_flag(capsys):
    assert main(["train", "test.txt", "-o", "model", "--durations", "--loss", "additive"]) == 1
    assert "drop --durations" in capsys.readouterr().err
