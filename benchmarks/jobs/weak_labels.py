"""Unmarked entities, crowds, distant labels and the reject decision."""

from collections import Counter

import numpy as np

from benchmarks import data
from benchmarks.harness import Curves, Row, Table, ahead_by, at_least, job

SECTION = "Weak labels"
REJECT_COSTS = [0.05, 0.1, 0.2, 0.3, 0.5, 0.7]


def head(split, quick):
    return [part[:200] if quick else part for part in split]


def f1(y_true, y_pred):
    from pslearn.metrics import span_f1

    return 100 * span_f1(y_true, y_pred)


def tagger_f1(X, y, test, seed, annotation=None, validation=None, loss="ramp"):
    from pslearn import SequenceTagger

    tagger = SequenceTagger(loss, annotation=annotation, random_state=seed)
    tagger.fit(X, y, validation=validation)
    return f1(test[1], tagger.predict(test[0])), tagger


def fit_unmarked(quick, seed):
    from pslearn.annotation import Unmarked

    X, y = head(data.spanish("train"), quick)
    test, weak = data.spanish("testb"), Unmarked(0.5).sample(y, random_state=seed)
    share = float(np.mean(np.concatenate(data.spanish("testa")[1]) != "O"))
    return {
        "full": tagger_f1(X, y, test, seed)[0],
        "face": tagger_f1(X, weak, test, seed)[0],
        "recall": tagger_f1(X, weak, test, seed, Unmarked(0.5))[0],
        "share": tagger_f1(X, weak, test, seed, Unmarked(share=share))[0],
        "likelihood": tagger_f1(X, weak, test, seed, Unmarked(0.5), loss="likelihood")[0],
    }


@job(SECTION, "Spanish entities, half of them unmarked", data=["conll2002-es"])
def unmarked_entities(bench):
    """Each training entity is replaced by `O` as a whole with chance 0.5. Raw words, default
    settings, F1 on `testb`. The share of entity tokens is that of the development split.
    """
    found = bench.seeds(fit_unmarked, quick=bench.quick)
    beside = {"all entities marked": found["full"], "taken at face value": found["face"]}
    yield Row("F1, `Unmarked(0.5)`", found["recall"], beside, target=ahead_by(-5))
    yield Row("F1, `Unmarked(share=...)`", found["share"], beside)
    yield Row('F1, `Unmarked(0.5)` with `loss="likelihood"`', found["likelihood"], beside)


def fit_crowd(quick, seed, single):
    from pslearn.annotation import Crowd

    X, gold, votes = head([*data.english("train"), data.crowd_votes()], quick)
    test, rng = data.english("test"), np.random.default_rng(seed)
    if single:
        workers = [int(rng.choice(sorted(sentence[0]))) for sentence in votes]
        votes = [[{a: t[a]} for t in s] for a, s in zip(workers, votes, strict=True)]
    majority = [[Counter(t.values()).most_common(1)[0][0] for t in s] for s in votes]
    ours, tagger = tagger_f1(X, votes, test, seed, Crowd())
    return {
        "ours": ours,
        "majority": tagger_f1(X, majority, test, seed)[0],
        "votes only": tagger_f1(X, votes, test, seed, Crowd(rounds=0))[0],
        "merged": f1(gold, tagger.annotation_.merge(votes)[0]),
        "merged by majority": f1(gold, majority),
    }


@job(SECTION, "Entities from a crowd", data=["conll2003-crowd"])
def crowd_entities(bench):
    """The labels of 47 Mechanical Turk workers, collected by Rodrigues, Pereira and Ribeiro (2014),
    with 4.3 workers a sentence. Raw words, default settings. The baselines are the same tagger
    on each token's majority vote, and with matrices learned from the votes alone. The last row
    keeps one worker per sentence, at random.
    """
    found = bench.seeds(fit_crowd, quick=bench.quick, single=False)
    beside = {"majority vote": found["majority"], "`Crowd(rounds=0)`": found["votes only"]}
    yield Row("Test F1, `Crowd()`", found["ours"], beside, target=at_least(68))
    beside = {"majority vote": found["merged by majority"]}
    yield Row("F1 of the merged training labels", found["merged"], beside)
    found = bench.seeds(fit_crowd, quick=bench.quick, single=True)
    beside = {"taken at face value": found["majority"], "`Crowd(rounds=0)`": found["votes only"]}
    yield Row("Test F1, one worker a sentence", found["ours"], beside)


def fit_distant(name, quick, seed):
    from pslearn.annotation import Unmarked

    X, y = head(data.distant(name, "train"), quick)
    test = data.distant(name, "test")
    ours, tagger = tagger_f1(X, y, test, seed, Unmarked("auto"), data.distant(name, "dev"))
    face = tagger_f1(X, y, test, seed)[0]
    return {"ours": ours, "face": face, "recall": tagger.annotation_.recall_}


@job(SECTION, "Distant labels", data=["wikigold-distant", "webpage-distant"])
def distant_entities(bench):
    """Training tags come from name lists. `Unmarked("auto")` chooses the recall on the development
    split, and the penalty with it. Raw words, default settings, F1 on the test split.

    Both targets are missed. On wikigold the name lists also mark wrongly, which `Unmarked` does not
    model, and precision stays near 40% at every recall from 0.2 to 0.7. On webpage the development
    split has 90 entities and scores under 20 F1 at every recall, so it is a weak guide: the two
    seeds that chose 0.5 score 51.0 and 44.9, and the one that chose 0.2 scores 33.3.
    """
    for name, target in [("wikigold", 44), ("webpage", 45)]:
        found = bench.seeds(fit_distant, name=name, quick=bench.quick)
        note = "recalls chosen: " + ", ".join(f"{recall:g}" for recall in found["recall"])
        beside = {"taken at face value": found["face"]}
        yield Row(f"F1, {name}", found["ours"], beside, target=at_least(target), note=note)


def fit_reject(loss, costs, quick):
    from pslearn import SequenceTagger

    (X, y), (X_test, y_test) = head(data.letters("train"), quick), data.letters("test")
    y, truth = data.hide(y, 0.3, 0), np.concatenate(y_test)
    found = {"coverage": [], "risk": [], "cost": []}
    for cost in costs:
        tagger = SequenceTagger(loss, reject_cost=cost, reject_label=-1).fit(X, y)
        decided = np.concatenate(tagger.predict(X_test))
        answered = decided != -1
        wrong = np.count_nonzero(decided[answered] != truth[answered])
        found["coverage"].append(100 * float(answered.mean()))
        found["risk"].append(100 * wrong / max(int(answered.sum()), 1))
        found["cost"].append(100 * (1 - tagger.score(X_test, y_test)))
    return found


@job(SECTION, "Reject: risk against coverage", data=["ocr"])
def reject(bench):
    """Letters with 30% of the labels, seed 0, one fit for each `reject_cost`. Coverage is the share
    of test letters that get an answer, and risk is the error among those. The table has the mean
    cost of a letter, in percent of an error. The ramp and the additive loss learn a linear score
    for reject. The likelihood rejects where its largest marginal is too low, a rule that no linear
    score can express. The additive loss has no transitions.
    """
    costs = REJECT_COSTS[1::2] if bench.quick else REJECT_COSTS
    found = {
        loss: bench.run(fit_reject, loss=loss, costs=costs, quick=bench.quick)
        for loss in ("likelihood", "ramp", "additive")
    }
    yield Table(
        ["`reject_cost`", *(f"{cost:g}" for cost in costs)],
        [[loss, *result["cost"]] for loss, result in found.items()],
    )
    series = {loss: (result["coverage"], result["risk"]) for loss, result in found.items()}
    yield Curves("risk_coverage", "Letters, 30% labelled", "Coverage (%)", "Risk (%)", series)
