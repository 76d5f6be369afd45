"""What commit 383c426 wrote into the folder `stored2`, and from which data.

That release writes model files, corpora and pickles of format 2. Running this file under it made
the folder. It is never made again: it is what users have. Paths are relative to the folder.
"""

import json
import os
import pickle
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from release import own_code, written
from release.written import SURE
from saved_models import CHAIN_LABELS, CHAINS, CLASSES, IMAGES, MASKS, PATH, ROWS, TAGS, WORDS
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

import pslearn
from pslearn import annotation, encoders, rules, structures

FOLDER = Path(__file__).with_name("stored2")
STREAMED = (*written.STREAMED, "tagger-hidden-stream", "multi-label-stream")
PRUNED = ("tagger-pruned", "weak-label-pruned")
CHECKPOINTED = {
    "sgd": {"loss": "likelihood", "alpha": 0.1, "solver": "sgd", "max_iter": 3},
    "lbfgs": {"loss": "likelihood", "alpha": 0.1, "solver": "lbfgs"},
    "bmrm": {"loss": "hinge", "alpha": 0.1, "solver": "bmrm"},
    "default": {},
}
# The checkpoints are those of fits that were interrupted after this many records.
INTERRUPTED_AFTER = 2
TEXTS = ["Ada left Paris. Rome is far.", "see Rome"]
RULES = {
    "places": rules.Names(["Paris", "Rome", "New York"], "LOC"),
    "people": rules.Pattern("ada", "PER", ignore_case=True),
}


def examples():
    """name: (estimator, X, y)"""
    tagger, rows = pslearn.SequenceTagger, pslearn.WeakLabelClassifier
    grid, graph, structured = pslearn.GridSegmenter, pslearn.GraphLabeler, pslearn.StructuredModel
    graphs, indicators = [(x, PATH) for x in CHAINS], np.eye(3, dtype=int)[CLASSES]
    runs = [np.repeat(np.roll([0, 1, 2], k), 4) for k in range(4)]
    frames = [np.eye(3)[run] + 0.2 * np.cos(np.arange(36.0)).reshape(12, 3) for run in runs]
    runs = [run.tolist() for run in runs]
    stamps = [[label if at % 4 == 1 else None for at, label in enumerate(run)] for run in runs]
    sets = [{label, (label + 1) % 3} if k % 2 else {label} for k, label in enumerate(CLASSES)]
    votes = np.column_stack([CLASSES, np.where(np.arange(24) % 2, CLASSES, -1), CLASSES[::-1]])
    others = [annotation.Not((label + 1 + k % 2) % 3) for k, label in enumerate(CLASSES.tolist())]
    crowd = [{"ann": int(label), "bo": int(other)} for label, _, other in votes]
    groups = annotation.Superclasses({"early": ["a", "b"]})
    pairs = [[(word, str(len(word))) for word in row] for row in WORDS]
    # Only a rule can tell these names from the other words, and it cannot find the thing.
    listed = [[f"w{k}", f"w{k + 100}", "tea"][:: 1 if k % 2 else -1] for k in range(80)]
    tags = {f"w{k + 100 * (k % 3 > 0)}": "B-PER" for k in range(80)}
    by_rule = [[(tags | {"tea": "B-THING"}).get(word, "O") for word in row] for row in listed]
    tokens = [[{"list": tag} if tag != "O" else {} for tag in row] for row in SURE]
    channels = {
        "complementary": (annotation.Complementary(), others),
        "crowd": (annotation.Crowd(), crowd),
        "independent": (annotation.Independent(0.3), sets),
        "at-random": (annotation.MissingAtRandom(0.8), [None, *CLASSES[1:].tolist()]),
        "matrix": (annotation.MixingMatrix(0.7 * np.eye(3) + 0.1), CLASSES),
        "noise-auto": (annotation.Noisy("auto"), CLASSES),
        "quasi": (annotation.QuasiIndependent(), sets),
        "superclasses": (groups, ["early", *np.array([*"abc"])[CLASSES[1:]].tolist()]),
        "soft": (None, [{label: 0.8, (label + 1) % 3: 0.2} for label in CLASSES.tolist()]),
    }
    return (
        written.examples()
        | {f"weak-label-{k}": (rows(annotation=a), ROWS, y) for k, (a, y) in channels.items()}
        | {
            "weak-label-votes": (
                rows(annotation=annotation.Rules(), missing_label=-1),
                ROWS,
                votes,
            ),
            "weak-label-hidden": (rows(hidden=4), ROWS, CLASSES),
            "weak-label-estimator": (rows(estimator=LogisticRegression()), ROWS, sets),
            "weak-label-pruned": (rows(l1_ratio=0.5), ROWS, CLASSES),
            "weak-label-table": (rows(), table(), CLASSES),
            "multi-label-hidden": (pslearn.MultiLabelClassifier(hidden=4), ROWS, indicators),
            "multi-label-stream": (pslearn.MultiLabelClassifier(), ROWS, indicators),
            "tagger-hidden": (tagger(hidden=4), CHAINS, CHAIN_LABELS),
            "tagger-hidden-stream": (tagger(hidden=4), CHAINS, CHAIN_LABELS),
            "tagger-estimator": (tagger(estimator=ExtraTreesClassifier(2)), frames, runs),
            "tagger-durations": (tagger(durations=True), frames, runs),
            "tagger-stamps": (tagger(annotation=annotation.Timestamps()), frames, stamps),
            "tagger-beam": (tagger(beam=2), WORDS, TAGS),
            "tagger-pruned": (tagger(), WORDS, TAGS),
            "tagger-cost": (tagger("hinge", cost=3 - 3 * np.eye(3)), WORDS, SURE),
            "tagger-specialist": (
                tagger(annotation=annotation.Specialist(["PER"])),
                WORDS,
                _only(),
            ),
            "tagger-share": (
                tagger(annotation=annotation.Unmarked(share=0.6, by="name")),
                WORDS,
                SURE,
            ),
            "tagger-votes": (tagger(annotation=annotation.Rules()), WORDS, tokens),
            "tagger-rules-alone": (tagger(rules=RULES), WORDS, [None] * 4),
            "tagger-rules-own": (tagger(rules=RULES | {"own": own_code.far}), WORDS, [None] * 4),
            "tagger-rules-columns": (
                tagger(rules=RULES, templates=["columns: word size", "word[0]", "size[0]"]),
                pairs,
                [None] * 4,
            ),
            "tagger-rules-as-features": (
                tagger(rules={"names": rules.Names(list(tags), "PER")}, hash_size=256),
                listed,
                by_rule,
            ),
            "tagger-rules-dropped": (tagger(rules={"no": rules.Names(["x"], "PER")}), WORDS, SURE),
            "tagger-own-encoder": (tagger(encoder=own_code.word_lengths), WORDS, TAGS),
            "tagger-vectors": (tagger(encoder=encoders.WordVectors("vectors.txt")), WORDS, TAGS),
            "tagger-transformer": (tagger(encoder=encoders.Transformer("bert")), WORDS, TAGS),
            "grid-hidden": (grid(hidden=4), IMAGES, MASKS),
            "grid-estimator": (grid(estimator=LogisticRegression()), IMAGES, MASKS),
            "grid-volume": (grid(spacing=(2, 1, 1)), [np.stack(IMAGES)], [np.stack(MASKS)]),
            "graph-hidden": (graph(hidden=4, directed=False), graphs, CHAIN_LABELS),
            "graph-estimator": (graph(estimator=LogisticRegression()), graphs, CHAIN_LABELS),
            "structured-semi-markov": (structured(structures.SemiMarkov(3, 3)), frames, runs),
        }
    )


def _only():
    return [[tag if tag == "B-PER" else "O" for tag in row] for row in SURE]


def table():
    """A data frame with numbers, text and gaps, or None without pandas."""
    try:
        import pandas as pd
    except ImportError:
        return None
    sizes = np.where(np.arange(24) % 7, ROWS[:, 0], np.nan)
    return pd.DataFrame({"size": sizes, "kind": np.array([*"xyz"])[CLASSES], "odd": CLASSES == 1})


def own_parts(name):
    """What `load` must be given, since a file holds no code."""
    if name.startswith("structured-own"):
        return {"structure": examples()[name][0].structure}
    return {
        "tagger-rules-own": {"rules": {"own": own_code.far}},
        "tagger-own-encoder": {"encoder": own_code.word_lengths},
    }.get(name, {})


def behaviour(estimator, X):
    """What a fitted estimator answers: (what must be equal, numbers that must be close)."""
    predicted = [np.asarray(each, object).tolist() for each in estimator.predict(X)]
    exact = {"labels": predicted, "classes": np.asarray(estimator.classes_).tolist()}
    method = getattr(estimator, "predict_marginals", None) or estimator.predict_proba
    close = {"probabilities": np.concatenate([np.ravel(each) for each in method(X)])}
    if X is WORDS:
        exact["spans"] = [[list(s[:4]) for s in own] for own in estimator.predict_spans(TEXTS)]
    if hasattr(estimator, "coef_"):
        close["coef"] = np.abs(estimator.coef_).sum()
    for name in ("recall_", "rate_", "matrix_", "accuracy_", "weights_"):
        value = getattr(estimator.annotation_, name, None)
        if value is not None:
            close[name] = list(value.values()) if isinstance(value, dict) else value
    return exact, {name: np.round(np.float64(value), 5).tolist() for name, value in close.items()}


def loose_objects():
    return [
        *written.loose_objects(),
        annotation.Rules(),
        annotation.Timestamps(0.1),
        annotation.Unmarked(share=0.2, by="name"),
        structures.SemiMarkov(2, 3),
        encoders.WordVectors("vectors.txt"),
        encoders.Transformer("bert", layers=1),
        *RULES.values(),
    ]


def results():
    from pslearn import crfsuite, signals

    tagger = pslearn.SequenceTagger(alpha=0.01).fit(WORDS, SURE)
    return written.results() | {
        "spans": tagger.predict_spans(TEXTS),
        "explanation": tagger.explain(WORDS[0], n=2),
        "rule report": rules.report(RULES, WORDS, SURE),
        "intervals": signals.intervals_from_labels(["sit", "sit", "walk"], rate=2),
        "crf": crfsuite.CRF(c1=0.01, c2=0.01).fit(attributes(), SURE),
    }


def attributes():
    return [[{"word": word, "n": len(word)} for word in row] for row in WORDS]


def torch_modules():
    from pslearn.torch import ChainLoss, RowLoss

    tagged = ChainLoss(3, tags=["O", "B-X", "I-X"])
    return [*written.torch_modules(), tagged, RowLoss(3, annotation=annotation.Noisy(0.2))]


def _dump(name, value):
    Path(f"{name}.pickle").write_bytes(pickle.dumps(value, protocol=4))


def _write_estimators():
    lines = []
    for name, (estimator, X, y) in examples().items():
        estimator.set_params(alpha=0.01)
        if name in STREAMED:
            estimator.partial_fit(X, y).partial_fit(X, y)
        else:
            estimator.set_params(**{"max_iter": 6} if hasattr(estimator, "structure") else {})
            estimator.fit(X, y)
        if name in PRUNED:
            estimator.prune(0.05)
        _dump(name, estimator)
        try:
            estimator.save(f"{name}.psl")
        except (TypeError, ValueError) as error:
            print(f"{name} is kept as a pickle only: {error}")
        exact, close = behaviour(estimator, X)
        fitted = sorted(key for key in vars(estimator) if key.endswith("_"))
        expected = {"exact": exact, "close": close, "attributes": fitted}
        lines.append(f"{json.dumps(name)}: {json.dumps(expected, default=int)}")
    Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _write_checkpoints():
    for name, params in CHECKPOINTED.items():
        records = []

        def interrupt(record, records=records):
            records.append(record)
            if len(records) > INTERRUPTED_AFTER:
                raise KeyboardInterrupt

        try:
            tagger = pslearn.SequenceTagger(**params, callback=interrupt)
            tagger.fit(WORDS, TAGS, checkpoint=f"checkpoint-{name}")
        except KeyboardInterrupt:
            continue
        raise AssertionError(f"{name} ended before it was interrupted")


def _write_answers():
    from pslearn._labelling.answers import Answer, AnswersFile, Question, Sentence

    file = AnswersFile("answers.jsonl")
    first, second = (Sentence(" ".join(words), tuple(words)) for words in WORDS[:2])
    for sentence, labels, action, at, label in [
        (first, ["B-PER", None, None], "label", 0, "PER"),
        (first, ["B-PER", "O", None], "label", 1, "O"),
        (second, [["B-LOC", "O"], None, None], "not", 0, "PER"),
        (second, [["B-LOC", "O"], None, None], "skip", 1, "O"),
        (first, ["B-PER", "O", "B-PER"], "label", 2, "PER"),
    ]:
        question = Question(at, at, at + 1, label, random=at == 1)
        file.add(sentence, labels, Answer(question, action, at, at + 1, label))
    file.undo()
    file.close()
    Path("answers.jsonl.lock").unlink(missing_ok=True)


def _write_spacy():
    import spacy
    from spacy.training import Example

    import pslearn.spacy  # noqa: F401

    nlp = spacy.blank("en")
    component = nlp.add_pipe("pslearn")
    doc = nlp.make_doc("Ada left Paris")
    nlp.initialize(lambda: [Example.from_dict(doc, {"entities": ["U-PER", "O", "U-LOC"]})])
    component.to_disk("spacy-component")
    Path("spacy-component.bytes").write_bytes(component.to_bytes())


def write():
    import tiny_models

    FOLDER.mkdir()
    os.chdir(FOLDER)
    Path("vectors.txt").write_text("ada 1 0\nparis 0 1\nrome 0.1 0.9\nis -1 0\n")
    tiny_models.write_bert(Path("bert"), dtype="float16")
    # The release would store the absolute paths of the two encoders.
    with mock.patch.object(encoders.Pretrained, "_pinned", lambda self: self):
        _write_estimators()
    _dump("loose", loose_objects())
    _dump("results", results())
    _dump("torch", torch_modules())
    for name, hash_size in (("corpus", None), ("corpus-hashed", 64)):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            tagger = pslearn.SequenceTagger(hash_size=hash_size)
            corpus = tagger.encode(zip(WORDS, TAGS, strict=True), Path(folder, name))
            corpus.folder = Path(folder, name).rename(name)
        _dump(name, corpus)
    _write_checkpoints()
    _write_answers()
    _write_spacy()


if __name__ == "__main__":
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        write()
