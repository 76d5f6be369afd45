"""The readers and writers, and the commands."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import pslearn
from benchmarks.calls import group, text
from pslearn import io


def _columns(X, y):
    return "\n".join("".join(map("{}\t{}\n".format, *pair)) for pair in zip(X, y, strict=True))


def _split(path="a.conll"):
    blocks = Path(path).read_text().split("\n\n")
    return [list(zip(*(line.split("\t") for line in b.splitlines()), strict=True)) for b in blocks]


@group("tokens", 100, 200_000)
def sequence_files(n):
    X, y = text(n)
    Path("a.conll").write_text(_columns(X, y))
    split = "str.split", _split
    yield "io.read_sequences, conll", lambda: io.read_sequences("a.conll"), *split
    yield "io.read_conll", lambda: io.read_conll("a.conll"), *split
    yield "io.iter_sequences", lambda: list(io.iter_sequences("a.conll")), *split
    yield (
        "io.write_sequences, conll",
        lambda: io.write_sequences("b.conll", X, y),
        "str.join",
        lambda: Path("c.conll").write_text(_columns(X, y)),
    )
    rows = [
        (i, *pair)
        for i, own in enumerate(zip(X, y, strict=True))
        for pair in zip(*own, strict=True)
    ]
    with open("a.csv", "w", newline="") as file:
        csv.writer(file).writerows([("sentence", "word", "tag"), *rows])
    yield (
        "io.read_sequences, csv",
        lambda: io.read_sequences("a.csv"),
        "csv.reader",
        lambda: list(csv.reader(Path("a.csv").read_text().splitlines())),
    )
    for name in ("json", "doccano", "prodigy", "label-studio"):
        io.write_sequences(path := Path(f"{name}.json"), X, y, name)

        def parsed(path=path, is_one=name == "label-studio"):
            return list(
                map(json.loads, [path.read_text()] if is_one else path.read_text().splitlines())
            )

        yield (
            f"io.read_sequences, {name}",
            lambda path=path: io.read_sequences(path),
            "json.loads",
            parsed,
        )
        records = parsed()
        yield (
            f"io.write_sequences, {name}",
            lambda name=name: io.write_sequences("b.json", X, y, name),
            "json.dumps",
            lambda r=records: Path("c.json").write_text("\n".join(map(json.dumps, r))),
        )
    whole = " ".join(map(" ".join, X))
    yield (
        "io.tokenize",
        lambda: io.tokenize(whole),
        "a regular expression",
        lambda: [found.span() for found in re.finditer(r"\w+|\S", whole)],
    )


@group("numbers", 1000, 1_000_000)
def array_files(n):
    import tifffile
    from PIL import Image
    from scipy.io import arff

    from pslearn.encoders import WordVectors

    rng = np.random.default_rng(0)
    mask, table = rng.integers(3, size=(n // 100, 100), dtype=np.uint8), rng.random((n // 20, 20))
    Image.fromarray(mask).save("a.png")
    tifffile.imwrite("a.tif", mask.astype(np.uint16))
    head = ["@relation a", *(f"@attribute a{j} numeric" for j in range(20)), "@attribute c {x,y}"]
    np.savetxt("a.arff", table, "%.4f," * 20 + "x", header="\n".join([*head, "@data"]), comments="")
    np.savetxt("a.txt", np.column_stack([np.arange(len(table)), table]), "w%d" + " %.4f" * 20)
    yield (
        "io.read_mask",
        lambda: io.read_mask("a.png"),
        "Pillow",
        lambda: np.array(Image.open("a.png")),
    )
    yield (
        "io.read_tiff",
        lambda: io.read_tiff("a.tif"),
        "tifffile",
        lambda: tifffile.imread("a.tif"),
    )
    yield "io.read_arff", lambda: io.read_arff("a.arff"), "SciPy", lambda: arff.loadarff("a.arff")
    X = [[f"w{k}" for k in own] for own in rng.integers(len(table), size=(n // 200, 10))]
    vectors, by_word = WordVectors("a.txt"), {f"w{k}": row for k, row in enumerate(table)}
    vectors(X[:1])
    yield (
        "encoders.WordVectors",
        lambda: vectors(X),
        "a dict of arrays",
        lambda: [np.array([by_word[word] for word in words]) for words in X],
    )


def _command(arguments):
    root = str(Path(pslearn.__file__).parents[1])
    code = (
        f"import sys; sys.path.insert(0, {root!r}); from pslearn.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", code, *arguments.split()]
    return lambda: subprocess.run(command, check=True, capture_output=True)


@group("tokens", 100, 100_000)
def commands(n):
    from pslearn import metrics
    from pslearn.active import suspects

    X, y = text(n)
    Path("a.conll").write_text(_columns(X, y))
    Path("few.conll").write_text(_columns(*text(max(n // 20, 100))))
    Path("a.txt").write_text("\n".join(map(" ".join, X)))

    def tagged(X):
        return pslearn.load("model").predict(X)

    same = "the library's calls, once imported"
    tagger, read = pslearn.SequenceTagger, io.read_sequences
    for arguments, baseline in {
        "train a.conll -o model": lambda: tagger().fit(*read("a.conll")).save("other"),
        "tag model a.txt": lambda: _columns(X, tagged(X)),
        "tag model a.conll": lambda: _columns(X, tagged(read("a.conll")[0])),
        "tag model a.txt --json": lambda: json.dumps(
            pslearn.load("model").predict_spans(Path("a.txt").read_text().splitlines())
        ),
        "evaluate model a.conll": lambda: metrics.span_report(y, tagged(read("a.conll")[0])),
        "convert a.conll b.jsonl --to doccano": lambda: io.write_sequences(
            "c.jsonl", *read("a.conll"), "doccano"
        ),
        "inspect a.conll": lambda: read("a.conll"),
        "inspect model": lambda: pslearn.load("model").top_features(),
        "suspects few.conll": lambda: suspects(tagger(), *read("few.conll"), 20),
    }.items():
        yield f"pslearn {arguments}", _command(arguments), same, baseline
    yield (
        "pslearn --help",
        _command("--help"),
        "starting Python",
        lambda: subprocess.run([sys.executable, "-c", ""], check=True),
    )
