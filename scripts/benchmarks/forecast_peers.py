"""Score NeuralForecast, mlforecast and StatsForecast; write results/forecast_peers.csv.

    OMP_NUM_THREADS=1 .venv-peers/bin/python scripts/benchmarks/forecast_peers.py [METHOD ...]

docs/forecast-method.md makes that environment. The run takes about twenty minutes, so
forecast_accuracy.py reads this file and does not repeat the work.
Each neural peer is trained on the loss nearest to the panel's metric. None is tuned.
"""

import sys
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from forecast_cases import CASES, M5_ORIGINS, SHORT
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MAE, MSE
from neuralforecast.models import GRU, NHITS
from statsforecast import StatsForecast
from statsforecast.models import AutoETS, SeasonalNaive
from xgboost import XGBRegressor

FILE = Path(__file__).parents[2] / "results" / "forecast_peers.csv"
INPUT_SIZES = {"store_item": 180, "m5_tiny": 112, "walmart_weekly": 52}


def neural(network, case, train, static, **options):
    model = network(
        h=case.horizon,
        input_size=INPUT_SIZES[case.name],
        max_steps=1000,
        loss=MSE() if case.metric == "rmsse" else MAE(),
        scaler_type="standard",
        alias="forecast",
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )
    peer = NeuralForecast([model], freq=case.freq)
    peer.fit(train)
    return peer.predict()


def trees(case, train, static):
    if case.freq == "D":
        lags, means, dates = [1, 7, 14, 28, 364], [7, 28, 91], ["dayofweek", "day", "month", "year"]
    else:
        lags, means, dates = [1, 2, 4, 52], [4, 13], ["dayofyear", "month"]
    codes = [*case.keys, *case.ancestors]
    rows = train.merge(static.astype(dict.fromkeys(codes, "category")), on="unique_id")
    model = XGBRegressor(n_estimators=500, learning_rate=0.05, enable_categorical=True, n_jobs=1)
    peer = MLForecast(
        {"forecast": model},
        freq=case.freq,
        lags=lags,
        lag_transforms={1: [RollingMean(size) for size in means]},
        date_features=dates,
    )
    return peer.fit(rows, static_features=codes).predict(case.horizon)


def statistical(method, case, train, static):
    model = method(season_length={"MS": 12, "QS": 4}[case.freq], alias="forecast")
    found = StatsForecast([model], case.freq).forecast(case.horizon, train, level=[80])
    return found.rename(columns={"forecast-lo-80": "low", "forecast-hi-80": "high"})


PEERS = {
    "AutoETS": ("statsforecast", partial(statistical, AutoETS), SHORT),
    "seasonal naive": ("statsforecast", partial(statistical, SeasonalNaive), SHORT),
    "XGBoost": ("mlforecast", trees, [*CASES, M5_ORIGINS]),
    "NHITS": ("neuralforecast", partial(neural, NHITS), CASES),
    "GRU": (
        "neuralforecast",
        partial(neural, GRU, encoder_n_layers=2, encoder_hidden_size=64),
        CASES,
    ),
}


def measure(case, forecast):
    """The mean score, CPU time and coverage over the case's origins."""
    found = []
    for earlier in case.origins:
        train, test, static = case.load(earlier)
        started = time.process_time()
        predicted = forecast(case, train, static)
        seconds, rows = time.process_time() - started, predicted.merge(test)
        inside = rows["y"].between(rows["low"], rows["high"]).mean() if "low" in rows else np.nan
        found.append([case.score(train, test, predicted), seconds, inside])
    return dict(zip(["value", "cpu_seconds", "coverage"], np.mean(found, axis=0), strict=True))


if __name__ == "__main__":
    for method in sys.argv[1:] or PEERS:
        library, forecast, cases = PEERS[method]
        for case in cases:
            row = {"panel": case.name, "library": f"{library} {version(library)}", "method": method}
            row |= {"metric": case.metric, **measure(case, forecast)}
            print(row, flush=True)
            rows = pd.concat([pd.read_csv(FILE), pd.DataFrame([row])]).round(4)
            rows.drop_duplicates(["panel", "method"], keep="last").to_csv(FILE, index=False)
