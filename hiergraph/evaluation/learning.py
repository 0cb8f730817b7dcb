"""Learn a pyramid from a whole table, and map it."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import pandas as pd

from hiergraph.core.names import match_column
from hiergraph.evaluation.problem import Problem, spelt_titles, without_ancestors
from hiergraph.graph.code_map import CodeMap
from hiergraph.graph.pyramid import KMeansPyramid
from hiergraph.hierarchy import Hierarchy
from hiergraph.predictors.screen import choose_predictors


def learn_pyramid(
    table: pd.DataFrame,
    code: str,
    hierarchy: Hierarchy | None = None,
    *,
    target: str | None = None,
    predictors: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    sizes: Sequence[int] | None = None,
    titles: Any = None,
    random_state: int = 0,
) -> tuple[KMeansPyramid, CodeMap, list[str]]:
    """The fitted pyramid, its map, and notes on the columns that it read.

    The arguments are those of :func:`evaluate`. The target only colours the map and screens the
    predictors, so rows without one still describe their codes.
    """
    code = match_column(code, table.columns)
    if hierarchy is not None and (flat := without_ancestors(hierarchy)):
        spelt = flat.paths(table[code])
        table = table.assign(**{code: spelt.iloc[:, 0].replace("", None).to_numpy()})
    codes = table[code].dropna().astype(str).value_counts().to_frame("rows")
    if target is None:
        own, measure = {code: hierarchy or Hierarchy()}, ""
        choice = choose_predictors(
            nw.from_native(table), own, None, named=predictors, exclude=exclude
        )
        if titles is not None:
            codes["title"] = pd.Series(spelt_titles(hierarchy or Hierarchy(), titles))
            codes = codes.fillna({"title": ""})
        notes = [*choice.notes(), "No target is named: make sure that no predictor is an outcome."]
    else:
        problem = Problem.of(table, target, code, hierarchy, titles=titles)
        problem = problem.with_predictors(predictors, exclude)
        choice, measure, notes = problem.choice, problem.measure, problem.choice.notes()
        written = problem.X[code].astype(str).drop_duplicates()
        known = problem.codes.loc[problem.names[problem.node[written.index]]].set_axis(written)
        codes = known.drop(columns="rows").join(codes)
    pyramid = KMeansPyramid(sizes or hierarchy, random_state=random_state)
    pyramid.fit(table, code, predictors=choice.used)
    clusters = pyramid.clusters().iloc[:, ::-1].add_suffix(" clusters")
    chart = CodeMap.of(
        pyramid.vectors_, codes, clusters, measure=measure, random_state=random_state
    )
    return pyramid, chart, notes
