"""`pslearn demo`: read handwritten postcodes after seeing a fifth of the labels."""

import time
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn import SequenceTagger
from pslearn.datasets import hide_labels, load_digit_strings
from pslearn.metrics import accuracy

_KEEP = 0.2
_N_DRAWS = 5
_SHADES = np.array(list(" .:+#"))


def run() -> None:
    """Print the task, and what each way of using the labels achieves on new handwriting."""
    X, y, _, _ = load_digit_strings()
    partial = hide_labels(y, _KEEP)
    shown = next(i for i, labels in enumerate(partial) if labels.count(None) == 3)
    print(
        f"A town has ten postcodes. We have {len(X)} of them in real handwriting, but only\n"
        f"{_KEEP:.0%} of the digits are labelled. One training example:\n\n"
        f"{_picture(X[shown], partial[shown])}\n\n"
        f"    SequenceTagger().fit(X, [{partial[shown]}, ...])\n",
        flush=True,
    )

    start = time.perf_counter()
    draws = [_compare(seed) for seed in range(_N_DRAWS)]
    seconds = time.perf_counter() - start
    print(f"Read rightly in test images that training never saw (mean of {_N_DRAWS} towns):\n")
    print(f"{'':48}{'labels':>8}{'digits':>8}{'codes':>8}")
    for name in draws[0]:
        n_labels, digits, codes = np.mean([draw[name] for draw in draws], axis=0)
        print(f"  {name:46}{n_labels:8.0f}{digits:8.1%}{codes:8.1%}")
    print(
        "\nThe workarounds cut the unlabelled digits out, and with them most of what says\n"
        "which digit follows which. pslearn keeps them in the chain.\n"
        f"These {_N_DRAWS * len(draws[0])} fits and their tests took {seconds:.1f} s."
    )


def _compare(seed: int) -> dict[str, tuple[int, float, float]]:
    """For each method, the labels it used and its shares of right digits and right codes."""
    X, y, X_test, y_test = load_digit_strings(random_state=seed)
    partial = hide_labels(y, _KEEP, seed)
    X_runs, y_runs = _labelled_runs(X, partial)
    methods: dict[str, tuple[Any, Any]] = {
        "All labels": (X, y),
        "Partial labels": (X, partial),
        "Workaround: train on the labelled runs": (X_runs, y_runs),
        "Workaround: train on labelled digits singly": (
            [image[None] for images in X_runs for image in images],
            [[label] for labels in y_runs for label in labels],
        ),
    }
    results = {}
    for name, (images, labels) in methods.items():
        predicted = SequenceTagger().fit(images, labels).predict(X_test)
        results[name] = (
            sum(label is not None for string in labels for label in string),
            accuracy(y_test, predicted),
            float(np.equal(y_test, predicted).all(axis=1).mean()),
        )
    return results


def _labelled_runs(X: list[NDArray], y: list[list[Any]]) -> tuple[list[NDArray], list[list[Any]]]:
    X_runs, y_runs = [], []
    for images, labels in zip(X, y, strict=True):
        start = 0
        for known, group in groupby(labels, lambda label: label is not None):
            stretch = list(group)
            if known:
                X_runs.append(images[start : start + len(stretch)])
                y_runs.append(stretch)
            start += len(stretch)
    return X_runs, y_runs


def _picture(images: NDArray, labels: list[Any]) -> str:
    shades = _SHADES[np.rint(images * (len(_SHADES) - 1)).astype(int)].reshape(-1, 8, 8)
    lines = ["   ".join("".join(digit[row]) for digit in shades) for row in range(8)]
    lines += ["", "   ".join(f"{'?' if label is None else label:^8}" for label in labels)]
    return "\n".join(f"    {line}".rstrip() for line in lines)
