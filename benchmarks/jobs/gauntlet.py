"""The default fit on many data sets, beside a patient reference and logistic regression."""

import os
from statistics import fmean

from benchmarks import data
from benchmarks.gauntlet_cells import cells, measured
from benchmarks.gauntlet_sets import SOURCES
from benchmarks.harness import Row, Table, at_least, at_most, job

N_SEEDS, N_WORST = 5, 12
NEAR, FAR = 1, 5  # points under the reference
LABELS = ("clean", "missing", "wrong")


def one_set(name, quick):
    task = SOURCES[name].load()
    chosen = cells(task)[3:4] if quick else cells(task)
    return {"cells": [measured(task, cell, 1 if quick else N_SEEDS) for cell in chosen]}


def lead(cell, rival="reference"):
    return fmean(cell["default"]) - fmean(cell[rival])


def leads_by_seed(cell):
    rivals = cell["reference"] * (len(cell["default"]) // len(cell["reference"]))
    return [ours - rival for ours, rival in zip(cell["default"], rivals, strict=True)]


def n_silent_failures(cell):
    pairs = zip(leads_by_seed(cell), cell["warned"], strict=True)
    return sum(ahead < -FAR and not warned for ahead, warned in pairs)


def share_near(found):
    return 100 * fmean(lead(cell) >= -NEAR for cell in found)


def worst_cells(by_set):
    named = [(name, cell) for name, own in by_set.items() for cell in own]
    rows = []
    for name, cell in sorted(named, key=lambda pair: lead(pair[1]))[:N_WORST]:
        size, labels, change = cell["cell"]
        scores = [fmean(cell[key]) for key in ("default", "reference", "logistic")]
        described = ", ".join(filter(None, [name, f"{size or 'most'} examples", labels, change]))
        rows.append([described, *scores, min(leads_by_seed(cell)), sum(cell["warned"])])
    columns = [
        "Default",
        "Reference",
        "Logistic regression",
        "Lead, worst seed",
        "Fits that warned",
    ]
    return Table(["The worst cells", *columns], rows)


def each_set(by_set):
    rows = []
    for name, own in by_set.items():
        leads = [[lead(cell, rival) for cell in own] for rival in ("reference", "logistic")]
        ramps = {cell["cell"][1]: cell for cell in own if cell["ramp"]}
        rows.append(
            [
                name + " (held out)" * SOURCES[name].held_out,
                *(f"{fmean(values):+.1f} ({min(values):+.1f})" for values in leads),
                *(ramp_text(ramps[labels]) if labels in ramps else "" for labels in LABELS),
            ]
        )
    columns = ["Lead on the reference (worst cell)", "On logistic regression (worst cell)"]
    return Table(["Data", *columns, *(f"Ramp, {labels} labels" for labels in LABELS)], rows)


def ramp_text(cell):
    return f"{fmean(cell['gain']):+.1f} ({sum(cell['ramp'])} of {len(cell['ramp'])})"


@job("The default fit", "The gauntlet")
def gauntlet(bench):
    """A cell is a data set at one size and with one kind of label: clean, 70% missing, or 20%
    wrong without the model being told. At the middle size there are also cells with skewed
    classes, with each feature multiplied by up to a thousand or divided by it, and with all
    sequences joined into one. The sizes are tens of examples (3 images), hundreds (12 images),
    and all up to 20,000 parts. Each cell has five seeds, which draw the examples too; in the
    largest size they share one draw. The score is span F1 for tagged spans and accuracy otherwise,
    on a held-back part of the training split. Images are shrunk or cropped, and of a multi-label
    set's labels the 20 commonest are kept.

    The reference is the likelihood by L-BFGS, or on grids the hinge by BMRM. It has an advantage
    that no user has: its `alpha` is the best on the scored examples themselves, found on the first
    seed in steps of four. Logistic regression is scikit-learn's on each labelled part alone, with
    standardised features, or for words with the 25 features that CRFsuite gets elsewhere on this
    page. Sets marked "held out" were first run after the defaults had been chosen.

    The last three columns show what the ramp gains at the middle size over the loss that it starts
    from (the likelihood, or on grids the additive loss), and in how many fits it was kept. In the
    other fits the trials preferred the start."""
    names = [
        name
        for name, source in SOURCES.items()
        if source.folder is None
        or (not bench.quick and "PSLEARN_DATA" in os.environ and data.path(source.folder).exists())
    ]
    by_set = {name: bench.run(one_set, name=name, quick=bench.quick)["cells"] for name in names}
    found = [cell for own in by_set.values() for cell in own]
    note = f"{len(found)} cells of {len(names)} sets"
    name = "Cells within a point of the reference, or above it"
    yield Row(name, share_near(found), unit="%", target=at_least(95), note=note)
    if held := [cell for name in names if SOURCES[name].held_out for cell in by_set[name]]:
        yield Row("The same, held-out sets", share_near(held), unit="%", note=f"{len(held)} cells")
    silent = [cell for cell in found if lead(cell) < -FAR and not all(cell["warned"])]
    yield Row("Cells 5 points under it with no warning", len(silent), target=at_most(0))
    note = f"of {sum(len(cell['default']) for cell in found)}"
    yield Row("Single fits of that kind", sum(map(n_silent_failures, found)), note=note)
    yield Row("Mean lead on the reference", fmean(map(lead, found)))
    yield Row("Mean lead on logistic regression", fmean(lead(cell, "logistic") for cell in found))
    yield worst_cells(by_set)
    yield each_set(by_set)
