"""The default fit on many data sets, beside a patient reference and logistic regression."""

import os
from statistics import fmean

from benchmarks import data
from benchmarks.gauntlet_cells import LABELS, cells, defaults, rivals
from benchmarks.gauntlet_sets import SOURCES
from benchmarks.harness import Row, Table, at_least, at_most, job

N_SEEDS, N_WORST = 5, 12
NEAR, FAR = 1, 5  # points under the reference


def one_set(name, method, quick):
    task, measure = SOURCES[name].load(), {"defaults": defaults, "rivals": rivals}[method]
    chosen = cells(task, list(SOURCES).index(name))
    chosen = chosen[-2:-1] if quick else chosen
    return {"cells": [measure(task, cell, 1 if quick else N_SEEDS) for cell in chosen]}


def measured(bench, name):
    ours = bench.run(one_set, name=name, method="defaults", quick=bench.quick)
    theirs = bench.run(one_set, name=name, method="rivals", quick=bench.quick, needs="sklearn")
    return [one | other for one, other in zip(ours["cells"], theirs["cells"], strict=True)]


def lead(cell):
    return fmean(leads_by_seed(cell))


def lead_on_logistic(cell):
    return cell["default"][0] - cell["logistic"]


def leads_by_seed(cell):
    return [ours - rival for ours, rival in zip(cell["default"], cell["reference"], strict=True)]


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
        scores = [fmean(cell["default"]), fmean(cell["reference"]), cell["logistic"]]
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
        leads = [list(map(lead, own)), list(map(lead_on_logistic, own))]
        ramps = {cell["cell"][1]: cell for cell in own if cell["kept"]}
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
    return f"{fmean(cell['gain']):+.1f} ({sum(cell['kept'])} of {len(cell['kept'])})"


@job("The default fit", "The gauntlet")
def gauntlet(bench):
    """A cell is a data set at one size and with one kind of label: clean, 70% missing, or 20%
    wrong without the model being told. Every set has all three at the middle size (about 100
    sequences, 400 rows or 12 images), one of them at the small size (a quarter of that or less),
    and clean labels on all its examples up to 12,000 parts. One more cell has skewed classes, or
    each feature multiplied or divided by up to a thousand, or all sequences joined into one. Each
    cell has five seeds, which draw the examples too, except in the largest size. The score is span
    F1 for tagged spans and accuracy otherwise, on a held-back part of the training split. Images
    are shrunk or cropped, and of a multi-label set's labels the 20 commonest are kept.

    The reference is the likelihood by L-BFGS, or on grids the hinge by BMRM. It has an advantage
    that no user has: its `alpha` is the best on the scored examples themselves, found on the first
    seed in steps of four. Logistic regression is scikit-learn's on each labelled part alone, for
    the first seed, with standardised features, or for words with the 25 features that CRFsuite gets
    elsewhere on this page. Sets marked "held out" were first run after the defaults were chosen.

    The last three columns show what the ramp gains at the middle size over the loss that it starts
    from (the likelihood, or on grids the additive loss), and in how many fits it was kept. In the
    other fits the trials preferred the start, and the gain counts as zero.

    Both targets are missed. In most of the worst cells the examples are too few for the trials
    to find the `alpha` that the reference is given. Motion is scored on other people, who need a
    stronger penalty than held-back pieces of the training people's recordings show. The skewed
    cells are scored on classes in other shares than in training. The laptop set guided the
    warning that its cell draws, so it is not held out for that."""
    names = [
        name
        for name, source in SOURCES.items()
        if source.folder is None
        or (not bench.quick and "PSLEARN_DATA" in os.environ and data.path(source.folder).exists())
    ]
    by_set = {name: measured(bench, name) for name in names}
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
    yield Row("Mean lead on logistic regression", fmean(map(lead_on_logistic, found)))
    yield worst_cells(by_set)
    yield each_set(by_set)
