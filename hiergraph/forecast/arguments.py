"""`Forecaster`'s arguments: what each may be, and their form in a saved file."""

import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

from pandas.api.types import is_list_like

from hiergraph.core.frames import as_list
from hiergraph.core.storage import State
from hiergraph.forecast.dates import calendar_arguments
from hiergraph.forecast.embedding import SIZE_RULES
from hiergraph.forecast.layout import DATE_PARTS
from hiergraph.hierarchy import Hierarchy
from hiergraph.series.calendar import CalendarEncoder
from hiergraph.series.categories import TreeSource, as_hierarchy
from hiergraph.series.clock import Frequency

MAX_STEPS_AHEAD = 10_000


def _count(value: Any, most: float = float("inf")) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and 1 <= int(value) <= most


def _inside(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high


def _is(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


_SPAN = f"a whole number of steps from 1 to {MAX_STEPS_AHEAD:,}"
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "horizon": (lambda v: _count(v, MAX_STEPS_AHEAD), _SPAN),
    "input_size": (lambda v: v is None or _count(v, MAX_STEPS_AHEAD), _SPAN),
    "season_length": (lambda v: v is None or _count(v, MAX_STEPS_AHEAD), _SPAN),
    "model": (lambda v: _is(v, "gru", "transformer"), "'gru' or 'transformer'"),
    "codes": (
        lambda v: (
            isinstance(v, Mapping | None)
            and all(isinstance(h, TreeSource | None) for h in (v or {}).values())
        ),
        "a mapping from columns to a Hierarchy, a KMeansPyramid, or None for a flat code",
    ),
    "calendar": (
        lambda v: _is(v, "auto") or isinstance(v, CalendarEncoder | None),
        "'auto', None or a CalendarEncoder",
    ),
    "date_embeddings": (
        lambda v: _is(v, "auto") or all(_is(part, *DATE_PARTS) for part in as_list(v)),
        f"'auto' or some of {list(DATE_PARTS)}",
    ),
    "embedding_size": (
        lambda v: _is(v, *SIZE_RULES) or _count(v),
        f"a whole number or one of {list(SIZE_RULES)}",
    ),
    "quantiles": (
        lambda v: all(_inside(level, 0, 1) for level in as_list(v)),
        "numbers between 0 and 1, such as [0.1, 0.9]",
    ),
    "hidden_size": (lambda v: _count(v) and not v % 4, "a multiple of 4"),
    "dropout": (lambda v: v == 0 or _inside(v, 0, 1), "a share from 0 to below 1"),
    "teacher_forcing": (lambda v: v in (0, 1) or _inside(v, 0, 1), "a share from 0 to 1"),
    "learning_rate": (
        lambda v: (
            _is(v, "find")
            or (len(as_list(v)) in (1, 2) and all(_inside(r, 0, 10) for r in as_list(v)))
        ),
        "a rate such as 0.005, a pair for the encoder and the decoder, or 'find'",
    ),
    "max_steps": (lambda v: v is None or _count(v), "a whole number from 1"),
    "batch_size": (_count, "a whole number from 1"),
    "patience": (lambda v: v is None or _count(v), "a whole number from 1, or None"),
}


def check_arguments(arguments: State) -> None:
    """Raise an error for the first argument that can't be honoured."""
    for name, (allows, wanted) in _RULES.items():
        if not allows(arguments[name]):
            raise ValueError(f"{name}={arguments[name]!r} is not valid. Give {wanted}.")
    if arguments["teacher_forcing"] and arguments["model"] != "gru":
        raise ValueError("Only model='gru' feeds on its own forecasts. Drop teacher_forcing.")
    if arguments["target_col"] in as_list(arguments["future_columns"]):
        raise ValueError(
            f"future_columns holds the target {arguments['target_col']!r}, which would leak it. "
            "List only columns that are known in advance."
        )
    for name in (arguments["id_col"], arguments["time_col"]):
        if re.fullmatch(r"forecast(_q[\d.]+)?", str(name)):
            raise ValueError(f"The output would have {name!r} twice. Rename that column.")
    if both := set(as_list(arguments["past_columns"])) & set(as_list(arguments["future_columns"])):
        raise ValueError(
            f"{sorted(both)} are in past_columns and future_columns. Keep them in future_columns, "
            "whose past is read too."
        )


def arguments_to_state(arguments: State, trained: Mapping[str, Hierarchy]) -> State:
    """Plain values. The device is left out: it belongs to a machine, not to a model.

    A pyramid is saved as the hierarchy that its column was ``trained`` with.
    """
    state: State = {
        name: list(value) if is_list_like(value) and not isinstance(value, Mapping) else value
        for name, value in arguments.items()
        if name != "device"
    }
    state["freq"] = state["freq"] and str(Frequency.parse(state["freq"]))
    if state["codes"]:
        state["codes"] = {
            name: source and (trained.get(name) or as_hierarchy(source)).to_state()
            for name, source in state["codes"].items()
        }
    if isinstance(state["calendar"], CalendarEncoder):
        state["calendar"] = calendar_arguments(state["calendar"])
    if not isinstance(state["random_state"], Integral):
        state["random_state"] = None
    return state


def arguments_from_state(state: State) -> State:
    arguments = dict(state)
    if state["codes"]:
        arguments["codes"] = {k: h and Hierarchy.from_state(h) for k, h in state["codes"].items()}
    if isinstance(state["calendar"], dict):
        arguments["calendar"] = CalendarEncoder(**state["calendar"])
    return arguments
