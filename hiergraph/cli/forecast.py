"""``hiergraph forecast``: forecast a panel file."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from hiergraph.cli.console import say
from hiergraph.cli.options import (
    CODE_HELP,
    Decimal,
    Encoding,
    File,
    Seed,
    split_names,
)
from hiergraph.core.outputs import check_outputs
lazy from hiergraph.forecast.forecaster import Forecaster
lazy from hiergraph.jobs.forecasting import PanelFile, forecast_file
lazy from hiergraph.series.calendar import CalendarEncoder
lazy from hiergraph.series.errors import Argument, ArgumentError, UnreadableTimes

Names = list[str] | None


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
    with _naming_options():
        panel = PanelFile.read(
            file,
            future,
            ids=split_names(ids) or [],
            time=time,
            target=target,
            codes=code or [],
            static=split_names(static) or [],
            past=split_names(past) or [],
            known=split_names(known) or [],
            date_format=date_format,
            timezone=timezone,
            decimal=decimal,
            encoding=encoding,
        )
        forecaster = Forecaster(
            horizon,
            freq,
            model,
            quantiles=_levels(quantiles),
            calendar=CalendarEncoder(holidays=holidays, label=label) if holidays else "auto",
            max_steps=max_steps,
            fill=fill,
            merge=merge,
            device=device,
            progress=True,
            random_state=seed,
            **panel.roles,
        )
        result = forecast_file(
            forecaster,
            panel,
            n_origins=backtest,
            on_scores=lambda scores: say(scores.round(3).to_string(na_rep="")),
            out=out,
            plot=plot,
            save=save,
        )
    if not out:
        result.to_csv(sys.stdout, index=False)


def _levels(option: str | None) -> list[float]:
    try:
        return [float(level) for level in option.split(",")] if option else []
    except ValueError:
        raise ValueError(f"--quantiles takes numbers, as in 0.1,0.9, not {option!r}.") from None


@contextmanager
def _naming_options() -> Iterator[None]:
    """Give the library's remedies as this command's options."""
    try:
        yield
    except ArgumentError as error:
        raise ValueError(error.message(_as_option)) from error
    except UnreadableTimes as error:
        if error.zones:
            remedy = "Name their local zone, as in --timezone Europe/Berlin."
        elif error.form:
            remedy = f"Give --date-format {error.form}."
        else:
            remedy = "Correct them, or give their --date-format, as in %d/%m/%Y."
        raise ValueError(f"{error.fault} {remedy}") from error


def _as_option(argument: Argument) -> str:
    option = f"--{argument.name.replace('_', '-')}"
    return option if argument.value is ... else f"{option} {argument.value}"
