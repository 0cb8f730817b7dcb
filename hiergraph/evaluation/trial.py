"""Run every method on every split."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiergraph.evaluation.explain import Dependence, dependence
from hiergraph.evaluation.methods import Method, SplitData
from hiergraph.evaluation.problem import Problem
from hiergraph.evaluation.protocol import Trees
from hiergraph.evaluation.scores import BASELINE, HeldOut
from hiergraph.evaluation.splits import Split
from hiergraph.predictors.matrix import one_hot
lazy from hiergraph.encoders.network import NetworkModel

type Progress = Callable[[Sequence[Any], str], Iterable[Any]]


def predict_held_out(
    problem: Problem,
    methods: Sequence[Method],
    splits: Sequence[Split],
    sizes: Sequence[int],
    seed: int,
    progress: Progress,
) -> tuple[HeldOut, dict[str, Dependence]]:
    """Every method's predictions on every split, and how the first split's trees use each value.

    Models learn a rate, weighted by its exposure, which for a count is the same as an offset.
    """
    others, mass = one_hot(problem.X[problem.predictors]), problem.mass
    n_values = len(problem.classes) if problem.task == "multiclass" else 1
    rates, values, explained = defaultdict(list), defaultdict(list), {}
    steps = [(split, method) for split in splits for method in methods]
    for split, method in progress(steps, "Comparing encodings"):
        if method is methods[0]:
            data = SplitData(problem, split, sizes, seed)
        encoded = method.encode(data)
        if method.joint:
            predicted, added = np.hsplit(encoded[-len(split.test) :], 2)
            rates[method.name, "xgboost"].append(predicted if n_values > 1 else predicted[:, 0])
            values[method.name].append(added)
            continue
        X = np.hstack([others[data.rows], encoded], dtype=np.float32)
        train, tuning, test = np.split(X, np.cumsum([len(split.train), len(split.validation)]))
        validation = (tuning, problem.y[split.validation]) if len(tuning) else None
        weights = {role.removeprefix("sample_"): own for role, own in data.given.items()}
        own = encoded[-len(test) :, : 0 if method.name == BASELINE else n_values]
        for name in method.models:
            if name == "alone":
                predicted = _alone(problem, data.rate, mass[split.train], own)
                values[method.name].append(predicted)
            else:
                model = _model(name, problem, method, encoded, seed)
                predicted = model.fit(train, data.rate, validation, **weights).predict(test)
            rates[method.name, name].append(predicted)
            if name == "xgboost" and "alone" in method.models and own.size and split is splits[0]:
                rows = pd.DataFrame({"code": problem.names[problem.node[split.test]]})
                rows["split"] = np.where(split.is_unseen, "unseen", "seen")
                column = others.shape[1] + n_values - 1
                explained[method.name] = dependence(model, test, column, rows, seed)

    tested = np.concatenate([split.test for split in splits])
    node, n_nodes, given = problem.node, len(problem.tree), problem.given(tested)
    counts = [np.bincount(node[s.train], minlength=n_nodes)[node[s.test]] for s in splits]
    period = np.repeat(range(len(splits)), [len(split.test) for split in splits])
    exposure = given.get("exposure", 1)
    held_out = HeldOut(
        y=problem.y[tested],
        code=pd.factorize(problem.node[tested])[0],
        count=np.concatenate(counts),
        unseen=np.concatenate([split.is_unseen for split in splits]),
        predictions={pair: np.concatenate(parts) * exposure for pair, parts in rates.items()},
        values={name: np.concatenate(parts) for name, parts in values.items()},
        rows=tested,
        period=None if problem.roles.time is None else period,
        **given,
    )
    return held_out, explained


def _model(name: str, problem: Problem, method: Method, encoded: np.ndarray, seed: int) -> Any:
    arguments = (problem.task, len(problem.classes), seed)
    if name == "xgboost":
        return Trees(*arguments)

    if method.unknown is None:
        return NetworkModel(*arguments)
    return NetworkModel(*arguments, n_codes=[int(encoded.max())], unknown=method.unknown)


def _alone(problem: Problem, y: np.ndarray, weight: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The encoded values as predictions; without any, the training mean."""
    if problem.task != "multiclass":
        return values[:, 0] if values.size else np.full(len(values), np.average(y, weights=weight))
    if not values.size:
        values = np.tile(np.bincount(y, weight, len(problem.classes)), (len(values), 1))
    return values / values.sum(axis=1, keepdims=True).clip(1e-12)
