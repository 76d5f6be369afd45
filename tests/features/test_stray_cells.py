"""A stray cell never turns a column of numbers into categories."""

import numpy as np
import pytest

from pslearn import WeakLabelClassifier

pd = pytest.importorskip("pandas")
NUMBERS = np.random.default_rng(0).normal(size=100)


def frame(cell, as_text=False):
    cells = [*NUMBERS[:7], cell, *NUMBERS[8:]]
    return pd.DataFrame({"x": list(map(str, cells)) if as_text else cells})


@pytest.mark.parametrize("cell", ["?", " ?", "n/a", "NA", "-", "", "null"])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_spelling_of_unknown_is_nan(cell, as_text):
    model, clean = (
        WeakLabelClassifier(alpha=0.01).fit(X, NUMBERS > 0)
        for X in (frame(cell, as_text), frame(np.nan))
    )
    expected = clean.predict_proba(frame(np.nan))
    np.testing.assert_array_equal(model.predict_proba(frame(np.nan)), expected)
    np.testing.assert_array_equal(clean.predict_proba(frame(cell, as_text)), expected)


@pytest.mark.parametrize("cell", ["<0.1", "1,5", "12 kg"])
def test_any_other_text_is_refused_by_its_place(cell):
    with pytest.raises(ValueError, match=f"row 7, the column 'x' holds '{cell}'.*category"):
        WeakLabelClassifier().fit(frame(cell), NUMBERS > 0)
    WeakLabelClassifier(alpha=1).fit(frame(cell, True).astype("category"), NUMBERS > 0)


def test_a_column_with_decimal_commas_is_refused():
    X = pd.DataFrame({"x": [f"{number:.3f}".replace(".", ",") for number in NUMBERS]})
    with pytest.raises(ValueError, match="row 0, the column 'x'"):
        WeakLabelClassifier().fit(X, NUMBERS > 0)


def test_a_few_numbers_beside_text_are_categories():
    X = pd.DataFrame({"doors": ["2", "4", "5more"] * 10})
    assert WeakLabelClassifier().fit(X, X["doors"] == "4").score(X, X["doors"] == "4") == 1
