"""Fit an encoder on a file, or a folder of files."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from hiergraph.core.frames import Floats
from hiergraph.core.outputs import staged_file
from hiergraph.core.response import read_response
from hiergraph.core.target import check_labels
from hiergraph.encoders.blend import BlendEncoder
from hiergraph.hierarchy import Hierarchy
from hiergraph.io.cells import literal, trimmed
from hiergraph.io.code_spec import CodeSpec
from hiergraph.io.reading import TableFile
from hiergraph.jobs import large_fit
from hiergraph.jobs.applying import fingerprint, write_encoded
from hiergraph.predictors.screen import Choice, choose_predictors

# Up to this many rows, reading a file whole is quick, and lets every cell decide the types.
STREAM_ABOVE = 1_000_000
MOST_CELLS = 200_000_000
_SCREENING_ROWS = 100_000


def fit_file(
    encoder: BlendEncoder,
    source: TableFile,
    specs: Sequence[CodeSpec],
    roles: Mapping[str, str],
    out: Path,
    *,
    predictors: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    features: Path | None = None,
) -> list[str]:
    """Fit ``encoder`` on the rows with a target, save it to ``out``, and return notes for the user.

    ``roles`` names the columns for ``y`` and the other arguments of ``fit``. All rows go to
    ``features``, if given, with their cross-fitted values.
    """
    roles = {role: source.column(name) for role, name in roles.items()}
    source.refuse_nested([*roles.values(), *(predictors or ())])
    codes, target = [name for spec in specs for name in spec.columns], roles["y"]
    texts = [*codes, roles["groups"]] if "groups" in roles else codes
    uses_predictors = encoder.embedder or (encoder.blend == "bayes" and "offset" not in roles)
    has_others = set(source.columns) - {*codes, *roles.values()}
    with (
        staged_file(out) as staged_encoder,
        staged_file(features) if features else nullcontext() as staged_features,
        source.plain_errors(),
    ):
        _check_columns(source, specs, target)
        large = source.stored.limit(1, offset=STREAM_ABOVE).fetchall()
        frame = None if large else source.read(texts)

        choice, notes = Choice(), []
        if uses_predictors and (has_others if predictors is None else predictors):
            sample = large_fit.sample(source, texts, _SCREENING_ROWS) if frame is None else frame
            labelled = nw.from_native(sample.dropna(subset=target))
            choice = choose_predictors(
                labelled,
                {spec.column: spec.hierarchy or Hierarchy() for spec in specs},
                read_response(labelled, encoder.task, target),
                reserved=list(roles.values()),
                named=predictors,
                exclude=exclude,
            )
            notes = choice.notes()
        encoder.set_params(predictors=choice.used)
        if large and choice.used:
            _check_fits_in_memory(source, choice.used)
            frame = source.read(texts)

        values, n_unlabelled = _fit(encoder, source, frame, texts, roles, bool(features))
        if encoder.task == "auto" and encoder.task_ == "multiclass":
            check_labels(np.asarray(encoder.classes_), f"The target {target!r}", written=True)
        if n_unlabelled:
            notes.append(f"Dropped {n_unlabelled:,} row(s) from the fit: no {target}.")

        def cross_fitted(batch: pa.Table, start: int) -> dict[str, Floats]:
            return {name: column[start : start + len(batch)] for name, column in values.items()}

        if staged_features:
            write_encoded(encoder, source, cross_fitted, staged_features)
        # A file to score need not have the columns that were known only after the outcome.
        outcomes = [*choice.leaks, *(name for role, name in roles.items() if role != "groups")]
        encoder.record_source(list(map(fingerprint, source.files)), source.columns, outcomes)
        encoder.save(staged_encoder)
    return notes


def _check_columns(source: TableFile, specs: Sequence[CodeSpec], target: str) -> None:
    if len({spec.column for spec in specs}) < len(specs):
        raise ValueError("One column is given to --code twice. Give it one hierarchy.")
    if any(target in spec.columns for spec in specs):
        raise ValueError(f"{target!r} can't be both the target and a code. Name another.")
    _check_varies(source, [target], f"The target {target!r}")
    for spec in specs:
        _check_varies(source, spec.columns, f"The code {spec.column!r}")


def _check_varies(source: TableFile, names: Sequence[str], subject: str) -> None:
    """Refuse columns that hold one value or none. The scan stops at a second one."""
    cells = f"nullif(concat_ws('/', {', '.join(map(trimmed, names))}), '')"
    rows = source.stored.select(f"{cells} AS cell").filter("cell IS NOT NULL")
    if not (first := rows.limit(1).fetchall()):
        raise ValueError(f"{subject} is blank in every row. Name another column.")
    if not rows.filter(f"cell <> {literal(first[0][0])}").limit(1).fetchall():
        raise ValueError(
            f"{subject} has one value in every row, {first[0][0]!r}. Name another column."
        )


def _check_fits_in_memory(source: TableFile, predictors: Sequence[str]) -> None:
    if source.n_rows * len(source.columns) > MOST_CELLS:
        raise ValueError(
            f"Netting out {', '.join(predictors)} needs the table in memory, and it has more "
            f"than {MOST_CELLS:,} cells. Pass --predictors none, or --offset COLUMN."
        )


def _fit(
    encoder: BlendEncoder,
    source: TableFile,
    frame: pd.DataFrame | None,
    texts: Sequence[str],
    roles: dict[str, Any],
    cross_fit: bool,
) -> tuple[dict[str, Floats], int]:
    """Fit on ``frame`` or, without one, in DuckDB.

    Returns the new columns, if they are to be cross-fitted, and the number of rows with no target.
    """
    if frame is None:
        if cross_fit:
            return large_fit.cross_fit(encoder, source, texts, roles)
        return {}, large_fit.fit(encoder, source, texts, roles)
    blank = frame[roles["y"]].isna().to_numpy()
    labelled = frame[~blank] if blank.any() else frame
    if not cross_fit:
        encoder.fit(labelled, **roles)
        return {}, int(blank.sum())
    parts = [encoder.fit_transform(labelled, **roles)]
    parts += [encoder.transform(frame[blank])] if blank.any() else []
    names = [name for own in encoder.output_columns_.values() for name in own]
    encoded = pd.concat([part[names] for part in parts]).sort_index()
    return {name: encoded[name].to_numpy() for name in names}, int(blank.sum())
