"""What each option of the default fit gains over the fit that lacks it."""

from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean
from unittest.mock import patch

from benchmarks.harness import Table, job

SCALES = 1, 4  # of the robustness suite's sizes; each is also the seed


@contextmanager
def without(choice, option):
    """Take one option out of the table of candidates."""
    from pslearn._training import fitting, selection

    methods, select = selection.methods, fitting.select

    def other_methods(*arguments):
        found = methods(*arguments)
        return [method for method in found if method.name != option] or found

    def other_labels(problem, options, *arguments):
        others = [own for own in options.relabellers if own.name != option]
        return select(problem, replace(options, relabellers=others), *arguments)

    changes = {
        "method": patch.object(selection, "methods", other_methods),
        "penalty": patch.object(selection, "_penalties", lambda _, first, __: {"": first}),
        "labels": patch.object(fitting, "select", other_labels),
    }
    with changes[choice]:
        yield


def chosen_options(model):
    for trial in getattr(model, "trials_", ()):
        choice, option = trial["choice"], trial["candidate"]
        if trial["chosen"] and choice in ("method", "labels"):
            yield choice, option
        elif trial["chosen"] and choice == "penalty" and option != "the default penalty":
            yield choice, "another penalty than the default"


def one_set(name, quick):
    import numpy as np

    from benchmarks.robustness.cells import usual_cells
    from benchmarks.robustness.fits import drawn
    from benchmarks.robustness.labels import LABELS
    from benchmarks.robustness.sets import SETS

    pool, gains = SETS[name].load(), []
    for labels in dict.fromkeys(cell.labels for cell in usual_cells() if cell.set == name):
        for scale in SCALES[: 1 if quick else None]:
            true = drawn(SETS[name], pool, scale, scale)
            fit = LABELS[labels].make(true, np.random.default_rng(scale))
            points = fit.points
            for choice, option in chosen_options(fit.model):
                with without(choice, option):
                    gains.append([choice, option, points - replace(fit).points])
    return {"gains": gains}


@job("The default fit", "What each option gains")
def ablation(bench):
    """Each development set of the robustness suite is fitted on its kinds of label, at the suite's
    size and at four times that. Each option that the trials chose is then taken out of the table,
    and the fit is repeated, so that the trials choose among the rest. The gain is in the suite's
    points, on true labels that no fit saw."""
    from benchmarks.robustness.cells import is_present
    from benchmarks.robustness.sets import SETS

    names = [
        name
        for name, source in SETS.items()
        if is_present(name)
        and not source.held_out
        and source.kind != "strokes"
        and "beam" not in source.traits
    ]
    gains = defaultdict(list)
    for name in names[-3:-2] if bench.quick else names:
        for choice, option, gain in bench.run(one_set, name=name, quick=bench.quick)["gains"]:
            gains[choice, option].append(gain)
    yield Table(
        ["Choice", "Option", "Fits that chose it", "Mean gain", "Least", "Most"],
        [[*key, len(own), fmean(own), min(own), max(own)] for key, own in sorted(gains.items())],
    )
