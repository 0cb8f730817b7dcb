"""Score Forecaster's defaults beside the peers; write results/forecast.md.

    OMP_NUM_THREADS=1 python scripts/benchmarks/forecast_accuracy.py [PANEL ...]

Peers' rows come from results/forecast_peers.csv, which forecast_peers.py measures again.
"""

import sys
import time

import numpy as np
import pandas as pd
from forecast_cases import CASES, M5_ORIGINS, SHORT
from reporting import RESULTS, machine, markdown, replace_row

from hiergraph import Forecaster

SEEDS = [("gru", 0), ("gru", 1), ("gru", 2)]
RUNS = [(case, [*SEEDS, ("transformer", 0)]) for case in CASES]
RUNS += [(M5_ORIGINS, SEEDS[:1]), (SHORT[0], SEEDS), *((case, SEEDS[:1]) for case in SHORT[1:])]


def measure(case, model, seed):
    found = []
    for earlier in case.origins:
        train, test, static = case.load(earlier)
        started = time.process_time()
        forecaster = Forecaster(case.horizon, case.freq, model, random_state=seed)
        forecast = forecaster.fit(train, static).predict(quantiles=[0.1, 0.5, 0.9])
        seconds, rows = time.process_time() - started, forecast.merge(test)
        inside = rows["y"].between(rows["forecast_q10"], rows["forecast_q90"]).mean()
        score = case.score(train, test, forecast, case.point)
        found.append([score, seconds, inside, forecaster.weights_["network"]])
    names = ["value", "cpu_seconds", "coverage", "network"]
    means = dict(zip(names, np.mean(found, axis=0).round(4), strict=True))
    return means | {"by_origin": " ".join(f"{each[2]:.0%}" for each in found)}


def table(rows, cases):
    """A line per panel and method. Several seeds give their mean and range."""
    lines = []
    for case in cases:
        own = rows[rows["panel"] == case.name]
        nhits = own.loc[own["method"] == "NHITS", "cpu_seconds"].max()
        for method, runs in sorted(own.groupby("method"), key=lambda each: each[1]["value"].mean()):
            value, seconds = runs["value"], runs["cpu_seconds"].mean()
            spread = f" ({value.min():.4g} to {value.max():.4g})" * (len(runs) > 1)
            inside = runs["coverage"].dropna()
            line = {
                "Panel": f"{case.name}, {case.metric.upper()}",
                "Method": method,
                "Score": f"{value.mean():.4g}{spread}",
                "CPU seconds": f"{seconds:.1f}" + f" ({seconds / nhits:.2f})" * bool(nhits > 0),
                "In 80% interval": ", ".join(f"{share:.0%}" for share in inside),
                "Network's weight": f"{runs['network'].mean():.2f}".replace("nan", ""),
            }
            lines.append(line)
    return markdown(pd.DataFrame(lines))


if __name__ == "__main__":
    for case, runs in RUNS:
        for model, seed in runs if case.name in (sys.argv[1:] or [case.name]) else ():
            row = {"panel": case.name, "method": f"hiergraph {model}", "seed": seed}
            replace_row("forecast.csv", row | measure(case, model, seed), list(row))
    ours, peers = (pd.read_csv(RESULTS / f"forecast{name}.csv") for name in ("", "_peers"))
    rows = pd.concat([ours, peers.assign(method=peers["library"] + " " + peers["method"])])
    rows.loc[rows["method"].str.endswith("NHITS"), "method"] = "NHITS"
    (RESULTS / "forecast.md").write_text(f"""# Forecast accuracy

From `python scripts/benchmarks/forecast_accuracy.py`, on {machine()}, with one thread.
Lower is better. Where hiergraph ran with three seeds, their range is in brackets. After the seconds
of a fit and a forecast comes their ratio to NHITS's. `forecast.csv` has each origin's coverage.

{table(rows, [*CASES, M5_ORIGINS])}

## Short panels

Means over two to nine origins. Sums of daily panels have 100 series.

{table(rows, SHORT)}
""")
