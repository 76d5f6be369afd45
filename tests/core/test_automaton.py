"""The oracle of a chain under an automaton, against enumeration."""

import itertools
import pickle
import re

import numpy as np
import pytest
from scipy.special import logsumexp

from pslearn._automata import FREE, Automaton, ConstraintBuilder, Constraints, compile_grammar
from pslearn._core import passes
from pslearn._core.automaton import AutomatonEvaluator, AutomatonOracle
from pslearn._data import padded

K = 3


def random_constraints(rng, n):
    """Three random layers over four states, with weights, in a random turn."""
    builder, tables = ConstraintBuilder(), []
    for _ in range(3):
        steps = np.where(rng.random((4, K)) < 0.75, rng.integers(4, size=(4, K)), -1)
        tables.append((steps, -rng.integers(3, size=(4, K)) * 0.5))
    turn, switches = [tables[k] for k in rng.integers(3, size=n)], []
    for t, (steps, weights) in enumerate(turn):
        sources, labels = np.nonzero(steps[: 4 if t else 1] >= 0)
        edges = np.column_stack([sources, labels, steps[sources, labels]])
        switches.append(builder.layer(edges, weights[sources, labels]))

    def weight(path):
        state, total = 0, 0.0
        for (steps, weights), label in zip(turn, path, strict=True):
            state, total = steps[state, label], total + weights[state, label]
            if state < 0:
                return -np.inf
        return total

    return builder.build(np.array(switches)), weight


def enumerated(unary, pairwise, weight):
    n = len(unary)
    paths = np.array(list(itertools.product(range(K), repeat=n)))
    counts = np.zeros((len(paths), K + 2, K))
    for path, count in zip(paths, counts, strict=True):
        np.add.at(count, ([K, *path[:-1], K + 1], [*path, path[-1]]), 1)
    scores = unary[np.arange(n), paths].sum(axis=1) + (counts * pairwise).sum(axis=(1, 2))
    return paths, counts, scores + [weight(path) for path in paths]


def tables(rng, n, scale, dtype):
    unary, pairwise = (rng.normal(0, scale, (rows, K)).astype(dtype) for rows in (n, K + 2))
    unary[rng.random(unary.shape) < 0.05] = -np.inf
    return unary, pairwise


def solve(constraints, unary, pairwise, tau, **options):
    batch, one = passes.Batch(np.array([0, len(unary)])), np.zeros(1, np.int64)
    oracle = AutomatonOracle(unary.shape[1], unary.dtype, constraints.trellis(batch), **options)
    scores, steps = padded(unary, unary.dtype, -np.inf), padded(pairwise, unary.dtype)
    out = np.empty_like(scores)
    value = passes.marginalize(oracle, batch, one, scores, steps, tau, out)[0]
    return passes.decode(oracle, batch, one, scores, steps), out[:, : unary.shape[1]], value


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale, tau", [(1, 1), (300, 1), (1, 0.002)])
def test_best_path_and_marginals_match_enumeration(dtype, scale, tau):
    rng, n_solved = np.random.default_rng(0), 0
    for trial in range(40):
        n = rng.integers(1, 6)
        constraints, weight = random_constraints(rng, n)
        if trial % 2:
            other, other_weight = random_constraints(rng, n)
            constraints = constraints.intersect(other, np.array([0, n]))
            weight = lambda path, f=weight, g=other_weight: f(path) + g(path)  # noqa: E731
        unary, pairwise = tables(rng, n, scale, dtype)
        paths, _, scores = enumerated(unary.astype(float), pairwise.astype(float), weight)
        stuck = constraints.dead_ends(
            np.array([0, n]), np.arange(n, dtype=np.int32), np.isfinite(unary)
        )
        assert (stuck[0] >= 0) == (scores.max() == -np.inf)
        if stuck[0] >= 0:
            with pytest.raises(passes.NoPathError):
                solve(constraints, unary, pairwise, tau)
            continue
        n_solved += 1
        shares = np.exp(scores / tau - logsumexp(scores / tau))
        for max_bytes in 1 << 20, 0:
            best, marginals, value = solve(constraints, unary, pairwise, tau, max_bytes=max_bytes)
            assert best.tolist() == paths[scores.argmax()].tolist()
            assert value == pytest.approx(tau * logsumexp(scores / tau), abs=1e-9)
            expected = np.einsum("p,ptk->tk", shares, np.eye(K)[paths])
            np.testing.assert_allclose(marginals, expected, atol=1e-6)
    assert n_solved > 20


@pytest.mark.parametrize("tau", [0.0, 1.0])
def test_the_subtracted_term_runs_over_the_automaton(tau):
    rng, n, one = np.random.default_rng(1), 5, np.zeros(1, np.int64)
    grammar = compile_grammar("(0|1|2)* 1 (0|2)", range(K))
    for _ in range(20):
        constraints, weight = random_constraints(rng, n)
        unary, pairwise = rng.normal(size=(n, K)), rng.normal(size=(K + 2, K))
        batch = passes.Batch(offsets := np.array([0, n]), np.ones(n, np.int32))
        allowed = Constraints.of(grammar, offsets)
        given = constraints.intersect(allowed, offsets)
        paths, counts, free = enumerated(unary, pairwise, lambda path: 0)
        free[(paths[:, -2] != 1) | (paths[:, -1] == 1)] = -np.inf
        bound = free + [weight(path) for path in paths]
        if bound.max() == -np.inf:
            continue
        oracle = AutomatonOracle(K, float, allowed.trellis(batch), given.trellis(batch))
        evaluator = AutomatonEvaluator(oracle, (None, tau), (None, tau))
        residual, steps = np.zeros((n, 8)), np.zeros((K + 2, 8))
        scores, norms = padded(unary, float, -np.inf), np.zeros(n, np.float32)
        value = passes.evaluate(
            evaluator, batch, one, scores, padded(pairwise, float), residual, norms, steps
        )
        if tau:
            shares = np.exp(free - logsumexp(free)) - np.exp(bound - logsumexp(bound))
            assert value[0] == pytest.approx(logsumexp(free) - logsumexp(bound))
        else:
            shares = 1.0 * (free == free.max()) - (bound == bound.max())
            assert value[0] == pytest.approx(free.max() - bound.max())
        np.testing.assert_allclose(steps[:, :K], np.tensordot(shares, counts, 1), atol=1e-9)
        expected = np.tensordot(shares, np.eye(K)[paths], 1)
        np.testing.assert_allclose(residual[:, :K], expected, atol=1e-9)


def test_checkpoints_change_nothing_on_a_long_order_that_the_scores_resist():
    rng, n = np.random.default_rng(2), 1500
    builder, order = ConstraintBuilder(), rng.integers(1, K, 40)
    constraints = builder.build(builder.unrolled(Automaton.of_order(order, 0, K), n))
    unary, pairwise = rng.normal(0, 30, (n, K)), rng.normal(size=(K + 2, K))
    whole = solve(constraints, unary, pairwise, 1.0)
    for a, b in zip(whole, solve(constraints, unary, pairwise, 1.0, max_bytes=0), strict=True):
        np.testing.assert_array_equal(a, b)
    assert [label for label, _ in itertools.groupby(whole[0]) if label] == order.tolist()
    np.testing.assert_allclose(whole[1].sum(axis=1), 1)


def test_constraints_go_wherever_their_parts_go():
    rng = np.random.default_rng(3)
    for _ in range(10):
        (first, _), (second, weight) = random_constraints(rng, 3), random_constraints(rng, 4)
        joined = pickle.loads(pickle.dumps(Constraints.concatenate([first, 2, second])))
        assert joined.switches[3:5].tolist() == [FREE, FREE]
        moved = joined.take(np.arange(5, 9)).relabelled(np.eye(K, dtype=bool)[[2, 0, 1]])
        unary, pairwise = rng.normal(size=(4, K)), rng.normal(size=(K + 2, K))
        scores = enumerated(unary, pairwise, lambda path, f=weight: f((path + 1) % K))[2]
        if scores.max() > -np.inf:
            assert solve(moved, unary, pairwise, 1.0)[2] == pytest.approx(logsumexp(scores))


@pytest.mark.parametrize("damage", ["switches", "offsets", "edges", "weights"])
def test_damaged_constraints_are_refused(damage):
    arrays = random_constraints(np.random.default_rng(0), 4)[0].arrays()
    arrays[damage] = arrays[damage][::-1] + arrays[damage].dtype.type(9)
    with pytest.raises(ValueError):
        solve(Constraints(**arrays), np.zeros((4, K)), np.zeros((K + 2, K)), 1.0)


def accepts(automaton, path):
    state = automaton.follow(path)
    return state >= 0 and automaton.accepting[state]


PATHS = [path for n in range(1, 6) for path in itertools.product(range(K), repeat=n)]


@pytest.mark.parametrize(
    "order, background, pattern",
    [
        ([1, 1, 2], None, "1+2+"),
        ([1, 1, 2], 0, "0*1+0+1+0*2+0*"),
        ([2], 0, "0*2+0*"),
        ([], 0, "0*"),
    ],
)
def test_an_order_accepts_its_segments(order, background, pattern):
    automaton = Automaton.of_order(order, background, K)
    for path in PATHS:
        assert accepts(automaton, path) == bool(re.fullmatch(pattern, "".join(map(str, path))))


def random_grammar(rng, depth):
    if not depth:
        body = "abc"[rng.integers(K)]
    else:
        options = [random_grammar(rng, depth - 1) for _ in range(rng.integers(1, 4))]
        body = f"({(' ', '|')[rng.integers(2)].join(options)})"
    return body + rng.choice(["", "", "?", "*", "+", "{2}", "{1,2}", "{2,}", "{,2}"])


def test_grammars_match_what_regular_expressions_match():
    rng, n_local = np.random.default_rng(4), 0
    for _ in range(60):
        grammar = random_grammar(rng, 2)
        automaton, pattern = compile_grammar(grammar, "abc"), re.compile(grammar.replace(" ", ""))
        mask, other = automaton.neighbours, rng.random((K + 2, K)) < 0.8
        narrowed = automaton.within(other)
        n_local += automaton.is_local
        for path in PATHS:
            matches = bool(pattern.fullmatch("".join("abc"[k] for k in path)))
            steps = [K, *path[:-1], K + 1], [*path, path[-1]]
            assert accepts(automaton, path) == matches
            assert mask[steps].all() == matches or not (matches or automaton.is_local)
            obeys = narrowed is not None and accepts(narrowed, path)
            assert obeys == (matches and other[steps].all())
    assert n_local > 3


@pytest.mark.parametrize(
    "grammar, message",
    [
        ("a (b", "character 3: this bracket is never closed"),
        ("a b)", "character 4: this bracket closes nothing"),
        ("a | ", "character 5: a label or an opening"),
        ("", "character 1: a label"),
        ("a++", "character 3: a label"),
        ("a d+", "character 3: 'd' is not a label. The labels are 'a', 'b', 'c d'"),
        ("a{3,2}", "character 2: the first count"),
        ("a{x}", "character 2: write a count"),
        ("a 'c d", "character 3: this ' has no partner"),
        ("b a{20000}", "character 4: the grammar is too large"),
        ("((a{0}){9999}){9999}", "too large"),
        ("(a|b)* a (a|b){20}", "too large"),
        ("(" * 500 + "a" + ")" * 500, "character 51: brackets are nested"),
    ],
)
def test_a_bad_grammar_is_refused_with_the_place(grammar, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        compile_grammar(grammar, ["a", "b", "c d"])


def test_labels_are_written_as_text_and_may_be_quoted():
    automaton = compile_grammar("""1 "c d"+ '(' B-x.y""", [1, "c d", "(", "B-x.y"])
    assert accepts(automaton, [0, 1, 1, 2, 3]) and not accepts(automaton, [0, 2, 3])
