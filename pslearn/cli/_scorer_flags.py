"""The flags of `train` that choose what gives the scores."""

import os
from argparse import Namespace
from importlib import import_module
from typing import Any

from pslearn import encoders
from pslearn._common import require

ESTIMATORS = {
    "forest": "RandomForestClassifier",
    "extra-trees": "ExtraTreesClassifier",
    "boosting": "HistGradientBoostingClassifier",
}


def scorer_of(arguments: Namespace) -> dict[str, Any]:
    """The parameters ``hidden`` and ``estimator``, where they are given."""
    hidden = None if arguments.hidden == "none" else arguments.hidden
    if arguments.prune and (hidden or arguments.estimator):
        raise ValueError("--prune is for linear scores, and not for --hidden or --estimator")
    if arguments.intervals and not (arguments.hidden or arguments.estimator or arguments.prune):
        hidden = "auto"
    given = {} if hidden is None else {"hidden": hidden}
    if arguments.estimator is not None:
        require("skops.io", "skops")  # now, and not when the trained model is to be saved
        given["estimator"] = getattr(
            import_module("sklearn.ensemble"), ESTIMATORS[arguments.estimator]
        )()
    return given


def encoder_of(arguments: Namespace) -> Any:
    """A text file holds word vectors. A model is run whole, unless "vectors:" comes before it."""
    source = arguments.encoder
    if source is not None and not (os.path.isfile(source) or source.startswith("vectors:")):
        return encoders.Transformer(
            source,
            device=arguments.device,
            cache=arguments.encoder_cache,
            progress=False if arguments.quiet else None,
        )
    if arguments.device or arguments.encoder_cache:
        raise ValueError(
            "--device and --encoder-cache are for a transformer; give one to --encoder"
        )
    return None if source is None else encoders.WordVectors(source.removeprefix("vectors:"))
