"""A fitted BlendEncoder as plain values and arrays, and back. docs/production.md has the format."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from numbers import Integral
from typing import Any

lazy from sklearn.base import clone

from hiergraph.core.columns import ColumnLayout
from hiergraph.core.frames import as_list
from hiergraph.core.storage import State
from hiergraph.core.target import Target
from hiergraph.encoders.preparing import Setup
from hiergraph.hierarchy import Hierarchy
from hiergraph.serving.encoding import Encoding
lazy from hiergraph.encoders.blend import BlendEncoder

type Restore = Callable[[State], Any]


def to_state(encoder: BlendEncoder, encodings: Mapping[str, Encoding], setup: Setup) -> State:
    params = encoder.get_params(deep=False)
    del params["codes"], params["embedder"]
    params["extras"] = as_list(params["extras"])
    if params["predictors"] is not None:
        params["predictors"] = list(setup.predictors)
    # Splitters and generators are Python objects. They play no part in what is served.
    params["cv"] = params["cv"] if isinstance(params["cv"], Integral | str) else None
    if not isinstance(params["random_state"], Integral):
        params["random_state"] = None
    columns = [
        {
            "hierarchy": None if name in setup.pyramids else encoding.hierarchy.to_state(),
            "pyramid": setup.pyramids[name].to_state() if name in setup.pyramids else None,
            "embedder": setup.embedders[name].to_state() if name in setup.embedders else None,
            "encoding": encoding.to_state(),
        }
        for name, encoding in encodings.items()
    ]
    return {
        "params": params,
        "layout": asdict(setup.layout),
        "predictors": setup.predictors,
        "netted": setup.netted,
        "files": setup.files,
        "target": asdict(next(iter(encodings.values())).ledger.target),
        "codes": columns,
    }


def from_state(state: State, embedder_from: Restore, pyramid_from: Restore) -> BlendEncoder:
    """The encoder; the two functions restore the parts that belong to the graph."""
    values = state["target"]["values"]
    target = Target(state["target"]["task"], None if values is None else tuple(values))
    codes, encodings, embedders, pyramids = {}, {}, {}, {}
    for column in state["codes"]:
        name = column["encoding"]["column"]
        if column["pyramid"]:
            pyramids[name] = pyramid_from(column["pyramid"])
            codes[name], hierarchy = clone(pyramids[name]), pyramids[name].hierarchy_
        else:
            codes[name] = hierarchy = Hierarchy.from_state(column["hierarchy"])
        if column["embedder"]:
            embedders[name] = embedder_from(column["embedder"])
        encodings[name] = Encoding.from_state(column["encoding"], hierarchy, target)
    embedder = clone(next(iter(embedders.values()))) if embedders else None
    layout = ColumnLayout(**state["layout"])
    files = [(size, digest) for size, digest in state["files"]]
    setup = Setup(layout, state["predictors"], state["netted"], embedders, pyramids, files)
    return BlendEncoder(codes, embedder=embedder, **state["params"])._adopt(setup, encodings)
