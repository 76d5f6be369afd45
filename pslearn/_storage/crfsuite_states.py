"""A CRFsuite model in the terms of our own model files, whose checks then apply to it."""

from typing import Any

import numpy as np

from pslearn._storage.crfsuite_file import CRFsuiteModel
from pslearn._storage.parts import build

_END_OF_NAME = b"\xfe"


def unscaled_encoder(names: list[str]) -> Any:
    """An encoder of exactly these named features, which takes their values as they are."""
    joined = b"".join(name.encode(errors="surrogatepass") + _END_OF_NAME for name in names)
    features: dict[str, Any] = {
        "templates": None,
        "names": np.frombuffer(joined, np.uint8),
        "scaling": {"columns": np.empty(0, np.int64), "scale": np.empty(0), "shift": np.empty(0)},
        "embeddings": [],
        "kept": None,
    }
    settings = {"templates": None, "min_count": 1, "hash_size": None}
    return build("sequence features", settings | {"kind": "features", "features": features})


def tagger_state(crf: CRFsuiteModel, encoder: Any = None) -> dict[str, Any]:
    """The fields of a `ModelFile`. An ``encoder`` must have the model's attributes as columns."""
    empty = {"missing": None, "annotation": None, "fitted_annotation": None, "closed": False}
    codebook = build("labels", empty | {"classes": {}, "labels": []})
    codebook.encode(crf.labels)
    classes, k = codebook.classes, len(crf.labels)
    rank = {label: i for i, label in enumerate(crf.labels)}
    ranks = np.array([rank[label] for label in classes.tolist()], np.int64)

    # The rows are the transitions, then the start, the end and the bias, then the attributes.
    weights = np.zeros((k + 3 + len(crf.attributes), k), np.float32)
    weights[:k], weights[k + 3 :] = crf.transitions[np.ix_(ranks, ranks)], crf.states[:, ranks]
    chain = build("ranked chain", {"n_states": k, "order": np.argsort(ranks).tolist()})
    cost = 1 - np.eye(k)
    model = {
        "encoder": encoder or unscaled_encoder(crf.attributes),
        "codebook": codebook,
        "predictor": build("predictor", {"structure": chain, "n_features": len(crf.attributes)}),
        "weights": weights,
        "decisions": classes,
        "task_cost": cost,
        "score_cost": cost,
        "rule": "argmax",
        "temperature": 1.0,
        "counts": np.zeros(codebook.n_codes, np.int64),
        "extras": {"scheme": None, "neighbours": np.zeros((k + 2, k), np.int64)},
    }
    # The file says nothing of how it was trained.
    training = {"history_": [], "stage_": "CRFsuite", "converged_": False, "n_iter_": 0}
    scales = {"alpha_": 0.0, "cost_scale_": 1.0, "temperature_": 1.0}
    labels = {"classes_": classes, "annotation_": None, "scheme_": None}
    return {
        "estimator": "SequenceTagger",
        "parameters": {"loss": "likelihood", "scheme": None},
        "fitted": {"_model": build("model", model)} | training | scales | labels,
        "notes": {},
        "written_by": "CRFsuite",
    }
