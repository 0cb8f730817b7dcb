"""Open what `save` wrote."""

from os import PathLike
from typing import Any

from hiergraph.core import storage
lazy from hiergraph.encoders.saving import from_state
lazy from hiergraph.forecast.forecaster import Forecaster
lazy from hiergraph.graph.embedder import GraphEmbedder
lazy from hiergraph.graph.pyramid import KMeansPyramid


def load(path: str | PathLike[str]) -> Any:
    """Open a saved :class:`BlendEncoder` or :class:`Forecaster`. No code in the file is run."""
    kind, state = storage.read(path)
    if kind == "BlendEncoder":
        return from_state(state, GraphEmbedder.from_state, KMeansPyramid.from_state)
    if kind == "Forecaster":
        return Forecaster.from_state(state)
    raise ValueError(f"{str(path)!r} holds a {kind}, which this release can't open. Upgrade.")
