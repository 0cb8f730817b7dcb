"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

CODE_HELP = """A column of codes and its hierarchy, as one of:

\b
NAICS:naics             (also icd9, icd10 and hs)
hs6:prefixes=2,4        (may go on with :width=6 and :ignore=.)
path:delimiter=/
sku:columns=dept,class  (ancestors, top first)
sku:table=tree.csv      (may go on with :child=NAME and :parent=NAME)
zip                     (flat)

Any of them may go on with:

\b
:recoded=FILE:old=NAME:new=NAME  (a concordance of revised codes)
:split=;                         (several codes in a cell; for fit)
:across=a,b,c                    (several codes in these columns; for fit)
"""

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="A CSV, Parquet or .xlsx file, or a folder of them.")
]
Code = Annotated[str | None, typer.Option("--code", metavar="COLUMN:SPEC", help=CODE_HELP)]
Codes = Annotated[list[str], typer.Option("--code", metavar="COLUMN:SPEC", help=CODE_HELP)]
Target = Annotated[str | None, typer.Option("--target", help="The column to predict.")]
Task = Annotated[
    str | None, typer.Option("--task", help="auto, binary, multiclass, regression or count.")
]
Predictors = Annotated[
    list[str] | None,
    typer.Option("--predictors", help="The other columns to use, separated by commas, or none."),
]
Exclude = Annotated[
    list[str] | None, typer.Option("--exclude", help="Columns to leave out, separated by commas.")
]
Titles = Annotated[Path | None, typer.Option("--titles", help="A table of codes and titles.")]
Sizes = Annotated[
    str | None, typer.Option("--sizes", help="Clusters on each learned level, as in 353,106,20.")
]
OutFolder = Annotated[Path, typer.Option("--out", help="The folder to write to.")]
_SEED = typer.Option("--seed", min=0, help="The seed of everything random.")
Seed = Annotated[int, _SEED]
OptionalSeed = Annotated[int | None, _SEED]
Config = Annotated[Path | None, typer.Option("--config", help="A TOML file of these options.")]
Decimal = Annotated[
    str | None, typer.Option("--decimal", help="The decimal mark, where the file leaves it open.")
]
_ENCODING = typer.Option("--encoding", help="Such as utf-8, cp1252 or utf-16.")
Encoding = Annotated[str, _ENCODING]
OptionalEncoding = Annotated[str | None, _ENCODING]


def split_names(options: Iterable[str] | None) -> list[str] | None:
    """The names in a repeatable, comma-separated option; ``None`` if it was not given."""
    if options is None:
        return None
    return [name.strip() for option in options for name in option.split(",") if name.strip()]


def split_predictors(options: Iterable[str] | None) -> list[str] | None:
    """As :func:`split_names`, where the word "none" stands for no columns."""
    names = split_names(options)
    return [] if names and [name.lower() for name in names] == ["none"] else names


def split_sizes(option: str | None) -> list[int] | None:
    if option is None:
        return None
    if not all(size.strip().isdecimal() and int(size) for size in option.split(",")):
        raise ValueError(f"--sizes takes numbers of clusters, as in 353,106,20, not {option!r}.")
    return [int(size) for size in option.split(",")]
