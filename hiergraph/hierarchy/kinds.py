"""`Hierarchy`, the rule that gives every code its path."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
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
    table_edges,
    too_deep,
)
from hiergraph.hierarchy.stand_ins import StandIns, around_blanks
from hiergraph.hierarchy.text import (
    EMPTY,
    Spelling,
    distinct_text,
    has_length,
    respelt,
    several_codes,
    without_point_zero,
    written_as_floats,
)
from hiergraph.hierarchy.tree import Paths, Tree, last_labels

# Each subclass enters itself here, since those in other files import this one.
_KINDS: dict[str, Any] = {}


@dataclass(frozen=True, repr=False)
class Hierarchy:
    """The rule that gives every code its path of ancestors.

    Make one with :meth:`naics`, :meth:`icd9`, :meth:`icd10`, :meth:`hs` or a ``from_`` method.
    ``Hierarchy()`` itself is a flat code. Codes are compared as text without outer spaces, so
    ``111``, ``111.0`` and ``" 111"`` are one code. All blanks are one missing code, which sits
    directly under the root.

    Read more in the :doc:`user guide </docs/hierarchies>`.

    Parameters
    ----------
    width : int, default=None
        The number of digits of a whole code. Shorter ones get their leading zeros back.
    ignore : str, default=""
        Characters that are cosmetic, such as the dot of ``"E11.9"``.

    See Also
    --------
    KMeansPyramid : A hierarchy learned from the data.
    CodeSet : Several codes a row.

    Examples
    --------
    >>> from hiergraph import Hierarchy
    >>> Hierarchy.naics().paths([311111, "5415"])
      sector subsector industry group industry national industry
    0  31-33       311           3111    31111            311111
    1     54       541           5415      NaN               NaN
    """

    _: KW_ONLY
    width: int | None = None
    ignore: str = ""

    kind: ClassVar[str] = "flat"
    # The official titles of the top levels, by label.
    titles: ClassVar[dict[str, str]] = {}
    # What shows that a cell has several codes, if so many characters stand on either side of it.
    separators: ClassVar[dict[str, int]] = {}
    # Whether every code begins with a letter, so that "S72 001A" is one code and not two.
    lettered: ClassVar[bool] = False

    @staticmethod
    def naics() -> Hierarchy:
        """The North American Industry Classification System, of any vintage.

        The joined sectors 31-33, 44-45 and 48-49 are one node each.

        Returns
        -------
        Hierarchy
            Sector, subsector, industry group, industry and national industry.

        Examples
        --------
        >>> Hierarchy.naics().paths([445110]).values.tolist()
        [['44-45', '445', '4451', '44511', '445110']]
        """
        return _KINDS["naics"]()

    @staticmethod
    def icd9() -> Hierarchy:
        """ICD-9 diagnoses, with E and V codes, with or without the dot.

        Returns
        -------
        Hierarchy
            Chapter, section, category and two more digits.

        Examples
        --------
        >>> Hierarchy.icd9().paths(["38.9"]).values.tolist()
        [['001-139', '030-041', '038', '0389']]
        """
        return _KINDS["icd9"]()

    @staticmethod
    def icd10() -> Hierarchy:
        """ICD-10 and its national editions, with or without the dot.

        Returns
        -------
        Hierarchy
            Chapter, section, category and each further character.

        Examples
        --------
        >>> Hierarchy.icd10().paths(["E11.9"]).values.tolist()
        [['E00-E90', 'E08-E14', 'E11', 'E119']]
        """
        return _KINDS["icd10"]()

    @staticmethod
    def hs() -> Hierarchy:
        """The Harmonized System of tariff codes.

        Returns
        -------
        Hierarchy
            Section, chapter, heading, subheading and national lines.

        Examples
        --------
        >>> Hierarchy.hs().paths(["8471.30"]).values.tolist()
        [['XVI', '84', '8471', '847130']]
        """
        return _KINDS["hs"]()

    @staticmethod
    def from_prefixes(
        lengths: Sequence[int], *, width: int | None = None, ignore: str = ""
    ) -> Hierarchy:
        """Take a code's first characters as its ancestors.

        Parameters
        ----------
        lengths : list of int
            The length of each ancestor. The whole code is the leaf.
        width : int, default=None
            The number of digits of a whole code. Shorter ones get their leading zeros back.
        ignore : str, default=""
            Characters that are cosmetic, such as the dot of ``"E11.9"``.

        Returns
        -------
        Hierarchy
            A level for each length, and one for the code.

        Examples
        --------
        >>> Hierarchy.from_prefixes([2, 4], width=6).paths([10121]).values.tolist()
        [['01', '0101', '010121']]
        """
        lengths = as_list(lengths)
        if not lengths or any(int(n) != n or n < 1 for n in lengths):
            raise ValueError(f"Prefix lengths are whole numbers from 1, as in [2, 4]: {lengths!r}.")
        if len(set(lengths)) >= MAX_DEPTH:
            raise too_deep("These prefixes")
        return _KINDS["prefixes"](tuple(sorted(set(map(int, lengths)))), width=width, ignore=ignore)

    @staticmethod
    def from_delimiter(delimiter: str, *, ignore: str = "") -> Hierarchy:
        """Read the path from a code that spells it out, as ``"toys/lego/city"`` does.

        Parameters
        ----------
        delimiter : str
            The text between the parts, taken literally. A blank part ends the path.
        ignore : str, default=""
            Characters that are cosmetic.

        Returns
        -------
        Hierarchy
            A level for each part.

        Examples
        --------
        >>> Hierarchy.from_delimiter("/").paths(["toys/lego/city"]).values.tolist()
        [['toys', 'lego', 'city']]
        """
        if not isinstance(delimiter, str) or not delimiter or set(delimiter) & set(ignore):
            raise ValueError(
                f"The delimiter is text that is not ignored, such as '/', not {delimiter!r}."
            )
        return _KINDS["delimiter"](delimiter, ignore=ignore)

    @staticmethod
    def from_columns(
        columns: Sequence[str], *, width: int | None = None, ignore: str = ""
    ) -> Hierarchy:
        """Read a code's ancestors from other columns of its row.

        Parameters
        ----------
        columns : list of str
            The ancestors' columns, top first. Any cell may be blank. The rows to be encoded or
            scored need these columns too.
        width : int, default=None
            The number of digits of a whole code. Shorter ones get their leading zeros back.
        ignore : str, default=""
            Characters that are cosmetic, such as the dot of ``"E11.9"``.

        Returns
        -------
        Hierarchy
            A level for each column, and one for the code.

        Examples
        --------
        >>> products = pd.DataFrame({"dept": ["toys"], "sku": [17]})
        >>> Hierarchy.from_columns(["dept"]).paths(products).values.tolist()
        [['toys', '17']]
        """
        names = (columns,) if isinstance(columns, str) else tuple(map(str, columns))
        if len(names) >= MAX_DEPTH:
            raise too_deep("These columns")
        return _KINDS["columns"](names, width=width, ignore=ignore)

    @staticmethod
    def from_table(
        frame: Any,
        child: str = "child",
        parent: str = "parent",
        *,
        width: int | None = None,
        ignore: str = "",
    ) -> Hierarchy:
        """Read the tree from a table with a row for each child and its parent.

        A code that the table lacks goes under a listed one that it extends, as ``M45.0`` does
        ``M45``, or else under the root.

        Parameters
        ----------
        frame : DataFrame
            The table.
        child : str, default="child"
            The column of children.
        parent : str, default="parent"
            The column of their parents.
        width : int, default=None
            The number of digits of a whole code. Shorter ones get their leading zeros back.
        ignore : str, default=""
            Characters that are cosmetic, such as the dot of ``"E11.9"``.

        Returns
        -------
        Hierarchy
            The listed tree. Its depth may be uneven.

        Raises
        ------
        ValueError
            If a code has two parents, or the table has a cycle.

        Examples
        --------
        >>> edges = pd.DataFrame({"child": ["lego", "city"], "parent": ["toys", "lego"]})
        >>> Hierarchy.from_table(edges).paths(["city"]).values.tolist()
        [['toys', 'lego', 'city']]
        """
        children, parents = table_edges(eager(frame, "from_table"), child, parent, width, ignore)
        hierarchy = _KINDS["table"](children, parents, extensible=True, width=width, ignore=ignore)
        hierarchy.known  # noqa: B018 - finds second parents and cycles now, not at fit
        return hierarchy

    @staticmethod
    def from_networkx(graph: nx.DiGraph) -> Hierarchy:
        """Read the tree from a directed graph.

        Parameters
        ----------
        graph : networkx.DiGraph
            Edges run from parent to child, as :meth:`to_networkx` gives them.

        Returns
        -------
        Hierarchy
            The same as from :meth:`from_table` on the edges.
        """
        return Hierarchy.from_table(graph_edges(graph))

    def recoded(
        self, table: Any, old: str = "old", new: str = "new", *, revision: str | None = None
    ) -> Hierarchy:
        """Link revised codes, so that a new one starts from the rows of its predecessors.

        Parameters
        ----------
        table : DataFrame
            A concordance: a row for each old code and each code that takes over some of it. Title
            rows, footnotes and their marks are passed over.
        old : str, default="old"
            The column of old codes.
        new : str, default="new"
            The column of their successors.
        revision : str, default=None
            The column that tells the table's revisions apart, which shows the codes that were
            reused with a new meaning. None looks for one named like "vintage", "revision",
            "version", "edition" or "year".

        Returns
        -------
        Hierarchy
            A new hierarchy that takes codes of all vintages. Its ``reused`` lists the codes that
            changed their meaning.

        Examples
        --------
        >>> changes = pd.DataFrame({"old": [722110], "new": [722511]})
        >>> Hierarchy.naics().recoded(changes).paths([722511]).values.tolist()
        [['72', '722', '7225', '72251', '722110', '722511']]
        """
        return _KINDS["recoded"].of(self, table, old, new, revision)

    @property
    def columns(self) -> tuple[str, ...]:
        """The ancestor columns that are read beside the code."""
        return ()

    def level_names(self, depth: int) -> list[str]:
        """Names for the top ``depth`` levels."""
        numbered = [f"level {number}" for number in range(len(self._names) + 1, depth + 1)]
        return [*self._names, *numbered][:depth]

    @property
    def _names(self) -> Sequence[str]:
        """Those of the top levels that have one of their own."""
        return ()

    def paths(self, codes: Any, column: str | None = None) -> pd.DataFrame:
        """Show the ancestors of some codes.

        Parameters
        ----------
        codes : sequence or DataFrame
            The codes, or a frame that holds them and any ancestor columns.
        column : str, default=None
            The frame's column of codes. None is the one that holds no ancestors.

        Returns
        -------
        pandas.DataFrame
            One row per code and one column per level, missing below the end of a path.
        """
        read = self._read_any(codes, column)
        levels = [level.take(read.index) for level in read.paths]
        while len(levels) > 1 and levels[-1].null_count == len(levels[-1]):
            levels.pop()
        return pa.table(levels, self.level_names(len(levels))).to_pandas()

    def to_networkx(self, codes: Any = None, column: str | None = None) -> nx.DiGraph:
        """Give the tree above some codes as a graph.

        Parameters
        ----------
        codes : sequence or DataFrame, default=None
            As in :meth:`paths`. A hierarchy from a table needs none, and then gives all of its own.
        column : str, default=None
            As in :meth:`paths`.

        Returns
        -------
        networkx.DiGraph
            Edges run from parent to child.
        """
        if codes is not None:
            paths = self._read_any(codes, column).paths
        elif isinstance(self, _KINDS["table"]):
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
            unpadded: Sequence[int] = ()
            if is_code:
                self.check_cells(text, name)
                unpadded = known[position].unpadded if known else self.unpadded(text, numeric)
                text = self.clean(text, () if numeric and self.width else unpadded)
                numeric = numeric and not self.restores_zeros
            spelling = Spelling.of(text, numeric=numeric, unpadded=unpadded)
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

    @property
    def restores_zeros(self) -> bool:
        """Whether codes that were given as numbers get their leading zeros back."""
        return self.width is not None

    def check_cells(self, text: pa.Array, column: str) -> None:
        """Refuse a cell of several codes, which would pass for a code below the first."""
        if not self.separators or not pc.ascii_is_decimal(text).false_count:
            return
        first = r"[^{0} \d]" if self.lettered else "[^{0} ]"
        code = first + r"\d[^{0}]{{{1},}}"
        pattern = "|".join(
            "^{0}{1} *{0}".format(code.format(mark, size - 2), re.escape(mark))
            for mark, size in self.separators.items()
            if mark not in self.ignore
        )
        if pattern and len(found := text.filter(pc.match_substring_regex(text, pattern))):
            raise several_codes(column, found[0].as_py())

    def unpadded(self, text: pa.Array, numeric: bool) -> tuple[int, ...]:
        """The lengths at which codes like these of training are short by right."""
        return ()

    def clean(self, text: pa.Array, unpadded: Sequence[int] = ()) -> pa.Array:
        """Codes in their one spelling. Those of the ``unpadded`` lengths get no zeros."""
        padded = respelt(text, self.width, self.ignore)
        if not unpadded:
            return padded
        bare = respelt(text, None, self.ignore)
        return pc.if_else(has_length(bare, unpadded), bare, padded)

    def split(self, texts: list[pa.Array]) -> Paths:
        """Paths from the clean text of the ancestor columns and, last, of the code."""
        return around_blanks(texts)

    def stand_ins(self, tree: Tree, labelled: Any) -> StandIns:
        """How other ways to write the ``labelled`` codes of a fitted tree lead to them."""
        return StandIns()

    def unplaced(self, tree: Tree) -> Any:
        """Which nodes, as codes, do not look like this hierarchy's: all, if none has a parent."""
        flat = self.kind == "flat" or self == _KINDS["columns"](())
        return np.full(len(tree), len(tree.levels) == 1 and not flat)

    def identify(self, paths: Paths) -> pa.Array:
        """The text that tells each path from all others."""
        return last_labels(paths)

    def to_state(self) -> dict[str, Any]:
        return {"kind": self.kind, **{f.name: getattr(self, f.name) for f in fields(self)}}

    @staticmethod
    def from_state(state: dict[str, Any]) -> Hierarchy:
        values: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in state.items()}
        if "base" in values:
            values["base"] = Hierarchy.from_state(values["base"])
        return (_KINDS | {"flat": Hierarchy})[values.pop("kind")](**values)

    def __init_subclass__(cls) -> None:
        _KINDS.setdefault(cls.kind, cls)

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
