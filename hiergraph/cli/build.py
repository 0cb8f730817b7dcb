"""``hiergraph build``: learn a hierarchy from a file."""

from pathlib import Path
from typing import Annotated

import typer

from hiergraph.cli import options
from hiergraph.cli.console import note, say
from hiergraph.core.outputs import TABLES
from hiergraph.jobs.config import read_settings
lazy from hiergraph.jobs.evaluating import build_pyramid


def build(
    file: options.File,
    out: Annotated[
        Path, typer.Option(help="A folder for pyramid.csv and tsne.png, or the table's own name.")
    ] = Path("out/pyramid"),
    config: options.Config = None,
    code: options.Code = None,
    target: Annotated[
        str | None, typer.Option(help="The outcome. It and its leaks are kept out of the graph.")
    ] = None,
    predictors: options.Predictors = None,
    exclude: options.Exclude = None,
    sizes: options.Sizes = None,
    titles: options.Titles = None,
    seed: options.OptionalSeed = None,
    decimal: options.Decimal = None,
    encoding: options.OptionalEncoding = None,
) -> None:
    """Learn nested clusters of codes from the other columns.

    Writes a table of children and parents, for --code COLUMN:table=FILE, and its t-SNE picture.
    The levels have the sizes of the code's own hierarchy, if it is given one.
    """
    settings = read_settings(
        config,
        required=["code"],
        code=code,
        target=target,
        predictors=options.split_predictors(predictors),
        exclude=options.split_names(exclude),
        sizes=options.split_sizes(sizes),
        titles=titles,
        seed=seed,
        decimal=decimal,
        encoding=encoding,
    )
    table, picture = out / "pyramid.csv", "tsne.png"
    if out.suffix.lower() in TABLES:
        table, picture = out, out.with_suffix(".png").name
    pyramid, notes = build_pyramid(file, settings, table, picture)
    for line in notes:
        note(line)
    for size, silhouette in pyramid.silhouettes_.items():
        print(f"{size:>6} clusters, silhouette {silhouette:.2f}")
    say(f"Wrote {table}, with {picture} beside it.")
