from datetime import date

import numpy as np
import pytest
from toy_text import corpus, noisy_chain

import pslearn
from pslearn import Corpus, SequenceTagger, distill
from pslearn.annotation import Fields, Not
from pslearn.cli import main
from pslearn.io import tags_to_spans

X, Y = corpus(200)
X_NEW, Y_NEW = corpus(30, seed=1)
TAG_OF = {word: tag for pair in zip(X, Y, strict=True) for word, tag in zip(*pair, strict=True)}
TAGS = ["O", "B-PER", "I-PER", "B-LOC"]
DISTINCT = sorted(map(list, set(map(tuple, X))))
QUICK = SequenceTagger("likelihood", alpha=1e-3)


class Oracle:
    """It knows every word, notes what it was asked, and may be made to fail."""

    def __init__(self, spoil=None):
        self.calls, self.spoil = [], spoil or (lambda words, tags: tags)

    def __call__(self, sentences):
        answers = [self.spoil(words, [TAG_OF.get(w, "O") for w in words]) for words in sentences]
        self.calls.append(sentences)
        return answers

    @property
    def asked(self):
        return sorted(words for call in self.calls for words in call)


def test_the_student_learns_and_reports_and_is_saved_with_its_report(tmp_path, capsys):
    teacher = Oracle()
    student = distill(teacher, [*X, [], *X], progress=True)
    assert student.predict(X_NEW) == Y_NEW and teacher.asked == DISTINCT
    report = student.distillation_
    assert report["agreement"] == report["span_f1"] == 1 and report["n_asked"] == len(DISTINCT)
    assert report["teacher_speed"] > 0 < report["student_speed"]
    said = capsys.readouterr().err
    assert (
        "401/401" in said and f"{len(DISTINCT) // 10} held-out" in said and "words a second" in said
    )
    student.save(tmp_path / "student.psl")
    assert pslearn.load(tmp_path / "student.psl").distillation_ == report


def test_agreement_is_measured_on_unseen_text_which_is_then_learned_too():
    rng = np.random.default_rng(0)
    arbitrary = {"".join(rng.choice(list("abcdefgh"), 8)): int(rng.integers(2)) for _ in range(300)}
    text = [[word] for word in arbitrary]
    student = distill(lambda S: [[arbitrary[s[0]]] for s in S], text * 2, QUICK)
    assert student.distillation_["agreement"] < 0.8 and student.distillation_["span_f1"] is None
    assert student.score(text, [[label] for label in arbitrary.values()]) > 0.99
    assert student.loss == "likelihood" and not hasattr(QUICK, "classes_")


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_stream_is_read_as_the_teacher_gets_to_it(tmp_path, on_disk):
    teacher, buffer = Oracle(), []

    def stream():
        for number, words in enumerate(DISTINCT):
            assert number <= len(teacher.asked) + 16
            buffer[:] = words
            yield buffer

    folder = tmp_path if on_disk else None
    student = distill(teacher, stream(), QUICK, batch_size=16, folder=folder)
    assert max(map(len, teacher.calls)) == 16 and teacher.asked == DISTINCT
    assert student.predict(X_NEW) == Y_NEW and student.distillation_["agreement"] == 1
    if on_disk:
        assert len(Corpus(tmp_path)) + student.distillation_["n_held_out"] == len(DISTINCT)


@pytest.mark.parametrize(
    "form",
    [
        lambda tags: np.array(tags),
        lambda tags: tuple(None if k % 3 == 1 else tag for k, tag in enumerate(tags)),
        lambda tags: [{tag: 0.9, "O": 0.1} if tag != "O" else {"O"} for tag in tags],
        lambda tags: 0.8 * np.eye(4)[list(map(TAGS.index, tags))] + 0.05,
        lambda tags: np.eye(4)[list(map(TAGS.index, tags))].tolist(),
    ],
)
def test_every_form_of_answer_teaches_alike_from_the_cache(tmp_path, form):
    teachers = [Oracle(lambda words, tags: form(tags)) for _ in range(2)]
    first, again = (distill(t, X, QUICK, classes=TAGS, cache=tmp_path) for t in teachers)
    assert first.predict(X_NEW) == Y_NEW and not teachers[1].calls
    np.testing.assert_array_equal(first.coef_, again.coef_)
    assert again.distillation_["teacher_speed"] == pytest.approx(
        first.distillation_["teacher_speed"]
    )


def test_a_teacher_may_give_names_without_their_places(tmp_path):
    def names(words, tags):
        found = {"PER": [], "LOC": []}
        for start, end, kind in tags_to_spans(tags):
            found[kind].append(" ".join(words[start:end]).upper())
        return Fields({"PER": np.array(found["PER"]), "LOC": set(found["LOC"])})

    for teacher in Oracle(names), Oracle(names):
        student = distill(teacher, X, QUICK, cache=tmp_path, labelled=([X[0]], [[None, *Y[0][1:]]]))
        assert student.predict(X_NEW) == Y_NEW
        assert student.distillation_["agreement"] == student.distillation_["span_f1"] == 1
    assert not teacher.calls


def test_a_teacher_may_answer_with_dates(tmp_path):
    def teacher(sentences):
        return [Fields({"DUE": date(2024, 3, int(words[1][:2]))}) for words in sentences]

    texts = [["due", f"{day}/3/24"] for day in range(13, 29)]
    assert distill(teacher, texts, QUICK, cache=tmp_path).predict(texts[:1]) == [["O", "B-DUE"]]


def test_raw_texts_and_arrays_are_taken_too():
    teacher = Oracle()
    distill(teacher, ["met Ada, today\nleft Lima\n", "", "left  Lima"], QUICK)
    assert teacher.asked == [["left", "Lima"], ["met", "Ada", ",", "today"]]
    rows, labels = noisy_chain(60, noise=0.3)
    student = distill(QUICK.__sklearn_clone__().fit(rows, labels), rows * 2, QUICK)
    assert student.distillation_["n_asked"] == 60 and student.score(rows, labels) > 0.9


def test_a_killed_run_resumes(tmp_path):
    def interrupt(words, tags):
        if len(killed.asked) > 50:
            raise KeyboardInterrupt
        return tags

    killed, resumed = Oracle(interrupt), Oracle()
    with pytest.raises(KeyboardInterrupt):
        distill(killed, X, QUICK, cache=tmp_path)
    student = distill(resumed, X, QUICK, cache=tmp_path)
    assert sorted(killed.asked + resumed.asked) == DISTINCT
    assert student.distillation_["n_cached"] == len(killed.asked)
    np.testing.assert_array_equal(student.coef_, distill(Oracle(), X, QUICK).coef_)


def test_a_cache_does_not_answer_for_another_teacher(tmp_path):
    def n_asked(teacher):
        return distill(teacher, X[:9], QUICK, cache=tmp_path).distillation_["n_asked"]

    def through(model):
        return lambda sentences: model.predict(sentences)

    one, same, other = (SequenceTagger("likelihood", alpha=a).fit(X, Y) for a in (0.1, 0.1, 0.2))
    assert [n_asked(model) for model in (one, same, other)] == [9, 0, 9]
    assert [n_asked(through(model)) for model in (one, same, other)] == [9, 0, 9]

    def prompted(prompt):
        return lambda sentences: [[prompt] * len(words) for words in sentences]

    assert n_asked(prompted("A")) == 9
    with pytest.warns(UserWarning, match="has changed since"):
        assert n_asked(prompted("B")) == 0


def test_true_labels_overrule_and_the_teacher_fills_in_the_rest(tmp_path):
    partial = [["saw", "Ada", "Stone", "near", "the", "Oslo"], ["the", "Lima", "and", "Cairo"]]
    truth = [[None, None, "O", None, None, {"B-LOC", "B-PER"}], [None, Not("B-LOC"), None, None]]
    whole, teacher = ["met", "Paris"], Oracle()
    labelled = [*partial, whole], [*truth, ["O", "B-ORG"]]
    corpus_of = tmp_path / "corpus"
    student = distill(teacher, [whole, *partial], QUICK, labelled=labelled, folder=corpus_of)
    assert teacher.asked == sorted(partial) and student.distillation_["agreement"] is None
    # Ada's span was contradicted, and so were the neighbours of each wrong tag.
    assert (Corpus(corpus_of).n_items, Corpus(corpus_of).n_labelled) == (12, 8)
    found = student.predict([whole, *partial])
    assert found[0] == ["O", "B-ORG"] and (found[1][2], found[1][5]) == ("O", "B-LOC")
    assert found[2][1] != "B-LOC" == found[2][3]


def test_one_true_sentence_adds_to_the_teacher_and_does_not_replace_it():
    student = distill(Oracle(), X, labelled=([["joined", "Acme"]], [["O", "B-ORG"]]))
    assert student.predict([*X_NEW, ["joined", "Acme"]]) == [*Y_NEW, ["O", "B-ORG"]]


@pytest.mark.parametrize("on_disk", [False, True])
def test_probabilities_keep_a_class_that_never_wins(tmp_path, on_disk):
    def teacher(sentences):
        return [np.tile([0.3, 0.7], (len(words), 1)) for words in sentences]

    student = distill(teacher, X[:40], folder=tmp_path if on_disk else None)
    assert student.classes_.tolist() == [0, 1] and student.predict([["met"]]) == [[1]]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda tags: 1 / 0, "ZeroDivisionError"),
        (lambda tags: tags[1:], "1 labels for 2 items"),
        (lambda tags: " ".join(tags), "must give a label for each"),
        (lambda tags: None, "gave None"),
        (lambda tags: [("odd", "O"), ("one", "O")], "position 0, which is no label"),
        (lambda tags: np.array([[0.5, 0.5], [3, -2]]), "position 1.*softmax"),
        (lambda tags: np.array([[np.nan, 1], [0, 1]]), "position 0.*no probabilities"),
        (lambda tags: np.eye(2), "probabilities of 2 classes"),
    ],
)
def test_a_bad_answer_names_its_sentence_and_loses_no_other(tmp_path, spoil, message):
    text = [*DISTINCT[:30], ["odd", "one"], *DISTINCT[30:]]
    teacher = Oracle(lambda words, tags: spoil(tags) if words[0] == "odd" else tags)
    with pytest.raises(ValueError, match=rf"sentence 30 of X \('odd one'\).*{message}"):
        distill(teacher, text, classes=TAGS, cache=tmp_path)
    mended = Oracle()
    distill(mended, text, QUICK, classes=TAGS, cache=tmp_path)
    assert ["odd", "one"] in mended.asked and not set(map(tuple, mended.asked)) & set(
        map(tuple, DISTINCT[:30])
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"teacher": lambda S: Oracle()([s for s in S if s != X[9]])},
            "sentence 9 of X.*0 answers",
        ),
        ({"teacher": lambda S: Oracle()(S[:8])}, "though not on fewer.*batch_size"),
        ({"teacher": lambda S: [[None] * len(s) for s in S]}, "nothing to learn"),
        ({"teacher": SequenceTagger()}, "not fitted"),
        ({"teacher": "model.psl"}, "teacher must be"),
        ({"X": []}, "nothing to learn"),
        ({"X": "news.txt"}, r"open\(path"),
        ({"X": [3]}, "Sentence 0 of X is 3"),
        ({"student": SequenceTagger}, "student must be"),
        ({"student": SequenceTagger(loss="none")}, "loss"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"labelled": (X[:2], [Y[0], Y[1][1:]])}, "sentence 1 of labelled"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    teacher = Oracle()
    with pytest.raises(ValueError, match=message):
        distill(**{"teacher": teacher, "X": X} | arguments)
    assert not teacher.calls


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    SequenceTagger().fit(X, Y).save("teacher.psl")
    (tmp_path / "text.txt").write_text("\n".join(map(" ".join, X)))
    (tmp_path / "true.conll").write_text("joined O\nAcme B-ORG\n\n" * 5)
    command = ["distill", "teacher.psl", "text.txt", "--cache", "cache", "--labelled", "true.conll"]
    assert main([*command, "-o", "student.psl"]) == 0
    assert "agrees on 100.0% of the labels" in capsys.readouterr().err
    found = pslearn.load("student.psl").predict([*X_NEW, ["joined", "Acme"]])
    assert found == [*Y_NEW, ["O", "B-ORG"]]
    assert main([*command, "-o", "again.psl"]) == 0
    assert "asked for 0 sentences" in capsys.readouterr().err
    assert main([*command, "-o", "teacher.psl"]) == 1
    assert "would overwrite" in capsys.readouterr().err
