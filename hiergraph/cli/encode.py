"""``hiergraph fit``, ``apply`` and ``sql``: an encoder from a file, and into production."""

from pathlib import Path
from typing import Annotated

import typer

from hiergraph.cli import options
from hiergraph.cli.console import note, say
from hiergraph.core.outputs import check_outputs
lazy from hiergraph import BlendEncoder, GraphEmbedder
lazy from hiergraph.core.frames import examples
lazy from hiergraph.io.code_spec import CodeSpec
lazy from hiergraph.io.reading import TableFile
lazy from hiergraph.io.writing import write_table
lazy from hiergraph.jobs.applying import apply_file, load_encoder
lazy from hiergraph.jobs.fitting import fit_file

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]


def fit(
    file: options.File,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    code: options.Codes,
    out: Annotated[Path, typer.Option(help="The encoder file to write.")],
    features: Annotated[
        Path | None, typer.Option(help="Also write these rows, with cross-fitted values.")
    ] = None,
    predictors: options.Predictors = None,
    exclude: options.Exclude = None,
    task: options.Task = None,
    blend: Annotated[str, typer.Option(help="bayes, sigmoid or m-estimate.")] = "bayes",
    graph: Annotated[bool, typer.Option("--graph", help="Add graph vectors to the prior.")] = False,
    output: Annotated[str, typer.Option(help="value, or effect for use as an offset.")] = "value",
    extras: Annotated[
        list[str] | None, typer.Option(help="More columns: se, count, level, ancestors.")
    ] = None,
    weight: Annotated[str | None, typer.Option(help="A column of frequencies.")] = None,
    exposure: Annotated[str | None, typer.Option(help="A column of time or money at risk.")] = None,
    offset: Annotated[str | None, typer.Option(help="A column of a model's margins.")] = None,
    groups: Annotated[str | None, typer.Option(help="A column whose rows share a fold.")] = None,
    seed: options.Seed = 0,
    decimal: options.Decimal = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Fit an encoder on a file, or a folder of files, and save it.

    With no predictors to net out, the files may be larger than memory.
    """
    check_outputs([file], [out, features])
    having = [*map(CodeSpec.column_in, code), target]
    source = TableFile(file, decimal=decimal, encoding=encoding, having=having)
    specs = [CodeSpec.parse(option, source.columns) for option in code]
    encoder = BlendEncoder(
        {spec.column: spec.hierarchy for spec in specs},
        blend=blend,
        task=task or "auto",
        embedder=GraphEmbedder(random_state=seed) if graph else None,
        output=output,
        extras=options.split_names(extras) or (),
        random_state=seed,
    )
    roles = {
        "y": target,
        "sample_weight": weight,
        "exposure": exposure,
        "offset": offset,
        "groups": groups,
    }
    notes = fit_file(
        encoder,
        source,
        specs,
        {role: name for role, name in roles.items() if name is not None},
        out,
        predictors=options.split_predictors(predictors),
        exclude=options.split_names(exclude) or (),
        features=features,
    )
    for line in notes:
        note(line)
    if encoder.task_ == "binary" and encoder.classes_ is not None:
        note(f"The positive class is {encoder.classes_[-1]}.")
    elif encoder.classes_ is not None:
        note(f"The classes are {examples(encoder.classes_)}.")
    say(f"Wrote {out}{f' and {features}' if features else ''}, for a {encoder.task_} target.")


def apply(
    model: Model,
    file: options.File,
    out: Annotated[Path, typer.Option(help="A .csv, .tsv, .parquet or .xlsx file to write.")],
    observe: Annotated[
        bool, typer.Option("--observe", help="First let these rows describe their new codes.")
    ] = False,
    decimal: options.Decimal = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Encode another file. The other columns and the order of the rows stay as they are."""
    check_outputs([model, file], [out])
    encoder = load_encoder(model)
    source = TableFile(file, decimal=decimal, encoding=encoding, having=encoder.code_columns_)
    apply_file(encoder, source, out, observe)
    say(f"Wrote {out}.")


def sql(
    model: Model,
    table: Annotated[str, typer.Option(help="The table to encode, as SQL names it.")] = "data",
    dialect: Annotated[str, typer.Option(help="A dialect that sqlglot knows.")] = "duckdb",
    lookup: Annotated[
        Path | None,
        typer.Option(help="Write the values to this file, and join the table of its name."),
    ] = None,
) -> None:
    """Print an encoder as one SQL query."""
    check_outputs([model], [lookup])
    encoder = load_encoder(model)
    name = lookup.stem if lookup else None
    query = encoder.to_sql(table, dialect, lookup=name)
    if lookup:
        write_table(encoder.lookup_table(), lookup)
        say(f"Wrote {lookup}. Load it as the table {name}, with code_key as text.")
    print(query)
