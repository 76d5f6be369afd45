"""PyStruct's side of the letters job. It runs under Python 3.6, so it stands alone.

Arguments: an .npz file of words, and the most Frank-Wolfe passes. It prints JSON.
"""

import json
import sys
import time

import numpy as np
from pystruct.learners import FrankWolfeSSVM, OneSlackSSVM
from pystruct.models import ChainCRF


def split(words, name):
    cuts = np.cumsum(words[name + "_lengths"])[:-1]
    return np.split(words[name + "_X"].astype(float), cuts), np.split(words[name + "_y"], cuts)


def main():
    words, n_passes = np.load(sys.argv[1]), int(sys.argv[2])
    (X, y), (X_test, y_test) = split(words, "train"), split(words, "test")
    passes = []

    def test_after_each_pass(learner, iteration):
        nonlocal start
        if iteration == "final":
            return
        paused = time.perf_counter()
        accuracy = 100 * np.mean(np.hstack(learner.predict(X_test)) == np.hstack(y_test))
        passes.append({"seconds": paused - start, "accuracy": accuracy})
        start += time.perf_counter() - paused
        if accuracy >= 85:
            raise KeyboardInterrupt  # how PyStruct is told to stop

    start = time.perf_counter()
    FrankWolfeSSVM(
        ChainCRF(), C=0.1, max_iter=n_passes, logger=test_after_each_pass, random_state=0
    ).fit(X, y)

    cutting = OneSlackSSVM(ChainCRF(), C=0.1, max_iter=10).fit(X, y)
    iteration = float(np.mean(np.diff(cutting.timestamps_[1:])))
    print(json.dumps({"passes": passes, "iteration": iteration}))


if __name__ == "__main__":
    main()
