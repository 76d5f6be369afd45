"""What the encoders that run a network share: its depth, device and precision, and the cache."""

import os
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, Self

from pslearn._common import check_choice, is_a, warn
from pslearn.encoders._loaded_model import chosen_device, has_bfloat16
from pslearn.encoders._model_folder import ModelFolder
from pslearn.encoders._pretrained import Pretrained
from pslearn.encoders._vector_cache import VectorCache


@dataclass(frozen=True, repr=False, kw_only=True)
class FrozenNetwork(Pretrained):
    layers: int | None = None
    precision: str | None = field(default=None, compare=False)  # it changes only the rounding
    device: str | None = None
    cache: str | os.PathLike[str] | None = None
    cache_size: int = 2**30
    progress: bool | None = None

    _saved: ClassVar[tuple[str, ...]] = ("revision", "layers", "precision")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layers is not None:
            if not (is_a(Integral, self.layers) and self.layers > 0):
                raise ValueError(f"layers must be a positive integer or None, got {self.layers!r}.")
            object.__setattr__(self, "layers", int(self.layers))
        if self.precision is not None:
            check_choice("precision", self.precision, ("float32", "bfloat16"))
        if not (is_a(Integral, self.cache_size) and self.cache_size >= 0):
            raise ValueError(f"cache_size must be a number of bytes, got {self.cache_size!r}.")
        if not isinstance(self.cache, str | os.PathLike | None):
            raise ValueError(f"cache must be a folder or None, got {self.cache!r}.")

    def _folder(self) -> ModelFolder:
        raise NotImplementedError

    def _commit(self) -> str | None:
        return self._folder().revision

    def _for_one_pass(self) -> Self:
        return self if self.cache is not None else replace(self, cache_size=0)

    def _pinned(self) -> Self:
        return replace(super()._pinned(), precision=self.precision or self._running_precision())

    def _replacing(self, held: Pretrained) -> Self:
        precision = self.precision or getattr(held, "precision", None)
        return replace(super()._replacing(held), precision=precision)

    def _running_precision(self) -> str:
        if self.precision == "float32":
            return "float32"
        if has_bfloat16(device := chosen_device(self.device)):
            return "bfloat16"
        if self.precision == "bfloat16":
            warn(
                f"{self!r} runs in float32, since this {device.type} device has no bfloat16. Its "
                "vectors differ by rounding, so a few close predictions may too. For the same ones "
                "on every machine, fit with precision='float32'."
            )
        return "float32"

    def _vector_cache(self, precision: str) -> VectorCache:
        name = self._identity() + ("" if precision == "float32" else f" {precision}")
        return VectorCache(name, self.cache, self.cache_size)

    def _bar(self, total: int | None, unit: str) -> Any:
        from tqdm.auto import tqdm

        hidden, delay = (None, 1) if self.progress is None else (not self.progress, 0)
        return tqdm(desc="Encoding", total=total, unit=unit, disable=hidden, delay=delay)

    # What was stored without a precision was computed in float32.

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return super()._from_state({"precision": "float32"} | state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"precision": "float32"} | state)
