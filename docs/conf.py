"""The docs site: ``python -m sphinx docs build/site``, with the ``docs`` extra."""

from importlib.util import find_spec

import pslearn

project = "pslearn"
release = pslearn.__version__
html_theme = "furo"
html_title = f"pslearn {release}"
html_show_copyright = False

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
default_role = "code"

_ROUTED = ["fit", "partial_fit", "predict", "predict_proba", "score", "decision_function"]
autodoc_default_options = {
    "members": True,
    # What comes from these bases is not repeated on each subclass.
    "inherited-members": "BaseEstimator,_MetadataRequester,Channel,Module,tuple,BaseException",
    "exclude-members": ",".join(["extra_repr", *(f"set_{name}_request" for name in _ROUTED)]),
}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
autodoc_mock_imports = [
    name for name in ("torch", "spacy", "distributed", "matplotlib") if find_spec(name) is None
]
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
