"""What a user of pandas, scikit-learn and XGBoost would write in place of each interface."""

import numpy as np
import pandas as pd
import xgboost as xgb
from category_encoders import CatBoostEncoder
from pycatch22 import catch22_all
from scipy.sparse import hstack
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import silhouette_score
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

_READ = """import pickle, pandas as pd, sklearn.preprocessing as sk
rows = pd.read_csv('{}', engine='pyarrow', dtype={{'code': str}})
"""
FIT = (
    _READ.format("old.csv")
    + "pickle.dump(sk.TargetEncoder().fit(rows[['code']], rows['y']), open('peer', 'wb'))"
)
APPLY = (
    _READ.format("new.csv")
    + """rows['code'] = pickle.load(open('peer', 'rb')).transform(rows[['code']])
rows.to_csv('peer.csv', index=False)"""
)


def levels(X: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({f"first {n}": X["code"].str[:n] for n in range(2, 7)})


def by_level(X: pd.DataFrame, y: np.ndarray) -> list[pd.DataFrame]:
    return [pd.Series(y).groupby(own).agg(["size", "mean"]) for _, own in levels(X).items()]


def drift(trained: list[pd.DataFrame], X: pd.DataFrame, y: np.ndarray) -> list[pd.DataFrame]:
    """Each level's counts and means, beside those of training."""
    pairs = zip(trained, by_level(X, y), strict=True)
    return [old.join(new, how="outer", rsuffix=" now") for old, new in pairs]


def mean_of_past(X: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
    """A flat code's smoothed mean over the earlier rows."""
    order = X["year"].argsort()
    return CatBoostEncoder().fit_transform(X[["code"]].iloc[order], y[order]).sort_index()


class MeanOfCodes:
    """The mean of the target encodings of a row's codes, from one vocabulary."""

    def fit_transform(self, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        self.encoder = TargetEncoder()
        values = self.encoder.fit_transform(X.melt()[["value"]], np.tile(y, X.shape[1]))
        return values.reshape(-1, len(X)).mean(axis=0)

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        return self.encoder.transform(X.melt()[["value"]]).reshape(-1, len(X)).mean(axis=0)


class EncodedTrees:
    """Every level's target encoding, and then the trees of the accuracy protocol."""

    def __init__(self, kind: str) -> None:
        self.encoder = TargetEncoder(target_type=kind)
        self.trees = (xgb.XGBClassifier if kind == "binary" else xgb.XGBRegressor)(
            n_estimators=200, max_depth=4, learning_rate=0.05, min_child_weight=20, subsample=0.8
        )

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        values = self.encoder.fit_transform(levels(X), y)
        self.trees.fit(np.hstack([X.drop(columns="code"), values]), y)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.trees.get_booster().inplace_predict(self._features(X))

    def explain(self, X: pd.DataFrame) -> np.ndarray:
        return self.trees.get_booster().predict(xgb.DMatrix(self._features(X)), pred_contribs=True)

    def _features(self, X: pd.DataFrame) -> np.ndarray:
        return np.hstack([X.drop(columns="code"), self.encoder.transform(levels(X))])


def logistic(X: pd.DataFrame, y: np.ndarray) -> None:
    """A ridge on flags for every level, with a penalty that is given and not learned."""
    LogisticRegression(max_iter=1000).fit(_with_flags(X, levels(X)), y)


def perceptron(X: pd.DataFrame, y: np.ndarray) -> None:
    """The same layers and batches on a flag for each code, whose weights are its vector."""
    batch = int(np.clip(len(y) // 40, 32, 1024))
    MLPClassifier(
        (128, 64),
        "tanh",
        batch_size=batch,
        learning_rate_init=0.005,
        early_stopping=True,
        n_iter_no_change=2,
        random_state=0,
    ).fit(_with_flags(X, X[["code"]]).astype(np.float32), y)


def _with_flags(X: pd.DataFrame, labels: pd.DataFrame):
    numbers = StandardScaler().fit_transform(np.arcsinh(X.drop(columns="code")))
    return hstack([numbers, OneHotEncoder().fit_transform(labels)], "csr")


def cluster_each(vectors: pd.DataFrame, sizes: list[int]) -> None:
    for size in sizes:
        silhouette_score(vectors, KMeans(size).fit_predict(vectors), sample_size=2000)


def catch22(panel: pd.DataFrame) -> list[dict]:
    return [catch22_all(y.tolist()) for _, y in panel.groupby("unique_id")["y"]]
