import io
import json
import os
import subprocess
import sys

import pytest

import pslearn
from pslearn.cli import _train, main
from pslearn.io import read_sequences
from pslearn.solvers import SOLVERS

SENTENCES = [
    "Ada/B-PER lives/O in/O New/B-LOC York/I-LOC ./O",
    "Bob/B-PER left/O Paris/B-LOC ./O",
    "in/O Paris/B-LOC lives/O Ada/B-PER ./O",
    "Bob/B-PER lives/O in/O New/B-LOC York/I-LOC ./O",
] * 3
CONLL = "\n\n".join(s.replace(" ", "\n").replace("/", " X ") for s in SENTENCES) + "\n"
COMMAND = [sys.executable, "-m", "pslearn"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    (folder / "train.txt").write_text(CONLL)
    assert main(["train", str(folder / "train.txt"), "-o", str(folder / "model"), "-q"]) == 0
    return folder


@pytest.fixture
def run(folder, capsys, monkeypatch):
    """Run a command in the folder, and return its output and its messages."""

    def run(command, stdin="", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capsys.readouterr()
        try:
            returned = main(command.split())
        except SystemExit as exit:
            returned = exit.code
        out, err = capsys.readouterr()
        assert returned == status, err
        return out, err

    monkeypatch.chdir(folder)
    return run


def test_train_says_what_it_read_on_standard_error(run):
    text = CONLL.replace("left X O", "left X _").replace("Ada X B-PER", "Ada X B-PER|B-LOC", 1)
    out, err = run("train - -o other --missing-label _ --candidates --loss hinge --seed 3", text)
    assert out == ""
    for fact in ["as conll", "sequences     12", "63", "60 (95.2%), 1 of them", "4: O 30", "IOB2"]:
        assert fact in err
    model = pslearn.load("other")
    assert (model.loss, model.random_state, len(model.classes_)) == ("hinge", 3, 4)
    assert json.loads(run("evaluate other - --json", text)[0])["labelled"] == 60


def test_a_label_that_can_be_no_class_is_missing_unless_the_flag_says_otherwise(run):
    text = CONLL.replace("left X O", "left X _")
    assert "read as missing: '_'" in run("train - -o other", text)[1]
    assert "_" not in pslearn.load("other").classes_
    run("train - -o other --missing-label=", text)
    assert "_" in pslearn.load("other").classes_


@pytest.mark.parametrize(
    "text",
    [
        "Ada left New York.\n",
        "Ada\nleft\nNew\nYork\n.\n",
        "Ada X O\nleft X O\nNew X O\nYork X O\n. X O\n",
        "Ada NNP\nleft VBD\nNew NNP\nYork NNP\n. .\n",
        '{"text": "Ada left New York."}\n',
        "sentence,word\n1,Ada\n1,left\n1,New\n1,York\n1,.\n",
    ],
)
def test_tag_detects_text_and_every_format(run, text):
    assert run("tag model", text) == ("Ada\tB-PER\nleft\tO\nNew\tB-LOC\nYork\tI-LOC\n.\tO\n\n", "")


def test_tag_gives_spans_with_offsets_and_confidence(run):
    out, _ = run("tag model --json --confidence", "\n  Ada left  New York.\n")
    result = json.loads(out)
    spans = [(result["text"][s["start"] : s["end"]], s["label"]) for s in result["spans"]]
    assert (result["line"], spans) == (2, [("Ada", "PER"), ("New York", "LOC")])
    table = pslearn.load("model").predict_marginals([result["tokens"]])[0]
    assert result["confidence"] == pytest.approx(table.max(axis=1), abs=1e-4)
    assert read_sequences(io.StringIO(out)) == ([result["tokens"]], [result["labels"]])


def test_the_least_certain_tokens_come_first(run):
    text = "Ada lives in Zork .\nBob left Quux Blah .\n"
    tagged = map(json.loads, run("tag model --json --confidence", text)[0].splitlines())
    lowest = sorted(chance for result in tagged for chance in result["confidence"])[:3]
    doubts = list(map(json.loads, run("tag model --uncertain 3 --json", text)[0].splitlines()))
    assert [doubt["confidence"] for doubt in doubts] == lowest
    for doubt in doubts:
        assert text.splitlines()[doubt["line"] - 1].split()[doubt["position"]] == doubt["token"]


def test_given_labels_can_be_kept(run):
    text = "Ada B-LOC\nleft _\nParis _\n"
    out = run("tag model --keep-labels --missing-label _", text)[0]
    assert out.split()[1::2] == ["B-LOC", "O", "B-LOC"]
    out = run("tag model --keep-labels --missing-label _ --uncertain 9", text)[0]
    assert sorted(line.split("\t")[3] for line in out.splitlines()[1:]) == ["Paris", "left"]


def test_evaluate_counts_spans_and_known_tokens(run):
    text = "Ada B-PER\nleft O\nParis B-PER\n\nBob _\n"
    scores = json.loads(run("evaluate model - --json --missing-label _", text)[0])
    assert (scores["tokens"], scores["labelled"], scores["f1"]) == (4, 3, 0.5)
    assert scores["accuracy"] == pytest.approx(2 / 3)
    assert scores["classes"]["PER"]["recall"] == 0.5
    assert "accuracy 1.0000" in run("evaluate model train.txt")[0]


def test_evaluate_converts_another_scheme(run):
    out, err = run("evaluate model - --json", "Ada S-PER\nleft O\nNew B-LOC\nYork E-LOC\n")
    assert "BIOES" in err and json.loads(out)["accuracy"] == 1


def test_a_model_remembers_its_columns(run):
    run("train train.txt -o columns --columns 0,1 -q")
    assert json.loads(run("evaluate columns train.txt --json")[0])["f1"] == 1
    assert run("tag columns", "Ada X\nleft X\n")[0] == "Ada\tX\tB-PER\nleft\tX\tO\n\n"
    assert "trained on the columns" in run("tag columns --format text", "Ada", status=1)[1]


def test_annotator_columns_choose_the_crowd_channel(run):
    text = "".join(f"{line} {line.split()[-1]} ?\n" if line else "\n" for line in CONLL.split("\n"))
    assert "2 annotators" in run("train - -o crowd --label-column 2:", text)[1]
    assert type(pslearn.load("crowd").annotation).__name__ == "Crowd"
    assert json.loads(run("evaluate crowd train.txt --json")[0])["f1"] == 1


def test_a_channel_takes_its_arguments(run):
    run("train train.txt -o other --annotation unmarked:0.8,background=O --prune")
    assert pslearn.load("other").annotation.recall == 0.8


def test_a_big_file_goes_through_the_disk_and_leaves_nothing_behind(run, monkeypatch):
    monkeypatch.setattr(_train, "IN_MEMORY", 10)
    err = run("train train.txt train.txt -o big")[1]
    assert "encoding the examples" in err and "126" in err
    assert not [name for name in os.listdir() if name.startswith(".")]
    assert json.loads(run("evaluate big train.txt --json")[0])["f1"] == 1


@pytest.mark.parametrize(("flag", "expected"), [("--labels 2", ["a", "b"]), ("", ["0", "1"])])
def test_arff_trains_a_classifier(run, flag, expected):
    head = "@relation r\n@attribute x real\n@attribute a {0,1}\n@attribute b {0,1}\n@data\n"
    text = head + "-1,1,0\n1,0,1\n-2,1,?\n2,0,1\n" * 3
    run(f"train - -o table {flag}", text)
    assert run("tag table", text)[0].split()[:2] == expected
    assert json.loads(run("evaluate table - --json", text)[0])["f1"] == 1
    assert "Classifier" in run("inspect table")[0]
    assert "does not take" in run("tag table train.txt", status=1)[1]


def test_inspect_describes_a_model_and_a_file(run):
    facts = json.loads(run("inspect model --json --top 2")[0])
    assert (facts["estimator"], facts["scheme"]) == ("SequenceTagger", "IOB2")
    assert len(facts["top_features"]["B-PER"]) == 2
    assert "B-LOC  ->  I-LOC" in run("inspect model")[0]
    assert json.loads(run("inspect train.txt --json")[0])["tokens"] == 63


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.txt -o other", "absent.txt: No such file"),
        ("train train.txt -o absent/model", "cannot write"),
        ("train train.txt -o train.txt", "overwrite an input"),
        ("train model -o other", "is a pslearn model"),
        ("train train.txt -o other --annotation gossip", "none of"),
        ("train train.txt -o other --annotation noisy:7", "rate"),
        ("train train.txt -o other --label-column 9", "Set --label-column to"),
        ("train train.txt -o other --encoding zip", "unknown encoding"),
        ("train train.txt -o other -q --annotation unmarked:auto", "as --validation FILE"),
        (
            "train train.txt -o other -q --loss hinge --solver lbfgs",
            "Use --solver sgd or --solver bmrm",
        ),
        ("train - -o other -q", "no label"),
        ("tag train.txt model", "not a pslearn model"),
        ("tag model train.txt --format crfsuite", "line 1"),
        ("evaluate model .", "."),
    ],
)
def test_an_error_is_one_line_and_a_status(run, command, message):
    out, err = run(command, status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("pslearn: error: ") and message in err


def test_a_wrong_flag_is_one_line_too(run):
    assert run("train train.txt", status=2)[1].count("\n") == 1


def test_control_characters_never_reach_the_terminal(run):
    text = "a\x1b[2J B-\x1b]0;x\x07\nb\u202e\x9b O\n"
    shown = "".join(
        "".join(run(command, text))
        for command in [
            "train - -o odd",
            "tag odd",
            "tag odd --json",
            "tag odd --uncertain 2",
            "evaluate odd -",
            "inspect odd --top 50",
            "inspect odd --json",
        ]
    )
    assert "".join(shown.split()).isprintable() and "\\x1b[2J" in shown


def test_help_imports_nothing_heavy():
    code = "import sys, pslearn.cli\ntry: pslearn.cli.main(['-h'])\n"
    code += "finally: assert 'numpy' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert b"suspects" in done.stdout


def test_the_choices_of_a_flag_are_those_of_the_library(run, monkeypatch):
    monkeypatch.setitem(SOLVERS, "mine", SOLVERS["sgd"])
    assert "lbfgs, mine" in " ".join(run("train -h")[0].split())
    run("train train.txt -o other -q --solver mine")
    assert "'lbfgs', 'mine'" in run("train train.txt -o other --solver yours", status=2)[1]


@pytest.mark.skipif(sys.platform == "win32", reason="a pipe cannot be polled there")
def test_tag_answers_a_live_pipe_and_is_quiet_when_it_closes(folder):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with subprocess.Popen([*COMMAND, "tag", folder / "model"], env=ascii_locale, **pipes) as child:
        child.stdin.write("Zoë left New York.\n".encode())
        child.stdin.flush()
        assert child.stdout.readline().decode().startswith("Zoë\t")
        child.stdout.close()
        child.stdin.write(b"Bob left Paris.\n")
        child.stdin.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


EXPORT = '{"id": 7, "text": "Ada  left New York.", "source": "x", "label": [[0, 2, "PER"]]}\n'


@pytest.mark.parametrize("format", ["prodigy", "label-studio"])
def test_convert_keeps_the_text_its_metadata_and_even_a_span_that_cuts_a_token(run, format):
    run(f"convert - between --to {format}", EXPORT)
    back = json.loads(run("convert between - --to doccano")[0])
    assert back == json.loads(EXPORT) | {"Comments": []}


def test_convert_reports_a_loss_and_spares_its_input(run):
    assert "no missing labels" in run("convert - - --to doccano", "a B-X\nb\nc O\n")[1]
    assert "overwrite an input" in run("convert train.txt train.txt --to json", status=1)[1]


@pytest.mark.parametrize("format", ["conll", "doccano", "prodigy", "json"])
def test_tag_writes_for_a_tool(run, format):
    out = run(f"tag model --to {format}", EXPORT)[0]
    assert read_sequences(io.StringIO(out))[1] == [["B-PER", "O", "B-LOC", "I-LOC", "O"]]
    assert "Ada  left" in out and "source" in out


def test_tag_gives_label_studio_predictions_under_the_projects_names(run):
    value = {"start": 0, "end": 3, "text": "Ada", "labels": ["LOC"]}
    result = {"from_name": "ner", "to_name": "story", "value": value}
    task = {"id": 3, "data": {"body": "Ada left", "by": "x"}, "annotations": [{"result": [result]}]}
    run("tag model --to label-studio -o tasks.json", json.dumps([task]))
    with open("tasks.json") as file:
        [written] = json.load(file)
    assert written["data"].items() >= (task["data"] | {"id": 3}).items()
    assert "annotations" not in written
    [found] = written["predictions"][0]["result"]
    assert found.items() >= (result | {"value": value | {"labels": ["PER"]}}).items()


def test_tag_takes_a_table_of_texts(run):
    out = run("tag model --to doccano", 'id,text\n5,"Ada left Paris."\n6,Bob left\n')[0]
    assert [json.loads(line)["id"] for line in out.splitlines()] == [5, 6]


@pytest.mark.parametrize(
    ("labels", "kept"),
    [
        (["S-PER", None, "B-LOC", "E-LOC"], ["B-PER", "O", "B-LOC", "I-LOC"]),
        (["I-PER", "O", None, "I-LOC"], ["B-PER", "O", "B-LOC", "I-LOC"]),
        (["B-ORG", None, {"not": "O"}, None], ["B-ORG", "O", "B-LOC", "I-LOC"]),
    ],
)
def test_kept_labels_may_have_another_scheme_or_class(run, labels, kept):
    text = json.dumps({"tokens": ["Ada", "left", "New", "York"], "labels": labels})
    out, err = run("tag model --keep-labels", text)
    assert out.split()[1::2] == kept and "line 1" in err
