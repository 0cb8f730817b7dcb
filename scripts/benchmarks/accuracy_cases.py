"""The cases of the accuracy leaderboard, and the two models that follow an encoder."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hiergraph.evaluation import Trees, one_hot

DATA = Path(os.environ["HIERGRAPH_DATA"])
TABULAR = tomllib.loads((DATA / "cases.toml").read_text())
_SALES = {"task": "regression", "folder": "panels", "rows": 60_000}
# Targets that are hard on an encoder: a price that nearly names the item, and skewed amounts.
CASES = TABULAR | {
    "prices": _SALES
    | {"file": "m5_tiny", "target": "sales", "levels": ["item_id"]}
    | {"predictors": ["wday", "snap", "sell_price"]},
    "imports_usd": TABULAR["imports"] | {"file": "imports", "exp": True},
    "walmart": _SALES
    | {"file": "walmart_weekly", "target": "weekly_sales", "levels": ["dept", "store_dept"]}
    | {"predictors": ["isholiday", "store_type", "store_size", "temperature", "fuel_price", "cpi"]},
}


@dataclass
class Case:
    task: str
    levels: pd.DataFrame  # text; top first, the code last
    given: pd.DataFrame  # the predictors as they come
    predictors: pd.DataFrame  # one-hot
    y: np.ndarray

    @classmethod
    def load(cls, name: str) -> Case:
        spec = CASES[name]
        file = DATA / spec.get("folder", "tabular") / f"{spec.get('file', name)}.parquet"
        frame = pd.read_parquet(file)
        if "rows" in spec:
            frame = frame.sample(spec["rows"], random_state=0, ignore_index=True)
        y = frame[spec["target"]].to_numpy()
        y = pd.factorize(y, sort=True)[0] if spec["task"] == "multiclass" else y
        given, levels = frame[spec["predictors"]], frame[spec["levels"]].astype("str").fillna("")
        flags = pd.DataFrame(one_hot(given)).add_prefix("x")
        return cls(spec["task"], levels, given, flags, np.exp(y) if spec.get("exp") else y)

    def downstream(self, train, test, known, new, models=("XGBoost", "linear")) -> dict:
        """Each model's predictions, from the predictors and an encoder's columns."""
        X, y = self.predictors.to_numpy(), self.y[train]
        known, new = np.column_stack([X[train], known]), np.column_stack([X[test], new])
        predicted = {}
        if "XGBoost" in models:
            predicted["XGBoost"] = (
                Trees(self.task, len(np.unique(self.y))).fit(known, y).predict(new)
            )
        if "linear" in models:
            last = {"regression": Ridge(), "count": PoissonRegressor(alpha=1e-4)}
            last = last.get(self.task, LogisticRegression(max_iter=500))
            model = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), last)
            model.fit(known, y)
            chances = model.predict_proba(new) if self.task in ("binary", "multiclass") else None
            if chances is None:
                predicted["linear"] = model.predict(new)
            else:
                predicted["linear"] = chances[:, 1] if self.task == "binary" else chances
        return predicted
