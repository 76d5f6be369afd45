"""How the parts of an example hang together: oracles from score tables to labellings."""

from pslearn._storage import publish
from pslearn.structures._base import BaseStructure, CompiledIndependent, CompiledStructure
from pslearn.structures._builtin import BuiltIn, Chain, Graph, Grid, Independent, Tree
from pslearn.structures._chain import CompiledChain, RankedChain
from pslearn.structures._graph import Forest, Loopy
from pslearn.structures._grid import Cut, Directional, Expansion, Uncoupled, potts_grid
from pslearn.structures._label_sets import MultiLabel
from pslearn.structures._protocol import Structure, check_members, has_marginals
from pslearn.structures._python_oracle import PythonOracle
from pslearn.structures._semi_markov import CompiledSemiMarkov, SemiMarkov

__all__ = ["Chain", "Graph", "Grid", "Independent", "SemiMarkov", "Structure", "Tree"]
publish(__name__, __all__)
