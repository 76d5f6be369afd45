"""What version 0.1.0 wrote into the folder `stored`, and from which data.

Running this file under that version made the folder. It is never made again: it is what users have.
"""

import json
import pickle
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import saved_models
from release import own_code
from saved_models import CHAIN_LABELS, CHAINS, CLASSES, IMAGES, MASKS, PATH, ROWS, TAGS, WORDS

import pslearn
from pslearn import annotation, structures

FOLDER = Path(__file__).with_name("stored")
SURE = [["B-PER", "O", "B-LOC"], ["B-LOC", "O", "O"], ["O", "B-PER"], ["O", "B-LOC"]]
STREAMED = ("tagger-stream", "weak-label-stream")
CHECKPOINTED = {"loss": "likelihood", "alpha": 0.1, "solver": "sgd", "max_iter": 3}


def examples():
    """name: (estimator, X, y)"""
    tagger, structured = pslearn.SequenceTagger, pslearn.StructuredModel
    sources = annotation.Sources({"lists": annotation.Unmarked(0.5), "gold": None})
    graphs, signal = [(x, PATH) for x in CHAINS], [x[:, 0] for x in CHAINS]
    high = [(x > 0.5).astype(int).tolist() for x in signal]
    names = [[[word, f"n={len(word)}"] for word in row] for row in WORDS]
    generator = np.random.default_rng(1)
    return saved_models.examples() | {
        "tagger-unmarked": (tagger(annotation=annotation.Unmarked(0.6)), names, SURE),
        "tagger-sources": (
            tagger(annotation=sources, min_count=2),
            WORDS,
            SURE[:2] + sources.wrap("lists", SURE[2:]),
        ),
        "tagger-stream": (tagger(), WORDS, TAGS),
        "tagger-code": (tagger(callback=own_code.never_stop, random_state=generator), WORDS, TAGS),
        "tagger-subclass": (own_code.OwnTagger(note="kept"), WORDS, TAGS),
        "tagger-own-channel": (tagger(annotation=own_code.OwnNoise(0.1)), WORDS, SURE),
        "weak-label-stream": (pslearn.WeakLabelClassifier(), ROWS, np.array([*"abc"])[CLASSES]),
        "weak-label-square": (
            pslearn.WeakLabelClassifier(surrogate="square", loss="additive"),
            ROWS,
            CLASSES,
        ),
        "multi-label-unmarked": (
            pslearn.MultiLabelClassifier(annotation=annotation.Unmarked(0.8)),
            ROWS,
            np.eye(3, dtype=int)[CLASSES],
        ),
        "structured-additive": (
            structured(structures.Independent(3, 3), "additive"),
            CHAINS,
            CHAIN_LABELS,
        ),
        "structured-tree": (
            structured(structures.Tree(3, 3), "likelihood", reject_cost=0.3),
            graphs,
            CHAIN_LABELS,
        ),
        "structured-graph": (structured(structures.Graph(3, 3)), graphs, CHAIN_LABELS),
        "structured-grid": (
            structured(structures.Grid(3, 3)),
            IMAGES,
            [mask.ravel().tolist() for mask in MASKS],
        ),
        "structured-own": (structured(own_code.Threshold(2.0), "additive"), signal, high),
        "structured-own-cost": (structured(own_code.CostlyThreshold(), "additive"), signal, high),
    }


def loose_objects():
    """What a user may pickle beside fitted estimators."""
    return [
        pslearn.SequenceTagger("hinge", annotation=annotation.Noisy(0.2), hash_size=32),
        pslearn.StructuredModel(structures.Chain(2, 1), alpha=0.5),
        annotation.Not({"a", "b"}),
        annotation.Complementary(),
        annotation.Crowd(smoothing=2.0),
        annotation.Independent(0.1),
        annotation.MissingAtRandom(0.5),
        annotation.MixingMatrix([[0.9, 0.2], [0.1, 0.8]], classes=["a", "b"]),
        annotation.Noisy(0.3),
        annotation.QuasiIndependent(),
        annotation.Sources({"a": annotation.Specialist(["PER"]), "b": None}),
        annotation.Superclasses({"animal": ["cat", "dog"]}),
        annotation.Unmarked(0.5),
        structures.Independent(2, 3),
        structures.Chain(2, 3),
        structures.Tree(2, 3, 1),
        structures.Graph(2, 3, directed=False),
        structures.Grid(2, 3, neighbours=8),
    ]


def results():
    """What functions of the release return, and a user may have pickled."""
    from pslearn import metrics, solvers

    class Distance:
        n_weights = 2

        def value_and_grad(self, w):
            return np.abs(w - 1).sum(), np.sign(w - 1)

    monitor, matrix = solvers.Monitor(), annotation.Noisy(0.3).mixing_matrix(3)
    return {
        "result": solvers.bmrm(Distance(), alpha=0.1, monitor=monitor),
        "monitor": monitor,
        "calibration": annotation.calibration(matrix, np.eye(3)),
        "report": metrics.span_report(SURE, SURE),
        "scorer": metrics.scorer("span_f1"),
        "crowd": annotation.Crowd().fit([{"ann": "a", "bo": "a"}, {"ann": "b", "bo": "b"}]),
    }


def torch_modules():
    """Each has seen one batch."""
    import torch

    from pslearn.torch import ChainLoss, GridLoss

    chain, grid = ChainLoss(3, loss="ramp", schedule=30), GridLoss(2)
    chain(torch.zeros(1, 2, 3), torch.tensor([[0, 1]]))
    grid(torch.zeros(1, 2, 3, 3), torch.zeros(1, 3, 3, dtype=torch.long))
    return [chain, grid]


def write():
    FOLDER.mkdir()
    expected = {}
    for name, (estimator, X, y) in examples().items():
        estimator.set_params(alpha=0.01)
        if name in STREAMED:
            estimator.partial_fit(X, y).partial_fit(X, y)
        else:
            estimator.set_params(**{"max_iter": 6} if hasattr(estimator, "structure") else {})
            estimator.fit(X, y)
        estimator.remark = {"set by": "the user"}
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(estimator, protocol=4))
        if name in ("tagger-sources", "structured-own", "structured-own-cost", "structured-tree"):
            estimator.save(FOLDER / f"{name}.psl")
        labels, chances = saved_models.outputs(estimator, X)
        expected[name] = {
            "labels": labels,
            "probabilities": np.round(chances, 5).tolist(),
            "attributes": sorted(key for key in vars(estimator) if not key.startswith("_")),
            "coef": float(np.abs(estimator.coef_).sum()),
            "score": estimator.score(X, y),
        }
    lines = [f"{json.dumps(k)}: {json.dumps(v, default=int)}" for k, v in expected.items()]
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (FOLDER / "loose.pickle").write_bytes(pickle.dumps(loose_objects(), protocol=4))
    (FOLDER / "results.pickle").write_bytes(pickle.dumps(results(), protocol=4))
    (FOLDER / "torch.pickle").write_bytes(pickle.dumps(torch_modules(), protocol=4))
    with tempfile.TemporaryDirectory() as folder:
        corpus = pslearn.SequenceTagger().encode(zip(WORDS, TAGS, strict=True), folder)
        shutil.copytree(folder, FOLDER / "corpus")
    corpus.folder = Path("corpus")
    (FOLDER / "corpus.pickle").write_bytes(pickle.dumps(corpus, protocol=4))
    pslearn.SequenceTagger(**CHECKPOINTED).fit(WORDS, SURE, checkpoint=FOLDER / "checkpoint")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        write()
