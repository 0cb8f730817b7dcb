"""Input columns: what `fit` learns about each, and how its values become numbers or nodes."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from hiergraph.core.frames import Eager, examples, float_column, is_number, is_text, typed
from hiergraph.core.storage import State
from hiergraph.forecast.windows import Inputs
from hiergraph.hierarchy import Hierarchy, Tree
from hiergraph.hierarchy.matching import Matcher
from hiergraph.hierarchy.text import Spelling
from hiergraph.hierarchy.tree import path_keys


@dataclass(frozen=True)
class Number:
    """A numeric column, standardised. If training had blanks, a second channel flags them."""

    name: str
    mean: float
    std: float
    blanks: bool
    ratio: bool = False  # whether it is also read against the series' own recent values

    @classmethod
    def fit(cls, table: Eager, name: str, ratios: bool) -> Self:
        values = float_column(table[name])
        known = values[~np.isnan(values)]
        mean, std = (known.mean(), known.std()) if len(known) else (0.0, 0.0)
        # Nothing can be learned about a column that never varied, so it stays at zero.
        std = std if std > 1e-12 * abs(mean) else 0.0
        ratio = ratios and std and known.min() >= 0 and np.median(known) > 0
        ratio = ratio and np.ptp(known[known > 0])
        return cls(name, float(mean), float(std), len(known) < len(values), bool(ratio))

    def read(self, table: Eager) -> np.ndarray:
        column = typed(table[self.name])
        if column.null_count() == len(column):
            values = np.full(len(column), np.nan)
        elif is_number(column.dtype):
            values = float_column(column)
        else:
            raise ValueError(
                f"Column {self.name!r} was numeric in training, and now holds "
                f"{examples(column.unique(maintain_order=True))}. Convert it to numbers."
            )
        if (blank := np.isnan(values)).any() and not self.blanks:
            raise ValueError(
                f"Column {self.name!r} is blank or infinite in {blank.sum():,} rows, and never "
                "was in training. Fill them in."
            )
        return values

    def encode(self, values: np.ndarray) -> list[np.ndarray]:
        blank = np.isnan(values)
        scores = np.where(blank, 0, (values - self.mean) / (self.std or np.inf)).clip(-10, 10)
        return [scores, blank] if self.blanks else [scores]


@dataclass(frozen=True)
class Category:
    """A code column and its vocabulary, the tree of all paths seen in training."""

    name: str
    hierarchy: Hierarchy
    tree: Tree
    spellings: tuple[Spelling, ...]

    @classmethod
    def fit(cls, table: Eager, name: str, hierarchy: Hierarchy) -> Self:
        codes = hierarchy.read(table, name)
        # In sorted order, so that the order of the rows has no say in the initial weights.
        order = pc.sort_indices(path_keys(codes.paths))
        tree, _ = Tree.build([level.take(order) for level in codes.paths])
        return cls(name, hierarchy, tree, codes.spellings)

    @property
    def leaves(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.tree)), self.tree.parent)

    def encode(self, table: Eager) -> np.ndarray:
        """Each row's node: its code's, or its nearest known ancestor's, or 0 for unseen."""
        is_leaf = np.isin(np.arange(len(self.tree)), self.leaves)
        matcher = Matcher(self.name, self.hierarchy, self.spellings, self.tree, is_leaf)
        return matcher.nodes(table)

    def to_state(self) -> State:
        return {
            "name": self.name,
            "hierarchy": self.hierarchy.to_state(),
            "tree": self.tree.to_state(),
            "spellings": [asdict(spelling) for spelling in self.spellings],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        hierarchy, tree = Hierarchy.from_state(state["hierarchy"]), Tree.from_state(state["tree"])
        return cls(state["name"], hierarchy, tree, tuple(Spelling(**s) for s in state["spellings"]))


@dataclass(frozen=True)
class Features:
    """The columns of one role: static, past, future or dates."""

    numbers: list[Number]
    categories: list[Category]

    @classmethod
    def fit(
        cls,
        table: Eager,
        names: Iterable[str],
        codes: Mapping[str, Hierarchy],
        ratios: bool = False,
    ) -> Self:
        """Text and the columns in ``codes`` are categories; ancestor columns are consumed.

        With ``ratios``, positive numbers also give their logarithms, as the last channels.
        """
        names = list(dict.fromkeys(names))
        ancestors = {column for name in names if name in codes for column in codes[name].columns}
        numbers, categories = [], []
        for name in names:
            dtype = typed(table[name]).dtype
            if name in ancestors and name not in codes:
                continue
            if name in codes or is_text(dtype):
                categories.append(Category.fit(table, name, codes.get(name, Hierarchy())))
            elif is_number(dtype):
                numbers.append(Number.fit(table, name, ratios))
            else:
                raise TypeError(f"Column {name!r} is of type {dtype}. Make it text or numbers.")
        return cls(numbers, categories)

    @property
    def columns(self) -> list[str]:
        """The columns that `encode` reads."""
        coded = [name for c in self.categories for name in (*c.hierarchy.columns, c.name)]
        return list(dict.fromkeys([*(number.name for number in self.numbers), *coded]))

    @property
    def channels(self) -> list[str]:
        """The column behind each numeric channel."""
        plain = [number.name for number in self.numbers for _ in range(1 + number.blanks)]
        return plain + self.ratios

    @property
    def ratios(self) -> list[str]:
        return [number.name for number in self.numbers if number.ratio]

    def encode(self, table: Eager) -> Inputs:
        numbers = np.empty((len(table), len(self.channels)), np.float32)
        nodes = np.empty((len(table), len(self.categories)), np.int32)
        channels, logs = iter(numbers.T), iter(numbers.T[numbers.shape[1] - len(self.ratios) :])
        for number in self.numbers:
            values = number.read(table)
            for encoded in number.encode(values):
                next(channels)[:] = encoded
            if number.ratio:
                next(logs)[:] = np.log(np.where(values > 0, values, np.nan))
        for i, category in enumerate(self.categories):
            nodes[:, i] = category.encode(table)
        return Inputs(numbers, nodes)

    def to_state(self) -> State:
        return {
            "numbers": [asdict(number) for number in self.numbers],
            "categories": [category.to_state() for category in self.categories],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        numbers = [Number(**number) for number in state["numbers"]]
        return cls(numbers, [Category.from_state(category) for category in state["categories"]])
