"""Turn stored results into Markdown: all of one job, or the tables that the manual shows."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks._shown import LOSSES, TABLES, Comparison
from benchmarks.harness import Value

Record = dict[str, Any]

_SLOT = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def job_text(record: Record) -> str:
    """All that one job measured, with its method and its machine."""
    blocks = [f"## {record['title']}"]
    if record["rows"]:
        rows = [
            [
                row["name"],
                _in_full(row["ours"], row["unit"]),
                "; ".join(f"{k}: {_in_full(v, row['unit'])}" for k, v in row["peers"].items()),
                row["note"],
            ]
            for row in record["rows"]
        ]
        blocks.append(_table(["Measure", "pslearn", "Beside", "Note"], rows))
    for table in record["tables"]:
        cells = [[c if isinstance(c, str) else _in_full(c) for c in row] for row in table["rows"]]
        blocks.append(_table(table["columns"], cells))
    for curves in record["curves"]:
        points = [
            [name, _in_full(x), _in_full(y)]
            for name, (xs, ys) in curves["series"].items()
            for x, y in zip(xs, ys, strict=True)
        ]
        blocks.append(_table([curves["title"], curves["xlabel"], curves["ylabel"]], points))
    packages = ", ".join(map(" ".join, record["machine"]["versions"].items()))
    origin = f"`{record['name']}` took {record['seconds']} s with {_origin(record)}; {packages}."
    return "\n\n".join([*blocks, record["method"], origin])


def refresh(page: Path, records: Mapping[str, Record]) -> None:
    """Rewrite what stands between each ``<!-- results: NAME -->`` and its ``<!-- end -->``."""

    def filled(slot: re.Match[str]) -> str:
        return f"{slot[1]}\n{_slot_text(slot[2], records)}\n\n{slot[3]}"

    page.write_text(_SLOT.sub(filled, page.read_text("utf-8")), "utf-8")


def _slot_text(name: str, records: Mapping[str, Record]) -> str:
    if name == "machines":
        return "\n".join(sorted({f"- {_origin(record)}" for record in records.values()}))
    wanted = LOSSES if name == "losses" else TABLES[name]
    found = [(line, *_compared(line, records[line.job])) for line in wanted if line.job in records]
    shown = [(line, cells) for line, cells, is_behind in found if is_behind or name != "losses"]
    rows = [cells for _, cells in shown]
    if not rows:
        return "No results are stored for this table."
    columns = ["Measure", "pslearn", "Strongest baseline", "For reference"]
    if name == "headlines":
        return _table(columns[:3], [row[:3] for row in rows])
    jobs = dict.fromkeys(f"`{line.job}`" for line, _ in shown)
    return f"{_table(columns, rows)}\n\nJobs: {', '.join(jobs)}."


def _compared(line: Comparison, record: Record) -> tuple[list[str], bool]:
    """The cells of one comparison, and whether its strongest baseline is ahead."""
    values, unit, note = _measured(record, line.row)
    if absent := {line.ours, *line.baselines, *line.reference} - set(values):
        raise KeyError(f"The results of {line.job} lack {sorted(absent)} under {line.row!r}.")
    sign = -1 if line.lower_is_better else 1
    ours, mean = values[line.ours], _mean(values[line.ours])
    runs = ours if isinstance(ours, list) else [ours]
    own = _rounded(mean, unit)
    if len(runs) > 1:
        worst = _rounded(min(runs, key=lambda run: sign * run), unit).partition(" ")[0]
        own += f" (worst of {len(runs)}: {worst})"

    means = {shown: _mean(values[name]) for name, shown in line.baselines.items()}
    peers = {shown: value for shown, value in means.items() if value is not None}
    beside, is_behind = "", False
    if peers and mean is not None:
        best = max(peers, key=lambda shown: sign * peers[shown])
        beside, is_behind = (
            f"{best}: {_rounded(peers[best], unit)}",
            sign * (peers[best] - mean) > 0,
        )
    reference = [f"{v}: {_rounded(_mean(values[k]), unit)}" for k, v in line.reference.items()]
    label, beside = line.label.format(note=note), f"**{beside}**" if is_behind else beside
    return [label, own, beside, "; ".join(reference)], is_behind


def _measured(record: Record, name: str) -> tuple[dict[str, Value], str, str]:
    """Each contender's value in the rows or the column of that name, with its unit and note."""
    values, unit, note = {}, "", ""
    for row in record["rows"]:
        if row["name"] == name:
            values |= {"pslearn": row["ours"], **row["peers"]}
            unit, note = row["unit"], row["note"]
    for table in record["tables"]:
        if name in table["columns"]:
            for row in table["rows"]:
                contender = ", ".join(cell for cell in row if isinstance(cell, str))
                values[contender] = row[table["columns"].index(name)]
    return values, unit, note


def _mean(value: Value) -> float | None:
    return fmean(value) if isinstance(value, Sequence) else value


def _rounded(value: float | None, unit: str) -> str:
    """A score to one decimal, and any other quantity to three digits."""
    if value is None:
        return "missing"
    if unit in ("", "%"):
        return f"{value:,}{unit}" if isinstance(value, int) else f"{value:.1f}{unit}"
    if unit.startswith("k "):
        value, unit = 1000 * value, unit[2:]
    return f"{float(f'{value:.3g}'):,.10g} {unit}"


def _in_full(value: Value, unit: str = "") -> str:
    """The mean, and the range of several runs."""
    centre = _mean(value)
    if centre is None:
        return "missing"
    size = abs(centre)
    if isinstance(value, int) or size >= 100:
        style = ",.0f"
    elif 0 < size < 1e-4:
        style = ".1e"
    else:
        style = f".{2 - math.floor(math.log10(size)) if 0 < size < 1 else 2}f"
    text = format(centre, style) + (unit if unit in ("", "%", "×") else f" {unit}")
    if isinstance(value, Sequence) and len(value) > 1:
        text += f" ({min(value):{style}} to {max(value):{style}}, {len(value)} runs)"
    return text


def _table(columns: list[str], rows: list[list[str]]) -> str:
    used = [i for i in range(len(columns)) if any(row[i] for row in rows)]
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(
        "| " + " | ".join(line[i].replace("|", "\\|") for i in used) + " |" for line in lines
    )


def _origin(record: Record) -> str:
    m = record["machine"]
    vectors = f" with {m['vectors']}" if m["vectors"] else ""
    machine = f"{m['cpu']}{vectors}, {m['cores']} cores, {m['system']}, Python {m['python']}"
    return f"pslearn {record['version']} on {machine}"
