"""Evaluate the code of a file, or learn a hierarchy for it. Both read the table whole."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from hiergraph.core.outputs import check_outputs, staged_folder
from hiergraph.datasets.sba import load_sba
from hiergraph.evaluation import Evaluation, evaluate
from hiergraph.evaluation.learning import learn_pyramid
from hiergraph.graph.pyramid import KMeansPyramid
from hiergraph.io.code_spec import CodeSpec
from hiergraph.io.reading import TableFile
from hiergraph.io.titles import read_titles
from hiergraph.io.writing import write_table
from hiergraph.jobs.config import Settings


def evaluate_file(
    file: Path, settings: Settings, out: Path, progress: Callable[..., Any]
) -> Evaluation:
    """Compare the encodings, and write the report into the folder ``out``."""
    check_outputs([file], [out / "metrics.csv"])
    with staged_folder(out) as scratch:
        table, code, titles, notes = _load(file, settings)
        result = evaluate(
            table,
            settings["target"],
            code.column,
            code.hierarchy,
            titles=titles,
            random_state=settings.get("seed", 0),
            progress=progress,
            **_pick(settings, "task", "predictors", "exclude", "study", "sizes", "splits"),
        )
        result.source = file.name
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
        table, code, titles, notes = _load(file, settings)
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


def _load(
    file: Path, settings: Settings
) -> tuple[pd.DataFrame, CodeSpec, pd.Series | None, list[str]]:
    """The table, its code, the titles, and notes on what was left out."""
    target = [settings["target"]] if "target" in settings and "loader" not in settings else []
    having = [CodeSpec.column_in(settings["code"]), *target]
    dropped: dict[str, int] = {}
    # The reader's warnings become notes, so that they reach the report.
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        source = TableFile(file, having=having, **_pick(settings, "decimal", "encoding"))
        titles = read_titles(settings["titles"]) if "titles" in settings else None
        if "loader" in settings:
            table, dropped = load_sba(source)
            code = CodeSpec.parse(settings["code"], table.columns)
        else:
            code = CodeSpec.parse(settings["code"], source.columns)
            source.refuse_nested(target + settings.get("predictors", []))
            others = settings.get("predictors", source.columns) + settings.get("exclude", [])
            table = source.read(code.columns, code.columns + target + others)
    notes = list(dict.fromkeys(str(warning.message) for warning in caught))
    notes += [f"Dropped {count:,} row(s): {reason}." for reason, count in dropped.items()]
    return table, code, titles, notes


def _pick(settings: Settings, *keys: str) -> Settings:
    return {key: settings[key] for key in keys if key in settings}
