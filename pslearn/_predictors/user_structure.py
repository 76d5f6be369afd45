"""The structure that a user gave to `StructuredModel`, in the role of an encoder of X."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, Rows, offsets_of
from pslearn._features import examples_of
from pslearn._losses import widened
from pslearn._predictors.compiled import CompiledPredictor
from pslearn._predictors.predictor import Predictor
from pslearn._predictors.python import Inputs, PythonPredictor
from pslearn._storage import Absent, Code, require
from pslearn.annotation import Layout
from pslearn.structures import BaseStructure, BuiltIn, PythonOracle, Structure


class UserStructure:
    """Packs the inputs of ``structure``. The first ones fix the number of states."""

    def __init__(self, structure: Structure, n_states: int = 0) -> None:
        self.structure, self.n_states = structure, n_states
        self.compiled = (
            structure if isinstance(structure, BuiltIn) and structure._as_built else None
        )
        if self.compiled:
            self.n_states = self.compiled.n_states

    @property
    def predictor(self) -> Predictor:
        if self.compiled:
            return CompiledPredictor(self.compiled._compiled, self.compiled.n_features)
        if isinstance(self.structure, Absent):
            return Predictor(BaseStructure())
        return PythonPredictor(PythonOracle(self.structure, self.n_states))

    def copy(self) -> "UserStructure":
        return copy(self)

    def _state(self) -> dict[str, Any]:
        structure = Code(self.structure, "structure", unchanged=("n_weights",))
        return {"structure": structure, "n_states": self.n_states}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "UserStructure":
        given = cls(state["structure"], state["n_states"])
        require(given.n_states == state["n_states"], "the number of states")
        return given

    def to_predictor(self, w: NDArray) -> NDArray[np.float64]:
        """The structure's own weight vector in the layout of ``predictor``."""
        return self.compiled._padded(w).ravel() if self.compiled else np.array(w, np.float64)

    def from_predictor(self, w: NDArray) -> NDArray[np.float64]:
        return self.compiled._unpadded(w) if self.compiled else np.array(w, np.float64)

    def pack(self, X: Any) -> Packed:
        if self.compiled:
            return self.compiled._pack(X)
        structure, X, exists = PythonOracle(self.structure), examples_of(X, "example"), []
        for i, x in enumerate(X):
            try:
                exists.append(structure.scores(x, np.zeros(structure.n_weights)) > -np.inf)
            except Exception as error:
                error.add_note(f"This happened in example {i} of X.")
                raise
        widest = max((own.shape[1] for own in exists), default=0)
        self.n_states = self.n_states or widest
        if widest > self.n_states:
            raise ValueError(
                f"These examples have up to {widest} states, but training saw {self.n_states}. "
                "Make scores return that many columns in training too, with -inf where they are "
                "unused."
            )
        offsets = offsets_of(np.array([len(own) for own in exists], np.int64))
        no_features = Rows.from_dense(np.empty((offsets[-1], 0)))
        return Packed(no_features, offsets, geometry=Inputs(X, exists))

    def check_possible(self, data: Packed, evidence: NDArray) -> None:
        """Refuse a label that allows only states which its part lacks."""
        if self.compiled:
            return
        allowed = np.isfinite(widened(evidence, self.n_states))
        fits = [
            (allowed[own, : exists.shape[1]] & exists).any(axis=1)
            for own, exists in zip(data.cut(data.codes), data.geometry.exists, strict=True)
        ]
        impossible = np.flatnonzero(~np.concatenate([np.empty(0, bool), *fits]))
        if len(impossible):
            raise ValueError(
                f"The label at {Layout(data.lengths, 'example').place(impossible[0])} names a "
                "state that this part does not have: its score is -inf."
            )
