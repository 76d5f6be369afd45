"""How SGD steps through a batch: in a kernel for linear scores or a network, or else in NumPy.

The rates were chosen on development splits of chunking, entities, parts of speech, handwriting,
printed letters (with true, wrong and candidate labels), motion and pixels.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._common import one_blas_thread
from pslearn._core import epoch
from pslearn._core.evaluator import Evaluator
from pslearn._data import Examples, Packed
from pslearn.solvers._penalty import ElasticNet
from pslearn.solvers._sgd_state import SGDState

if TYPE_CHECKING:  # importing it loads SciPy
    from pslearn._core.hidden_layer import Layer

# The step of a linear row that has seen no gradient is _RATE / sqrt(_CAUTION * |features|^2).
_RATE, _CAUTION = 5.0, 6.0
_FEWEST_MINIBATCHES = 8  # in an epoch, however little data there is
_NUMPY_PARTS = 256  # in a minibatch, so that a step in Python costs little beside the oracle
_NETWORK_PARTS = 64  # in a minibatch: enough for matrix products to run near their full speed
# A network's accuracy stopped rising after about so many steps, and on small data after so many
# epochs. Few inputs need the finest boundaries and the most steps, which also cost the least there.
_ENOUGH_STEPS, _ENOUGH_EPOCHS = 6000, 100
_FEW_INPUTS, _STEPS_FOR_FEW_INPUTS = 64, 12_000
_FEWEST_STEPS, _FEWEST_EPOCHS = 800, 4
_MOST_PARTS = 1_500_000  # to visit for the sake of more steps, where each is a large example


class Differentiable(Protocol):
    """The loss that is stepped on."""

    @property
    def nonnegative(self) -> NDArray[np.int64]: ...

    def evaluator(self, data: Packed) -> Evaluator:
        """Its compiled form, for a kernel on one thread."""

    def add_gradient(
        self, data: Packed, examples: Examples, w: NDArray, gradient: NDArray | None
    ) -> float:
        """Return the sum of the weighted losses, and add its gradient to ``gradient``."""


class Stepper(Protocol):
    """Takes steps on the arrays of an `SGDState`."""

    def run(self, data: Packed, chunks: list[Examples], negligible: float) -> Iterator[float]:
        """Step through each chunk, and yield the sum of its losses before each step.

        A part whose residual is smaller than ``negligible`` may be skipped.
        """

    def finish(self) -> float:
        """Bring the state up to date, and return the penalty of its weights."""


class StepRule:
    """A kind of step. ``margin`` and ``gradient_scale`` are those of a `Formula`."""

    # Under a loss of independent parts, whether a step should draw parts from many examples.
    mixes_parts: ClassVar[bool] = False
    joins: ClassVar[bool] = False  # whether copies that step apart can be joined; see `_mixing`

    def new_state(
        self, weights: NDArray, margin: float, gradient_scale: float, squared_norm: float
    ) -> SGDState:
        raise NotImplementedError

    def stepper(self, state: SGDState, penalty: ElasticNet, loss: Differentiable) -> Stepper:
        raise NotImplementedError

    def epochs(self, n_parts: int, n_examples: int) -> int | None:
        """How long to train on so much data, if the objective is no guide to that."""
        return None


class LinearSteps(StepRule):
    """A step for each example, which touches only the rows of its features."""

    joins = True

    def new_state(
        self, weights: NDArray, margin: float, gradient_scale: float, squared_norm: float
    ) -> SGDState:
        rate = float(_RATE * margin / np.sqrt(squared_norm))
        return SGDState.at(weights, rate, _CAUTION * gradient_scale**2)

    def stepper(self, state: SGDState, penalty: ElasticNet, loss: Differentiable) -> Stepper:
        return _LinearStepper(state, penalty, loss)


class _LinearStepper:
    def __init__(self, state: SGDState, penalty: ElasticNet, loss: Differentiable) -> None:
        self._kernel = epoch.Stepper(
            state, penalty.alpha, loss.nonnegative, state.shrinker(penalty)
        )
        self._loss = loss

    def run(self, data: Packed, chunks: list[Examples], negligible: float) -> Iterator[float]:
        evaluator = self._loss.evaluator(data)
        for chunk in chunks:
            yield self._kernel.run(evaluator, data.features, data.batch, chunk, negligible)

    def finish(self) -> float:
        return self._kernel.finish()


class MinibatchSteps(StepRule):
    """Steps on all the weights, which serve any scorer."""

    def new_state(
        self, weights: NDArray, margin: float, gradient_scale: float, squared_norm: float
    ) -> SGDState:
        state = SGDState.at(weights, 0.5 * margin, _CAUTION * gradient_scale**2)
        return replace(state, may_fork=False)

    def stepper(self, state: SGDState, penalty: ElasticNet, loss: Differentiable) -> Stepper:
        return _NumPyStepper(state, penalty, loss, _NUMPY_PARTS)


class CoordinateSteps(StepRule):
    """A step for each example, on weights of no known layout: each is a row of its own."""

    def new_state(
        self, weights: NDArray, margin: float, gradient_scale: float, squared_norm: float
    ) -> SGDState:
        state = SGDState.at(
            weights, float(2 * margin / np.sqrt(squared_norm)), 2 * gradient_scale**2
        )
        return replace(state, may_fork=False)

    def stepper(self, state: SGDState, penalty: ElasticNet, loss: Differentiable) -> Stepper:
        return _NumPyStepper(state, penalty, loss, 1)


class _NumPyStepper:
    def __init__(
        self, state: SGDState, penalty: ElasticNet, loss: Differentiable, n_parts: int
    ) -> None:
        self._state, self._penalty, self._loss, self._n_parts = state, penalty, loss, n_parts
        self._shrinker = state.shrinker(penalty)

    def run(self, data: Packed, chunks: list[Examples], negligible: float) -> Iterator[float]:
        for chunk in chunks:
            size = min(self._n_parts, int(data.lengths[chunk].sum()) // _FEWEST_MINIBATCHES)
            yield sum(self._step(data, examples) for examples in data.chunks(chunk, size))

    def _step(self, data: Packed, examples: Examples) -> float:
        state, alpha, signed = self._state, self._penalty.alpha, self._loss.nonnegative
        gradient = np.zeros(state.weights.shape)
        value = self._loss.add_gradient(data, examples, state.weights.ravel(), gradient.ravel())
        state.accumulators[:, 0] += np.square(gradient).sum(axis=1)
        slowness = np.sqrt(state.accumulators[:, :1]) / state.learning_rate
        slowness = slowness + alpha * state.n_steps / 2
        moved = (slowness * state.weights - gradient) / (slowness + alpha * len(examples))
        moved.flat[signed] = np.maximum(moved.flat[signed], 0)
        if state.update_sum is not None:
            state.update_sum += state.average_mass * (moved - state.weights)
            state.n_averaged += 1
            state.average_mass += state.n_averaged
        state.weights[:] = moved
        state.n_steps += len(examples)
        if self._shrinker is not None:
            self._shrinker.pay()
        return value

    def finish(self) -> float:
        if self._shrinker is not None:
            return self._shrinker.finish()
        return self._penalty.value(self._state.weights.ravel())


@runtime_checkable
class Network(Protocol):
    """A scorer that the kernel for one hidden layer can step."""

    @property
    def n_units(self) -> int: ...
    @property
    def n_inputs(self) -> int: ...
    @property
    def most_inputs(self) -> int: ...
    @property
    def squared_norm(self) -> float: ...

    def layer(self, data: Packed, n_states: int, dtype: DTypeLike) -> "Layer":
        """The kernel of the hidden layer, for this data."""


@dataclass(frozen=True)
class NetworkRates:
    """The rates of each kind of row, as factors on the state's, and how steps are taken."""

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


@dataclass(frozen=True)
class NetworkSteps(StepRule):
    """Steps on minibatches, for a planned number of epochs.

    A network's objective goes on falling long after its predictions have stopped improving.
    """

    network: Network
    n_state_rows: int  # of the weights: the pairwise, linear and output rows

    mixes_parts = True

    def new_state(
        self, weights: NDArray, margin: float, gradient_scale: float, squared_norm: float
    ) -> SGDState:
        n_rows = self.n_state_rows + self.network.most_inputs
        state = SGDState.at(weights, margin, _CAUTION * gradient_scale**2, n_rows)
        # Copies of a network that step apart do not average to a better one.
        return replace(state, may_fork=False)

    def stepper(self, state: SGDState, penalty: ElasticNet, loss: Differentiable) -> Stepper:
        if penalty.l1:
            raise ValueError("SGD has no L1 penalty for a hidden layer. Leave l1_ratio at 0.")
        return _NetworkStepper(self.network, state, penalty, loss)

    def epochs(self, n_parts: int, n_examples: int) -> int:
        steps = max(min(max(n_parts / _NETWORK_PARTS, _FEWEST_MINIBATCHES), n_examples), 1)
        enough = _STEPS_FOR_FEW_INPUTS if self.network.n_inputs <= _FEW_INPUTS else _ENOUGH_STEPS
        wanted = min(enough / steps, max(_ENOUGH_EPOCHS, _FEWEST_STEPS / steps))
        return max(round(min(wanted, _MOST_PARTS / max(n_parts, 1))), _FEWEST_EPOCHS)


class _NetworkStepper:
    """The size of its minibatches follows from the first examples that it meets."""

    def __init__(
        self, network: Network, state: SGDState, penalty: ElasticNet, loss: Differentiable
    ) -> None:
        self._network, self._state, self._penalty, self._loss = network, state, penalty, loss
        self._kernel: Any = None

    def run(self, data: Packed, chunks: list[Examples], negligible: float) -> Iterator[float]:
        from pslearn._core import hidden_steps

        evaluator = self._loss.evaluator(data)
        layer = self._network.layer(data, evaluator.n_states, np.float32)
        for chunk in chunks:
            self._kernel = self._kernel or hidden_steps.Stepper(
                self._state, self._penalty.alpha, self._loss.nonnegative, layer,
                evaluator.n_pairwise_rows, self._rates(data.lengths[chunk]),
            )  # fmt: skip
            with one_blas_thread():
                total = self._kernel.run(evaluator, layer, data.batch, chunk, negligible)
            yield total

    def finish(self) -> float:
        if self._kernel is None:
            return self._penalty.value(self._state.weights.ravel())
        return self._penalty.alpha / 2 * self._kernel.finish()

    def _rates(self, lengths: NDArray[np.int64]) -> NetworkRates:
        size = min(_NETWORK_PARTS / max(lengths.mean(), 1), len(lengths) / _FEWEST_MINIBATCHES)
        # A rate bounds the norm of a row's step, so an input weight moves alike at any width, and
        # the sum over the units does too.
        root = math.sqrt(self._network.n_units)
        return NetworkRates(
            batch_size=max(round(size), 1),
            linear=2.5 / math.sqrt(self._network.squared_norm),
            output=3.2 / max(root, 4),
            input=0.3 * root,
        )
