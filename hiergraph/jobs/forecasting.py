"""Forecast a file that has one row per series and time."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from hiergraph.core.outputs import staged_file
from hiergraph.io.code_spec import CodeSpec
from hiergraph.io.reading import TableFile
from hiergraph.io.writing import write_table
from hiergraph.series.times import parse_times
lazy from hiergraph.forecast.forecaster import Forecaster

# The name of the id column that is made from several columns, or from none.
_SERIES = "(series)"


class PanelFile(NamedTuple):
    """A file's rows, with dates parsed and one id column, and what its columns are for."""

    rows: pd.DataFrame
    future: pd.DataFrame | None
    ids: list[str]  # the file's own columns that name a series
    static: list[str]
    roles: dict[str, Any]  # the arguments of `Forecaster` that name columns

    @classmethod
    def read(
        cls,
        file: Path,
        future: Path | None,
        *,
        ids: list[str],
        time: str,
        target: str,
        codes: list[str],
        static: list[str],
        past: list[str],
        known: list[str],
        date_format: str | None,
        timezone: str | None,
        **file_options: Any,
    ) -> Self:
        """Names may differ from the file's by case. ``future`` holds the ``known`` columns."""
        source = TableFile(file, having=[time, target], **file_options)
        ids, static, past, known = (
            [source.column(name) for name in names] for names in (ids, static, past, known)
        )
        ids = ids or [name for name in source.columns if name.lower() == "unique_id"]
        time, target = _column(source, time, "--time"), _column(source, target, "--target")
        if time == target:
            raise ValueError(f"{time!r} can't be both --time and --target. Name another.")
        specs = [CodeSpec.parse(code, source.columns) for code in codes]
        # Each part of a compound id, such as the store or the item, is shared by several series.
        static += ids if len(ids) > 1 else []

        def read(table: TableFile, names: list[str], text: list[str]) -> pd.DataFrame:
            table.refuse_nested(names)
            text = [name for name in text if name in names] + [time] * bool(date_format)
            rows = table.read(text, names).rename(columns={table.column(n): n for n in names})
            if date_format or timezone:
                position, distinct = pd.factorize(rows[time])
                stamps = parse_times(distinct, time, date_format, timezone)
                rows[time] = stamps.array.take(position, allow_fill=True)
            return _with_one_id(rows, ids)

        text = [*ids, *(name for spec in specs for name in spec.columns)]
        rows, coming = read(source, [*text, time, target, *static, *past, *known], text), None
        if future:
            ancestors = [name for spec in specs if spec.column in known for name in spec.ancestors]
            text += [name for name in rows if rows[name].dtype.kind == "O" and name != time]
            table = TableFile(future, having=known, **file_options)
            coming = read(table, [*ids, time, *known, *ancestors], text)
        roles = {
            "id_col": ids[0] if len(ids) == 1 else _SERIES,
            "time_col": time,
            "target_col": target,
            "codes": {spec.column: spec.hierarchy for spec in specs},
            "past_columns": past,
            "future_columns": known,
        }
        return cls(rows, coming, ids, static, roles)


def forecast_file(
    forecaster: Forecaster,
    panel: PanelFile,
    *,
    n_origins: int,
    on_scores: Callable[[pd.DataFrame], None],
    out: Path | None,
    plot: Path | None,
    save: Path | None,
) -> pd.DataFrame:
    """Backtest at ``n_origins``, fit, and return the forecast. All files appear or none does."""
    rows, id_col, time = panel.rows, forecaster.id_col, forecaster.time_col
    if not panel.ids and rows[time].duplicated().any() and forecaster.merge is None:
        raise ValueError(
            f"Column {time!r} repeats its values. Name the columns that tell the series apart with "
            "--id, or add the rows up with --merge sum."
        )
    if rows[time].dtype.kind in "iuf":
        warnings.warn(
            f"Column {time!r} holds numbers, which count steps and have no calendar. If they are a "
            "spreadsheet's dates, format them as dates and save again.",
            stacklevel=2,
        )
    with ExitStack() as stack:
        scratch = {p: stack.enter_context(staged_file(p)) for p in (out, plot, save) if p}
        if out:
            # Refuses an unknown format before the long work.
            write_table(rows[[id_col]][:0], scratch[out])
        if n_origins:
            on_scores(forecaster.backtest(rows, panel.static, n_origins=n_origins).summary)
        result = forecaster.fit(rows, panel.static).predict(future=panel.future)
        if plot:
            forecaster.plot(result).savefig(scratch[plot])
        if save:
            forecaster.save(scratch[save])
        if early := (result.groupby(id_col)[time].max() < result[time].max()).sum():
            warnings.warn(
                f"{early:,} series end before the others, and are forecast from their own ends.",
                stacklevel=2,
            )
        if id_col == _SERIES:
            names = rows.drop_duplicates(_SERIES)[[_SERIES, *panel.ids]]
            result = names.merge(result, on=_SERIES, how="right").drop(columns=_SERIES)
        if result[time].dtype.kind == "M" and result[time].dt.normalize().equals(result[time]):
            result[time] = result[time].dt.date
        elif getattr(result[time].dtype, "tz", None) and not (out and out.suffix == ".parquet"):
            # As text: a workbook holds no offsets, and the CSV writer would turn to UTC.
            result[time] = result[time].astype(str)
        if out:
            write_table(result, scratch[out])
    return result


def _column(source: TableFile, name: str, option: str) -> str:
    try:
        return source.column(name)
    except ValueError as error:
        raise ValueError(f"{error} Name the column with {option}.") from None


def _with_one_id(rows: pd.DataFrame, ids: list[str]) -> pd.DataFrame:
    if blank := [name for name in ids if rows[name].isna().any()]:
        raise ValueError(f"Column {blank[0]!r} names series, but has blanks. Drop or fill them.")
    if len(ids) > 1:
        parts = [rows[name].str.replace("/", r"\/", regex=False) for name in ids]
        rows[_SERIES] = parts[0].str.cat(parts[1:], sep=" / ")
    elif not ids:
        rows[_SERIES] = "all"
    return rows
