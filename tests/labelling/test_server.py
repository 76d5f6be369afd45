import json
import signal

import pytest
from labelling_page import Served, answer

import pslearn
from pslearn.cli import main

for module in ("starlette", "uvicorn", "filelock"):
    pytest.importorskip(module)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "texts.txt").write_text("Ada left Rome.\n")
    (folder / "pos.conll").write_text("Ada NOUN\nleft VERB\n")
    return folder


@pytest.fixture(scope="module")
def served(folder):
    with Served(folder, "--labels", "PER") as served:
        yield served


@pytest.mark.parametrize("path", ["/", "/state", "/answer"])
@pytest.mark.parametrize(
    "change",
    [
        {"query": ""},
        {"query": "token=wrong"},
        {"query": "token=%C3%A9"},
        {"Host": "other.invalid"},
        {"Origin": "http://other.invalid"},
        {"Origin": "null"},
    ],
)
def test_a_request_needs_the_token_the_host_and_the_origin(served, path, change):
    body = json.dumps(answer(served.state())) if path == "/answer" else None
    status, _, reply = served.request(path, body, **change)
    assert status == 403 and b"Ada" not in reply and served.state()["answers"] == 0


def test_the_page_may_load_nothing_and_no_file_is_served(served):
    status, headers, _ = served.request("/")
    assert status == 200 and headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert served.request("/texts.txt")[0] == served.request("/answer")[0] == 404


@pytest.mark.parametrize(
    ("body", "status"),
    [(b" " * 20_000, 413), ([b" " * 9000] * 2, 413), (b"[" * 9000, 400), (b"\xff", 400)],
    ids=["large", "chunked", "deep", "bytes"],
)
def test_a_large_or_malformed_request_is_refused(served, body, status):
    assert served.request("/answer", body)[0] == status


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o answers.jsonl --labels PER", "in use by another"),
        ("-o texts.txt --labels PER", "give -o another name"),
        ("-o new.jsonl --labels PER --save-model texts.txt", "give --save-model another name"),
        ("-o no/new.jsonl --labels PER", "no folder"),
        ("-o new.jsonl", "--labels PER,LOC"),
        ("-o new.jsonl --weak pos.conll", "marks no spans"),
        ("-o new.jsonl --weak pos.conll --save-model pos.conll", "overwrite an input"),
        ("-o new.jsonl --labels PER --language German", "language"),
        ("-o new.jsonl --labels PER --encoder texts.txt", "texts.txt"),
        ("-o new.jsonl --labels B-PER,O", "not tags"),
        ("-o new.jsonl --labels PER,per", "only in case"),
        ("-o new.jsonl --labels PER --port {port}", "cannot listen"),
    ],
)
def test_a_command_that_cannot_work_is_refused(served, folder, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(folder)
    assert main(["label", "texts.txt", *flags.format(port=served.parts.port).split()]) == 1
    assert message in capsys.readouterr().err
    assert not (folder / "new.jsonl").exists()


def test_ctrl_c_saves_the_model_and_train_reads_the_answers(tmp_path, monkeypatch):
    def hear_ctrl_c():  # A job in the background inherits a deaf ear.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    (tmp_path / "texts.txt").write_text("Ada left Rome.\n")
    with Served(tmp_path, "--labels", "PER", preexec_fn=hear_ctrl_c) as served:
        for start, label in enumerate(["PER", "O"]):
            sent = answer(served.state(), "label", label, start=start, end=start + 1)
            assert served.request("/answer", json.dumps(sent))[0] == 200
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(60) == 0
        assert "wrote answers.psl" in served.process.stderr.read()
    monkeypatch.chdir(tmp_path)
    assert main(["train", "answers.jsonl", "-o", "trained.psl", "-q"]) == 0
    for name in ("answers.psl", "trained.psl"):
        assert pslearn.load(name).predict([["Ada", "left"]]) == [["B-PER", "O"]]
