"""Open what `save` wrote."""

from os import PathLike
from typing import Any

from hiergraph.core import storage
from hiergraph.serving.migrations import upgraded
lazy from hiergraph.encoders.blend import BlendEncoder
lazy from hiergraph.forecast.forecaster import Forecaster
lazy from hiergraph.models.estimators import BlendClassifier, BlendRegressor


def load(path: str | PathLike[str]) -> Any:
    """Open a saved encoder, model or forecaster. No code in the file is run."""
    kind, state, version = storage.read(path)
    state = upgraded(kind, state, version)
    match kind:
        case "BlendEncoder":
            return BlendEncoder.from_state(state)
        case "BlendClassifier":
            return BlendClassifier.from_state(state)
        case "BlendRegressor":
            return BlendRegressor.from_state(state)
        case "Forecaster":
            return Forecaster.from_state(state)
    raise ValueError(f"{str(path)!r} holds a {kind}, which this release can't open. Upgrade.")
