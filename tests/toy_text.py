"""A small generated corpus that a chain can learn: names and places among other words."""

import numpy as np

NAMES = ["Ada", "Boris", "Chen", "Dara", "Emil"]
SURNAMES = ["Stone", "Rivers", "Vale"]
PLACES = ["Paris", "Lima", "Oslo", "Cairo"]
OTHERS = ["met", "saw", "left", "the", "near", "today", "and"]


def corpus(n=120, seed=0):
    rng = np.random.default_rng(seed)
    X, y = [], []
    for _ in range(n):
        pairs = []
        for _ in range(rng.integers(2, 5)):
            pairs.append((str(rng.choice(OTHERS)), "O"))
            if (kind := rng.integers(4)) == 0:
                pairs.append((str(rng.choice(PLACES)), "B-LOC"))
            elif kind <= 2:
                pairs.append((str(rng.choice(NAMES)), "B-PER"))
                if kind == 2:
                    pairs.append((str(rng.choice(SURNAMES)), "I-PER"))
        X.append([word for word, _ in pairs])
        y.append([tag for _, tag in pairs])
    return X, y


def hidden(y, share, seed=0, blank=None):
    rng = np.random.default_rng(seed)
    return [[tag if rng.random() < share else blank for tag in tags] for tags in y]


def noisy_chain(n=200, length=6, n_classes=3, noise=1.0, seed=0):
    """Dense sequences whose sticky labels overlap, so that no model fits them exactly."""
    rng = np.random.default_rng(seed)
    y = np.cumsum(rng.random((n, length)) < 0.2, axis=1) + rng.integers(n_classes, size=(n, 1))
    y %= n_classes
    X = np.eye(n_classes)[y] + noise * rng.normal(size=(n, length, n_classes))
    return list(X), y.tolist()
