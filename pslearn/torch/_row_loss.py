"""The loss module for classifiers."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pslearn._losses import Formula
from pslearn.inference import Codes, Objective, evaluate_rows
from pslearn.torch._bridge import as_array, check_scores, on_host
from pslearn.torch._module import StructuredLoss


class RowLoss(StructuredLoss):
    """A loss over a classifier's scores, for missing, candidate, noisy and crowd labels.

    With its defaults and plain labels it is ``torch.nn.CrossEntropyLoss``. It has no parameters.

    Parameters
    ----------
    n_labels : int
    loss : {"likelihood", "ramp", "hinge", "additive"}
    reduction : {"mean", "sum", "none"}
        "mean" divides the sum by the labelled rows.
    schedule, surrogate, annotation, cost, reject_cost
        As in `ChainLoss`. Scores have a column per decision.

    Attributes
    ----------
    stage : str
        The loss that the last call computed.

    Examples
    --------
    >>> import torch
    >>> from pslearn.torch import RowLoss
    >>> criterion = RowLoss(3)
    >>> scores = torch.zeros(3, 3, requires_grad=True)
    >>> criterion(scores, [2, {0, 1}, None]).backward()
    >>> (scores.grad < 0).int().tolist()
    [[0, 0, 1], [1, 1, 0], [0, 0, 0]]
    """

    _has_marginals = True

    def __init__(
        self,
        n_labels: int,
        loss: str = "likelihood",
        *,
        schedule: int | None = None,
        reduction: str = "mean",
        surrogate: str = "softmax",
        annotation: Any = None,
        cost: Any = None,
        reject_cost: float | None = None,
    ) -> None:
        cost = as_array(cost) if isinstance(cost, Tensor) else cost
        objective = Objective(n_labels, loss, surrogate, annotation, cost, reject_cost)
        super().__init__(objective, reduction, schedule)

    @torch.compiler.disable
    def forward(self, scores: Tensor, labels: Any) -> Tensor:
        """Compute the loss.

        Parameters
        ----------
        scores : (B, K) tensor
        labels : tensor or list
            (B,) class indices, with -100 where one is missing; (B, K) boolean candidate masks or
            float probabilities; or, for a crowd, (B, annotators) votes. A list with an entry for
            each row may also hold None, sets, `Not` and dicts.
        """
        check_scores("scores", scores, ("batch", self._objective.n_states))
        rows = _rows(labels)
        if len(rows) != len(scores):
            raise ValueError(f"there are {len(rows)} labels for {len(scores)} rows of scores")
        codes, tables = self._encode(rows, _place)

        def evaluate(arrays: list[NDArray], loss: Formula, codes: Codes, weights: Any) -> Any:
            return evaluate_rows(arrays[0], loss, codes, weights)

        return self._loss(evaluate, len(rows), on_host(scores), codes, tables).to(scores.device)

    def decode(self, scores: Tensor) -> Tensor:
        """The (B,) best decisions."""
        check_scores("scores", scores, ("batch", self._objective.n_states))
        return scores.argmax(dim=1)

    @torch.compiler.disable
    def marginals(self, scores: Tensor, *, temperature: float = 1.0) -> Tensor:
        """The (B, K) probabilities. No gradient.

        See `ChainLoss.marginals` for ``temperature`` and the square surrogate.
        """
        check_scores("scores", scores, ("batch", self._objective.n_states))
        if not temperature > 0:
            raise ValueError(f"temperature must be a positive number, got {temperature!r}")
        (unary,) = on_host(scores.detach())
        found = self._probabilities((unary / temperature).softmax(dim=1).numpy(), unary.numpy())
        return torch.from_numpy(found).to(scores.device)

    def learn_annotation(self, labels: Any) -> Any:
        """As `ChainLoss.learn_annotation`."""
        return self._objective.learn(_rows(labels), _place)

    def _n_averaged(self, values: Tensor, codes: Codes) -> int:
        return int(np.count_nonzero(codes))


def _place(row: int) -> str:
    return f"row {row}"


def _rows(labels: Any) -> NDArray | list[Any]:
    if isinstance(labels, list | tuple):
        return [label.tolist() if isinstance(label, Tensor) else label for label in labels]
    array = as_array(labels)
    if array.ndim not in (1, 2):
        raise ValueError(f"labels has shape {array.shape}; give an entry or a row for each example")
    return array
