import json
import os
from dataclasses import asdict

import numpy as np
import pytest

import pslearn
from benchmarks import __main__ as suite
from benchmarks import _report, _shown, data, harness
from benchmarks.harness import Row


def allocate(mib, seed=0):
    np.ones(2**17 * 2 * mib)  # An earlier, higher peak must not count for the block.
    with harness.measure() as used:
        np.ones(2**17 * mib)
    return {"pid": os.getpid(), "seed": seed, "threads": os.environ["OMP_NUM_THREADS"], **used}


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.setattr(allocate, "__module__", "test_benchmark_harness")
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(__file__), prepend=os.pathsep)


@pytest.mark.skipif(not os.path.exists("/proc/self/clear_refs"), reason="needs Linux")
def test_each_run_has_its_own_process_seed_and_peak(importable):
    result = harness.Bench().seeds(allocate, mib=40)
    assert len({*result["pid"], os.getpid()}) == 4
    assert (result["seed"], result["threads"]) == ([0, 1, 2], ["1"] * 3)
    assert result["extra_mib"] == pytest.approx([40] * 3, abs=8)
    assert min(result["peak_mib"]) > 80


@pytest.mark.parametrize("option", ["needs", "peer"])
def test_a_run_without_its_module_is_missing(option):
    assert harness.Bench().seeds(allocate, mib=1, **{option: "not_installed"})["f1"] is None


@pytest.mark.parametrize(("option", "is_reused"), [("needs", False), ("peer", True)])
def test_only_a_peer_is_reused(importable, tmp_path, option, is_reused):
    bench = harness.Bench(peer_cache=tmp_path)
    first, second = (bench.run(allocate, mib=1, **{option: "numpy"})["pid"] for _ in range(2))
    assert (first == second) == is_reused


def page_of(tmp_path, slot, records):
    page = tmp_path / "page.md"
    page.write_text(f"Before\n<!-- results: {slot} -->\nstale\n<!-- end -->\nAfter\n", "utf-8")
    _report.refresh(page, records)
    return page.read_text("utf-8")


@pytest.mark.parametrize(
    ("lower_is_better", "cells", "is_loss"),
    [
        (False, "| Score | 80.0 (worst of 3: 70.0) | **B: 85.0** |", True),
        (True, "| Score | 80.0 (worst of 3: 95.0) | A: 82.0 |", False),
    ],
)
def test_a_table_has_the_mean_the_worst_run_and_the_strongest_baseline(
    tmp_path, monkeypatch, lower_is_better, cells, is_loss
):
    row = Row("score", [70.0, 75.0, 95.0], {"a": 82.0, "b": [84.0, 86.0], "c": None})
    records = {"job": {"rows": [asdict(row)], "tables": []}}
    peers = {"a": "A", "b": "B", "c": "C"}
    lines = [
        _shown.Comparison("Score", job, "score", peers, lower_is_better=lower_is_better)
        for job in ("job", "never_run")
    ]
    monkeypatch.setattr(_report, "TABLES", {"scores": lines})
    monkeypatch.setattr(_report, "LOSSES", lines)
    text = page_of(tmp_path, "scores", records)
    assert text.startswith("Before\n")
    assert text.endswith("After\n")
    assert cells in text
    assert "stale" not in text
    assert "never_run" not in text
    assert (cells in page_of(tmp_path, "losses", records)) == is_loss
    assert "No results" in page_of(tmp_path, "scores", {})


def test_the_stored_results_fill_every_table_and_print_in_full(tmp_path):
    records = suite.stored(suite.RESULTS)
    for slot in [*_shown.TABLES, "losses", "machines"]:
        assert "stale" not in page_of(tmp_path, slot, records)
    for record in records.values():
        assert record["method"] in _report.job_text(record)


def test_rerunning_one_job_keeps_the_others_and_a_failure_is_reported(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(suite, "discover", list)
    monkeypatch.setattr(harness, "JOBS", {})
    monkeypatch.setattr(suite, "JOBS", harness.JOBS)
    values = iter([1, 2, 3])

    @harness.job("Sequences", "First")
    def first(bench):
        yield Row("value", np.float32(next(values)), {"peer": None})

    @harness.job("Sequences", "Second")
    def second(bench):
        yield Row("value", next(values))

    @harness.job("Sequences", "Third", data=["absent"])
    def third(bench):
        raise AssertionError

    assert not suite.main(["--out", str(tmp_path)])
    assert not suite.main(["--out", str(tmp_path), "--only", "second"])
    assert suite.main(["--out", str(tmp_path), "--only", "second"])
    stored = {p.stem: json.loads(p.read_text())["rows"][0]["ours"] for p in tmp_path.glob("*.json")}
    assert stored == {"first": 1, "second": 3}
    capsys.readouterr()
    assert not suite.main(["--out", str(tmp_path), "--show", "first"])
    shown = capsys.readouterr().out
    assert "| value | 1.00 | peer: missing |" in shown
    assert f"pslearn {pslearn.__version__}" in shown


def test_loaders_give_the_published_counts(data_dir, monkeypatch):
    monkeypatch.setenv("PSLEARN_DATA", str(data_dir))
    loaded = [
        data.conll2000("test"),
        data.spanish("testb"),
        data.english("dev"),
        data.distant("webpage", "dev"),
        data.candidate_sets("lost"),
    ]
    assert [len(X) for X, *_ in loaded] == [2012, 1517, 3250, 99, 1122]
    assert sum(len(word) for s in ("train", "test") for word in data.letters(s)[1]) == 52152
