"""One image or volume and a few scribbles give a mask."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pslearn._common import check_choice
from pslearn.encoders import ImageEncoder
from pslearn.images._canvas import Canvas, Labels
from pslearn.images._classifiers import (
    fit_colours,
    fit_forest,
    fit_linear,
    separation,
    telling_channels,
)
from pslearn.images._colour import Palette, lab_colours
from pslearn.images._encoded import check_encoder, own_features
from pslearn.images._layout import leave_strokes_alone, look_scattered
from pslearn.images._levels import levels, own_range
from pslearn.images._looks import Channels, Look
from pslearn.images._picture import Floats, Picture, read_picture
from pslearn.images._regions import grow_regions
from pslearn.images._strokes import Strokes, read_strokes
from pslearn.images._texture import Texture

# Errors are shares of the scribbled pixels that were held out, averaged over the labels.
_FEW_ERRORS = 0.05  # texture is not worth its time
# Texture blurs the boundaries of regions, and strokes lie too far inside to show that. So where
# hues mark the boundaries, it may make only this share of their errors, less those few.
_FAR_FEWER = 0.25
_TEXTURE_IN_DETAILS = 0.75  # its share of the scores; colour keeps the edges in their place
_DETAIL_COUPLING = 0.2  # beside log-probabilities: it removes specks, and keeps thin lines
# Strokes overstate a rare label if people drew them, but not if they cross the picture at random.
_PRIOR = 0.5


def segment(
    image: ArrayLike,
    scribbles: ArrayLike,
    *,
    missing_label: Any = -1,
    bands: str = "auto",
    spacing: ArrayLike | None = None,
    texture: bool | str = "auto",
    layout: str = "auto",
    encoder: ImageEncoder | None = None,
) -> np.ndarray:
    """Spread a few scribbles over a whole image or volume.

    What each label looks like is learned from its scribbles: its colours and, where that helps on
    held-out scribbles, its texture. A graph cut then places the boundaries. To learn from many
    images, use `GridSegmenter`.

    Parameters
    ----------
    image : (H, W), (H, W, bands), (Z, H, W) or (Z, H, W, bands) array
        In any range. A pixel that is NaN or masked in a band holds no data.
    scribbles : (H, W) or (Z, H, W) array
        Up to 64 labels. A scribble may also be a set of candidates, or a ``Not``. Its axes tell a
        grey volume from an image with bands.
    missing_label : label or list of labels
        Marks the pixels with no scribble, as do ``None``, NaN and masked entries. Under the
        default it is an error if 0 or 255 seems to mark them too; ``[-1]`` says that it does not.
    bands : {"auto", "photo", "all"}
        "photo" reads grey or RGB, and ignores a second or fourth band as alpha. "all" uses every
        band. "auto" is "photo" for one or three bands, and for a Pillow image with alpha.
    spacing : floats, optional
        A pixel's size along each axis, in any unit.
    texture : "auto", True or False
        Whether to learn texture. "auto" does where it pays on scribbles that are held out.
    layout : {"auto", "regions", "details"}
        "regions" grows regions that stay joined to their strokes, as for an organ or an object in
        a photograph. "details" gives a label to all that looks like it, however thin or far away,
        as for the membranes or nuclei in a micrograph. "auto" takes details if every label's look
        is found all over the picture, or if many strokes have a region to themselves.
    encoder : ImageEncoder, optional
        A pretrained model, whose vectors add to the look of regions. They are too coarse for
        details, which do without them.

    Returns
    -------
    mask : array shaped like ``scribbles``
        A label for each pixel. Scribbled pixels keep theirs. If some pixels hold no data, it is a
        masked array.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.images import segment
    >>> image = np.zeros((20, 30))
    >>> image[5:15, 10:20] = 1
    >>> scribbles = np.full((20, 30), -1)
    >>> scribbles[10, 13:17], scribbles[2, 3:9] = 1, 0
    >>> np.array_equal(segment(image, scribbles), image)
    True
    """
    check_choice("layout", layout, ("auto", "regions", "details"))
    check_encoder(encoder)
    if texture not in ("auto", True, False):
        raise ValueError(f"texture must be 'auto', True or False, got {texture!r}")
    n_axes = 3 if np.ndim(scribbles) == 3 and np.ndim(image) > 2 else 2
    picture = read_picture(image, n_axes, bands, spacing)
    last = picture.pixels[..., -1]
    if bands == "auto" and picture.pixels.shape[-1] in (2, 4) and last.min() == last.max():
        picture = replace(picture, pixels=picture.pixels[..., :-1], is_photo=True)  # it is opaque
    strokes = read_strokes(scribbles, picture.valid, missing_label)
    if len(strokes.classes) == 1:
        labels = np.zeros(picture.shape, np.int32)
    else:
        labels = _Segmentation(picture, strokes, texture, encoder).labels(layout)
    mask = strokes.classes[labels]
    return mask if picture.valid.all() else np.ma.MaskedArray(mask, ~picture.valid)


@dataclass(frozen=True, eq=False)
class _Segmentation:
    """The choices of look and layout. Nothing is computed until a choice needs it."""

    picture: Picture
    strokes: Strokes
    texture: bool | str
    encoder: ImageEncoder | None

    def labels(self, layout: str) -> Labels:
        chooses = layout == "auto" and self.strokes.can_be_tested
        if layout == "details" or (chooses and look_scattered(self._scores, self.picture.valid)):
            return self._details()
        scores = self._scores
        if self.encoder is not None:
            scores = _blend(scores, self._encoded(self.encoder).scores)
        regions = grow_regions(self._canvas, scores, self.strokes)
        return (
            self._details() if chooses and leave_strokes_alone(regions, self._colour) else regions
        )

    @cached_property
    def _scores(self) -> Floats:
        """Those for regions."""
        colour, texture = self._colour, self._texture(pooled=True)
        if texture and self.texture == "auto":
            to_beat = colour.errors.mean()
            if self.picture.is_photo and self._varied_channels.shape[-1] > 1:
                to_beat = _FAR_FEWER * to_beat - _FEW_ERRORS
            if to_beat <= 0 or texture.errors.mean() >= to_beat:
                return colour.scores
        return _blend(colour.scores, texture.scores) if texture else colour.scores

    def _details(self) -> Labels:
        scores, canvas = self._colour.scores, self._canvas
        if texture := self._texture(pooled=False):
            scores = _blend(scores, texture.scores, _TEXTURE_IN_DETAILS)
        scores = np.add(scores, _PRIOR * np.log(np.maximum(self.strokes.counts, 1)), dtype="f4")
        return canvas.cut(scores, self.strokes.allowed, _DETAIL_COUPLING, canvas.joined)

    @cached_property
    def _channels(self) -> Floats:
        picture, sample = self.picture, self.strokes.sample
        if picture.is_photo:
            return lab_colours(levels(picture.pixels, *own_range(picture.sample())))
        self.strokes.require_examples()
        return telling_channels(picture, sample.places, sample.labels)

    @cached_property
    def _canvas(self) -> Canvas:
        guide, sample = self._varied_channels, self.strokes.sample
        if not self.picture.is_photo:  # the edges of a band that says nothing are no boundaries
            weights = np.sqrt(separation(guide[sample.places], sample.labels))
            guide = guide * weights.astype(np.float32)
        return Canvas(guide, self.picture.valid, self.picture.spacing)

    @cached_property
    def _varied_channels(self) -> Floats:
        is_grey = self.picture.is_photo and not self._channels[..., 1:].any()
        return self._channels[..., :1].copy() if is_grey else self._channels

    @cached_property
    def _colour(self) -> Look:
        if not self.picture.is_photo:
            return Look(Channels(self._channels), fit_forest, self.strokes)
        palette = Palette(self._channels)
        fit = partial(fit_colours, palette, len(self.strokes.classes))
        return Look(Channels(palette.bins[..., None]), fit, self.strokes)

    def _encoded(self, encoder: ImageEncoder) -> Look:
        self.strokes.require_examples()
        span = own_range(self.picture.sample(), axis=None if self.picture.is_photo else 0)
        features = own_features(encoder, self.picture, span, self._canvas.guide)
        return Look(features, fit_linear, self.strokes)

    def _texture(self, pooled: bool) -> Look | None:
        """If it was asked for, or colour leaves errors to mend."""
        wanted = self.texture
        if wanted == "auto":
            wanted = self.strokes.can_be_tested and bool(self._colour.errors.mean() > _FEW_ERRORS)
        if not wanted:
            return None
        self.strokes.require_examples()
        features = Texture(self._varied_channels, self.picture.spacing, pooled)
        return Look(features, fit_linear if pooled else fit_forest, self.strokes)


def _blend(scores: Floats, others: Floats, share: float = 0.5) -> Floats:
    """Two looks say much the same, so their evidence is averaged and not added."""
    return np.asarray(scores + share * (others - scores), np.float32)
