"""Linear students of a tagger on a frozen transformer."""

from functools import cache
from importlib.util import find_spec

import numpy as np

from benchmarks import crfsuite, data
from benchmarks.harness import Curves, Row, best_time, job
from benchmarks.jobs.encoders import BERT, CACHE
from benchmarks.jobs.scorers import SECTION

MODELS = {"english": BERT, "spanish": "google-bert/bert-base-multilingual-cased"}
WORDS = [12_500, 25_000, 50_000, 100_000]  # of unlabelled text, before all of it
PEER_SETTINGS = {"c1": 0.1, "c2": 0.1, "max_iterations": 50}
PEER_DRAWS = 2  # each takes half a minute


def first_words(sentences, n_words):
    return sentences[: np.searchsorted(np.cumsum(list(map(len, sentences))), n_words)]


@cache
def task(language):
    """Sentences with their true labels, unlabelled text, and the test set."""
    if language == "english":
        rows = data.columns("conll2003-llm/train.tsv.gz")
        text = [[row[0].split("\t")[0] for row in sentence] for sentence in rows]
        return *data.english("train"), text, data.english("test")
    X, y = data.spanish("train")
    n = len(first_words(X, 78_000))
    return X[:n], y[:n], first_words(X, 150_000), data.spanish("testb")


def crfsuite_student(answers, X, y, X_test):
    """Its tags for the test, from the teacher's answers with the true labels written over them."""
    answers = answers | {
        tuple(words): [a or b for a, b in zip(true, answers[tuple(words)], strict=True)]
        for words, true in zip(X, y, strict=True)
    }
    with crfsuite.model_file() as path:
        items = map(crfsuite.word_features, answers)
        peer = crfsuite.train(items, answers.values(), path, "lbfgs", PEER_SETTINGS)
        found = [peer.tag(crfsuite.word_features(words)) for words in X_test]
        peer.close()
    return found


def teach(language, share, curve, seed):
    from pslearn import SequenceTagger, distill
    from pslearn.encoders import Transformer
    from pslearn.metrics import span_f1

    X, y, text, (X_test, y_test) = task(language)
    y = data.hide(y, share, seed)

    def f1(tagger):
        return 100 * span_f1(y_test, tagger.predict(X_test))

    encoder = Transformer(MODELS[language], cache=CACHE, cache_size=2**32)
    slow = SequenceTagger(encoder=encoder).fit(X, y)
    answers = dict(zip(map(tuple, X + text), slow.predict(X + text), strict=True))

    def teacher(sentences):  # the same answers for every student, computed once
        return [answers[tuple(words)] for words in sentences]

    found = {"alone": f1(SequenceTagger().fit(X, y)), "teacher": f1(slow)}
    found["student"] = f1(distill(teacher, text, labelled=(X, y)))
    if seed < PEER_DRAWS:
        found["crfsuite"] = 100 * span_f1(y_test, crfsuite_student(answers, X, y, X_test))
    if curve:
        shuffled = [text[i] for i in np.random.default_rng(seed).permutation(len(text))]
        for n_words in WORDS:
            found[str(n_words)] = f1(distill(teacher, first_words(shuffled, n_words)))
        found["all"], found["n_words"] = f1(distill(teacher, text)), sum(map(len, text))
    return found


def five_draws(language, share, curve=False):
    """In one process, which loads the libraries and the data once."""
    draws = [teach(language, share, curve, seed) for seed in range(5)]
    return {key: [draw[key] for draw in draws if key in draw] for key in draws[0]}


def can_teach(bench):
    """A quick run would download the model."""
    return not bench.quick and all(map(find_spec, ("transformers", "pycrfsuite")))


def row(share, found):
    peers = {"CRFsuite": "crfsuite", "no teacher": "alone", "the teacher": "teacher"}
    beside = {name: found[key] for name, key in peers.items()}
    return Row(f"{share:.0%} of the labels", found["student"], beside)


@job(SECTION, "Linear students of a transformer", data=["conll2003-crowd", "conll2003-llm"])
def students(bench):
    """Entity F1 on the test set, over five draws of the labels that are kept of 78,000 words. The
    teacher is a default tagger with `Transformer` of bert-base-cased. `distill` gives a default
    student the teacher's tags on the 204,000 words of the CoNLL-2003 training set, and the true
    labels. CRFsuite gets the same tags and labels for the first two draws, with 25 features of
    words; its L-BFGS beat its online trainers on the development set. In the curves the student
    gets random sentences of that text, and no true label.
    """
    if not can_teach(bench):
        return
    series = {}
    for share in 0.02, 0.1:
        found = bench.run(five_draws, language="english", share=share, curve=True)
        yield row(share, found)
        words = [*WORDS, found["n_words"][0]]
        series[f"Student, {share:.0%}"] = words, [found[str(n)] for n in (*WORDS, "all")]
        for name, key in ("Teacher", "teacher"), ("No teacher", "alone"):
            series[f"{name}, {share:.0%}"] = words, [found[key]] * len(words)
    title = "A student gains with the text that its teacher labels"
    yield Curves("students", title, "Words of unlabelled text", "Entity F1", series, ylim=(40, 90))


@job(SECTION, "A Spanish student of a multilingual transformer", data=["conll2002-es"])
def spanish_students(bench):
    """As for English, with bert-base-multilingual-cased. The labels are drawn from the first 78,000
    words of CoNLL-2002's training set, the text is its first 150,000, and the test set is `testb`.
    """
    if not can_teach(bench):
        return
    yield row(0.1, bench.run(five_draws, language="spanish", share=0.1))


def encoding_rates():
    from pslearn.encoders import Transformer

    X, found = data.english("train")[0][::50], {}
    for precision in (None, "float32"):
        encoder = Transformer(BERT, precision=precision, cache_size=0)
        seconds = best_time(lambda encoder=encoder: encoder(X), repeats=1)
        found[precision or "default"] = sum(map(len, X)) / seconds
    return found


@job(SECTION, "Encoding by a transformer", timing=True, data=["conll2003-crowd"])
def encoding_speed(bench):
    """`Transformer` of bert-base-cased on every fiftieth English training sentence, with no cache.
    The default is bfloat16 where the CPU has it, and otherwise the two are the same.
    """
    if bench.quick or find_spec("transformers") is None:
        return
    found = bench.run(encoding_rates)
    yield Row("One thread", found["default"], {"float32": found["float32"]}, "words/s")
