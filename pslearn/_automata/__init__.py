"""Regular languages over labels. It needs NumPy alone.

    a grammar, a scheme, an order ──> Automaton ──┐
                                                  ├─> Constraints ──> `_core/automaton.pyx`
    stamps, a stretch, a record ──> layers ───────┘

An `Automaton` is the same at every position. Whatever depends on position is built as *layers* of
edges, of which each part names one. `Constraints` is that form for a whole batch.
"""

from pslearn._automata.automaton import Automaton
from pslearn._automata.constraints import FREE, ConstraintBuilder, Constraints
from pslearn._automata.grammar import check_grammar, compile_grammar
from pslearn._automata.language import Language
