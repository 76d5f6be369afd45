import contextlib
import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from labelling_page import answer
from toy_text import corpus

import pslearn
from pslearn._labelling import AnswersFile, Learner, Refitter, Sentence, Session
from pslearn._labelling.questions import ranked
from pslearn._labelling.score import held_out_score, with_interval
from pslearn._labelling.session import StaleError
from pslearn.annotation import Crowd
from pslearn.encoders import WordVectors
from pslearn.io import convert_scheme, read_sequences, tags_to_spans

pytest.importorskip("filelock")

X, Y = corpus(60)
WORDS = ["Ada", "Stone", "left", "New", "York"]
STORED = Path(__file__).with_name("answers.v1.jsonl")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers.jsonl"


@contextlib.contextmanager
def opened(path, sentences=(WORDS,), start=None, types=("PER", "LOC"), **options):
    pool = [Sentence(" ".join(words), tuple(words)) for words in sentences]
    learner = Learner(pool, Refitter(pool, start=start, **options), path.with_suffix(".psl"), 0)
    with contextlib.closing(AnswersFile(str(path))) as file:
        session = Session(pool, list(types), file, learner, 0)
        session.wait = learner.wait
        yield session
        learner.wait()


def act(session, *arguments, **span):
    session.act(answer(session.state(), *arguments, **span))


def labels_in(path):
    return read_sequences(path)[1]


def shown(session, key):
    return session.state()["question"][key]


def all_but(*tags):
    return {"O", "B-PER", "I-PER", "B-LOC", "I-LOC"} - set(tags)


@pytest.fixture(scope="module")
def guesser():
    """It takes all of "Ada Stone left" for a name."""
    y = [["B-PER", "I-PER", "I-PER", "B-LOC", "I-LOC"], ["O", "O"], ["B-PER", "O"]]
    return pslearn.SequenceTagger().fit([WORDS, ["it", "rains"], ["Bo", "rains"]] * 5, y * 5)


def test_one_key_accepts_every_guess_and_a_correction_keeps_the_others(path, guesser):
    with opened(path, start=guesser) as session:
        assert shown(session, "guesses") == [(0, 3, "PER"), (3, 5, "LOC")]
        act(session, "label", "O", start=2, end=3)
        assert shown(session, "guesses") == [(0, 2, "PER"), (3, 5, "LOC")]
        assert labels_in(path) == [[None, None, "O", None, None]]
        act(session, "accept")
        assert session.state()["question"] is None and session.state()["labelled"] == 1
    assert labels_in(path) == [["B-PER", "I-PER", "O", "B-LOC", "I-LOC"]]


def test_a_whole_span_fixes_its_end_and_a_new_one_replaces_those_it_touches(path, guesser):
    with opened(path, start=guesser) as session:
        act(session, "label", "PER", start=0, end=2)
        assert labels_in(path) == [["B-PER", "I-PER", all_but("I-PER"), None, None]]
        session.wait()
        saved = pslearn.load(path.with_suffix(".psl"))
        assert (0, 2, "PER") in tags_to_spans(saved.predict([WORDS])[0])
        act(session, "label", "LOC", start=0, end=1)
        assert labels_in(path) == [["B-LOC", all_but("I-LOC"), None, None, None]]


def test_a_drag_moves_a_guess_and_only_an_answer_makes_it_a_label(path, guesser):
    with opened(path, start=guesser) as session:
        for start, end in [(1, 2), (0, 1)]:
            act(session, "draw", start=start, end=end)
        act(session, "undo")
        act(session, "draw", start=0, end=2)
        assert (0, 2, "PER") in (guesses := shown(session, "guesses")) and not path.read_bytes()
        act(session, "accept")
    assert tags_to_spans(labels_in(path)[0]) == guesses


def test_words_that_were_skipped_or_denied_stay_open_to_other_labels(path, guesser):
    with opened(path, start=guesser) as session:
        act(session, "not", "LOC", start=3, end=5)
        assert all(label != "LOC" for start, _, label in shown(session, "guesses") if start > 2)
        act(session, "skip", start=2, end=5)
        act(session, "label", "PER", start=0, end=1)
        act(session, "accept")
    assert labels_in(path)[0][2:] == [None, *[all_but("B-LOC", "I-LOC")] * 2]


def test_skipping_the_rest_and_undoing_reach_across_a_restart(path):
    with opened(path, X[:2]) as session:
        first = session.state()["question"]
        act(session, "label", "O", start=0, end=1)
    with opened(path, X[:2]) as session:
        assert shown(session, "words") == first["words"]
        act(session, "skip", start=0, end=len(first["words"]))
    assert labels_in(path) == [["O", *[None] * (len(first["words"]) - 1)]]
    with opened(path, X[:2]) as session:
        act(session, "accept")
        assert session.state()["question"] is None
        for _ in range(3):
            act(session, "undo")
        assert session.state()["question"] == first
    with opened(path, X[:2]) as session:
        assert (session.state()["answers"], session.state()["labelled"]) == (0, 0)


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


def answer_truly(session, X=X, Y=Y):
    """Correct the open sentence and accept it. Returns the number of corrections."""
    true, n = tags_to_spans(Y[X.index(list(shown(session, "words")))]), 0
    while (guesses := {*shown(session, "guesses"), *shown(session, "spans")}) != set(true):
        missed = [span for span in true if span not in guesses]
        start, end, kind = missed[0] if missed else (*min(guesses - set(true))[:2], "O")
        act(session, "label", kind, start=start, end=end)
        n += 1
    act(session, "accept")
    return n


def test_a_few_sentences_teach_a_model_that_saves_work_and_is_scored(path):
    with opened(path, X) as session:
        corrections = []
        for turn in range(31):
            corrections.append(answer_truly(session))
            if turn % 5 == 0:
                session.wait()
        state = session.state()
    assert state["model"]["error"] is None and sum(corrections[-5:]) < sum(corrections[:5])
    true_f1 = pslearn.metrics.span_f1(Y, pslearn.load(path.with_suffix(".psl")).predict(X))
    assert 0.9 < true_f1 <= state["score"]["high"] + 0.02 and state["score"]["low"] < true_f1


ADDRESSES = [[str(n), street, "Road"] for n in (4, 17, 250) for street in ("Mill", "Bay")]
FIELDS = [["B-NUMBER", "B-STREET", "I-STREET"]] * 6


def test_a_task_in_which_every_word_has_a_field_gets_a_model(path):
    with opened(path, ADDRESSES, types=["NUMBER", "STREET"]) as session:
        answer_truly(session, ADDRESSES, FIELDS)
        session.wait()
        answer_truly(session, ADDRESSES, FIELDS)
        assert shown(session, "guesses") == tags_to_spans(FIELDS[0])


def test_spans_alone_teach_a_model_only_if_the_page_chose_their_words(path):
    with opened(path, ADDRESSES, types=["NUMBER", "STREET"]) as session:
        for is_asked in [False, False, True, True, True]:
            session.wait()
            assert session.state()["model"]["saved"] is None
            in_street = (shown(session, "position") > 0) == is_asked
            start, end, kind = tags_to_spans(FIELDS[0])[in_street]
            act(session, "label", kind, start=start, end=end)
            act(session, "skip", start=0, end=3)
        session.wait()
        assert session.state()["model"]["saved"]


def test_weak_labels_give_guesses_before_any_answer(path):
    with opened(path, X[:5], weak=list(zip(X[5:], Y[5:], strict=True))) as session:
        assert answer_truly(session) == 0
        session.wait()
        assert session.state()["model"]["error"] is None


def test_vectors_carry_an_answer_over_to_a_word_that_was_not_seen(path):
    vectors = path.with_name("vectors.txt")
    vectors.write_text("aa 1 0\nbb 0 1\ncc 1 0\ndd 0 1\n")
    with opened(path, [["aa", "bb", "bb", "aa", "bb"]], encoder=WordVectors(vectors)) as session:
        for start in (0, 3):
            act(session, "label", "PER", start=start, end=start + 1)
        act(session, "accept")
    assert pslearn.load(path.with_suffix(".psl")).predict([["dd"], ["cc"]]) == [["O"], ["B-PER"]]


def test_no_answer_waits_for_a_refit_or_sees_its_guesses_change(path, monkeypatch):
    with opened(path, X) as session:
        go_on, fit = threading.Event(), Refitter.fit
        monkeypatch.setattr(Refitter, "fit", lambda *given: go_on.wait(60) and fit(*given))
        answer_truly(session)
        answer_truly(session)
        before = session.state()
        go_on.set()
        session.wait()
        assert before["model"]["busy"] and session.state()["model"]["saved"]
        assert session.state()["question"] == before["question"]


def test_a_doubt_about_a_common_word_is_asked_before_a_rare_one_or_none():
    model = pslearn.SequenceTagger().fit([["a", "Bo"], ["a", "be"]], [["O", "B-PER"], ["O", "O"]])
    texts = ["a a", "a 1", *("a " * n + "2" for n in range(1, 6))]
    order = ranked(model, [Sentence(text, tuple(text.split())) for text in texts])
    assert order[0][0].words[order[0][1]] == "2" and order[-1][0].text == "a a"


@pytest.mark.parametrize(("scheme", "crowd"), [("IOB2", False), ("BIOES", False), ("IOB2", True)])
def test_a_starting_model_keeps_what_the_answers_do_not_repeat(path, scheme, crowd):
    y = convert_scheme([*Y, *[["O", "B-SUM", "O"]] * 9], scheme)
    y = [[{"a": tag, "b": tag} for tag in tags] for tags in y] if crowd else y
    start = pslearn.SequenceTagger(annotation=Crowd() if crowd else None)
    start.fit([*X, *[["saw", "$$$", "today"]] * 9], y).save(path.with_name("start"))
    with opened(path, X, pslearn.load(path.with_name("start"))) as session:
        for _ in range(8):
            answer_truly(session)
        session.wait()
        assert session.state()["model"]["error"] is None
    model = pslearn.load(path.with_suffix(".psl"))
    assert model.score(X, convert_scheme(Y, scheme)) > 0.95
    assert tags_to_spans(model.predict([["saw", "$$$", "today"]])[0]) == [(1, 2, "SUM")]


def test_a_failed_refit_is_reported_and_answers_go_on(path, monkeypatch):
    with opened(path) as session:
        with monkeypatch.context() as patch:
            patch.setattr(Refitter, "fit", lambda *_: 1 / 0)
            act(session, start=0, end=1)
            session.wait()
            assert "division" in session.state()["model"]["error"]
        act(session, start=1, end=2)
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
        assert session.state()["model"]["saved"] and path.read_bytes() == STORED.read_bytes()
        assert shown(session, "spans") == [(0, 2, "PER"), (3, 4, "LOC")]
        act(session, "accept")
    assert labels_in(path) == [["B-PER", "I-PER", "O", "B-LOC", "O"]]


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
        STORED.read_bytes().replace(b'"version": 1', b'"version": 3'),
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


def test_the_score_comes_from_models_that_did_not_see_the_sentence():
    class Memory(dict):
        def predict(self, X):
            return [self.get(Sentence("", tuple(words)), ["O"]) for words in X]

    labels = {Sentence("", (word,)): ["B-PER"] for word in "abcdefghijkl"}
    assert held_out_score(Memory, labels, list(labels)).f1 == 0
    assert held_out_score(Memory, labels, list(labels)[:2]) is None


@pytest.mark.parametrize("recall", [0.3, 0.95])
def test_the_interval_holds_the_true_f1_though_a_sentences_spans_fall_together(recall):
    rng, held = np.random.default_rng(0), 0
    for _ in range(100):
        true = rng.poisson(2, 15)
        right = true * (rng.random(15) < recall)
        score = with_interval(list(zip(right, true, true, strict=True)))
        held += score.low <= recall <= score.high and score.high - score.low < 0.6
    assert held >= 88
