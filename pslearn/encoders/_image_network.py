"""Run a frozen image model over one tile."""

import inspect
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn.encoders._loaded_model import LoadedModel, check_depth, keep_layers, load_config
from pslearn.encoders._model_folder import ModelFolder

PREPROCESSOR = "preprocessor_config.json"
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_PROBE_SIDE = 224  # a multiple of every usual stride


class ImageNetwork:
    """A vision transformer or convolutional network, with a vector every ``stride`` pixels."""

    def __init__(
        self, folder: ModelFolder, n_layers: int | None, device: Any, precision: str
    ) -> None:
        config = load_config(folder)
        config = getattr(config, "vision_config", config)  # of CLIP and its kin
        if not hasattr(config, "num_channels"):
            raise ValueError(
                f"{folder.source!r} is no image model. Give one such as 'facebook/dinov2-small'."
            )
        stages = getattr(config, "depths", None)
        depth = len(stages) if stages else config.num_hidden_layers
        check_depth(folder, n_layers, depth)
        # A last stage has a cell for every 32 pixels, which is too coarse to draw an outline.
        self._stage = (n_layers or max(depth - 1, 1)) if stages else None
        if not stages:
            keep_layers(config, n_layers or depth)
        self._model = LoadedModel(folder, config, device, precision)
        self._patch = getattr(config, "patch_size", None)
        resizes = "interpolate_pos_encoding"
        can_resize = resizes in inspect.signature(self._model.module.forward).parameters
        self._options = {resizes: True} if can_resize else {}
        file = folder.path / PREPROCESSOR
        settings = _IMAGENET | (json.loads(file.read_bytes()) if file.exists() else {})
        self._mean, self._spread = (
            np.array(settings[name], np.float32).reshape(-1, 1, 1) for name in _IMAGENET
        )
        self.stride, self.width = self._probe(folder)

    def encode(self, tile: NDArray[np.float32]) -> NDArray[np.float32]:
        """From (3, H, W) values between 0 and 1, to (H / stride, W / stride, width) vectors."""
        model = self._model
        pixels = model.torch.from_numpy((tile - self._mean) / self._spread)[None]
        output = model(pixel_values=pixels.to(model.device), **self._options)
        if self._stage is None:
            height, width = (side // self._patch for side in tile.shape[1:])
            # Class and register tokens come before the patches.
            cells = output.last_hidden_state[0, -height * width :].reshape(height, width, -1)
        else:
            states = output.get("reshaped_hidden_states") or output.hidden_states
            cells = states[self._stage][0].permute(1, 2, 0)
        return np.asarray(cells.float().cpu().numpy())

    def _probe(self, folder: ModelFolder) -> tuple[int, int]:
        """The stride and the width, which configurations do not state in any one way."""
        tile = np.random.default_rng(0).random((3, _PROBE_SIDE // 2, _PROBE_SIDE), np.float32)
        advice = "Give one such as 'facebook/dinov2-small' or 'microsoft/resnet-50'."
        try:
            cells, again = self.encode(tile), self.encode(tile)
        except (RuntimeError, ValueError, TypeError, AttributeError, IndexError) as error:
            raise ValueError(
                f"{folder.source!r} gives no grid of vectors for an image of any size ({error}). "
                + advice
            ) from error
        if not np.allclose(cells, again, atol=1e-2 * np.abs(cells).max()):
            raise ValueError(f"{folder.source!r} hides or shuffles patches at random. {advice}")
        return round(_PROBE_SIDE / cells.shape[1]), cells.shape[2]
