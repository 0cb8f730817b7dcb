"""``hiergraph forecast``: forecast a panel file."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option
lazy import pandas as pd

from hiergraph.cli.console import note, say
from hiergraph.cli.options import (
    CODE_HELP,
    Decimal,
    Encoding,
    File,
    Seed,
    check_outputs,
    parse_code,
    split_names,
)
from hiergraph.core.outputs import staged_file
lazy from hiergraph.datasets import TableFile, write_table
lazy from hiergraph.forecast.forecaster import Forecaster
lazy from hiergraph.series.calendar import CalendarEncoder
lazy from hiergraph.series.clock import UnreadableTimes

# The name of the id column that is made from several columns, or from none.
_SERIES = "(series)"
Names = list[str] | None
_FORMAT_REMEDY = "Give --date-format, as in %d/%m/%Y."
_ZONE_REMEDY = "Name their local zone, as in --timezone Europe/Berlin."
# Arguments of the library that are options of the same name, as in fill='zero'.
_ARGUMENT = re.compile(r"\b(fill|merge|label|freq|model|device|holidays)=(?:'([\w:-]+)')?")


def forecast(
    file: File,
    horizon: Annotated[int, Option(min=1, help="Steps to forecast.")],
    out: Annotated[Path | None, Option(help="The file to write; by default, print CSV.")] = None,
    ids: Annotated[
        Names, Option("--id", help="The columns that name a series; by default unique_id, if any.")
    ] = None,
    time: Annotated[str, Option(help="The column of dates or step numbers.")] = "ds",
    target: Annotated[str, Option(help="The column to forecast.")] = "y",
    freq: Annotated[str | None, Option(help="h, D, W, MS, QS...; by default inferred.")] = None,
    date_format: Annotated[str | None, Option(help="If not ISO, such as %d/%m/%Y.")] = None,
    timezone: Annotated[
        str | None, Option(help="The local zone of times with UTC offsets, such as Europe/Berlin.")
    ] = None,
    code: Annotated[Names, Option(metavar="COLUMN:SPEC", help=CODE_HELP)] = None,
    static: Annotated[Names, Option(help="Columns that are constant in a series.")] = None,
    past: Annotated[Names, Option(help="Columns that are known up to the origin.")] = None,
    known: Annotated[Names, Option(help="Columns that are known in advance.")] = None,
    future: Annotated[Path | None, Option(help="The --known columns over the horizon.")] = None,
    holidays: Annotated[str | None, Option(help="A country, such as US or DE-BY.")] = None,
    label: Annotated[str | None, Option(help="start or end: which day dates a week.")] = None,
    fill: Annotated[str | None, Option(help="For gaps: zero, previous or nan.")] = None,
    merge: Annotated[str | None, Option(help="For repeated rows: sum or mean.")] = None,
    model: Annotated[str, Option(help="gru or transformer.")] = "gru",
    quantiles: Annotated[str | None, Option(help="Levels, such as 0.1,0.9.")] = None,
    max_steps: Annotated[int | None, Option(min=1, help="The most batches to train on.")] = None,
    backtest: Annotated[int, Option(min=0, help="Also score this many earlier origins.")] = 0,
    plot: Annotated[Path | None, Option(help="Draw the largest series in this file.")] = None,
    save: Annotated[Path | None, Option(help="Save the model, for hiergraph.load.")] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Forecast every series of a file with one row per series and time."""
    if bool(known) != bool(future):
        raise ValueError("--known and --future go together: the columns, and their coming values.")
    check_outputs([file, future], [out, plot, save])
    source = TableFile(file, decimal=decimal, encoding=encoding, having=[time, target])

    def columns(option: Names) -> list[str]:
        return [source.column(name) for name in split_names(option) or []]

    keys = columns(ids) or [name for name in source.columns if name.lower() == "unique_id"]
    time, target = _column(source, time, "--time"), _column(source, target, "--target")
    if time == target:
        raise ValueError(f"{time!r} can't be both --time and --target. Name another.")
    specs = [parse_code(option, source.columns) for option in code or []]
    text = [*keys, *(name for spec in specs for name in spec.columns)]
    # Each part of a compound id, such as the store or the item, is shared by several series.
    constant = columns(static) + (keys if len(keys) > 1 else [])
    used = [*text, time, target, *constant, *columns(past), *columns(known)]
    panel = _read(source, used, text, keys, time, date_format, timezone)
    id_col = keys[0] if len(keys) == 1 else _SERIES
    if not keys and panel[time].duplicated().any() and merge is None:
        raise ValueError(
            f"Column {time!r} repeats its values. Name the columns that tell the series apart with "
            "--id, or add the rows up with --merge sum."
        )
    if panel[time].dtype.kind in "iuf":
        note(
            f"Column {time!r} holds numbers, which count steps and have no calendar. If they are a "
            "spreadsheet's dates, format them as dates and save again."
        )
    coming = None
    if future:
        ancestors = [a for spec in specs if spec.column in columns(known) for a in spec.ancestors]
        coming = _read(
            TableFile(future, decimal=decimal, encoding=encoding, having=columns(known)),
            [*keys, time, *columns(known), *ancestors],
            text + [name for name in panel if panel[name].dtype.kind == "O" and name != time],
            keys,
            time,
            date_format,
            timezone,
        )

    forecaster = Forecaster(
        horizon,
        freq,
        model,
        codes={spec.column: spec.hierarchy for spec in specs},
        past_columns=columns(past),
        future_columns=columns(known),
        quantiles=_levels(quantiles),
        calendar=CalendarEncoder(holidays=holidays, label=label) if holidays else "auto",
        max_steps=max_steps,
        fill=fill,
        merge=merge,
        id_col=id_col,
        time_col=time,
        target_col=target,
        device=device,
        progress=True,
        random_state=seed,
    )
    with ExitStack() as stack, _in_options():
        scratch = {p: stack.enter_context(staged_file(p)) for p in (out, plot, save) if p}
        if out:
            # Refuses an unknown format before the long work.
            write_table(panel[[id_col]][:0], scratch[out])
        if backtest:
            scores = forecaster.backtest(panel, constant, n_origins=backtest).summary
            say(scores.round(3).to_string(na_rep=""))
        result = forecaster.fit(panel, constant).predict(future=coming)
        if plot:
            forecaster.plot(result).savefig(scratch[plot])
        if save:
            forecaster.save(scratch[save])
        if early := (result.groupby(id_col)[time].max() < result[time].max()).sum():
            note(f"{early:,} series end before the others, and are forecast from their own ends.")
        if id_col == _SERIES:
            names = panel.drop_duplicates(_SERIES)[[_SERIES, *keys]]
            result = names.merge(result, on=_SERIES, how="right").drop(columns=_SERIES)
        if result[time].dtype.kind == "M" and result[time].dt.normalize().equals(result[time]):
            result[time] = result[time].dt.date
        elif getattr(result[time].dtype, "tz", None) and not (out and out.suffix == ".parquet"):
            # As text: a workbook holds no offsets, and the CSV writer would turn to UTC.
            result[time] = result[time].astype(str)
        if out:
            write_table(result, scratch[out])
        else:
            result.to_csv(sys.stdout, index=False)


def _column(source: TableFile, name: str, option: str) -> str:
    try:
        return source.column(name)
    except ValueError as error:
        raise ValueError(f"{error} Name the column with {option}.") from None


def _read(
    source: TableFile,
    names: list[str],
    text: list[str],
    keys: list[str],
    time: str,
    date_format: str | None,
    timezone: str | None,
) -> pd.DataFrame:
    """The columns ``names``, spelt so, with dates parsed and one id column."""
    text = [name for name in text if name in names] + [time] * bool(date_format)
    rows = source.read(text, names).rename(columns={source.column(name): name for name in names})
    if date_format or timezone:
        rows[time] = _times(rows[time], date_format, timezone)
    if blank := [key for key in keys if rows[key].isna().any()]:
        raise ValueError(f"Column {blank[0]!r} names series, but has blanks. Drop or fill them.")
    if len(keys) > 1:
        parts = [rows[key].str.replace("/", r"\/", regex=False) for key in keys]
        rows[_SERIES] = parts[0].str.cat(parts[1:], sep=" / ")
    elif not keys:
        rows[_SERIES] = "all"
    return rows


def _times(cells: pd.Series, date_format: str | None, timezone: str | None) -> pd.Series:

    def parse(some: pd.Series, utc: bool) -> pd.Series:
        return pd.to_datetime(some, format=date_format or "ISO8601", errors="coerce", utc=utc)

    times = parse(cells, utc=True)
    if len(bad := cells[times.isna() & cells.notna()]):
        form = f"--date-format {date_format}" if date_format else "the form 2024-03-31"
        raise ValueError(
            f"Column {cells.name!r} holds {bad.iloc[0]!r}, which does not fit {form}. Correct the "
            "cell, or give its --date-format."
        )
    if not timezone:
        try:
            return parse(cells, utc=False)
        except ValueError:
            raise ValueError(f"Column {cells.name!r} mixes UTC offsets. {_ZONE_REMEDY}") from None
    if parse(cells.dropna()[:1], utc=False).dt.tz is None:
        raise ValueError(
            f"Column {cells.name!r} has no UTC offsets, so its times are taken as local already. "
            "Leave out --timezone."
        )
    try:
        return times.dt.tz_convert(timezone)
    except KeyError:
        raise ValueError(f"--timezone takes a name like Europe/Berlin, not {timezone!r}.") from None


def _levels(option: str | None) -> list[float]:
    try:
        return [float(level) for level in option.split(",")] if option else []
    except ValueError:
        raise ValueError(f"--quantiles takes numbers, as in 0.1,0.9, not {option!r}.") from None


@contextmanager
def _in_options() -> Iterator[None]:
    """Give the library's remedies as this command's options."""
    try:
        yield
    except UnreadableTimes as error:
        remedy = f"Give --date-format {error.form}." if error.form else _FORMAT_REMEDY
        raise ValueError(f"{error.fault} {_ZONE_REMEDY if error.zones else remedy}") from error
    except ValueError as error:
        text = _ARGUMENT.sub(lambda found: f"--{found[1]} {found[2] or ''}".strip(), str(error))
        raise ValueError(text) from error
