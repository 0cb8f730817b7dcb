"""The model of the other columns, whose margins are the offset that a code's effect is net of."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit, softmax
lazy import xgboost as xgb

from hiergraph.blend.families import FAMILIES
from hiergraph.blend.labels import Labels
from hiergraph.blend.ledger import Ledger
from hiergraph.blend.rules import Rule
from hiergraph.core.frames import Eager, Floats, float_column, is_number, typed
from hiergraph.core.predictors import determines, sampling_step
from hiergraph.hierarchy.rows import Rows
from hiergraph.hierarchy.text import factorize

_BINS = 64
_TREES = {"max_depth": 4, "eta": 0.2, "min_child_weight": 20, "max_bin": _BINS}
_STAGES = (20, 20, 20)
_CODES_PER_STEP = 20


def fit_offsets(
    frame: Eager, predictors: Sequence[str], labels: Labels, codes: Sequence[Rows]
) -> Floats:
    """Shape (n_outputs, n_rows): what the predictors alone say of each row, on the link scale.

    Boosted trees and the codes' effects take turns, each fitting what the other leaves. Trees
    fitted alone would claim the part of a code's effect that goes with its mix of predictors.
    """
    task, classes = labels.target.task, labels.target.classes
    family, scale = FAMILIES[task], 1.0
    weight = np.ones(len(frame)) if labels.weight is None else labels.weight
    exposure: Any = 1.0 if labels.exposure is None else labels.exposure
    y = np.array([labels.y == c for c in classes] if classes else [labels.y], np.float64)
    mean = (y @ weight / (weight * exposure).sum())[:, None]
    if task == "regression":
        # XGBoost works in single precision.
        scale = np.sqrt(np.average((y[0] - mean[0]) ** 2, weights=weight)) or 1.0
        y, mean = (y - mean) / scale, 0 * mean
    if task == "count" and mean > 0:
        # In units that make the variance equal the mean, so that a leaf's size means the same.
        unit = (
            np.average((y[0] - mean[0] * exposure) ** 2, weights=weight)
            / (y[0] @ weight)
            * weight.sum()
        )
        y, exposure = y / (unit or 1.0), exposure / (unit or 1.0)
    label = y.argmax(axis=0) if task == "multiclass" else y[0]
    # The margins below replace the base score, which XGBoost can't estimate for a constant y.
    settings = {**_TREES, "objective": family.objective, "base_score": 0.5}
    if task == "multiclass":
        settings["num_class"] = len(y)

    X, kinds = _matrix(frame, predictors, weight, codes)
    matrix = xgb.QuantileDMatrix(
        X, label, weight=labels.weight, feature_types=kinds, max_bin=_BINS, enable_categorical=True
    )
    margin = np.broadcast_to(family.link(mean), y.shape)
    effects: list[Any] = [0.0] * len(codes)
    for stage, rounds in enumerate(_STAGES):
        for position, rows in enumerate(codes if stage else ()):
            effects[position] = 0.0
            offsets = _against_rest(margin * scale + sum(effects), task)
            effects[position] = _effects(rows, replace(labels, offsets=offsets).centred())
        fixed = sum(effects) / scale + np.log(np.maximum(exposure, 1e-12))
        matrix.set_base_margin((margin + fixed).T)
        trees = xgb.Booster(settings, [matrix])
        for round_ in range(rounds):
            trees.update(matrix, round_)
        margin = trees.predict(matrix, output_margin=True).reshape(len(label), -1).T - fixed
    return _against_rest(margin * scale, task)


def _effects(rows: Rows, labels: Labels) -> Floats:
    ledger, rule = Ledger.gather(rows, labels), Rule()
    link = ledger.family.link
    effect = link(rule.apply(ledger, rule.learn(ledger)).value[0])
    effect -= link(ledger.family.raw(ledger.sums).mean[0])
    return effect.take(rows.node, axis=1)


def _against_rest(margin: Floats, task: str) -> Floats:
    """A softmax's margins as the log-odds of each class against the others."""
    return logit(softmax(margin, axis=0)) if task == "multiclass" else margin


def _matrix(
    frame: Eager, predictors: Sequence[str], weight: Floats, codes: Sequence[Rows]
) -> tuple[Any, list[str]]:
    """The predictors as XGBoost's input, and which are quantities ("q") or categories ("c")."""
    X = np.empty((len(frame), len(predictors)), np.float32)
    kinds = []
    for position, name in enumerate(predictors):
        column = typed(frame[name])
        kinds.append("q" if is_number(column.dtype) else "c")
        if kinds[-1] == "q":
            X[:, position] = _coarse(float_column(column), codes).clip(-1e38, 1e38)
        else:
            index, _ = factorize(column)
            rank = np.argsort(np.argsort(-np.bincount(index, weight), kind="stable"))
            X[:, position] = rank.clip(max=_BINS - 1)[index]
    return X, kinds


def _coarse(numbers: Floats, codes: Sequence[Rows]) -> Floats:
    """A property of the code itself in a few steps; any other number as it is.

    The trees can then follow its trend, but can't use it to pick out single codes.
    """
    step = sampling_step(len(numbers))
    distinct, index = np.unique(numbers[::step], return_inverse=True)
    for rows in codes:
        n_steps = max(len(np.unique(rows.node[::step])) // _CODES_PER_STEP, 4)
        if len(distinct) > n_steps and determines(rows.node[::step], index, 0.05):
            edges = np.nanquantile(distinct, np.arange(1, n_steps) / n_steps)
            return np.where(np.isnan(numbers), np.nan, np.searchsorted(edges, numbers))
    return numbers
