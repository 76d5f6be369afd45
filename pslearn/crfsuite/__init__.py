"""A stand-in for ``sklearn_crfsuite.CRF``, which needs neither that package nor CRFsuite."""

from pslearn._storage import publish
from pslearn.crfsuite._crf import CRF

__all__ = ["CRF"]
publish(__name__, __all__)
