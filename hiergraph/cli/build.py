"""``hiergraph build``: learn a hierarchy from a file."""

from pathlib import Path
from typing import Annotated

import typer

from hiergraph.cli import options
from hiergraph.cli.config import load_table, read_settings
from hiergraph.cli.console import note, say
from hiergraph.core.outputs import TABLES, staged_folder
lazy from hiergraph.datasets import write_table
lazy from hiergraph.evaluation.learning import learn_pyramid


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
        **{"code": code, "target": target, "predictors": predictors, "exclude": exclude},
        **{"sizes": sizes, "titles": titles, "seed": seed},
        **{"decimal": decimal, "encoding": encoding},
    )
    table, picture = out / "pyramid.csv", "tsne.png"
    if out.suffix.lower() in TABLES:
        table, picture = out, out.with_suffix(".png").name
    options.check_outputs([file, settings.get("titles")], [table])
    with staged_folder(table.parent) as scratch:
        loaded = load_table(file, settings)

        keys = ("target", "predictors", "exclude", "sizes")
        pyramid, chart, notes = learn_pyramid(
            loaded.table,
            loaded.code.column,
            loaded.code.hierarchy,
            titles=loaded.titles,
            random_state=settings.get("seed", 0),
            **{key: settings[key] for key in keys if key in settings},
        )
        write_table(pyramid.table(), scratch / table.name)
        chart.save(scratch / picture, f"{file.name}: clusters of {loaded.code.column}")
    for line in loaded.notes + notes:
        note(line)
    for size, silhouette in pyramid.silhouettes_.items():
        print(f"{size:>6} clusters, silhouette {silhouette:.2f}")
    say(f"Wrote {table}, with {picture} beside it.")
