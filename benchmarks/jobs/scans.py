"""Heart scans with real scribbles: one slice at a time, and across patients."""

import warnings

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, ahead_by, job

SECTION = "Images and graphs"
FIRST_TEST_PATIENT = 12


def patients(numbers):
    """For each, the (slices, H, W) scans, true masks and scribbles."""
    scans = data.arrays("acdc-scribbles")
    cuts = np.cumsum(scans["lengths"])[:-1]
    return [np.split(scans[key], cuts)[numbers] for key in ("X", "y", "scribbles")]


def mean_dice(truth, found):
    from pslearn.metrics import dice

    return 100 * np.mean([dice(a, b, background=0) for a, b in zip(truth, found, strict=True)])


def spread_on_slices(beta, limit):
    from pslearn.images import segment

    def walk(image, scribbles):
        from skimage.segmentation import random_walker

        with warnings.catch_warnings(action="ignore"):
            return random_walker(image / 255, scribbles + 1, beta, "bf") - 1

    X, y, drawn = map(np.concatenate, patients(slice(FIRST_TEST_PATIENT, None)))
    kept = [i for i, own in enumerate(drawn) if len(np.unique(own)) == 5][:limit]
    found = [(walk if beta else segment)(X[i], drawn[i]) for i in kept]
    return {"dice": mean_dice(y[kept], found)}


@job(SECTION, "One heart scan and its scribbles", data=["acdc-scribbles"])
def scan_scribbles(bench):
    """Mean Dice of the heart's three parts, on each slice of 13 ACDC patients that has them all.

    Twelve other patients served to design `segment`, and to choose the random walker's best `beta`.
    """
    limit = 2 if bench.quick else None
    ours = bench.run(spread_on_slices, beta=None, limit=limit)
    for beta, name in [(130, "default"), (15_000, "best")]:
        peer = bench.run(spread_on_slices, beta=beta, limit=limit, needs="skimage")
        peers = {f"scikit-image's random walker, beta={beta}": peer["dice"]}
        yield Row(f"Beside the walker at its {name}", ours["dice"], peers, "%", ahead_by(2))
