import contextlib
import json
import os
import shutil
from pathlib import Path

import pytest
from labelling_page import answer
from toy_text import corpus

import pslearn
from pslearn._labelling import AnswersFile, Learner, Sentence, Session, Teacher
from pslearn._labelling.answers import Answer, Question, Step
from pslearn._labelling.score import score
from pslearn._labelling.session import StaleError
from pslearn.annotation import Crowd
from pslearn.io import convert_scheme, read_sequences, tags_to_spans

pytest.importorskip("filelock")

X, Y = corpus(60)
WORDS = ["Ada", "Stone", "left", "New", "York"]
STORED = Path(__file__).with_name("answers.v1.jsonl")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers.jsonl"


@contextlib.contextmanager
def opened(path, sentences=(WORDS,), start=None, types=("PER", "LOC"), rules=None):
    pool = [Sentence(" ".join(words), tuple(words)) for words in sentences]
    learner = Learner(pool, Teacher(pool, start, rules or {}, 0), path.with_suffix(".psl"), 0)
    with contextlib.closing(AnswersFile(str(path))) as file:
        session = Session(pool, list(types), file, learner, 0)
        session.wait = learner.wait
        yield session
        learner.wait()


def act(session, *arguments, **span):
    session.act(answer(session.state(), *arguments, **span))


def labels_in(path):
    return read_sequences(path)[1]


def test_only_answered_tokens_get_labels_and_a_new_span_replaces_those_it_touches(path):
    with opened(path) as session:
        act(session, "label", "PER", start=0, end=3)
        assert labels_in(path) == [["B-PER", "I-PER", "I-PER", None, None]]
        act(session, "label", "O", start=2, end=3)
        act(session, "label", "LOC", start=3, end=5)
        assert session.state()["labelled"] == 3
    assert labels_in(path) == [[None, None, "O", "B-LOC", "I-LOC"]]


def test_not_this_leaves_every_other_tag_possible(path):
    start = pslearn.SequenceTagger().fit([["Ada", "Stone"], ["x"]], [["B-PER", "I-PER"], ["O"]])
    with opened(path, [["Ada", "Stone"]], start) as session:
        shown = session.state()["question"]
        assert (shown["start"], shown["end"], shown["guess"]) == (0, 2, "PER")
        act(session, "not")
        assert session.state()["question"] is None
    assert labels_in(path) == [[{"O", "B-LOC", "I-LOC"}] * 2]


def test_undo_and_skips_reach_across_a_restart(path):
    with opened(path) as session:
        first = session.state()["question"]
        act(session)
        act(session, "skip")
    with opened(path) as session:
        for _ in range(3):
            act(session)
        assert session.state()["question"] is None and session.state()["labelled"] == 4
        for _ in range(5):
            act(session, "undo")
        assert session.state()["question"] == first
    with opened(path) as session:
        assert (session.state()["answers"], session.state()["labelled"]) == (0, 0)
    assert labels_in(path) == [[None] * 5]


@pytest.mark.parametrize(
    "change",
    [{"start": -1}, {"end": 9}, {"end": 0}, {"end": "1"}, {"label": "X"}, {"label": ["O"]}]
    + [{"action": action} for action in ("undo", "drop", None, [])],
)
def test_a_malformed_answer_changes_nothing(path, change):
    with opened(path) as session:
        with pytest.raises(ValueError):
            session.act(answer(session.state()) | change)
        assert path.read_bytes() == b""


def test_an_answer_counts_once(path):
    with opened(path) as session:
        sent = answer(session.state())
        session.act(sent)
        with pytest.raises(StaleError):
            session.act(sent)
        assert session.state()["answers"] == 1


def answer_truly(session):
    shown = session.state()["question"]
    spans = tags_to_spans(Y[X.index(list(shown["words"]))])
    at = shown["start"]
    start, end, kind = next((s for s in spans if s[0] <= at < s[1]), (at, at + 1, "O"))
    act(session, "label", kind, start=start, end=end)


def test_a_few_answers_teach_a_model_that_is_saved(path):
    with opened(path, X) as session:
        for turn in range(50):
            answer_truly(session)
            if turn % 10 == 9:
                session.wait()
        assert session.state()["model"]["error"] is None
        assert session.state()["score"]["asked"] > 0
    assert pslearn.load(path.with_suffix(".psl")).score(*corpus(50, seed=1)) > 0.9


@pytest.mark.parametrize(("scheme", "crowd"), [("IOB2", False), ("BIOES", False), ("IOB2", True)])
def test_a_starting_model_keeps_what_the_answers_do_not_repeat(path, scheme, crowd):
    y = convert_scheme([*Y, *[["O", "B-SUM", "O"]] * 9], scheme)
    y = [[{"a": tag, "b": tag} for tag in tags] for tags in y] if crowd else y
    start = pslearn.SequenceTagger(annotation=Crowd() if crowd else None)
    start.fit([*X, *[["saw", "$$$", "today"]] * 9], y).save(path.with_name("start"))
    with opened(path, X, pslearn.load(path.with_name("start"))) as session:
        for _ in range(20):
            answer_truly(session)
        session.wait()
        assert session.state()["model"]["error"] is None
    model = pslearn.load(path.with_suffix(".psl"))
    assert model.score(X, convert_scheme(Y, scheme)) > 0.95
    assert tags_to_spans(model.predict([["saw", "$$$", "today"]])[0]) == [(1, 2, "SUM")]


def test_a_failed_refit_is_reported_and_answers_go_on(path, monkeypatch):
    with opened(path) as session:
        with monkeypatch.context() as patch:
            patch.setattr(Teacher, "fit", lambda *_: 1 / 0)
            act(session)
            session.wait()
            assert "division" in session.state()["model"]["error"]
        act(session)
        session.wait()
        assert session.state()["model"]["error"] is None and session.state()["answers"] == 2


def test_an_answer_that_did_not_reach_the_disk_is_not_taken(path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    with opened(path) as session:
        act(session)
        before, state = path.read_bytes(), session.state()
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(os, "fsync", fail)
            act(session)
        assert path.read_bytes() == before and session.state()["turn"] == state["turn"]
        path.unlink()
        with pytest.raises(OSError, match="moved or replaced"):
            act(session)


def test_a_second_opening_is_refused_under_any_name(path):
    path.with_name("link").symlink_to(path)
    with opened(path), pytest.raises(ValueError, match="in use"):
        AnswersFile(str(path.with_name("link")))


def test_a_file_of_version_1_resumes_whatever_the_texts_now_are(path):
    shutil.copy(STORED, path)
    with opened(path, X, types=["PER"]) as session:
        assert session.state()["answers"] == 3 and session.state()["types"] == ["PER", "LOC"]
    assert labels_in(path) == [["B-PER", "I-PER", "O", "B-LOC", None]]


@pytest.mark.parametrize("kept", [1, 15, 60, -2])
def test_a_half_written_answer_is_dropped(path, kept):
    whole = STORED.read_bytes()
    path.write_bytes(whole + whole.splitlines(keepends=True)[0][:kept])
    with pytest.warns(UserWarning, match="half written"):
        AnswersFile(str(path)).close()
    assert path.read_bytes() == whole


@pytest.mark.parametrize("end", [b"\r\n\r\n", b"\r"])
def test_a_file_that_an_editor_saved_resumes(path, end):
    path.write_bytes(b"\xef\xbb\xbf" + STORED.read_bytes().replace(b"\n", end).strip())
    with opened(path) as session:
        act(session, "skip")
    with opened(path) as session:
        assert session.state()["answers"] == 4


@pytest.mark.parametrize(
    "content",
    [
        b"my notes",
        b"\xff\xfe\n",
        json.dumps({"text": "a", "tokens": ["a"], "labels": ["O"]}).encode(),
        STORED.read_bytes().replace(b'"version": 1', b'"version": 2'),
        STORED.read_bytes().replace(b'"end": 2', b'"end": 99'),
        STORED.read_bytes()[:50] + b"\n" + STORED.read_bytes(),
        STORED.read_bytes().replace(b"\n", b" "),
    ],
    ids=range(7),
)
def test_any_other_file_is_refused_and_left_as_it_is(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="line 1"):
        AnswersFile(str(path))
    assert path.read_bytes() == content


def test_the_score_counts_only_guesses_on_random_tokens():
    def step(guess, label, action="label", random=True, start=0):
        question = Question(0, 0, 1, guess, random)
        return Step(None, Answer(question, action, start, start + 1, label), [])

    ignored = [step("O", "O", random=False), step(None, "O"), step("O", "O", "skip")]
    assert score([*ignored, step("O", "PER", start=1)]) is None
    counted = [step("O", "O"), step("PER", "PER"), step("O", "PER"), step("PER", "PER", "not")]
    found = score(ignored + counted)
    assert [found[key] for key in ("right", "asked", "right_in_spans", "asked_in_spans")] == [
        2, 4, 1, 3
    ]  # fmt: skip
    assert found["low"] == pytest.approx(0.15, abs=0.01)
