"""Codes to nodes: reading codes as text, their paths, and the tree that the paths form."""

from hiergraph.hierarchy import official, recoded, standard  # noqa: F401 - they register kinds
from hiergraph.hierarchy.codes import Codes
from hiergraph.hierarchy.kinds import Hierarchy
from hiergraph.hierarchy.tree import Tree

__all__ = ["Codes", "Hierarchy", "Tree"]
