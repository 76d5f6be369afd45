"""sklearn-crfsuite's parameters: which go with which algorithm, and their defaults."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pslearn._common import warn

_ALIASES = {"averaged-perceptron": "ap", "passive-aggressive": "pa"}
_CALIBRATION = ("eta", "rate", "samples", "candidates", "max_trials")
_STOPPING = ("c2", "period", "delta")
_OWN_PARAMETERS = {
    "lbfgs": (*_STOPPING, "c1", "epsilon", "num_memories", "linesearch", "max_linesearch"),
    "l2sgd": (*_STOPPING, *(f"calibration_{name}" for name in _CALIBRATION)),
    "ap": ("epsilon",),
    "pa": ("epsilon", "pa_type", "c", "error_sensitive", "averaging"),
    "arow": ("epsilon", "variance", "gamma"),
}
# These would change CRFsuite's result. The others that go unused only steer its optimisers.
_MISSED = ("pa_type", "c", "error_sensitive", "averaging", "variance", "gamma", "trainer_cls")
_UNLIMITED = 1 << 30
_STEPS_PER_EPOCH = 10  # an epoch of SGD gains much more than an iteration of L-BFGS


@dataclass(frozen=True)
class TrainerOptions:
    """What a fit uses."""

    has_objective: bool  # the other algorithms only correct mistakes
    min_freq: float
    all_possible_states: bool
    all_possible_transitions: bool
    c1: float
    c2: float
    max_iterations: int
    epsilon: float
    period: int
    delta: float


def read_options(parameters: dict[str, Any]) -> TrainerOptions:
    algorithm = _algorithm(parameters["algorithm"])
    given = {name: value for name, value in parameters.items() if value is not None}
    for name in given:
        takers = [other for other, own in _OWN_PARAMETERS.items() if name in own]
        if takers and algorithm not in takers:
            raise ValueError(
                f"{name} is a parameter of algorithm={' or '.join(map(repr, takers))}, and the "
                f"algorithm is {algorithm!r}. Leave it None."
            )
    if missed := [name for name in _MISSED if name in given]:
        warn(f"pslearn trains without CRFsuite's own routines, and ignores {', '.join(missed)}.")

    def number(name: str, default: float) -> float:
        value = given.get(name, default)
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise ValueError(f"{name} must be None or a number, zero or more, got {value!r}")
        return float(value)

    has_objective = algorithm in ("lbfgs", "l2sgd")
    passes = int(number("max_iterations", 0)) * (_STEPS_PER_EPOCH if algorithm == "l2sgd" else 1)
    return TrainerOptions(
        has_objective=has_objective,
        min_freq=number("min_freq", 0),
        all_possible_states=bool(given.get("all_possible_states")),
        all_possible_transitions=bool(given.get("all_possible_transitions")),
        c1=number("c1", 0),
        c2=number("c2", 1),
        max_iterations=passes or (_UNLIMITED if has_objective else 100),
        epsilon=number("epsilon", 1e-5),
        period=int(number("period", 10)),
        delta=number("delta", 1e-6 if algorithm == "l2sgd" else 1e-5),
    )


def _algorithm(given: Any) -> str:
    name = "lbfgs" if given is None else str(given).lower()
    name = _ALIASES.get(name, name)
    if name not in _OWN_PARAMETERS:
        raise ValueError(f"algorithm must be one of {tuple(_OWN_PARAMETERS)}, got {given!r}")
    return name
