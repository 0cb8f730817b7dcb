"""The tree above a series' code: given, or clustered from vectors."""

import pandas as pd
from sklearn.base import clone

from hiergraph.graph.pyramid import KMeansPyramid
from hiergraph.hierarchy import Hierarchy

HierarchyLike = Hierarchy | KMeansPyramid


def as_hierarchy(source: HierarchyLike | None) -> Hierarchy:
    """A pyramid's tree, a hierarchy itself, or a flat code for ``None``."""
    if not isinstance(source, KMeansPyramid):
        return source or Hierarchy()
    if hasattr(source, "hierarchy_"):
        return source.hierarchy_
    if not isinstance(source.embedder, pd.DataFrame):
        raise ValueError(
            "This KMeansPyramid has no vectors to cluster. Fit it first, or give it "
            "embedder=profiler.vectors(profiles)."
        )
    return clone(source).fit().hierarchy_
