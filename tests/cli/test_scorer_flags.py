import json

import pytest
from tiny_models import write_bert

import pslearn
from pslearn.cli import main
from pslearn.encoders import Transformer, WordVectors


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Runs ``pslearn train`` with more flags, in a folder with a small file."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.conll").write_text("Ada B-PER\nsat O\n\nthe O\nParis B-LOC\n\n" * 3)
    return lambda *flags: main(["train", "train.conll", "-o", "model.psl", "-q", *flags])


def tags_its_training_file(capsys):
    assert main(["inspect", "model.psl"]) == 0
    capsys.readouterr()
    assert main(["evaluate", "model.psl", "train.conll", "--json"]) == 0
    return json.loads(capsys.readouterr().out)["accuracy"] == 1


def test_a_file_gives_word_vectors(train, tmp_path, capsys):
    (tmp_path / "glove.txt").write_text("ada 1 0\nparis 0 1\n")
    assert train("--encoder", "glove.txt") == 0
    assert pslearn.load("model.psl").encoder == WordVectors(str(tmp_path / "glove.txt"))
    assert tags_its_training_file(capsys)
    assert train("--encoder", "glove.txt", "--device", "cpu") == 1
    assert "are for a transformer" in capsys.readouterr().err


def test_a_model_gives_a_transformer_or_its_embeddings(train, tmp_path, capsys):
    pytest.importorskip("ml_dtypes")
    folder = str(write_bert(tmp_path / "bert"))
    assert train("--encoder", "bert", "--device", "cpu", "--encoder-cache", "cache") == 0
    assert pslearn.load("model.psl").encoder == Transformer(folder)
    assert any((tmp_path / "cache").iterdir()) and tags_its_training_file(capsys)
    assert train("--encoder", "vectors:bert") == 0
    assert pslearn.load("model.psl").encoder == WordVectors(folder)


def test_a_hidden_layer(train, capsys):
    assert train("--hidden", "8") == 0
    assert pslearn.load("model.psl").hidden == 8 and tags_its_training_file(capsys)
    assert train("--hidden", "8", "--prune") == 1
    assert "--prune is for linear scores" in capsys.readouterr().err


def test_a_classifier(train, capsys):
    pytest.importorskip("skops")
    assert train("--estimator", "extra-trees", "--loss", "likelihood") == 0
    assert main(["tag", "model.psl", "train.conll"]) == 0
    assert capsys.readouterr().out.count("B-LOC") >= 3
