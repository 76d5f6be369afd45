"""The robustness suite of the benchmarks, on its generated sets."""

import numpy as np
import pytest

from benchmarks.robustness import cells, changes, fits
from benchmarks.robustness.cells import Cell
from benchmarks.robustness.changes import CHANGES
from benchmarks.robustness.labels import LABELS
from benchmarks.robustness.sets import SETS
from pslearn import annotation

# A set for each estimator but StructuredModel, which does not scale a structure's features.
SLICE = [
    *("generated-text", "generated-frames", "generated-rows", "rare-class"),
    *("generated-tags", "generated-grids", "generated-graphs"),
]


@pytest.mark.parametrize("name", SLICE)
def test_no_default_fit_is_far_under_its_plain_alternative(name):
    usual = [c for c in cells.usual_cells() if c.set == name and "max-time" not in c.change]
    leads = {(own.cell, own.note): own.lead for own in cells.measured(usual, seeds=[0])}
    assert leads and {k: lead for k, lead in leads.items() if lead < -cells.SINGLE_ALLOWED} == {}


def test_every_kind_of_label_and_every_change_is_among_the_usual_cells():
    usual = [cell for cell in cells.usual_cells() if not SETS[cell.set].held_out]
    assert {cell.labels for cell in usual} == LABELS.keys()
    assert {cell.change for cell in usual} == CHANGES.keys()
    assert set(cells.WATCHED) <= set(usual)


def test_labels_are_changed_in_the_stated_shares():
    source = SETS["generated-frames"]
    true = fits.drawn(source, source.load(), 0)
    missing, noisy = (LABELS[k].make(true, np.random.default_rng(0)) for k in ("missing", "noisy"))
    assert np.mean(fits.flat(missing.y) == fits.flat(true.y)) == pytest.approx(0.3, abs=0.03)
    assert np.mean(fits.flat(noisy.y) != fits.flat(true.y)) == pytest.approx(0.2, abs=0.03)
    assert noisy.params["annotation"] == annotation.Noisy(0.2)


@pytest.mark.parametrize("harm", [{"class_weight": {0: 1000}}, {"loss": "no such loss"}], ids=str)
def test_a_change_that_harms_or_fails_is_caught(harm, monkeypatch):
    monkeypatch.setitem(CHANGES, "harm", changes.Change("", changes.added(**harm)))
    (outcome,) = cells.measured([Cell("generated-rows", "true", "harm")], [0])
    assert not outcome.holds


def test_lengths_with_a_heavy_tail_do_not_cut_runs_up(data_dir, monkeypatch):
    monkeypatch.setenv("PSLEARN_DATA", str(data_dir))
    (outcome,) = cells.measured([Cell("occupancy", "stamps", "durations")], range(5))
    assert outcome.holds
