"""The page of `pslearn label`, answered from gold labels, beside labelling random sentences."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, Table, job

BUDGETS = [("actions", 150), ("actions", 400), ("words", 1000), ("words", 2500)]
CORPORA = {"English": (data.english, "test"), "Spanish": (data.spanish, "testb")}
WAYS = [("English", False), ("English", True), ("Spanish", False)]
REFIT_EVERY = 5  # sentences


class Run:
    """Counts the effort, and scores a model on the test set as each budget runs out."""

    def __init__(self, corpus, vectors, quick):
        from pslearn.encoders import WordVectors
        from pslearn.io import tags_to_spans

        read, test = CORPORA[corpus]
        X, y = (part[: 200 if quick else None] for part in read("train"))
        self.gold = {tuple(x): tags_to_spans(t) for x, t in zip(X, y, strict=True) if len(x) <= 200}
        self.X_test, self.y_test = (part[: 50 if quick else None] for part in read(test))
        self.encoder = WordVectors("google-bert/bert-base-cased") if vectors else None
        self.spent = {"actions": 0, "words": 0, "gestures": 0}
        self.left, self.found = BUDGETS[: 1 if quick else None], {}

    def due(self):
        return [(unit, n) for unit, n in self.left if self.spent[unit] >= n]

    def score(self, model):
        from pslearn.metrics import span_f1

        f1 = 100 * span_f1(self.y_test, model.predict(self.X_test))
        for unit, n in self.due():
            self.left.remove((unit, n))
            self.found[f"{n} {unit}"] = f1
            self.found |= {f"{key} at {n}": value for key, value in self.spent.items()}


def from_nothing(corpus, vectors, seed, quick):
    from pslearn import SequenceTagger
    from pslearn.io import spans_to_tags

    run, X, y = Run(corpus, vectors, quick), [], []
    order = iter(np.random.default_rng(seed).permutation(len(pool := list(run.gold))))
    while run.left:
        words = pool[next(order)]
        spans = run.gold[words]
        X.append(list(words))
        y.append(spans_to_tags(spans, len(words)))
        run.spent["actions"] += len(spans) + 1
        run.spent["gestures"] += len(spans) + 1 + sum(end - start > 1 for start, end, _ in spans)
        run.spent["words"] += len(words)
        if run.due():
            run.score(SequenceTagger(encoder=run.encoder, random_state=seed).fit(X, y))
    return run.found


def correct(session, gold, spent):
    """Mend the open sentence from left to right, and accept it."""

    def shown():
        question = session.state()["question"]
        return {*question["spans"], *question["guesses"]}

    def act(action, start=0, end=1, label="O"):
        request = {"action": action, "start": start, "end": end, "label": label}
        session.act(request | {"turn": session.state()["turn"]})
        spent["gestures"] += 1

    while shown() != set(gold):
        spurious = [(a, b, "O") for a, b, _ in shown() if all(b <= s or e <= a for s, e, _ in gold)]
        start, end, label = span = min([*(set(gold) - shown()), *spurious])
        under_pointer = next((s[:2] for s in shown() if s[0] <= start < s[1]), (start, start + 1))
        if under_pointer != (start, end):
            act("draw", start, end)
        if span not in shown():
            act("label", start, end, label)
        spent["actions"] += 1
    act("accept")
    spent["actions"] += 1


def on_the_page(corpus, vectors, seed, quick):
    from pslearn._labelling import AnswersFile, Learner, Refitter, Sentence, Session
    from pslearn.io import spans_to_tags
    from pslearn.metrics import span_f1

    class Paced(Learner):
        def catch_up(self, answers):
            """The loop below refits, so that no result depends on the machine's speed."""

    run = Run(corpus, vectors, quick)
    pool = [Sentence(" ".join(words), words) for words in run.gold]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        file = stack.enter_context(contextlib.closing(AnswersFile(str(folder / "answers.jsonl"))))
        refitter = Refitter(pool, seed, encoder=run.encoder)
        learner = Paced(pool, refitter, str(folder / "answers.psl"), seed)
        session = Session(pool, ["PER", "LOC", "ORG", "MISC"], file, learner, seed)
        while run.left:
            words = session.state()["question"]["words"]
            correct(session, run.gold[words], run.spent)
            run.spent["words"] += len(words)
            if run.due() or len(file.labels) < REFIT_EVERY or len(file.labels) % REFIT_EVERY == 0:
                learner.refit(session.answers())
            if run.due():
                run.score(learner.model)
        learner.rescore(session.answers())
        rest = [each.words for each in pool[::3] if each not in file.labels]
    truth = [spans_to_tags(run.gold[words], len(words)) for words in rest]
    true_f1 = span_f1(truth, learner.model.predict(list(map(list, rest))))
    shown = [100 * value for value in learner.score[:3]] if learner.score else [0, 0, 100]
    return run.found | dict(zip(("shown", "low", "high"), shown, strict=True), true=100 * true_f1)


@job("Choosing what to label", "The labelling page", data=["conll2002-es", "conll2003-crowd"])
def labelling_page(bench):
    """Span F1 on the test set. The page's own code is answered from the gold labels, so nobody
    hesitates or errs, and it refits after every fifth sentence. Each correction is one action, and
    accepting the sentence is one more. The baseline labels random sentences from nothing, at one
    action for each entity and one more, and fits the default tagger. The vectors are the input
    embeddings of bert-base-cased. Five seeds.

    Some actions are a drag and then a key for the type, so the table also counts those apart. It
    sets the page's last score beside the true F1 on the sentences that were not labelled."""
    effort = []
    for corpus, vectors in WAYS[: 1 if bench.quick else None]:
        given = {"corpus": corpus, "vectors": vectors, "quick": bench.quick, "count": 5}
        ours, plain = (bench.seeds(way, **given) for way in (on_the_page, from_nothing))
        name = corpus + " with vectors" * vectors
        for unit, n in BUDGETS[: 1 if bench.quick else None]:
            yield Row(
                f"{name}, {n:,} {unit}",
                ours[f"{n} {unit}"],
                {"random sentences": plain[f"{n} {unit}"]},
            )
        if not bench.quick:
            spent = [way[f"{k} at 400"] for k in ("gestures", "words") for way in (ours, plain)]
            low, true, high = (np.array(ours[key]) for key in ("low", "true", "high"))
            held = f"{np.sum((low <= true) & (true <= high))} of {len(true)}"
            effort.append([name, *spent, ours["shown"], ours["true"], held])
    columns = ["Keys and drags in 400 actions", "The baseline's", "Words shown", "The baseline's"]
    yield Table(["Corpus", *columns, "Score shown", "True F1", "In the interval"], effort)
