"""The methods of the accuracy leaderboard.

Each takes a case and the positions of its training and test rows, and predicts the test rows.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

import hiergraph
from hiergraph.core.tasks import TASKS
from hiergraph.evaluation.protocol import Trees


@dataclass
class Case:
    task: str
    levels: pd.DataFrame  # text; top first, the code last
    predictors: pd.DataFrame  # one-hot
    y: np.ndarray

    def trees(self, train, test, train_features, test_features):
        """The protocol's trees, on the predictors and the given features."""
        X = self.predictors.to_numpy()
        model = Trees(self.task, n_classes=len(np.unique(self.y)))
        model.fit(np.column_stack([X[train], train_features]), self.y[train])
        return model.predict(np.column_stack([X[test], test_features]))


def no_code(case: Case, train, test):
    return case.trees(train, test, np.empty((len(train), 0)), np.empty((len(test), 0)))


def encoded(case: Case, train, test, *, graph=False, **settings):
    """hiergraph's columns for the training rows and for the test rows."""
    *parents, code = case.levels
    X = pd.concat([case.predictors, case.levels], axis=1)
    encoder = hiergraph.BlendEncoder(
        {code: hiergraph.Hierarchy.from_columns(parents)},
        task=case.task,
        embedder=hiergraph.GraphEmbedder() if graph else None,
        **settings,
    )
    known = encoder.fit_transform(X.iloc[train], case.y[train])
    if graph:
        encoder.observe(X.iloc[test])
    new = encoder.transform(X.iloc[test])
    return [f.drop(columns=case.predictors.columns).to_numpy() for f in (known, new)]


def blend(case: Case, train, test, **settings):
    return case.trees(train, test, *encoded(case, train, test, **settings))


def as_offset(case: Case, train, test):
    """The protocol's trees start from the code's effect, and do not split on it."""
    import xgboost as xgb

    y, family = case.y[train], TASKS[case.task]
    start = family.link(
        np.bincount(y) / len(y) if case.task == "multiclass" else np.array(y.mean())
    )
    known, new = encoded(case, train, test, output="effect", hide=0)
    X, settings = case.predictors.to_numpy(), Trees(case.task, len(np.unique(case.y))).settings
    model = xgb.train(settings, xgb.DMatrix(X[train], y, base_margin=start + known), 200)
    return model.predict(xgb.DMatrix(X[test], base_margin=start + new))


def noise_code(case: Case, train, test):
    """Each row gets the code and ancestors of a random other row."""
    levels = case.levels.sample(frac=1, random_state=0, ignore_index=True)
    return blend(replace(case, levels=levels), train, test)


def shuffled_tree(case: Case, train, test):
    """Each code gets the ancestors of a random other code."""
    code = case.levels.columns[-1]
    ancestors = case.levels.groupby(code).first()
    ancestors.index = np.random.default_rng(0).permutation(ancestors.index)
    levels = case.levels[[code]].join(ancestors, on=code)[case.levels.columns]
    return blend(replace(case, levels=levels), train, test)


def flat_code(case: Case, train, test):
    return blend(replace(case, levels=case.levels.iloc[:, -1:]), train, test)


def scikit_learn(case: Case, train, test):
    kind = case.task if case.task in ("binary", "multiclass") else "continuous"
    encoder = TargetEncoder(target_type=kind, cv=KFold(5, shuffle=True, random_state=0))
    known = encoder.fit_transform(case.levels.iloc[train], case.y[train])
    return case.trees(train, test, known, encoder.transform(case.levels.iloc[test]))


def category_encoders(case: Case, train, test):
    """Its hierarchical target encoder, which fits in-sample; one against the rest for classes."""
    from category_encoders import TargetEncoder

    *parents, code = case.levels
    tree = case.levels[parents].set_axis(
        [f"HIER_{code}_{i + 1}" for i in range(len(parents))], axis=1
    )
    # It wants one parent a code, so each label is made its full path.
    tree = tree.add("/").cumsum(axis=1)
    codes = (tree.iloc[:, -1] + case.levels[code]).to_frame(code)
    targets = [case.y] if case.task != "multiclass" else [case.y == k for k in np.unique(case.y)]
    features = []
    for y in targets:
        encoder = TargetEncoder(cols=[code], hierarchy=tree.iloc[train])
        encoder.fit(codes.iloc[train], pd.Series(y[train], index=train, dtype=float))
        features.append(encoder.transform(codes).to_numpy())
    features = np.hstack(features)
    return case.trees(train, test, features[train], features[test])


def catboost(case: Case, train, test, code="native"):
    """The code comes as categories ("native"), as hiergraph's values ("encoded") or not at all."""
    from catboost import CatBoost

    losses = {"binary": "Logloss", "multiclass": "MultiClass", "count": "Poisson"}
    outputs = {"regression": "RawFormulaVal", "count": "Exponent"}
    categories = list(case.levels) if code == "native" else []
    X = pd.concat([case.predictors, case.levels[categories]], axis=1)
    known, new = X.iloc[train], X.iloc[test]
    if code == "encoded":
        known, new = map(
            np.column_stack, zip((known, new), encoded(case, train, test), strict=True)
        )
    settings = {"iterations": 300, "learning_rate": 0.06, "thread_count": 1, "verbose": 0}
    settings |= {"loss_function": losses.get(case.task, "RMSE"), "allow_writing_files": False}
    model = CatBoost(settings).fit(known, case.y[train], cat_features=categories)
    predicted = model.predict(new, prediction_type=outputs.get(case.task, "Probability"))
    return predicted[:, 1] if case.task == "binary" else predicted


def gpboost(case: Case, train, test):
    import gpboost as gpb

    likelihood = {"binary": "bernoulli_logit", "regression": "gaussian", "count": "poisson"}
    groups = case.levels.apply(lambda level: pd.factorize(level)[0]).to_numpy()
    X = case.predictors.to_numpy()
    effects = gpb.GPModel(
        group_data=groups[train],
        likelihood=likelihood[case.task],
        num_parallel_threads=1,
        # For nested levels this is about four times faster than its default solver.
        matrix_inversion_method="cholesky",
    )
    settings = {"learning_rate": 0.1, "max_depth": 4, "line_search_step_length": True}
    settings |= {"verbose": -1, "num_threads": 1}
    model = gpb.train(settings, gpb.Dataset(X[train], case.y[train]), 100, gp_model=effects)
    return model.predict(X[test], group_data_pred=groups[test], pred_latent=False)["response_mean"]


METHODS = {
    "hiergraph": blend,
    "hiergraph + graph": partial(blend, graph=True),
    "hiergraph + ancestors": partial(blend, extras=["ancestors"]),
    "scikit-learn": scikit_learn,
    "category_encoders": category_encoders,
    "CatBoost": catboost,
    "GPBoost": gpboost,
}
CONTROLS = {"noise code": noise_code, "shuffled tree": shuffled_tree, "flat code": flat_code}
PROBES = {
    "net=False": partial(blend, net=False),
    "hide=0": partial(blend, hide=0),
    "hide=0.3": partial(blend, hide=0.3),
    "as an offset": as_offset,
    "hiergraph into CatBoost": partial(catboost, code="encoded"),
    "CatBoost, no code": partial(catboost, code=None),
}
