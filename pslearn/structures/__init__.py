"""How the parts of an example hang together."""

from pslearn._storage import publish
from pslearn.structures._batch import BatchStructure
from pslearn.structures._builtin import Chain, Graph, Grid, Independent, Tree
from pslearn.structures._chain import CompiledChain
from pslearn.structures._compiled import CompiledStructure
from pslearn.structures._given import Given
from pslearn.structures._graph import Forest, Loopy
from pslearn.structures._grid import Cut, Directional, Expansion, potts_grid
from pslearn.structures._independent import CompiledIndependent
from pslearn.structures._label_sets import MultiLabel
from pslearn.structures._protocol import Structure, check_members, has_marginals
from pslearn.structures._ranked_chain import RankedChain
from pslearn.structures._semi_markov import CompiledSemiMarkov, SemiMarkov

__all__ = ["Chain", "Graph", "Grid", "Independent", "SemiMarkov", "Structure", "Tree"]
publish(__name__, __all__)
