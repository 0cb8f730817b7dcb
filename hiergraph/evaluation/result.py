"""`Evaluation`: the measurements, with their charts and files."""

from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from hiergraph.core.outputs import staged_folder
from hiergraph.evaluation import plots, report
from hiergraph.evaluation.measurements import Measurements
from hiergraph.evaluation.published import beside_published, markdown
from hiergraph.evaluation.recipe import Origin, program
from hiergraph.io.writing import write_table

TABLES = ("metrics", "differences", "codes")


class Evaluation(Measurements):
    """The result of :func:`hiergraph.evaluate`.

    ``print`` it for the verdict. The ``plot_`` methods give the report's charts as Plotly figures.

    Attributes
    ----------
    verdict : Verdict
        The advice on the first code column, which all charts are about.
    verdicts : dict of Verdict
        The advice on each code column, beside the others.
    metrics : DataFrame
        One row per method, model, split and metric, with a 95% interval.
    differences : DataFrame
        Each other method's scores less the advised one's, with paired intervals.
    codes : DataFrame
        Each code column's verdict, and its gain on each split.
    calibration : DataFrame
        Predicted and actual means, by method and tenth of the predictions.
    gain_by_count : DataFrame
        Each method's gain in bands of the code's number of training rows.
    scores : Scores
        Its ``difference(method, other, split)`` compares any two methods.
    tree : DataFrame
        Each node's parent, label, title, rows, raw mean, own weight and value, fitted on all rows.
    variances : DataFrame
        The variance of each level's effects, and its share.
    map : CodeMap or None
        The codes' graph vectors in two dimensions. None without predictors.
    dependence : dict of Dependence
        SHAP values and partial dependence, by method.
    notes : list of str
        Rows dropped, columns left out, codes that did not match.
    source : str
        The name of the data, shown in the report and the picture.

    See Also
    --------
    hiergraph.evaluate : Runs the evaluation.
    """

    plot_comparison = plots.comparison
    plot_differences = plots.differences
    plot_calibration = plots.calibration
    plot_gain_by_count = plots.gain_by_count
    plot_variances = plots.level_variances
    plot_map = plots.code_map
    plot_silhouettes = plots.silhouettes
    plot_shap = plots.shap_dependence
    plot_partial_dependence = plots.partial_dependence

    def read_from(self, origin: Origin) -> None:
        """Let the verdict's program read the rows, and fit on them."""
        (recipe,) = (m.recipe for m in self.methods if m.recipe and m.name == self.verdict.method)
        self.verdict = replace(self.verdict, python=program(self.problem, recipe, origin))
        self.verdicts[self.problem.code] = self.verdict

    def compare_with(self, published: dict[str, Any]) -> None:
        """Set a study's figures and findings beside these, for :meth:`write`.

        Parameters
        ----------
        published : dict
            The ``[published]`` part of a config, as in ``configs/sba.toml``.
        """
        silhouettes = self.map.silhouettes if self.map else pd.Series(dtype=float)
        self.published = beside_published(self.scores, silhouettes, published)
        rows, theirs = len(self.problem.y), published["rows"]
        part = "a sample, so expect wider intervals" if rows < 0.9 * theirs else "as many or more"
        self.notes.append(
            f"The published figures are from {published['source']}, on {theirs:,} rows. "
            f"These {rows:,} rows are {part}."
        )

    def write(self, folder: str | PathLike[str]) -> None:
        """Write the report, the map and the tables. All appear or none.

        The files are ``report.html``, ``tsne.png``, ``metrics.csv``, ``differences.csv`` and
        ``codes.csv``; after :meth:`compare_with`, also ``published.md``.

        Parameters
        ----------
        folder : str or path-like
            Where to write them. It is made if need be.
        """
        with staged_folder(folder) as scratch:
            for name in TABLES:
                table = getattr(self, name)
                rounded = {end: table[end].map(_six_digits) for end in ("value", "low", "high")}
                write_table(table.assign(**rounded), scratch / f"{name}.csv")
            (scratch / "report.html").write_text(report.render(self), encoding="utf-8")
            if self.map:
                self.map.save(scratch / "tsne.png", f"{self.source}: codes of {self.problem.code}")
            else:
                blank = Figure(figsize=(6, 1))
                blank.suptitle("No map: it is learned from the predictors, and there are none.")
                blank.savefig(scratch / "tsne.png")
            if self.published:
                notes = "".join(f"- {note}\n" for note in [self.design, *self.notes])
                title = f"# {self.source} beside the published study"
                text = f"{title}\n\n{notes}\n{markdown(self.published)}"
                (scratch / "published.md").write_text(text, encoding="utf-8")

    def __repr__(self) -> str:
        if len(self.verdicts) < 2:
            return str(self.verdict)
        lines = [
            f"  {name}: {verdict.decision}, {verdict.overall.figures}"
            for name, verdict in self.verdicts.items()
        ]
        return "\n".join(
            ["Loss removed by each code, beside the others:", *lines, "", str(self.verdict)]
        )


def _six_digits(value: float) -> float:
    return float(f"{value:.6g}")
