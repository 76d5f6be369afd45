"""Choosing what to label, and finding wrong labels beside cleanlab."""

from collections import Counter

import numpy as np

from benchmarks import crfsuite, data
from benchmarks.harness import Curves, Row, Table, job
from benchmarks.jobs.tagging import ENTITY_LBFGS, f1, load

# The percentage of the tokens that is labelled after each round.
ROUNDS = [0.25, 0.5, 1, 1.5, 2, 3, 4, 5, 7.5, 10]
REPORTED = [2, 5, 10]


def suggested_tokens(tagger, X, y, gold, n, rng):
    from pslearn.active import suggest

    return [(i, j, j + 1) for i, j in suggest(tagger, X, y, n, rng)]


def suggested_spans(tagger, X, y, gold, n, rng):
    """A token that lies in a span is answered with the whole span."""
    from pslearn.io import tags_to_spans

    tokens = suggested_tokens(tagger, X, y, gold, n, rng)
    # The budget runs out before the list does, and the random share must not be what is cut.
    for i, j, _ in (tokens[k] for k in rng.permutation(len(tokens))):
        around = (span[:2] for span in tags_to_spans(gold[i]) if span[0] <= j < span[1])
        yield i, *next(around, (j, j + 1))


def random_tokens(tagger, X, y, gold, n, rng):
    free = [(i, j, j + 1) for i, tags in enumerate(y) for j, tag in enumerate(tags) if tag is None]
    return [free[k] for k in rng.choice(len(free), n, replace=False)]


def uncertain_sentences(tagger, X, y, gold, n, rng):
    order = rng.permutation(len(X))
    if hasattr(tagger, "classes_"):
        tops = (np.sort(table, axis=1)[:, -2:] for table in tagger.predict_marginals(X))
        order = np.argsort([np.diff(top).mean() for top in tops])
    return [(i, 0, len(X[i])) for i in order]


WAYS = {
    "suggested tokens": suggested_tokens,
    "suggested tokens, with their spans": suggested_spans,
    "random tokens": random_tokens,
    "whole uncertain sentences": uncertain_sentences,
}


def simulate(corpus, way, rounds, quick, seed=0):
    from pslearn import SequenceTagger

    X, gold, X_test, y_test = load(corpus, quick, strings=False)
    templates = crfsuite.TEMPLATES if corpus == "chunking" else None
    tagger, rng = (
        SequenceTagger(templates=templates, random_state=seed),
        np.random.default_rng(seed),
    )
    y = [[None] * len(tags) for tags in gold]
    n_tokens, labelled, asked, scores, questions = sum(map(len, y)), 0, 0, [], []
    for percent in rounds:
        budget = round(n_tokens * percent / 100)
        for i, start, end in WAYS[way](tagger, X, y, gold, max(budget - labelled, 0), rng):
            if labelled < budget and (new := y[i][start:end].count(None)):
                y[i][start:end] = gold[i][start:end]
                labelled, asked = labelled + new, asked + 1
        used = [i for i, tags in enumerate(y) if any(tags)]
        tagger.fit([X[i] for i in used], [y[i] for i in used])
        scores.append(f1(y_test, tagger.predict(X_test)))
        questions.append(asked)
    return {"f1": scores, "questions": questions, "tokens": n_tokens}


@job(
    "Choosing what to label",
    "F1 from suggested tokens",
    data=["conll2000", "conll2002-es", "conll2003-crowd"],
)
def suggested(bench):
    """Answers are simulated from the gold labels, so nobody hesitates or errs. Each way starts
    with no label and refits the default tagger in ten growing rounds. A question is one token,
    one span or one whole sentence, and these take a person very different times. Sentences are
    ranked by their tokens' mean margin. Suggested and random tokens have three seeds, and the
    other two ways have one."""
    counts = []
    for corpus in ["chunking"] if bench.quick else ["chunking", "Spanish", "English"]:
        rounds = REPORTED if bench.quick else ROUNDS
        given = {"corpus": corpus, "quick": bench.quick}
        series, scores = {}, {}
        for way in list(WAYS)[:1] if bench.quick else WAYS:
            if (corpus, way) == ("chunking", "suggested tokens, with their spans"):
                continue
            percents = [0.5, *REPORTED] if way == "random tokens" else rounds
            seeds = range(3 if way.endswith("tokens") and not bench.quick else 1)
            runs = [bench.run(simulate, way=way, rounds=percents, seed=s, **given) for s in seeds]
            series[way] = percents, np.transpose([run["f1"] for run in runs]).tolist()
            scores[way] = dict(zip(*series[way], strict=True))
            at = percents.index(5)
            tokens, questions = round(runs[0]["tokens"] / 20), runs[0]["questions"][at]
            counts.append([corpus, way, f"{tokens:,}", f"{questions:,}", scores[way][5]])
        if not bench.quick:
            full = bench.run(simulate, way="random tokens", rounds=[100], **given)["f1"]
            series["all labels"] = [rounds[0], rounds[-1]], full * 2
        for percent in REPORTED:
            ours, *others = scores
            yield Row(
                f"{corpus}, {percent}% of the tokens",
                scores[ours][percent],
                {way: scores[way][percent] for way in others if "spans" not in way},
            )
        yield Curves(
            f"suggested-{corpus.lower()}", corpus, "tokens labelled, %", "F1", series, True
        )
    yield Table(["Corpus", "Asked for", "Tokens (5%)", "Questions", "F1"], counts)


def with_errors(errors, quick):
    """The English sentences, labels with errors, and which of the stacked labels are wrong."""
    X, gold = data.english("train")
    X, gold = (X[:100], gold[:100]) if quick else (X, gold)
    rng, tags = np.random.default_rng(0), sorted({tag for row in gold for tag in row})
    if errors == "planted":
        y = [
            [
                str(rng.choice([k for k in tags if k != t])) if rng.random() < 0.03 else t
                for t in row
            ]
            for row in gold
        ]
    elif errors == "one worker":
        votes = data.crowd_votes()[: len(X)]
        workers = [rng.choice(list(row[0])) for row in votes]
        y = [[said.get(w, "O") for said in row] for w, row in zip(workers, votes, strict=True)]
    else:
        y = [list(map(majority, row)) for row in data.crowd_votes()[: len(X)]]
    return X, y, np.concatenate(y) != np.concatenate(gold)


def majority(said):
    counts = Counter(said.values())
    return max(sorted(counts), key=lambda tag: (counts[tag], tag != "O"))


def precision(order, wrong):
    return {"top": 100 * wrong[order[:200]].mean(), "all": 100 * wrong[order[: wrong.sum()]].mean()}


def our_suspects(errors, quick):
    from pslearn import SequenceTagger
    from pslearn.active import suspects

    X, y, wrong = with_errors(errors, quick)
    starts = np.cumsum([0, *map(len, X)])
    found = suspects(SequenceTagger(), X, y, max(200, int(wrong.sum())))
    return precision([starts[i] + j for i, j in found], wrong) | {"errors": int(wrong.sum())}


def our_marginals(X, y, X_held, classes):
    from pslearn import SequenceTagger

    tagger = SequenceTagger().fit(X, y)
    assert tagger.classes_.tolist() == classes
    return tagger.predict_marginals(X_held)


def crfsuite_marginals(X, y, X_held, classes):
    with crfsuite.model_file() as path:
        tagger = crfsuite.train(
            list(map(crfsuite.word_features, X)), y, path, "lbfgs", ENTITY_LBFGS
        )
        for words in X_held:
            tagger.set(crfsuite.word_features(words))
            yield np.array([[tagger.marginal(k, t) for k in classes] for t in range(len(words))])


def cleanlab_suspects(errors, model):
    from cleanlab.token_classification.rank import get_label_quality_scores

    X, y, wrong = with_errors(errors, False)
    classes = sorted({tag for row in y for tag in row})
    marginals = {"CRFsuite": crfsuite_marginals, "pslearn": our_marginals}[model]
    folds, tables = np.random.default_rng(0).permutation(len(X)) % 5, {}
    for fold in range(5):
        seen, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        found = marginals([X[i] for i in seen], [y[i] for i in seen], [X[i] for i in held], classes)
        tables.update(zip(held, found, strict=True))
    labels, results = [list(map(classes.index, row)) for row in y], []
    for method in ("self_confidence", "normalized_margin", "confidence_weighted_entropy"):
        chances = [tables[i] for i in range(len(X))]
        _, scores = get_label_quality_scores(labels, chances, token_score_method=method)
        results.append(precision(np.argsort(np.concatenate(scores)), wrong))
    return {key: max(result[key] for result in results) for key in ("top", "all")}


@job("Choosing what to label", "Finding wrong labels", data=["conll2003-crowd"])
def wrong_labels(bench):
    """The share of suspects that differ from the gold label, among the 78,107 English tokens.
    Planted errors give 3% of the tokens another tag at random. The real ones are those of one
    crowd worker for each sentence, and of the workers' vote. cleanlab ranks probabilities from
    five-fold cross-validation, and is shown at the best of its three scores in each row. One seed.
    """
    for errors in ["planted"] if bench.quick else ["planted", "one worker", "the vote"]:
        ours = bench.run(our_suspects, errors=errors, quick=bench.quick)
        peers = {
            f"cleanlab on {model}": bench.run(
                cleanlab_suspects, errors=errors, model=model, **{kind: "cleanlab"}
            )
            for model, kind in ([] if bench.quick else [("CRFsuite", "peer"), ("pslearn", "needs")])
        }
        for key, count in (("top", 200), ("all", ours["errors"])):
            yield Row(
                f"{errors} ({ours['errors']:,} errors), first {count:,} suspects",
                ours[key],
                {name: peer[key] for name, peer in peers.items()},
                "%",
            )
