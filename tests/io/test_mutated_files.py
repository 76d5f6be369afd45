"""Seeded fuzzing: a mutated file is read into a well-formed result or refused with FormatError.

PSLEARN_FUZZ_ROUNDS sets the number of mutants of each file.
"""

import io
import json
import os
import random
import shutil
import subprocess
import sys
import warnings
import zipfile
import zlib
from importlib.util import find_spec
from pathlib import Path

import pytest

from pslearn.io import FORMATS, FormatError, Source, read_arff, read_sequences
from pslearn.io._formats.json import values
from pslearn.io._tools.schemas import SCHEMAS

pytestmark = pytest.mark.filterwarnings("ignore::pslearn.io.FormatWarning")

ROUNDS = int(os.environ.get("PSLEARN_FUZZ_ROUNDS", 300))
TEXTS = {
    "conll": "Title\n\nword pos tag\nAda N B-X\n# # O\nb V\n\n-DOCSTART- O\nc N I-X|O\nd N O\n",
    "tabs": "# id = 1\nNew York\tB-X\tO\n \tO\t?\n\na\t\tO\nb\tO\tO\n",
    "conllu": "# text = a\n1-2\ta" + "\t_" * 8 + "\n1\ta\ta\tX" + "\t_" * 6 + "\n",
    "plus": "# global.columns = ID FORM NE\n1\ta\tO\n2\tb\tB-X\n",
    "crfsuite": "B-X\tw=a\tx:0.5\nO\tw=\\:\tb\n\n@weight:2\nO\tw=c\n",
    "csv": 'sep=;\nTitle;;\nsentence;word;tag\n1;"a;";B-X\n;"""";\n2;b;O\n',
    "bare csv": "1,a,B-X\n1,b,O\n1,c,O\n2,d,O\n",
    "json": '[{"tokens": ["a", "b"], "labels": [null, ["O", "B"]]},\n{"text": "ab"}]\n',
}
ARFF = (
    "@relation 'r: -C -2'\n@attribute x real\n@attribute s string\n@attribute c {p,'q r',s}\n"
    "@attribute a {0,1}\n@attribute b {0,1}\n@data\n1,t,'q r',0,?\n{0 ?,2 s,4 1},{2}\n"
)
SPAN = {"start": 0, "end": 2, "label": "X", "text": "😀a", "answer": "accept", "user": 1}
RESULT = {"type": "labels", "to_name": "t", "value": {"start": 0, "end": 1, "labels": ["X"]}}
RECORDS = [
    {"tokens": ["a", ["f"], {"g": 1}], "labels": [["O", 1], {"a": "O"}, 2.0], "text": "a"},
    {"text": "😀a b\r\n", "label": [[0, 2, "X"], [1, 4, "Y"]], "annotator": {"id": 1}},
    {"text": "😀a", "tokens": [{"start": 0, "end": 2}], "spans": [SPAN], "_view_id": "ner"},
    {"text": "a b", "tokens": ["a", "b"], "spans": [SPAN], "_session_id": "s", "answer": "accept"},
    {"data": {"text": "a b"}, "annotations": [{"completed_by": 1, "result": [RESULT]}, {}]},
]
PIECES = [*"\t \n\r,;|\"'#:\\{}[]?%_-0O", "", "", "\n\n", "\ufeff", "\x85", "²", "9" * 5000, "word"]
VALUES = [None, True, -1, 10**30, 0.5, float("inf"), "", "a", "\ud800", [], [[]], {}, {"a": []}]
OPTIONS = [
    *[{}] * 5,
    {"candidates": "|", "missing_label": "O"},
    {"label_column": slice(1, None)},
    {"columns": [0, 1]},
    {"columns": "word", "label_column": "tag"},
    {"header": True},
    {"header": False},
    {"sentence_column": 0},
    {"label_names": ["O", "X"]},
    {"label_column": "label"},
    *({"format": name} for name in [*FORMATS, *SCHEMAS]),
]


def mutated(text, rng):
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randint(0, len(text)), rng.randint(0, len(text))
        piece = rng.choice([*PIECES, text[other : other + 20]])
        text = text[:at] + piece + text[at + rng.choice([0, 1, 1, 3, 30]) :]
    return io.BytesIO(text.encode())


def altered(value, rng):
    if rng.random() < 0.07:
        return rng.choice(VALUES)
    if isinstance(value, dict):
        return {key: altered(item, rng) for key, item in value.items() if rng.random() > 0.03}
    return [altered(item, rng) for item in value] if isinstance(value, list) else value


def is_read(file, **options):
    try:
        X, y = read_sequences(file, **options)
    except FormatError as error:
        assert str(error).isprintable() and len(str(error)) < 2000
        return False
    assert list(map(len, X)) == list(map(len, y))
    return True


@pytest.mark.parametrize("name", TEXTS)
def test_mutated_text(name):
    rng = random.Random(name)
    outcomes = {is_read(mutated(TEXTS[name], rng), **rng.choice(OPTIONS)) for _ in range(ROUNDS)}
    assert outcomes == {True, False}


@pytest.mark.parametrize("index", range(len(RECORDS)))
def test_altered_records(index):
    rng = random.Random(index)
    files = (json.dumps([altered(RECORDS[index], rng) for _ in "ab"]) for _ in range(ROUNDS))
    outcomes = {is_read(io.StringIO(text), **rng.choice(OPTIONS[:6])) for text in files}
    assert outcomes == {True, False}


def test_mutated_arff():
    rng, read = random.Random(0), 0
    for _ in range(ROUNDS):
        try:
            X, y = read_arff(mutated(ARFF, rng))
        except FormatError:
            continue
        assert X.shape[0] == len(y)
        read += 1
    assert 0 < read < ROUNDS


CASES = Path(__file__).parent / "cases"
SECONDS, BYTES = 120, 1 << 31


def mutants(path, rng):
    """A case with its bytes, its text or, if it is JSON, its values changed."""
    data = path.read_bytes()
    if path.suffix in (".zip", ".xlsx"):
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name).decode() for name in archive.namelist()}
    for _ in range(ROUNDS // 10):
        if path.suffix in (".zip", ".xlsx") and rng.random() < 0.5:
            chosen, file = rng.choice(list(files)), io.BytesIO()
            with zipfile.ZipFile(file, "w") as archive:
                for name, text in files.items():
                    archive.writestr(name, mutated(text, rng).read() if name == chosen else text)
            yield file.getvalue()
        elif path.suffix in (".zip", ".xlsx", ".parquet", ".spacy"):
            changed = bytearray(zlib.decompress(data) if path.suffix == ".spacy" else data)
            changed[rng.randrange(len(changed))] = rng.randrange(256)
            yield zlib.compress(changed) if path.suffix == ".spacy" else changed
        elif path.suffix in (".json", ".jsonl") and rng.random() < 0.8:
            with Source(path) as source:
                yield json.dumps([altered(value, rng) for _, value in values(source)]).encode()
        else:
            yield mutated(data.decode(), rng).read()


def fuzz_cases(folder):
    """Run in a process of its own, which the system stops past a limit on time or memory."""
    import resource

    warnings.simplefilter("ignore")
    shutil.copytree(CASES, folder, dirs_exist_ok=True)
    needs = {".xlsx": "openpyxl", ".parquet": "pyarrow", ".spacy": "spacy"}
    paths = [p for p in sorted(CASES.glob("[!.]*")) if find_spec(needs.get(p.suffix, "json"))]
    paths = [p for p in paths if p.suffix not in (".png", ".arff") and p.stem != "expected"]
    for path in paths:
        is_read(path)  # The libraries are loaded before the limits are set.
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS * max(ROUNDS // 300, 1),) * 2)
    outcomes = set()
    for path in paths:
        rng, copy = random.Random(path.name), Path(folder, path.name)
        for data in mutants(path, rng):
            copy.write_bytes(data)
            outcomes.add(is_read(copy, **rng.choice(OPTIONS[:5] * 5 + OPTIONS)))
        shutil.copy(path, copy)
    assert outcomes == {True, False}
    for start, repeated in LONG:
        is_read(io.StringIO(start + repeated * (200_000 // len(repeated))))


# Long runs, on which a parser that backtracks or starts over would not finish.
LONG = [
    *(("", run) for run in ("[", "(", "{", "'", '"', " ", "#", "a/", "a|b ", "\t", ",", "'''a")),
    *(("[('a', {", run) for run in ("(", "'", "1,", "#\n", "-")),
    *(("tokens,tags\n", run) for run in ('"[', "[1 ", "{:", "a b,", "['a' ", '"{a:,')),
    *(("#FORMAT=WebAnno TSV 3\n#T_SP=a|b\n1-1\t0-1\ta\t", run) for run in ("\\", "a[1", "a|", "[")),
    ("T1\tA 0 1", ";0 1"),
    ("# a = ", "["),
    ("# ", "a "),
    ("", '{"text": "a", "_input_hash": 1, "answer": "accept", "spans": [[0, 1, "X"]]}\n'),
]


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
def test_mutated_cases_under_a_cap_on_time_and_memory(tmp_path):
    done = subprocess.run([sys.executable, __file__, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    fuzz_cases(sys.argv[1])
