"""Images and volumes as rows of pixels, with the features of the edges between them."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Grids, Packed, Rows, checked_spacing, edge_ends, edge_lengths, offsets_of
from pslearn._features.contrast import SHARPNESS, fill_similarities, sampled_contrast
from pslearn._features.matrix_encoder import MatrixEncoder
from pslearn._features.pixel_input import (
    UNITS,
    Image,
    Tile,
    direction_name,
    list_images,
    pixels_beyond,
    read_images,
    void_rows,
)
from pslearn._features.scaling import describe_unusable, first_unusable, rescale


class PixelEncoder:
    """Turns images into `Packed`. The first ``fit_transform`` fixes widths and scaling.

    An edge's features are a constant, then the image's own edge features if it has any, and else
    the similarities of its two ends. They are all zero if an end holds no data.
    """

    n_sparse = 0
    spacing: tuple[float, ...] = (1.0, 1.0)  # of a pixel; a volume has three

    def __init__(self, diagonals: bool, signed: bool, spacing: tuple[float, ...]) -> None:
        self.spacing = spacing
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

    def read(self, X: Any) -> list[Image]:
        return read_images(list_images(X), len(self.spacing), self.diagonals)

    def fit_transform(self, images: list[Image], tiles: list[Tile]) -> Packed:
        """One example for each tile. Of the pixels outside them, only a few are read."""
        if self._pixels.width is not None:
            self._check_widths(images, self.n_dense, self._n_own, "the training data")
            return self._encode(images, tiles, self.n_dense)
        width, edges = images[0].pixels.shape[-1], images[0].edges
        n_own = edges[0].shape[-1] if edges else None
        self._check_widths(images, width, n_own, f"{self._unit} 0")
        if edges:
            blocks = [b.reshape(-1, b.shape[-1]) for image in images for b in image.edges]
            sizes = [np.fmax.reduce(np.abs(b, dtype=float), axis=0, initial=0) for b in blocks]
            peak = np.max(sizes, axis=0)
            self.edge_scale = np.exp2(-np.clip(np.frexp(peak / np.sqrt(2))[1], -1000, 1000))
        return self._encode(images, tiles, width)

    def fit_transform_apart(
        self, images: list[Image], tiles: list[Tile], picked: list[NDArray[np.bool_]]
    ) -> Packed:
        """For each tile its ``picked`` pixels alone, in a line whose edges count for nothing."""
        if self._pixels.width is None:
            width, source = images[0].pixels.shape[-1], f"{self._unit} 0"
        else:
            width, source = self.n_dense, "the training data"
        self._check_widths(images, width, self._n_own, source)
        shapes = np.ones((len(tiles), len(self.spacing)), np.int64)
        shapes[:, -1] = [np.count_nonzero(own) for own in picked]
        offsets, grids = offsets_of(shapes[:, -1]), Grids.empty(shapes, self.n_edge_features, False)
        grids.edge_features[:] = 0
        dense, _ = self._rows(images, tiles, offsets, width, picked)
        return Packed(Rows.from_dense(dense), offsets, geometry=grids)

    def transform(self, X: Any) -> Packed:
        images = self.read(X)
        self._check_widths(images, self.n_dense, self._n_own, "the training data")
        tiles = [Tile.whole(index, image.shape) for index, image in enumerate(images)]
        return self._encode(images, tiles, self.n_dense)

    @property
    def _unit(self) -> str:
        return UNITS[len(self.spacing)]

    @property
    def _n_own(self) -> int | None:
        return None if self.edge_scale is None else len(self.edge_scale)

    def _check_widths(
        self, images: list[Image], width: int, n_own: int | None, source: str
    ) -> None:
        for index, image in enumerate(images):
            name = f"{self._unit.title()} {index}"
            if image.pixels.shape[-1] != width:
                raise ValueError(
                    f"{name} has {image.pixels.shape[-1]} features a pixel, but {source} has "
                    f"{width}. Give every {self._unit} the same ones, on its last axis. If the "
                    "last band of an image is alpha, pixel_features needs bands='photo' to drop it."
                )
            if (found := image.edges[0].shape[-1] if image.edges else None) != n_own:
                raise ValueError(
                    f"{name} has {'no' if found is None else found} edge features of its own, but "
                    f"{source} has {'none' if n_own is None else n_own}. Give every {self._unit} "
                    "the same ones."
                )

    def _encode(self, images: list[Image], tiles: list[Tile], width: int) -> Packed:
        shapes = np.array([tile.shape for tile in tiles], np.int64).reshape(-1, len(self.spacing))
        offsets = offsets_of(shapes.prod(axis=1))
        dense, void = self._rows(images, tiles, offsets, width)
        grids = replace(Grids.empty(shapes, self.n_edge_features, self.diagonals), void=void)

        @cache
        def mean_contrast(index: int) -> float | None:
            def scaled(rows: NDArray) -> NDArray:
                return self._pixels.transform(rows, lambda _: f"{self._unit} {index}").dense

            return sampled_contrast(images[index], self.diagonals, scaled)

        for number, tile in enumerate(tiles):
            image, blocks = images[tile.image], grids.edges_of(number)
            own = slice(offsets[number], offsets[number + 1])
            joined = None
            if void is not None:
                ends = edge_ends(void[own].reshape(tile.shape), self.diagonals, len(tile.shape))
                joined = [~(first | second) for first, second in ends]
            if image.edges:
                for d, block in enumerate(blocks):
                    block[..., 1:] = self._own_edges(image, tile, d, block.shape[:-1], joined)
            else:
                mean = None if tile.shape == image.shape else mean_contrast(tile.image)
                fill_similarities(dense[own].reshape(*tile.shape, width), blocks, joined, mean)
            self._weigh(blocks, joined)
        return Packed(Rows.from_dense(dense), offsets, geometry=grids)

    def _rows(
        self,
        images: list[Image],
        tiles: list[Tile],
        offsets: NDArray[np.int64],
        width: int,
        picked: list[NDArray[np.bool_]] | None = None,
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_] | None]:
        """The tiles' scaled pixels, and which of them hold no data. Those are zeros."""

        def place(row: int) -> str:
            number = int(np.searchsorted(offsets, row, side="right")) - 1
            tile, row = tiles[number], row - int(offsets[number])
            row = row if picked is None else int(np.flatnonzero(picked[number])[row])
            inside = np.unravel_index(row, tile.shape)
            return f"{self._unit} {tile.image}, pixel {tile.place(inside)}"

        flat = [
            images[tile.image].rows(tile.window, ... if picked is None else picked[number])
            for number, tile in enumerate(tiles)
        ]
        stacked = flat[0] if len(flat) == 1 else np.concatenate(flat or [np.empty((0, width))])
        del flat
        void = void_rows(stacked)
        # Along one stroke a feature such as height hardly varies. Scaled by the tiles alone, it
        # would be magnified, and would then decide all the pixels that lie elsewhere.
        others = (
            pixels_beyond(images, tiles, np.diff(offsets)) if self._pixels.width is None else []
        )

        def scaled(rows: NDArray, where: Callable[[int], str]) -> NDArray[np.float32]:
            if not others:
                return self._pixels.fit_transform(rows, where).dense
            every = self._pixels.fit_transform(np.concatenate([rows, *others]), where).dense
            return every[: len(rows)]

        if not void.any():
            return scaled(stacked, place), None
        kept, dense = np.flatnonzero(~void), np.zeros(stacked.shape, np.float32)
        dense[kept] = scaled(stacked[kept], lambda row: place(kept[row]))
        return dense, void

    def _weigh(self, blocks: list[NDArray], joined: list[NDArray] | None) -> None:
        """Add the constant. A boundary crosses more long edges than its size warrants."""
        lengths = edge_lengths(self.spacing, self.diagonals)
        for d, block in enumerate(blocks):
            block[..., 0] = 1
            if lengths[d] != 1 and not self.signed:
                block[..., : None if self.edge_scale is None else 1] *= np.float32(1 / lengths[d])
            if joined is not None:
                block[~joined[d]] = 0

    def _own_edges(
        self, image: Image, tile: Tile, d: int, shape: tuple[int, ...], joined: list[NDArray] | None
    ) -> NDArray:
        assert self.edge_scale is not None
        starts = [cut.start for cut in tile.window]
        given = image.edges[d][tuple(slice(s, s + n) for s, n in zip(starts, shape, strict=True))]
        scaled = rescale(given, self.edge_scale, 0.0)
        if joined is not None:
            scaled[~joined[d]] = 0
        at = first_unusable(scaled)
        negative = at is None and not self.signed and bool((scaled < 0).any())
        if at is None and not negative:
            return scaled
        index = np.unravel_index(scaled.argmin() if at is None else at, scaled.shape)
        fault = describe_unusable(float(given[index]))
        if negative:
            fault = (
                f"is {given[index]:g}, and a cut needs couplings of 0 or more. Give similarities "
                "such as exp(-distance), or use pairwise='directional'."
            )
        raise ValueError(
            f"In {self._unit} {tile.image}, {direction_name(len(shape), d)} edge "
            f"{tile.place(index[:-1])}, feature {index[-1]} {fault}"
        )

    def _state(self) -> dict[str, Any]:
        return {
            "diagonals": self.diagonals,
            "signed": self.signed,
            "spacing": list(self.spacing),
            "edge_scale": self.edge_scale,
            "pixels": self._pixels._state(),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "PixelEncoder":
        spacing = state.get("spacing", cls.spacing)
        n_axes = 3 if len(spacing) == 3 and not state["diagonals"] else 2
        encoder = cls(
            bool(state["diagonals"]), bool(state["signed"]), checked_spacing(spacing, n_axes)
        )
        encoder._pixels = MatrixEncoder._from_state(state["pixels"])
        if encoder._pixels.width is None or encoder._pixels.n_sparse:
            raise ValueError("the pixel features must be fitted and dense")
        if state["edge_scale"] is not None:
            encoder.edge_scale = scale = np.array(state["edge_scale"], np.float64)
            if scale.ndim != 1 or not (np.isfinite(scale) & (scale > 0)).all():
                raise ValueError("the scales of the edge features must be positive and finite")
        return encoder
