"""The whole-model cases of `models.toml`, and the peers that run on them."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

import catboost_job
import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import TargetEncoder

DATA = Path(os.environ["HIERGRAPH_DATA"])
CASES = tomllib.loads((DATA / "models.toml").read_text())
LIKELIHOODS = {"binary": "bernoulli_logit", "regression": "gaussian", "count": "poisson"}


@dataclass
class Case:
    task: str
    X: pd.DataFrame
    y: np.ndarray
    codes: list[list[str]]  # each code's levels, top first
    splits: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def load(cls, name: str) -> Case:
        spec = CASES[name]
        frame = pd.read_parquet(DATA / "models" / f"{spec.get('file', name)}.parquet")
        if years := spec.get("test_years"):
            masks = [(frame["year"] < year, frame["year"] == year) for year in years]
        else:
            masks = [(frame["fold"] != k, frame["fold"] == k) for k in np.unique(frame["fold"])]
        levels = [level for code in spec["codes"] for level in code]
        X = frame.drop(columns=[spec["target"], "fold", *spec.get("ignore", [])])
        X[levels] = X[levels].astype("str")
        splits = [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in masks]
        return cls(spec["task"], X, frame[spec["target"]].to_numpy(), spec["codes"], splits)

    @property
    def levels(self) -> list[str]:
        return [level for code in self.codes for level in code]

    def one_hot(self) -> np.ndarray:
        """The predictors; a column of zeros if there are none."""
        others = self.X.drop(columns=self.levels)
        return pd.get_dummies(others).to_numpy(float) if others.size else np.zeros((len(self.y), 1))

    def groups(self) -> np.ndarray:
        columns = [pd.factorize(self.X[level], use_na_sentinel=False)[0] for level in self.levels]
        return np.column_stack(columns)


def catboost(case: Case, train, test):
    return catboost_job.run(case.task, case.X.iloc[train], case.y[train], case.X.iloc[test])


def boosted_effects(task: str, X, groups, y, train, test, **solver):
    """GPBoost with a random effect per column of ``groups``."""
    import gpboost as gpb

    effects = gpb.GPModel(
        group_data=groups[train], likelihood=LIKELIHOODS[task], num_parallel_threads=1, **solver
    )
    settings = {"learning_rate": 0.1, "max_depth": 4, "line_search_step_length": True}
    settings |= {"verbose": -1, "num_threads": 1}
    model = gpb.train(settings, gpb.Dataset(X[train], y[train]), 100, gp_model=effects)
    return model.predict(X[test], group_data_pred=groups[test], pred_latent=False)["response_mean"]


def gpboost(case: Case, train, test):
    return boosted_effects(case.task, case.one_hot(), case.groups(), case.y, train, test)


def mixed_model(case: Case, train, test):
    """GPBoost's generalised linear mixed model, on standardised predictors; blanks are the mean."""
    import gpboost as gpb

    X, groups = pd.DataFrame(case.one_hot()), case.groups()
    X = pd.concat([X, X.isna().astype(float)], axis=1, ignore_index=True)
    X = ((X - X.iloc[train].mean()) / X.iloc[train].std()).loc[:, X.iloc[train].std() > 0]
    X = np.column_stack([np.ones(len(X)), X.fillna(0)])
    model = gpb.GPModel(
        group_data=groups[train], likelihood=LIKELIHOODS[case.task], num_parallel_threads=1
    )
    model.fit(case.y[train], X[train])
    return model.predict(X_pred=X[test], group_data_pred=groups[test], predict_response=True)["mu"]


def stopped_trees(case: Case, train, test, known, new):
    """XGBoost on the predictors and an encoder's columns, stopped on 15% of the training rows."""
    X = case.one_hot()
    parts = train_test_split(np.c_[X[train], known], case.y[train], test_size=0.15, random_state=0)
    kind = xgb.XGBClassifier if case.task == "binary" else xgb.XGBRegressor
    model = kind(n_estimators=3000, max_depth=5, learning_rate=0.05, early_stopping_rounds=30)
    model.fit(parts[0], parts[2], eval_set=[(parts[1], parts[3])], verbose=False)
    rows = np.c_[X[test], new]
    return model.predict_proba(rows)[:, 1] if case.task == "binary" else model.predict(rows)


def scikit_learn(case: Case, train, test):
    kind = "binary" if case.task == "binary" else "continuous"
    encoder = TargetEncoder(target_type=kind, cv=KFold(5, shuffle=True, random_state=0))
    levels = case.X[case.levels]
    known = encoder.fit_transform(levels.iloc[train], case.y[train])
    return stopped_trees(case, train, test, known, encoder.transform(levels.iloc[test]))
