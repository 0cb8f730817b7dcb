"""The models' one fit, top to bottom: group the rows, fit two stages, tabulate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hiergraph.blend.boosting import FoldTrees
from hiergraph.blend.joint import Data, JointFit
from hiergraph.blend.linear import Linear
from hiergraph.core.frames import eager, generator, paired
from hiergraph.core.tasks import TASKS
from hiergraph.encoders.inputs import Code, Inputs
from hiergraph.hierarchy.matching import check_hierarchy
from hiergraph.hierarchy.rows import MAX_CELLS
from hiergraph.models import first_stage, second_stage
from hiergraph.models.codes import ModelCode
from hiergraph.models.fitted import FittedModel, Scored
from hiergraph.models.intervals import Intervals
from hiergraph.models.second_stage import SecondStage
from hiergraph.models.terms import Term
from hiergraph.predictors.copies import row_hashes
from hiergraph.predictors.matrix import Matrix
from hiergraph.predictors.screen import Reason

_FOLDS = 4
_UNOBSERVED = 0.3
_AVERAGING = np.linspace(0, 1, 5)
# A model may use a code's relatives. It keeps a column that looks like a leak, with a warning: an
# honest predictor can be as strong.
_KEPT = (Reason.ANCESTOR, Reason.FINER, Reason.LEAK, Reason.MANY)


def fit(
    params: Any, inputs: Inputs, given: Mapping[str, Any], groups: Any, tick: Callable[[str], Any]
) -> FittedModel:
    """Fit under the model's ``params``. ``tick`` is told of each step, by the stage's name."""
    frame, response = eager(inputs.frame, "A model"), inputs.response
    if (cells := len(frame) * len(response.target.suffixes) * (_FOLDS + 1)) > MAX_CELLS:
        raise ValueError(
            f"Rows × classes × {_FOLDS + 1} fits is {cells:,}, over the limit of {MAX_CELLS:,}. "
            "Merge classes, or fit on a sample of the rows."
        )
    predictors = inputs.predictors(params.predictors, given["y"], _KEPT)
    codes = list(inputs.group(predictors, params.embedder).values())
    for code in codes:
        code.rows.check_room(_FOLDS + 1, len(response.target.suffixes))
        check_hierarchy(
            code.rows.column, code.rows.hierarchy, code.rows.tree, code.rows.sum([None])[0, 0]
        )
    matrix, rng = Matrix.fit(frame, predictors), generator(params.random_state)
    X, categorical = matrix.read(frame), matrix.n_categories > 0
    data = Data.of(
        TASKS[response.target.task], response, [(c.rows.tree, c.rows.node) for c in codes]
    )

    # Deal the rows into folds. Rows of a group, and copies of a row, must stay together.
    whole = first_stage.codes_held_whole(data, rng)
    if groups is None:
        hashes = row_hashes(X, [code.rows for code in codes])
    else:
        hashes = pd.util.hash_array(pd.factorize(paired(frame, groups, "groups"), sort=True)[0])
        whole = [np.zeros_like(held) for held in whole]
    joint = JointFit(data, first_stage.deal(data, whole, hashes, _FOLDS, rng), _FOLDS)

    base: FoldTrees | Linear | None
    seed, interactions = int(rng.integers(2**31)), list[first_stage.Interaction]()
    if params.base == "linear":
        base = Linear.fit(joint, X, matrix.n_categories, tick=partial(tick, "Fitting the GLM"))
    else:
        hidden = sum(
            (held[node] for held, (_, node) in zip(whole, data.codes, strict=True)), 0 * data.weight
        )
        base, interactions = first_stage.fit_trees(
            joint,
            X,
            categorical,
            np.flatnonzero(hidden == 0),
            seed,
            partial(tick, "Trees and effects"),
        )
    terms, held_out = _held_out(joint, codes, whole, rng)
    tables = [
        ModelCode.of(code, joint, effects, response)
        for code, effects in zip(codes, joint.terms, strict=False)
    ]
    variances = list(_variances(joint, tables, response.target.classes))
    noise = joint.noise
    del joint

    second, start = None, data.intercept + data.offset + held_out.margin
    # Under a curved link, the mean over an uncertain effect is not the mean at its best guess.
    move = held_out.variance * data.task.averaging(start)
    averaging = min(
        noise * _AVERAGING, key=lambda share: data.loss(start + share * move) @ data.weight
    )
    start += averaging * move
    if params.base == "trees" and codes:
        second, refinement = SecondStage.fit(
            data,
            second_stage.features(X, held_out.predictors, held_out.readings),
            *(categorical, start, held_out.variance, held_out.new),
            first_stage.deal(data, whole, hashes, second_stage.N_FOLDS, rng),
            seed,
            partial(tick, "Second stage"),
        )
        start += refinement
    intervals = None
    if not response.target.classes:
        mean, new = data.task.inverse(start)[0], held_out.new.any(axis=0)
        intervals = Intervals.fit(data.task, data.y[0], mean, held_out.variance, new, data.weight)

    needed = {*predictors, *inputs.layout.consumed, *inputs.sources}
    return FittedModel(
        replace(
            inputs.layout, optional=[name for name in inputs.layout.columns if name not in needed]
        ),
        *(
            response.target,
            matrix,
            base,
            tables,
            interactions,
            terms,
            float(averaging),
            second,
            intervals,
        ),
        *(data.intercept, data.shift, data.scale, variances),
        {
            role: given[role] if isinstance(given[role], str) else None
            for role in ("exposure", "offset")
            if given.get(role) is not None
        },
    )


def _held_out(
    joint: JointFit, codes: Sequence[Code], whole: Sequence[Any], rng: np.random.Generator
) -> tuple[list[Term], Scored]:
    """The terms on all rows, and each training row as the fit that left it out sees it."""
    terms, readings = [], []
    for code, held, effects in zip(codes, whole, joint.terms, strict=False):
        terms.append(Term.of_code(joint, effects, vectors := code.vectors))
        if vectors is not None:
            # Some new codes will come without having been observed.
            unobserved = held & (rng.random(len(held)) < _UNOBSERVED)
            vectors = np.where(unobserved, np.nan, vectors)[:, effects.node]
        readings.append(terms[-1].read(joint.fold, effects.node, vectors))
    for effects in joint.terms[len(codes) :]:
        terms.append(Term.of_interaction(joint, effects))
        readings.append(terms[-1].read(joint.fold, effects.node))
    shape = len(codes), len(joint.fold)
    new = np.reshape([reading.n_rows == 0 for reading in readings[: len(codes)]], shape)
    cells = [code.rows.node for code in codes]
    served = [term.on_all_rows() for term in terms]
    return served, Scored(joint.held_out(joint.predictors_part), cells, readings, new, {})


def _variances(
    joint: JointFit, codes: Sequence[ModelCode], classes: Sequence[Any]
) -> Iterator[dict[str, Any]]:
    noise = joint.noise * joint.data.scale**2
    for code, effects in zip(codes, joint.terms, strict=False):
        for label, ratios in zip(classes or [None], effects.ratios, strict=True):
            for level, ratio in zip(code.level_names, ratios, strict=True):
                yield {
                    "column": code.column,
                    "class": label,
                    "level": level,
                    "variance": ratio * noise,
                }
    if joint.data.task.power == 0:
        yield {"column": None, "class": None, "level": "rows", "variance": noise}
