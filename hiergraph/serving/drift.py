"""How new rows differ from those of training, node by node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, xlogy
lazy from matplotlib.figure import Figure

from hiergraph.blend.blender import Blender, Settings
from hiergraph.blend.rules import Rule
from hiergraph.core.frames import Eager, Floats, Ints, examples, paired
from hiergraph.core.outputs import staged_folder
from hiergraph.core.response import Response, read_response
from hiergraph.core.target import Target
from hiergraph.core.tasks import Task
from hiergraph.hierarchy import Hierarchy, Tree
from hiergraph.hierarchy.tree import with_figures
from hiergraph.serving.codes import FittedCode
from hiergraph.serving.encoding import Encoding
lazy from hiergraph.io.writing import write_table

# The chance that any node is named when nothing has moved.
_FALSE_ALARMS = 0.04
# A node is tested if it has this many rows, since its z-score is only roughly normal.
_FEWEST = 20
_PLOTTED = 15


class Expected(NamedTuple):
    """Shape (n_outputs, n_rows): each row's mean, its variance, and the mean's standard error."""

    mean: Floats
    variance: Floats
    error: Floats


class NewRows(NamedTuple):
    """The rows' weights, and their ``response``, in which a row with no outcome yet weighs 0."""

    weight: Floats
    response: Response | None

    @classmethod
    def read(cls, frame: Eager, target: Target, y: Any, weight: Any, exposure: Any) -> NewRows:
        if not len(frame):
            raise ValueError("X has no rows, so there is nothing to compare.")
        given = {} if weight is None else {"sample_weight": weight}
        every = read_response(frame, "regression", np.zeros(len(frame)), **given)
        weight = every.weighted(np.ones(len(frame)))
        if y is None or not (known := (values := pd.Series(paired(frame, y, "y"))).notna()).any():
            return cls(weight, None)
        filled = values.fillna(values[known].iloc[0]).infer_objects().to_numpy()
        response = read_response(frame, target.task, filled, exposure=exposure)
        if target.classes and (odd := set(response.target.values or ()) - set(target.values or ())):
            raise ValueError(
                f"y has {examples(odd)}, and training had {examples(target.values or ())}."
            )
        return cls(weight, replace(response, target=target, weight=weight * known.to_numpy()))


@dataclass(frozen=True)
class Compared:
    """A code column: the training rows at and below each node, and each new row's cell.

    With several codes a row, ``cell`` is by code, and ``row`` has the row of each.
    """

    column: str
    hierarchy: Hierarchy
    tree: Tree
    trained: Floats
    labelled: Any
    cell: Ints
    row: Any
    expected: Expected | None

    @classmethod
    def of_code(cls, code: FittedCode, frame: Eager, expected: Expected | None) -> Compared:
        cell, _, entries = code.locate(frame)
        row: Any = slice(None)
        if entries:
            cell, row = (np.delete(own, entries.starts) for own in (cell, entries.row))
        trained = code.figures["count"][0]
        return cls(
            code.column, code.hierarchy, code.tree, trained, code.labelled, cell, row, expected
        )

    @classmethod
    def of_encoding(cls, own: Encoding, frame: Eager, response: Response | None) -> Compared:
        """An encoder is no model, so it expects each code's blended mean, with no netting."""
        cell, expected = own.matcher.match(frame, strict=False), None
        if response is not None:
            sums = own.all_sums
            raw = {
                name: s for name, s in sums.sums.items() if name in ("count", "exposure", "total")
            }
            blender = Blender.fit(Settings(Rule()), (), sums, None)
            assert blender.variances is not None
            plain = replace(sums, sums=raw)
            blend, value = blender.blend(plain)
            errors = [
                blender.standard_errors(plain, blend, value, known) for known in (True, False)
            ]
            mean, error = (
                np.concatenate(cells, -1)[0].take(cell, axis=1) for cells in ([value] * 2, errors)
            )
            size, task = 1.0 if response.exposure is None else response.exposure, plain.family.task
            variance = task.variance(mean) * size
            expected = Expected(mean * size, variance, error * size)
        trained = own.tree.roll_up(own.sums.count[0])
        return cls(
            own.column, own.hierarchy, own.tree, trained, own.labelled, cell, slice(None), expected
        )


@dataclass(frozen=True)
class Drift:
    """What ``drift`` found. Print it for a summary.

    Attributes
    ----------
    new_codes : Series
        By column, the share of rows with a code that training lacked.
    stability : DataFrame
        Each level's population stability index ``psi``, and what ``chance`` alone would give. Above
        chance, 0.1 is commonly read as a shift, and 0.25 as a large one.
    nodes : DataFrame
        Each node's share of the rows in training and now, and their z-score. Given outcomes, also
        the ``actual`` and ``expected`` sums, a 95% interval for the actual one, and its z-score.
    moved : DataFrame
        The nodes whose ``share`` or ``outcome`` has moved beyond chance, the clearest first.
    """

    new_codes: pd.Series
    stability: pd.DataFrame
    nodes: pd.DataFrame
    moved: pd.DataFrame

    @classmethod
    def of(cls, codes: Sequence[Compared], rows: NewRows, task: Task) -> Drift:
        tables, weight = [_nodes(code, rows, task) for code in codes], rows.weight
        nodes = pd.concat(tables, ignore_index=True).fillna({"title": ""})
        levels = [level for code in codes for level in _stability(code, weight)]
        new = {code.column: np.average(_is_new(code), weights=weight[code.row]) for code in codes}
        stability = pd.DataFrame(levels, columns=["column", "level", "psi", "chance"])
        return cls(pd.Series(new, name="new codes"), stability, nodes, _moved(nodes))

    def __str__(self) -> str:
        lines = [
            f"{name}: {share:.1%} of the rows have a new code."
            for name, share in self.new_codes.items()
        ]
        lines += ["", self.stability.round(3).to_string(index=False), ""]
        if self.moved.empty:
            return "\n".join([*lines, "No node has moved beyond chance."])
        shown = self.moved.drop(columns=["level", "code"]).head(10).round(3).to_string(index=False)
        return "\n".join(
            [*lines, f"{len(self.moved)} change(s) beyond chance, the clearest first:", shown]
        )

    def plot(self) -> Figure:
        """The z-scores of the nodes that moved most; of the largest within chance, if none did."""
        nodes = (
            _ranked(self.nodes).head(_PLOTTED)[::-1]
            if self.moved.empty
            else self.moved.head(_PLOTTED)[::-1]
        )
        figure = Figure((8, 1.5 + 0.3 * len(nodes)), layout="constrained")
        axes = figure.subplots()
        axes.barh(range(len(nodes)), nodes["z"], color="0.7" if self.moved.empty else "C3")
        names = nodes["column"] + " " + nodes["path"] + ", " + nodes["what"]
        axes.set_yticks(range(len(nodes)), [name[-60:] for name in names], parse_math=False)
        axes.axvline(0, color="0.3", linewidth=0.8)
        title = (
            "No node has moved beyond chance" if self.moved.empty else "The nodes that moved most"
        )
        axes.set(xlabel="Standard errors from what training leads one to expect", title=title)
        return figure

    def write(self, folder: str | PathLike[str]) -> None:
        """Write ``stability.csv``, ``nodes.csv``, ``moved.csv`` and ``moved.png``."""
        with staged_folder(folder) as scratch:
            for name in ("stability", "nodes", "moved"):
                write_table(getattr(self, name), scratch / f"{name}.csv")
            self.plot().savefig(scratch / "moved.png", dpi=150)


def _is_new(code: Compared) -> Any:
    return ~np.append(code.labelled, np.zeros(len(code.tree), bool))[code.cell]


def _rows(code: Compared, terms: Floats) -> Floats:
    """Sums at and below each node of ``terms``, which has one for each cell."""
    return code.tree.roll_up(_by_cell(code, terms).sum(axis=0))


def _by_cell(code: Compared, terms: Floats) -> Floats:
    """Shape (2, n_nodes): sums over each node's own code, and over unknown codes below it."""
    return np.bincount(code.cell, terms, 2 * len(code.tree)).reshape(2, -1)


def _stability(code: Compared, weight: Floats) -> Iterator[list[Any]]:
    now, names = _rows(code, weight[code.row]), code.hierarchy.level_names(len(code.tree.levels))
    for name, level in zip(names, code.tree.levels, strict=True):
        counts = np.array([code.trained, now])[:, level.nodes]
        totals = np.array([[code.trained[0]], [now[0]]])
        # Nodes too small to compare go together, with the codes that end above this level.
        counts = counts[:, counts[0] * min(now[0] / code.trained[0], 1) >= 5]
        counts = np.hstack([counts, totals - counts.sum(axis=1, keepdims=True)])
        counts = counts[:, counts.sum(axis=0) > 1e-6].clip(0.5)
        before, after = counts / totals
        chance = (counts.shape[1] - 1) * (1 / totals).sum()
        yield [code.column, name, (after - before) @ np.log(after / before), chance]


def _nodes(code: Compared, rows: NewRows, task: Task) -> pd.DataFrame:
    tree, weight, response = code.tree, rows.weight[code.row], rows.response
    now, trained = _rows(code, weight), code.trained
    counts = np.array([[trained, trained[0] - trained], [now, now[0] - now]]).clip(0)
    alike = counts.sum(axis=0) * counts.sum(axis=1, keepdims=True) / (trained[0] + now[0])
    deviance = 2 * xlogy(counts, counts / alike.clip(1e-300)).sum(axis=(0, 1))
    z = np.sign(now / now[0] - trained / trained[0]) * np.sqrt(deviance.clip(0))
    figures = {"rows": now, "share_before": trained / trained[0], "share": now / now[0]}
    figures["share_z"] = np.where((now + trained >= _FEWEST) & (tree.depth > 0), z, np.nan)
    nodes = with_figures(tree.describe(trained + now > 0, code.hierarchy.titles), figures)
    nodes.insert(0, "column", code.column)
    nodes["path"] = nodes["path"].mask(nodes["level"] == 0, "(all)")
    if response is None or code.expected is None:
        return nodes
    parts, weight = [], response.weight[code.row]
    now = _rows(code, weight)
    for output, terms in enumerate(zip(response.outputs, *code.expected, strict=True)):
        y, mean, variance, error = (term[code.row] * weight for term in terms)
        if task.power is not None:
            # The noise of numbers is measured on these rows, within each code.
            residual = y - mean
            shift = np.bincount(code.cell, residual) / np.bincount(code.cell, weight).clip(1e-300)
            squares = (residual - weight * shift[code.cell]) ** 2 @ (1 / weight.clip(1e-300))
            share = 1 - np.count_nonzero(_by_cell(code, weight)) / max(weight.sum(), 1)
            if share < 0.2:
                squares, share = residual**2 @ (1 / weight.clip(1e-300)), 1.0
            variance = variance * squares / share / max(variance.sum(), 1e-300)
        actual, expected, variance = (_rows(code, term) for term in (y, mean, variance))
        # What training did not know: each code's own mean, and the mean of the node's codes.
        errors = _by_cell(code, error)
        spread = variance * (1 + now / trained.clip(1)) + tree.roll_up((errors**2).sum(axis=0))
        found, wanted = (sums / now.clip(1e-300) for sums in (actual, expected))
        # As a likelihood ratio, so that a few rare events are no surprise.
        z2 = now**2 * task.deviance(found, wanted) * task.variance(wanted) / spread.clip(1e-300)
        half = 1.96 * np.sqrt(spread)
        figures = {"actual": actual, "expected": expected, "lower": expected - half}
        figures |= {"upper": expected + half}
        z = np.sign(actual - expected) * np.sqrt(z2.clip(0))
        figures["outcome_z"] = np.where(now >= _FEWEST, z, np.nan)
        label = {"class": response.target.classes[output]} if len(response.outputs) > 1 else {}
        parts.append(with_figures(nodes, label | figures))
    return pd.concat(parts)


def _ranked(nodes: pd.DataFrame) -> pd.DataFrame:
    """Every test, with its chance ``p`` allowing for their number; levels count alike."""
    keys = [name for name in ("column", "level", "code", "path", "title", "class") if name in nodes]
    tests = []
    for what, before, now in (
        ("share", "share_before", "share"),
        ("outcome", "expected", "actual"),
    ):
        if now in nodes:
            own = {name: nodes[name] for name in keys}
            own |= {"what": what, "expected": nodes[before], "actual": nodes[now]}
            tested = nodes[f"{what}_z"].notna()
            if what == "share" and own.pop("class", None) is not None:
                tested &= ~nodes.duplicated(["column", "node"])
            tests.append(pd.DataFrame(own | {"z": nodes[f"{what}_z"]})[tested])
    table = pd.concat(tests, ignore_index=True)
    level = table.groupby(["column", "level", "what"], sort=False).ngroup().to_numpy()
    z, size = table["z"].to_numpy(), np.bincount(level)[level] * (level.max(initial=0) + 1)
    table["p"] = np.minimum(2 * ndtr(-np.abs(z)) * size, 1)
    # Far out, chances round to zero, so the order comes from their logarithms.
    return table.take(np.argsort(np.log(size) - z**2 / 2, kind="stable")).reset_index(drop=True)


def _moved(nodes: pd.DataFrame) -> pd.DataFrame:
    tests = _ranked(nodes)
    return tests[tests["p"] < _FALSE_ALARMS]
