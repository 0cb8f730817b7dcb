"""A hierarchy whose codes were revised: the codes that a revision links share a branch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hiergraph.hierarchy.concordance import in_order, read_links
from hiergraph.hierarchy.kinds import Hierarchy
from hiergraph.hierarchy.revisions import Revisions
from hiergraph.hierarchy.stand_ins import StandIns
from hiergraph.hierarchy.text import SEPARATOR, TEXT, Spelling, strings
from hiergraph.hierarchy.tree import Path, Paths, Tree, as_tuples, path_keys, replaced

# A longer line of successors shares the last of these levels.
_GENERATIONS = 8


@dataclass(frozen=True, repr=False)
class Recoded(Hierarchy):
    """See :meth:`Hierarchy.recoded`. Codes are read by ``base``, and then their paths are moved.

    ``steps``, ``olds`` and ``news`` have an entry for each link. The codes were ``numeric`` if
    the table held them as numbers whose zeros ``base`` can't restore.
    """

    base: Hierarchy
    steps: tuple[int, ...]
    olds: tuple[str, ...]
    news: tuple[str, ...]
    numeric: bool

    kind = "recoded"

    @classmethod
    def of(
        cls, earlier: Hierarchy, table: Any, old: str, new: str, revision: str | None
    ) -> Recoded:
        if not isinstance(earlier, Recoded):
            earlier = cls(earlier, (), (), (), False, width=earlier.width, ignore=earlier.ignore)
        links, numeric = read_links(table, old, new, revision)
        for side in ("old", "new"):
            text = pa.array(links[side], TEXT)
            links[side] = strings(earlier.clean(text, earlier.unpadded(text, numeric)))
        links = links.dropna(subset=["old", "new"]).drop_duplicates()
        steps = in_order(links) if links["revision"].isna().any() else links["revision"]
        return replace(
            earlier,
            steps=(*earlier.steps, *(steps.astype(int) + max(earlier.steps, default=-1) + 1)),
            olds=(*earlier.olds, *links["old"]),
            news=(*earlier.news, *links["new"]),
            numeric=earlier.numeric or (numeric and not earlier.restores_zeros),
        )

    @property
    def reused(self) -> list[str]:
        """The codes that the revisions give two meanings."""
        return sorted(self._revisions.reused)

    @cached_property
    def moves(self) -> dict[Path, Path]:
        """From the path that ``base`` gives a code to its path here; below any ancestor columns."""
        revisions, own = self._revisions, self._own
        lines = revisions.lines
        # A family stands where its newest member does, of those that have ancestors.
        ranked = sorted(lines, key=lambda c: (len(own[c]) > 1, revisions.latest[c], -len(lines[c])))
        places = {lines[code][0]: own[code] for code in ranked}
        for head, place in places.items():
            # The old code may be an ancestor of the new, as M54.5 is of M54.50.
            within = head in own and place[: len(own[head])] == own[head]
            places[head] = own[head] if within else (*place[:-1], head)
        return {
            own[code]: (*places[head], *rest[:_GENERATIONS][:-1], *rest[-1:])
            for code, (head, *rest) in lines.items()
        }

    def moved(self, paths: Paths) -> Paths:
        """The paths of ``base`` as they are here. Whatever lies below a code moves with it."""
        first = len(self.columns)
        found: dict[int, tuple[int, Path]] = {}
        for depth in self._depths:
            if first + depth <= len(paths):
                keys = strings(path_keys(paths[first : first + depth]))
                found |= {i: move for i, key in enumerate(keys) if (move := self._keyed.get(key))}
        rows = as_tuples([level.take(pa.array(found, pa.int64())) for level in paths])
        changes = {
            i: (*path[:first], *target, *path[first + depth :])
            for (i, (depth, target)), path in zip(found.items(), rows, strict=True)
        }
        return replaced(paths, changes)

    def as_written(self, paths: Sequence[Path]) -> list[Path]:
        """The reverse of :meth:`moved`, and the other members of those paths' families."""
        first, sources, families = len(self.columns), defaultdict(list), defaultdict(list)
        for source, target in self.moves.items():
            sources[target].append(source)
            families[target[0]].append(source)
        written = [] if first else list(self.moves)
        for path in paths:
            above, own = path[:first], path[first:]
            ends = (n for n in range(len(own), 0, -1) if own[:n] in sources)
            end = next(ends, 0)
            written += [(*above, *source, *own[end:]) for source in sources.get(own[:end], [()])]
            if first and len(own) == 1:
                written += [(*above, *source) for source in families.get(own[0], ())]
        return written

    def split(self, texts: list[pa.Array]) -> Paths:
        return self.moved(self.base.split(texts))

    def stand_ins(self, tree: Tree, labelled: Any) -> StandIns:
        """A listed code without rows is looked up as its nearest relative that has some."""
        found, first = self.base.stand_ins(tree, labelled), len(self.columns)
        trained, nodes = as_tuples(tree.paths(labelled.nonzero()[0])), set(as_tuples(tree.paths()))
        # For each branch, the training codes in it; and the ancestor columns that it stands under.
        held, places = defaultdict(list), defaultdict(set)
        for path in trained:
            for n in range(first + 1, len(path) + 1):
                held[path[:n]].append(path)
                places[path[first:n]].add(path[:first])
        placed = {code: self.moves.get(path, path) for code, path in self._own.items()}
        rows_of = {path[first:]: path for path in trained}
        for code, path in placed.items():
            line = self._revisions.lines.get(code, [])
            if line and (home := found.if_blank.get((first, path[0]))):
                # A successor is found also if it is filed under other ancestors.
                found.if_full[first, path[0]] = home
            head = len(path) - min(len(line[1:]), _GENERATIONS)
            for above in places.get(path[:head], ()) if line else ():
                upward = ((*above, *path[:n]) for n in range(len(path), head - 1, -1))
                own, nearest = (*above, *path), next(filter(held.__contains__, upward))
                # An observed code has a value of its own.
                if own == nearest or own not in nodes:
                    found.paths[own] = nearest if held[nearest][1:] else held[nearest][0]
            if path[:head] in places:
                continue
            relatives = self._revisions.relatives(code, distant=path[:1] not in places)
            if other := next(filter(None, (rows_of.get(placed[c]) for c in relatives)), None):
                if not first:
                    found.paths[path] = other
                elif len(path) == 1:
                    found.if_blank[first, path[0]] = found.if_full[first, path[0]] = other
        return found

    def identify(self, paths: Paths) -> pa.Array:
        return self.base.identify(paths)

    def unplaced(self, tree: Tree) -> Any:
        listed = np.asarray(pc.is_in(tree.labels, pa.array(self._own, TEXT)))
        return self.base.unplaced(tree) & ~listed

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"base": self.base.to_state()}

    # How a code is written and read is left to the base.

    @property
    def columns(self) -> tuple[str, ...]:
        return self.base.columns

    @property
    def titles(self) -> dict[str, str]:  # type: ignore[override]
        return self.base.titles

    @property
    def keeps_point_zero(self) -> bool:
        return self.base.keeps_point_zero

    @property
    def restores_zeros(self) -> bool:
        return self.base.restores_zeros

    def level_names(self, depth: int) -> list[str]:
        return self.base.level_names(depth)

    def check_cells(self, text: pa.Array, column: str) -> None:
        self.base.check_cells(text, column)
        for code in strings(text.filter(pc.starts_with(text, "0"))) if self.numeric else ():
            if code.lstrip("0") in self._own and code not in self._own:
                raise ValueError(
                    f"Column {column!r} has the code {code!r}, and the concordance holds numbers, "
                    "which have lost any leading zeros. Read the concordance as text."
                )

    def unpadded(self, text: pa.Array, numeric: bool) -> tuple[int, ...]:
        return self.base.unpadded(text, numeric)

    def clean(self, text: pa.Array, unpadded: Sequence[int] = ()) -> pa.Array:
        return self.base.clean(text, unpadded)

    @cached_property
    def _spelling(self) -> Spelling:
        listed = Spelling.of(pa.array(self.olds + self.news, TEXT), numeric=False)
        return self.base._spelling.join(listed, "of the concordance")

    @cached_property
    def _revisions(self) -> Revisions:
        return Revisions(zip(self.steps, self.olds, self.news, strict=True))

    @cached_property
    def _own(self) -> dict[str, Path]:
        """Each listed code's path in ``base``."""
        codes = pa.array(self._revisions.latest, TEXT)
        paths = [codes] if self.columns else self.base.split([codes])
        return dict(zip(self._revisions.latest, as_tuples(paths), strict=True))

    @cached_property
    def _keyed(self) -> dict[str, tuple[int, Path]]:
        return {SEPARATOR.join(path): (len(path), to) for path, to in self.moves.items()}

    @cached_property
    def _depths(self) -> list[int]:
        return sorted(set(map(len, self.moves)))

    def __repr__(self) -> str:
        return f"{self.base!r}.recoded(<{len(self.olds)} rows>)"

    def __deepcopy__(self, memo: dict[int, Any]) -> Recoded:
        # Immutable, and scikit-learn copies parameters on every clone.
        return self
