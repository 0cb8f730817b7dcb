"""Features for columns with thousands of codes that hold up on rare and new codes."""

# Each name is imported on first use, so that no program pays for libraries it does not need.
lazy from hiergraph.encoders.blend import BlendEncoder
lazy from hiergraph.encoders.correlation import CorrelationEncoder
lazy from hiergraph.encoders.entity import EntityEmbedder
lazy from hiergraph.evaluation.run import evaluate
lazy from hiergraph.forecast.forecaster import Forecaster
lazy from hiergraph.graph.embedder import GraphEmbedder
lazy from hiergraph.graph.pyramid import KMeansPyramid
lazy from hiergraph.hierarchy import Hierarchy
lazy from hiergraph.hierarchy.sets import CodeSet
lazy from hiergraph.loading import load
lazy from hiergraph.models.estimators import BlendClassifier, BlendRegressor
lazy from hiergraph.series.calendar import CalendarEncoder
lazy from hiergraph.series.profiler import SeriesProfiler

__all__ = [
    "BlendClassifier",
    "BlendEncoder",
    "BlendRegressor",
    "CalendarEncoder",
    "CodeSet",
    "CorrelationEncoder",
    "EntityEmbedder",
    "Forecaster",
    "GraphEmbedder",
    "Hierarchy",
    "KMeansPyramid",
    "SeriesProfiler",
    "evaluate",
    "load",
]
