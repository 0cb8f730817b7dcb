"""Bring the saved states of earlier formats up to date."""

from typing import Any

import numpy as np

from hiergraph.core.storage import State


def upgraded(kind: str, state: State, version: int) -> State:
    """``state``, saved in the format ``version``, as the current format has it."""
    if kind == "BlendEncoder" and version == 1:
        for code in state["codes"]:
            _from_format_1(code["encoding"], state["target"]["task"])
        state |= {"weight_unit": 1.0, "netting": None, "sets": {}, "clock": None}
    return state


def _from_format_1(encoding: dict[str, Any], task: str) -> None:
    """Format 1 has one sum of squares for all nodes, so its Bayes rule is not robust."""
    settings, saved = encoding.pop("recipe"), encoding.pop("ledger")
    settings["rule"]["robust"] = False
    sums, origin = saved["sums"], 0.0
    if task in ("regression", "count"):
        count, total = sums["count"], sums.get("residual", sums["total"])
        weight = sums.get("expected", sums.get("exposure", count))
        origin = total.sum() / weight.sum()
        between = (total - origin * weight) ** 2 / weight.clip(1e-300)
        sums["square"] = between + (saved["spread"] - between.sum()) * count / count.sum()
    encoding["history"] = None
    encoding["settings"] = settings | {"centre": None}
    encoding["sums"] = {**saved, "origin": origin, "extent": np.array([-np.inf, np.inf])}
