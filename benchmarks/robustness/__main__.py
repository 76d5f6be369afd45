"""Run cells of the robustness suite, and print the worst.

With neither --labels nor --changes, each set runs its usual cells. With either, or with --every,
it runs all that fit. Names may hold *.
"""

import argparse
import os
import sys
from fnmatch import fnmatch
from statistics import fmean

from benchmarks.robustness.cells import Outcome, every_cell, is_present, measured, usual_cells
from benchmarks.robustness.changes import CHANGES
from benchmarks.robustness.labels import LABELS
from benchmarks.robustness.sets import SETS

TABLES = {"sets": SETS, "labels": LABELS, "changes": CHANGES}


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.robustness", description=__doc__)
    add = parser.add_argument
    add("--data", metavar="DIR", help="the data sets; without it, the generated ones run")
    for name, table in TABLES.items():
        add(f"--{name}", nargs="+", metavar="NAME", help=", ".join(table))
    add("--every", action="store_true", help="all the cells of the chosen sets")
    add("--held-out", action="store_true", help="run the held-out sets, and no others")
    add("--seeds", nargs="+", type=int, default=range(5), metavar="N", help="default: 0 to 4")
    add("--scale", type=float, default=1.0, metavar="X", help="times the usual training size")
    add("--worst", type=int, default=25, metavar="N", help="how many to print at the end")
    add("--list", action="store_true", help="name the cells and run none")
    add("-v", "--verbose", action="store_true", help="print each cell as it ends")
    return parser


def line(outcome: Outcome) -> str:
    return (
        f"{' '.join(outcome.cell):50}{fmean(outcome.ours):7.1f}{fmean(outcome.plain):7.1f}"
        f"{outcome.lead:+7.1f}{min(outcome.leads):+7.1f}{outcome.seconds:7.1f}  "
        f"{'' if outcome.holds else '* '}{outcome.note[:110]}"
    ).rstrip()


def main(argv: list[str] | None = None) -> int:
    options = parser().parse_args(argv)
    if options.data:
        os.environ["PSLEARN_DATA"] = options.data
    cells = every_cell() if options.every or options.labels or options.changes else usual_cells()
    for place, (name, table) in enumerate(TABLES.items()):
        patterns = getattr(options, name) or ["*"]
        if unknown := [p for p in patterns if not any(fnmatch(key, p) for key in table)]:
            parser().error(f"--{name} has no {unknown[0]!r}: see --help")
        cells = [cell for cell in cells if any(fnmatch(cell[place], p) for p in patterns)]
    cells = [c for c in cells if SETS[c.set].held_out == options.held_out and is_present(c.set)]
    if not cells:
        parser().error("no such cell: some sets need --data, and some --held-out")
    if options.list:
        print(*map(" ".join, cells), sep="\n")
        return 0
    print(f"{'':50}{'ours':>7}{'plain':>7}{'lead':>7}{'worst':>7}{'CPU s':>7}")
    outcomes = []
    for outcome in measured(cells, options.seeds, options.scale):
        outcomes.append(outcome)
        if options.verbose:
            print(line(outcome), flush=True)
    print(
        "The worst:", *map(line, sorted(outcomes, key=lambda o: o.lead)[: options.worst]), sep="\n"
    )
    n_held, seconds = sum(o.holds for o in outcomes), sum(o.seconds for o in outcomes)
    print(
        f"{n_held} of {len(outcomes)} cells hold, in {seconds:.0f} s of CPU. A * marks the others."
    )
    return int(n_held < len(outcomes))


if __name__ == "__main__":
    sys.exit(main())
