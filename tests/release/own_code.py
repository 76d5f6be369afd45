"""A user's own code. The stored pickles name it, so it keeps its place and its names."""

import numpy as np

from pslearn import SequenceTagger
from pslearn.annotation import Noisy


class Threshold:
    """Two states for each number of x, with nothing between the parts."""

    n_weights, exact = 2, True

    def __init__(self, gain=1.0):
        self.gain = gain

    def scores(self, x, w):
        return np.column_stack([np.zeros(len(x)), self.gain * w[0] * x + w[1]])

    def unary_gradient(self, x, residual):
        return np.array([self.gain * residual[:, 1] @ x, residual[:, 1].sum()])

    def pairwise_gradient(self, x, labels):
        return np.zeros(2)

    def argmax(self, x, unary, w):
        return unary.argmax(axis=1)


class CostlyThreshold(Threshold):
    def cost(self, x, part, label):
        return np.array([label, 2 - 2 * label], float)


class OwnTagger(SequenceTagger):
    def __init__(self, alpha=0.01, note="mine"):
        super().__init__(alpha=alpha)
        self.note = note


class OwnNoise(Noisy):
    pass


def never_stop(record):
    return False


def far(words):
    return [(at, at + 1, "LOC") for at, word in enumerate(words) if word == "far"]


def word_lengths(sentences):
    return [np.array([[len(word)] for word in words]) for words in sentences]
