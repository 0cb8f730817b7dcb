"""Codes to nodes: reading codes as text, their paths, and the tree that the paths form."""

from hiergraph.hierarchy.kinds import Codes, Hierarchy
from hiergraph.hierarchy.tree import Tree

__all__ = ["Codes", "Hierarchy", "Tree"]
