"""How the downstream trees use an encoded value."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hiergraph.evaluation.protocol import Trees

_ROWS = 1500
_GRID_ROWS = 300
_GRID_POINTS = 25


class Dependence(NamedTuple):
    """For several classes, both tables are about the last.

    Attributes
    ----------
    shap : DataFrame
        A sample of test rows: ``code``, ``split``, the encoded ``value`` and its ``shap`` value.
    partial : DataFrame
        The mean ``prediction`` when all rows are given each ``value``.
    """

    shap: pd.DataFrame
    partial: pd.DataFrame

    @property
    def by_code(self) -> pd.DataFrame:
        """Each sampled code's mean encoded value, mean SHAP value and number of rows."""
        codes = self.shap.groupby(["code", "split"], as_index=False)
        return codes.agg(value=("value", "mean"), shap=("shap", "mean"), rows=("shap", "size"))


def dependence(
    model: Trees, X: np.ndarray, column: int, rows: pd.DataFrame, random_state: int
) -> Dependence:
    """Explain ``column`` of the test matrix ``X``, whose ``rows`` have a code and a split."""
    sample = np.random.default_rng(random_state).permutation(len(X))[:_ROWS]
    X = X[sample]
    shap = rows.iloc[sample].assign(value=X[:, column], shap=model.shap(X)[:, column])

    grid = np.unique(np.quantile(X[:, column], np.linspace(0.01, 0.99, _GRID_POINTS)))
    base = X[:_GRID_ROWS]
    varied = np.tile(base, (len(grid), 1))
    varied[:, column] = np.repeat(grid, len(base))
    predicted = model.predict(varied).reshape(len(grid), len(base), -1)[..., -1]
    partial = pd.DataFrame({"value": grid, "prediction": predicted.mean(axis=1)})
    return Dependence(shap.reset_index(drop=True), partial)
