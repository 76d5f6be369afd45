"""The default fit beside its plain alternatives, over many data sets and kinds of label."""

from statistics import fmean

from benchmarks.harness import Row, Table, job

N_SEEDS, N_WORST = 5, 15


def one_set(name, quick):
    from benchmarks.robustness.cells import measured, usual_cells

    cells = [cell for cell in usual_cells() if cell.set == name]
    found = measured(cells[:3], [0], 0.5) if quick else measured(cells, range(N_SEEDS))
    return {"outcomes": [list(outcome) for outcome in found]}


def report(bench, held_out):
    from benchmarks.robustness import cells
    from benchmarks.robustness.sets import SETS

    names = [name for name in SETS if SETS[name].held_out == held_out and cells.is_present(name)]
    outcomes = [
        cells.Outcome(cells.Cell(*cell), *rest)
        for name in (names[-3:-1] if bench.quick else names)
        for cell, *rest in bench.run(one_set, name=name, quick=bench.quick)["outcomes"]
    ]
    leads = [lead for outcome in outcomes for lead in outcome.leads]
    share = 100 * fmean(outcome.lead >= -cells.MEAN_ALLOWED for outcome in outcomes)
    name = f"Cells whose mean is at most {cells.MEAN_ALLOWED} point under the alternative"
    yield Row(name, share, unit="%", note=f"of {len(outcomes)}")
    name = f"Single fits over {cells.SINGLE_ALLOWED} points under it"
    n_far = sum(lead < -cells.SINGLE_ALLOWED for lead in leads)
    yield Row(name, n_far, note=f"of {len(leads)}")
    yield Table(
        ["The worst cells", "Labels", "Change", "Default", "Alternative", "Lead, worst seed"],
        [
            [*outcome.cell, fmean(outcome.ours), fmean(outcome.plain), min(outcome.leads)]
            for outcome in sorted(outcomes, key=lambda outcome: outcome.lead)[:N_WORST]
        ],
    )


@job("The default fit", "The robustness suite")
def robustness(bench):
    """A cell is a data set, a kind of label and a change. It sets a default fit beside its plain
    alternative: the same fit before a change that should not matter, such as repeated examples;
    the fit without an addition, such as a name list or more true labels; or a constant, the rules'
    vote or logistic regression. A warning excuses nothing, and an error scores zero, unless it
    refuses true labels that were placed by their class, or badly scaled features for
    `StructuredModel`. The sets take turns with the labels and
    the changes, and `python -m benchmarks.robustness` runs any other pairing.

    Five seeds each draw the examples (about 3,000 words, 2,000 frames, 400 rows or 2,500 pixels),
    the weak labels and `random_state`. The score is span F1 for tagged spans, Dice for strokes
    and accuracy otherwise, on true labels from another part of the training split. Two changes
    have other points: `score` is how far `score` falls for shuffled features, beside a quarter of
    the true fall; `max-time` is the time allowed, as a percentage of that taken."""
    yield from report(bench, held_out=False)


@job("The default fit", "The robustness suite on held-out sets", data=["letter", "anystyle"])
def robustness_held_out(bench):
    """The same, on a third of the real data sets, on which no default was chosen."""
    yield from report(bench, held_out=True)
