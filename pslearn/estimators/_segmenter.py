"""The estimator for images."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._checks import check_choice
from pslearn._data import Packed, Tables, labelled_tiles
from pslearn._features import PixelEncoder
from pslearn._model import Model
from pslearn._storage import require
from pslearn._training import Problem, Settings, Trained, fit_temperature
from pslearn.estimators._base import Prepared, checked_weights
from pslearn.estimators._feature_estimator import FeatureEstimator
from pslearn.estimators._shared_docs import document
from pslearn.structures import CompiledStructure, Cut, Directional, potts_grid

_LARGEST_WHOLE = 1 << 18  # pixels
_TILE_SIDE = 128
_CALIBRATION_PIXELS = 1 << 18


@document
class GridSegmenter(FeatureEstimator):
    """Labels every pixel of an image, and learns from scribbles and other partial masks.

    X is a list of (H, W, D) arrays of pixel features, of any heights and widths;
    :func:`pslearn.images.pixel_features` makes them from plain images. y is a list of (H, W) arrays
    of labels. A label may be missing, a set of candidates, ``Not(label)`` or a dict of
    probabilities.

    Each pair of neighbours has a constant feature and two that say how alike the pixels are. To
    give your own in place of those two, make each image a tuple ``(pixels, vertical, horizontal)``
    with shapes (H - 1, W, F) and (H, W - 1, F). With eight neighbours, add the (H - 1, W - 1, F)
    features of the edges that run down to the right, and of those that run down to the left.

    Parameters
    ----------
    {shared_parameters}
    pairwise : {"potts", "directional"}, default "potts"
        "potts": neighbours that differ pay a coupling, made of edge features and weights that are
        both non-negative. It is solved by graph cuts, exactly for two labels. "directional": each
        direction and edge feature scores every ordered pair of labels, with either sign. It is
        solved approximately, by message passing.
    neighbours : {4, 8}, default 4

    Attributes
    ----------
    {shared_attributes}
    exact_ : bool
        Whether predictions are sure to have the highest score.

    Notes
    -----
    An image of more than 512 x 512 pixels is trained on as tiles of about 128 x 128, each an
    example. Prediction always sees the whole image.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn import GridSegmenter
    >>> truth = np.tri(20, dtype=int)
    >>> image = truth[..., None] + np.random.default_rng(0).normal(0, 0.3, (20, 20, 2))
    >>> scribbles = np.full((20, 20), -1)
    >>> scribbles[15, :12], scribbles[4, 8:] = 1, 0
    >>> model = GridSegmenter(missing_label=-1).fit([image], [scribbles])
    >>> model.score([image], [truth]) > 0.97
    True
    """

    _unit = "image"
    pairwise: str
    neighbours: int
    exact_: bool

    def __init__(
        self,
        loss: str = "ramp",
        *,
        surrogate: str = "softmax",
        solver: str = "auto",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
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
        pairwise: str = "potts",
        neighbours: int = 4,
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
        sample_weight : array of shape (n_images,), optional
        validation : (X, y), optional
            Images to stop early on. Their labels may be partial.
        """
        self._settings().check_structure(Cut(2, 0))
        return self._fit(X, y, sample_weight, validation)

    def predict(self, X: Any, *, pinned: Any = None, decoding: str = "auto") -> list[NDArray]:
        """One (H, W) array of labels per image.

        Parameters
        ----------
        X : as in ``fit``
        pinned : like y, optional
            Scribbles that the prediction must respect. They pull on their neighbours too.
        decoding : {"auto", "posterior"}, default "auto"
            "auto" is the rule that the loss was trained for: as a rule the best labelling.
            "posterior" gives each pixel the least expected cost under ``predict_marginals``.
        """
        check_choice("decoding", decoding, ("auto", "posterior"))
        model = self._fitted()
        query = self._query(model, X, pinned)
        decided = model.decide(query) if decoding == "auto" else model.gains(query).argmax(axis=1)
        return _images(model.decisions[decided], query.data)

    def predict_marginals(self, X: Any, *, pinned: Any = None) -> list[NDArray[np.float64]]:
        """One (H, W, n_classes) array of confidences per image, last axis as ``classes_``.

        They are approximate (loopy belief propagation), and the most confident label can differ
        from that of ``predict`` near a boundary.
        """
        model = self._fitted()
        query = self._query(model, X, pinned)
        return _images(model.probabilities(query), query.data)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the pixels that y labels.

        Under an annotation channel it is corrected for the channel, and with ``cost`` or
        ``reject_cost`` it is one less the mean cost.
        """
        return self._score(X, y, sample_weight)

    @property
    def pairwise_(self) -> NDArray[np.float64]:
        """The weights of the edge features, the constant first.

        For "potts", one coupling each. For "directional", an array of scores with the axes
        (direction, feature, label of the upper or left pixel, label of the other).
        """
        model = self._fitted()
        structure, encoder = model.structure, model.encoder
        rows = structure.split(model.weights)[0].astype(np.float64)
        scale = np.ones(encoder.n_edge_features)
        if encoder.edge_scale is not None:
            scale[1:] = encoder.edge_scale
        if not encoder.signed:
            return np.maximum(rows[:, 0], 0) * scale
        k = structure.n_states
        return rows[:, :k].reshape(-1, len(scale), k, k) * scale[:, None, None]

    def _new_encoder(self) -> PixelEncoder:
        check_choice("pairwise", self.pairwise, ("potts", "directional"))
        if not (isinstance(self.neighbours, int | np.integer) and self.neighbours in (4, 8)):
            raise ValueError(f"neighbours must be 4 or 8, got {self.neighbours!r}")
        return PixelEncoder(bool(self.neighbours == 8), self.pairwise == "directional")

    def _pack(self, encoder: PixelEncoder, X: Any, grow: bool, **layout: Any) -> Packed:
        if not grow:
            return encoder.transform(X)
        wanted = self._new_encoder()
        if (wanted.diagonals, wanted.signed) != (encoder.diagonals, encoder.signed):
            raise ValueError(
                "pairwise or neighbours has changed since the model was fitted, so training cannot "
                "go on from it. Call fit with warm_start=False."
            )
        return encoder.fit_transform(X)

    def _label_shapes(self, data: Packed) -> NDArray[np.int64]:
        return data.geometry.shapes

    def _structure(self, n_states: int, n_features: int, data: Packed) -> CompiledStructure:
        n_edge_features = data.geometry.edge_features.shape[1]
        if self.pairwise == "directional":
            return Directional(n_states, n_features, self.neighbours // 2 * n_edge_features)
        return potts_grid(n_states, n_features, n_edge_features)

    def _problem(self, structure: Any, data: Packed, tables: Tables, sample_weight: Any) -> Problem:
        weights = checked_weights(sample_weight, len(data), self._unit)
        tiles = labelled_tiles(replace(data, sample_weight=weights), _LARGEST_WHOLE, _TILE_SIDE)
        return super()._problem(structure, tiles, tables, tiles.sample_weight)

    def _adopt(self, prepared: Prepared, settings: Settings, trained: Trained) -> Self:
        # The temperature must suit the strength of these couplings, which trial fits only roughly
        # share. Training labels can set it when they far outnumber the weights and some are missed.
        problem = prepared.problem
        n_features = problem.structure.n_features
        if not settings.target.per_part and problem.n_labelled >= 10 * (1 + n_features):
            step = -(-problem.counts.sum() // _CALIBRATION_PIXELS)
            sample = problem.sample(np.arange(0, problem.n_examples, step))
            if sample.errors(trained.weights).sum() >= 20:
                temperature, _ = fit_temperature([(sample, trained.weights)])
                trained = replace(trained, temperature=temperature)
        return super()._adopt(prepared, settings, trained)

    def _check_stored(self, model: Model) -> None:
        encoder = model.encoder
        n_tables = (2 + 2 * encoder.diagonals) if encoder.signed else 1
        require(model.structure.n_edge_features == n_tables * encoder.n_edge_features, "the edges")

    def _own_attributes(self, model: Model) -> dict[str, Any]:
        return {"exact_": model.structure.exact or self._settings().target.per_part}


def _images(stacked: NDArray, data: Packed) -> list[NDArray]:
    pieces = zip(data.cut(stacked), data.geometry.shapes.tolist(), strict=True)
    return [piece.reshape(*shape, *stacked.shape[1:]) for piece, shape in pieces]
