"""Bring the saved states of earlier forecasters up to date."""

from dataclasses import asdict

import numpy as np

from hiergraph.core.storage import State
from hiergraph.forecast.arguments import Settings

VERSION = 3
_HISTORY = "reader.history.weight"


def upgraded(state: State) -> State:
    """``state`` as the current version has it."""
    if state["version"] == 2:
        _from_version_2(state)
    elif state["version"] != VERSION:
        raise ValueError(
            f"This Forecaster was saved as version {state['version']}, and this release reads "
            f"versions 2 to {VERSION}. Upgrade hiergraph, or fit the forecaster again."
        )
    return state


def _from_version_2(state: State) -> None:
    """Its network forecasts alone, from values as they are, with only the quantiles asked for."""
    arguments, model = state["arguments"], state["model"]
    arguments["network"] = {name: arguments.pop(name) for name in asdict(Settings())}
    state["history"]["static"] = {}
    model["calibration"] = model["dates"]["holidays_"] = None
    model["layout"] |= {"spikes": 0, "date_stride": 1}
    # A patch had each step's calendar after that step's other inputs.
    steps = model["weights"][_HISTORY].reshape(model["width"], model["layout"]["patch"], -1)
    n_dates = len(model["features"]["dates"]["numbers"]) + sum(model["sizes"]["dates"])
    parts = np.split(steps, [steps.shape[2] - n_dates], axis=2)
    model["weights"][_HISTORY] = np.hstack([part.reshape(len(part), -1) for part in parts])
