"""How the parts of an example hang together."""

from pslearn.structures._builtin import Chain, Graph, Grid, Independent, Tree
from pslearn.structures._protocol import Structure

__all__ = ["Chain", "Graph", "Grid", "Independent", "Structure", "Tree"]
