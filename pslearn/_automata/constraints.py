"""An automaton for each example of a batch, packed beside its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._automata.automaton import Automaton
from pslearn._core import arrays
from pslearn._core.automaton import AutomatonOracle, Layers, Trellis, dead_ends
from pslearn._core.passes import Batch

Switches = NDArray[np.int32]

FREE = -1  # the switch of each part of an example that has no constraint
MAX_EDGES = 20_000_000  # of one example's intersection


@dataclass(frozen=True, eq=False)
class Constraints:
    """Each part passes through the layer of edges that its switch names.

    An example's first layer has only the edges that leave the start, state 0, and its last only
    those that reach an accepting state. So the switches say everything, and go wherever the parts
    go. Examples share layers.
    """

    switches: Switches
    offsets: NDArray[np.int64]  # layer k has the edges offsets[k]:offsets[k + 1]
    edges: NDArray[np.int32]  # (source, label, target), in each layer by target and then by label
    weights: NDArray[np.float32]  # of each edge: a log-probability
    # Of each layer: whether a piece of an example still learns the truth from it. A piece may
    # begin and end in any state, which suits stamps and grammars, but not "at least one".
    divisible: NDArray[np.bool_]
    # What may follow what, if between an example's ends the layers say no more. It is quicker.
    neighbours: NDArray[np.bool_] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.arrays().values())

    def arrays(self) -> dict[str, Any]:
        """The arguments that make it again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def layers(self) -> Layers:
        return Layers(self.offsets, self.edges, self.weights)

    @cached_property
    def mean_edges(self) -> float:
        """Of a part's layer."""
        sizes = np.append(np.diff(self.offsets), 0)
        return float(sizes[self.switches].sum() / max(len(self.switches), 1))

    def trellis(self, batch: Batch) -> Trellis:
        mask = None if self.neighbours is None else np.ascontiguousarray(self.neighbours, np.uint8)
        return Trellis(self.layers, batch, self.switches, mask)

    @classmethod
    def of(cls, automaton: Automaton, offsets: NDArray[np.int64]) -> "Constraints":
        """The same divisible automaton for each example."""
        builder = ConstraintBuilder()
        layers = builder.layers_of(automaton, divisible=True)
        return builder.build(layers[_roles(offsets)])

    @staticmethod
    def for_any_length(automaton: Automaton, start: int = 0) -> Trellis:
        layers = [_layer(edges, None, True) for edges in _edges_by_role(automaton, start)]
        return Trellis(_packed(np.empty(0, np.int32), layers).layers)

    def take(self, parts: NDArray[np.int64]) -> "Constraints":
        """Those of these parts, with only the layers that they use."""
        switches = self.switches[parts]
        used = np.zeros(len(self.divisible) + 1, bool)
        used[switches] = True
        used, sizes = used[:-1], np.diff(self.offsets)
        numbers = np.append(np.cumsum(used) - 1, FREE).astype(np.int32)
        kept = np.repeat(used, sizes)
        return Constraints(
            numbers[switches],
            _offsets(sizes[used]),
            self.edges[kept],
            self.weights[kept],
            self.divisible[used],
            self.neighbours,
        )

    @classmethod
    def concatenate(cls, pieces: Sequence["Constraints | int"]) -> "Constraints":
        """A number stands for so many parts with no constraint."""
        builder = ConstraintBuilder()
        switches = [
            builder.adopt(piece) if isinstance(piece, Constraints) else np.full(piece, FREE)
            for piece in pieces
        ]
        masks = [piece.neighbours for piece in pieces if isinstance(piece, Constraints)]
        alike = len({None if mask is None else mask.tobytes() for mask in masks}) == 1
        joined = builder.build(np.concatenate(switches))
        return replace(joined, neighbours=masks[0]) if alike else joined

    def freed(self, parts: NDArray[np.bool_]) -> "Constraints":
        return replace(self, switches=np.where(parts, np.int32(FREE), self.switches))

    def can_cut(self, offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
        """For each example, whether it may be cut in pieces."""
        return np.append(self.divisible, True)[np.append(self.switches, FREE)[offsets[:-1]]]

    def relabelled(self, meanings: NDArray[np.bool_]) -> "Constraints":
        """Over other labels: the old label k becomes each of those that ``meanings[k]`` marks."""
        old, new = np.nonzero(meanings)
        kept, chosen = _join(self.edges[:, 1], old)
        edges = self.edges[kept]
        edges[:, 1] = new[chosen]
        layers = np.searchsorted(self.offsets, kept, side="right") - 1
        order = np.lexsort((edges[:, 1], edges[:, 2], layers))
        offsets = _offsets(np.bincount(layers, minlength=len(self.divisible)))
        weights = self.weights[kept[order]]
        return Constraints(self.switches, offsets, edges[order], weights, self.divisible)

    def intersect(self, other: "Constraints", offsets: NDArray[np.int64]) -> "Constraints":
        builder = ConstraintBuilder()
        mine, theirs = builder.adopt(self), builder.adopt(other)
        switches = np.maximum(mine, theirs)
        for start, stop in pairwise(offsets.tolist()):
            if start < stop and mine[start] >= 0 and theirs[start] >= 0:
                switches[start:stop] = builder.product(mine[start:stop], theirs[start:stop])
        return builder.build(switches)

    def reconciled(
        self,
        given: "Constraints | None",
        offsets: NDArray[np.int64],
        codes: NDArray[np.int32],
        evidence: NDArray,
    ) -> tuple["Constraints", "Constraints | None", NDArray[np.int64]]:
        """This grammar, the labels' constraints under it, and the examples that break it.

        Real labels do break grammars, so those examples go without.
        """

        def under(grammar: Constraints) -> Constraints | None:
            return given and given.intersect(grammar.freed(given.switches == FREE), offsets)

        narrowed = under(self)
        both = narrowed.or_else(self) if narrowed else self
        breaks = both.dead_ends(offsets, codes, np.isfinite(evidence)) >= 0
        if not breaks.any():
            return self, narrowed, np.flatnonzero(breaks)
        allowed = self.freed(np.repeat(breaks, np.diff(offsets)))
        return allowed, under(allowed), np.flatnonzero(breaks)

    def or_else(self, other: "Constraints") -> "Constraints":
        """These, and the other's for the examples that have none."""
        builder = ConstraintBuilder()
        mine, theirs = builder.adopt(self), builder.adopt(other)
        return builder.build(np.where(mine == FREE, theirs, mine))

    def marginals(self, offsets: NDArray[np.int64], unary: NDArray) -> NDArray:
        """Each label's probability at each part, with no scores between parts."""
        return arrays.marginalize(*self._alone(offsets, unary), 1.0)[0]

    def argmax(self, offsets: NDArray[np.int64], unary: NDArray) -> NDArray[np.int32]:
        return arrays.decode(*self._alone(offsets, unary))

    def _alone(
        self, offsets: NDArray[np.int64], unary: NDArray
    ) -> tuple[AutomatonOracle, Batch, NDArray, NDArray]:
        batch, k = Batch(offsets), unary.shape[1]
        oracle = AutomatonOracle(k, unary.dtype, self.trellis(batch))
        pairwise = np.zeros((k + 2, oracle.stride), unary.dtype)
        return oracle, batch, np.ascontiguousarray(unary), pairwise

    def dead_ends(
        self, offsets: NDArray[np.int64], codes: NDArray[np.int32], allows: NDArray[np.bool_]
    ) -> NDArray[np.int64]:
        """For each example, the first position that no path reaches, or -1.

        A path takes only those labels that ``allows[code]`` marks.
        """
        batch = Batch(offsets, codes)
        return dead_ends(self.trellis(batch), batch, np.ascontiguousarray(allows, np.uint8))


class _Layer(NamedTuple):
    edges: NDArray[np.int32]
    weights: NDArray[np.float32]
    divisible: bool


class ConstraintBuilder:
    """Gathers layers, each distinct one once, and numbers them for use as switches."""

    def __init__(self) -> None:
        self._layers: list[_Layer] = []
        self._numbers: dict[tuple[bytes, bytes, bool], int] = {}
        self._products: dict[bytes, Switches] = {}

    def layer(
        self, edges: ArrayLike, weights: ArrayLike | None = None, divisible: bool = False
    ) -> int:
        """The switch for these (source, label, target) rows."""
        return self._number(_layer(edges, weights, divisible))

    def layers_of(self, automaton: Automaton, divisible: bool = False) -> Switches:
        by_role = _edges_by_role(automaton)
        return np.array([self.layer(edges, None, divisible) for edges in by_role], np.int32)

    def unrolled(self, automaton: Automaton, length: int) -> Switches:
        return self.layers_of(automaton)[_roles(np.array([0, length]))]

    def adopt(self, constraints: Constraints) -> Switches:
        """Its switches, in this builder's numbers."""
        bounds = pairwise(constraints.offsets.tolist())
        numbers = [
            self._number(_Layer(constraints.edges[a:b], constraints.weights[a:b], divisible))
            for (a, b), divisible in zip(bounds, constraints.divisible.tolist(), strict=True)
        ]
        return np.array([*numbers, FREE], np.int32)[constraints.switches]

    def product(self, first: Switches, second: Switches) -> Switches:
        """The intersection of two automata over one example."""
        pairs, inverse = np.unique((first.astype(np.int64) << 32) + second, return_inverse=True)
        if (key := pairs.tobytes()) not in self._products:
            layers = [(self._layers[p >> 32], self._layers[p & 0xFFFFFFFF]) for p in pairs.tolist()]
            numbers = [self._number(layer) for layer in _products(layers)]
            self._products[key] = np.array(numbers, np.int32)
        return self._products[key][inverse]

    def build(self, switches: NDArray[np.integer]) -> Constraints:
        return _packed(switches.astype(np.int32), self._layers).take(np.arange(len(switches)))

    def _number(self, layer: _Layer) -> int:
        key = layer.edges.tobytes(), layer.weights.tobytes(), layer.divisible
        if key not in self._numbers:
            self._numbers[key] = len(self._layers)
            self._layers.append(layer)
        return self._numbers[key]


def _layer(edges: ArrayLike, weights: ArrayLike | None, divisible: bool) -> _Layer:
    rows = np.asarray(edges, np.int32).reshape(-1, 3)
    order = np.lexsort(rows.T)
    scores = np.zeros(len(rows)) if weights is None else np.asarray(weights)[order]
    return _Layer(rows[order], scores.astype(np.float32), divisible)


def _packed(switches: Switches, layers: list[_Layer]) -> Constraints:
    return Constraints(
        switches,
        _offsets([len(layer.edges) for layer in layers]),
        np.concatenate([np.empty((0, 3), np.int32), *(layer.edges for layer in layers)]),
        np.concatenate([np.empty(0, np.float32), *(layer.weights for layer in layers)]),
        np.array([layer.divisible for layer in layers], bool),
    )


def _offsets(sizes: ArrayLike) -> NDArray[np.int64]:
    return np.append(0, np.cumsum(sizes)).astype(np.int64)


def _roles(offsets: NDArray[np.int64]) -> NDArray[np.int32]:
    """For each part: 0 if it is alone, 1 if it is the last, 2 if the first, and else 3."""
    roles, filled = np.full(offsets[-1], 3, np.int32), np.diff(offsets) > 0
    roles[offsets[:-1][filled]] -= 1
    roles[offsets[1:][filled] - 1] -= 2
    return roles


def _edges_by_role(automaton: Automaton, start: int = 0) -> list[NDArray[np.int32]]:
    edges = automaton.edges
    opens, closes = edges[:, 0] == start, automaton.accepting[edges[:, 2]]
    return [edges[opens & closes], edges[closes], edges[opens], edges]


def _join(left: NDArray[np.integer], right: NDArray[np.integer]) -> tuple[NDArray, NDArray]:
    """All pairs of places at which the two hold the same value."""
    order = np.argsort(right, kind="stable")
    starts = np.searchsorted(right, left, sorter=order)
    counts = np.searchsorted(right, left, "right", order) - starts
    if counts.sum() > MAX_EDGES:
        raise ValueError(
            f"Together, the constraints need over {MAX_EDGES:,} edges. Join fewer of them, or cut "
            "the sequence."
        )
    bounds = _offsets(counts)
    within = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], counts)
    return np.repeat(np.arange(len(left)), counts), order[within]


def _products(pairs: list[tuple[_Layer, _Layer]]) -> list[_Layer]:
    """The product of each pair, over those pairs of states that the start leads to."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    left, right = (_packed(np.empty(0, np.int32), list(side)) for side in zip(*pairs, strict=True))
    owners = [np.repeat(np.arange(len(pairs)), np.diff(side.offsets)) for side in (left, right)]
    a, b = _join((owners[0] << 32) + left.edges[:, 1], (owners[1] << 32) + right.edges[:, 1])
    ends = (left.edges[a, ::2].astype(np.int64) << 32) + right.edges[b, ::2]
    states, numbers = np.unique(np.append(ends, 0), return_inverse=True)
    sources, targets = numbers[:-1].reshape(-1, 2).T.astype(np.int32)
    graph = csr_array((np.ones(len(a)), (sources, targets)), (len(states), len(states)))
    reached = breadth_first_order(graph, 0, return_predecessors=False)
    numbers = np.full(len(states), -1)
    numbers[reached] = np.arange(len(reached))
    kept = numbers[sources] >= 0
    edges = np.column_stack([numbers[sources], left.edges[a, 1], numbers[targets]])[kept]
    weights = (left.weights[a] + right.weights[b])[kept]
    bounds = pairwise(np.searchsorted(owners[0][a][kept], np.arange(len(pairs) + 1)).tolist())
    return [
        _layer(edges[start:stop], weights[start:stop], first.divisible and second.divisible)
        for (start, stop), (first, second) in zip(bounds, pairs, strict=True)
    ]
