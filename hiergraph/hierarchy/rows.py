"""A frame's rows grouped by node: the one pass over the rows, in memory or on an engine."""

from collections.abc import Iterable, Sequence

import narwhals as nw
import numpy as np

from hiergraph.core.folds import Folds
from hiergraph.core.frames import Eager, Floats, Ints, Lazy, Term, collected
from hiergraph.core.lazy import column_of, compared_exactly
from hiergraph.hierarchy.kinds import Hierarchy
from hiergraph.hierarchy.stand_ins import completed
from hiergraph.hierarchy.text import MAX_CODES, Spelling, too_many_codes
from hiergraph.hierarchy.tree import Tree

# Nodes times classes times folds. A fit holds about ten arrays of this size.
MAX_CELLS = 200_000_000


class Rows:
    """Rows in memory. ``tree`` holds the paths of their codes, and ``node`` each row's node."""

    def __init__(
        self, frame: Eager, column: str, hierarchy: Hierarchy, known: Sequence[Spelling] | None
    ) -> None:
        codes = hierarchy.read(frame, column, known)
        paths = completed(codes.paths, len(hierarchy.columns))
        self.column, self.hierarchy = column, hierarchy
        self._tree, nodes = Tree.build(paths)
        self.node, self._spellings = nodes.take(codes.index), codes.spellings

    @property
    def tree(self) -> Tree:
        return self._tree

    @property
    def spellings(self) -> tuple[Spelling, ...]:
        return self._spellings

    def place_on(self, other: Rows) -> None:
        """Move to the tree of ``other``, which has these codes too."""
        self.node = other.tree.locate(self.tree.paths())[0][self.node - 1]
        self._tree, self._spellings = other.tree, other.spellings

    def sum(self, terms: Iterable[Term], folds: Folds | None = None, classes: int = 1) -> Floats:
        """Shape (n_terms, n_folds, n_nodes): each term summed over each node's own rows."""
        cell, shape = self.cells(folds), (folds.size if folds else 1, len(self.tree))
        self.check_room(shape[0], classes)
        sums = [np.bincount(cell, term, shape[0] * shape[1]) for term in terms]
        return np.array(sums, np.float64).reshape(-1, *shape)

    def check_room(self, n_folds: int, classes: int) -> None:
        """Refuse sums that would not fit in memory."""
        if len(self.tree) * n_folds * classes > MAX_CELLS:
            raise ValueError(
                f"Column {self.column!r} has {len(self.tree):,} nodes. Times {classes} class(es) "
                f"and {n_folds} fold(s), that is over the limit of {MAX_CELLS:,}. Merge classes, "
                "use fewer folds, or cut the codes to a coarser level."
            )

    def cells(self, folds: Folds | None) -> Ints:
        """Each row's position in a flattened array of shape (n_folds, n_nodes)."""
        if folds is None:
            return self.node
        cell = np.multiply(folds.of_row, len(self.tree), dtype=np.int64)
        cell += self.node
        return cell


class EngineRows(Rows):
    """Rows that stay in an engine. Each sum is one ``GROUP BY``.

    The first sum also finds the tree and the spellings. Asked for before that, they cost a scan.
    """

    def __init__(
        self, frame: Lazy, column: str, hierarchy: Hierarchy, known: Sequence[Spelling] | None
    ) -> None:
        self.frame: Lazy = compared_exactly(frame)
        self.column, self.hierarchy, self.known = column, hierarchy, known
        self._first: Rows | None = None

    @property
    def _groups(self) -> Rows:
        """The distinct codes, as the first scan found them."""
        if self._first is None:
            self.sum([None])
        assert self._first is not None
        return self._first

    @property
    def tree(self) -> Tree:
        return self._groups.tree

    @property
    def spellings(self) -> tuple[Spelling, ...]:
        return self._groups.spellings

    def sum(self, terms: Iterable[Term], folds: Folds | None = None, classes: int = 1) -> Floats:
        named = {f"_term_{i}": term for i, term in enumerate(terms)}
        columns = {name: term for name, term in named.items() if term is not None}
        keys = {f"_key_{i}": n for i, n in enumerate((*self.hierarchy.columns, self.column))}
        columns |= {key: column_of(self.frame, name) for key, name in keys.items()}
        fold = {"_fold": folds.of_row} if folds else {}
        sums = [nw.col(name).sum() if name in columns else nw.len().alias(name) for name in named]
        grouped = self.frame.select(**columns, **fold).group_by(*keys, *fold).agg(sums)
        most = MAX_CODES * (folds.size if folds else 1)
        # Polars holds its groups in this process anyway, and a limit would cost it more memory.
        table = collected(grouped if grouped.implementation.is_polars() else grouped.head(most + 1))
        if len(table) > most:
            raise too_many_codes(self.column)
        cells = Rows(table.rename(keys), self.column, self.hierarchy, self.known)
        if self._first is None:
            self._first = cells
        else:
            # An engine returns its groups in any order.
            cells.place_on(self._first)
        folds = Folds(table["_fold"].to_numpy(), folds.size) if folds else None
        return cells.sum(
            (table[name].cast(nw.Float64).to_numpy() for name in named), folds, classes
        )


def group_rows(
    frame: Eager | Lazy, column: str, hierarchy: Hierarchy, known: Sequence[Spelling] | None = None
) -> Rows:
    """Group ``frame`` by the codes in ``column``; ``known`` is how training spelt them."""
    if isinstance(frame, nw.LazyFrame):
        return EngineRows(frame, column, hierarchy, known)
    return Rows(frame, column, hierarchy, known)
