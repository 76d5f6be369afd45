"""Images as rows of pixels, with the features of the edges between them."""

from collections.abc import Iterable, Mapping, Set
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._core.grid import MAX_PIXELS
from pslearn._data import Grids, Packed, offsets_of
from pslearn._features.matrix_encoder import MatrixEncoder
from pslearn._features.scaling import describe_unusable, first_unusable, rescale
from pslearn._lattice import edge_ends, edge_shapes

# An edge's similarities are exp(-sharpness * contrast / the image's mean contrast).
SHARPNESS = (0.5, 4.0)
_DIRECTIONS = ("vertical", "horizontal", "down-right", "down-left")
_BAND = 1 << 18  # entries of an image whose differences are held at once


class PixelEncoder:
    """Turns images into `Packed`. The first ``fit_transform`` fixes widths and scaling.

    An edge's features are a constant, then the image's own edge features if it has any, and else
    the similarities of its two ends.
    """

    n_sparse = 0

    def __init__(self, diagonals: bool, signed: bool) -> None:
        self.diagonals = diagonals
        self.signed = signed  # whether edge features may be negative
        self.edge_scale: NDArray[np.float64] | None = None  # of the images' own edge features
        self._pixels = MatrixEncoder(dense=True)

    @property
    def n_dense(self) -> int:
        return self._pixels.n_dense

    @property
    def scale(self) -> NDArray[np.float64]:
        return self._pixels.scale

    @property
    def shift(self) -> NDArray[np.float64]:
        return self._pixels.shift

    @property
    def n_edge_features(self) -> int:
        return 1 + len(SHARPNESS if self.edge_scale is None else self.edge_scale)

    def copy(self) -> "PixelEncoder":
        other = copy(self)
        other._pixels = self._pixels.copy()
        return other

    def fit_transform(self, X: Any) -> Packed:
        if self._pixels.width is not None:
            return self.transform(X)
        examples = self._examples(X)
        if not any(image.size for image, _ in examples):
            raise ValueError(
                "X has no pixels, or no features. Give a list of (height, width, features) arrays."
            )
        image, edges = examples[0]
        self._check_widths(
            examples, image.shape[2], edges[0].shape[2] if edges else None, "image 0"
        )
        if edges:
            blocks = [block for _, own in examples for block in own]
            peak = np.max([np.abs(b, dtype=float).max((0, 1), initial=0) for b in blocks], axis=0)
            self.edge_scale = np.exp2(-np.clip(np.frexp(peak / np.sqrt(2))[1], -1000, 1000))
        return self._encode(examples, image.shape[2])

    def transform(self, X: Any) -> Packed:
        examples = self._examples(X)
        n_own = None if self.edge_scale is None else len(self.edge_scale)
        self._check_widths(examples, self.n_dense, n_own, "the training data")
        return self._encode(examples, self.n_dense)

    def _examples(self, X: Any) -> list[tuple[NDArray, list[NDArray]]]:
        if isinstance(X, str | bytes | Mapping | Set) or not isinstance(X, Iterable):
            raise ValueError(f"X must be a list of images, but it is a {type(X).__name__}.")
        if getattr(X, "dtype", object) != np.dtype(object) and getattr(X, "ndim", 4) != 4:
            raise ValueError(
                f"X is one array of shape {np.asarray(X).shape}. For one image give [X]; for a "
                "stack of grey images give X[..., None]."
            )
        return [self._example(index, item) for index, item in enumerate(X)]

    def _example(self, index: int, item: Any) -> tuple[NDArray, list[NDArray]]:
        name = f"Image {index}"
        given, *edges = item if isinstance(item, tuple) and item else (item,)
        image = _planes(given, name)
        height, width, _ = image.shape
        if height * width > MAX_PIXELS:
            raise ValueError(
                f"{name} has {height} x {width} pixels, and the limit is {MAX_PIXELS:,}. Cut it up."
            )
        shapes = edge_shapes((height, width), self.diagonals)
        if edges and len(edges) != len(shapes):
            raise ValueError(
                f"{name} is a tuple of {1 + len(edges)}. With neighbours={2 * len(shapes)}, give "
                f"the image and its edge features: {', '.join(_DIRECTIONS[: len(shapes)])}."
            )
        for d, shape in enumerate(shapes[: len(edges)]):
            which = f"The {_DIRECTIONS[d]} edge features of image {index}"
            edges[d] = _planes(edges[d], which)
            if edges[d].shape != (expected := (*shape, edges[0].shape[2])):
                raise ValueError(f"{which} have shape {edges[d].shape}. Give {expected}.")
        return image, edges

    def _check_widths(self, examples: list, width: int, n_own: int | None, source: str) -> None:
        for index, (image, edges) in enumerate(examples):
            if image.shape[2] != width:
                raise ValueError(
                    f"Image {index} has {image.shape[2]} features a pixel, but {source} has "
                    f"{width}. Give every image the same ones, as (height, width, features)."
                )
            if (found := edges[0].shape[2] if edges else None) != n_own:
                raise ValueError(
                    f"Image {index} has {'no' if found is None else found} edge features of its "
                    f"own, but {source} has {'none' if n_own is None else n_own}. Give every image "
                    "the same ones."
                )

    def _encode(self, examples: list[tuple[NDArray, list[NDArray]]], width: int) -> Packed:
        shapes = np.array([image.shape[:2] for image, _ in examples], np.int64).reshape(-1, 2)
        offsets = offsets_of(shapes.prod(axis=1))

        def place(row: int) -> str:
            index = int(np.searchsorted(offsets, row, side="right")) - 1
            return (
                f"image {index}, pixel {divmod(row - int(offsets[index]), int(shapes[index, 1]))}"
            )

        flat = [image.reshape(image.shape[0] * image.shape[1], width) for image, _ in examples]
        stacked = flat[0] if len(flat) == 1 else np.concatenate(flat or [np.empty((0, width))])
        rows = self._pixels.fit_transform(stacked, place)
        del flat, stacked
        grids = Grids.empty(shapes, self.n_edge_features, self.diagonals)
        for index, (image, own) in enumerate(examples):
            blocks = grids.edges_of(index)
            if own:
                for d, block in enumerate(blocks):
                    block[..., 1:] = self._scaled(own[d], index, d)
            else:
                pixels = rows.dense[offsets[index] : offsets[index + 1]].reshape(image.shape)
                _fill_similarities(pixels, blocks)
            for d, block in enumerate(blocks):
                # A boundary crosses more diagonal edges than its length warrants.
                block[..., 0] = 1
                if d >= 2 and not self.signed:
                    block[..., : 1 if own else None] *= np.float32(np.sqrt(0.5))
        return Packed(rows, offsets, geometry=grids)

    def _scaled(self, given: NDArray, index: int, direction: int) -> NDArray:
        assert self.edge_scale is not None
        scaled = rescale(given, self.edge_scale, 0.0)
        at = first_unusable(scaled)
        negative = at is None and not self.signed and bool((scaled < 0).any())
        if at is None and not negative:
            return scaled
        i, j, f = np.unravel_index(scaled.argmin() if at is None else at, scaled.shape)
        fault = describe_unusable(float(given[i, j, f]))
        if negative:
            fault = (
                f"is {given[i, j, f]:g}, and a cut needs couplings of 0 or more. Give similarities "
                "such as exp(-distance), or use pairwise='directional'."
            )
        raise ValueError(
            f"In image {index}, {_DIRECTIONS[direction]} edge ({i}, {j}), feature {f} {fault}"
        )

    def _state(self) -> dict[str, Any]:
        return {
            "diagonals": self.diagonals,
            "signed": self.signed,
            "edge_scale": self.edge_scale,
            "pixels": self._pixels._state(),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "PixelEncoder":
        encoder = cls(bool(state["diagonals"]), bool(state["signed"]))
        encoder._pixels = MatrixEncoder._from_state(state["pixels"])
        if encoder._pixels.width is None or encoder._pixels.n_sparse:
            raise ValueError("the pixel features must be fitted and dense")
        if state["edge_scale"] is not None:
            encoder.edge_scale = scale = np.array(state["edge_scale"], np.float64)
            if scale.ndim != 1 or not (np.isfinite(scale) & (scale > 0)).all():
                raise ValueError("the scales of the edge features must be positive and finite")
        return encoder


def _planes(given: Any, name: str) -> NDArray:
    """A (rows, columns, features) array; two axes mean one feature."""
    try:
        if np.ma.is_masked(given):
            given = given.astype(np.float64).filled(np.nan)
        array = np.asarray(given)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: expected an array of numbers ({error}).") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3):
        raise ValueError(
            f"{name}: expected real numbers of shape (height, width, features), but found "
            f"{array.dtype} of shape {array.shape}."
        )
    return array if array.ndim == 3 else array[..., None]


def _fill_similarities(pixels: NDArray[np.float32], blocks: list[NDArray[np.float32]]) -> None:
    contrasts = []
    for first, second in edge_ends(pixels, len(blocks) == 4):
        contrast = np.empty(first.shape[:2], np.float32)
        step = max(_BAND // max(pixels[:1].size, 1), 1)
        for top in range(0, len(first), step):
            difference = first[top : top + step] - second[top : top + step]
            contrast[top : top + step] = np.einsum("ijk,ijk->ij", difference, difference)
        contrasts.append(contrast)
    total = sum(float(contrast.sum(dtype=np.float64)) for contrast in contrasts)
    mean = max(total / max(sum(contrast.size for contrast in contrasts), 1), 1e-30)
    for contrast, block in zip(contrasts, blocks, strict=True):
        for f, sharpness in enumerate(SHARPNESS, 1):
            # The floor keeps denormal numbers, which are slow, out of the cuts.
            block[..., f] = np.exp(np.maximum(contrast * np.float32(-sharpness / mean), -30))
