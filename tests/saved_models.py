"""One small fitted model of each kind, for the tests of model files.

``python tests/saved_models.py`` stores those that tests/model_files lacks for the present format
version, each with its predictions. A stored file is never written again: it is what users have.
"""

import json
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

import pslearn
from pslearn import annotation, structures
from pslearn._storage import MODEL_VERSION

FOLDER = Path(__file__).parent / "model_files"

WORDS = [["Ada", "left", "Paris"], ["Rome", "is", "far"], ["ask", "Ada"], ["see", "Rome"]]
TAGS = [["B-PER", "O", {"B-LOC", "B-PER"}], ["B-LOC", None, "O"], ["O", "B-PER"], ["O", "B-LOC"]]
CLASSES = np.arange(24) % 3
# Made without a generator, so that the stored predictions do not depend on NumPy's version.
ROWS = np.eye(3)[CLASSES] + 0.2 * np.sin(np.arange(72.0)).reshape(24, 3)
CHAINS, CHAIN_LABELS = list(ROWS.reshape(4, 6, 3)), CLASSES.reshape(4, 6).tolist()
IMAGES, MASKS = list(ROWS.reshape(2, 3, 4, 3)), list(CLASSES.reshape(2, 3, 4))
PATH = [(i, i + 1) for i in range(5)]


def examples():
    """name: (estimator, X, y)"""
    tagger, grid, graph = pslearn.SequenceTagger, pslearn.GridSegmenter, pslearn.GraphLabeler
    votes = [
        [{"ann": tag, 7: "O"} if isinstance(tag, str) else None for tag in row] for row in TAGS
    ]
    named = [[{"w": word, "n": len(word), "v": np.ones(2)} for word in row] for row in WORDS]
    indicators = np.where(np.arange(72).reshape(24, 3) % 5, np.eye(3)[CLASSES], np.nan)
    return {
        "tagger-words": (tagger(), WORDS, TAGS),
        "tagger-crowd": (tagger(annotation=annotation.Crowd(), hash_size=64), WORDS, votes),
        "tagger-dicts": (tagger("likelihood", reject_cost=0.3, reject_label="?"), named, TAGS),
        "tagger-templates": (
            tagger(templates=["columns: word size", "word[-1..0]", "size[0]"], missing_label="_"),
            [[(word, str(len(word))) for word in row] for row in WORDS],
            TAGS,
        ),
        "tagger-arrays": (tagger(annotation=annotation.Noisy(0.1)), CHAINS, CHAIN_LABELS),
        "grid-cut": (grid(), IMAGES, [mask > 0 for mask in MASKS]),
        "grid-expansion": (grid(neighbours=8), IMAGES, [mask.astype(np.uint8) for mask in MASKS]),
        "grid-directional": (grid(pairwise="directional"), IMAGES, MASKS),
        "graph-forest": (graph(), [(x, PATH) for x in CHAINS], CHAIN_LABELS),
        "graph-loopy": (
            graph(),
            [(x, [*PATH, (5, 0)], x[:, :1]) for x in CHAINS],
            CHAIN_LABELS,
        ),
        "structured": (pslearn.StructuredModel(structures.Chain(3, 3)), CHAINS, CHAIN_LABELS),
        "weak-label": (
            pslearn.WeakLabelClassifier(class_weight={0: 2.0}),
            sparse.csr_array(ROWS),
            [{0, 1}, annotation.Not(0), *CLASSES[2:].tolist()],
        ),
        "multi-label": (pslearn.MultiLabelClassifier(), ROWS, indicators),
    }


def fitted(name):
    estimator, X, y = examples()[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator.set_params(alpha=0.01).fit(X, y), X, y


def outputs(model, X):
    """Predictions as lists, and probabilities as one flat list."""
    probabilities = getattr(model, "predict_marginals", None) or model.predict_proba
    labels = [np.asarray(each, object).tolist() for each in model.predict(X)]
    return labels, np.concatenate([np.ravel(each) for each in probabilities(X)]).tolist()


if __name__ == "__main__":
    for name in examples():
        path = FOLDER / f"{name}.v{MODEL_VERSION}.psl"
        if not path.exists():
            model, X, _ = fitted(name)
            model.save(path)
            labels, probabilities = outputs(model, X)
            expected = {"labels": labels, "probabilities": [round(p, 5) for p in probabilities]}
            path.with_suffix(".json").write_text(json.dumps(expected, default=int) + "\n")
