"""Score Forecaster's defaults on the three panels; write results/forecast.csv.

    OMP_NUM_THREADS=1 python scripts/benchmarks/forecast_accuracy.py

Peers' rows are copied from results/forecast_peers.csv and marked as cached; forecast_peers.py
measures them again. The defaults were chosen on the two horizons before the test one.
"""

import time

import pandas as pd
from forecast_cases import CASES
from reporting import RESULTS, write

from hiergraph import Forecaster

RUNS = [("gru", 0), ("gru", 1), ("gru", 2), ("transformer", 0)]


def run():
    peers = pd.read_csv(RESULTS / "forecast_peers.csv").assign(cached=True)
    for case in CASES:
        train, test, static = case.load()
        rows = peers[peers["panel"] == case.name].to_dict("records")
        nhits = next(row["cpu_seconds"] for row in rows if row["method"] == "NHITS")
        for model, seed in RUNS:
            started = time.process_time()
            forecaster = Forecaster(case.horizon, case.freq, model, random_state=seed)
            forecast = forecaster.fit(train, static).predict()
            seconds = round(time.process_time() - started, 1)
            ours = {"library": "hiergraph", "method": model, "seed": str(seed), "cached": False}
            measured = {"value": case.score(train, test, forecast), "cpu_seconds": seconds}
            rows.append({**rows[0], **ours, **measured})
        yield from ({**row, "time_vs_nhits": round(row["cpu_seconds"] / nhits, 2)} for row in rows)


if __name__ == "__main__":
    write(run(), "forecast.csv")
