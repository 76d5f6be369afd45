import json

import pytest

import pslearn
from pslearn.cli import main

RECORDS = [
    {"id": n, "text": f"Total RM{n}.50, paid {n + 3}.00", "fields": {"total": f"{n}.50"}}
    for n in range(12)
]


def write(path, records):
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def as_page(record):
    lines = record["text"].split(", ")
    return {"lines": lines, "boxes": [[0, 0, 90, 9], [0, 20, 90, 29]], "fields": record["fields"]}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("texts.jsonl", RECORDS)
    write("pages.jsonl", map(as_page, RECORDS))


@pytest.mark.parametrize("name", ["texts.jsonl", "pages.jsonl"])
def test_records_go_in_and_come_out(name, capsys):
    assert main(["train", name, "-o", "model", "-q"]) == 0
    assert main(["tag", "model", name]) == 0
    with open(name, encoding="utf-8") as file:
        assert list(map(json.loads, capsys.readouterr().out.splitlines())) == list(
            map(json.loads, file)
        )
    assert main(["evaluate", "model", name, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "records": 12,
        "accuracy": 1,
        "fields": {"total": 1},
    }


def test_plain_text_is_tagged_to_records_with_their_places(capsys):
    with open("new.txt", "w", encoding="utf-8") as file:
        file.write("Total RM77.50, paid 80.00\n\n")
    assert main(["train", "texts.jsonl", "-o", "model", "-q"]) == 0
    assert main(["tag", "model", "new.txt", "--confidence"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["fields"], found["spans"]) == ({"total": "77.50"}, {"total": [[8, 13]]})
    assert found["confidence"]["total"] > 0.5


@pytest.mark.parametrize(
    "second, message",
    [
        ({"text": "a"}, "line 2: the record has no 'fields'"),
        ({"body": "a", "fields": {}}, "--columns names the text's key"),
        ({"text": "a", "fields": {"total": {"b": 1}}}, "line 2: In Fields, 'total' has the value"),
        ({"lines": ["a"], "boxes": [], "fields": {}}, "line 2: In a Page, boxes has shape"),
    ],
)
def test_a_bad_record_is_refused_with_its_line(second, message, capsys):
    write("bad.jsonl", [RECORDS[0], second])
    assert main(["train", "bad.jsonl", "-o", "model"]) != 0
    assert message in capsys.readouterr().err


def test_a_grammar_is_saved_and_any_tagger_of_words_gives_fields(capsys):
    with open("train.txt", "w", encoding="utf-8") as file:
        file.write("12\tno\nElm\troad\nRoad\troad\n\n7\tno\nHill\troad\n\n" * 3)
    with open("new.txt", "w", encoding="utf-8") as file:
        file.write("Elm 7 Road\n")
    assert main(["train", "train.txt", "-o", "model", "-q", "--grammar", "no road+"]) == 0
    assert pslearn.load("model").grammar == "no road+"
    assert main(["tag", "model", "new.txt", "--fields"]) == 0
    assert json.loads(capsys.readouterr().out)["fields"] == {"no": "Elm", "road": "7 Road"}
    assert main(["train", "train.txt", "-o", "other", "--grammar", "no (road"]) != 0
    assert "character 4" in capsys.readouterr().err
