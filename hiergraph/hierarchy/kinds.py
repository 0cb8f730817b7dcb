"""`Hierarchy`, the rule that gives every code its path, and its kinds."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy import networkx as nx

from hiergraph.core.frames import Eager, as_list, eager, require
from hiergraph.hierarchy.codes import Codes, code_frame, distinct_rows
from hiergraph.hierarchy.edges import (
    MAX_DEPTH,
    graph_edges,
    paths_from_edges,
    table_edges,
    too_deep,
)
from hiergraph.hierarchy.text import (
    EMPTY,
    NULL,
    TEXT,
    Spelling,
    distinct_text,
    respelt,
    strings,
    trimmed,
    without_point_zero,
    written_as_floats,
)
from hiergraph.hierarchy.tree import Paths, Tree, last_labels, path_keys


@dataclass(frozen=True, repr=False)
class Hierarchy:
    """The rule that gives every code its path of ancestors. Use one of the constructors.

    ``Hierarchy()`` itself is a flat code. Codes are compared as text without outer spaces, so
    ``111``, ``111.0`` and ``" 111"`` are one code. All blanks are one missing code, which sits
    directly under the root.

    Parameters
    ----------
    width : int, optional
        Every code made of digits has this many; shorter ones get their leading zeros back.
    ignore : str
        Characters that are cosmetic, such as the dot of ``"E11.9"``.

    Examples
    --------
    >>> Hierarchy.naics().paths([311111, "5415"]).fillna("").values.tolist()
    [['31-33', '311', '3111', '31111', '311111'], ['54', '541', '5415', '', '']]
    """

    _: KW_ONLY
    width: int | None = None
    ignore: str = ""

    kind: ClassVar[str] = "flat"

    @staticmethod
    def naics() -> Hierarchy:
        """NAICS of any vintage: sector, subsector, industry group, industry, national industry."""
        return Naics()

    @staticmethod
    def from_prefixes(
        lengths: Sequence[int], *, width: int | None = None, ignore: str = ""
    ) -> Hierarchy:
        """Ancestors are the code's first ``lengths`` characters; the whole code is the leaf."""
        lengths = as_list(lengths)
        if not lengths or any(int(n) != n or n < 1 for n in lengths):
            raise ValueError(f"Prefix lengths are whole numbers from 1, as in [2, 4]: {lengths!r}.")
        if len(set(lengths)) >= MAX_DEPTH:
            raise too_deep("These prefixes")
        return Prefixes(tuple(sorted(set(map(int, lengths)))), width=width, ignore=ignore)

    @staticmethod
    def from_delimiter(delimiter: str, *, ignore: str = "") -> Hierarchy:
        """The code spells out its path, as ``"toys/lego/city"`` does. The delimiter is literal."""
        if not isinstance(delimiter, str) or not delimiter or set(delimiter) & set(ignore):
            raise ValueError(
                f"The delimiter is text that is not ignored, such as '/', not {delimiter!r}."
            )
        return Delimited(delimiter, ignore=ignore)

    @staticmethod
    def from_columns(
        columns: Sequence[str], *, width: int | None = None, ignore: str = ""
    ) -> Hierarchy:
        """Ancestors stand in other ``columns`` of each row, top first. A blank ends the path."""
        names = (columns,) if isinstance(columns, str) else tuple(map(str, columns))
        if len(names) >= MAX_DEPTH:
            raise too_deep("These columns")
        return Columns(names, width=width, ignore=ignore)

    @staticmethod
    def from_table(
        frame: Any,
        child: str = "child",
        parent: str = "parent",
        *,
        width: int | None = None,
        ignore: str = "",
    ) -> Hierarchy:
        """One row per child and its parent. A code that the table lacks sits under the root."""
        children, parents = table_edges(eager(frame, "from_table"), child, parent, width, ignore)
        hierarchy = Table(children, parents, width=width, ignore=ignore)
        hierarchy.known  # noqa: B018 - finds second parents and cycles now, not at fit
        return hierarchy

    @staticmethod
    def from_networkx(graph: nx.DiGraph) -> Hierarchy:
        """A directed graph with edges from parent to child, as ``to_networkx`` gives."""
        return Hierarchy.from_table(graph_edges(graph))

    @property
    def columns(self) -> tuple[str, ...]:
        """The ancestor columns that are read beside the code."""
        return ()

    def level_names(self, depth: int) -> list[str]:
        """Names for the top ``depth`` levels."""
        return [f"level {number}" for number in range(1, depth + 1)]

    def paths(self, codes: Any, column: str | None = None) -> pd.DataFrame:
        """One row per code and one column per level, missing below the end of a path.

        ``codes`` is a sequence of codes, or a frame with the code in ``column`` (by default the
        one that holds no ancestors).
        """
        read = self._read_any(codes, column)
        levels = [level.take(read.index) for level in read.paths]
        while len(levels) > 1 and levels[-1].null_count == len(levels[-1]):
            levels.pop()
        return pa.table(levels, self.level_names(len(levels))).to_pandas()

    def to_networkx(self, codes: Any = None, column: str | None = None) -> nx.DiGraph:
        """The tree above ``codes`` (see :meth:`paths`), with edges from parent to child."""
        if codes is not None:
            paths = self._read_any(codes, column).paths
        elif isinstance(self, Table):
            paths = self.known[1]
        else:
            raise ValueError("This hierarchy is a rule, not a list. Pass the codes to draw.")
        return Tree.build(paths)[0].to_networkx()

    def read(self, frame: Eager, column: str, known: Sequence[Spelling] | None = None) -> Codes:
        """Read the codes in ``column``; ``known`` is how they were spelt in training."""
        names = (*self.columns, column)
        indices, texts, spellings = [], [], []
        for position, name in enumerate(names):
            index, text, numeric = distinct_text(frame.get_column(name))
            is_code = position == len(names) - 1
            whole = not known[position].dotted if known else numeric or written_as_floats(text)
            if whole and not (is_code and self.keeps_point_zero):
                text = without_point_zero(text)
            if is_code:
                text, numeric = self.clean(text), numeric and self.width is None
            spelling = Spelling.of(text, numeric=numeric)
            before = known[position] if known else self._spelling if is_code else Spelling()
            spellings.append(before.join(spelling, name))
            indices.append(index)
            texts.append(text)
        index, texts = distinct_rows(indices, texts)
        top, *below = self.split(texts)
        return Codes(index, [top.fill_null(EMPTY), *below], tuple(spellings))

    @property
    def keeps_point_zero(self) -> bool:
        """Whether the ``.0`` of ``"250.0"`` is part of the code even if training saw no dot."""
        return "." in self.ignore

    def clean(self, text: pa.Array) -> pa.Array:
        """Codes in their one spelling."""
        return respelt(text, self.width, self.ignore)

    def split(self, texts: list[pa.Array]) -> Paths:
        """Paths from the clean text of the ancestor columns and, last, of the code."""
        return _ending_at_blanks(texts)

    def unplaced(self, tree: Tree) -> Any:
        """Which nodes, as codes, do not look like this hierarchy's: those with no ancestor."""
        return (tree.depth == 1) & (self.kind != "flat" and self != Columns(()))

    def identify(self, paths: Paths) -> pa.Array:
        """The text that tells each path from all others."""
        return last_labels(paths)

    def to_state(self) -> dict[str, Any]:
        return {"kind": self.kind, **{f.name: getattr(self, f.name) for f in fields(self)}}

    @staticmethod
    def from_state(state: dict[str, Any]) -> Hierarchy:
        kinds = {k.kind: k for k in (Hierarchy, Prefixes, Naics, Delimited, Columns, Table)}
        values: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in state.items()}
        return kinds[values.pop("kind")](**values)

    def __post_init__(self) -> None:
        if self.width is not None and (not isinstance(self.width, int) or self.width < 1):
            raise ValueError(f"width is a number of digits, such as 6, not {self.width!r}.")

    def __repr__(self) -> str:
        call, arguments = self._call()
        arguments += [f"{k}={v!r}" for k in ("width", "ignore") if (v := getattr(self, k))]
        return f"Hierarchy{call}({', '.join(arguments)})"

    def _call(self) -> tuple[str, list[str]]:
        return "", []

    @property
    def _spelling(self) -> Spelling:
        return Spelling()

    def _read_any(self, codes: Any, column: str | None) -> Codes:
        if not isinstance(nw.from_native(codes, pass_through=True), nw.DataFrame):
            codes, column = code_frame(codes), "code"
        frame = eager(codes, "A hierarchy")
        if column is None:
            *others, column = (name for name in frame.columns if name not in self.columns)
            if others:
                raise ValueError(f"Say which of {[*others, column]} holds the code, with column=.")
        require(frame.columns, [*self.columns, column])
        return self.read(frame, column)


@dataclass(frozen=True, repr=False)
class Prefixes(Hierarchy):
    lengths: tuple[int, ...]

    kind = "prefixes"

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
    joined: ClassVar[dict[str, str]] = {
        **dict.fromkeys(["31", "32", "33"], "31-33"),
        **dict.fromkeys(["44", "45"], "44-45"),
        **dict.fromkeys(["48", "49"], "48-49"),
    }

    def level_names(self, depth: int) -> list[str]:
        names = ["sector", "subsector", "industry group", "industry", "national industry"]
        return [*names, *super().level_names(depth)[len(names) :]][:depth]

    def unplaced(self, tree: Tree) -> Any:
        return ~np.asarray(pc.ascii_is_decimal(pc.replace_substring(tree.labels, "-", "")))

    def clean(self, text: pa.Array) -> pa.Array:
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

    def level_names(self, depth: int) -> list[str]:
        return [*self.ancestors, "code" if "code" not in self.ancestors else "leaf"][:depth]

    def identify(self, paths: Paths) -> pa.Array:
        return path_keys(paths)

    def _call(self) -> tuple[str, list[str]]:
        return ".from_columns", [str(list(self.ancestors))]


@dataclass(frozen=True, repr=False)
class Table(Hierarchy):
    children: tuple[str, ...]
    parents: tuple[str | None, ...]

    kind = "table"

    @cached_property
    def known(self) -> tuple[dict[str, int], Paths]:
        """The position of each code of the table among the paths, and those paths."""
        return paths_from_edges(self.children, self.parents)

    def clean(self, text: pa.Array) -> pa.Array:
        bare = respelt(text, None, self.ignore)
        if self.width is None:
            return bare
        # The table's own inner codes are shorter than the width by right.
        listed = pa.array([code in self.known[0] for code in strings(bare)], pa.bool_())
        return pc.if_else(listed, bare, super().clean(text))

    def split(self, texts: list[pa.Array]) -> Paths:
        (code,) = texts
        positions, paths = self.known
        rows = pa.array([positions.get(text) for text in strings(code)], pa.int64())
        top, *below = (level.take(rows) for level in paths)
        return [pc.coalesce(top, code), *below]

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
