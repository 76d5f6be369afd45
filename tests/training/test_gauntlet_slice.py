"""A few cells of the benchmarks' gauntlet, on its generated sets."""

import numpy as np
import pytest

from benchmarks.gauntlet_cells import Cell, defaults, drawn, rivals
from benchmarks.gauntlet_sets import SOURCES


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("generated rows", Cell(300, "clean", "rescaled")),
        ("generated rows", Cell(300, "wrong", "skewed")),
        ("generated frames", Cell(60, "missing", "joined")),
    ],
    ids=str,
)
def test_the_default_keeps_up_with_the_reference(name, cell):
    task = SOURCES[name].load()
    ours, theirs = defaults(task, cell, 2), rivals(task, cell, 2)
    assert np.mean(ours["default"]) > np.mean(theirs["reference"]) - 2.5


def test_a_cell_changes_the_labels_as_it_says():
    task = SOURCES["generated frames"].load()
    clean, missing, wrong = (
        np.array(drawn(task, Cell(300, labels), 0).y) for labels in ("clean", "missing", "wrong")
    )
    assert np.mean(missing == clean) == pytest.approx(0.3, abs=0.03)
    assert np.mean(wrong != clean) == pytest.approx(0.2, abs=0.03)
