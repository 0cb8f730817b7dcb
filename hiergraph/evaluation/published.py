"""Set an evaluation beside a published study's figures and findings."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from hiergraph.evaluation.scores import Estimate, Scores

_OUTCOMES = {1: "repeats", 0: "within noise", -1: "does not repeat"}
_SPLITS = ("seen", "unseen")


def beside_published(
    scores: Scores, silhouettes: pd.Series, published: Mapping[str, Any]
) -> dict[str, pd.DataFrame]:
    """Titled tables of text, from the ``[published]`` part of a config.

    ``pr_auc.<model>.<method>`` holds the figures on seen and unseen codes. Each of ``findings``
    claims that one method has a higher PR-AUC than another; it repeats if the 95% interval of our
    paired difference lies above zero, and does not if the interval lies below.
    """
    figures = {
        (method, model, split): value
        for model, methods in published["pr_auc"].items()
        for method, pair in methods.items()
        for split, value in zip(_SPLITS, pair, strict=True)
    }
    ours = {key[:3]: Estimate.of(d) for key, d in scores.draws.items() if key[3] == "pr_auc"}

    findings = []
    for claim in published["findings"]:
        model, split = claim.get("model", "xgboost"), claim["split"]
        higher, lower = ((claim[side], model, split) for side in ("higher", "lower"))
        if higher in ours and lower in ours:
            gap = scores.difference(higher[0], lower[0], split, model=model, metric="pr_auc")
            findings.append(
                {
                    "Finding": claim["says"],
                    "Published gap": f"{figures[higher] - figures[lower]:+.3f}",
                    "Gap here": "{:+.3f} ({:+.3f} to {:+.3f})".format(*gap),
                    "Outcome": _OUTCOMES[gap.sign],
                }
            )

    rows: dict[tuple[str, str], dict[str, str]] = {}
    for (method, model, split), estimate in ours.items():
        if split in _SPLITS and (model != "alone" or (method, model, split) in figures):
            row = rows.setdefault((model, method), {"Model": model, "Method": method})
            figure = figures.get((method, model, split))
            row[f"Published, {split}"] = "" if figure is None else f"{figure:.3f}"
            row[f"Here, {split}"] = "{:.3f} ({:.3f} to {:.3f})".format(*estimate)
    by_model = sorted(rows, key=lambda key: key[0], reverse=True)

    theirs = {name: f"{value:.2f}" for name, value in published.get("silhouettes", {}).items()}
    grouped = [
        {"Grouping": name, "Published": theirs.get(name, ""), "Here": f"{value:.2f}"}
        for name, value in silhouettes.items()
    ]
    return {
        "Findings": pd.DataFrame(findings),
        "PR-AUC": pd.DataFrame([rows[key] for key in by_model]),
        "Silhouettes of the code vectors": pd.DataFrame(grouped),
    }


def markdown(tables: Mapping[str, pd.DataFrame]) -> str:
    """Each table under its title."""
    lines = []
    for title, table in tables.items():
        cells = [table.columns, ["---"] * table.shape[1], *table.astype(str).to_numpy()]
        lines += [f"## {title}", "", *(f"| {' | '.join(row)} |" for row in cells), ""]
    return "\n".join(lines)
