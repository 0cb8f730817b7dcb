"""The panels, split and scoring that every forecasting benchmark shares."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from hiergraph.forecast.metrics import naive_errors, score


@dataclass(frozen=True)
class Case:
    name: str
    target: str
    keys: list[str]
    ancestors: list[str]
    freq: str
    horizon: int
    metric: str

    def load(self, earlier=0):
        """Training rows, test rows and the static table; `earlier` moves back whole horizons."""
        rows = pd.read_parquet(Path(os.environ["HIERGRAPH_DATA"], "panels", f"{self.name}.parquet"))
        rows = rows.rename(columns={"date": "ds", self.target: "y"})
        rows["unique_id"] = rows.groupby(self.keys).ngroup() if self.keys else 0
        wide = rows.pivot(index="ds", columns="unique_id", values="y").astype(float)
        wide.index = wide.index.as_unit("ns")
        # Series with every test step and five horizons before them; later gaps are zero sales.
        known = wide.notna()
        kept = known[-self.horizon :].all() & (known[: -self.horizon].sum() >= 5 * self.horizon)
        wide = wide.fillna(0).where(known.cummax()).loc[:, kept]
        wide = wide[: len(wide) - earlier * self.horizon]
        panel = wide.unstack().dropna().rename("y").reset_index()
        static = rows[["unique_id", *self.keys, *self.ancestors]].drop_duplicates("unique_id")
        is_test = panel["ds"] >= wide.index[-self.horizon]
        return panel[~is_test], panel[is_test], static[static["unique_id"].isin(wide.columns)]

    def score(self, train, test, forecast, column="forecast"):
        """This case's metric. A forecast that is absent makes it NaN."""
        actual = test.pivot(index="unique_id", columns="ds", values="y")
        predicted = forecast.pivot(index="unique_id", columns="ds", values=column)
        histories = dict(iter(train.groupby("unique_id")["y"]))
        naive = naive_errors(histories[series].to_numpy() for series in actual.index)
        return score(actual.to_numpy(), predicted.reindex_like(actual).to_numpy(), naive)[
            self.metric
        ]


STORE_ITEM = Case("store_item", "sales", ["store", "item"], [], "D", 90, "smape")
M5 = Case(
    "m5_tiny", "sales", ["store_id", "item_id"], ["state_id", "cat_id", "dept_id"], "D", 28, "rmsse"
)
WALMART = Case("walmart_weekly", "weekly_sales", ["store", "dept"], [], "W-FRI", 13, "mae")
AIR = Case("air_passengers", "passengers", [], [], "MS", 12, "mae")
CASES = [STORE_ITEM, M5, WALMART]
