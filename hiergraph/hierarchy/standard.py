"""The kinds of hierarchy from prefixes, delimiters, columns and tables, and NAICS."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hiergraph.hierarchy.chapters import NAICS_SECTORS
from hiergraph.hierarchy.edges import (
    MAX_DEPTH,
    paths_from_edges,
    too_deep,
)
from hiergraph.hierarchy.kinds import Hierarchy
from hiergraph.hierarchy.listing import Extensions
from hiergraph.hierarchy.stand_ins import StandIns
from hiergraph.hierarchy.text import (
    NULL,
    TEXT,
    Spelling,
    has_length,
    loose,
    respelt,
    strings,
    trimmed,
    without_point_zero,
)
from hiergraph.hierarchy.tree import Paths, Tree, as_tuples, path_keys, replaced


@dataclass(frozen=True, repr=False)
class Prefixes(Hierarchy):
    lengths: tuple[int, ...]

    kind = "prefixes"
    # "541,511" is one number.
    separators: ClassVar = {";": 3, "|": 3, ",": 4}

    def unpadded(self, text: pa.Array, numeric: bool) -> tuple[int, ...]:
        """Those of ancestors, but for lengths to which training's codes have lost their zeros."""
        if self.width is None:
            return ()
        bare = respelt(text, None, self.ignore)
        bare = bare.filter(pc.match_substring_regex(bare, r"^[1-9]\d*$"))
        found = set(pc.unique(pc.utf8_length(bare)).to_pylist())
        # A code that lacks one digit has lost a zero, as a tenth of all codes would.
        lost = found if numeric or self.width - 1 in found else ()
        return tuple(n for n in self.lengths if n < self.width - 1 and n not in lost)

    def unplaced(self, tree: Tree) -> Any:
        short = np.asarray(pc.utf8_length(tree.labels)) < self.lengths[0]
        return super().unplaced(tree) & short

    def stand_ins(self, tree: Tree, labelled: Any) -> StandIns:
        """Short digits that training had in only one reading, with zeros or without, get that."""
        if self.width is None:
            return StandIns()
        had = np.flatnonzero(tree.roll_up(labelled))[1:]
        labels = tree.labels.take(had)
        short = pc.less(pc.utf8_length(labels), self.width)
        others = pc.if_else(short, respelt(labels, self.width, ""), pc.utf8_ltrim(labels, "0"))
        differ = pc.and_(
            pc.not_equal(others, labels), has_length(others, [*self.lengths, self.width])
        )
        paths = as_tuples(self.split([others.filter(differ)]))
        pairs = zip(paths, as_tuples(tree.paths(had[np.asarray(differ)])), strict=True)
        taken = set(strings(labels))
        return StandIns({other: path for other, path in pairs if other[-1] not in taken})

    def split(self, texts: list[pa.Array]) -> Paths:
        (code,) = texts
        length = pc.utf8_length(code)
        shortest, longest = (value.as_py() or 0 for value in pc.min_max(length).values())
        paths: Paths = []
        for above, stop in zip((0, *self.lengths), (*self.lengths, longest), strict=True):
            if paths and above >= longest:
                break
            label = code if stop >= longest else pc.utf8_slice_codeunits(code, 0, stop)
            if above >= shortest:
                label = pc.if_else(pc.greater(length, above), label, NULL)
            paths.append(label)
        return paths

    def _call(self) -> tuple[str, list[str]]:
        return ".from_prefixes", [str(list(self.lengths))]


@dataclass(frozen=True, repr=False)
class Naics(Prefixes):
    lengths: tuple[int, ...] = (2, 3, 4, 5, 6)

    kind = "naics"
    titles = NAICS_SECTORS
    separators: ClassVar = Prefixes.separators | {"/": 4, " ": 4}
    joined: ClassVar[dict[str, str]] = {
        **dict.fromkeys(["31", "32", "33"], "31-33"),
        **dict.fromkeys(["44", "45"], "44-45"),
        **dict.fromkeys(["48", "49"], "48-49"),
    }

    @property
    def _names(self) -> Sequence[str]:
        return ["sector", "subsector", "industry group", "industry", "national industry"]

    def unplaced(self, tree: Tree) -> Any:
        return ~np.asarray(pc.ascii_is_decimal(pc.replace_substring(tree.labels, "-", "")))

    def clean(self, text: pa.Array, unpadded: Sequence[int] = ()) -> pa.Array:
        """A joined sector is spelt as its first part, whose path is that sector alone."""
        if pc.ascii_is_decimal(text).false_count:
            text = pc.replace_substring_regex(text, "^(31|44|48)[-–](?:33|45|49)$", r"\1")
            text = without_point_zero(text)
        return text

    def split(self, texts: list[pa.Array]) -> Paths:
        top, *below = super().split(texts)
        return [pc.coalesce(_JOINED.take(pc.index_in(top, _PARTS)), top), *below]

    def _call(self) -> tuple[str, list[str]]:
        return ".naics", []


_PARTS, _JOINED = pa.array(Naics.joined, TEXT), pa.array(Naics.joined.values(), TEXT)


@dataclass(frozen=True, repr=False)
class Delimited(Hierarchy):
    delimiter: str

    kind = "delimiter"

    @property
    def keeps_point_zero(self) -> bool:
        return "." in self.ignore + self.delimiter

    def split(self, texts: list[pa.Array]) -> Paths:
        (code,) = texts
        # "/toys/lego" is the usual way to write a path from the top.
        rest = pc.utf8_slice_codeunits(code, len(self.delimiter))
        code = pc.if_else(pc.starts_with(code, self.delimiter), rest, code)
        parts = pc.split_pattern(code, self.delimiter, max_splits=MAX_DEPTH)
        sizes = pc.list_value_length(parts).fill_null(0).to_numpy()
        if sizes.max(initial=0) > MAX_DEPTH:
            raise too_deep(f"Code {code[sizes.argmax()].as_py()[:80]!r}")
        labels, first = trimmed(parts.flatten()), np.cumsum(sizes) - sizes
        return _ending_at_blanks(
            [
                labels.take(pa.array(first + level, mask=sizes <= level))
                for level in range(sizes.max(initial=1))
            ]
        )

    def identify(self, paths: Paths) -> pa.Array:
        return path_keys(paths)

    def _call(self) -> tuple[str, list[str]]:
        return ".from_delimiter", [repr(self.delimiter)]


@dataclass(frozen=True, repr=False)
class Columns(Hierarchy):
    ancestors: tuple[str, ...]

    kind = "columns"

    @property
    def columns(self) -> tuple[str, ...]:
        return self.ancestors

    @property
    def _names(self) -> Sequence[str]:
        return [*self.ancestors, "code" if "code" not in self.ancestors else "leaf"]

    def stand_ins(self, tree: Tree, labelled: Any) -> StandIns:
        trained = as_tuples(tree.paths(np.flatnonzero(labelled)))
        return StandIns.by_label(trained, len(self.ancestors))

    def identify(self, paths: Paths) -> pa.Array:
        return path_keys(paths)

    def _call(self) -> tuple[str, list[str]]:
        return ".from_columns", [str(list(self.ancestors))]


@dataclass(frozen=True, repr=False)
class Table(Hierarchy):
    children: tuple[str, ...]
    parents: tuple[str | None, ...]
    # Whether a code that is not listed may extend one that is.
    extensible: bool = False

    kind = "table"

    @cached_property
    def known(self) -> tuple[dict[str, int], Paths]:
        """The position of each code of the table among the paths, and those paths."""
        return paths_from_edges(self.children, self.parents)

    @cached_property
    def extensions(self) -> Extensions:
        if not self.extensible:
            return Extensions()
        return Extensions.of(self.known[0], list(zip(self.children, self.parents, strict=True)))

    @cached_property
    def positions(self) -> dict[str, int]:
        """As in :attr:`known`, and also for other spellings of the codes."""
        listed = self.known[0]
        return listed | {alias: listed[code] for alias, code in self.extensions.aliases}

    @cached_property
    def separators(self) -> dict[str, int]:  # type: ignore[override]
        listed = "".join(self.known[0])
        marks = Prefixes.separators.items() if self.extensions.lengths else ()
        return {mark: size for mark, size in marks if mark not in listed}

    def unplaced(self, tree: Tree) -> Any:
        """Unlisted codes that extend no listed one, or that are one in another format."""
        listed = pa.array(self.known[0], TEXT)
        if not (unlisted := ~np.asarray(pc.is_in(tree.labels, listed)))[1:].any():
            return unlisted
        alike = np.asarray(pc.is_in(loose(tree.labels), loose(listed)))
        return unlisted & (alike | (tree.depth == 1))

    def clean(self, text: pa.Array, unpadded: Sequence[int] = ()) -> pa.Array:
        bare = respelt(text, None, self.ignore)
        if self.width is None:
            return bare
        # The table's own inner codes are shorter than the width by right.
        listed = pa.array([code in self.known[0] for code in strings(bare)], pa.bool_())
        return pc.if_else(listed, bare, super().clean(text))

    def split(self, texts: list[pa.Array]) -> Paths:
        (code,) = texts
        positions, codes = self.positions, strings(code)
        rows = [positions.get(text) for text in codes]
        unlisted = (i for i, row in enumerate(rows) if row is None and codes[i])
        stems = {i: positions[stem] for i in unlisted if (stem := self.extensions.stem(codes[i]))}
        (top, *below), above = (
            [level.take(pa.array(chosen, pa.int64())) for level in self.known[1]]
            for chosen in (rows, stems.values())
        )
        extended = {i: (*path, codes[i]) for i, path in zip(stems, as_tuples(above), strict=True)}
        return replaced([pc.coalesce(top, code), *below], extended)

    @cached_property
    def _spelling(self) -> Spelling:
        leaves = set(self.children).difference(self.parents)
        return Spelling.of(pa.array(sorted(leaves), TEXT), numeric=False)

    def _call(self) -> tuple[str, list[str]]:
        return ".from_table", [f"<{len(self.children)} rows>"]

    def __deepcopy__(self, memo: dict[int, Any]) -> Table:
        # Immutable, and scikit-learn copies parameters on every clone.
        return self


def _ending_at_blanks(labels: Paths) -> Paths:
    paths = labels[:1]
    for level in labels[1:]:
        above = paths[-1]
        paths.append(pc.if_else(above.is_valid(), level, NULL) if above.null_count else level)
    return paths
