"""What training asks of a structure."""

from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

_REQUIRED = ("n_weights", "exact", "scores", "argmax", "unary_gradient", "pairwise_gradient")


@runtime_checkable
class Structure(Protocol):
    """Parts that each take one state, and a score for their labelling that is linear in ``w``::

        score(x, labels) = sum(scores(x, w)[v, labels[v]]) + w @ pairwise_gradient(x, labels)

    The second term holds all that couples the parts. ``x`` is one example, in any form. A
    structure never sees a loss: costs and evidence are added to the table that ``argmax`` gets.
    No method may change its arguments. :func:`pslearn.testing.check_structure` tests all this.

    These members are optional:

    ``marginals(x, unary, w)`` : (float, (n_parts, n_states) array, (n_weights,) array)
        For probabilities proportional to ``exp(score)``: the log of their normaliser, each part's
        marginals, and the expected ``pairwise_gradient``. The likelihood needs it, and the ramp
        starts better with it. Set ``has_marginals = False`` to switch it off.
    ``cost(x, part, label)`` : 1-D array
        The loss of each state of ``part`` when its true label is ``label``, which may then be
        anything, such as a position. Without it, labels are states and the loss is Hamming's.
    ``nonnegative`` : array of int
        The indices of weights that must not be negative.

    Examples
    --------
    Parts with two features and three states, where neighbours gain by being alike:

    >>> import itertools
    >>> import numpy as np
    >>> from pslearn.testing import check_structure
    >>> class Alike:
    ...     n_weights, exact = 7, True
    ...     def scores(self, x, w):
    ...         return x @ w[:6].reshape(2, 3)
    ...     def unary_gradient(self, x, residual):
    ...         return np.append(x.T @ residual, 0)
    ...     def pairwise_gradient(self, x, labels):
    ...         return np.append(np.zeros(6), np.sum(labels[1:] == labels[:-1]))
    ...     def argmax(self, x, unary, w):
    ...         every = np.array(list(itertools.product(range(3), repeat=len(x))))
    ...         alike = np.sum(every[:, 1:] == every[:, :-1], axis=1)
    ...         return every[np.argmax(unary[np.arange(len(x)), every].sum(1) + w[6] * alike)]
    >>> check_structure(Alike(), [np.arange(8.0).reshape(4, 2)])
    """

    @property
    def n_weights(self) -> int:
        """The length of the weight vector."""

    @property
    def exact(self) -> bool:
        """Whether ``argmax`` always finds the best labelling. If not, no gap is reported."""

    def scores(self, x: Any, w: NDArray[np.float64], /) -> NDArray:
        """The (n_parts, n_states) unary scores. A part with fewer states has -inf for the rest."""

    def argmax(self, x: Any, unary: NDArray, w: NDArray[np.float64], /) -> NDArray:
        """The (n_parts,) best states, with ``unary`` in place of ``scores(x, w)``.

        ``unary`` may be -inf anywhere, but leaves each part a state.
        """

    def unary_gradient(self, x: Any, residual: NDArray, /) -> NDArray:
        """The (n_weights,) gradient of ``sum(residual * scores(x, w))``.

        ``residual`` has the shape of the scores, and is zero where they are -inf.
        """

    def pairwise_gradient(self, x: Any, labels: NDArray, /) -> NDArray:
        """The (n_weights,) gradient of the rest of the score of ``labels``."""


def has_marginals(structure: Structure) -> bool:
    return hasattr(structure, "marginals") and getattr(structure, "has_marginals", True)


def check_members(structure: Any) -> None:
    """Refuse an object that is not a structure, and say what it lacks."""
    if isinstance(structure, type):
        raise ValueError(f"give an instance of {structure.__name__}, not the class")
    lacking = [name for name in _REQUIRED if not hasattr(structure, name)]
    if lacking:
        raise ValueError(
            f"{type(structure).__name__} is not a structure: it lacks {', '.join(lacking)}; "
            "see pslearn.structures.Structure"
        )
    if not isinstance(structure.n_weights, Integral) or structure.n_weights < 1:
        raise ValueError(f"n_weights must be an integer, 1 or more, got {structure.n_weights!r}")
    if not isinstance(structure.exact, bool | np.bool_):
        raise ValueError(f"exact must be True or False, got {structure.exact!r}")
