"""Handwritten words, beside PyStruct, and the losses on a known distribution."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import (
    ROOT,
    THREAD_VARIABLES,
    Curves,
    Row,
    Table,
    cut_short,
    job,
    measure,
)

LOSSES = ["ramp", "additive", "hinge", "likelihood"]
TRAINERS = {
    "ramp": {},
    "additive": {"loss": "additive"},
    "hinge, minimised by BMRM": {"loss": "hinge", "solver": "bmrm", "alpha": 1e-3},
    "hinge, SGD": {"loss": "hinge"},
    "likelihood": {"loss": "likelihood"},
}


def words(split, quick):
    X, y = data.letters(split)
    return (X[::10], y[::10]) if quick else (X, y)


def corrupted(y, rate, seed):
    """Replace a share of the labels by one of the 25 other letters."""
    rng = np.random.default_rng([seed, 1])
    return [
        [(k + int(rng.integers(1, 26))) % 26 if rng.random() < rate else k for k in labels]
        for labels in y
    ]


def ours(quick, seed=0, share=1, wrong=0, **settings):
    from pslearn import SequenceTagger

    X, y = words("train", quick)
    y = data.hide(corrupted(y, wrong, seed), share, seed)
    tagger = SequenceTagger(random_state=seed, **settings)
    with cut_short(tagger.max_iter is not None), measure() as used:
        tagger.fit(X, y)
    times = [record["time"] for record in tagger.history_]
    return {
        "accuracy": 100 * tagger.score(*words("test", quick)),
        "iteration": np.mean(np.diff([0, *times])),
        "stage": tagger.stage_,
        **used,
    }


def pystruct(bench):
    """Its last Frank-Wolfe pass, and its time for a cutting-plane iteration."""
    if not bench.pystruct_python:
        return {"seconds": None, "accuracy": None, "iteration": None}
    arrays = {}
    for split in ("train", "test"):
        X, y = words(split, bench.quick)
        arrays |= {f"{split}_X": np.vstack(X), f"{split}_y": np.hstack(y)}
        arrays[f"{split}_lengths"] = [len(labels) for labels in y]
    with tempfile.TemporaryDirectory() as folder:
        file, script = Path(folder, "words.npz"), ROOT / "benchmarks" / "pystruct_letters.py"
        np.savez(file, **arrays)
        command = [bench.pystruct_python, "-I", script, file, "2" if bench.quick else "20"]
        env = os.environ | dict.fromkeys(THREAD_VARIABLES, "1")
        found = json.loads(subprocess.check_output(command, env=env))
    bench.runs += [{"function": "pystruct", **run} for run in found["passes"]]
    return {**found["passes"][-1], "iteration": found["iteration"]}


@job("Sequences", "Letters: speed", timing=True, data=["ocr"])
def letters_speed(bench):
    """Handwritten words, tested on fold 1. PyStruct 0.3.2 runs `ChainCRF` with C = 0.1.
    Its block-coordinate Frank-Wolfe stops at the first pass that reaches 85%, or after 20.
    We run the likelihood with the same regularisation, and take the fewest passes that reach 85%;
    the time is the whole `fit`, the mean of three seeds. A cutting-plane iteration is the
    mean of the first ten of `OneSlackSSVM`, and of our BMRM on the same hinge loss; ours is
    again the mean of three seeds.

    Of the time to 85%, about half is the three passes and most of the rest is reading the arrays.
    BMRM works in float64, so that its gap is a proof, which halves the vector width. Its time is
    spread over scoring, Viterbi and the gradient."""
    common = {"quick": bench.quick, "alpha": 1 / (0.1 * len(words("train", bench.quick)[1]))}
    peer = pystruct(bench)
    for passes in (1, 2, 3, 5, 10):
        fast = bench.seeds(ours, loss="likelihood", max_iter=passes, **common)
        if reached := min(fast["accuracy"]) >= 85:
            break
    note = f"{np.mean(fast['accuracy']):.2f}% after {passes} of our passes"
    if peer["accuracy"]:
        note += f"; PyStruct {peer['accuracy']:.2f}%"
    beside = {"PyStruct": peer["seconds"]}
    seconds = fast["seconds"] if reached else None
    yield Row("Time to 85%", seconds, beside, "s", note=note)
    default = bench.run(ours, quick=bench.quick)
    yield Row(
        "`fit` with defaults", default["seconds"], unit="s", note=f"{default['accuracy']:.2f}%"
    )
    runs = bench.seeds(ours, loss="hinge", solver="bmrm", max_iter=10, **common)
    mine = np.mean(runs["iteration"])
    beside = {"PyStruct": peer["iteration"] and 1000 * peer["iteration"]}
    yield Row("One cutting-plane iteration", 1000 * mine, beside, "ms")


@job("Sequences", "Letters from partial and wrong labels", data=["ocr"])
def letters_accuracy(bench):
    """Accuracy on the letters of fold 1, with defaults but for what a row names. A wrong label is
    one of the other 25 letters, and the tagger is not told that any are wrong."""

    def accuracy(**settings):
        return bench.seeds(ours, quick=bench.quick, **settings)["accuracy"]

    shares = [0.03, 0.1, 0.3, 1]
    found = {loss: [accuracy(loss=loss, share=share) for share in shares] for loss in LOSSES}
    for name, at in (("All labels", 3), ("30% labelled", 2)):
        others = {loss: found[loss][at] for loss in LOSSES[1:]}
        yield Row(name, found["ramp"][at], others, "%")
    for loss in ("ramp", "additive"):
        mine = accuracy(share=0.3, loss=loss, solver="bmrm")
        yield Row(f"30% labelled, {loss} with BMRM", mine, unit="%")
    noisy = {"share": 0.5, "wrong": 0.4}
    beside = {"likelihood": accuracy(loss="likelihood", **noisy)}
    yield Row("Half labelled, 40% of those wrong", accuracy(**noisy), beside, "%")
    yield Curves(
        "accuracy-against-labels",
        "Handwritten words",
        "letters labelled (%)",
        "test accuracy (%)",
        {loss: ([100 * share for share in shares], found[loss]) for loss in LOSSES},
        logx=True,
    )


def excess_risks(sizes, seed):
    from pslearn import SequenceTagger
    from pslearn.datasets import make_chain

    risks = {loss: [] for loss in TRAINERS}
    # One seed gives one distribution, whatever the size. The test inputs need no labels.
    X_test, _, chances = make_chain(5000, random_state=seed)
    for n in sizes:
        X, y, _ = make_chain(n, random_state=seed)
        y = data.hide(y, 0.5, seed + 100)
        for loss, settings in TRAINERS.items():
            predicted = SequenceTagger(random_state=seed, **settings).fit(X, y).predict(X_test)
            gained = np.take_along_axis(chances, np.array(predicted)[..., None], axis=2)
            risks[loss].append(100 * (chances.max(axis=2) - gained[..., 0]).mean())
    return risks


@job("Sequences", "Excess risk on a known distribution")
def consistency(bench):
    """`make_chain`: four positions, three classes with chances (0.44, 0.33, 0.23) in some order,
    and half of the labels hidden. The excess risk is the expected Hamming loss beyond that of the
    best predictor, in points, computed from the true chances. Guessing has 10.7.

    No class has a majority, so the hinge is least where all scores tie. BMRM comes near that
    minimum and keeps an excess. Its size is chance, since what the solver leaves undone breaks the
    ties: fits to one sample whose objectives agree within 0.2% range from one point to four. SGD
    stays further off, and the noise of its steps happens to break the ties the right way. The
    likelihood keeps some excess because its transitions, which all inputs share, cannot match the
    true chain."""
    sizes = [100, 300] if bench.quick else [100, 300, 1000, 3000, 10_000, 30_000]
    found = bench.seeds(excess_risks, sizes=sizes)
    risks = {loss: np.transpose(found[loss]).tolist() for loss in TRAINERS}
    columns = ["Loss", *(f"{n:,} sequences" for n in sizes[1::2])]
    yield Table(columns, [[loss, *risks[loss][1::2]] for loss in TRAINERS])
    yield Curves(
        "excess-risk",
        "A known distribution, half labelled",
        "training sequences",
        "excess Hamming risk (points)",
        {loss: (sizes, risks[loss]) for loss in TRAINERS},
        logx=True,
    )
