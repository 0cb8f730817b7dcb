"""The settings of ``evaluate`` and ``build``, from config and options, and their table."""

import tomllib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pandas as pd

from hiergraph.cli import options
lazy from hiergraph.datasets import TableFile, load_sba, read_titles
lazy from hiergraph.io.code_spec import CodeSpec

_KEYS: dict[str, type] = {
    **dict.fromkeys(["loader", "target", "code", "task", "titles", "decimal", "encoding"], str),
    **dict.fromkeys(["predictors", "exclude", "sizes"], list),
    **{"study": bool, "splits": int, "seed": int, "published": dict},
}


@dataclass
class Loaded:
    table: pd.DataFrame
    code: CodeSpec
    titles: pd.Series | None
    notes: list[str]


def read_settings(config: Path | None, required: Sequence[str], **given: Any) -> dict[str, Any]:
    """The config's settings, overridden by the options that were ``given``."""
    given["sizes"] = options.split_sizes(given["sizes"])
    given["predictors"] = options.split_predictors(given["predictors"])
    given["exclude"] = options.split_names(given["exclude"])
    settings = _read_config(config) if config else {}
    settings |= {key: value for key, value in given.items() if value is not None}
    if missing := [f"--{key}" for key in required if key not in settings]:
        raise ValueError(
            f"Give {' and '.join(missing)}, as in --target default --code NAICS:naics, or --config."
        )
    return settings


def load_table(path: Path, settings: dict[str, Any]) -> Loaded:
    """The table. The reader's warnings are among its notes, so that they reach the report."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        loaded = _load(path, settings)
    loaded.notes[:0] = dict.fromkeys(str(warning.message) for warning in caught)
    return loaded


def _load(path: Path, settings: dict[str, Any]) -> Loaded:
    having = options.code_names([settings["code"]])
    if "target" in settings and "loader" not in settings:
        having.append(settings["target"])
    reading = {key: settings[key] for key in ("decimal", "encoding") if key in settings}
    file = TableFile(path, having=having, **reading)
    titles = read_titles(settings["titles"]) if "titles" in settings else None
    if "loader" in settings:
        table, dropped = load_sba(file)
        notes = [f"Dropped {count:,} row(s): {reason}." for reason, count in dropped.items()]
        return Loaded(table, options.parse_code(settings["code"], table.columns), titles, notes)
    code = options.parse_code(settings["code"], file.columns)
    needed = code.columns + ([file.column(settings["target"])] if "target" in settings else [])
    needed += settings.get("predictors", file.columns) + settings.get("exclude", [])
    return Loaded(file.read(code.columns, needed), code, titles, [])


def _read_config(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"The config {str(path)!r} is not valid TOML: {error}.") from error
    for key, value in settings.items():
        if key not in _KEYS:
            raise ValueError(f"The config has an unknown key {key!r}. Choose from {sorted(_KEYS)}.")
        if not isinstance(value, _KEYS[key]):
            raise ValueError(f"In the config, {key} must be a {_KEYS[key].__name__}: {value!r}.")
    for key, kind in [("predictors", str), ("exclude", str), ("sizes", int)]:
        if not all(isinstance(item, kind) for item in settings.get(key, [])):
            raise ValueError(f"In the config, {key} must hold {kind.__name__}: {settings[key]!r}.")
    if settings.get("loader", "sba") != "sba":
        raise ValueError(f"The only loader is 'sba', not {settings['loader']!r}. Remove that line.")
    if "titles" in settings:
        settings["titles"] = path.parent / settings["titles"]
    return settings
