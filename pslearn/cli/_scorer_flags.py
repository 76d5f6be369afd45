"""The flags of `train` that choose what gives the scores."""

import os
from argparse import Namespace
from typing import Any

from pslearn import encoders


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
