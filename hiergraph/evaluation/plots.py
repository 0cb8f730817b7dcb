"""The report's charts, as Plotly figures."""

import html
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from hiergraph.evaluation.explain import Dependence
from hiergraph.evaluation.measurements import Measurements
from hiergraph.evaluation.scores import BASELINE
from hiergraph.evaluation.verdict import TREE
from hiergraph.graph.code_map import PALETTE, CodeMap, shortened

_COLOURS = {"all": PALETTE[9], "seen": PALETTE[0], "rare": PALETTE[2], "unseen": PALETTE[1]}
_GAIN = "Loss removed, %"
# A mark is off the axis if it lies this many typical spreads from the median.
_FAR = 4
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
    """Plot each method's score on seen, rare and unseen codes, with 95% intervals.

    Parameters
    ----------
    model : str, default="xgboost"
        A ``model`` of ``metrics``, such as "alone".
    metric : str, default="gain"
        A ``metric`` of ``metrics``.

    Returns
    -------
    plotly.graph_objects.Figure
        The chart.
    """
    table = result.metrics.query("model == @model and metric == @metric")
    if table.empty:
        known = sorted(set(zip(result.metrics["model"], result.metrics["metric"], strict=True)))
        raise ValueError(f"There is no {metric!r} for {model!r}. Choose from {known}.")
    if metric == "gain":
        table = table[table["method"] != BASELINE]
    return _by_method(table, _GAIN if metric == "gain" else metric, metric)


def differences(result: Measurements, metric: str = "gain") -> go.Figure:
    """Plot each method's score less the advised one's, with paired 95% intervals.

    Parameters
    ----------
    metric : {"gain", "auc", "pr_auc"}, default="gain"
        The score.

    Returns
    -------
    plotly.graph_objects.Figure
        The chart.
    """
    table = result.differences.query("metric == @metric")
    if table.empty:
        known = sorted(set(result.differences["metric"]))
        raise ValueError(f"There is no difference in {metric!r}. Choose from {known}.")
    title = "Difference, points" if metric == "gain" else f"Difference in {metric}"
    return _by_method(table, title, metric).update_xaxes(rangemode="tozero")


def calibration(result: Measurements, method: str = "") -> go.Figure:
    """Plot the actual mean against the predicted one, in each tenth of the predictions.

    Parameters
    ----------
    method : str, default=""
        The method; by default the advised one.

    Returns
    -------
    plotly.graph_objects.Figure
        The chart.
    """
    method = method or result.verdict.method
    table = result.calibration.query("method == @method")
    if table.empty:
        known = result.calibration["method"].unique().tolist()
        raise ValueError(f"{method!r} has no calibration. Choose from {known}.")
    measure = _text(shortened(result.problem.measure, 30))
    figure = _figure(f"Predicted {measure}", f"Actual {measure}", 400)
    for split, rows in table.groupby("split"):
        figure.add_scatter(
            x=rows["predicted"],
            y=rows["value"],
            error_y=_bars(rows),
            customdata=rows["rows"],
            name=f"{split} codes",
            mode="markers",
            marker={"color": _COLOURS[split], "size": 8},
            hovertemplate="%{y:.3g} against %{x:.3g}, in %{customdata:,} test rows",
        )
    ends = [table["predicted"].min(), table["predicted"].max()]
    line = {"color": _AXIS["zerolinecolor"], "dash": "dot", "width": 1}
    return figure.add_scatter(x=ends, y=ends, name="exact", mode="lines", line=line)


def gain_by_count(result: Measurements) -> go.Figure:
    """Gain against the number of training rows that a code had; 0 is an unseen code."""
    names = [method.name for method in result.methods[1:] if method.recipe]
    table = result.gain_by_count[result.gain_by_count["method"].isin(names)]
    figure = _figure("Training rows of the code", _GAIN, 420)
    _add_estimates(
        figure, table, "training rows", "method", dict(zip(names, PALETTE, strict=False))
    )
    return figure.update_xaxes(type="category", tickson="boundaries")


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
    """Plot the t-SNE map of the codes.

    Parameters
    ----------
    color : str, default="rate"
        "rate", "top level", or a grouping such as "10 clusters".

    Returns
    -------
    plotly.graph_objects.Figure
        The chart.
    """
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
    return figure.update_layout(legend={"y": 0, "yanchor": "top"}, dragmode="zoom")


def silhouettes(result: Measurements, by: str = "grouping") -> go.Figure:
    """Plot how well groups of codes stand apart.

    Parameters
    ----------
    by : {"grouping", "top level"}, default="grouping"
        A silhouette for each grouping of the map, or for each group of the top level.

    Returns
    -------
    plotly.graph_objects.Figure
        The chart.
    """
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
    """Plot SHAP value against encoded value.

    Parameters
    ----------
    method : str, default=""
        A method with an encoded value; by default the one nearest to the verdict.
    by_code : bool, default=False
        Show the means of each code, and not each test row.

    Returns
    -------
    plotly.graph_objects.Figure
        The chart.
    """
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
    return figure.update_layout(dragmode="zoom")


def partial_dependence(result: Measurements, method: str = "") -> go.Figure:
    """Plot the mean prediction when all rows are given one encoded value.

    Parameters
    ----------
    method : str, default=""
        A method with an encoded value; by default the one nearest to the verdict.

    Returns
    -------
    plotly.graph_objects.Figure
        The chart.
    """
    curve = _dependence(result, method).partial
    return _figure("Encoded value", "Mean prediction", 340).add_scatter(
        x=curve["value"],
        y=curve["prediction"],
        mode="lines+markers",
        hovertemplate="%{x:.3g}, %{y:.3g}<extra></extra>",
    )


def explained_methods(result: Measurements) -> list[str]:
    """The methods that have an encoded value, the one nearest to the verdict first."""
    return sorted(result.dependence, key=lambda name: (name != result.verdict.judged, name != TREE))


def _by_method(table: pd.DataFrame, title: str, metric: str) -> go.Figure:
    figure = _figure(title, "", 100 + 48 * table["method"].nunique())
    table = table.assign(method=[_text(method, width=20) for method in table["method"]])
    _add_estimates(figure, table, "method", "split", _COLOURS, across=True, metric=metric)
    return figure.update_yaxes(autorange="reversed", type="category", tickson="boundaries")


def _add_estimates(
    figure: go.Figure,
    table: pd.DataFrame,
    category: str,
    series: str,
    colours: Mapping[str, str],
    *,
    across: bool = False,
    metric: str = "gain",
) -> None:
    """Dots with bars, on an axis that suits most. One that is off it is an arrow with its value."""
    if table.empty:
        return
    axis, other = "xy" if across else "yx"
    low, high = _readable_range(table, metric)
    for name, rows in table.groupby(series, sort=False):
        shared = {"offsetgroup": name, "legendgroup": name, "orientation": "h" if across else "v"}
        figure.add_scatter(
            **{axis: rows["value"], other: rows[category], f"error_{axis}": _bars(rows)},
            **shared,
            name=name,
            mode="markers",
            marker={"color": colours[name], "size": 8},
            hovertemplate=f"%{{{other}}}: %{{{axis}:.3f}}",
        )
        if len(off := rows[~rows["value"].between(low, high)]):
            below = (off["value"] < low).to_numpy()
            outward = ("left", "right") if across else ("down", "up")
            inward = ("middle right", "middle left") if across else ("top center", "bottom center")
            figure.add_scatter(
                **{axis: off["value"].clip(low, high), other: off[category]},
                **shared,
                text=off["value"].map("{:.3g}".format),
                textposition=np.where(below, *inward).tolist(),
                textfont={"color": colours[name], "size": 10},
                mode="markers+text",
                marker={
                    "color": colours[name],
                    "size": 9,
                    "symbol": [f"triangle-{way}" for way in np.where(below, *outward)],
                },
                showlegend=False,
                hoverinfo="text",
            )
    if low > table["low"].min() or high < table["high"].max():
        margin = 0.04 * (high - low)
        figure.update_layout({f"{axis}axis": {"range": [low - margin, high + margin]}})
    figure.update_layout(scattermode="group", scattergap=0.3)


def _readable_range(table: pd.DataFrame, metric: str) -> tuple[float, float]:
    """The span of the intervals, short of those that are far worse than the rest."""
    values = table["value"]
    best = {"rmse": values.min(), "bias": 0}.get(metric, values.max())
    centre = values.median()
    spread = max((table["high"] - table["low"]).median(), abs(best - centre))
    if not spread:
        return table[["low", "value"]].min(axis=None), table[["high", "value"]].max(axis=None)
    low, high = centre - _FAR * spread, centre + _FAR * spread
    shown = table.loc[values.between(low, high), ["low", "value", "high"]].clip(low, high)
    ends = [shown.min(axis=None), shown.max(axis=None), *([0] if metric == "gain" else [])]
    return min(ends), max(ends)


def _dependence(result: Measurements, method: str) -> Dependence:
    method = method or explained_methods(result)[0]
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
