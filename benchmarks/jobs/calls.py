"""The table of every public call and command."""

from benchmarks.harness import Row, Table, job

N_WORST = 12
NEEDS = {
    "training_on_words": "pycrfsuite",
    "tagging": "pycrfsuite",
    "crf": "sklearn_crfsuite",
    "images": "skimage",
    "torch_losses": "torchcrf",
    "scores": "seqeval",
    "array_files": "tifffile",
}


@job("Serving", "Every public call", timing=True)
def calls(bench):
    """Each call and command on generated input of two sizes, beside what a user would otherwise
    write, or beside our own nearest call where nothing else does the job. A baseline may do less:
    it checks nothing, and on grids it ignores the neighbours. The figures are processor time on
    one thread, the least of up to 50 calls, and a command's includes starting Python. The table
    has the rows that are furthest behind on the large input. The job's results file has all, and
    `python -m benchmarks.calls` prints them."""
    from importlib.util import find_spec

    from benchmarks.calls.timing import GROUPS, timed_group, untimed

    rows = []
    for name in ["channels", "sequence_files"] if bench.quick else GROUPS:
        if find_spec(NEEDS.get(name, "numpy")):
            _, unit, small, large = GROUPS[name]
            found = bench.run(timed_group, name=name, quick=bench.quick)["calls"]
            bench.runs[-1]["calls"] = found
            size = f"{small if bench.quick else large:,} {unit}"
            rows += [
                [
                    f"`{call}`",
                    size,
                    1e3 * times[-2],
                    other,
                    times[-2] / times[-1],
                    times[0] / times[1],
                ]
                for call, other, *times in found
            ]
    absent = untimed([row[0].strip("`") for row in rows])
    note = "" if bench.quick else f"not timed here: {', '.join(absent)}"
    yield Row("Calls timed", len(rows), note=note)
    yield Row("Faster than their baseline on the large input", sum(row[4] < 1 for row in rows))
    columns = ["Call", "Large input", "ms", "Baseline", "Times its time", "On the small input"]
    yield Table(columns, sorted(rows, key=lambda row: -row[4])[:N_WORST])
