"""Evaluate the code of a file, or learn a hierarchy for it. Both read the table whole."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hiergraph.core.names import match_column
from hiergraph.core.outputs import check_outputs, staged_folder
from hiergraph.datasets.sba import load_sba
from hiergraph.evaluation import Evaluation, evaluate
from hiergraph.evaluation.learning import learn_pyramid
from hiergraph.evaluation.recipe import Origin, is_tabled
from hiergraph.evaluation.result import TABLES
from hiergraph.graph.pyramid import KMeansPyramid
from hiergraph.io.code_spec import CodeSpec
from hiergraph.io.reading import TableFile
from hiergraph.io.titles import read_titles
from hiergraph.io.writing import write_table
from hiergraph.jobs.config import Settings
from hiergraph.jobs.labels import positive_label

_ROLES = ("weight", "exposure", "time")


class Loaded(NamedTuple):
    """A table with its codes and titles, notes on what was left out, and Python that reads it."""

    table: pd.DataFrame
    codes: list[CodeSpec]
    titles: pd.Series | None
    notes: list[str]
    origin: Origin


def evaluate_file(
    file: Path, settings: Settings, out: Path, progress: Callable[..., Any]
) -> Evaluation:
    """Compare the encodings, and write the report into the folder ``out``."""
    check_outputs([file, settings.get("titles")], [out / f"{name}.csv" for name in TABLES])
    with staged_folder(out) as scratch:
        table, codes, titles, notes, origin = _load(file, settings, whole=True)
        result = evaluate(
            table,
            settings["target"],
            {code.column: code.hierarchy for code in codes},
            positive=_positive(table, settings),
            **_pick(settings, *_ROLES),
            titles=titles,
            random_state=settings.get("seed", 0),
            progress=progress,
            **_pick(settings, "task", "predictors", "exclude", "study", "sizes", "splits"),
        )
        result.source = file.name
        result.read_from(origin)
        result.notes[:0] = notes
        if "published" in settings and settings.get("study"):
            result.compare_with(settings["published"])
        result.write(scratch)
    return result


def build_pyramid(
    file: Path, settings: Settings, out: Path, picture: str
) -> tuple[KMeansPyramid, list[str]]:
    """Write a learned hierarchy to ``out`` and its ``picture`` beside it; return it with notes."""
    check_outputs([file, settings.get("titles")], [out])
    with staged_folder(out.parent) as scratch:
        table, (code, *others), titles, notes, _ = _load(file, settings)
        if others:
            raise ValueError("build learns the tree of one code. Choose it with --code.")
        pyramid, chart, predictor_notes = learn_pyramid(
            table,
            code.column,
            code.hierarchy,
            titles=titles,
            random_state=settings.get("seed", 0),
            **_pick(settings, "target", "predictors", "exclude", "sizes"),
        )
        write_table(pyramid.table(), scratch / out.name)
        chart.save(scratch / picture, f"{file.name}: clusters of {code.column}")
    return pyramid, notes + predictor_notes


def _load(file: Path, settings: Settings, *, whole: bool = False) -> Loaded:
    """With ``whole``, columns that are not used are read too, as text: they show up copies."""
    target = [settings["target"]] if "target" in settings and "loader" not in settings else []
    having = [*map(CodeSpec.column_in, settings["code"]), *target]
    options = {"having": having, **_pick(settings, "decimal", "encoding")}
    reader = f"TableFile({str(file.resolve())!r}, {_as_arguments(options)})"
    dropped: dict[str, int] = {}
    # The reader's warnings become notes, so that they reach the report.
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        source = TableFile(file, **options)
        titles = read_titles(settings["titles"]) if "titles" in settings else None
        if "loader" in settings:
            table, dropped = load_sba(source)
            codes = _codes(settings["code"], table.columns)
            imports, reader = ["TableFile, load_sba"], f"load_sba({reader})[0]"
        else:
            codes = _codes(settings["code"], source.columns)
            named = [*target, *_pick(settings, *_ROLES).values()]
            source.refuse_nested(named + settings.get("predictors", []))
            named += settings.get("predictors", source.columns) + settings.get("exclude", [])
            text = list(dict.fromkeys(name for code in codes for name in code.columns))
            used = list(dict.fromkeys([*text, *map(source.column, named)]))
            rest = [
                n for n in source.columns if whole and n not in used and not source.holds_lists(n)
            ]
            table = source.read(text + rest, used + rest)
            chosen = f", {used!r}" if "predictors" in settings else ""
            imports, reader = ["TableFile"], f"{reader}.read({text!r}{chosen})"
    notes = list(dict.fromkeys(str(warning.message) for warning in caught))
    notes += [f"Dropped {count:,} row(s): {reason}." for reason, count in dropped.items()]
    return Loaded(table, codes, titles, notes, _origin(imports, reader, settings["code"], codes))


def _codes(specs: Sequence[str], columns: Sequence[str]) -> list[CodeSpec]:
    codes = [CodeSpec.parse(spec, columns) for spec in specs]
    if len({code.column for code in codes}) < len(codes):
        raise ValueError(f"--code names a column twice, in {list(specs)}. Name each once.")
    return codes


def _origin(
    names: Sequence[str], reader: str, specs: Sequence[str], codes: Sequence[CodeSpec]
) -> Origin:
    imports = [f"from hiergraph.datasets import {', '.join(names)}"]
    hierarchies = {
        code.column: f"CodeSpec.parse({spec!r}, {code.columns!r}).hierarchy"
        for spec, code in zip(specs, codes, strict=True)
        if is_tabled(code.hierarchy)
    }
    imports += ["from hiergraph.io.code_spec import CodeSpec"] if hierarchies else []
    return Origin(imports, reader, hierarchies)


def _as_arguments(options: Settings) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in options.items())


def _positive(table: pd.DataFrame, settings: Settings) -> Any:
    """The class that is written as ``positive``. Without two classes, `evaluate` refuses it."""
    labels = table[match_column(settings["target"], table.columns)].dropna().unique().tolist()
    if "positive" in settings and len(labels) == 2:
        return positive_label(settings["positive"], labels, "binary")
    return settings.get("positive")


def _pick(settings: Settings, *keys: str) -> Settings:
    return {key: settings[key] for key in keys if key in settings}
