"""Read X as images or volumes, without touching their pixels."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._core.grid import MAX_PIXELS
from pslearn._data import edge_shapes, show_shape

Window = tuple[slice, ...]

UNITS = {2: "image", 3: "volume"}
_AXES = {2: "height, width", 3: "depth, height, width"}
_DIRECTIONS = {
    2: ("vertical", "horizontal", "down-right", "down-left"),
    3: ("depth", "vertical", "horizontal"),
}


@dataclass(frozen=True, eq=False)
class Image:
    """An image or a volume. A pixel with a NaN or masked feature holds no data."""

    pixels: NDArray  # (..., features); it may be a masked array
    edges: list[NDArray]  # its own features for each direction, if it has any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[:-1]

    def rows(self, where: Any, among: Any = ...) -> NDArray:
        """The (n, features) pixels that an index and a second pick, with NaN for what is masked."""
        picked = self.pixels[where][among]
        if np.ma.is_masked(picked):
            picked = picked.astype(np.promote_types(picked.dtype, np.float32)).filled(np.nan)
        return np.asarray(picked).reshape(math.prod(picked.shape[:-1]), picked.shape[-1])

    def lacks_data(self, among: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which of these pixels hold no data. If they are few, the others are not read."""
        void = np.zeros(self.shape, bool)
        if 2 * np.count_nonzero(among) < among.size:
            void[among] = void_rows(self.rows(among))
        else:
            void = void_rows(self.rows(...)).reshape(self.shape) & among
        return void


@dataclass(frozen=True)
class Tile:
    """A box within one of the images."""

    image: int
    window: Window

    @classmethod
    def whole(cls, image: int, shape: tuple[int, ...]) -> "Tile":
        return cls(image, tuple(slice(0, size) for size in shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(cut.stop - cut.start for cut in self.window)

    def place(self, inside: Iterable[int | np.integer]) -> tuple[int, ...]:
        """A place in the tile, as one in its image."""
        return tuple(cut.start + int(i) for cut, i in zip(self.window, inside, strict=True))


def pixels_beyond(images: list[Image], tiles: list[Tile], sizes: NDArray) -> list[NDArray]:
    """A sample of finite pixels from each image of which the tiles' ``sizes`` are a small part."""
    covered = Counter[int]()
    for tile, size in zip(tiles, sizes.tolist(), strict=True):
        covered[tile.image] += size
    rng, samples = np.random.default_rng(0), []
    for index, n_covered in covered.items():
        image = images[index]
        if 2 * n_covered < math.prod(image.shape):
            size = 2 * min(n_covered, math.prod(image.shape) // 8) + 1
            rows = image.rows(tuple(rng.integers(side, size=size) for side in image.shape))
            samples.append(rows[np.isfinite(rows).all(axis=1)])
    return samples


def void_rows(rows: NDArray) -> NDArray[np.bool_]:
    if rows.dtype.kind == "f" and rows.size and np.isnan(rows.min()):
        return np.asarray(np.isnan(rows).any(axis=1))
    return np.zeros(len(rows), bool)


def direction_name(n_axes: int, direction: int) -> str:
    return _DIRECTIONS[n_axes][direction]


def list_images(X: Any) -> list[Any]:
    if isinstance(X, str | bytes | Mapping | Set) or not isinstance(X, Iterable):
        raise ValueError(f"X must be a list of images, but it is a {type(X).__name__}.")
    if getattr(X, "dtype", object) != np.dtype(object) and getattr(X, "ndim", 4) not in (4, 5):
        raise ValueError(
            f"X is one array of shape {np.asarray(X).shape}. For one image give [X], and so for "
            "one volume; for a stack of grey images give X[..., None]."
        )
    return list(X)


def count_axes(items: list[Any], masks: Iterable[Any]) -> int:
    """2 for images and 3 for volumes. Only its mask tells a grey volume from an image."""
    if not items:
        return 2
    shapes = [_numbers(_parts(item)[0], f"Image {i}").shape for i, item in enumerate(items)]
    for index, (shape, mask) in enumerate(zip(shapes, masks, strict=False)):
        labelled: tuple[int, ...] = getattr(mask, "shape", ())
        if len(shape) == 3 and len(labelled) == 3:
            if labelled == shape:
                return 3
            if labelled[2] > 1:
                raise ValueError(
                    f"image {index} has shape {shape} in X, but its labels have shape {labelled}. "
                    "A volume's features are (depth, height, width, features): pixel_features "
                    "gives those for volume[..., None], or with a spacing."
                )
    return 3 if any(len(shape) == 4 for shape in shapes) else 2


def read_images(items: list[Any], n_axes: int, diagonals: bool) -> list[Image]:
    return [_image(index, item, n_axes, diagonals) for index, item in enumerate(items)]


def _parts(item: Any) -> tuple:
    return item if isinstance(item, tuple) and item else (item,)


def _image(index: int, item: Any, n_axes: int, diagonals: bool) -> Image:
    name = f"{UNITS[n_axes].title()} {index}"
    given, *edges = _parts(item)
    pixels = _planes(given, name, n_axes)
    if math.prod(pixels.shape[:-1]) > MAX_PIXELS:
        raise ValueError(
            f"{name} has {show_shape(pixels.shape[:-1])} pixels, and the limit is {MAX_PIXELS:,}. "
            "Cut it up."
        )
    shapes = edge_shapes(pixels.shape[:-1], diagonals)
    if edges and len(edges) != len(shapes):
        raise ValueError(
            f"{name} is a tuple of {1 + len(edges)}. With neighbours={2 * len(shapes)}, give the "
            f"pixels and their edge features: {', '.join(_DIRECTIONS[n_axes][: len(shapes)])}."
        )
    for d, shape in enumerate(shapes[: len(edges)]):
        which = f"The {direction_name(n_axes, d)} edge features of {name.lower()}"
        edges[d] = _planes(edges[d], which, n_axes)
        if np.ma.is_masked(edges[d]):
            edges[d] = edges[d].astype(np.float64).filled(np.nan)
        if edges[d].shape != (expected := (*shape, edges[0].shape[-1])):
            raise ValueError(f"{which} have shape {edges[d].shape}. Give {expected}.")
    return Image(pixels, [np.asarray(block) for block in edges])


def _numbers(given: Any, name: str) -> NDArray:
    try:
        array = given if np.ma.isMaskedArray(given) else np.asarray(given)
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: expected an array of numbers ({error}).") from None


def _planes(given: Any, name: str, n_axes: int) -> NDArray:
    """An array whose last axis holds features. Without that axis there is one feature."""
    array = _numbers(given, name)
    if array.dtype.kind not in "biuf" or array.ndim not in (n_axes, n_axes + 1):
        raise ValueError(
            f"{name}: expected real numbers of shape ({_AXES[n_axes]}, features), but found "
            f"{array.dtype} of shape {array.shape}."
        )
    return array if array.ndim > n_axes else array[..., None]
