"""Sentences with features of every form that python-crfsuite takes."""

import numpy as np

TAGS = ["O", "B-PER", "I-PER", "B-LOC"]


def sentences(n, seed=0):
    rng = np.random.default_rng(seed)
    X, y = [], []
    for _ in range(n):
        tags = ["O"]
        for _ in range(rng.integers(1, 8)):
            after_name = tags[-1].endswith("PER")
            tags.append(
                TAGS[rng.choice(4, p=[0.4, 0, 0.5, 0.1] if after_name else [0.6, 0.2, 0, 0.2])]
            )
        X.append([_item(rng, TAGS.index(tag)) for tag in tags])
        y.append(tags)
    return X, y


def _item(rng, k):
    word = rng.integers(6 * k, 6 * k + 12)
    return {
        "bias": 1.0,
        "word": f"wörd {word}",
        "title": bool(k and rng.random() < 0.8),
        "length": int(rng.integers(2, 14) + 3 * k),
        "rare": float(rng.random() / 100),
        "near": {"word": f"w{rng.integers(5)}", "digit": bool(k == 3 and word % 2)},
        "ends": [f"e{word % 3}", f"e{word % 4}"],
    }


def flat_marginals(crf, X, labels):
    return np.array(
        [[item[label] for label in labels] for items in crf.predict_marginals(X) for item in items]
    )
