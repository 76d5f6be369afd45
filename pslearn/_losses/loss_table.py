"""The losses by their public names."""

from typing import Any

from pslearn._common import check_choice
from pslearn._losses.additive import Additive, AdditiveHinge, AdditiveSquare
from pslearn._losses.likelihood import Likelihood
from pslearn._losses.loss import Loss
from pslearn._losses.margins import Hinge, Ramp

LOSSES: dict[str, Loss] = {
    "ramp": Ramp(),
    "additive": Additive(),
    "hinge": Hinge(),
    "likelihood": Likelihood(),
}
SURROGATES: dict[str, Loss] = {
    "softmax": Additive(),
    "square": AdditiveSquare(),
    "hinge": AdditiveHinge(),
}


def loss_named(loss: Any, surrogate: Any = "softmax") -> Loss:
    check_choice("loss", loss, LOSSES)
    check_choice("surrogate", surrogate, SURROGATES)
    return SURROGATES[surrogate] if isinstance(LOSSES[loss], Additive) else LOSSES[loss]
