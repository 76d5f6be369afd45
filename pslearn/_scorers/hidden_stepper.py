"""How a hidden layer is stepped through its data.

The constants were chosen on development splits of handwriting, printed letters (with true, wrong
and candidate labels), entities, motion and pixels.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed
from pslearn._scorers.blas import one_blas_thread
from pslearn.solvers import Descent, Penalty

if TYPE_CHECKING:
    from pslearn._scorers.hidden import Hidden

_BATCH_PARTS = 64  # enough for matrix products to run near their full speed
_FEWEST_BATCHES = 8  # in an epoch, however little data there is
# Accuracy stopped rising after about so many steps, and on small data after so many epochs. Few
# inputs need the finest boundaries and the most steps, which also cost the least there.
_ENOUGH_STEPS, _ENOUGH_EPOCHS = 6000, 100
_FEW_INPUTS, _STEPS_FOR_FEW_INPUTS = 64, 12_000
_FEWEST_STEPS, _FEWEST_EPOCHS = 800, 4
_MOST_PARTS = 1_500_000  # to visit for the sake of more steps, where each is a large example


@dataclass(frozen=True)
class Pace:
    """The rates of each kind of row, as factors on the descent's, and how steps are taken."""

    batch_size: int  # examples
    linear: float
    output: float
    input: float
    pairwise: float = 3.0
    memory: float = 0.99  # the share of its past gradients that a row keeps at each step
    # Steps until the rates are full. Large early ones can rule a class out for good, since a
    # loss for noisy labels is flat where the model is sure and wrong.
    warm_up: int = 50
    recency: int = 3  # iterate t has the weight t ** recency in the average


def epochs_for(n_parts: int, n_examples: int, n_inputs: int) -> int:
    steps = max(min(max(n_parts / _BATCH_PARTS, _FEWEST_BATCHES), n_examples), 1)  # in an epoch
    enough = _STEPS_FOR_FEW_INPUTS if n_inputs <= _FEW_INPUTS else _ENOUGH_STEPS
    wanted = min(enough / steps, max(_ENOUGH_EPOCHS, _FEWEST_STEPS / steps))
    return max(round(min(wanted, _MOST_PARTS / max(n_parts, 1))), _FEWEST_EPOCHS)


class HiddenStepper:
    """See `Stepper`. The size of its batches follows from the first examples that it meets."""

    def __init__(
        self, scorer: "Hidden", descent: Descent, penalty: Penalty, nonnegative: NDArray[np.int64]
    ) -> None:
        self._scorer, self._descent, self._penalty = scorer, descent, penalty
        self._nonnegative = nonnegative
        self._kernel: Any = None

    def run(self, evaluator: Any, data: Packed, examples: Examples, negligible: float) -> float:
        from pslearn._core.hidden_steps import Stepper

        layer = self._scorer.layer(data, evaluator.n_states, np.float32)
        if self._kernel is None:
            pace, alpha = self._pace(data.lengths[examples]), self._penalty.alpha
            n_pairwise = evaluator.n_pairwise_rows
            self._kernel = Stepper(self._descent, alpha, self._nonnegative, layer, n_pairwise, pace)
        with one_blas_thread():
            return self._kernel.run(evaluator, layer, data.batch, examples, negligible)

    def finish(self) -> float:
        if self._kernel is None:
            return self._penalty.value(self._descent.weights.ravel())
        return self._penalty.alpha / 2 * self._kernel.finish()

    def _pace(self, lengths: NDArray[np.int64]) -> Pace:
        size = min(_BATCH_PARTS / max(lengths.mean(), 1), len(lengths) / _FEWEST_BATCHES)
        # A rate bounds the norm of a row's step, so an input weight moves alike at any width, and
        # the sum over the units does too.
        root = math.sqrt(self._scorer.n_units)
        return Pace(
            batch_size=max(round(size), 1),
            linear=2.5 / math.sqrt(self._scorer.squared_norm),
            output=3.2 / max(root, 4),
            input=0.3 * root,
        )
