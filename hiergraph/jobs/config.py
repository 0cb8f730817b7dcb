"""The settings of ``evaluate`` and ``build``: a TOML file, and the options that override it."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

type Settings = dict[str, Any]

_TYPES: dict[str, type] = {
    **dict.fromkeys(["loader", "target", "task", "titles", "decimal", "encoding"], str),
    **dict.fromkeys(["positive", "weight", "exposure", "time"], str),
    **dict.fromkeys(["code", "predictors", "exclude", "sizes"], list),
    **{"study": bool, "splits": int, "seed": int, "published": dict},
}
_ITEM_TYPES = {"code": str, "predictors": str, "exclude": str, "sizes": int}
_IN_WORDS = {
    str: "text in quotes",
    int: "a whole number",
    bool: "true or false",
    list: "a list in brackets",
    dict: "a table",
}


def read_settings(config: Path | None, required: Sequence[str], **options: Any) -> Settings:
    """The settings in ``config``, overridden by the ``options`` that are not None.

    ``code`` is always a list.
    """
    settings = _read_config(config) if config else {}
    settings |= {key: value for key, value in options.items() if value is not None}
    if missing := [f"--{key}" for key in required if settings.get(key, []) == []]:
        raise ValueError(
            f"Give {' and '.join(missing)}, as in --target default --code NAICS:naics, or --config."
        )
    return _listed(settings)


def _listed(settings: Settings) -> Settings:
    code = settings.get("code")
    return settings | {"code": [code]} if isinstance(code, str) else settings


def _read_config(path: Path) -> Settings:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"The config {str(path)!r} is not valid TOML: {error}.") from error
    settings = _listed(settings)
    if isinstance(settings.get("positive"), int | float):
        settings["positive"] = str(settings["positive"])
    for key, value in settings.items():
        if key not in _TYPES:
            raise ValueError(f"The config has an unknown key {key!r}. Use one of {sorted(_TYPES)}.")
        _check_type(key, value, _TYPES[key])
        for item in value if key in _ITEM_TYPES else ():
            _check_type(f"each of {key}", item, _ITEM_TYPES[key])
    if settings.get("loader", "sba") != "sba":
        raise ValueError(f"The only loader is 'sba', not {settings['loader']!r}. Remove that line.")
    if "published" in settings:
        _check_published(settings["published"])
    if "titles" in settings:
        settings["titles"] = path.parent / settings["titles"]
    return settings


def _check_published(published: Settings) -> None:
    _check_keys("published", published, source=str, rows=int, pr_auc=dict, findings=list)
    for model, methods in published["pr_auc"].items():
        _check_type(f"published.pr_auc.{model}", methods, dict)
        for method, pair in methods.items():
            if not (isinstance(pair, list) and len(pair) == 2 and all(map(_is_number, pair))):
                raise ValueError(
                    f"In the config, {method!r} in published.pr_auc.{model} must be two numbers, "
                    f"as in [0.38, 0.36] for seen and unseen codes, not {pair!r}."
                )
    _check_type("published.silhouettes", silhouettes := published.get("silhouettes", {}), dict)
    if not all(map(_is_number, silhouettes.values())):
        raise ValueError(f"In the config, published.silhouettes must be numbers: {silhouettes}.")
    for claim in published["findings"]:
        _check_type("each of published.findings", claim, dict)
        claim = {"model": "xgboost"} | claim
        _check_keys(
            "published.findings", claim, says=str, higher=str, lower=str, split=str, model=str
        )
        figures = published["pr_auc"].get(claim["model"], {})
        if claim["split"] not in ("seen", "unseen") or {claim["higher"], claim["lower"]} - set(
            figures
        ):
            raise ValueError(
                f"In the config, the finding {claim['says']!r} must compare two methods of "
                f"published.pr_auc.{claim['model']}, on the split 'seen' or 'unseen'."
            )


def _check_keys(subject: str, table: Settings, **kinds: type) -> None:
    for key, kind in kinds.items():
        if key not in table:
            raise ValueError(
                f"In the config, {subject} has no {key}. Add it, as {_IN_WORDS[kind]}."
            )
        _check_type(f"{subject}.{key}", table[key], kind)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _check_type(subject: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"In the config, {subject} must be {_IN_WORDS[kind]}, not {value!r}.")
