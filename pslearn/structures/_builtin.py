"""The built-in structures as users see them: the ``Structure`` protocol over compiled oracles."""

from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._core import passes
from pslearn._core.graph import pairwise_features
from pslearn._data import Packed, offsets_of, padded
from pslearn._features import (
    GraphEncoder,
    MatrixEncoder,
    PixelEncoder,
    Scaling,
    examples_of,
    is_sparse,
    n_rows,
    stack,
)
from pslearn._losses import Formula, Term
from pslearn.structures._base import CompiledIndependent, CompiledStructure
from pslearn.structures._chain import CompiledChain
from pslearn.structures._graph import Forest, Loopy
from pslearn.structures._grid import Directional, potts_grid

_PROTOCOL = (
    *("n_weights", "exact", "has_marginals", "nonnegative", "cost"),
    *("scores", "argmax", "unary_gradient", "pairwise_gradient", "marginals"),
)


def _unscaled(width: int, sparse: bool = False) -> MatrixEncoder:
    """An encoder that checks features and leaves their values alone."""
    state = {"width": width, "is_sparse": sparse, "scaling": Scaling()._state(), "kept": None}
    return MatrixEncoder._from_state({"dense": not sparse, **state})


@dataclass(frozen=True)
class BuiltIn:
    """Weights are a flattened matrix of ``n_states`` columns: pairwise rows, bias, features."""

    n_states: int
    n_features: int

    def __post_init__(self) -> None:
        for field in fields(self):
            value, least = getattr(self, field.name), int(field.name == "n_states")
            if field.type is bool and not isinstance(value, bool | np.bool_):
                raise ValueError(f"{field.name} must be True or False, got {value!r}")
            if field.type is int and not (isinstance(value, Integral) and int(value) >= least):
                raise ValueError(f"{field.name} must be an integer, {least} or more, got {value!r}")

    @property
    def _compiled(self) -> CompiledStructure:
        raise NotImplementedError

    @property
    def _as_built(self) -> bool:
        """Whether the compiled structure may stand in: no subclass has changed the protocol."""
        return all(
            name not in vars(self)
            and getattr(type(self), name, None) is getattr(BuiltIn, name, None)
            for name in _PROTOCOL
        )

    def _pack(self, X: Any) -> Packed:
        examples = examples_of(X, "example")
        matrix, place = stack(examples, self.n_features, "example", "part")
        rows = _unscaled(self.n_features, is_sparse(matrix)).transform(matrix, place)
        return Packed(rows, offsets_of(np.array(list(map(n_rows, examples)), np.int64)))

    def _padded(self, w: NDArray) -> NDArray[np.float64]:
        if np.shape(w) != (self.n_weights,):
            raise ValueError(f"w has shape {np.shape(w)}, not ({self.n_weights},)")
        return padded(np.reshape(w, (-1, self.n_states)), np.float64)

    def _unpadded(self, w: NDArray) -> NDArray[np.float64]:
        return w.reshape(-1, self._compiled.stride)[:, : self.n_states].astype(np.float64).ravel()

    def _split(self, matrix: NDArray) -> list[NDArray]:
        """Views of the pairwise rows of padded weights, and of the others."""
        return np.split(matrix, [self._compiled.n_pairwise_rows])

    def _table(self, data: Packed, table: NDArray, fill: float) -> NDArray:
        table, shape = np.asarray(table), (len(data.rows), self.n_states)
        if table.shape != shape:
            raise ValueError(f"the table has shape {table.shape}, but this example needs {shape}")
        if not (table < np.inf).all():
            raise ValueError("the table holds NaN or +inf")
        return padded(table, np.float64, fill)

    @property
    def n_weights(self) -> int:
        return (self._compiled.n_pairwise_rows + 1 + self.n_features) * self.n_states

    @property
    def exact(self) -> bool:
        return self._compiled.exact

    @property
    def has_marginals(self) -> bool:
        return self._compiled.has_marginals

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        rows, columns = np.divmod(self._compiled.nonnegative, self._compiled.stride)
        return rows * self.n_states + columns

    def scores(self, x: Any, w: NDArray) -> NDArray:
        """The (n_parts, n_states) unary scores."""
        data = self._pack([x])
        rows = self._split(self._padded(w))[1]
        out = np.empty((len(data.rows), self._compiled.stride))
        passes.score(data.features, data.batch, data.everything, rows, self.n_states, out)
        return out[:, : self.n_states]

    def argmax(self, x: Any, unary: NDArray, w: NDArray) -> NDArray:
        """The (n_parts,) best states under these unary scores."""
        data, compiled = self._pack([x]), self._compiled
        return passes.decode(
            compiled.oracle(data, np.float64),
            data.batch,
            data.everything,
            self._table(data, unary, -np.inf),
            self._split(self._padded(w))[0],
        )

    def unary_gradient(self, x: Any, residual: NDArray) -> NDArray:
        """The gradient of ``sum(residual * scores(x, w))``."""
        data, gradient = self._pack([x]), self._padded(np.zeros(self.n_weights))
        table, moving = self._table(data, residual, 0.0), np.ones(len(data.rows), np.float32)
        rows = self._split(gradient)[1]
        passes.scatter(data.features, data.batch, data.everything, table, moving, rows)
        return self._unpadded(gradient)

    def pairwise_gradient(self, x: Any, labels: NDArray) -> NDArray:
        """The gradient of the pairwise score of ``labels``."""
        data, compiled = self._pack([x]), self._compiled
        if np.shape(labels) != (len(data.rows),):
            raise ValueError(f"labels has shape {np.shape(labels)}, not ({len(data.rows)},)")
        gradient = self._padded(np.zeros(self.n_weights))
        states = np.ascontiguousarray(labels, np.int32)
        oracle = compiled.oracle(data, np.float64)
        self._split(gradient)[0][:] = pairwise_features(oracle, 0, states)
        return self._unpadded(gradient)

    def marginals(self, x: Any, unary: NDArray, w: NDArray) -> tuple[float, NDArray, NDArray]:
        """log Z, each part's marginals and the expected pairwise gradient, if ``has_marginals``."""
        if not self.has_marginals:
            raise ValueError(f"{type(self).__name__} has no exact marginals")
        data, compiled = self._pack([x]), self._compiled
        # log Z is the loss with no subtracted term, on an example whose every part has a label.
        data = replace(data, codes=np.ones(len(data.rows), np.int32))
        (evaluator,) = compiled.evaluators(data, Formula(Term(None, 1.0)), np.float64, 1)
        table, gradient = self._table(data, unary, -np.inf), self._padded(np.zeros(self.n_weights))
        marginals, norms = np.zeros_like(table), np.empty(len(table), np.float32)
        pairwise, counts = self._split(self._padded(w))[0], self._split(gradient)[0]
        (log_z,) = passes.evaluate(
            evaluator, data.batch, data.everything, table, pairwise, marginals, norms, counts
        )
        return float(log_z), marginals[:, : self.n_states], self._unpadded(gradient)


@dataclass(frozen=True)
class Independent(BuiltIn):
    """Parts with no scores between them. An example is an (n_parts, n_features) matrix.

    Parameters
    ----------
    n_states, n_features : int

    Examples
    --------
    >>> from pslearn.structures import Independent
    >>> Independent(n_states=3, n_features=4).n_weights  # a bias and four features for each state
    15
    """

    @property
    def _compiled(self) -> CompiledStructure:
        return CompiledIndependent(self.n_states)


@dataclass(frozen=True)
class Chain(BuiltIn):
    """Parts in a row, with transitions. An example is an (n_parts, n_features) matrix.

    Parameters
    ----------
    n_states, n_features : int

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.structures import Chain
    >>> chain, x = Chain(n_states=2, n_features=1), np.zeros((3, 1))
    >>> chain.argmax(x, np.array([[0, 1], [1, 0], [0, 1]]), np.zeros(chain.n_weights)).tolist()
    [1, 0, 1]
    """

    @property
    def _compiled(self) -> CompiledStructure:
        return CompiledChain(self.n_states)


@dataclass(frozen=True)
class Graph(BuiltIn):
    """Nodes joined by any edges. ``argmax`` is approximate, and there are no marginals.

    An example is ``(node features, edges)`` or ``(node features, edges, edge features)``, as for
    :class:`~pslearn.GraphLabeler`.

    Parameters
    ----------
    n_states, n_features : int
    n_edge_features : int, default 0
        Each has its own table of pair scores, beside the table that all edges share.
    directed : bool, default True
        If False, the order of an edge's two nodes does not matter.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.structures import Graph
    >>> triangle = (np.zeros((3, 1)), [(0, 1), (1, 2), (2, 0)])
    >>> Graph(2, 1).pairwise_gradient(triangle, [0, 0, 1])[:4].tolist()  # counts of label pairs
    [1.0, 1.0, 1.0, 0.0]
    """

    n_edge_features: int = 0
    directed: bool = True

    @property
    def _compiled(self) -> CompiledStructure:
        return Loopy(self.n_states, 1 + self.n_edge_features, self.directed)

    def _pack(self, X: Any) -> Packed:
        graphs = examples_of(X, "graph")
        sparse = any(isinstance(g, tuple | list) and g and is_sparse(g[0]) for g in graphs)
        nodes, edges = _unscaled(self.n_features, sparse), _unscaled(self.n_edge_features)
        return GraphEncoder(nodes, edges).pack(graphs)


@dataclass(frozen=True)
class Tree(Graph):
    """A :class:`Graph` without loops, in one piece or several. All its answers are exact.

    Parameters
    ----------
    n_states, n_features, n_edge_features, directed
        As for :class:`Graph`.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.structures import Tree
    >>> tree, star = Tree(2, 1), (np.zeros((3, 1)), [(0, 1), (0, 2)])
    >>> tree.marginals(star, np.zeros((3, 2)), np.zeros(tree.n_weights))[1][0].tolist()
    [0.5, 0.5]
    """

    @property
    def _compiled(self) -> CompiledStructure:
        n_tables = 1 + self.n_edge_features
        return Forest(self.n_states, n_tables, self.directed)

    def _pack(self, X: Any) -> Packed:
        data = super()._pack(X)
        for i in np.flatnonzero(~data.geometry.is_forest)[:1]:
            raise ValueError(f"graph {i} has a loop, so it is no Tree. Use Graph for it.")
        return data


@dataclass(frozen=True)
class Grid(BuiltIn):
    """Pixels and their neighbours. There are no marginals; two Potts states are cut exactly.

    An example is an (H, W, n_features) image, or a tuple of it and its edge features, as for
    :class:`~pslearn.GridSegmenter`. Parts are numbered row by row.

    Parameters
    ----------
    n_states, n_features : int
    n_edge_features : int, default 0
        With none of its own, an edge gets the similarities of its two pixels.
    neighbours : {4, 8}, default 4
    pairwise : {"potts", "directional"}, default "potts"
        A non-negative penalty for neighbours that differ, or a table for each direction.

    Examples
    --------
    >>> from pslearn.structures import Grid
    >>> Grid(n_states=2, n_features=3).exact, Grid(n_states=5, n_features=3).exact
    (True, False)
    """

    n_edge_features: int = 0
    neighbours: int = 4
    pairwise: str = "potts"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.neighbours not in (4, 8):
            raise ValueError(f"neighbours must be 4 or 8, got {self.neighbours!r}")
        if self.pairwise not in ("potts", "directional"):
            raise ValueError(f"pairwise must be 'potts' or 'directional', got {self.pairwise!r}")

    def _encoder(self) -> PixelEncoder:
        return PixelEncoder._from_state(
            {
                "diagonals": self.neighbours == 8,
                "signed": self.pairwise == "directional",
                "edge_scale": np.ones(self.n_edge_features) if self.n_edge_features else None,
                "pixels": _unscaled(self.n_features)._state(),
            }
        )

    @property
    def _compiled(self) -> CompiledStructure:
        per_edge = self._encoder().n_edge_features
        if self.pairwise == "directional":
            return Directional(self.n_states, self.neighbours // 2 * per_edge)
        return potts_grid(self.n_states, per_edge)

    def _pack(self, X: Any) -> Packed:
        return self._encoder().transform(X)
