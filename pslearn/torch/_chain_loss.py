"""The loss module for sequences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pslearn._automata import Language
from pslearn._data import offsets_of
from pslearn._losses import Formula
from pslearn.annotation import Layout, has_constraints
from pslearn.inference import Automata, Chains, Codes, Objective, language_of
from pslearn.torch._bridge import as_array, check_scores, kept_parts, on_host
from pslearn.torch._module import MISSING_LABEL, StructuredLoss


class _MaskedChains(Chains):
    """The kept tokens of a padded batch, which errors name by their place in that batch."""

    def __init__(self, arrays: Sequence[NDArray], kept: NDArray[np.bool_]) -> None:
        unary, transitions, start, end = arrays
        super().__init__(unary, transitions, kept.sum(axis=1), start, end)
        self.kept = kept

    def place(self, item: int) -> str:
        return _place(self.kept, item)


class ChainLoss(StructuredLoss):
    """A linear-chain loss over an encoder's scores, for partial and weak labels.

    For a raw signal with long labelled segments, cross-entropy and a fixed switching penalty in
    `pslearn.inference.viterbi` do better.

    Parameters
    ----------
    n_labels : int
    loss : {"likelihood", "ramp", "hinge", "additive"}
    schedule : int, optional
        With ``loss="ramp"``, the number of batches that you will train on. The module then begins
        with the likelihood and moves to the ramp by itself. Without it, the ramp needs a trained
        model to start from.
    reduction : {"mean", "sum", "none", "token_mean"}
        "mean" divides the sum by the sequences, and "token_mean" by the labelled tokens.
    surrogate, annotation, cost, reject_cost
        As in `pslearn.inference.chain_loss`. Emissions have a column per decision.
    tags : list of str, optional
        The labels' names, such as ``["O", "B-PER", "I-PER"]``. Then `decode` and `marginals` allow
        only what is valid under ``scheme``. Training is not constrained.
    scheme : {"IOB2", "IOB1", "BIOES", "BILOU"}
    grammar : str, optional
        A regular expression over the ``tags``, or without them over the indices. The loss, `decode`
        and `marginals` run over the labellings that match it.

    Attributes
    ----------
    transitions : (K, K) parameter
        From-to scores. All three parameters begin at zero.
    start_transitions, end_transitions : (K,) parameters
    stage : str
        The loss that the last call computed.

    Examples
    --------
    >>> import torch
    >>> from pslearn.torch import ChainLoss
    >>> criterion = ChainLoss(3)
    >>> emissions = torch.zeros(1, 4, 3, requires_grad=True)
    >>> loss = criterion(emissions, torch.tensor([[0, -100, 2, -100]]))
    >>> loss.backward()
    >>> criterion.decode(-emissions.grad, mask=torch.tensor([[1, 1, 1, 0]])).tolist()
    [[0, 0, 2, -100]]
    """

    _has_marginals = True
    _grammar: tuple[str | None, tuple[Any, ...]] = None, ()  # and the labels that it names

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
        tags: Sequence[str] | None = None,
        scheme: str = "IOB2",
        grammar: str | None = None,
    ) -> None:
        cost = as_array(cost) if isinstance(cost, Tensor) else cost
        objective = Objective(n_labels, loss, surrogate, annotation, cost, reject_cost)
        super().__init__(objective, reduction, schedule)
        k = objective.n_states
        self.transitions = torch.nn.Parameter(torch.zeros(k, k))
        self.start_transitions = torch.nn.Parameter(torch.zeros(k))
        self.end_transitions = torch.nn.Parameter(torch.zeros(k))
        if tags is not None and (isinstance(tags, str) or len(tags) != n_labels):
            raise ValueError(f"tags must be a list of {n_labels} names, one for each label")
        names = tuple(range(n_labels) if tags is None else tags)
        self._barriers = Language.of(
            names, None if tags is None else scheme, grammar
        ).transition_mask(k)
        self._grammar = grammar, names

    @torch.compiler.disable
    def forward(self, emissions: Tensor, labels: Any, mask: Tensor | None = None) -> Tensor:
        """Compute the loss.

        Parameters
        ----------
        emissions : (B, T, K) tensor
        labels : tensor or list
            (B, T) class indices, with -100 where one is missing; (B, T, K) boolean candidate masks
            or float probabilities; or, for a crowd, (B, T, annotators) votes. A list per sequence,
            with one entry for each kept token, may also hold None, sets, `Not` and dicts. In its
            place may stand an `Order` or a `Contains` of class indices.
        mask : (B, T) tensor, optional
            False leaves a token out, and the chain joins its neighbours. Use it for padding and for
            the later pieces of a word. A token whose label is missing stays in the chain.
        """
        scores, kept = self._scores(emissions, mask)
        lengths, given = kept.sum(axis=1), None
        if isinstance(labels, list | tuple) and has_constraints(labels):
            codes, tables, given = self._objective.encode_sequences(
                _kept_rows(labels, kept), lengths
            )
        else:
            codes, tables = self._encode(
                _kept_labels(labels, kept), lambda item: _place(kept, item)
            )
        language = language_of(*self._grammar)
        automata = Automata.for_training(language, offsets_of(lengths), codes, tables, given)
        if given is not None and self._objective.uses_cost:
            chains = _MaskedChains([as_array(table) for table in scores], kept)
            codes, tables = chains.with_expected_costs(codes, tables, automata)

        def evaluate(arrays: list[NDArray], loss: Formula, codes: Codes, weights: Any) -> Any:
            return _MaskedChains(arrays, kept).evaluate(loss, codes, weights, automata)

        return self._loss(evaluate, len(kept), scores, codes, tables).to(emissions.device)

    @torch.compiler.disable
    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """The (B, T) best labels, with -100 where ``mask`` is False."""
        chains = self._constrained(emissions, mask)
        labels = np.full(chains.kept.shape, MISSING_LABEL, np.int64)
        labels[chains.kept] = chains.argmax()
        return torch.from_numpy(labels).to(emissions.device)

    @torch.compiler.disable
    def marginals(
        self, emissions: Tensor, mask: Tensor | None = None, *, temperature: float = 1.0
    ) -> Tensor:
        """The (B, T, K) label probabilities, with zeros where ``mask`` is False. No gradient.

        The ramp and the hinges do not train log-probabilities, so choose a ``temperature`` on
        held-out data. The square surrogate's scores are projected onto the simplex.
        """
        chains = self._constrained(emissions, mask)
        found = chains.marginals(temperature)[0]
        out = np.zeros(emissions.shape, found.dtype)
        out[chains.kept] = self._probabilities(found, chains.unary)
        return torch.from_numpy(out).to(emissions.device)

    def learn_annotation(self, labels: Any, mask: Tensor | None = None) -> Any:
        """Learn the channel's unknown parameters, such as a crowd's matrices, once and for all.

        Give all the training labels, in a form that `forward` takes. Returns the fitted channel,
        which is not part of ``state_dict`` and can serve as the ``annotation`` of another loss.
        """
        if mask is not None or isinstance(labels, Tensor | np.ndarray):
            shape = tuple(np.shape(labels if mask is None else mask))
            kept = kept_parts(mask, (*shape, 1, 1)[:2])
        else:
            lengths = np.array([len(row) for row in labels], np.int64)
            kept = np.arange(lengths.max(initial=0)) < lengths[:, None]
        return self._objective.learn(_kept_labels(labels, kept), lambda item: _place(kept, item))

    def _scores(self, emissions: Tensor, mask: Any) -> tuple[list[Tensor], NDArray[np.bool_]]:
        k = self._objective.n_states
        check_scores("emissions", emissions, ("batch", "length", k))
        kept, unary = kept_parts(mask, tuple(emissions.shape[:2])), emissions.reshape(-1, k)
        if not kept.all():
            unary = unary.index_select(0, torch.from_numpy(np.flatnonzero(kept)).to(unary.device))
        return on_host(unary, self.transitions, self.start_transitions, self.end_transitions), kept

    def _constrained(self, emissions: Tensor, mask: Any) -> _MaskedChains:
        with torch.no_grad():
            scores, kept = self._scores(emissions, mask)
        unary, transitions, start, end = map(as_array, scores)
        steps, first, last = self._barriers[:-2], *self._barriers[-2:]
        chains = _MaskedChains([unary, transitions + steps, start + first, end + last], kept)
        return chains.restricted(language_of(*self._grammar))


def _place(kept: NDArray[np.bool_], item: int) -> str:
    sequence, position = np.argwhere(kept)[item]
    return f"sequence {sequence}, position {position}"


def _kept_rows(labels: Sequence[Any], kept: NDArray[np.bool_]) -> list[Any]:
    rows = [row.tolist() if isinstance(row, Tensor) else row for row in labels]
    if len(rows) == len(kept):  # a row may cover the skipped tokens too
        rows = [
            [row[t] for t in np.flatnonzero(keep)]
            if isinstance(row, list | tuple) and len(row) == len(keep)
            else row
            for row, keep in zip(rows, kept, strict=True)
        ]
    return rows


def _kept_labels(labels: Any, kept: NDArray[np.bool_]) -> NDArray | list[Any]:
    if not isinstance(labels, Tensor | np.ndarray):
        if not isinstance(labels, list | tuple):
            raise ValueError(f"labels must be a tensor or a list, got {type(labels).__name__}")
        return Layout(kept.sum(axis=1), "sequence").flatten(_kept_rows(labels, kept))
    array = as_array(labels)
    if kept.shape not in (array.shape, array.shape[:-1]):
        raise ValueError(
            f"labels has shape {array.shape}; give an entry or a row for each of the {kept.shape} "
            "tokens"
        )
    return array[kept]
