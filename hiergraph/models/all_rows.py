"""After a fit on a sample of a lazy frame, fit the codes' effects again on all of its rows.

The trees and the interactions are held fixed. Each Newton step for one code is one scan.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import narwhals as nw
import numpy as np

from hiergraph.blend.effects import Effects
from hiergraph.blend.joint import Coded, Data
from hiergraph.core.batches import with_computed
from hiergraph.core.frames import Eager, Floats, Lazy, collected
from hiergraph.core.lazy import narrowed
from hiergraph.core.response import Response
from hiergraph.core.tasks import TASKS
from hiergraph.hierarchy.rows import EngineRows, group_rows
from hiergraph.models.fitted import FittedModel
from hiergraph.models.wild_rows import Bounds, warn_of_changes
from hiergraph.serving.codes import Code, node_figures, row_figures
from hiergraph.serving.terms import Term

_SWEEPS = 2


def on_sample(code: Code, sample: Eager) -> Code:
    """A lazy frame's code with the rows of its ``sample``, on the tree of all rows."""
    every = code.rows
    rows = group_rows(sample, every.column, every.hierarchy)
    rows.place_on(every)
    return replace(code, rows=rows)


def refitted(
    model: FittedModel,
    frame: Lazy,
    response: Response,
    codes: Sequence[Code],
    effects: Sequence[Effects],
    bounds: Bounds | None,
) -> FittedModel:
    """``effects``, those of the ``codes``, and the ``bounds`` come from the sample."""
    terms, response = response.named()
    needed = [name for name in model.layout.columns if name not in model.layout.optional]
    frame, task = narrowed(frame, needed, **terms), TASKS[model.target.task]
    bounds, noise = bounds and _with_all_rows(bounds, frame, response, codes), model.noise
    # No code is new to this pass, so none may be reported as that.
    tables = [replace(c, labelled=np.ones(len(c.tree), bool)) for c in model.codes]
    fits, served = [own.on_all_rows() for own in effects], list(model.terms)
    first_stage = replace(model, codes=list(tables), terms=served, averaging=0.0, second=None)
    for i in sorted(range(len(codes)), key=lambda i: len(tables[i].tree)) * _SWEEPS:
        sums, fit = _node_sums(first_stage, i, frame, response, bounds, codes[i]), fits[i]
        fit.weight = sums.pop("curvature")[None]
        fit.total = sums.pop("slope") + fit.weight * fit.value
        fit.learn_variances(noise, steps=6)
        fit.step(1.0 if len(fit.ratios) == 1 else 0.7, 1.0 if task.power != 0 else np.inf)
        y, weight = sums.pop("y"), sums["count"]
        excess = fit.tree.roll_up(y - weight * y.sum(axis=1, keepdims=True) / weight.sum())
        count, raw = fit.tree.roll_up(sums.pop("rows")), excess / (fit.tree.roll_up(weight) + 1)
        served[i] = Term.of_code(fit, count[None], raw[None], noise, codes[i].vectors)
        figures = node_figures(fit, sums, noise, model.scale)
        tables[i] = replace(tables[i], figures=figures, labelled=weight[0] > 0)
    return replace(model, codes=tables, terms=served, ratios=[fit.ratios for fit in fits])


def _with_all_rows(
    bounds: Bounds, frame: Lazy, response: Response, codes: Sequence[Code]
) -> Bounds | None:
    """The bounds by node, or None if no row is beyond them. A sample may lack a rare code."""
    outlying = collected(frame.filter(bounds.is_outlying(response)))
    if not len(outlying):
        return None
    given, coded = response.on(outlying), [on_sample(code, outlying).coded for code in codes]
    bounds = bounds.with_codes(given, coded, [code.rows.sum([None])[0, 0] for code in codes])
    warn_of_changes(given, bounds.tamed(given, coded))
    return bounds


def _node_sums(
    model: FittedModel,
    position: int,
    frame: Lazy,
    response: Response,
    bounds: Bounds | None,
    code: Code,
) -> dict[str, Floats]:
    """Each of :func:`_row_terms`, summed over each node's own rows."""
    terms = partial(_row_terms, model, position, response, bounds)
    sizes = {name: len(term) for name, term in terms(collected(frame.head(0))).items()}
    names = [f"_hiergraph_{i}" for i in range(sum(sizes.values()))]

    def columns(batch: Eager) -> dict[str, Floats]:
        return dict(zip(names, np.vstack(list(terms(batch).values())), strict=True))

    rows = copy(code.rows)
    assert isinstance(rows, EngineRows)
    rows.frame = with_computed(frame, columns, [*rows.hierarchy.columns, rows.column])
    sums = np.split(rows.sum(map(nw.col, names))[:, 0], np.cumsum(list(sizes.values()))[:-1])
    return dict(zip(sizes, sums, strict=True))


def _row_terms(
    model: FittedModel, position: int, response: Response, bounds: Bounds | None, batch: Eager
) -> dict[str, Floats]:
    """Weighted terms of shape (n_outputs or 1, n_rows), for the code at ``position``."""
    response, task = response.on(batch), TASKS[model.target.task]
    data = Data.of(task, response, [], units := (model.shift, model.scale))
    scored = model.score(batch, data.offset)
    if bounds:
        cells = zip(model.codes, scored.cells, strict=True)
        codes = [Coded(code.tree, cell % len(code.tree)) for code, (cell, _) in cells]
        data = Data.of(task, bounds.tamed(response, codes), [], units)
    margin = model.intercept + data.offset + scored.predictors
    margin = margin + sum(reading.part for reading in scored.readings)
    effect = scored.readings[position].part - model.terms[position].value[0, :, :1]
    slope, curvature = data.task.derivatives(data.y, margin)
    terms = {"slope": slope, "curvature": curvature * np.ones(slope.shape), "y": data.y}
    terms |= row_figures(data, response, margin - effect)
    return {name: term * data.weight for name, term in terms.items()} | {
        "rows": np.sign(data.weight)[None]
    }
