"""The labeller for trees and graphs."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, read_only
from pslearn._features import GraphEncoder
from pslearn._model import Model
from pslearn._storage import require
from pslearn.estimators._base import FitInput
from pslearn.estimators._feature_estimator import FeatureEstimator
from pslearn.estimators._shared_docs import document
from pslearn.structures import Forest, Loopy


@document
class GraphLabeler(FeatureEstimator):
    """Labels the nodes of trees and graphs, and learns from partial and weak labels.

    X is a list of graphs. A graph is ``(node features, edges)`` or ``(node features, edges, edge
    features)``, of shapes (n_nodes, D), (n_edges, 2) and (n_edges, F). Nodes are numbered from 0,
    and each pair is listed once. y has a list of labels per graph. A label may be None (missing),
    a set of candidates, ``Not(label)`` or a dict of probabilities.

    A graph without loops is solved exactly. One with loops gets an approximate labelling (TRW-S)
    and approximate confidence; training on it cannot use the likelihood, and certifies no gap.

    Parameters
    ----------
    {shared_parameters}
    {hidden_parameter}
    {estimator_parameter}
    directed : bool, default True
        Whether the order of an edge's two nodes means something, as from parent to child. Set it
        to False for neighbours such as superpixels.

    Attributes
    ----------
    {shared_attributes}
    exact_ : bool
        Whether every training graph was free of loops.

    Examples
    --------
    >>> from pslearn import GraphLabeler
    >>> star = [(0, 1), (0, 2), (0, 3)]
    >>> X = [([[1.0], [0], [0], [0]], star), ([[-1.0], [0], [0], [0]], star)]
    >>> y = [["red", "red", None, "red"], ["blue", None, "blue", {"blue"}]]
    >>> GraphLabeler().fit(X, y).predict([([[-1.0], [0], [0]], [(0, 1), (1, 2)])])
    [['blue', 'blue', 'blue']]
    """

    _unit = "graph"
    directed: bool
    exact_: bool

    def __init__(
        self,
        loss: str = "ramp",
        *,
        surrogate: str = "softmax",
        solver: str = "auto",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        hidden: int | str | None = None,
        estimator: Any = None,
        max_iter: int | None = None,
        tol: float | None = None,
        cost: Any = None,
        reject_cost: float | None = None,
        reject_label: Any = None,
        class_weight: Any = None,
        annotation: Any = None,
        missing_label: Any = None,
        early_stopping: bool = False,
        n_iter_no_change: int = 5,
        max_time: float | None = None,
        callback: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
        directed: bool = True,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        validation: tuple[Any, Any] | None = None,
    ) -> Self:
        """Learn from the labels that y has. If this fails, an earlier model stays as it was.

        Parameters
        ----------
        X, y : see the class
        sample_weight : array of shape (n_graphs,), optional
        validation : (X, y), optional
            Graphs to stop early on. Their labels may be partial.
        """
        return self._fit(FitInput(X, y, sample_weight), validation)

    def predict(self, X: Any, *, pinned: Any = None) -> list[list[Any]]:
        """One list of labels per graph.

        Parameters
        ----------
        X : as in ``fit``
        pinned : like y, optional
            Labels, sets or ``Not`` that the prediction must respect; None leaves a node free.
            Their neighbours follow them, so pin what you know of a graph to fill in the rest.
        """
        model = self._fitted()
        query = self._query(model, X, pinned)
        return query.data.cut(model.values(self._decide(model, query)))

    def predict_marginals(self, X: Any, *, pinned: Any = None) -> list[NDArray[np.float64]]:
        """One (n_nodes, n_classes) array of probabilities per graph, columns as ``classes_``.

        On a graph with loops they come from belief propagation, and are approximate.
        """
        model = self._fitted()
        query = self._query(model, X, pinned)
        return query.data.cut(model.probabilities(query))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labels that y has.

        Under an annotation channel it is corrected for the channel, and with ``cost`` or
        ``reject_cost`` it is one less the mean cost.
        """
        return self._score(X, y, sample_weight)

    @property
    def pairwise_(self) -> NDArray[np.float64]:
        """(1 + F, n_classes, n_classes) scores of an edge's first and second label.

        An edge adds table 0 and each further table times its feature, in the units of X.
        """
        model = self._fitted()
        structure, edges, k = model.structure, model.encoder.edges, model.structure.n_states
        tables = model.compiled.split(model.weights)[0][:, :k].reshape(-1, k, k).astype(np.float64)
        tables[1:] *= edges.scale[:, None, None]
        tables[0] -= np.tensordot(edges.shift, tables[1:], 1)
        assert isinstance(structure, Forest)
        return read_only(tables if structure.directed else (tables + tables.transpose(0, 2, 1)) / 2)

    def _new_encoder(self) -> GraphEncoder:
        return GraphEncoder.new()

    def _pack(self, encoder: GraphEncoder, X: Any, grow: bool, lengths: Any = None) -> Packed:
        return encoder.pack(X)

    def _structure(self, n_states: int, data: Packed) -> Forest:
        if not isinstance(self.directed, bool | np.bool_):
            raise ValueError(f"directed must be True or False, got {self.directed!r}")
        kind = Forest if data.geometry.exact else Loopy
        return kind(n_states, data.geometry.features.shape[1], bool(self.directed))

    def _check_stored(self, model: Model) -> None:
        structure, width = model.structure, 1 + model.encoder.edges.width
        require(isinstance(structure, Forest) and structure.n_edge_features == width, "the edges")

    def _own_attributes(self, model: Model) -> dict[str, Any]:
        return {"exact_": model.structure.exact}
