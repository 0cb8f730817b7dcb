"""The report's charts, as Plotly figures."""

import html
import textwrap
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from hiergraph.evaluation.explain import Dependence
from hiergraph.evaluation.measurements import Measurements
from hiergraph.evaluation.scores import BASELINE
from hiergraph.graph.code_map import PALETTE, CodeMap, shortened

_COLOURS = {"seen": PALETTE[0], "rare": PALETTE[2], "unseen": PALETTE[1]}
_GAIN = "Loss removed, %"
_AXIS = {"automargin": True, "gridcolor": "#edf0f4", "zerolinecolor": "#8793a1"}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1d2733"},
        "colorway": PALETTE,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "legend": {
            "orientation": "h",
            "y": 1.01,
            "yanchor": "bottom",
            "itemsizing": "constant",
        },
        "hovermode": "closest",
        # On a phone, a chart that takes drags traps the scroll.
        "dragmode": False,
        "xaxis": {**_AXIS, "title": {"standoff": 10}},
        "yaxis": {**_AXIS, "title": {"standoff": 10}},
    }
}


def comparison(result: Measurements, model: str = "xgboost", metric: str = "gain") -> go.Figure:
    """Each method's score on seen, rare and unseen codes, with 95% intervals."""
    table = result.metrics.query("model == @model and metric == @metric")
    if table.empty:
        known = sorted(set(zip(result.metrics["model"], result.metrics["metric"], strict=True)))
        raise ValueError(f"There is no {metric!r} for {model!r}. Choose from {known}.")
    if metric == "gain":
        table = table[table["method"] != BASELINE]
    figure = _figure(
        _GAIN if metric == "gain" else metric, "", 100 + 44 * table["method"].nunique()
    )
    for split, rows in table.groupby("split", sort=False):
        figure.add_scatter(
            x=rows["value"],
            y=[_text(method, width=20) for method in rows["method"]],
            error_x=_bars(rows),
            name=split,
            mode="markers",
            orientation="h",
            marker={"color": _COLOURS[split], "size": 8},
            hovertemplate="%{y}: %{x:.3f}",
        )
    figure.update_yaxes(autorange="reversed", type="category", tickson="boundaries")
    return figure.update_layout(scattermode="group", scattergap=0.35)


def gain_by_count(result: Measurements) -> go.Figure:
    """Gain against the number of training rows that a code had; 0 is an unseen code."""
    table = result.gain_by_count
    figure = _figure("Training rows of the code", _GAIN, 420)
    for method in result.methods[1:]:
        if method.python:
            rows = table[table["method"] == method.name]
            figure.add_scatter(
                x=rows["training rows"],
                y=rows["value"],
                error_y=_bars(rows),
                customdata=rows["rows"],
                name=method.name,
                mode="markers",
                marker={"size": 8},
                hovertemplate="%{y:.2f}% on %{customdata:,} test rows",
            )
    figure.update_xaxes(type="category", tickson="boundaries")
    return figure.update_layout(scattermode="group", scattergap=0.35)


def level_variances(result: Measurements) -> go.Figure:
    """Each level's share of the variance between codes."""
    levels = result.variances
    figure = _figure("Share of variance", "", 80 + 36 * len(levels))
    figure.add_bar(
        x=levels["share"],
        y=[_text(name, width=20) for name in levels.index],
        customdata=levels["variance"],
        text=levels["share"].map("{:.0%}".format),
        textposition="outside",
        orientation="h",
        hovertemplate="%{y}: variance %{customdata:.3g}<extra></extra>",
    )
    figure.update_yaxes(autorange="reversed", type="category", ticklabelstandoff=6)
    return figure.update_xaxes(tickformat=".0%", range=[0, 1.15])


def code_map(result: Measurements, color: str = "rate") -> go.Figure:
    """The t-SNE map, coloured by ``"rate"``, ``"top level"`` or, say, ``"10 clusters"``."""
    chart = _map(result)
    points = chart.points.assign(size=chart.dot_sizes)
    points["hover"] = [
        f"<b>{_text(code)}</b> {_text(shortened(title, 70), 40)}<br>"
        f"{rows:,} rows, {_text(chart.measure)} {rate:.3g}"
        for code, title, rows, rate in points[["title", "rows", "rate"]].itertuples()
    ]
    figure = _figure("", "", 560).update_xaxes(visible=False).update_yaxes(visible=False)

    def add(rows: pd.DataFrame, name: str, **marker: Any) -> None:
        figure.add_scatter(
            x=rows["x"],
            y=rows["y"],
            name=_text(shortened(name, 28)),
            hovertext=rows["hover"],
            hoverinfo="text",
            mode="markers",
            marker={"size": rows["size"], "line": {"width": 0}, "opacity": 0.85, **marker},
        )

    if color == "rate":
        low, high = chart.rate_range
        bar = {
            "orientation": "h",
            "thickness": 10,
            "title": {"text": _text(chart.measure), "side": "top"},
            "outlinewidth": 0,
        }
        add(
            points,
            "",
            color=points["rate"],
            colorscale="Viridis",
            cmin=low,
            cmax=high,
            colorbar=bar,
        )
    else:
        for name, colour, members in chart.groups(color):
            add(points[members], name, color=colour)
    return figure.update_layout(legend={"y": 0, "yanchor": "top"})


def silhouettes(result: Measurements, by: str = "grouping") -> go.Figure:
    """The silhouette of each ``"grouping"`` of the map, or of each group of the ``"top level"``."""
    chart = _map(result)
    values = chart.silhouettes if by == "grouping" else chart.top_level_silhouettes
    figure = _figure("Silhouette", "", 80 + 24 * len(values))
    figure.add_bar(
        x=values,
        y=[_text(shortened(name, 25)) for name in values.index],
        orientation="h",
        hovertemplate="%{y}: %{x:.2f}<extra></extra>",
    )
    return figure.update_yaxes(autorange="reversed", type="category", ticklabelstandoff=6)


def shap_dependence(result: Measurements, method: str = "", *, by_code: bool = False) -> go.Figure:
    """SHAP value against encoded value, for each test row or as the means of each code."""
    explained = _dependence(result, method)
    table = explained.by_code if by_code else explained.shap
    names = (
        ("Mean encoded value", "Mean SHAP value") if by_code else ("Encoded value", "SHAP value")
    )
    figure = _figure(*names, 340)
    for split, rows in table.groupby("split"):
        size = (3 + 1.5 * np.sqrt(rows["rows"])).clip(upper=20) if by_code else 5
        figure.add_scatter(
            x=rows["value"],
            y=rows["shap"],
            hovertext=[_text(code) for code in rows["code"]],
            name=f"{split} codes",
            mode="markers",
            marker={"color": _COLOURS[split], "size": size, "opacity": 0.55, "line": {"width": 0}},
            hovertemplate="<b>%{hovertext}</b><br>%{x:.3g}, %{y:.3g}<extra></extra>",
        )
    return figure


def partial_dependence(result: Measurements, method: str = "") -> go.Figure:
    """The mean prediction when all rows are given one encoded value."""
    curve = _dependence(result, method).partial
    return _figure("Encoded value", "Mean prediction", 340).add_scatter(
        x=curve["value"],
        y=curve["prediction"],
        mode="lines+markers",
        hovertemplate="%{x:.3g}, %{y:.3g}<extra></extra>",
    )


def _dependence(result: Measurements, method: str) -> Dependence:
    method = method or result.verdict.judged
    if method not in result.dependence:
        raise ValueError(f"{method!r} has no encoded value. Choose from {list(result.dependence)}.")
    return result.dependence[method]


def _map(result: Measurements) -> CodeMap:
    if result.map is None:
        raise ValueError("The map is learned from the predictors, and this evaluation has none.")
    return result.map


def _figure(x: str, y: str, height: int) -> go.Figure:
    layout = {"template": _TEMPLATE, "xaxis_title": x, "yaxis_title": y, "height": height}
    return go.Figure(layout=layout)


def _bars(rows: pd.DataFrame) -> dict[str, Any]:
    above, below = rows["high"] - rows["value"], rows["value"] - rows["low"]
    return {"array": above, "arrayminus": below, "width": 0, "thickness": 1.5}


def _text(text: str, width: int | None = None) -> str:
    """Text that Plotly shows as it is, though it reads tags and ``$`` formulas."""
    lines = textwrap.wrap(text, width) if width else [text]
    return "<br>".join(html.escape(line, quote=False).replace("$", "&#36;") for line in lines)
