"""The settings of ``evaluate`` and ``build``: a TOML file, and the options that override it."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

type Settings = dict[str, Any]

_TYPES: dict[str, type] = {
    **dict.fromkeys(["loader", "target", "code", "task", "titles", "decimal", "encoding"], str),
    **dict.fromkeys(["predictors", "exclude", "sizes"], list),
    **{"study": bool, "splits": int, "seed": int, "published": dict},
}
_ITEM_TYPES = {"predictors": str, "exclude": str, "sizes": int}
_IN_WORDS = {
    str: "text in quotes",
    int: "a whole number",
    bool: "true or false",
    list: "a list in brackets",
    dict: "a table",
}


def read_settings(config: Path | None, required: Sequence[str], **options: Any) -> Settings:
    """The settings in ``config``, overridden by the ``options`` that are not None."""
    settings = _read_config(config) if config else {}
    settings |= {key: value for key, value in options.items() if value is not None}
    if missing := [f"--{key}" for key in required if key not in settings]:
        raise ValueError(
            f"Give {' and '.join(missing)}, as in --target default --code NAICS:naics, or --config."
        )
    return settings


def _read_config(path: Path) -> Settings:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"The config {str(path)!r} is not valid TOML: {error}.") from error
    for key, value in settings.items():
        if key not in _TYPES:
            raise ValueError(f"The config has an unknown key {key!r}. Use one of {sorted(_TYPES)}.")
        _check_type(key, value, _TYPES[key])
        for item in value if key in _ITEM_TYPES else ():
            _check_type(f"each of {key}", item, _ITEM_TYPES[key])
    if settings.get("loader", "sba") != "sba":
        raise ValueError(f"The only loader is 'sba', not {settings['loader']!r}. Remove that line.")
    if "titles" in settings:
        settings["titles"] = path.parent / settings["titles"]
    return settings


def _check_type(subject: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"In the config, {subject} must be {_IN_WORDS[kind]}, not {value!r}.")
