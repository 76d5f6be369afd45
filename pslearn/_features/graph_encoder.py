"""Users' graphs, checked and stacked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._core.graph import Graphs, distinct_rows
from pslearn._data import Packed, offsets_of
from pslearn._features.matrix_encoder import MatrixEncoder, Place, as_csr, as_matrix, is_sparse
from pslearn._features.table_columns import is_frame, joined_frames

_FORMS = "(node features, edges) or (node features, edges, edge features)"


def examples_of(X: Any, unit: str) -> list[Any]:
    """``X`` as a list, read once."""
    if isinstance(X, str | bytes | Mapping) or is_sparse(X) or not isinstance(X, Iterable):
        raise ValueError(f"X must be a list with one entry per {unit}, got {type(X).__name__}.")
    return list(X)


def stack(
    matrices: Sequence[Any], width: int | None, unit: str, what: str, by_name: bool = False
) -> tuple[Any, Place]:
    """One matrix from one per example, and a function that names its rows.

    Their ``width`` is that of the first one with rows, unless it is given. With ``by_name``,
    data frames stay one.
    """
    if by_name and len(matrices) and all(map(is_frame, matrices)):
        offsets = offsets_of(np.array([len(frame) for frame in matrices], np.int64))
        return joined_frames(matrices, unit), _place(offsets, unit, what)
    blocks = [
        np.empty((0, 0))
        if isinstance(m, list | tuple) and not m
        else as_matrix(m, f"In {unit} {i}, the matrix of {what} features")
        for i, m in enumerate(matrices)
    ]
    offsets = offsets_of(np.array([block.shape[0] for block in blocks], np.int64))
    filled = {i: block for i, block in enumerate(blocks) if block.shape[0]}
    if width is None:
        width = next(iter([*filled.values(), *blocks, np.empty((0, 0))])).shape[1]
    for i, block in filled.items():
        if block.shape[1] != width:
            raise ValueError(
                f"{unit} {i} has {block.shape[1]} {what} features, but {width} are expected. "
                f"Give every {unit} the same columns, in training and in prediction."
            )

    place = _place(offsets, unit, what)
    if any(map(is_sparse, filled.values())):
        from scipy import sparse

        rows = [as_csr(b) if is_sparse(b) else sparse.csr_matrix(b) for b in filled.values()]
        return sparse.vstack(rows, format="csr"), place
    return np.concatenate(list(filled.values()) or [np.empty((0, width))]), place


def _place(offsets: NDArray[np.int64], unit: str, what: str) -> Place:
    def place(row: int) -> str:
        i = int(np.searchsorted(offsets, row, side="right")) - 1
        return f"{unit} {i}, {what} {row - offsets[i]}"

    return place


def n_rows(matrix: Any) -> int:
    return matrix.shape[0] if is_sparse(matrix) else len(matrix)


@dataclass(frozen=True)
class GraphEncoder:
    """The encoders of node and of edge features. The first ``pack`` fits them."""

    nodes: MatrixEncoder
    edges: MatrixEncoder

    @classmethod
    def new(cls) -> "GraphEncoder":
        return cls(MatrixEncoder(), MatrixEncoder(dense=True))

    @property
    def n_dense(self) -> int:
        return self.nodes.n_dense

    @property
    def n_sparse(self) -> int:
        return self.nodes.n_sparse

    @property
    def scale(self) -> NDArray[np.float64]:
        return self.nodes.scale

    @property
    def shift(self) -> NDArray[np.float64]:
        return self.nodes.shift

    def pack(self, X: Any) -> Packed:
        """Every edge gets a constant feature in front of its own."""
        return _pack(X, self.nodes, self.edges)

    def copy(self) -> "GraphEncoder":
        return GraphEncoder(self.nodes.copy(), self.edges.copy())

    def subset(self, sparse_ids: Any) -> "GraphEncoder":
        return GraphEncoder(self.nodes.subset(sparse_ids), self.edges)

    def _state(self) -> dict[str, Any]:
        return {"nodes": self.nodes._state(), "edges": self.edges._state()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "GraphEncoder":
        nodes, edges = (MatrixEncoder._from_state(state[name]) for name in ("nodes", "edges"))
        if edges.width is None or edges.n_dense != edges.width:
            raise ValueError("edge features must be dense, and their number known")
        return cls(nodes, edges)


def _pack(X: Any, nodes: MatrixEncoder, edges: MatrixEncoder) -> Packed:
    graphs = examples_of(X, "graph")
    for i, graph in enumerate(graphs):
        is_record = isinstance(graph, np.ndarray) and graph.dtype == object and graph.ndim == 1
        if not (isinstance(graph, tuple | list) or is_record) or len(graph) not in (2, 3):
            raise ValueError(
                f"graph {i} must be a tuple, {_FORMS}, but it is a {type(graph).__name__} "
                "of another form. X is a list of such tuples, even for one graph."
            )
    matrix, place = stack(
        [graph[0] for graph in graphs], nodes.width, "graph", "node", by_name=True
    )
    rows = nodes.fit_transform(matrix, place)
    offsets = offsets_of(np.array([n_rows(graph[0]) for graph in graphs], np.int64))

    pairs = [_pairs(graph[1], i) for i, graph in enumerate(graphs)]
    given = [_edge_features(graph, len(ends)) for graph, ends in zip(graphs, pairs, strict=True)]
    matrix, place = stack(given, edges.width, "graph", "edge", by_name=True)
    for i, (ends, block) in enumerate(zip(pairs, given, strict=True)):
        if len(ends) != n_rows(block):
            raise ValueError(
                f"graph {i} has {len(ends)} edges but {n_rows(block)} rows of edge features. "
                "Give one row per edge."
            )
    features = np.insert(edges.fit_transform(matrix, place).dense, 0, 1, axis=1)
    distinct, kinds = distinct_rows(features)
    geometry = Graphs(
        offsets,
        offsets_of(np.array([len(ends) for ends in pairs], np.int64)),
        np.concatenate([np.empty((0, 2), np.int64), *pairs]),
        *((distinct, kinds) if 2 * len(distinct) <= len(features) else (features, None)),
    )
    _refuse_repeats(geometry)
    return Packed(rows, offsets, geometry=geometry)


def _edge_features(graph: Sequence[Any], n_edges: int) -> Any:
    """A matrix with no columns if the graph has none, and with one for a number per edge."""
    given = graph[2] if len(graph) == 3 else None
    if given is None:
        return np.empty((n_edges, 0))
    is_flat = isinstance(given, list | tuple) and all(isinstance(v, Real) for v in given)
    if is_flat or (getattr(given, "ndim", 2) == 1 and not is_sparse(given)):
        return np.asanyarray(given).reshape(-1, 1)
    return given


def _pairs(edges: Any, graph: int) -> NDArray[np.int64]:
    advice = "Give an (n_edges, 2) array of node numbers"
    if is_sparse(edges):
        raise ValueError(
            f"The edges of graph {graph} are a sparse matrix. {advice}, such as "
            "np.column_stack(scipy.sparse.triu(adjacency, 1).nonzero())."
        )
    try:
        pairs = np.asarray(edges if hasattr(edges, "shape") else list(edges))
    except (TypeError, ValueError):
        raise ValueError(f"The edges of graph {graph} are not pairs. {advice}.") from None
    if pairs.size == 0:
        return np.empty((0, 2), np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iuf":
        turn = ", which is the transpose of this" if pairs.ndim == 2 == len(pairs) else ""
        raise ValueError(
            f"The edges of graph {graph} have shape {pairs.shape} and type {pairs.dtype}. "
            f"{advice}{turn}."
        )
    with np.errstate(invalid="ignore"):
        numbers = pairs.astype(np.int64)
    for e in np.flatnonzero((numbers != pairs).any(axis=1))[:1]:
        raise ValueError(
            f"graph {graph}, edge {e}: {tuple(pairs[e].tolist())} is not a pair of node numbers."
        )
    return numbers


def _refuse_repeats(graphs: Graphs) -> None:
    """A repeat is seldom meant, and it would turn a tree into a graph with loops."""
    if graphs.exact:
        return
    owner = np.repeat(np.arange(len(graphs)), np.diff(graphs.edge_offsets))
    u, v = graphs.edges.T
    keys = (graphs.part_offsets[owner] + np.minimum(u, v)) << 30 | np.maximum(u, v)
    order = np.argsort(keys, kind="stable")
    for at in np.flatnonzero(np.diff(keys[order]) == 0)[:1]:
        first, second = order[at : at + 2]
        start = graphs.edge_offsets[owner[first]]
        raise ValueError(
            f"graph {owner[first]}: edges {first - start} and {second - start} both join nodes "
            f"{u[first]} and {v[first]}. List each pair once, in one direction, as "
            "np.unique(np.sort(edges, axis=1), axis=0) does; edge features can tell kinds apart."
        )
