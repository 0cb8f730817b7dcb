"""The panels, split and scoring that every forecasting benchmark shares."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Case:
    name: str
    file: str
    target: str
    keys: list[str]
    ancestors: list[str]
    freq: str
    horizon: int
    metric: str
    # The origins that are scored, as horizons before the last.
    origins: tuple[int, ...] = (0,)
    # A short panel is summed to its frequency, and has this many steps before each origin.
    history: int | None = None

    def load(self, earlier=0):
        """Training rows, test rows and the static table; `earlier` moves back whole horizons."""
        rows = pd.read_parquet(Path(os.environ["HIERGRAPH_DATA"], "panels", f"{self.file}.parquet"))
        rows = rows.rename(columns={"date": "ds", self.target: "y"})
        rows["unique_id"] = rows.groupby(self.keys).ngroup() if self.keys else 0
        wide = rows.pivot(index="ds", columns="unique_id", values="y").astype(float)
        wide.index = wide.index.as_unit("ns")
        known = wide.notna()
        if self.history:
            # Whole periods, of at most 100 series that are spread over the panel.
            periods = wide.resample(self.freq)
            whole = periods.size() >= 0.9 * periods.size().max()
            wide = periods.sum().loc[whole, known.all()]
            wide = wide.iloc[:, np.unique(np.linspace(0, wide.shape[1] - 1, 100).astype(int))]
        else:
            # Series with every test step and five horizons before them; later gaps are zero sales.
            enough = known[: -self.horizon].sum() >= 5 * self.horizon
            kept = known[-self.horizon :].all() & enough
            wide = wide.fillna(0).where(known.cummax()).loc[:, kept]
        wide = wide[: len(wide) - earlier * self.horizon]
        wide = wide[-self.history - self.horizon :] if self.history else wide
        panel = wide.unstack().dropna().rename("y").reset_index()
        static = rows[["unique_id", *self.keys, *self.ancestors]].drop_duplicates("unique_id")
        is_test = panel["ds"] >= wide.index[-self.horizon]
        return panel[~is_test], panel[is_test], static[static["unique_id"].isin(wide.columns)]

    def score(self, train, test, forecast, column="forecast"):
        """This case's metric. A forecast that is absent makes it NaN."""
        actual = test.pivot(index="unique_id", columns="ds", values="y")
        predicted = forecast.pivot(index="unique_id", columns="ds", values=column)
        predicted = predicted.reindex_like(actual).to_numpy()
        error = np.abs(actual.to_numpy() - predicted)
        if self.metric == "mae":
            return error.mean()
        if self.metric == "smape":
            return (200 * error / (actual.abs().to_numpy() + np.abs(predicted)).clip(1e-9)).mean()
        sold = train[train["y"].ne(0).groupby(train["unique_id"]).cummax()]
        naive = (sold.groupby("unique_id")["y"].diff() ** 2).groupby(sold["unique_id"]).mean()
        naive = naive.reindex(actual.index).to_numpy()
        return np.sqrt((error[naive > 0] ** 2).mean(axis=1) / naive[naive > 0]).mean()

    @property
    def point(self):
        """The column that suits the metric: the mean for squared errors, and else the median."""
        return "forecast" if self.metric == "rmsse" else "forecast_q50"


STORE_ITEM = Case("store_item", "store_item", "sales", ["store", "item"], [], "D", 90, "smape")
ITEMS = ["store_id", "item_id"], ["state_id", "cat_id", "dept_id"]
M5 = Case("m5_tiny", "m5_tiny", "sales", *ITEMS, "D", 28, "rmsse")
WALMART = Case(
    "walmart_weekly", "walmart_weekly", "weekly_sales", ["store", "dept"], [], "W-FRI", 13, "mae"
)
AIR = Case("air_passengers", "air_passengers", "passengers", [], [], "MS", 12, "mae", (0, 1, 2))
CASES = [STORE_ITEM, M5, WALMART]
# No default was chosen on these origins.
M5_ORIGINS = replace(M5, name="m5_tiny, six origins", origins=(0, 3, 4, 5, 6, 7))

MONTHS = {"freq": "MS", "horizon": 12, "metric": "mae", "origins": (0, 1, 2), "history": 24}
QUARTERS = {"freq": "QS", "horizon": 4, "metric": "mae", "origins": (0, 1), "history": 12}
SHORT = [
    replace(STORE_ITEM, name="store_item, 24 months", **MONTHS),
    replace(STORE_ITEM, name="store_item, 12 quarters", **QUARTERS),
    replace(M5, name="m5_tiny, 24 months", **MONTHS),
    replace(M5, name="m5_tiny, 12 quarters", **QUARTERS),
    replace(AIR, name="air_passengers, 36 months", history=36, origins=tuple(range(9))),
    AIR,
]
