"""The estimator for images and volumes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from pslearn._common import check_choice, is_a
from pslearn._data import MISSING, Packed, Tables, checked_spacing, edge_steps, read_only
from pslearn._features import UNITS, Image, PixelEncoder, Tile, count_axes, list_images
from pslearn._model import Model
from pslearn._predictors import CompiledPredictor, Predictor
from pslearn._storage import require
from pslearn._training import Options, Problem, Settings, Trained, fit_couplings, fit_temperature
from pslearn.annotation import Codebook
from pslearn.estimators._base import FitInput, Prepared, TrainArguments, checked_weights
from pslearn.estimators._feature_estimator import FeatureEstimator
from pslearn.estimators._mask_gaps import refuse_gap_as_class
from pslearn.estimators._masks import encode_masks
from pslearn.estimators._scorer_choice import check_scorer, scorer_options
from pslearn.estimators._shared_docs import document
from pslearn.estimators._tiles import are_sparse, labelled_tiles, lie_inside_regions, sampled_blocks
from pslearn.solvers import Monitor
from pslearn.structures import CompiledStructure, Cut, Directional, Uncoupled, potts_grid

_CALIBRATION_PIXELS = 1 << 16
# Beyond it, belief propagation is sure of whatever its first sweep found.
_FREEZING_COUPLING = 2.5
_UNLABELLED_SHARE = 0.05  # beside the labelled pixels, to scale a hidden layer's inputs
_JUDGED_PIXELS = 4000  # with so many labels, one fold judges the candidates well enough


@dataclass(frozen=True, eq=False, kw_only=True)
class _Apart(Prepared):
    """The labelled pixels on their own, and what is needed to couple them afterwards."""

    structure: CompiledStructure
    blocks: Packed | None  # None if the loss has no couplings
    are_inside: bool


@document
class GridSegmenter(FeatureEstimator):
    """Labels every pixel of an image or a volume, and learns from scribbles and partial masks.

    X is a list of (H, W, D) arrays of pixel features, of any heights and widths;
    :func:`pslearn.images.pixel_features` makes them from plain images. y is a list of (H, W) arrays
    of labels. A label may be missing, a set of candidates, ``Not(label)`` or a dict of
    probabilities. For volumes, give (Z, H, W, D) features and (Z, H, W) labels.

    A pixel with a NaN or masked feature holds no data: it is not trained on or scored, it pulls on
    no neighbour, and the results for its image are masked arrays.

    Each pair of neighbours has a constant feature and two that say how alike the pixels are. To
    give your own in place of those two, make each image a tuple ``(pixels, vertical, horizontal)``
    with shapes (H - 1, W, F) and (H, W - 1, F). With eight neighbours, add the (H - 1, W - 1, F)
    features of the edges that run down to the right, and of those that run down to the left. A
    volume's tuple is ``(voxels, depth, vertical, horizontal)``.

    Parameters
    ----------
    {shared_parameters}
    {hidden_parameter}
    {estimator_parameter}
    pairwise : {"potts", "directional"}, default "potts"
        "potts": neighbours that differ pay a coupling, made of edge features and weights that are
        both non-negative. It is solved by graph cuts, exactly for two labels. "directional": each
        direction and edge feature scores every ordered pair of labels, with either sign. It is
        solved approximately, by message passing.
    neighbours : {4, 6, 8}, default 4
        Those of a pixel within its image. A voxel also has one in the slice on each side, so for
        volumes 4 and 6 mean the same.
    spacing : floats, optional
        A pixel's size along each axis, in any unit. Potts couplings are divided by the distance
        between the neighbours, so that slices which lie far apart pull less on each other.

    Attributes
    ----------
    {shared_attributes}
    exact_ : bool
        Whether predictions are sure to have the highest score.

    Notes
    -----
    On scribbles and points, the scores are fitted to the labelled pixels alone, and the couplings
    are then chosen by a few cuts. Denser labels train both together, on tiles around them. Either
    way each tile is an example. Prediction always sees the whole image.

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
    spacing: Any
    exact_: bool

    def __init__(
        self,
        loss: str = "ramp",
        *,
        surrogate: str = "softmax",
        solver: str = "auto",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        hidden: int | str | None = "auto",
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
        pairwise: str = "potts",
        neighbours: int = 4,
        spacing: Any = None,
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
        self._settings().check_structure(Cut(2))
        return self._fit(FitInput(X, y, sample_weight), validation)

    def predict(self, X: Any, *, pinned: Any = None, decoding: str = "auto") -> list[NDArray]:
        """One (H, W) array of labels per image, or (Z, H, W) per volume.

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
        rows = model.compiled.split(model.weights)[0].astype(np.float64)
        scale = np.ones(encoder.n_edge_features)
        if encoder.edge_scale is not None:
            scale[1:] = encoder.edge_scale
        if not encoder.signed:
            return read_only(np.maximum(rows[:, 0], 0) * scale)
        k = structure.n_states
        return read_only(rows[:, :k].reshape(-1, len(scale), k, k) * scale[:, None, None])

    def _encoder_for(self, n_axes: int, old: Model | None) -> PixelEncoder:
        check_choice("pairwise", self.pairwise, ("potts", "directional"))
        choices = (4, 6) if n_axes == 3 else (4, 8)
        if not (is_a(Integral, self.neighbours) and self.neighbours in choices):
            raise ValueError(
                f"neighbours must be 4 or {choices[1]} for {UNITS[n_axes]}s, "
                f"got {self.neighbours!r}"
            )
        wanted = bool(self.neighbours == 8), self.pairwise == "directional"
        spacing = checked_spacing(self.spacing, n_axes)
        if old is None:
            return PixelEncoder(wanted[0], wanted[1], spacing)
        if (old.encoder.diagonals, old.encoder.signed) != wanted or old.encoder.spacing != spacing:
            raise ValueError(
                "pairwise, neighbours, spacing or the number of axes has changed since the model "
                "was fitted, so training cannot go on from it. Call fit with warm_start=False."
            )
        return old.encoder.copy()

    def _prepare(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        """The labels come first here, since they say which pixels need encoding."""
        X, y, sample_weight = given.X, given.y, given.sample_weight
        self._require_labels(y)
        items, y = list_images(X), list(y) if isinstance(y, Iterator) else y
        n_axes = count_axes(items, y if isinstance(y, Iterable) else ())
        encoder = self._encoder_for(n_axes, old)
        images = encoder.read(items)
        if not any(image.pixels.size for image in images):
            raise ValueError(
                "X has no pixels, or no features. Give a list of (height, width, features) arrays."
            )
        codebook, masks = encode_masks(self._codebook(old, None), y, images, UNITS[n_axes])
        counts = np.sum([np.bincount(m.ravel(), minlength=codebook.n_codes) for m in masks], axis=0)
        if old is None and not counts[1:].any():
            codebook.check(counts)  # it refuses, before the scaling is fitted to no pixels
        if self.missing_label is None and self.annotation is None and old is None:
            refuse_gap_as_class(codebook, masks)
        weights = checked_weights(sample_weight, len(images), UNITS[n_axes])
        weights = np.ones(len(images)) if weights is None else weights
        tiles = labelled_tiles([mask != MISSING for mask in masks], encoder.spacing)
        is_apart = self._trains_apart(settings, images) and (
            settings.target.per_part or are_sparse(int(counts[1:].sum()), tiles)
        )

        def packed(tiles: list[Tile], is_apart: bool) -> Packed:
            codes = [masks[tile.image][tile.window] for tile in tiles]
            if is_apart:
                data = encoder.fit_transform_apart(images, tiles, [c != MISSING for c in codes])
                codes = [own[own != MISSING] for own in codes]
            else:
                data = encoder.fit_transform(images, tiles)
            own = None if sample_weight is None else weights.take([tile.image for tile in tiles])
            stacked = np.concatenate([np.empty(0, np.int32), *codes], axis=None)
            return replace(data, codes=stacked, sample_weight=own)

        data = packed(tiles, is_apart)
        tables, predictor = self._lay_out(settings, old, encoder, codebook, counts, data)
        structure = predictor.structure
        if is_apart:
            uncoupled = Uncoupled(structure.n_states, encoder.n_edge_features)
            predictor = predictor.with_structure(uncoupled)
        problem = self._problem(predictor, data, tables, data.sample_weight)
        parts = encoder, codebook, problem, counts, self._extras(problem, codebook, old)
        if not is_apart:
            return Prepared(*parts)
        if settings.target.per_part:
            return _Apart(*parts, structure=structure, blocks=None, are_inside=False)
        counted = [mask * (weight > 0) for mask, weight in zip(masks, weights, strict=True)]
        blocks = sampled_blocks(counted)
        are_inside = lie_inside_regions([masks[block.image][block.window] for block in blocks])
        return _Apart(
            *parts, structure=structure, blocks=packed(blocks, False), are_inside=are_inside
        )

    def _trains_apart(self, settings: Settings, images: list[Image]) -> bool:
        """Whether the labelled pixels alone can give the scores, and a search the couplings."""
        if self.pairwise != "potts" or images[0].edges or self._classifier is not None:
            return False
        is_default = settings.target.annealed and settings.asked_solver is None
        is_plain = self.reject_cost is None and self.cost is None and self.annotation is None
        return settings.target.per_part or (is_default and is_plain)

    def _check_scorer(self, settings: Settings, old: Model | None) -> None:
        if self.hidden == "auto" and not self._may_add_layer(settings):
            check_scorer(None, self.estimator, settings, old)
        else:
            super()._check_scorer(settings, old)

    def _may_add_layer(self, settings: Settings) -> bool:
        return self.estimator is None and settings.asked_solver is None and not settings.l1_ratio

    def _predictors(
        self,
        prepared: Prepared,
        settings: Settings,
        old: Model | None,
        rng: np.random.Generator,
        is_stream: bool = False,
    ) -> dict[str, Predictor]:
        """A hidden layer is offered only where its steps need no cuts, unless it was asked for.

        Strokes are too easy to show what it gains elsewhere, so on them it is preferred.
        """
        blocks = prepared.blocks if isinstance(prepared, _Apart) else None
        is_off = self.hidden == "auto" and not (blocks and self._may_add_layer(settings))
        hidden = None if is_off else self.hidden
        around = []
        if blocks:  # or it would magnify a feature that hardly varies along the strokes
            size = math.ceil(_UNLABELLED_SHARE * prepared.problem.n_labelled)
            around.append(blocks.rows.take(rng.integers(len(blocks.rows), size=size)))
        found = scorer_options(prepared.problem, hidden, old, settings, rng, is_stream, around)
        return dict(reversed(found.items())) if _are_inside(prepared) else found

    def _train(
        self,
        prepared: Prepared,
        options: Options,
        settings: Settings,
        monitor: Monitor,
        rng: np.random.Generator,
        **arguments: Unpack[TrainArguments],
    ) -> Trained:
        if isinstance(prepared, _Apart):
            n_folds = math.ceil(_JUDGED_PIXELS / max(prepared.problem.n_labelled, 1))
            options = replace(options, most_folds=n_folds)
        trained = super()._train(prepared, options, settings, monitor, rng, **arguments)
        if not isinstance(prepared, _Apart):
            return trained
        predictor = cast(CompiledPredictor, trained.predictor).with_structure(prepared.structure)
        if prepared.blocks is None:
            return replace(trained, predictor=predictor)
        problem = Problem.of(
            predictor, prepared.blocks, trained.problem.tables, prepared.problem.n_threads
        )
        if not monitor.expired:
            fit_couplings(problem, trained.weights, prepared.are_inside)
        frozen = trained.weights[predictor.structure.couplings].sum() / _FREEZING_COUPLING
        temperature = max(trained.temperature, float(frozen))
        return replace(trained, problem=problem, predictor=predictor, temperature=temperature)

    def _pack(self, encoder: PixelEncoder, X: Any, grow: bool, lengths: Any = None) -> Packed:
        return encoder.transform(X)

    def _held_labels(
        self, encoder: PixelEncoder, codebook: Codebook, data: Packed, y: Any, costs: Any
    ) -> tuple[Packed, Tables]:
        data, tables = super()._held_labels(encoder, codebook, data, y, costs)
        if (void := data.geometry.void) is not None and data.codes is not None:
            data = replace(data, codes=np.where(void, np.int32(MISSING), data.codes))
        return data, tables

    def _label_shapes(self, data: Packed) -> NDArray[np.int64]:
        return data.geometry.shapes

    def _structure(self, n_states: int, data: Packed) -> CompiledStructure:
        n_edge_features = data.geometry.edge_features.shape[1]
        if self.pairwise == "directional":
            return Directional(n_states, data.geometry.n_directions * n_edge_features)
        return potts_grid(n_states, n_edge_features)

    def _adopt(self, prepared: Prepared, settings: Settings, trained: Trained) -> Self:
        # The temperature must suit the strength of these couplings, which trial fits only roughly
        # share. Training labels can set it when they far outnumber the weights, reach the
        # boundaries, and are sometimes missed.
        problem = trained.problem
        n_features = cast(CompiledPredictor, problem.predictor).n_features
        can_tell = not (settings.target.per_part or _are_inside(prepared))
        if can_tell and problem.n_labelled >= 10 * (1 + n_features):
            step = -(-problem.summary.n_parts // _CALIBRATION_PIXELS)
            sample = problem.sample(np.arange(0, problem.n_examples, step))
            if sample.errors(trained.weights).sum() >= 20:
                temperature, _ = fit_temperature(partial(sample.log_losses, trained.weights))
                trained = replace(trained, temperature=temperature)
        return super()._adopt(prepared, settings, trained)

    def _check_stored(self, model: Model) -> None:
        encoder = model.encoder
        n_tables = len(edge_steps(len(encoder.spacing), encoder.diagonals)) if encoder.signed else 1
        structure, expected = model.structure, n_tables * encoder.n_edge_features
        require(
            isinstance(structure, Cut | Directional) and structure.n_edge_features == expected,
            "the edges",
        )

    def _own_attributes(self, model: Model) -> dict[str, Any]:
        return {"exact_": model.structure.exact or self._settings().target.per_part}


def _are_inside(prepared: Prepared) -> bool:
    return isinstance(prepared, _Apart) and prepared.are_inside


def _images(stacked: NDArray, data: Packed) -> list[NDArray]:
    """One array for each image, masked if some of its pixels hold no data."""
    pieces, void = data.cut(stacked), data.geometry.void
    for index, own in enumerate([] if void is None else data.cut(void)):
        if own.any():
            pieces[index] = np.ma.MaskedArray(pieces[index])
            pieces[index][own] = np.ma.masked
    shapes = data.geometry.shapes.tolist()
    return [p.reshape(*shape, *stacked.shape[1:]) for p, shape in zip(pieces, shapes, strict=True)]
