"""Between tensors and the kernels, which run on the CPU in float32 or float64."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pslearn._common import warn

# From score arrays and weights, each example's loss and the gradients of their weighted sum.
Evaluate = Callable[[list[NDArray], NDArray | None], tuple[NDArray, list[NDArray]]]


def check_scores(name: str, scores: Any, axes: tuple[str | int, ...]) -> None:
    """An axis is a name, or the size that it must have."""
    if not (isinstance(scores, Tensor) and scores.is_floating_point()):
        kind = scores.dtype if isinstance(scores, Tensor) else type(scores).__name__
        raise ValueError(f"{name} must be a tensor of floats, got {kind}")
    if scores.ndim != len(axes) or any(
        isinstance(axis, int) and axis != size
        for axis, size in zip(axes, scores.shape, strict=True)
    ):
        wanted = ", ".join(map(str, axes))
        raise ValueError(f"{name} has shape {tuple(scores.shape)}; give ({wanted})")


def on_host(scores: Tensor, *others: Tensor) -> list[Tensor]:
    """These tensors as the kernels take them. Gradients flow back to their device and type."""
    dtype = torch.float64 if scores.dtype == torch.float64 else torch.float32
    return [tensor.to("cpu", dtype) for tensor in (scores, *others)]


def as_array(values: Any) -> NDArray:
    if not isinstance(values, Tensor):
        return np.asanyarray(values)
    values = values.detach().cpu()
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy()


def kept_parts(mask: Any, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    if mask is None:
        return np.ones(shape, bool)
    kept = as_array(mask)
    if kept.shape != shape:
        raise ValueError(f"mask has shape {kept.shape}, but the scores need {shape}")
    if kept.dtype != bool and (odd := kept[(kept != 0) & (kept != 1)]).size:
        raise ValueError(f"mask holds {odd[0]}; give 1 or True to keep a place, and 0 to skip it")
    return kept.astype(bool)  # a copy, since backward may read it after the caller has reused it


class KernelLoss(torch.autograd.Function):
    """Each example's loss. The kernels find the gradients on the way, so forward keeps them."""

    @staticmethod
    def forward(ctx: Any, evaluate: Evaluate, n_examples: int, *scores: Tensor) -> Tensor:
        try:
            values, gradients = evaluate([tensor.detach().numpy() for tensor in scores], None)
        except ValueError as error:
            if all(tensor.isfinite().all() for tensor in scores):
                raise
            # As with PyTorch's own losses, so that GradScaler can skip a step that overflowed.
            warn(f"The loss is NaN: {error}", RuntimeWarning)
            values = np.full(n_examples, np.nan)
            gradients = [np.full_like(tensor.detach().numpy(), np.nan) for tensor in scores]
        ctx.evaluate, ctx.is_nan = evaluate, bool(np.isnan(values).any())
        ctx.save_for_backward(*scores, *map(torch.from_numpy, gradients))
        return torch.from_numpy(values).to(scores[0].dtype)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        saved, weights = ctx.saved_tensors, np.array(incoming.detach().numpy(), np.float64)
        scores, gradients = saved[: len(saved) // 2], saved[len(saved) // 2 :]
        if ctx.is_nan or not np.isfinite(weights).all():
            found = [gradient * np.nan for gradient in gradients]
        elif len(weights) and (weights == weights[0]).all():
            found = [gradient * weights[0] for gradient in gradients]
        else:
            # The pairwise gradients are summed over the examples, so weights need a new pass.
            _, weighted = ctx.evaluate([tensor.detach().numpy() for tensor in scores], weights)
            found = list(map(torch.from_numpy, weighted))
        if torch.is_grad_enabled():  # create_graph=True
            found = [_LastDerivative.apply(gradient, incoming, *scores) for gradient in found]
        return None, None, *found


class _LastDerivative(torch.autograd.Function):
    """A gradient that depends on the other inputs, but refuses to say how.

    PyTorch's ``once_differentiable`` looks only at the incoming gradient, and so lets a Hessian
    come out as zero.
    """

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *inputs: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> None:
        raise NotImplementedError(
            "The losses of pslearn.torch have first derivatives only, so their gradient cannot be "
            "differentiated again."
        )
