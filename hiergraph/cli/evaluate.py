"""``hiergraph evaluate``: does this code, and its hierarchy, help a model?"""

from pathlib import Path
from typing import Annotated

import typer

from hiergraph.cli import options
from hiergraph.cli.config import load_table, read_settings
from hiergraph.cli.console import note, progress, say
from hiergraph.core.outputs import staged_folder
lazy from hiergraph import evaluation
lazy from hiergraph.evaluation import Evaluation


def evaluate(
    file: options.File,
    out: options.OutFolder = Path("out"),
    config: options.Config = None,
    target: options.Target = None,
    code: options.Code = None,
    task: options.Task = None,
    predictors: options.Predictors = None,
    exclude: options.Exclude = None,
    titles: options.Titles = None,
    study: Annotated[
        bool | None, typer.Option(help="Add the published study's encodings, network and split.")
    ] = None,
    sizes: options.Sizes = None,
    splits: Annotated[int | None, typer.Option(help="How many folds of codes to run.")] = None,
    seed: options.OptionalSeed = None,
    decimal: options.Decimal = None,
    encoding: options.OptionalEncoding = None,
) -> None:
    """Compare encodings on seen, rare and unseen codes, and say which to use.

    Writes report.html, metrics.csv and tsne.png.
    """
    settings = read_settings(
        config,
        required=["target", "code"],
        **{"target": target, "code": code, "task": task, "titles": titles, "study": study},
        **{"predictors": predictors, "exclude": exclude, "sizes": sizes, "splits": splits},
        **{"seed": seed, "decimal": decimal, "encoding": encoding},
    )
    options.check_outputs([file], [out / "metrics.csv"])
    with staged_folder(out) as scratch:
        loaded = load_table(file, settings)

        keys = ("task", "predictors", "exclude", "study", "sizes", "splits")
        result = evaluation.evaluate(
            loaded.table,
            settings["target"],
            loaded.code.column,
            loaded.code.hierarchy,
            titles=loaded.titles,
            random_state=settings.get("seed", 0),
            progress=progress,
            **{key: settings[key] for key in keys if key in settings},
        )
        result.source = file.name
        result.notes[:0] = loaded.notes
        if "published" in settings and settings.get("study"):
            result.compare_with(settings["published"])
        result.write(scratch)
    report_on(result, out)


def report_on(result: Evaluation, out: Path) -> None:
    for line in result.notes:
        note(line)
    print(f"\n{result.verdict}\n", flush=True)
    say(f"Wrote {out / 'report.html'}, with metrics.csv and tsne.png beside it.")
