"""The loss module for images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pslearn._data import edge_ends, edge_shapes
from pslearn._losses import Formula
from pslearn.inference import (
    Codes,
    Objective,
    Place,
    evaluate_grids,
    grid_argmax,
    grid_marginals,
    pixel_place,
)
from pslearn.torch._bridge import as_array, check_scores, kept_parts, on_host
from pslearn.torch._module import MISSING_LABEL, StructuredLoss

_FIRST_COUPLING = 0.25


class GridLoss(StructuredLoss):
    """A Potts loss over a network's pixel scores, for scribbles and other weak labels.

    Neighbours that differ pay a learned coupling for their direction, times the edge's weight. The
    oracle is exact for two labels, and alpha-expansion beyond. Predict with `decode`: the network
    does not learn to smooth its own scores.

    Parameters
    ----------
    n_labels : int
    loss : {"hinge", "ramp", "additive"}
        The likelihood needs exact marginals, which grids lack. "additive" has no couplings.
    neighbours : {4, 8}
    schedule, reduction, surrogate, annotation, cost, reject_cost
        As in `ChainLoss`, with pixels for tokens. The schedule begins with the additive softmax.

    Attributes
    ----------
    log_couplings : (2,) or (4,) parameter
        For vertical and horizontal edges, then those that run down-right and down-left.
    stage : str
        The loss that the last call computed.

    Examples
    --------
    >>> import torch
    >>> from pslearn.torch import GridLoss
    >>> criterion = GridLoss(2)
    >>> scores = torch.zeros(1, 2, 1, 3, requires_grad=True)
    >>> criterion(scores, torch.tensor([[[0, -100, 1]]])).backward()
    >>> criterion.decode(-scores.grad)[0, 0, ::2].tolist()
    [0, 1]
    """

    _has_marginals = False

    def __init__(
        self,
        n_labels: int,
        loss: str = "hinge",
        *,
        neighbours: int = 4,
        schedule: int | None = None,
        reduction: str = "mean",
        surrogate: str = "softmax",
        annotation: Any = None,
        cost: Any = None,
        reject_cost: float | None = None,
    ) -> None:
        cost = as_array(cost) if isinstance(cost, Tensor) else cost
        objective = Objective(n_labels, loss, surrogate, annotation, cost, reject_cost)
        objective.refuse_marginals()
        if neighbours not in (4, 8):
            raise ValueError(f"neighbours must be 4 or 8, got {neighbours!r}")
        super().__init__(objective, reduction, schedule)
        self.log_couplings = torch.nn.Parameter(torch.empty(int(neighbours) // 2))
        self.reset_parameters()

    @torch.compiler.disable
    def forward(
        self,
        scores: Tensor,
        labels: Tensor,
        mask: Tensor | None = None,
        edges: Sequence[Tensor] | None = None,
    ) -> Tensor:
        """Compute the loss.

        Parameters
        ----------
        scores : (B, K, H, W) tensor
        labels : tensor
            (B, H, W) class indices, with -100 where one is missing; (B, K, H, W) boolean candidate
            masks or float probabilities; or, for a crowd, (B, annotators, H, W) votes.
        mask : (B, H, W) tensor, optional
            False leaves a pixel and its edges out, as for padding.
        edges : list of tensors, optional
            Non-negative weights, such as a contrast term or a network's output: (B, H - 1, W) for
            vertical edges, (B, H, W - 1) for horizontal ones and, with 8 neighbours, two of
            (B, H - 1, W - 1). By default they are 1. Gradients flow to them.
        """
        tensors, kept = self._scores(scores, mask, edges)
        codes = np.zeros(kept.size, np.int32)
        codes[kept.ravel()], tables = self._encode(*_kept_labels(labels, kept))

        def evaluate(arrays: list[NDArray], loss: Formula, codes: Codes, weights: Any) -> Any:
            return evaluate_grids(arrays[0], arrays[1:], loss, codes, weights)

        return self._loss(evaluate, len(kept), tensors, codes, tables).to(scores.device)

    @torch.compiler.disable
    def decode(
        self, scores: Tensor, mask: Tensor | None = None, edges: Sequence[Tensor] | None = None
    ) -> Tensor:
        """The (B, H, W) best labels, with -100 where ``mask`` is False."""
        arguments, kept = self._arguments(scores, mask, edges)
        labels = np.where(kept, grid_argmax(**arguments), np.int64(MISSING_LABEL))
        return torch.from_numpy(labels).to(scores.device, torch.int64)

    @torch.compiler.disable
    def marginals(
        self,
        scores: Tensor,
        mask: Tensor | None = None,
        edges: Sequence[Tensor] | None = None,
        *,
        temperature: float = 1.0,
    ) -> Tensor:
        """Approximate (B, K, H, W) probabilities, with zeros where ``mask`` is False. No gradient.

        See `ChainLoss.marginals` for ``temperature`` and the square surrogate.
        """
        arguments, kept = self._arguments(scores, mask, edges)
        found = self._probabilities(
            grid_marginals(**arguments, temperature=temperature), arguments["unary"]
        )
        return torch.from_numpy(found * kept[..., None]).movedim(-1, 1).to(scores.device)

    def learn_annotation(self, labels: Tensor, mask: Tensor | None = None) -> Any:
        """As `ChainLoss.learn_annotation`."""
        shape = np.shape(labels)
        kept = kept_parts(mask, (*shape[:1], *shape[-2:]))
        return self._objective.learn(*_kept_labels(labels, kept))

    def _first_value(self, name: str) -> float:
        if name != "log_couplings":
            return 0
        return math.log(_FIRST_COUPLING * 2 / len(self.log_couplings))

    def _scores(
        self, scores: Tensor, mask: Any, edges: Sequence[Tensor] | None
    ) -> tuple[list[Tensor], NDArray[np.bool_]]:
        """The (B, H, W, K) scores, then each direction's couplings."""
        check_scores("scores", scores, ("batch", self._objective.n_states, "height", "width"))
        n_grids, _, height, width = scores.shape
        kept, diagonals = kept_parts(mask, (n_grids, height, width)), len(self.log_couplings) == 4
        unary, logs = on_host(scores.movedim(1, -1), self.log_couplings)
        couplings = list(logs.exp() * (not self._objective.loss.per_part))
        if edges is not None:
            if isinstance(edges, Tensor) or len(edges) != len(couplings):
                raise ValueError(f"edges must be a list of {len(couplings)} tensors of weights")
            for d, shape in enumerate(edge_shapes((height, width), diagonals)):
                check_scores(f"edges[{d}]", edges[d], (n_grids, *shape))
                if (edges[d] < 0).any():
                    raise ValueError(f"edges[{d}] holds {edges[d].min():g}; weights are at least 0")
            weights = on_host(unary, *edges)[1:]
            couplings = [c * w for c, w in zip(couplings, weights, strict=True)]
        if not kept.all():
            unary = unary.where(torch.tensor(kept)[..., None], 0)
            for d, (one, other) in enumerate(edge_ends(np.moveaxis(kept, 0, -1), diagonals)):
                inside = torch.from_numpy(np.moveaxis(one & other, -1, 0))
                couplings[d] = couplings[d].where(inside, 0)
        return [unary, *couplings], kept

    def _arguments(
        self, scores: Tensor, mask: Any, edges: Sequence[Tensor] | None
    ) -> tuple[dict[str, Any], NDArray[np.bool_]]:
        with torch.no_grad():
            tensors, kept = self._scores(scores, mask, edges)
        unary, vertical, horizontal, *diagonals = map(as_array, tensors)
        arguments = {"unary": unary, "vertical": vertical, "horizontal": horizontal}
        return {**arguments, "diagonals": diagonals or None}, kept


def _kept_labels(labels: Any, kept: NDArray[np.bool_]) -> tuple[NDArray, Place]:
    given = as_array(labels)
    pixels = np.moveaxis(given, 1, -1) if given.ndim == 4 else given
    if given.ndim not in (3, 4) or pixels.shape[:3] != kept.shape:
        raise ValueError(
            f"labels has shape {given.shape}; give (batch, height, width) like the pixels, "
            f"{kept.shape}, or that with a second axis for classes or annotators"
        )
    parts = np.flatnonzero(kept)
    return pixels[kept], lambda part: pixel_place(parts[part], kept.shape)
