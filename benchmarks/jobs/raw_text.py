"""Spans from raw text, and the speed of the labelling loop."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from benchmarks.harness import ROOT, Row, Table, best_time, job
from benchmarks.jobs.tagging import f1, load

CLOSING = {*".,;:?!)%", "'s", "n't", "'re", "'ve", "'m", "'ll", "'d"}
OPENING = set("($¿¡")


def written(sentences, y):
    """One line of text, spaced as a person would, and its spans in characters."""
    from pslearn.io import tags_to_spans

    text, spans = "", set()
    for words, tags in zip(sentences, y, strict=True):
        starts = []
        for i, word in enumerate(words):
            text += "" if word in CLOSING or (i and words[i - 1] in OPENING) else " "
            starts.append(len(text))
            text += word
        spans |= {
            (starts[a], starts[b - 1] + len(words[b - 1]), k) for a, b, k in tags_to_spans(tags)
        }
    return text, spans


def span_scores(tagger, X, y, per_line=1, **options):
    lines = [written(X[i : i + per_line], y[i : i + per_line]) for i in range(0, len(X), per_line)]
    found = tagger.predict_spans([text for text, _ in lines], **options)
    pairs = zip(found, lines, strict=True)
    right = np.array([span[:3] in true for spans, (_, true) in pairs for span in spans])
    confidences = np.array([span.confidence for spans in found for span in spans])
    gaps = np.bincount(np.minimum(confidences * 10, 9).astype(int), confidences - right)
    score = 200 * right.sum() / (len(right) + sum(len(true) for _, true in lines))
    return score, 100 * np.abs(gaps).sum() / len(right)


def from_raw_text(corpus, quick):
    from pslearn import SequenceTagger
    from pslearn.io import tokenize

    X, y, X_test, y_test = load(corpus, quick, strings=False)
    tagger, corpus_code = SequenceTagger().fit(X, y), {"English": "en", "Spanish": "es"}[corpus]
    remembered, calibration = span_scores(tagger, X_test, y_test)
    return {
        "tokens": f1(y_test, tagger.predict(X_test)),
        "remembered": remembered,
        "built-in": span_scores(tagger, X_test, y_test, tokenizer=tokenize)[0],
        "paragraphs": span_scores(tagger, X_test, y_test, per_line=10)[0],
        "split": span_scores(tagger, X_test, y_test, per_line=10, language=corpus_code)[0],
        "calibration": calibration,
    }


@job("Choosing what to label", "Spans from raw text", data=["conll2002-es", "conll2003-crowd"])
def raw_text(bench):
    """The corpora have only tokens, so the test text is rebuilt by closing up punctuation. A span
    is right if its type and both character offsets are. With ten sentences on a line, headlines
    and table rows run together, as they have no full stop. The calibration error is the mean gap
    between a span's confidence and the share that is right, in ten bins. One seed.
    """
    columns = {
        "F1 on the corpus's tokens": "tokens",
        "`predict_spans`": "remembered",
        "with the built-in tokenizer": "built-in",
        "with ten sentences a line": "paragraphs",
        "and `language=`": "split",
        "Calibration error, %": "calibration",
    }
    rows = []
    for corpus in ["English"] if bench.quick else ["English", "Spanish"]:
        result = bench.run(from_raw_text, needs="sentencex", corpus=corpus, quick=bench.quick)
        rows.append([corpus, *(result[key] for key in columns.values())])
    yield Table(["Corpus", *columns], rows)


def suggest_time(n_tokens):
    from pslearn import SequenceTagger
    from pslearn.active import suggest
    from pslearn.datasets import generate_text

    X, y = zip(*generate_text(n_tokens, keep=0.02), strict=True)
    tagger = SequenceTagger().fit(X, y)
    return {
        "suggest": best_time(lambda: suggest(tagger, X, y, 100), 3),
        "predict": best_time(lambda: tagger.predict_marginals(X), 3),
    }


def page_times(n_tokens, n_answers):
    from pslearn.datasets import generate_text

    gold = {tuple(words): tags for words, tags in generate_text(n_tokens)}
    with tempfile.TemporaryDirectory() as folder:
        texts, answers = Path(folder, "texts.txt"), Path(folder, "answers.jsonl")
        texts.write_text("\n".join(map(" ".join, gold)), "utf-8")
        command = [sys.executable, "-m", "pslearn", "label", texts, "-o", answers]
        command += ["--labels", "PER,LOC,ORG"]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
            try:
                times = answer_times(urlsplit(server.stdout.readline().strip()), gold, n_answers)
            finally:
                server.kill()
    return {"mean": 1000 * np.mean(times), "slowest": 1000 * max(times)}


def answer_times(address, gold, n_answers):
    from pslearn.io import tags_to_spans

    connection = http.client.HTTPConnection(address.netloc)

    def request(path, body=None):
        connection.request("POST" if body else "GET", f"{path}?{address.query}", body)
        return json.load(connection.getresponse())["state"]

    state, times = request("/state"), []
    for _ in range(n_answers):
        question = state["question"]
        spans = tags_to_spans(gold.get(tuple(question["words"]), []))
        shown = {*map(tuple, question["spans"] + question["guesses"])}
        answer = {"turn": state["turn"], "action": "accept"}
        if missed := [span for span in spans if span not in shown]:
            answer |= dict(zip(("start", "end", "label"), missed[0], strict=True), action="label")
        time.sleep(0.02)
        started = time.perf_counter()
        state = request("/answer", json.dumps(answer).encode())
        times.append(time.perf_counter() - started)
    return times


@job("Choosing what to label", "Speed of the loop", timing=True)
def loop_speed(bench):
    """On 200,000 generated tokens. The page's server gets 300 answers at 20 ms apart, so the model
    is refitting all the time. A time runs from sending an answer to having the next question, and
    includes syncing the answer to disk, but not drawing it in a browser.
    """
    n_tokens = 5000 if bench.quick else 200_000
    times = bench.run(suggest_time, n_tokens=n_tokens)
    yield Row(
        "`suggest`, 100 tokens", times["suggest"], {"predict_marginals": times["predict"]}, "s"
    )
    if not bench.quick:
        page = bench.run(page_times, n_tokens=n_tokens, n_answers=300, needs="uvicorn")
        yield Row("Next question, mean", page["mean"], unit="ms")
        yield Row("Next question, slowest", page["slowest"], unit="ms")
