"""Score NeuralForecast and mlforecast on the three panels; write results/forecast_peers.csv.

    OMP_NUM_THREADS=1 PYTHONPATH=. .venv-peers/bin/python scripts/benchmarks/forecast_peers.py

docs/forecasting.md makes that environment. The run takes about a quarter of an hour, so
forecast_accuracy.py reads this file and does not repeat the work.
Each peer is trained on the loss nearest to the panel's metric, and is otherwise untuned.
"""

import time
from functools import partial
from importlib.metadata import version

from forecast_cases import CASES
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MAE, MSE
from neuralforecast.models import GRU, NHITS
from reporting import write
from xgboost import XGBRegressor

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


PEERS = [
    ("mlforecast", "XGBoost", trees),
    ("neuralforecast", "NHITS", partial(neural, NHITS)),
    ("neuralforecast", "GRU", partial(neural, GRU, encoder_n_layers=2, encoder_hidden_size=64)),
]


def run():
    for library, method, forecast in PEERS:
        for case in CASES:
            train, test, static = case.load()
            started = time.process_time()
            predicted = forecast(case, train, static)
            seconds = time.process_time() - started
            row = {
                "panel": case.name,
                "library": f"{library} {version(library)}",
                "method": method,
                "metric": case.metric,
                "value": case.score(train, test, predicted),
                "cpu_seconds": round(seconds, 1),
            }
            print(row, flush=True)
            yield row


if __name__ == "__main__":
    write(run(), "forecast_peers.csv")
