"""Open what `save` wrote."""

from os import PathLike
from typing import Any

import hiergraph
from hiergraph.core import storage
from hiergraph.serving.migrations import upgraded

_KINDS = ("BlendEncoder", "BlendClassifier", "BlendRegressor", "Forecaster")


def load(path: str | PathLike[str]) -> Any:
    """Open a saved encoder, model or forecaster. No code in the file is run."""
    kind, state, version = storage.read(path)
    if kind not in _KINDS:
        raise ValueError(f"{str(path)!r} holds a {kind}, which this release can't open. Upgrade.")
    return getattr(hiergraph, kind).from_state(upgraded(kind, state, version))
