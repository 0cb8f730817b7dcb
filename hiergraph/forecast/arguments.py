"""`Forecaster`'s arguments: what each may be, and their form in a saved file."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any

from pandas.api.types import is_list_like
from sklearn.utils import check_scalar

from hiergraph.core.frames import as_list
from hiergraph.core.storage import State
from hiergraph.forecast.dates import calendar_arguments
from hiergraph.forecast.embedding import SIZE_RULES
from hiergraph.forecast.layout import DATE_PARTS
from hiergraph.hierarchy import Hierarchy
from hiergraph.series.calendar import CalendarEncoder
from hiergraph.series.categories import HierarchyLike, as_hierarchy
from hiergraph.series.clock import Frequency
from hiergraph.series.errors import Argument, ArgumentError

# The arguments that are whole numbers from 1, and their limits.
_COUNTS: dict[str, int | None] = dict.fromkeys(["horizon", "input_size", "season_length"], 10_000)
_COUNTS |= dict.fromkeys(["hidden_size", "batch_size", "max_steps", "patience"])


@dataclass(frozen=True)
class Settings:
    """The keys of ``network=``, which `Forecaster` describes, and their defaults."""

    input_size: int | None = None
    hidden_size: int = 48
    embedding_size: str | int = "fastai"
    date_embeddings: Sequence[str] = "auto"
    dropout: float = 0.1
    teacher_forcing: float = 0.0
    learning_rate: float | Sequence[float] | str = 0.006
    batch_size: int = 128
    patience: int | None = 4


def _inside(value: Any, low: float, high: float) -> bool:
    """Unlike ``check_scalar``, this refuses NaN."""
    return isinstance(value, Real) and low < float(value) < high


def _is(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "model": (lambda v: _is(v, "gru", "transformer"), "'gru' or 'transformer'"),
    "codes": (
        lambda v: (
            isinstance(v, Mapping | None)
            and all(isinstance(h, HierarchyLike | None) for h in (v or {}).values())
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
        lambda v: _is(v, *SIZE_RULES) or (isinstance(v, Integral) and int(v) > 0),
        f"a whole number or one of {list(SIZE_RULES)}",
    ),
    "quantiles": (
        lambda v: all(_inside(level, 0, 1) for level in as_list(v)),
        "numbers between 0 and 1, such as [0.1, 0.9]",
    ),
    "hidden_size": (lambda v: not v % 4, "a multiple of 4"),
    "dropout": (lambda v: v == 0 or _inside(v, 0, 1), "a share from 0 to below 1"),
    "teacher_forcing": (lambda v: v in (0, 1) or _inside(v, 0, 1), "a share from 0 to 1"),
    "learning_rate": (
        lambda v: (
            _is(v, "find")
            or (len(as_list(v)) in (1, 2) and all(_inside(r, 0, 10) for r in as_list(v)))
        ),
        "a rate such as 0.005, a pair for the encoder and the decoder, or 'find'",
    ),
}


def check_arguments(arguments: State) -> Settings:
    """The network's settings, or an error for the first argument that can't be honoured."""
    given, defaults = arguments["network"] or {}, asdict(Settings())
    if not isinstance(given, Mapping) or given.keys() - defaults.keys():
        raise ValueError(f"network={given!r} is not valid. Give a dict of some of {[*defaults]}.")
    arguments = {**arguments, **defaults, **given}
    for name, most in _COUNTS.items():
        if arguments[name] is not None or name in ("horizon", "hidden_size", "batch_size"):
            check_scalar(arguments[name], name, Integral, min_val=1, max_val=most)
    for name in _RULES:
        check_argument(name, arguments[name])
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
    return Settings(**given)


def check_argument(name: str, value: Any) -> None:
    allows, wanted = _RULES[name]
    if not allows(value):
        raise ArgumentError(t"{Argument(name, value)} is not valid. Give {wanted}.")


def arguments_to_state(arguments: State, trained: Mapping[str, Hierarchy]) -> State:
    """Plain values. The device is left out: it belongs to a machine, not to a model.

    A pyramid is saved as the hierarchy that its column was ``trained`` with.
    """
    state = {name: _plain(value) for name, value in arguments.items() if name != "device"}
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


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return list(value) if is_list_like(value) else value
