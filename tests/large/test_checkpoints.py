import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from large_examples import in_small_shards, text

from pslearn import SequenceTagger, _storage
from pslearn._training import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = text(1200)
SMALL = {"hash_size": 300, "max_iter": 4}


class Killed(BaseException):
    pass


def fit_counting(settings, data, folder, limit=None):
    """The tagger, or None if it was killed; and how many passes it stored."""
    store, stored = checkpoint.Journal.store, []

    def counting(*arguments, **options):
        if len(stored) == limit:
            raise Killed
        stored.append(store(*arguments, **options))

    with patch.object(checkpoint.Journal, "store", counting):
        try:
            return SequenceTagger(**settings).fit(*data, checkpoint=folder), len(stored)
        except Killed:
            return None, len(stored)


def outcome(tagger):
    objectives = [record["objective"] for record in tagger.history_]
    return tagger._model.weights.tobytes(), tagger.temperature_, objectives


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"early_stopping": True, "n_iter_no_change": 1},
        {"l1_ratio": 1, "alpha": 0.01},
        {"solver": "bmrm", "max_iter": 12},
        {"solver": "bmrm", "loss": "additive", "alpha": 0.1},
        {"solver": "lbfgs", "loss": "likelihood", "alpha": 0.1},
    ],
)
def test_a_fit_that_is_killed_again_and_again_ends_with_the_same_model(tmp_path, settings):
    settings = SMALL | settings
    expected = SequenceTagger(**settings).fit(X, y)
    _, n_passes = fit_counting(settings, (X, y), tmp_path / "whole")
    tagger, counts = None, []
    while tagger is None:
        tagger, count = fit_counting(settings, (X, y), tmp_path / "killed", n_passes // 4 + 1)
        counts.append(count)
    assert outcome(tagger) == outcome(expected)
    assert len(counts) > 1
    assert sum(counts) == n_passes  # none was taken twice


def test_a_killed_process_resumes_on_a_corpus(tmp_path):
    corpus = in_small_shards(SequenceTagger(hash_size=300), X, y, tmp_path / "corpus")
    script = (
        "import os; from pslearn import Corpus, SequenceTagger\n"
        "die = lambda record: record['iteration'] == 3 and os._exit(9)\n"
        f"SequenceTagger(callback=die, **{SMALL}).fit(Corpus('corpus'), checkpoint='fit')"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    resumed, n_left = fit_counting(SMALL, [corpus], tmp_path / "fit")
    whole, n_passes = fit_counting(SMALL, [corpus], tmp_path / "whole")
    assert outcome(resumed) == outcome(whole)
    assert n_left == n_passes - 3


def test_a_fit_without_a_seed_resumes_too(tmp_path):
    settings = SMALL | {"random_state": None}
    first, _ = fit_counting(settings, (X, y), tmp_path)
    again, n_passes = fit_counting(settings, (X, y), tmp_path)
    assert (outcome(again), n_passes) == (outcome(first), 0)


@pytest.mark.parametrize("stop", [{"max_time": 1e-9}, {"callback": lambda r: r["iteration"] == 2}])
def test_a_stopped_fit_leaves_no_half_pass(tmp_path, stop):
    SequenceTagger(**SMALL, **stop).fit(X, y, checkpoint=tmp_path)
    resumed = SequenceTagger(**SMALL).fit(X, y, checkpoint=tmp_path)
    assert outcome(resumed) == outcome(SequenceTagger(**SMALL).fit(X, y))


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_steps_of_another_objective_are_not_reused(tmp_path, solver):
    settings = SMALL | {"loss": "additive", "solver": solver, "alpha": 0.1}
    SequenceTagger(**settings).fit(X, y, checkpoint=tmp_path)
    other = SequenceTagger(class_weight="balanced", **settings)
    assert outcome(other.fit(X, y, checkpoint=tmp_path)) == outcome(other.fit(X, y))


def test_the_checkpoint_of_another_fit_is_refused(tmp_path):
    SequenceTagger(**SMALL).fit(X, y, checkpoint=tmp_path / "fit")
    for settings, data, folder, message in [
        ({}, (X[1:], y[1:]), "fit", "other data"),
        ({}, (X, y, np.arange(len(X))), "fit", "other data"),
        ({"alpha": 1.0}, (X, y), "fit", "other parameters"),
        ({"random_state": 1}, (X, y), "fit", "other parameters"),
        ({}, (X, y), "", "is no checkpoint"),
        ({}, (X, y), "fit/checkpoint.index", "path of a folder"),
    ]:
        with pytest.raises(ValueError, match=message):
            SequenceTagger(**SMALL, **settings).fit(*data, checkpoint=tmp_path / folder)


def test_a_damaged_step_is_named_and_can_be_deleted(tmp_path):
    expected = outcome(SequenceTagger(**SMALL).fit(X, y, checkpoint=tmp_path))
    step = tmp_path / "000000.step"
    step.write_bytes(step.read_bytes()[:-1])
    with pytest.raises(_storage.ArchiveError, match=r"000000\.step.*Delete it"):
        SequenceTagger(**SMALL).fit(X, y, checkpoint=tmp_path)
    step.unlink()
    assert outcome(SequenceTagger(**SMALL).fit(X, y, checkpoint=tmp_path)) == expected


def test_a_checkpoint_of_version_one_is_still_accepted(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("checkpoint-v1"), tmp_path / "fit")
    tagger = SequenceTagger("likelihood", alpha=0.1, solver="sgd", max_iter=2)
    tagger.fit([[["a"], ["b"]]], [["A", "B"]], checkpoint=folder)
    assert tagger.predict([[["a"], ["b"]]]) == [["A", "B"]]
