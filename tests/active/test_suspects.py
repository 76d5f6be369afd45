import numpy as np
import pytest
from scipy import sparse
from toy_text import corpus, hidden

from pslearn import GraphLabeler, GridSegmenter, SequenceTagger, WeakLabelClassifier
from pslearn.active import ranked_suspects, suspects
from pslearn.annotation import Crowd, Not

QUICK = {"loss": "likelihood", "alpha": 1e-3}


def planted(wrong):
    X, y = corpus(120)
    places = [(i, 0) for i in (3, 17, 40)]
    for i, j in places:
        y[i][j] = wrong
    return X, y, places


@pytest.mark.parametrize(
    "wrong", ["B-LOC", "B-TYPO", {"B-LOC", "B-PER"}, Not("O"), {"B-LOC": 0.9, "O": 0.1}]
)
def test_wrong_labels_of_every_form_come_first(wrong):
    X, y, places = planted(wrong)
    tagger = SequenceTagger(templates=["word[0]"], **QUICK)
    found = ranked_suspects(tagger, X, y, 4)
    assert sorted(suspect.place for suspect in found[:3]) == places
    assert [suspect.guess for suspect in found[:3]] == ["O"] * 3
    assert found[2].doubt > max(0.5, found[3].doubt)
    assert not hasattr(tagger, "classes_")


def test_votes_are_judged_by_their_majority():
    X, y, places = planted("B-LOC")
    votes = [[{"a": tag, "b": tag, "c": "O"} for tag in tags] for tags in y]
    assert sorted(suspects(SequenceTagger(annotation=Crowd(), **QUICK), X, votes, 3)) == places


@pytest.mark.parametrize("n_sentences", [1, 3, 40])
def test_each_label_is_judged_once_by_a_clone_that_has_not_seen_it(n_sentences):
    X = [[f"{i} {j}" for j in range(8)] for i in range(n_sentences)]
    y = hidden([list("abababab")] * n_sentences, 0.8)
    seen = []

    class Spy(SequenceTagger):
        def fit(self, X, y):
            pairs = zip(np.concatenate(X), np.concatenate(y), strict=True)
            seen.append({word for word, tag in pairs if tag is not None})
            return super().fit(X, y)

    found = suspects(Spy(**QUICK), X, y, 1000)
    labelled = [(i, j) for i, tags in enumerate(y) for j, tag in enumerate(tags) if tag]
    assert sorted(found) == labelled
    assert len(seen) == 5
    assert all(sum(X[i][j] in words for words in seen) == 4 for i, j in labelled)


def test_a_wrong_row_is_found_although_its_own_feature_would_explain_it():
    X = np.hstack([np.repeat([[1.0], [-1.0]], 30, axis=0), 9 * np.eye(60)])
    y = np.repeat([1, 0], 30)
    y[[4, 50]], y[::7] = [0, 1], -1
    model = WeakLabelClassifier(alpha=1e-2, missing_label=-1)
    assert sorted(suspects(model, X, y, 2)) == [4, 50]


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_array, "frame"])
def test_a_copy_of_a_wrong_row_does_not_vouch_for_it(form):
    form = pytest.importorskip("pandas").DataFrame if form == "frame" else form
    X = np.hstack([np.repeat([[1.0], [-1.0]], 30, axis=0), 9 * np.eye(60)])
    y = np.repeat([1, 0], 30)
    y[[4, 50]] = 0, 1
    found = suspects(WeakLabelClassifier(alpha=1e-2), form(np.tile(X, (3, 1))), np.tile(y, 3), 6)
    assert sorted(found) == [4, 50, 64, 110, 124, 170]


def test_a_copy_of_a_wrong_sentence_does_not_vouch_for_it():
    X = [["ask", f"name{i}", "ask"] for i in range(40)]
    y = [["O", "O" if i == 7 else "B-PER", "O"] for i in range(40)]
    copies = [" ".join(words).split() for words in X]
    found = ranked_suspects(SequenceTagger(**QUICK), X + copies, y + y, 2)
    assert sorted(own.place for own in found if own.doubt > 0.9) == [(7, 1), (47, 1)]


def test_a_wrong_stroke_in_one_image_is_found():
    truth = np.tri(16, dtype=int)
    image = truth[..., None] + np.random.default_rng(0).normal(0, 0.1, (16, 16, 2))
    mask = np.ma.masked_all((16, 16), int)
    mask[::3] = truth[::3]
    mask[12, 2:5] = 0
    found = suspects(GridSegmenter(loss="additive", alpha=1e-2), [image], [mask], 3)
    assert sorted(found) == [(0, (12, 2)), (0, (12, 3)), (0, (12, 4))]


def test_a_wrong_node_in_one_graph_is_found():
    y = [0] * 20 + [1] * 20
    graph = (np.array(y, float)[:, None], [(i, i + 1) for i in range(39)])
    y[7] = 1
    assert suspects(GraphLabeler(**QUICK), [graph], [y], 1) == [(0, 7)]


@pytest.mark.parametrize("y", [None, [[None, None]], [["a", None]]])
def test_too_few_labels_are_refused(y):
    with pytest.raises(ValueError, match="judged by the others"):
        suspects(SequenceTagger(), [["a", "b"]], y, 1)
