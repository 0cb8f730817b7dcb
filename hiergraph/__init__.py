"""Features for columns with thousands of codes that hold up on rare and new codes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hiergraph.blend.correlation import CorrelationEncoder as CorrelationEncoder
    from hiergraph.blend.encoder import BlendEncoder as BlendEncoder
    from hiergraph.entity.embedder import EntityEmbedder as EntityEmbedder
    from hiergraph.evaluation.run import evaluate as evaluate
    from hiergraph.forecast.forecaster import Forecaster as Forecaster
    from hiergraph.graph.embedder import GraphEmbedder as GraphEmbedder
    from hiergraph.graph.pyramid import KMeansPyramid as KMeansPyramid
    from hiergraph.hierarchy import Hierarchy as Hierarchy
    from hiergraph.loading import load as load
    from hiergraph.series.calendar import CalendarEncoder as CalendarEncoder
    from hiergraph.series.profiler import SeriesProfiler as SeriesProfiler

# A name is imported on first use, so that no program pays for libraries it does not need.
_HOMES = {
    "BlendEncoder": "blend.encoder",
    "CalendarEncoder": "series.calendar",
    "CorrelationEncoder": "blend.correlation",
    "Forecaster": "forecast.forecaster",
    "EntityEmbedder": "entity.embedder",
    "GraphEmbedder": "graph.embedder",
    "Hierarchy": "hierarchy",
    "KMeansPyramid": "graph.pyramid",
    "SeriesProfiler": "series.profiler",
    "evaluate": "evaluation.run",
    "load": "loading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hiergraph' has no attribute {name!r}")
    return getattr(import_module(f"hiergraph.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
