"""Token classification from partial labels, under ``Trainer``. Needs the ``trainer`` extra."""

from pslearn._common import require as _require

_require("torch", "trainer")
if int((_version := _require("transformers", "trainer").__version__).split(".")[0]) < 5:
    raise ImportError(
        f"pslearn.transformers needs Transformers 5 or later, and this is {_version}. Run: "
        'pip install "transformers>=5"'
    )

from pslearn._storage import publish  # noqa: E402
from pslearn.transformers._aligning import ChainCollator, tokenize_and_align  # noqa: E402
from pslearn.transformers._chain_model import AutoChainForTokenClassification  # noqa: E402

__all__ = ["AutoChainForTokenClassification", "ChainCollator", "tokenize_and_align"]
publish(__name__, __all__)
