import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from slow_chain import DTYPES, every_path, path_scores, random_chain, recursed, tolerance

from pslearn.inference import chain_loss, chain_marginals, chain_nbest, viterbi

LENGTHS = [3, 0, 1, 70, 2, 0]
CALLS = {
    "viterbi": viterbi,
    "marginals": chain_marginals,
    "nbest": lambda *given, **options: chain_nbest(*given, n=2, **options)[0],
    "loss": lambda unary, transitions, lengths=None, **options: chain_loss(
        unary, transitions, np.zeros(len(unary), int), lengths, **options
    )[1]["unary"],
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_batch_of_any_width_agrees_with_the_textbook_recursions(vector_path, dtype):
    rng = np.random.default_rng(0)
    for k in [*range(1, 18), 23, 24, 45]:
        unary, pairwise = random_chain(rng, sum(LENGTHS), k, dtype)
        unary[:, 1:][rng.random((len(unary), k - 1)) < 0.2] = -np.inf
        pieces = [piece for piece in np.split(unary, np.cumsum(LENGTHS)) if len(piece)]
        arguments = unary.astype(dtype), pairwise[:k], LENGTHS
        ends = {"start": pairwise[k], "end": pairwise[k + 1]}
        best = np.vstack([recursed(piece, pairwise, 0)[1] for piece in pieces]).argmax(axis=1)
        assert viterbi(*arguments, **ends).tolist() == best.tolist()
        assert chain_nbest(*arguments, n=2, **ends)[0][0].tolist() == best.tolist()
        found, log_z = chain_marginals(*arguments, **ends, temperature=2, return_log_z=True)
        values, marginals, _ = zip(*(recursed(piece, pairwise, 2) for piece in pieces), strict=True)
        assert found.dtype == dtype and log_z[1] == log_z[5] == 0
        np.testing.assert_allclose(found, np.vstack(marginals), atol=tolerance(dtype))
        np.testing.assert_allclose(2 * log_z[[0, 2, 3, 4]], values, atol=tolerance(dtype))


@given(st.data(), st.integers(1, 4), st.integers(1, 3))
def test_any_scores_give_the_ranked_paths_or_an_error(data, n, k):
    values = st.sampled_from([0, 1, -2.5, 900, -np.inf])
    unary, pairwise = (data.draw(hnp.arrays(float, (m, k), elements=values)) for m in (n, k + 2))
    ranked = np.sort(every_path(unary, pairwise)[1])[::-1]
    ends = {"start": pairwise[k], "end": pairwise[k + 1]}
    if ranked[0] == -np.inf:
        with pytest.raises(ValueError, match="no allowed path reaches sequence 0"):
            viterbi(unary, pairwise[:k], **ends)
        return
    assert path_scores(unary, pairwise, viterbi(unary, pairwise[:k], **ends)) == ranked[0]
    assert chain_nbest(unary, pairwise[:k], n=k**n, **ends)[1].tolist() == [ranked.tolist()]
    np.testing.assert_allclose(chain_marginals(unary, pairwise[:k], **ends).sum(axis=1), 1)


def test_nbest_gives_the_same_paths_across_its_chunks():
    unary, pairwise = random_chain(np.random.default_rng(1), 10, 3)
    labels, scores = chain_nbest(np.tile(unary, (2000, 1)), pairwise[:3], [10] * 2000, n=3)
    one = chain_nbest(unary, pairwise[:3], n=3)
    assert (labels == np.tile(one[0], 2000)).all() and (scores == one[1]).all()


@each_call
@pytest.mark.parametrize("k", [3, 8])
def test_any_layout_and_number_type_gives_the_same_answer(call, k):
    rng = np.random.default_rng(2)
    unary, transitions = rng.integers(-9, 9, (6, k)).astype(float), rng.integers(-3, 3, (k, k))
    before, expected = unary.copy(), call(unary, transitions)
    frozen, shifted = unary.copy(), np.zeros(unary.nbytes + 1, np.uint8)[1:].view(float)
    frozen.flags.writeable, shifted[:] = False, unary.ravel()
    forms = [unary.tolist(), np.asfortranarray(unary), np.repeat(unary, 2, axis=0)[::2], frozen]
    forms += [shifted.reshape(6, k), np.ma.array(unary)]
    for form in [*forms, *(unary.astype(kind) for kind in ("f2", ">f4", ">f8", "i1", "g"))]:
        lengths = np.array([6], np.uint8)
        np.testing.assert_allclose(call(form, transitions.T.copy().T, lengths), expected, atol=1e-5)
    assert (unary == before).all()


@pytest.mark.parametrize("k", [23, 24])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "outputs"), [("viterbi", 0), ("nbest", 0), ("marginals", 1), ("loss", 1)]
)
def test_scores_that_fit_are_not_copied(name, outputs, dtype, k):
    unary, lengths = np.zeros((40_000, k), dtype), np.full(2000, 20)
    tracemalloc.start()
    CALLS[name](unary, np.zeros((k, k)), lengths)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (outputs + 0.5) * unary.nbytes


@each_call
@pytest.mark.parametrize("lengths", [None, [], [0, 0]])
def test_no_items_give_an_empty_answer(call, lengths):
    assert call(np.zeros((0, 3)), np.zeros((3, 3)), lengths).size == 0


def test_threads_may_share_their_arrays():
    unary, pairwise = random_chain(np.random.default_rng(3), 3000, 9)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: chain_marginals(unary, pairwise[:9]), range(8)))
    assert all((one == chain_marginals(unary, pairwise[:9])).all() for one in found)


@each_call
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unary": np.zeros(5)}, r"unary has shape \(5,\)"),
        ({"unary": np.zeros((1, 5, 2))}, "Stack the sequences"),
        ({"unary": np.zeros((5, 0))}, "at least one label"),
        ({"unary": [[0, 1], [0]]}, "different lengths"),
        ({"unary": np.zeros((5, 2), complex)}, "complex128"),
        ({"unary": np.ma.masked_all((5, 2))}, "masked"),
        ({"transitions": np.zeros((3, 3))}, r"transitions has shape \(3, 3\), but 2 labels"),
        ({"transitions": 0}, r"transitions has shape \(\)"),
        ({"transitions": None}, "transitions holds"),
        ({"transitions": [[0, np.nan], [0, 0]]}, r"transitions\[0, 1\] is nan"),
        ({"start": np.zeros(3)}, r"start has shape \(3,\)"),
        ({"end": [0, np.inf]}, r"end\[1\] is inf"),
        ({"lengths": [2, 2]}, "add up to 4, but unary has 5"),
        ({"lengths": [3, 3]}, "add up to 6"),
        ({"lengths": []}, "add up to 0"),
        ({"lengths": [4, -1, 2]}, r"lengths\[1\] is -1"),
        ({"lengths": [2**62] * 4 + [5]}, r"lengths\[0\] is 4611686018427387904"),
        ({"lengths": np.array([2**64 - 1, 6], np.uint64)}, r"lengths\[0\] is 1844"),
        ({"lengths": [2.5, 2.5]}, "whole number"),
        ({"lengths": 5}, "whole number"),
        ({"transitions": np.full((2, 2), -np.inf), "lengths": [1, 4]}, "sequence 1, position 1"),
        ({"end": [-np.inf] * 2}, "no allowed path reaches sequence 0, position 4"),
        ({"unary": np.full((5, 2), 3e38, "f4"), "start": [3e38, 0]}, "overflow"),
    ],
)
def test_bad_arguments_are_named(call, change, message):
    arguments = {"unary": np.zeros((5, 2)), "transitions": np.zeros((2, 2)), **change}
    with pytest.raises(ValueError, match=message):
        call(arguments.pop("unary"), arguments.pop("transitions"), **arguments)


@each_call
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_score_is_found_wherever_it_is(call, dtype, bad):
    for k in (1, 3, 8, 9):
        for item, label in [(0, 0), (2, k - 1), (66, k // 2), (67, 0), (132, k - 1)]:
            unary = np.zeros((133, k), dtype)
            unary[item, label] = bad
            place = f"sequence 2, position {item - 3}" if item > 2 else f"position {item}"
            with pytest.raises(ValueError, match=f"label {label} at .*{place} is {bad}"):
                call(unary, np.zeros((k, k)), [3, 0, 130])


@pytest.mark.parametrize("temperature", [0, -1, np.nan, np.inf, 1e-60, "1", None])
def test_the_temperature_must_be_positive(temperature):
    with pytest.raises(ValueError, match="temperature must be"):
        chain_marginals([[0, 1]], np.zeros((2, 2)), temperature=temperature)


def test_the_functions_need_numpy_alone():
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["scipy", "sklearn", "tqdm", "torch"]))
        from pslearn.annotation import Noisy
        from pslearn.inference import *
        chain, grid = ([[0, 1]], [[0, 0], [0, 0]]), ([[[0, 1]]], 1, 1)
        chain_nbest(*chain, n=2), chain_marginals(*chain), grid_marginals(*grid)
        chain_loss(*chain, [0], annotation=Noisy(0.1)), grid_loss(*grid, [[0]])
        print(viterbi(*chain), grid_argmax(*grid))
    """
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"[1]", b"[[1]]"]
