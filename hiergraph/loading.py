"""Open what `save` wrote."""

from os import PathLike
from typing import Any

from hiergraph.core import storage
from hiergraph.serving.migrations import upgraded
lazy from hiergraph.encoders.blend import BlendEncoder
lazy from hiergraph.forecast.forecaster import Forecaster
lazy from hiergraph.models.estimators import BlendClassifier, BlendRegressor


def load(path: str | PathLike[str]) -> Any:
    """Open a saved encoder, model or forecaster.

    No code in the file is run. Files of all earlier releases open.

    Parameters
    ----------
    path : str or path-like
        A file that ``save`` or ``hiergraph fit`` wrote.

    Returns
    -------
    BlendEncoder, BlendClassifier, BlendRegressor or Forecaster
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is truncated, damaged or from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> import hiergraph
    >>> shops = pd.DataFrame({"shop": ["a", "a", "b"]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hiergraph.BlendEncoder(["shop"]).fit(shops, [1, 2, 6]).save(f"{folder}/shop.hiergraph")
    ...     encoder = hiergraph.load(f"{folder}/shop.hiergraph")
    >>> encoder.task_
    'regression'
    """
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
