"""The tagger as the spaCy component ``"pslearn"``. Needs the ``spacy`` extra.

spaCy imports this through an entry point whenever it makes a pipeline, so it loads nothing heavy.
"""

from pslearn._common import require as _require

_require("spacy", "spacy")

from pslearn._storage import publish  # noqa: E402
from pslearn.spacy._component import TaggerComponent, make_component  # noqa: E402
from pslearn.spacy._doc_labels import training_data  # noqa: E402

__all__ = ["TaggerComponent", "training_data"]
publish(__name__, __all__)
