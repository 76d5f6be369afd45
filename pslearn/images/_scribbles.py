"""One image or volume and a few scribbles give a mask."""

from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._common import check_choice, require, warn
from pslearn.images._classifiers import fit_forest, fit_linear, separation, telling_channels
from pslearn.images._colour import lab_colours
from pslearn.images._cues import Channels, ColourCue, Cue, LearnedCue
from pslearn.images._cuts import Canvas, cut_details, cut_regions, shrink
from pslearn.images._levels import levels
from pslearn.images._picture import Floats, Picture, read_picture
from pslearn.images._strokes import Strokes, read_strokes
from pslearn.images._texture import Texture

# Errors are shares of the scribbles that were held out, averaged over the labels.
_FEW_ERRORS = 0.05  # texture is not worth its time
# Texture blurs a region's boundary, and held-out strokes lie too far inside to show that. So it
# replaces hues only if they are little better than chance, and anything only if it is much better.
_NEAR_CHANCE = 0.7  # of the errors of guessing
_MUCH_BETTER = 0.5  # of the errors that it replaces
_REGIONS_MISS = 0.12  # regions that miss so much of their held-out strokes are in doubt
_TRIAL_PIXELS = 1 << 14  # to which a picture is reduced for that trial
_ASIDE = 8  # pixels, and at most a 32nd of the side: a structure is thin if it has ended there
_THIN = 0.6  # how often a label is recognised there, against on its held-out strokes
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
) -> np.ndarray:
    """Spread a few scribbles over a whole image or volume.

    What each label looks like is learned from its scribbles: its colours and, where those say
    little, its texture. A graph cut then places the boundaries. To learn from many images, use
    `GridSegmenter`.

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
        Whether to learn texture, which needs scikit-image. "auto" does where it pays on scribbles
        that are held out.
    layout : {"auto", "regions", "details"}
        "regions" grows a compact region from each scribble, as for an object in a photograph.
        "details" gives a label to all that looks like it, however thin or far away, as for the
        membranes or nuclei in a micrograph. "auto" takes details if the scribbles lie on thin
        structures, or if regions fail to reach scribbles that are held out.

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
    if texture not in ("auto", True, False):
        raise ValueError(f"texture must be 'auto', True or False, got {texture!r}")
    if texture != "auto" and texture:
        require("skimage", "image")
    n_axes = 3 if np.ndim(scribbles) == 3 and np.ndim(image) > 2 else 2
    picture = read_picture(image, n_axes, bands, spacing)
    strokes = read_strokes(scribbles, picture.valid, missing_label)
    if len(strokes.classes) == 1:
        labels = np.zeros(picture.shape, np.int32)
    else:
        labels = _Segmentation(picture, strokes, texture).labels(layout)
    mask = strokes.classes[labels]
    return mask if picture.valid.all() else np.ma.MaskedArray(mask, ~picture.valid)


@dataclass(frozen=True, eq=False)
class _Segmentation:
    """The choices of cue and layout. Nothing is computed until a choice needs it."""

    picture: Picture
    strokes: Strokes
    texture: bool | str

    def labels(self, layout: str) -> NDArray[np.int32]:
        strokes = self.strokes
        if layout == "details" or (layout == "auto" and self._has_details()):
            prior = (_PRIOR * np.log(np.maximum(strokes.counts, 1))).astype(np.float32)
            scores: NDArray = self._detail_cue.scores + prior
            return cut_details(self._canvas, scores, strokes.allowed)
        return cut_regions(self._canvas, self._region_cue.scores, strokes.seeds, strokes.allowed)

    @cached_property
    def _channels(self) -> Floats:
        picture, sample = self.picture, self.strokes.sample
        if not picture.is_photo:
            self.strokes.require_examples()
            return telling_channels(picture.pixels, picture.valid, sample.places, sample.labels)
        black, white = np.quantile(picture.pixels.astype(float), [0.001, 0.999])
        return lab_colours(levels(picture.pixels, black, white if white > black else black + 1))

    @cached_property
    def _has_hues(self) -> bool:
        return self.picture.is_photo and bool(self._channels[..., 1:].any())

    @cached_property
    def _canvas(self) -> Canvas:
        guide, sample = self._channels, self.strokes.sample
        if not self.picture.is_photo:  # the edges of a band that says nothing are no boundaries
            weights = np.sqrt(separation(guide[sample.places], sample.labels))
            guide = guide * weights.astype(np.float32)
        return Canvas(guide, self.picture.valid, self.picture.spacing)

    @cached_property
    def _colour(self) -> Cue:
        if self.picture.is_photo:
            return ColourCue(self._channels, self.strokes)
        return LearnedCue(Channels(self._channels), fit_forest, self.strokes)

    def _textured(self, pooled: bool) -> Cue:
        self.strokes.require_examples()
        is_grey = self.picture.is_photo and not self._has_hues
        channels = self._channels[..., :1] if is_grey else self._channels
        features = Texture(channels, self.picture.spacing, pooled)
        return LearnedCue(features, fit_linear if pooled else fit_forest, self.strokes)

    def _error(self, cue: Cue) -> float:
        return self.strokes.sample.error(cue.held_out)

    @property
    def _near_chance(self) -> float:
        return _NEAR_CHANCE * (1 - 1 / len(self.strokes.classes))

    @cached_property
    def _may_try_texture(self) -> bool:
        if self.texture != "auto" or not self.strokes.can_be_tested:
            return False
        if (error := self._error(self._colour)) <= _FEW_ERRORS:
            return False
        is_installed = find_spec("skimage") is not None
        if not is_installed and error > self._near_chance and not self._has_hues:
            warn(
                f"The pixels' own values mistake {error:.0%} of the scribbles, and learning their "
                'texture needs scikit-image. In a checkout of pslearn, run: pip install ".[image]"'
                ", or pass texture=False."
            )
        return is_installed

    @property
    def _colour_says_little(self) -> bool:
        if not self._may_try_texture:
            return False
        return not self._has_hues or self._error(self._colour) > self._near_chance

    @cached_property
    def _region_cue(self) -> Cue:
        if self.texture != "auto":
            return self._textured(pooled=True) if self.texture else self._colour
        if self._colour_says_little:
            cue = self._textured(pooled=True)
            if self._error(cue) <= _MUCH_BETTER * self._error(self._colour):
                return cue
        return self._colour

    @cached_property
    def _detail_cue(self) -> Cue:
        wanted = self._may_try_texture if self.texture == "auto" else self.texture
        return self._textured(pooled=False) if wanted else self._colour

    def _has_details(self) -> bool:
        if not self.strokes.can_be_tested:
            return False
        if self._lie_on_thin(self._detail_cue if self._colour_says_little else self._colour):
            return True
        missed = self._missed_by_regions()
        return missed > _REGIONS_MISS and missed > self._error(self._detail_cue)

    def _lie_on_thin(self, cue: Cue) -> bool:
        """Whether some label is recognised on its strokes, but seldom a little to their side."""
        picture, sample = self.picture, self.strokes.sample
        ways = np.random.default_rng(0).normal(size=(len(picture.shape), len(sample.labels)))
        ways *= min(_ASIDE, self._canvas.side / 32) / np.linalg.norm(ways, axis=0)
        places = tuple(
            np.clip(index + np.rint(way / step).astype(np.intp), 0, size - 1)
            for index, way, step, size in zip(
                sample.places, ways, picture.spacing, picture.shape, strict=True
            )
        )
        aside = sample.recalls(cue.scores_at(places).argmax(axis=1))
        return bool((aside < _THIN * sample.recalls(cue.held_out)).any())

    def _missed_by_regions(self) -> float:
        """The error on each half of the strokes of regions that are grown from the other."""
        sample, block = self.strokes.sample, self._canvas.block_for(_TRIAL_PIXELS)
        canvas, scores = self._canvas.in_blocks(block), shrink(self._region_cue.scores, block)
        places = tuple(index // size for index, size in zip(sample.places, block, strict=True))
        guesses = np.empty_like(sample.labels)
        for fold in (0, 1):
            held, seeds = sample.folds == fold, np.zeros(scores.shape, bool)
            seeds[(*(index[~held] for index in places), sample.labels[~held])] = True
            allowed = seeds | ~seeds.any(axis=-1, keepdims=True)
            guesses[held] = cut_regions(canvas, scores, seeds, allowed)[places][held]
        return sample.error(guesses)
