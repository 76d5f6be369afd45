import json
import os
from dataclasses import asdict

import numpy as np
import pytest

from benchmarks import __main__ as suite
from benchmarks import _report, data, harness
from benchmarks.harness import Row, ahead_by, at_least, at_most, times_less, times_more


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


def test_an_absent_peer_is_missing():
    assert harness.Bench().seeds(allocate, mib=1, needs="not_installed_anywhere")["f1"] is None


@pytest.mark.parametrize(
    ("ours", "peer", "target", "result"),
    [
        ([92.0, 93.0], None, at_least(92.5), "met"),
        (92.49, None, at_least(92.5), "**missed**"),
        (3, None, at_most(2), "**missed**"),
        (2, 100, times_less(50), "50×, met"),
        (100, 2, times_less(50), "0.02×, **missed**"),
        (100, 25, times_more(5), "4×, **missed**"),
        (70, 74, ahead_by(-5), "-4.00, met"),
        (2, None, times_less(50), "not measured"),
    ],
)
def test_targets_are_judged(ours, peer, target, result):
    assert _report.verdict(asdict(Row("", ours, {"peer": peer}, target=target)))[1] == result


def test_rerunning_one_job_keeps_the_others_and_a_failure_is_reported(tmp_path, monkeypatch):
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
    assert "| value | 1.00 | peer: missing |" in (tmp_path / "benchmarks.md").read_text("utf-8")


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
