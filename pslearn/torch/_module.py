"""What the loss modules share: the choice of loss, the ramp's schedule and the reduction."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pslearn._common import is_a
from pslearn._data import Tables
from pslearn._losses import Formula
from pslearn._model import onto_simplex
from pslearn._storage import Stored
from pslearn.inference import Codes, Objective, Place
from pslearn.torch._bridge import KernelLoss
from pslearn.torch._schedule import scheduled

MISSING_LABEL = -100
_REDUCTIONS = ("mean", "sum", "none", "token_mean")
_FILLED = "_is_hf_initialized"


class StructuredLoss(Stored, torch.nn.Module):
    _has_marginals: ClassVar[bool]
    steps: Tensor
    _made_empty = False  # on PyTorch's meta device, where tensors have no values
    _has_trained = False  # since it was made or loaded

    def __init__(self, objective: Objective, reduction: str, schedule: int | None) -> None:
        super().__init__()
        _check_reduction(reduction)
        if schedule is not None:
            if not objective.loss.annealed:
                raise ValueError(
                    f"schedule leads to loss='ramp', and loss is {objective.loss.name!r}"
                )
            if not is_a(Integral, schedule) or schedule < 1:
                raise ValueError(f"schedule must be a positive number of batches, got {schedule!r}")
            self.register_buffer("steps", torch.zeros((), dtype=torch.int64))
            self._made_empty = self.steps.is_meta
        self.reduction, self.schedule, self.stage = reduction, schedule, objective.loss.name
        self._objective = objective
        self._starts_unchecked = objective.loss.annealed and schedule is None

    def reset_parameters(self) -> None:
        """Give the parameters their first values, and start the schedule again."""
        for name, tensor in self._own_tensors():
            tensor.detach().fill_(self._first_value(name))

    def __setattr__(self, name: str, value: Any) -> None:
        # Transformers' from_pretrained makes modules empty, gives what the checkpoint lacks
        # uninitialised memory, and fills that only in classes that it knows. It marks the tensors
        # that it loaded, and then each module, which is our one chance to fill the rest.
        if name == _FILLED and value and self._made_empty:
            for key, tensor in self._own_tensors():
                if not getattr(tensor, _FILLED, False):
                    tensor.detach().fill_(self._first_value(key))
        super().__setattr__(name, value)
        if isinstance(value, Tensor) and getattr(self, name).is_meta:
            self._made_empty = True

    def _own_tensors(self) -> list[tuple[str, Tensor]]:
        return [*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)]

    def _first_value(self, name: str) -> float:
        return 0

    def _n_averaged(self, values: Tensor, codes: Codes) -> int:
        """What ``reduction="mean"`` divides by."""
        return len(values)

    def extra_repr(self) -> str:
        objective = self._objective
        schedule = "" if self.schedule is None else f", schedule={self.schedule}"
        return f"{objective.n_classes}, loss={objective.loss.name!r}{schedule}"

    def _encode(self, labels: NDArray | list[Any], place: Place) -> tuple[Codes, Tables]:
        if self._objective.learns:
            warnings.warn(
                "The annotation channel has unknown parameters, and learns them anew from each "
                "batch. Call learn_annotation(labels) once with all the training labels.",
                stacklevel=2,
            )
        return self._objective.encode(labels, place)

    def _probabilities(self, marginals: NDArray, unary: NDArray) -> NDArray:
        """The square surrogate trains the scores themselves to be probabilities."""
        if self._objective.loss.link != "projection":
            return marginals
        rows = onto_simplex(unary.reshape(-1, unary.shape[-1]))
        return rows.reshape(unary.shape).astype(marginals.dtype)

    def _loss(
        self,
        evaluate: Callable[[list[NDArray], Formula, Codes, NDArray | None], Any],
        n_examples: int,
        scores: list[Tensor],
        codes: Codes,
        tables: Tables,
    ) -> Tensor:
        _check_reduction(self.reduction)
        if self.schedule is None:
            loss = self._objective.formula(tables)
        else:
            progress = int(self.steps) / self.schedule
            self.stage, loss = scheduled(tables, progress, self._has_marginals)
        values = KernelLoss.apply(
            lambda arrays, w: evaluate(arrays, loss, codes, w), n_examples, *scores
        )
        if self.training and torch.is_grad_enabled():
            self._has_trained = True
            if self.schedule is not None:
                self.steps += 1
            if self._starts_unchecked and codes.any():
                self._starts_unchecked = False
                _warn_if_cold(float(values.detach().sum()), codes, tables)
        if self.reduction == "none":
            return values
        if self.reduction == "sum":
            return values.sum()
        by_example = self.reduction == "mean"
        count = self._n_averaged(values, codes) if by_example else np.count_nonzero(codes)
        return values.sum() / max(int(count), 1)


def _check_reduction(reduction: str) -> None:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be one of {_REDUCTIONS}, got {reduction!r}")


def _warn_if_cold(total: float, codes: Codes, tables: Tables) -> None:
    """Scores that know nothing have a ramp loss of about the mean cost or more."""
    guessing = tables.cost.mean(axis=1)[codes].sum()
    if np.count_nonzero(codes) >= 50 and total > guessing > 0:
        warnings.warn(
            "The ramp learns nothing from a label that it gets wrong, and these scores look "
            "untrained. Pass schedule=<the number of training batches> to warm it up.",
            stacklevel=2,
        )
