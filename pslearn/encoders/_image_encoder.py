"""A frozen image model as an encoder: bands in threes, and tiles of a bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from math import ceil
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._common import is_a, require
from pslearn.encoders._frozen import FrozenNetwork
from pslearn.encoders._image_network import PREPROCESSOR, ImageNetwork
from pslearn.encoders._loaded_model import chosen_device
from pslearn.encoders._model_folder import ModelFolder, find_model
from pslearn.encoders._vector_cache import VectorCache, in_half_precision
from pslearn.encoders._windows import Window, windows

MOST_BANDS = 12  # time and width grow with every three
COLOUR_BANDS = 4  # red, green, blue and alpha
OVERSHOOT = 0.5  # filters and resampling leave values a little outside 0 to 1
SMALLEST_SIZE = 64
_CUBIC_REACH = 2  # the pixels on each side that bicubic interpolation reads


@dataclass(frozen=True, repr=False, kw_only=True)
class ImageEncoder(FrozenNetwork):
    """A pretrained image model, such as DINOv2, that gives an image a coarse grid of vectors.

    Give it to `pslearn.images.pixel_features` or `pslearn.images.segment` as ``encoder=``, which
    scale the image and bring the vectors to pixel size. The model is not trained further. Needs the
    extra ``transformer``.

    Called with a list of images, or with a volume as the list of its slices, it gives an
    (h, w, width) array for each, whose cells cover the image evenly. An image is (H, W) or
    (H, W, bands), of uint8 or of floats from 0 to 1; NaN counts as grey. Bands go through the model
    three at a time, and their vectors are joined. More than 12 are first averaged with their
    neighbours, down to 12.

    Parameters
    ----------
    source : str or path
        A vision transformer or convolutional network of Transformers: its name on the Hugging Face
        hub, or a folder. The weights must be in safetensors format.
    size : int, default 448
        The side, in pixels, of what the model sees at once. A smaller image is enlarged to it, for
        a finer grid. A larger one keeps its resolution, and is covered by overlapping tiles.
    layers : int, optional
        How many layers to run, by default all. Of a network in stages, such as a ResNet, the stage
        to read, by default the last but one.
    revision, precision, device, cache, cache_size, progress
        As in `Transformer`. The cache knows a tile by its pixels.

    Examples
    --------
    >>> from pslearn.encoders import ImageEncoder
    >>> ImageEncoder("facebook/dinov2-small", size=336)
    ImageEncoder('facebook/dinov2-small', size=336)
    """

    size: int = 448

    _saved: ClassVar[tuple[str, ...]] = (*FrozenNetwork._saved, "size")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (is_a(Integral, self.size) and self.size >= SMALLEST_SIZE):
            raise ValueError(f"size must be at least {SMALLEST_SIZE} pixels, got {self.size!r}.")
        object.__setattr__(self, "size", int(self.size))

    def stream(self, images: Iterable[ArrayLike]) -> Iterator[NDArray[np.float32]]:
        """The grid of each image in turn, so that they need not all be in memory."""
        if isinstance(images, np.ndarray) and (
            images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= COLOUR_BANDS)
        ):
            raise ValueError(
                f"An encoder takes a list of images, and got one array of shape {images.shape}. "
                "For one image, give [image]."
            )
        precision = self._running_precision()
        network = _network(self._folder(), self.layers, chosen_device(self.device), precision)
        cache = self._vector_cache(precision)
        with self._bar(len(images) if isinstance(images, Sized) else None, " images") as bar:
            for number, image in enumerate(images):
                yield self._grid(_checked(image, number), network, cache, bar.update)

    def _grid(
        self,
        image: NDArray,
        network: ImageNetwork,
        cache: VectorCache,
        advance: Callable[[float], Any],
    ) -> NDArray[np.float32]:
        side, longest = self.size // network.stride, max(image.shape[:2])
        if longest <= side * network.stride:
            shape = [max(round(side * n / longest), 1) for n in image.shape[:2]]
        else:
            shape = [ceil(n / network.stride) for n in image.shape[:2]]
        triples = _band_triples(image.shape[2])
        grid = np.empty((*shape, len(triples), network.width), np.float32)
        tiles = list(product(windows(shape[0], side), windows(shape[1], side)))
        for rows, columns in tiles:
            pixels = _tile(image, shape, (rows, columns), network.stride)
            for k, bands in enumerate(triples):
                cells = _encoded(pixels[bands], network, cache)
                kept = cells[rows.inner, columns.inner]
                grid[rows.first : rows.last, columns.first : columns.last, k] = kept
            advance(1 / len(tiles) if len(tiles) > 1 else 1)
        return grid.reshape(*shape, -1)

    def _numbered(self, inputs: Iterable[Any]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        return enumerate(self.stream(inputs))

    def _folder(self) -> ModelFolder:
        return find_model(self.source, self.revision, "transformer", (PREPROCESSOR,))

    def _identity(self) -> str:
        return f"image model {self._folder().digest} layers={self.layers} size={self.size}"


_network = lru_cache(maxsize=2)(ImageNetwork)


def _checked(given: ArrayLike, number: int) -> NDArray:
    """The image as (H, W, bands), without a copy."""
    image = np.asarray(given)
    if image.ndim not in (2, 3) or not image.size or image.dtype.kind not in "biuf":
        raise ValueError(
            f"Image {number} has shape {image.shape} and type {image.dtype}. Give numbers, as "
            "(height, width) or (height, width, bands)."
        )
    if image.ndim == 3 and image.shape[0] <= COLOUR_BANDS and min(image.shape[1:]) > MOST_BANDS:
        raise ValueError(
            f"Image {number} has shape {image.shape}, so its bands seem to come first. Give "
            "np.moveaxis(image, 0, -1)."
        )
    if image.dtype != np.uint8:
        low, high = np.fmin.reduce(image, axis=None), np.fmax.reduce(image, axis=None)
        if low < -OVERSHOOT or high > 1 + OVERSHOOT:
            raise ValueError(
                f"Image {number} holds {image.dtype} values from {low:g} to {high:g}. Give uint8 "
                "or values from 0 to 1, or let pixel_features(image, encoder=...) scale it."
            )
    return np.atleast_3d(image)


def _band_triples(n_bands: int) -> list[list[int]]:
    """The last band fills up its triple, so that grey is three equal colours."""
    last = min(n_bands, MOST_BANDS) - 1
    return [[min(first + k, last) for k in range(3)] for first in range(0, last + 1, 3)]


def _tile(
    image: NDArray, shape: list[int], cells: tuple[Window, Window], stride: int
) -> NDArray[np.float32]:
    """The (bands, h, w) pixels of these cells, once the image is resized to ``shape`` cells."""
    torch = require("torch", "transformer")
    crop, places = [], []
    for window, n_pixels, n_cells in zip(cells, image.shape[:2], shape, strict=True):
        centres = np.arange(window.start * stride, window.stop * stride) + 0.5
        centres *= n_pixels / (n_cells * stride)
        start = max(int(centres[0]) - _CUBIC_REACH, 0)
        stop = min(int(centres[-1]) + 1 + _CUBIC_REACH, n_pixels)
        crop.append(slice(start, stop))
        places.append(2 * (centres - start) / (stop - start) - 1)
    values = image[crop[0], crop[1]].astype(np.float32) / (255 if image.dtype == np.uint8 else 1)
    values = np.nan_to_num(values, copy=False, nan=0.5)
    if values.shape[2] > MOST_BANDS:
        groups = np.array_split(values, MOST_BANDS, axis=2)
        values = np.stack([group.mean(axis=2) for group in groups], axis=2)
    where = np.stack(np.meshgrid(places[1], places[0]), axis=-1, dtype=np.float32)
    resized = torch.nn.functional.grid_sample(
        torch.from_numpy(values).permute(2, 0, 1)[None],
        torch.from_numpy(where)[None],
        mode="bicubic",
        padding_mode="border",
        align_corners=False,
    )
    return np.asarray(resized[0].clamp(0, 1).numpy())


def _encoded(tile: NDArray[np.float32], network: ImageNetwork, cache: VectorCache) -> NDArray:
    key = cache.key(tile.shape, tile.tobytes())
    if (vectors := cache.get([key]).get(key)) is None:
        vectors = in_half_precision(network.encode(tile).reshape(-1, network.width))
        cache.put({key: vectors})
    return vectors.reshape(tile.shape[1] // network.stride, -1, network.width)
