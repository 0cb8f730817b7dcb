"""`evaluate`: run every method on every split, and gather the findings."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from hiergraph.encoders.blend import BlendEncoder
from hiergraph.evaluation.explain import Dependence, dependence
from hiergraph.evaluation.methods import (
    Method,
    SplitData,
    default_methods,
    pyramid_sizes,
    study_methods,
)
from hiergraph.evaluation.problem import Problem
from hiergraph.evaluation.protocol import Trees
from hiergraph.evaluation.result import Evaluation
from hiergraph.evaluation.scores import HeldOut, Scores
from hiergraph.evaluation.splits import Split, code_folds
from hiergraph.evaluation.verdict import judge
from hiergraph.graph.code_map import CodeMap
from hiergraph.graph.embedder import GraphEmbedder
from hiergraph.hierarchy import Hierarchy
from hiergraph.predictors.matrix import one_hot
lazy from hiergraph.encoders.network import NetworkModel

type Progress = Callable[[Sequence[Any], str], Iterable[Any]]
# The study's split is repeated until the repeats together span this many rows.
_STUDY_ROWS = 400_000
_FEW_COUNTS = 10


def evaluate(
    table: Any,
    target: str,
    code: str,
    hierarchy: Hierarchy | None = None,
    *,
    task: str = "auto",
    predictors: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    titles: Mapping[Any, str] | pd.Series | None = None,
    study: bool = False,
    sizes: Sequence[int] | None = None,
    splits: int | None = None,
    random_state: int = 0,
    progress: Progress = lambda steps, _: steps,
) -> Evaluation:
    """Find out whether a code, and its hierarchy, help a model on seen, rare and unseen codes.

    The codes are divided into five folds. Each is held out whole in turn; of the other rows,
    80% train and 20% test. No test row's target reaches an encoder, a model or any tuning.

    Parameters
    ----------
    table : pandas, Polars or Arrow frame
        Rows without a target or a code are dropped and counted in ``notes``.
    target, code : str
        Column names.
    hierarchy : Hierarchy, optional
        None is a flat code.
    task : {"auto", "binary", "multiclass", "regression", "count"}
    predictors : list of str, optional
        By default the other columns, less ids, free text, the code's ancestors and columns that
        look like leaks of the target. ``notes`` lists them.
    exclude : list of str
        Columns that are not to be predictors.
    titles : mapping or Series, optional
        Titles by code, for the tree and the map.
    study : bool
        Add the encodings and the neural network of the published loan study, and use its split:
        ten folds of codes, and 70/15/15 of the other rows for training, tuning and testing.
    sizes : list of int, optional
        The level sizes of the learned tree; by default those of the hierarchy, up to 1,000.
    splits : int, optional
        How many of the folds to run. By default all, but fewer in a study of over 44,000 rows.
    random_state : int
    progress : callable
        Wraps the steps, given a description, as ``tqdm`` does.

    Returns
    -------
    Evaluation
        ``print`` it for the verdict, or ``write`` it to a folder.
    """
    problem = Problem.of(table, target, code, hierarchy, task, titles)
    problem = problem.with_predictors(predictors, exclude)
    sizes = pyramid_sizes(problem) if sizes is None else sorted(set(sizes), reverse=True)
    methods = default_methods(problem, sizes, network=study)
    methods += study_methods(problem, sizes) if study else []
    folds, design = _design(problem, study, splits, random_state)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        tree, variances = _fit_all_rows(problem)
    notes = problem.notes() + list(dict.fromkeys(str(warning.message) for warning in caught))
    if task == "auto" and not problem.classes and np.isin(problem.y, range(_FEW_COUNTS)).all():
        notes.append(
            f"{problem.target} holds small whole numbers, and is scored by squared error. If they "
            "are counts or classes, give the task as count or multiclass."
        )
    # The fit on all rows has said what concerns the data. In a fold, an encoder would add only
    # complaints about the codes that are held out on purpose.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        warnings.simplefilter("default", ConvergenceWarning)
        held_out, explained = predict_held_out(
            problem, methods, folds, sizes, random_state, progress
        )
    scores = Scores(held_out, problem.task, random_state)
    verdict = judge(scores, problem.code, {m.name: m.python for m in methods if m.python})
    chart = _map(problem, random_state) if problem.predictors else None
    return Evaluation(
        problem, methods, design, scores, verdict, tree, variances, chart, explained, notes
    )


def predict_held_out(
    problem: Problem,
    methods: Sequence[Method],
    splits: Sequence[Split],
    sizes: Sequence[int],
    seed: int,
    progress: Progress,
) -> tuple[HeldOut, dict[str, Dependence]]:
    """Every method's predictions on every split, and how the first split's trees use each value."""
    others = one_hot(problem.X[problem.predictors])
    predictions, explained = defaultdict(list), {}
    steps = [(split, method) for split in splits for method in methods]
    for split, method in progress(steps, "Comparing encodings"):
        if method is methods[0]:
            data = SplitData(problem, split, sizes, seed)
        encoded = method.encode(data)
        X = np.hstack([others[data.rows], encoded], dtype=np.float32)
        train, tuning, test = np.split(X, np.cumsum([len(split.train), len(split.validation)]))
        validation = (tuning, problem.y[split.validation]) if len(tuning) else None
        n_values = len(problem.classes) if problem.task == "multiclass" else 1
        for name in method.models:
            if name == "alone":
                predicted = _alone(problem, data.y, encoded[-len(test) :, :n_values])
            else:
                model = _model(name, problem, method, encoded, seed)
                predicted = model.fit(train, data.y, validation).predict(test)
            predictions[method.name, name].append(predicted)
            has_value = "alone" in method.models and encoded.size
            if name == "xgboost" and has_value and split is splits[0]:
                rows = pd.DataFrame({"code": problem.names[problem.node[split.test]]})
                rows["split"] = np.where(split.is_unseen, "unseen", "seen")
                column = others.shape[1] + n_values - 1
                explained[method.name] = dependence(model, test, column, rows, seed)

    tested = np.concatenate([split.test for split in splits])
    node, n_nodes = problem.node, len(problem.tree)
    counts = [np.bincount(node[s.train], minlength=n_nodes)[node[s.test]] for s in splits]
    held_out = HeldOut(
        y=problem.y[tested],
        code=pd.factorize(problem.node[tested])[0],
        count=np.concatenate(counts),
        unseen=np.concatenate([split.is_unseen for split in splits]),
        predictions={pair: np.concatenate(parts) for pair, parts in predictions.items()},
    )
    return held_out, explained


def _design(
    problem: Problem, study: bool, wanted: int | None, seed: int
) -> tuple[list[Split], str]:
    """The splits, and two sentences that describe them."""
    n_folds = min(10 if study else 5, len(problem.codes))
    if wanted is None:
        wanted = min(n_folds, -(-_STUDY_ROWS // len(problem.y))) if study else n_folds
    if not 1 <= wanted <= n_folds:
        raise ValueError(f"splits must be from 1 to {n_folds}, the number of folds, not {wanted}.")
    test, validation = (0.15, 0.15) if study else (0.2, 0.0)
    codes = problem.names[problem.node]
    splits = code_folds(codes, n_folds, test=test, validation=validation, random_state=seed)
    splits = splits[:wanted]
    if min(len(split.train) for split in splits) < 10:
        raise ValueError(
            f"Holding out the code {problem.codes['rows'].idxmax()!r} of {problem.code!r} leaves "
            "under 10 rows to train on. Add rows of other codes."
        )
    verb = "is" if wanted == 1 else "are each"
    held = "each is" if wanted == n_folds else f"{wanted} of them {verb}"
    shares = "70% train, 15% tune and 15%" if study else "80% train and 20%"
    return splits, (
        f"The codes are divided into {n_folds} folds, and {held} held out once as the unseen "
        f"test. Of the other rows, {shares} are the seen test."
    )


def _model(name: str, problem: Problem, method: Method, encoded: np.ndarray, seed: int) -> Any:
    arguments = (problem.task, len(problem.classes), seed)
    if name == "xgboost":
        return Trees(*arguments)

    if method.unknown is None:
        return NetworkModel(*arguments)
    return NetworkModel(*arguments, n_codes=[int(encoded.max())], unknown=method.unknown)


def _alone(problem: Problem, y: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The encoded values as predictions; without any, the training mean."""
    if problem.task != "multiclass":
        return values[:, 0] if values.size else np.full(len(values), y.mean())
    if not values.size:
        values = np.tile(np.bincount(y, minlength=len(problem.classes)), (len(values), 1))
    return values / values.sum(axis=1, keepdims=True).clip(1e-12)


def _fit_all_rows(problem: Problem) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The default encoder's tree and level variances, to be shown and never scored."""
    task = "binary" if problem.classes else problem.task
    encoder = BlendEncoder(
        {problem.code: problem.hierarchy}, task=task, predictors=problem.predictors
    )
    nodes = encoder.fit(problem.X, problem.outcome).table().set_index("node")
    names = {"code": "label", "count": "rows", "mean": "raw", "lambda": "weight"}
    tree = nodes.rename(columns=names)[["parent", "label", "rows", "raw", "weight", "value"]]
    tree.insert(2, "title", problem.title(tree["label"]))
    tree.loc[0, "label"] = "All rows"

    variance = encoder.variances_["variance"].to_numpy()[:-1]
    levels = [
        f"{name} (such as {problem.labels[nodes[0]]})" if name.startswith("level ") else name
        for name, nodes in zip(
            problem.hierarchy.level_names(len(variance)), problem.levels, strict=True
        )
    ]
    if levels[-1] == "code" or levels[-1].startswith("level "):
        levels[-1] = problem.code
    share = variance / (variance.sum() or 1)
    return tree, pd.DataFrame({"variance": variance, "share": share}, index=levels)


def _map(problem: Problem, seed: int) -> CodeMap:
    features, node = problem.X[problem.predictors], problem.node
    embedder = GraphEmbedder(random_state=seed).fit(features, node, predictors=problem.predictors)
    vectors = embedder.embed(features, node)
    vectors.index = problem.names[vectors.index.astype(int)]
    return CodeMap.of(vectors, problem.codes, measure=problem.measure, random_state=seed)
