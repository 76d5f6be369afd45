"""One corpus in every format, each beside the plainest way to parse it or to write it."""

import contextlib
import csv
import gc
import gzip
import io
import json
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

from benchmarks import data


def split_columns(path, word=0, label=-1, separator=None, comments=False):
    X, y, words, labels = [], [], [], []
    with open(path, encoding="utf-8") as file:
        for line in file:
            if line == "\n":
                X.append(words)
                y.append(labels)
                words, labels = [], []
            elif not (comments and line[0] == "#"):
                cells = line.split(separator)
                words.append(cells[word])
                labels.append(cells[label])
    return X, y


def parse_lines(path, parse):
    with open(path, encoding="utf-8") as file:
        return list(map(parse, file))


def csv_rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def text_files(folder, X, y):
    """Yield the name of each format, its file, and the name and function of its baseline."""
    from pslearn.io import write_sequences

    def file(name, text):
        (folder / name).write_text(text, "utf-8")
        return folder / name

    def unpacked(name):
        blocks = gzip.decompress(data.path(name).read_bytes()).decode().split("\n\n")
        return file(name.replace("/", "-")[:-3], "\n\n".join(blocks[: len(X)]) + "\n\n")

    yield "CoNLL", unpacked("conll2000/train.txt.gz"), "str.split", split_columns
    path = unpacked("ud-english-ewt/en_ewt-ud-dev.conllu.gz")
    yield "CoNLL-U", path, "str.split", lambda path: split_columns(path, 1, 3, "\t", True)
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(token_rows(X, y))
    yield "CSV", file("a.csv", table.getvalue()), "csv", csv_rows
    pairs = [list(zip(words, tags, strict=True)) for words, tags in zip(X, y, strict=True)]
    path = file("a.txt", "".join(" ".join(map("/".join, own)) + "\n" for own in pairs))

    def cut(line):
        return [token.rsplit("/", 1) for token in line.split()]

    yield "word/tag", path, "str.split", lambda path: parse_lines(path, cut)
    lines = (
        "".join(f"{t}\tw={w}\tlower={w.lower()}\tend={w[-2:]}\n" for w, t in own) for own in pairs
    )
    path = file("a.crf", "\n".join(lines).replace("\\", "\\\\").replace(":", "\\:"))
    yield "CRFsuite", path, "str.split", lambda path: parse_lines(path, str.split)
    export = gzip.decompress(data.path("doccano/admin.jsonl.gz").read_bytes()).decode().strip()
    path = file("export.jsonl", f"{export}\n" * (1 + len(X) // 500))
    yield "doccano, few spans", path, "json", lambda path: parse_lines(path, json.loads)
    for name in ("JSON", "doccano", "Prodigy", "Label Studio"):
        path = folder / f"{name}.json"
        write_sequences(path, X, y, name.lower().replace(" ", "-"))
        if name == "Label Studio":
            yield name, path, "json", lambda path: json.loads(path.read_text("utf-8"))
        else:
            yield name, path, "json", lambda path: parse_lines(path, json.loads)


def binary_files(folder, X, y):
    from pslearn.io import write_sequences

    with contextlib.suppress(ImportError):
        import pyarrow
        from pyarrow import parquet

        def parse(path):
            return parquet.read_table(path, use_threads=False).to_pydict()

        names, *rows = token_rows(X, y)
        tables = {
            "a sentence a row": {"tokens": X, "tags": y},
            "a token a row": dict(zip(names, zip(*rows, strict=True), strict=True)),
        }
        for name, columns in tables.items():
            parquet.write_table(pyarrow.table(columns), folder / name)
            yield f"Parquet, {name}", folder / name, "pyarrow", parse
    X, y = X[: len(X) // 10], y[: len(X) // 10]  # These two libraries are slow.
    with contextlib.suppress(ImportError):
        import openpyxl

        def cells(path):
            return list(openpyxl.load_workbook(path, read_only=True).active.values)

        workbook = openpyxl.Workbook()
        for row in token_rows(X, y):
            workbook.active.append(row)
        workbook.save(folder / "a.xlsx")
        yield "Excel", folder / "a.xlsx", "openpyxl", cells
    with contextlib.suppress(ImportError):
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab

        write_sequences(folder / "a.spacy", X, y, "spacy")

        def documents(path):
            return list(DocBin().from_disk(path).get_docs(Vocab()))

        yield "DocBin", folder / "a.spacy", "spaCy", documents


def token_rows(X, y):
    yield "sentence", "word", "tag"
    for number, (words, tags) in enumerate(zip(X, y, strict=True)):
        yield from ((number, word, tag) for word, tag in zip(words, tags, strict=True))


def writers(X, y):
    """Yield the name of each format, our writer, and the name and function of its baseline."""
    from pslearn.io import write_sequences

    def written(format):
        write_sequences(file := io.StringIO(), X, y, format)
        return file.getvalue()

    def joined():
        rows = (map("\t".join, zip(*pair, strict=True)) for pair in zip(X, y, strict=True))
        return "".join("\n".join(own) + "\n\n" for own in rows)

    yield "CoNLL", lambda: written("conll"), "str.join", joined
    for name in ("JSON", "doccano", "Prodigy", "Label Studio"):
        format = name.lower().replace(" ", "-")
        text = written(format)
        objects = json.loads(text) if text[0] == "[" else list(map(json.loads, text.splitlines()))

        def dumped(objects=objects):
            return "\n".join(map(json.dumps, objects))

        yield name, lambda format=format: written(format), "json", dumped


def cpu_time(call):
    start = time.process_time()
    call()
    return max(time.process_time() - start, 1e-6)


def rates(quick):
    from scipy.io.arff import loadarff

    from pslearn.io import read_arff, read_conll, read_sequences

    warnings.simplefilter("ignore")
    X, y = (
        part[: 100 if quick else None] for part in read_conll(data.path("conll2000/train.txt.gz"))
    )
    found = {}

    def compare(name, count, ours, peer, theirs):
        gc.freeze()  # Neither side is to pay for collecting the libraries and the corpus.
        times = [[cpu_time(ours), cpu_time(theirs)] for _ in range(1 if quick else 3)]
        found[name] = count / min(a for a, _ in times), peer, count / min(b for _, b in times)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for files in (text_files, binary_files):
            for title, path, peer, parse in files(folder, X, y):
                count = sum(map(len, read_sequences(path)[0]))
                ours, theirs = partial(read_sequences, path), partial(parse, path)
                compare(f"Read {title}", count, ours, peer, theirs)
        path = folder / "a.arff"
        path.write_bytes(gzip.decompress(data.path("yeast/yeast-test.arff.gz").read_bytes()))
        count = read_arff(path)[0].size
        compare("Read ARFF", count, partial(read_arff, path), "SciPy", partial(loadarff, path))
    for title, ours, peer, theirs in writers(X, y):
        compare(f"Write {title}", sum(map(len, X)), ours, peer, theirs)
    return {"formats": found}
