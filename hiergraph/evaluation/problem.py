"""A table made ready for evaluation: its rows, target, codes and predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from hiergraph.core.checks import check_choice
from hiergraph.core.frames import Floats, Ints, as_list, eager, examples, typed_table
from hiergraph.core.names import match_column
from hiergraph.core.response import Response, read_response
from hiergraph.core.target import Target, check_labels
from hiergraph.core.tasks import ENCODER_TASKS
from hiergraph.evaluation.copies import Copies, find_copies
from hiergraph.evaluation.roles import Roles, amounts, spelt_out
from hiergraph.graph.code_map import TOP_LEVEL
from hiergraph.hierarchy import Hierarchy, Tree
from hiergraph.hierarchy.rows import group_rows
from hiergraph.hierarchy.text import TEXT, loose, written_alike
from hiergraph.predictors.screen import Choice, choose_predictors

MOST_CLASSES = 50
_FEWEST_ROWS = 30
_FEWEST_CODES = 5
_NO_ROLES = Roles()


@dataclass(eq=False)
class Problem:
    """What is to be predicted, from what.

    Attributes
    ----------
    X : DataFrame
        The rows that have a code and a target. After :meth:`with_predictors`, its columns are
        the codes with their ancestors, the predictors and the time.
    y : ndarray
        Numbers, or positions among ``classes``, of which the last is the positive one.
    tree : Tree
    node : ndarray
        Each row's node in ``tree``.
    beside : dict
        The hierarchies of further code columns, which every model is given.
    weight, exposure : ndarray or None
    is_tally : bool
        Whether the rows were spelt out from a table of counts.
    choice : Choice
        The predictors, and why other columns are not.
    """

    X: pd.DataFrame
    y: np.ndarray
    target: str
    task: str
    classes: tuple[Any, ...]
    code: str
    hierarchy: Hierarchy
    tree: Tree
    node: Ints
    titles: Mapping[str, str]
    dropped: dict[str, int]
    beside: Mapping[str, Hierarchy]
    roles: Roles
    weight: Floats | None
    exposure: Floats | None
    copies: Copies
    remarks: list[str]
    is_tally: bool
    choice: Choice = field(default_factory=Choice)

    @classmethod
    def of(
        cls,
        table: Any,
        target: str,
        code: str,
        hierarchy: Hierarchy | None = None,
        task: str = "auto",
        titles: Mapping[Any, str] | pd.Series | None = None,
        *,
        beside: Mapping[str, Hierarchy | None] | None = None,
        roles: Roles = _NO_ROLES,
        positive: Any = None,
    ) -> Problem:
        """See :func:`evaluate` for the arguments."""
        frame = typed_table(eager(table, "evaluate"))
        target, code = (match_column(str(name), frame.columns) for name in (target, code))
        hierarchy = _hierarchy(hierarchy)
        others = {match_column(n, frame.columns): _hierarchy(h) for n, h in (beside or {}).items()}
        if target in (coded := code_columns({code: hierarchy} | others)):
            raise ValueError(f"{target!r} can't be both the target and a code. Name another.")
        roles = roles.matched(frame.columns, [target, *coded])

        has_target = ~_is_blank(frame[target])
        has_code = ~_is_blank(frame[code])
        if getattr(hierarchy, "base", hierarchy).kind == "naics":
            # Loan and business registers write 0 for an unknown industry. As one huge code, it
            # would outweigh all other unseen codes.
            has_code &= ~frame[code].astype(str).str.fullmatch(r"\s*0+(\.0)?\s*")
        dropped = {f"no {target}": ~has_target, f"no {code}": has_target & ~has_code}
        kept = has_target & has_code
        if roles.time is not None:
            dropped[f"no {roles.time}"] = kept & _is_blank(frame[roles.time])
            kept &= ~dropped[f"no {roles.time}"]
        for name in filter(None, (roles.weight, roles.exposure)):
            # An outcome with no exposure is kept, to be refused below.
            idle = (frame[name] == 0).fillna(False) & (name == roles.weight or frame[target] == 0)
            dropped[f"{name} is 0"] = kept & idle
            kept &= ~idle
        frame = frame[kept].reset_index(drop=True)
        if len(frame) < 2:
            used = [code, target, *roles.columns]
            raise ValueError(f"Only {len(frame)} row(s) have a value in each of {examples(used)}.")
        remark = ""
        if roles.weight is not None:
            frame[roles.weight] = amounts(frame, roles.weight, "weight")
            frame, remark = spelt_out(frame, target, roles.weight)
        weight = amounts(frame, roles.weight, "weight")
        exposure = amounts(frame, roles.exposure, "exposure")
        task, classes, y = _read_target(frame[target], task, exposure)
        if positive is not None:
            classes, y = _with_positive(classes, y, positive, target)

        grouped = group_rows(nw.from_native(frame), code, hierarchy)
        tree, node = grouped.tree, grouped.node
        if (n_codes := len(np.unique(node))) < _FEWEST_CODES or len(frame) < _FEWEST_ROWS:
            raise ValueError(
                f"Column {code!r} has {n_codes} distinct code(s), such as "
                f"{examples(frame[code].unique()[:3])}, in {len(frame)} rows. Holding codes out "
                f"takes at least {_FEWEST_CODES} codes and {_FEWEST_ROWS} rows."
            )
        counts = {reason: int(rows.sum()) for reason, rows in dropped.items() if rows.any()}
        named = spelt_titles(hierarchy, titles)
        return cls(
            *(frame, y, target, task, classes, code, hierarchy, tree, node, named, counts),
            beside=others,
            roles=roles,
            weight=weight,
            exposure=exposure,
            copies=Copies(np.arange(len(y)), 0, False),
            remarks=[remark] if remark else [],
            is_tally=bool(remark),
        )

    def with_predictors(
        self, named: Sequence[str] | None = None, exclude: Sequence[str] = ()
    ) -> Problem:
        """With the ``named`` columns as predictors, or else all that pass the screen."""
        remarks, reserved = list(self.remarks), self.roles.columns
        if named is not None:
            named = [match_column(str(name), self.X.columns) for name in as_list(named)]
            # An amount may both weigh a row and describe it. Later times can't be learned.
            reserved = [name for name in reserved if name not in named or name == self.roles.time]
            if self.roles.time in named:
                named.remove(self.roles.time)
                remarks.append(f"Left out {self.roles.time}: it is the time.")
        choice = choose_predictors(
            nw.from_native(self.X),
            self.hierarchies,
            Response(Target(self.task, self.classes and tuple(range(len(self.classes)))), self.y),
            reserved=[self.target, *reserved],
            named=named,
            exclude=exclude,
        )
        times = as_list(self.roles.time)
        copies = self.copies
        # The cases of a table of counts are alike, and no copies.
        if not self.is_tally:
            described = self.X.drop(columns=[self.target, self.code, *times])
            copies = find_copies(described, [*choice.used, *self.beside], self.node, self.y)
        X = self.X[list(dict.fromkeys([*code_columns(self.hierarchies), *choice.used, *times]))]
        return replace(self, X=X, choice=choice, copies=copies, remarks=remarks)

    @property
    def hierarchies(self) -> dict[str, Hierarchy]:
        """Of every code column, this one first."""
        return {self.code: self.hierarchy, **self.beside}

    @property
    def rate(self) -> np.ndarray:
        """``y`` per unit of exposure."""
        return self.y if self.exposure is None else self.y / self.exposure

    @property
    def mass(self) -> Floats:
        """What a row counts for in a mean of :attr:`rate`."""
        given = (part for part in (self.weight, self.exposure) if part is not None)
        return np.prod([np.ones(len(self.y)), *given], axis=0)

    def given(self, rows: Any = slice(None)) -> dict[str, Any]:
        """The weights and exposure of these rows, as a fit takes them."""
        parts = {"sample_weight": self.weight, "exposure": self.exposure}
        return {role: part[rows] for role, part in parts.items() if part is not None}

    @property
    def predictors(self) -> list[str]:
        return self.choice.used

    @property
    def measure(self) -> str:
        """The name of a mean of :attr:`outcome`."""
        if self.roles.exposure:
            return f"{self.target} per {self.roles.exposure}"
        if not self.classes:
            return f"mean {self.target}"
        if self.classes == (0, 1):
            return f"{self.target} rate"
        return f"share with {self.target} = {self.classes[-1]}"

    @property
    def outcome(self) -> np.ndarray:
        """The target as one number a row; of classes, whether it is the last."""
        return (self.y == len(self.classes) - 1 if self.classes else self.y).astype(float)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each node's own label."""
        return self.tree.labels.to_numpy(zero_copy_only=False)

    @cached_property
    def names(self) -> np.ndarray:
        """Each node's label, followed by its parent's name where another node has it too."""
        names = self.labels.copy()
        for node in np.flatnonzero(pd.Index(names).duplicated(keep=False) & (self.tree.depth > 1)):
            names[node] = f"{names[node]} in {names[self.tree.parent[node]]}"
        return names

    @cached_property
    def levels(self) -> list[Ints]:
        return list(self.tree.ancestry[:, self.node])

    @cached_property
    def codes(self) -> pd.DataFrame:
        """By name, each code's ``rows``, ``rate``, ``title`` and, in a hierarchy, ``top level``."""
        nodes, code, sizes = np.unique(self.node, return_inverse=True, return_counts=True)
        totals = np.bincount(code, self.outcome * (1 if self.weight is None else self.weight))
        rows = pd.DataFrame({"rows": sizes, "rate": totals / np.bincount(code, self.mass)})
        rows["title"] = self.title(self.labels[nodes])
        if len(self.tree.levels) > 1:
            top = self.labels[self.tree.lineage(nodes)[0]]
            rows[TOP_LEVEL] = [
                f"{a} {b}".strip() for a, b in zip(top, self.title(top), strict=True)
            ]
        return rows.set_axis(self.names[nodes])

    def title(self, labels: Any) -> list[str]:
        titles = {**self.hierarchy.titles, **self.titles}
        return [titles.get(label, "") for label in labels]

    def notes(self) -> list[str]:
        """What a reader should know of the data, one sentence each."""
        notes = [f"Dropped {count:,} row(s): {reason}." for reason, count in self.dropped.items()]
        notes += self.remarks + self.choice.notes()
        codes = self.codes.assign(depth=self.tree.depth[np.unique(self.node)])
        codes = codes.sort_values("rows", ascending=False, kind="stable")
        bare = loose(pa.array(codes.index.tolist(), TEXT)).to_pylist()
        commonest = dict(zip(bare[::-1], codes.index[::-1], strict=True))
        pairs = zip(codes.index, map(commonest.__getitem__, bare), strict=True)
        miswritten = np.array([own != other and written_alike(own, other) for own, other in pairs])
        # Where codes spell out their paths, a short one is a top-level code by right.
        nested = TOP_LEVEL in codes and self.hierarchy.kind not in ("prefixes", "delimiter")
        strays = {
            "differ from a commoner code only in format": miswritten,
            "have no ancestor in the hierarchy": (codes["depth"] == 1) & nested,
            "match no title": (codes["title"] == "") & bool(self.titles),
        }
        notes += [
            f"{which.sum():,} code(s), in {codes['rows'][which].sum():,} rows, {what}, such as "
            f"{examples(codes.index[which][:5])}."
            for what, which in strays.items()
            if which.any()
        ]
        return notes


def code_columns(codes: Mapping[str, Any]) -> list[str]:
    """The code columns, each after those that hold its ancestors."""
    names = (n for code, source in codes.items() for n in (*getattr(source, "columns", ()), code))
    return list(dict.fromkeys(names))


def without_ancestors(hierarchy: Hierarchy) -> Hierarchy | None:
    """A flat code with the same spelling rules; None if there are none."""
    flat = Hierarchy(width=hierarchy.width, ignore=hierarchy.ignore)
    return None if flat == Hierarchy() else flat


def _hierarchy(given: Any) -> Hierarchy:
    hierarchy = Hierarchy() if given is None else getattr(given, "hierarchy_", given)
    if not isinstance(hierarchy, Hierarchy):
        raise TypeError(
            f"hierarchy is a Hierarchy, a fitted KMeansPyramid or None, not {hierarchy!r}. "
            "A pyramid learned fold by fold is always among the methods compared."
        )
    return hierarchy


def _with_positive(
    classes: tuple[Any, ...], y: np.ndarray, positive: Any, target: str
) -> tuple[tuple[Any, ...], np.ndarray]:
    if len(classes) != 2 or positive not in classes:
        held = f"the classes {examples(classes)}" if classes else "numbers"
        raise ValueError(
            f"positive is {positive!r}, and must name one of two classes. {target!r} holds {held}."
        )
    return (classes, y) if positive == classes[1] else (classes[::-1], 1 - y)


def _is_blank(column: pd.Series) -> pd.Series:
    blanks = [value for value in column.unique() if isinstance(value, str) and not value.strip()]
    return column.isna() | column.isin(blanks) if blanks else column.isna()


def _read_target(
    column: pd.Series, task: str, exposure: Floats | None
) -> tuple[str, tuple[Any, ...], np.ndarray]:
    about = f"The target {column.name!r}"
    if column.nunique() == 1:
        raise ValueError(f"{about} is {examples(column[:1])} in every row: nothing to predict.")
    check_choice(task, "task", ENCODER_TASKS)
    if exposure is not None and task not in ("auto", "count"):
        raise ValueError(
            f"An exposure divides a count or an amount, and the task is {task}. Give the task as "
            "count, which takes any target from zero up, or make that column the weight."
        )
    frame = nw.from_native(column.to_frame())
    response = read_response(frame, task, str(column.name), exposure=exposure)
    target, y = response.target, response.numbers
    if task == "auto" and target.task == "multiclass":
        check_labels(target.classes, about, written=True)
    if not target.classes:
        return target.task, (), y
    classes, sizes = np.array(target.values), np.bincount(y)
    if len(classes) > MOST_CLASSES or sizes.min() < 2:
        raise ValueError(
            f"{about} has {len(classes)} classes, the rarest being "
            f"{examples(classes[np.argsort(sizes)[:3]])}. An evaluation takes up "
            f"to {MOST_CLASSES}, each in several rows. Merge classes, or correct those cells."
        )
    return target.task, target.values or (), y


def spelt_titles(
    hierarchy: Hierarchy, titles: Mapping[Any, str] | pd.Series | None
) -> dict[str, str]:
    """Titles under the codes as written, and as the hierarchy spells them."""
    written = {
        str(code).strip(): str(title)
        for code, title in dict({} if titles is None else titles).items()
    }
    spelt = hierarchy.clean(pa.array(written, TEXT)).to_pylist()
    return dict(zip(spelt, written.values(), strict=True)) | written
