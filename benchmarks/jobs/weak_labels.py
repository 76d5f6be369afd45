"""Unmarked entities, crowds, distant labels, a language model's labels, and the reject decision."""

from collections import Counter

import numpy as np

from benchmarks import crfsuite, data
from benchmarks.harness import Curves, Row, Table, job

SECTION = "Weak labels"
REJECT_COSTS = [0.05, 0.1, 0.2, 0.3, 0.5, 0.7]
MODEL_SETS = ["noisebench", "conll2003-llm", "mit-restaurant-llm"]
N_CHECKED = 100
SHIFTS = np.arange(0, 5, 0.5)
ENTITY_SHARE = 0.17  # of the tokens of English news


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


def shifted_f1(tagger, dev, test):
    """With the log-probability of `O` lowered by as much as is best on `dev`."""
    from pslearn.inference import viterbi

    tags = tagger.classes_
    valid = np.array([[0 if b[0] != "I" or a[1:] == b[1:] else -1e4 for b in tags] for a in tags])

    def score(split, shifts):
        unary = np.log(np.vstack(tagger.predict_marginals(split[0])) + 1e-12)
        lengths = list(map(len, split[0]))
        paths = (tags[viterbi(unary - shift * (tags == "O"), valid, lengths)] for shift in shifts)
        return [f1(split[1], np.split(path, np.cumsum(lengths)[:-1])) for path in paths]

    return score(test, [SHIFTS[np.argmax(score(dev, SHIFTS))]])[0]


def fit_unmarked(quick, seed):
    from pslearn.annotation import Unmarked

    X, y = head(data.spanish("train"), quick)
    test, weak = data.spanish("testb"), Unmarked(0.5).sample(y, random_state=seed)
    dev = head(data.spanish("testa"), quick)
    share = float(np.mean(np.concatenate(dev[1]) != "O"))
    face, plain = tagger_f1(X, weak, test, seed)
    return {
        "full": tagger_f1(X, y, test, seed)[0],
        "face": face,
        "shifted": shifted_f1(plain, dev, test),
        "recall": tagger_f1(X, weak, test, seed, Unmarked(0.5))[0],
        "share": tagger_f1(X, weak, test, seed, Unmarked(share=share))[0],
        "likelihood": tagger_f1(X, weak, test, seed, Unmarked(0.5), loss="likelihood")[0],
    }


@job(SECTION, "Spanish entities, half of them unmarked", data=["conll2002-es"])
def unmarked_entities(bench):
    """Each training entity is replaced by `O` as a whole with chance 0.5. Raw words, default
    settings, F1 on `testb`. The share of entity tokens is that of the development split. The
    stronger baseline takes the labels at face value, and then lowers the odds of `O` by as much as
    is best on that split, with all its true labels.
    """
    found = bench.seeds(fit_unmarked, quick=bench.quick, count=5)
    beside = {"all entities marked": found["full"], "taken at face value": found["face"]}
    beside["a tuned threshold"] = found["shifted"]
    yield Row("F1, `Unmarked(0.5)`", found["recall"], beside)
    yield Row("F1, `Unmarked(share=...)`", found["share"], beside)
    yield Row('F1, `Unmarked(0.5)` with `loss="likelihood"`', found["likelihood"], beside)


def fit_missed(name, quick, seed, baselines=False, auto=False):
    from pslearn.annotation import Unmarked

    X, y = (part[:1000] if quick else part for part in data.missed(name))
    test = head(data.english("test"), quick)
    if auto:
        dev = [part[:100] if quick else part[::8] for part in data.english("dev")]
        ours, tagger = tagger_f1(X, y, test, seed, Unmarked("auto", by="name"), dev)
        return {"ours": ours, "recall": tagger.annotation_.recall_}
    if baselines:
        chance = tagger_f1(X, y, test, seed, Unmarked(share=ENTITY_SHARE))[0]
        return {"chance": chance, "face": tagger_f1(X, y, test, seed)[0]}
    return {"ours": tagger_f1(X, y, test, seed, Unmarked(share=ENTITY_SHARE, by="name"))[0]}


@job(SECTION, "Names that are always missed", data=["conll2003-missed", "conll2003-crowd"])
def missed_names(bench):
    """English news in which half of the names are never marked and a tenth of the marks are wrong
    (Mayhew and others, 2019), and the same text with a thousand marks from a simulated skimming
    reader (Effland and Collins, 2021). Raw words, `Unmarked(share=0.17, by="name")`, F1 on the test
    split. The baselines have one seed. So has `"auto"`, which is given every eighth sentence of the
    development split in place of the share."""
    for name, title in [("half", "half"), ("thousand", "a thousand marks")]:
        found = bench.seeds(fit_missed, name=name, quick=bench.quick)
        others = bench.run(fit_missed, name=name, quick=bench.quick, seed=0, baselines=True)
        beside = {'`by="chance"`': others["chance"], "taken at face value": others["face"]}
        yield Row(f"F1, {title}", found["ours"], beside)
    found = bench.run(fit_missed, name="thousand", quick=bench.quick, seed=0, auto=True)
    yield Row('F1, a thousand marks, `"auto"`', found["ours"], note=f"recall {found['recall']:g}")


def fair_vote(votes):
    """Each token's commonest tag. Ties go to the entity."""

    def best(token):
        counts = Counter(token.values())
        return max(counts, key=lambda tag: (counts[tag], tag != "O"))

    return [[best(token) for token in sentence] for sentence in votes]


def fit_crowd(quick, seed, single):
    from pslearn.annotation import Crowd

    X, gold, votes = head([*data.english("train"), data.crowd_votes()], quick)
    test, rng = data.english("test"), np.random.default_rng(seed)
    if single:
        workers = [int(rng.choice(sorted(sentence[0]))) for sentence in votes]
        votes = [[{a: t[a]} for t in s] for a, s in zip(workers, votes, strict=True)]
    majority = fair_vote(votes)
    ours, tagger = tagger_f1(X, votes, test, seed, Crowd())
    return {
        "ours": ours,
        "majority": tagger_f1(X, majority, test, seed)[0],
        "merged": f1(gold, tagger.annotation_.merge(votes)[0]),
        "merged by majority": f1(gold, majority),
    }


def fit_crowd_kit(quick):
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    X, gold, votes = head([*data.english("train"), data.crowd_votes()], quick)
    tokens = [token for sentence in votes for token in sentence]
    rows = [(at, worker, tag) for at, token in enumerate(tokens) for worker, tag in token.items()]
    table = pd.DataFrame(rows, columns=["task", "worker", "label"])
    flat = iter(DawidSkene(n_iter=20).fit_predict(table).sort_index().tolist())
    labels = [[next(flat) for _ in sentence] for sentence in votes]
    return {"merged": f1(gold, labels), "tagger": tagger_f1(X, labels, data.english("test"), 0)[0]}


@job(SECTION, "Entities from a crowd", data=["conll2003-crowd"])
def crowd_entities(bench):
    """The labels of 47 Mechanical Turk workers, collected by Rodrigues, Pereira and Ribeiro (2014),
    with 4.3 workers a sentence. Raw words, default settings. The baselines are each token's
    majority vote, with ties to the entity, and crowd-kit's `DawidSkene` with 20 rounds; for the
    test F1, our tagger is trained on their labels. The last row keeps one worker per sentence, at
    random."""
    found = bench.seeds(fit_crowd, quick=bench.quick, single=False, count=5)
    peer = bench.run(fit_crowd_kit, quick=bench.quick, needs="crowdkit")
    beside = {"the vote": found["majority"], "crowd-kit": peer["tagger"]}
    yield Row("Test F1, `Crowd()`", found["ours"], beside)
    beside = {"the vote": found["merged by majority"], "crowd-kit": peer["merged"]}
    yield Row("F1 of the merged training labels", found["merged"], beside)
    found = bench.seeds(fit_crowd, quick=bench.quick, single=True)
    beside = {"taken at face value": found["majority"]}
    yield Row("Test F1, one worker a sentence", found["ours"], beside)


def fit_distant(name, quick, seed):
    from pslearn.annotation import Unmarked

    X, y = head(data.distant(name, "train"), quick)
    test, dev = data.distant(name, "test"), data.distant(name, "dev")
    ours, tagger = tagger_f1(X, y, test, seed, Unmarked("auto", by="name"), dev)
    face = tagger_f1(X, y, test, seed)[0]
    return {"ours": ours, "face": face, "recall": tagger.annotation_.recall_}


@job(SECTION, "Distant labels", data=["wikigold-distant", "webpage-distant"])
def distant_entities(bench):
    """Training tags come from name lists. `Unmarked("auto", by="name")` chooses the recall on the
    development split. Raw words, default settings, F1 on the test split.

    The development split of `webpage` has only 90 entities, on which every recall gets an F1 near
    10, so it guides the choice poorly."""
    for name in ["wikigold", "webpage"]:
        found = bench.seeds(fit_distant, name=name, quick=bench.quick, count=5)
        note = "recalls chosen: " + ", ".join(f"{recall:g}" for recall in found["recall"])
        beside = {"taken at face value": found["face"]}
        yield Row(f"F1, {name}", found["ours"], beside, note=note)


def stacked_f1(first, true, test):
    """CRFsuite on the true labels, with the tags of the tagger ``first`` among its features."""

    def features(X):
        for words, tags in zip(X, first.predict(X), strict=True):
            padded = ["<s>", *tags, "</s>"]
            yield [
                [*own, *(f"tag[{i}]={padded[t + i]}" for i in (-1, 0, 1))]
                for t, own in enumerate(crfsuite.word_features(words), 1)
            ]

    with crfsuite.model_file() as path:
        settings = {"c1": 0.1, "c2": 0.1, "max_iterations": 100}
        second = crfsuite.train(features(true[0]), true[1], path, "lbfgs", settings)
        found = list(map(second.tag, features(test[0])))
        second.close()
    return f1(test[1], found)


def fit_beside_a_model(name, quick):
    from pslearn import SequenceTagger

    (X, gold, weak), test = data.model_labelled(name)
    X, gold, weak = head([X, gold, weak], quick)
    found = {"ours": [], "true": [], "weak": [], "equals": [], "stacked": []}
    for seed in range(1 if quick else 5):
        checked = set(np.random.default_rng(seed).choice(len(X), N_CHECKED, replace=False).tolist())
        true = [[own[i] for i in sorted(checked)] for own in (X, gold)]
        tagger = SequenceTagger(random_state=seed).fit(*true, weak=(X, weak))
        found["ours"].append(f1(test[1], tagger.predict(test[0])))
        both = [(gold if i in checked else weak)[i] for i in range(len(X))]
        for key, pair in ("true", true), ("equals", (X, both)):
            found[key].append(tagger_f1(*pair, test, seed)[0])
        alone, first = tagger_f1(X, weak, test, seed)
        found["weak"].append(alone)
        found["stacked"].append(stacked_f1(first, true, test))
    return found | {"own": f1(gold, weak)}


@job(SECTION, "A language model's labels", data=[*MODEL_SETS, "conll2003-crowd"])
def language_models(bench):
    """A language model tagged each training split: NoiseBench's own, ChatGPT for CoNLL-2003,
    and UniNER for the restaurant queries. 100 of those sentences, drawn five times, have their true
    labels too, and `fit` gets the model's as `weak=`. As equals, the true labels take the place of
    the model's on their sentences. Stacked, CRFsuite learns from the true labels, with the tags of
    a tagger of the model's labels among its features. Raw words, default settings, F1 on the test
    split. The model did not tag that split, so its own F1 is that on the training split.
    """
    for name in MODEL_SETS[-1:] if bench.quick else MODEL_SETS:
        found = bench.run(fit_beside_a_model, name=name, quick=bench.quick, needs="pycrfsuite")
        beside = {
            "both as equals": found["equals"],
            "the model's labels alone": found["weak"],
            "the true ones alone": found["true"],
            "stacked": found["stacked"],
            "the model itself": found["own"],
        }
        yield Row(f"F1, {name}", found["ours"], beside)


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
