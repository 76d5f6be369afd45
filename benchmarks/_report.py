"""Turn stored results into Markdown tables and plots."""

import math
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from benchmarks.harness import Value

BEGIN = "<!-- Written by `python -m benchmarks` from here on. -->"
END = "<!-- End of the written part. -->"
SECTIONS = [
    "The default fit",
    "Sequences",
    "Serving",
    "Weak labels",
    "Scorers",
    "Recordings",
    "Images and graphs",
    "Solvers",
    "Large data",
    "Files",
    "Embedding",
    "Kernels",
]
SEEDS_FOR_RANGE = 5  # from so many on, the lowest and the highest are shown

Record = dict[str, Any]


def mean(value: Value) -> float | None:
    return fmean(value) if isinstance(value, Sequence) else value


def verdict(row: Record) -> tuple[str, str]:
    """The row's target, and how the row did against it."""
    if row["target"] is None:
        return "", ""
    kind, bound = row["target"]["kind"], row["target"]["value"]
    ours, peer = mean(row["ours"]), mean(next(iter(row["peers"].values()), None))
    wanted = {"at_least": f"≥ {bound:,g}", "at_most": f"≤ {bound:,g}", "ahead_by": f"{bound:+g}"}
    target = wanted.get(kind, f"{bound:.3g}×")
    if ours is None:
        return target, "not measured"
    if kind in ("at_least", "at_most"):
        return target, _outcome(ours >= bound if kind == "at_least" else ours <= bound)
    if peer is None:
        return target, "not measured"
    if kind == "ahead_by":
        return target, f"{ours - peer:+.2f}, {_outcome(ours - peer >= bound)}"
    more, less = (ours, peer) if kind == "times_more" else (peer, ours)
    ratio = more / less if less > 0 else math.inf
    shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
    return target, f"{shown}×, {_outcome(ratio >= bound)}"


def job_text(record: Record, pictures: str | None = None) -> str:
    """One job's tables, links to its plots in the folder ``pictures``, and its method."""
    blocks = [f"### {record['title']}"]
    if record["rows"]:
        columns = ["Measure", "pslearn", "Beside", "Target", "Result", "Note"]
        blocks.append(_table(columns, [_cells(row) for row in record["rows"]]))
    for table in record["tables"]:
        cells = [[c if isinstance(c, str) else _figure(c) for c in row] for row in table["rows"]]
        blocks.append(_table(table["columns"], cells))
    if pictures:
        blocks += [f"![{c['title']}]({pictures}/{c['name']}.png)" for c in record["curves"]]
    blocks.append(f"{record['method']}\nJob: `{record['name']}`.".strip())
    return "\n\n".join(blocks)


def write_page(page: Path, records: list[Record]) -> None:
    """Replace the part of ``page`` between the two marks, and draw plots that are missing."""
    pictures = page.parent / "images"
    blocks = [_summary(records)]
    for section in dict.fromkeys([*SECTIONS, *(record["section"] for record in records)]):
        jobs = [job_text(r, pictures.name) for r in records if r["section"] == section]
        blocks += [f"## {section}", *jobs] if jobs else []
    for curves in (curves for record in records for curves in record["curves"]):
        if not (pictures / f"{curves['name']}.png").exists():
            draw(curves, pictures)
    old = page.read_text("utf-8") if page.exists() else f"# Benchmarks\n\n{BEGIN}{END}\n"
    text = "\n\n".join([old.partition(BEGIN)[0] + BEGIN, *blocks, END + old.partition(END)[2]])
    draft = page.with_suffix(f".{os.getpid()}.tmp")
    draft.write_text(text, "utf-8")
    draft.replace(page)


def draw(curves: Record, folder: Path) -> None:
    """Lines through the means, with a band from the lowest seed to the highest."""
    if find_spec("matplotlib") is None:
        print(f"matplotlib is missing, so {curves['name']}.png is not drawn.")
        return
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, NullFormatter

    figure = Figure(figsize=(7, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for number, (label, (xs, ys)) in enumerate(curves["series"].items()):
        points = [(x, y) for x, y in zip(xs, ys, strict=True) if y is not None]
        if not points:
            continue
        at = [x for x, _ in points]
        seeds = [y if isinstance(y, list) else [y] for _, y in points]
        marker = "osD^vP"[number % 6] if len(at) <= 30 else ""
        (line,) = axes.plot(at, [fmean(y) for y in seeds], marker=marker, ms=4, label=label)
        low, high = [min(y) for y in seeds], [max(y) for y in seeds]
        axes.fill_between(at, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    if curves["logx"]:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.10g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(title=curves["title"], xlabel=curves["xlabel"], ylabel=curves["ylabel"])
    if curves["ylim"]:
        axes.set_ylim(*curves["ylim"])
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{curves['name']}.png", metadata={"Software": None})


def _outcome(met: bool) -> str:
    return "met" if met else "**missed**"


def _figure(value: Value, unit: str = "") -> str:
    centre = mean(value)
    if centre is None:
        return "missing"
    size = abs(centre)
    if isinstance(value, int) or size >= 1000:
        style = ",.0f"
    elif 0 < size < 1e-4:
        style = ".1e"
    elif size >= 100:
        style = ".0f"
    elif size >= 10 and unit not in ("", "%"):
        style = ".1f"
    else:
        style = f".{2 - math.floor(math.log10(size)) if 0 < size < 1 else 2}f"
    text = format(centre, style)
    if isinstance(value, Sequence) and len(value) > 1:
        text += f" ± {stdev(value):{style}}"
    text += unit if unit in ("", "%", "×") else f" {unit}"
    if isinstance(value, Sequence) and len(value) >= SEEDS_FOR_RANGE:
        text += f" ({min(value):{style}} to {max(value):{style}})"
    return text


def _cells(row: Record) -> list[str]:
    peers = "; ".join(f"{name}: {_figure(v, row['unit'])}" for name, v in row["peers"].items())
    return [row["name"], _figure(row["ours"], row["unit"]), peers, *verdict(row), row["note"]]


def _table(columns: list[str], rows: list[list[str]]) -> str:
    used = [i for i in range(len(columns)) if any(row[i] for row in rows)]
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(
        "| " + " | ".join(line[i].replace("|", "\\|") for i in used) + " |" for line in lines
    )


def _summary(records: list[Record]) -> str:
    machines: dict[str, list[Record]] = {}
    for record in records:
        m = record["machine"]
        vectors = f" with {m['vectors']}" if m["vectors"] else ""
        name = f"{m['cpu']}{vectors}, {m['cores']} cores, {m['system']}, Python {m['python']}"
        machines.setdefault(name, []).append(record)
    blocks = []
    for name, measured in machines.items():
        versions = {k: v for r in measured for k, v in r["machine"]["versions"].items()}
        jobs = f" ({', '.join(r['name'] for r in measured)})" if len(machines) > 1 else ""
        packages = ", ".join(f"{package} {version}" for package, version in versions.items())
        blocks.append(f"Measured on: {name}{jobs}. Packages: {packages}.")
    results = [(r, row, verdict(row)[1]) for r in records for row in r["rows"] if row["target"]]
    met = sum(result.endswith("met") for *_, result in results)
    blocks.append(f"{met} of {len(results)} targets are met.")
    others = [
        f"- {record['title']}: {row['name']} ({result.replace('*', '')})"
        for record, row, result in results
        if not result.endswith("met")
    ]
    if others:
        blocks[-1] += " The others:"
        blocks.append("\n".join(others))
    return "\n\n".join(blocks)
