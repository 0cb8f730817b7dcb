"""The report: one HTML file that needs no network."""

import json
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from hiergraph.core.tasks import TASKS
from hiergraph.evaluation import plots
from hiergraph.evaluation.measurements import Measurements
from hiergraph.evaluation.scores import BASELINE, Estimate
from hiergraph.evaluation.verdict import Finding
from hiergraph.graph.code_map import TOP_LEVEL, shortened

_MOST_NODES = 5000
_MODELS = {"xgboost": "XGBoost", "network": "Neural network", "alone": "Encoding alone"}
_RANKINGS = {"gain": "loss removed", "auc": "AUC", "pr_auc": "PR-AUC"}
_METRICS = {**_RANKINGS, "rmse": "RMSE", "bias": "mean bias"}
_AGAINST = {1: "Better", 0: "No clear difference", -1: "Worse"}


def render(result: Measurements) -> str:
    environment = Environment(
        loader=PackageLoader("hiergraph.evaluation", ""), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template("report.html").render(
        result=result,
        problem=result.problem,
        verdict=result.verdict,
        loss=TASKS[result.problem.task].loss.replace("_", " ").replace("poisson", "Poisson"),
        methods=_methods(result),
        differences=_differences(result),
        codes=_codes(result),
        charts={
            name: [(label, json.loads(figure.to_json())) for label, figure in variants.items()]
            for name, variants in _charts(result).items()
        },
        tree=_nodes(result.tree),
        plotly=get_plotlyjs(),
    )


def _charts(result: Measurements) -> dict[str, dict[str, Any]]:
    """Each chart's variants, which the reader picks among; the first is shown."""
    measured = set(zip(result.metrics["model"], result.metrics["metric"], strict=True))
    explained = plots.explained_methods(result)
    calibrated = sorted(result.calibration["method"].unique(), key=result.verdict.method.__ne__)
    charts = {
        "comparison": {
            f"{_MODELS[model]}: {_METRICS[metric]}": plots.comparison(result, model, metric)
            for model in _MODELS
            for metric in _METRICS
            if (model, metric) in measured and (model == "alone" or metric in _RANKINGS)
        },
        "differences": {
            name: plots.differences(result, metric)
            for metric, name in _RANKINGS.items()
            if ("xgboost", metric) in measured
        },
        "calibration": {method: plots.calibration(result, method) for method in calibrated},
        "counts": {"": plots.gain_by_count(result)},
        "variances": {"": plots.level_variances(result)},
        "shap": {method: plots.shap_dependence(result, method) for method in explained},
        "shap-by-code": {
            method: plots.shap_dependence(result, method, by_code=True) for method in explained
        },
        "partial": {method: plots.partial_dependence(result, method) for method in explained},
    }
    if result.map:
        charts["map"] = {
            color: plots.code_map(result, color) for color in ["rate", *result.map.groupings]
        }
        if len(result.map.silhouettes):
            charts["silhouettes"] = {"each grouping": plots.silhouettes(result)}
        if TOP_LEVEL in result.map.scores:
            charts["silhouettes"]["each top-level group"] = plots.silhouettes(result, TOP_LEVEL)
    return charts


def _methods(result: Measurements) -> pd.DataFrame:
    rows = []
    for method in result.methods:
        row = {"Method": method.name, "What it is": method.description}
        model = method.models[0]
        for split in result.scores.sizes:
            gain = Estimate.of(result.scores.draws[method.name, model, split, "gain"])
            figures = "{:+.2f} ({:+.2f} to {:+.2f})".format(*gain)
            row[f"Gain on {split} codes, %"] = "" if method.name == BASELINE else figures
        rows.append(row)
    return pd.DataFrame(rows)


def _differences(result: Measurements) -> pd.DataFrame:
    rows: dict[str, dict[str, str]] = {}
    for row in result.differences.query("metric == 'gain'").itertuples():
        gap = Finding(row.split, Estimate(row.value, row.low, row.high))
        cells = rows.setdefault(row.method, {"Method": row.method})
        cells[gap.subject] = f"{_AGAINST[gap.gain.sign]}: {gap.figures}"
    return pd.DataFrame(rows.values())


def _codes(result: Measurements) -> pd.DataFrame:
    rows = [
        {"Code": name, "Beside": ", ".join(verdict.beside) or "none", "Verdict": verdict.headline}
        | {finding.subject: finding.figures for finding in verdict.findings.values()}
        for name, verdict in result.verdicts.items()
    ]
    return pd.DataFrame(rows).fillna("")


def _nodes(tree: pd.DataFrame) -> list[list[Any]]:
    """The largest nodes, each as its parent's position in this list and its cells."""
    # Parents come first in the tree and have at least their children's rows, so none is cut off.
    shown = tree.sort_values("rows", ascending=False, kind="stable").head(_MOST_NODES)
    parents = shown.index.get_indexer(shown["parent"])
    spread = np.ptp(shown["value"]) or 1
    decimals = int(np.clip(3 - np.ceil(np.log10(spread)), 0, 6))
    cells = shown[["label", "title", "rows", "raw", "weight", "value"]].itertuples(index=False)
    return [
        [
            *(int(parent), shortened(label, 100), shortened(title, 100), f"{rows:,.0f}"),
            *(f"{raw:.{decimals}f}", f"{weight:.0%}", f"{value:.{decimals}f}"),
        ]
        for parent, (label, title, rows, raw, weight, value) in zip(parents, cells, strict=True)
    ]
