"""Texts that are classified from the votes of keyword rules."""

import gzip

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, job
from benchmarks.jobs.classifiers import multilabel_data

SECTION = "Weak labels"
N_TOPICS = 8
N_KEYWORDS, FEWEST_HITS, LEAST_LIFT = 60, 4, 0.25


def tfidf(train, test):
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(ngram_range=(1, 2))
    return vectorizer.fit_transform(train), vectorizer.transform(test)


def questions(split="test"):
    (train, y, _), (test, y_test, _) = data.trec("train"), data.trec(split)
    return *tfidf(train, test), y, y_test


def genres():
    def read(split):
        (file,) = data.path("ud-english-ewt").glob(f"*{split}.conllu.gz")
        lines = gzip.decompress(file.read_bytes()).decode("utf-8").splitlines()
        names = [line.split()[-1].split("-")[0] for line in lines if line.startswith("# sent_id")]
        texts = [line.split("=", 1)[1] for line in lines if line.startswith("# text =")]
        return texts, np.unique(names, return_inverse=True)[1]

    (train, y), (test, y_test) = read("dev"), read("test")
    return *tfidf(train, test), y, y_test


def topics():
    from sklearn.feature_extraction.text import TfidfTransformer

    (X, tags), (X_test, tags_test) = (multilabel_data("bibtex", s) for s in ("train", "test"))
    common = np.argsort(-tags.sum(axis=0), kind="stable")[:N_TOPICS]
    tags, tags_test = tags[:, common], tags_test[:, common]
    train, test = (np.flatnonzero(own.sum(axis=1) == 1) for own in (tags, tags_test))
    scale = TfidfTransformer().fit(X[train]).transform
    return scale(X[train]), scale(X_test[test]), tags[train].argmax(1), tags_test[test].argmax(1)


TEXTS = {"web genres": genres, "BibSonomy topics": topics, "TREC": questions}


def keyword_votes(X, y, seed):
    """The votes of rules such as someone might write after reading a fifth of the texts."""
    rng, present = np.random.default_rng(seed), (X > 0).tocsr()
    read = np.flatnonzero(rng.random(len(y)) < 0.2)
    hits = present[read].T @ np.eye(y.max() + 1)[y[read]]
    total, best, shares = hits.sum(axis=1), hits.argmax(axis=1), np.bincount(y) / len(y)
    lift = hits.max(axis=1) / np.maximum(total, 1) - shares[best]
    usable = np.flatnonzero((total >= FEWEST_HITS) & (lift >= LEAST_LIFT))
    chances = total[usable] / total[usable].sum()
    chosen = rng.choice(usable, min(N_KEYWORDS, len(usable)), replace=False, p=chances)
    return np.where(present[:, chosen].toarray(), best[chosen], -1)


def macro_f1(y_true, y_pred):
    from sklearn.metrics import f1_score

    return 100 * float(f1_score(y_true, y_pred, average="macro"))


def regression_f1(X, labels, X_test, y_test, **parameters):
    from sklearn.linear_model import LogisticRegression

    known = np.flatnonzero(labels >= 0)
    model = LogisticRegression(C=10, max_iter=300, **parameters).fit(X[known], labels[known])
    return macro_f1(y_test, model.predict(X_test))


def row_majority(votes, seed):
    """Ties are broken at random, and a row without a vote gets -1."""
    tally = (votes[:, :, None] == np.arange(votes.max() + 1)).sum(axis=1)
    best = (tally + np.random.default_rng(seed).random(tally.shape) / 2).argmax(axis=1)
    return np.where(tally.any(axis=1), best, -1)


def tasks(name, n_seeds):
    X, X_test, y, y_test = TEXTS.get(name, questions)()
    for seed in range(n_seeds):
        votes = keyword_votes(X, y, seed) if name in TEXTS else data.trec("train")[2]
        yield seed, X, votes, X_test, y_test


def classify(name, n_seeds):
    from pslearn import WeakLabelClassifier
    from pslearn.annotation import Rules

    found = {"ours": [], "vote": [], "balanced": []}
    for seed, X, votes, *test in tasks(name, n_seeds):
        model = WeakLabelClassifier(annotation=Rules(), missing_label=-1, random_state=seed)
        found["ours"].append(macro_f1(test[1], model.fit(X, votes).predict(test[0])))
        labels = row_majority(votes, seed)
        found["vote"].append(regression_f1(X, labels, *test))
        found["balanced"].append(regression_f1(X, labels, *test, class_weight="balanced"))
    return found


def classify_by_snorkel(names, n_seeds):
    from snorkel.labeling.model import LabelModel

    found = {name: [] for name in names}
    for name in names:
        for seed, X, votes, *test in tasks(name, n_seeds):
            model = LabelModel(int(test[1].max()) + 1, verbose=False)
            model.fit(votes, seed=seed, progress_bar=False)
            labels = np.where((votes >= 0).any(axis=1), model.predict_proba(votes).argmax(1), -1)
            found[name].append(regression_f1(X, labels, *test))
    return found


@job(SECTION, "Texts from keyword rules", data=["trec-rules", "ud-english-ewt", "bibtex"])
def keyword_rules(bench):
    """`WeakLabelClassifier(annotation=Rules())` on TF-IDF of words and pairs, scored by macro F1.
    The baselines are scikit-learn's logistic regression with `C=10` on the rows that have a vote:
    from the majority, from the majority with balanced class weights, and from Snorkel's
    `LabelModel` with its defaults.

    The first row has the 68 published rules for TREC's questions. In the others each seed draws up
    to 60 keywords, the commoner the likelier, among those that raise one class's share by 25 points
    in a random fifth of the training texts. The genres are those of the English Web Treebank's
    sentences. The topics are the eight commonest tags of `bibtex`, whose features are single words.
    """
    n_seeds, names = 1 if bench.quick else 5, ["published", *TEXTS]
    snorkel = bench.run(classify_by_snorkel, names=names, n_seeds=n_seeds, peer="snorkel")
    found = {name: bench.run(classify, name=name, n_seeds=n_seeds) for name in names}
    for name, own in found.items():
        beside = {"the vote": own["vote"], "balanced": own["balanced"], "Snorkel": snorkel[name]}
        if name in TEXTS:
            yield Row(f"Keywords, {name}", own["ours"], beside)
        else:
            yield Row("TREC, published rules", own["ours"], beside)
    ours, vote = (np.mean([found[n][k] for n in TEXTS], axis=0).tolist() for k in ("ours", "vote"))
    yield Row("Keywords, average", ours, {"the vote": vote})
