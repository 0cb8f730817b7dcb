"""``hiergraph forecast``: forecast a panel file."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument as FileArgument
from typer import Context, Option

from hiergraph.cli.console import say
from hiergraph.cli.options import CODE_HELP, Decimal, Encoding, Seed, split_names
from hiergraph.core.outputs import check_outputs
lazy from hiergraph.forecast.forecaster import Forecaster
lazy from hiergraph.jobs.forecasting import forecast_files, load_forecaster
lazy from hiergraph.jobs.panel_files import Columns, PanelReader
lazy from hiergraph.series.calendar import CalendarEncoder
lazy from hiergraph.series.errors import Argument, ArgumentError, UnreadableTimes

Names = list[str] | None
_OF_TRAINING = {"time", "target", "freq", "code", "static", "past", "known", "holidays", "label"}
_OF_TRAINING |= {"model", "max_steps", "backtest", "save", "seed"}


def forecast(
    context: Context,
    file: Annotated[
        Path | None,
        FileArgument(
            metavar="FILE",
            help="One row per series and time, or one column per date. With --load, the new rows.",
        ),
    ] = None,
    horizon: Annotated[int | None, Option(min=1, help="Steps to forecast.")] = None,
    load: Annotated[Path | None, Option(help="Forecast from this saved model.")] = None,
    out: Annotated[Path | None, Option(help="The file to write; by default, print CSV.")] = None,
    ids: Annotated[
        Names, Option("--id", help="The columns that name a series; by default unique_id, if any.")
    ] = None,
    time: Annotated[str, Option(help="The column of dates or step numbers.")] = "ds",
    target: Annotated[str, Option(help="The column to forecast.")] = "y",
    freq: Annotated[str | None, Option(help="h, D, Mon-Sat, W, MS...; or inferred.")] = None,
    date_format: Annotated[str | None, Option(help="If not ISO, such as %d/%m/%Y.")] = None,
    timezone: Annotated[
        str | None, Option(help="The local zone of times with UTC offsets, such as Europe/Berlin.")
    ] = None,
    code: Annotated[Names, Option(metavar="COLUMN:SPEC", help=CODE_HELP)] = None,
    static: Annotated[Names, Option(help="Columns that are constant in a series.")] = None,
    static_table: Annotated[
        Path | None, Option(help="One row per series. Those with no history are forecast too.")
    ] = None,
    past: Annotated[Names, Option(help="Columns that are known up to the origin.")] = None,
    known: Annotated[Names, Option(help="Columns that are known in advance.")] = None,
    future: Annotated[Path | None, Option(help="The --known columns over the horizon.")] = None,
    holidays: Annotated[str | None, Option(help="A country, such as US or DE-BY.")] = None,
    label: Annotated[str | None, Option(help="start or end: which day dates a week.")] = None,
    fill: Annotated[str | None, Option(help="For gaps: zero, previous or nan.")] = None,
    merge: Annotated[str | None, Option(help="For repeated rows: sum or mean.")] = None,
    model: Annotated[str, Option(help="gru or transformer.")] = "gru",
    quantiles: Annotated[str | None, Option(help="Levels, such as 0.1,0.9.")] = None,
    by: Annotated[Names, Option(help="Give totals by these columns or levels, or all.")] = None,
    lead_time: Annotated[int | None, Option(min=1, help="Give totals over so many steps.")] = None,
    max_steps: Annotated[int | None, Option(min=1, help="The most batches to train on.")] = None,
    backtest: Annotated[int, Option(min=0, help="Also score this many earlier origins.")] = 0,
    plot: Annotated[Path | None, Option(help="Draw the largest series in this file.")] = None,
    save: Annotated[Path | None, Option(help="Save the model, for --load.")] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    seed: Seed = 0,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Forecast every series of a file, or from a saved model."""
    check_outputs([file, static_table, future, load], [out, plot, save])
    reader = PanelReader(date_format, timezone, decimal, encoding)
    id_names = split_names(ids) or []
    with _naming_options():
        if load:
            _refuse_training_options(context)
            forecaster = load_forecaster(load)
            given = {"quantiles": _levels(quantiles), "fill": fill, "merge": merge}
            forecaster.set_params(device=device, **{k: v for k, v in given.items() if v})
            columns = Columns.of(forecaster, id_names)
            if horizon not in (None, forecaster.horizon):
                raise ValueError(f"The saved model's --horizon is {forecaster.horizon}.")
        elif file and horizon:
            static, past, known = (split_names(names) or [] for names in (static, past, known))
            columns = Columns(id_names, time, target, static, past, known)
        else:
            raise ValueError("Give a FILE and a --horizon, or --load a saved model.")
        if bool(columns.known) != bool(future):
            raise ValueError(
                "--known and --future go together: the columns, and their coming values."
                + f" The saved model reads {columns.known}." * bool(load)
            )
        if load:
            files = reader.read(file, static_table, future, columns, id_col=forecaster.id_col)
        else:
            files = reader.read(file, static_table, future, columns, code or [])
            label = label or ("start" if files.iso_weeks else None)
            forecaster = Forecaster(
                horizon or 0,
                freq,
                model,
                quantiles=_levels(quantiles) or None,
                calendar=CalendarEncoder(holidays=holidays, label=label) if holidays else "auto",
                max_steps=max_steps,
                fill=fill,
                merge=merge,
                device=device,
                progress=True,
                random_state=seed,
                **files.columns.roles,
            )
        result = forecast_files(
            forecaster,
            files,
            by=split_names(by),
            lead_time=lead_time,
            n_origins=backtest,
            on_scores=lambda scores: say(scores.round(3).to_string(na_rep="")),
            out=out,
            plot=plot,
            save=save,
        )
    if not out:
        result.to_csv(sys.stdout, index=False)


def _refuse_training_options(context: Context) -> None:
    for option in context.command.params:
        if option.name in _OF_TRAINING and context.params[option.name] not in (option.default, ()):
            raise ValueError(f"{option.opts[0]} is settled by the saved model. Leave it out.")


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
