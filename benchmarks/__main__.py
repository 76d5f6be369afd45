"""Run benchmark jobs, store each one's results as JSON, and write the manual's tables."""

import argparse
import json
import os
import pkgutil
import sys
import time
import traceback
from dataclasses import asdict
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

import pslearn
from benchmarks import _machine, _report, jobs
from benchmarks.harness import JOBS, ROOT, Bench, Curves, Job, Row, Table

RESULTS = ROOT / "benchmarks" / "results"
PAGES = [ROOT / "docs" / "benchmarks.md", ROOT / "README.md"]


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="the data sets; without it, generated jobs run")
    add("--quick", action="store_true", help="small sizes and one seed: a check, not a result")
    add("--only", nargs="+", metavar="NAME", help="jobs or job files, with * for any text")
    add("--kind", choices=["timing", "accuracy"], help="timing jobs need a quiet machine")
    add("--out", type=Path, metavar="DIR", help="where to write (default: build/benchmarks)")
    add("--publish", action="store_true", help="write to benchmarks/results, then --report")
    add("--reuse-peers", action="store_true", help="run peers once across runs of accuracy jobs")
    add("--pystruct-python", metavar="PATH", help="a Python 3.6 that has PyStruct 0.3.2")
    add("--list", action="store_true", help="name the jobs and run none")
    add("--report", action="store_true", help="write the manual's tables from benchmarks/results")
    add("--show", nargs="+", metavar="NAME", help="print these jobs' stored results in full")
    return parser


def discover() -> list[str]:
    """Import every file of jobs, and name those that fail."""
    broken = []
    for module in pkgutil.iter_modules(jobs.__path__):
        try:
            import_module(f"{jobs.__name__}.{module.name}")
        except Exception:
            traceback.print_exc()
            broken.append(module.name)
    return broken


def matches(job: Job, pattern: str) -> bool:
    file = job.function.__module__.rpartition(".")[2]
    return fnmatch(job.name, pattern) or fnmatch(file, pattern)


def run(job: Job, bench: Bench) -> _report.Record:
    start = time.perf_counter()
    items = list(job.function(bench))
    record = {
        "format": 1,
        **{key: getattr(job, key) for key in ("name", "section", "title", "method", "timing")},
        "quick": bench.quick,
        "seconds": round(time.perf_counter() - start, 1),
        "version": pslearn.__version__,
        "machine": _machine.describe(),
        "rows": [asdict(item) for item in items if isinstance(item, Row)],
        "tables": [asdict(item) for item in items if isinstance(item, Table)],
        "curves": [asdict(item) for item in items if isinstance(item, Curves)],
        "runs": bench.runs,
    }
    return json.loads(json.dumps(record, default=lambda array: array.tolist()))


def stored(folder: Path) -> dict[str, _report.Record]:
    return {
        path.stem: json.loads(path.read_text("utf-8")) for path in sorted(folder.glob("*.json"))
    }


def report() -> None:
    records = stored(RESULTS)
    for page in PAGES:
        _report.refresh(page, records)
        print(f"Wrote the tables of {page}")


def show(patterns: list[str], folder: Path) -> None:
    records = stored(folder)
    for pattern in patterns:
        names = [name for name in records if fnmatch(name, pattern)]
        if not names:
            parser().error(f"{folder} has no results named {pattern!r}: see --list")
        for name in names:
            print(f"{_report.job_text(records[name])}\n")


def main(argv: list[str] | None = None) -> int:
    options = parser().parse_args(argv)
    if options.publish and (options.quick or options.out):
        parser().error("--publish takes full runs and its own folders: drop --quick and --out")
    if options.data:
        if not options.data.is_dir():
            parser().error(f"--data {options.data} is no folder")
        os.environ["PSLEARN_DATA"] = str(options.data.resolve())
    if options.show:
        show(options.show, options.out or RESULTS)
        return 0
    if options.report:
        report()
        return 0
    scratch = options.out or ROOT / "build" / ("benchmarks" + "-quick" * options.quick)
    results = RESULTS if options.publish else scratch

    failed = discover()
    for pattern in options.only or []:
        if not any(matches(job, pattern) for job in JOBS.values()):
            parser().error(f"no job or file of jobs is named {pattern!r}: see --list")
    chosen = [
        job
        for job in JOBS.values()
        if any(matches(job, pattern) for pattern in options.only or ["*"])
        and options.kind in (None, "timing" if job.timing else "accuracy")
    ]
    if options.list:
        for section in dict.fromkeys(job.section for job in chosen):
            print(section)
            for job in (job for job in chosen if job.section == section):
                kind, data = "timing" if job.timing else "accuracy", ", ".join(job.data)
                print(f"  {job.name:22}{kind:10}{job.title} ({data or 'generated data'})")
        return bool(failed)

    results.mkdir(parents=True, exist_ok=True)
    for job in chosen:
        absent = [
            name for name in job.data if not (options.data and (options.data / name).exists())
        ]
        if absent:
            print(f"Skipped {job.name}: --data lacks {', '.join(absent)}.\n")
            continue
        cache = ROOT / "build" / "peers" if options.reuse_peers and not job.timing else None
        try:
            record = run(job, Bench(options.quick, options.pystruct_python, cache))
        except Exception:
            traceback.print_exc()
            failed.append(job.name)
            continue
        (results / f"{job.name}.json").write_text(json.dumps(record, indent=1) + "\n", "utf-8")
        print(f"{_report.job_text(record)}\n", flush=True)

    if options.publish:
        report()
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
