"""The methods of the accuracy leaderboard.

Each takes a case and the positions of its training and test rows. It returns the test rows'
predictions by model: "XGBoost" and "linear" after an encoder, or "own" for a whole model.
"""

from dataclasses import replace
from functools import partial

import catboost_job
import numpy as np
import pandas as pd
from accuracy_cases import Case
from model_cases import boosted_effects
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

from hiergraph import BlendClassifier, BlendEncoder, BlendRegressor, GraphEmbedder, Hierarchy


def no_code(case: Case, train, test):
    return case.downstream(train, test, np.empty((len(train), 0)), np.empty((len(test), 0)))


def _arguments(case: Case, graph: bool) -> dict:
    *parents, code = case.levels
    codes = {code: Hierarchy.from_columns(parents)}
    return {"codes": codes, "task": case.task, "embedder": GraphEmbedder() if graph else None}


def encoder(case: Case, train, test, *, graph=False, **settings):
    X = pd.concat([case.predictors, case.levels], axis=1)
    fitted = BlendEncoder(**_arguments(case, graph), **settings)
    known = fitted.fit_transform(X.iloc[train], case.y[train])
    new = fitted.observe(X.iloc[test]).transform(X.iloc[test])
    columns = (rows.drop(columns=case.predictors.columns).to_numpy() for rows in (known, new))
    return case.downstream(train, test, *columns)


def model(case: Case, train, test, *, graph=False):
    X, classes = pd.concat([case.given, case.levels], axis=1), case.task in ("binary", "multiclass")
    fitted = (BlendClassifier if classes else BlendRegressor)(**_arguments(case, graph))
    fitted.set_params(progress=False).fit(X.iloc[train], case.y[train]).observe(
        rows := X.iloc[test]
    )
    predicted = fitted.predict_proba(rows) if classes else fitted.predict(rows)
    return {"own": predicted[:, 1] if case.task == "binary" else predicted}


def noise_code(method, case: Case, train, test):
    """Each row gets the code and ancestors of a random other row."""
    levels = case.levels.sample(frac=1, random_state=0, ignore_index=True)
    return method(replace(case, levels=levels), train, test)


def shuffled_tree(method, case: Case, train, test):
    """Each code gets the ancestors of a random other code."""
    code = case.levels.columns[-1]
    ancestors = case.levels.groupby(code).first()
    ancestors.index = np.random.default_rng(0).permutation(ancestors.index)
    levels = case.levels[[code]].join(ancestors, on=code)[case.levels.columns]
    return method(replace(case, levels=levels), train, test)


def flat_code(method, case: Case, train, test):
    return method(replace(case, levels=case.levels.iloc[:, -1:]), train, test)


def scikit_learn(case: Case, train, test):
    kind = case.task if case.task in ("binary", "multiclass") else "continuous"
    peer = TargetEncoder(target_type=kind, cv=KFold(5, shuffle=True, random_state=0))
    known = peer.fit_transform(case.levels.iloc[train], case.y[train])
    return case.downstream(train, test, known, peer.transform(case.levels.iloc[test]))


def catboost(case: Case, train, test):
    X, settings = pd.concat([case.predictors, case.levels], axis=1), {"learning_rate": 0.06}
    known, y, new = X.iloc[train], case.y[train], X.iloc[test]
    return {"own": catboost_job.run(case.task, known, y, new, iterations=300, **settings)}


def gpboost(case: Case, train, test):
    if case.task == "multiclass":
        return {}
    groups = case.levels.apply(lambda level: pd.factorize(level)[0]).to_numpy()
    # For nested levels this is about four times faster than its default solver.
    solver = {"matrix_inversion_method": "cholesky"}
    X = case.predictors.to_numpy()
    return {"own": boosted_effects(case.task, X, groups, case.y, train, test, **solver)}


MODELS = {
    "model": model,
    "model + graph": partial(model, graph=True),
    "CatBoost": catboost,
    "GPBoost": gpboost,
}
ENCODERS = {
    "encoder": encoder,
    "encoder + graph": partial(encoder, graph=True),
    "plain blend": partial(encoder, predictors=[]),
    "scikit-learn": scikit_learn,
    "scikit-learn, one column": partial(flat_code, scikit_learn),
}
CONTROLS = {
    f"{method.__name__}, {control.__name__.replace('_', ' ')}": partial(control, method)
    for method in (model, encoder)
    for control in (noise_code, shuffled_tree, flat_code)
}
