from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pslearn.annotation import Crowd, Noisy
from pslearn.annotation._codebook import Codebook

MATRICES = {
    "careful": Noisy(0.08).mixing_matrix(3),
    "hasty": Noisy(0.35).mixing_matrix(3),
    "tired": Noisy(0.4).mixing_matrix(3),
    "lazy": np.array([[1, 0.7, 0.7], [0, 0.3, 0], [0, 0, 0.3]]),
    "random": np.full((3, 3), 1 / 3),
}


@pytest.fixture(scope="module")
def simulated():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 6000, p=[0.5, 0.3, 0.2])
    votes = Crowd(MATRICES).sample(truth, random_state=1)
    return truth, [{a: z for a, z in part.items() if rng.random() < 0.9} for part in votes]


def test_the_matrices_and_the_prior_are_recovered(simulated):
    crowd = Crowd().fit(simulated[1])
    for name, matrix in MATRICES.items():
        assert_allclose(crowd.matrices_[name], matrix, atol=0.06)
    assert_allclose(crowd.prior_, [0.5, 0.3, 0.2], atol=0.03)
    assert max(crowd.accuracy_, key=crowd.accuracy_.get) == "careful"


def test_merged_labels_beat_the_majority_and_know_their_accuracy(simulated):
    truth, votes = simulated
    labels, confidence = Crowd().merge(votes)
    majority = [Counter(part.values()).most_common(1)[0][0] for part in votes]
    assert np.mean(labels == truth) > np.mean(majority == truth) + 0.05
    assert confidence.mean() == pytest.approx(np.mean(labels == truth), abs=0.03)


def test_the_posterior_is_bayes_rule_and_evidence_rows_add_up():
    book = Codebook(annotation=Crowd(MATRICES), classes=3)
    codes = book.encode([{"hasty": 1, "lazy": 0}, 2])
    tables = book.tables()
    likelihood = MATRICES["hasty"][1] * MATRICES["lazy"][0]
    joint = likelihood * book.fitted_annotation.prior_
    assert_allclose(np.exp(tables.evidence[codes]), [likelihood / likelihood.max(), [0, 0, 1]])
    assert_allclose(tables.virtual[codes], [joint / joint.sum(), [0, 0, 1]])


def test_merging_keeps_the_nesting_and_the_gaps():
    y = [[{"p": "a", "q": "?"}, {}, {"p": None}], [], [{"q": "b"}]]
    labels, confidence = Crowd().merge(y, missing_label="?")
    assert labels == [["a", None, None], [], ["b"]]
    assert [np.isnan(c).tolist() for c in confidence] == [[False, True, True], [], [False]]


def test_a_new_annotator_counts_as_the_average_one(simulated):
    crowd = Crowd().fit(simulated[1])
    labels, confidence = crowd.merge([{"new": 1}, {"careful": 1}, {"new": 2, "careful": 1}])
    assert labels == [1, 1, 1]
    assert confidence[0] < confidence[2] < confidence[1]


def test_a_thousand_votes_on_one_part_do_not_underflow():
    y = [{a: (k if a % 3 else 1 - k) for a in range(1000)} for k in (0, 1)]
    labels, confidence = Crowd().merge(y)
    assert labels == [0, 1]
    assert_allclose(confidence, 1)
