"""A column of codes and its hierarchy, named in a line of text such as ``hs6:prefixes=2,4``."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from hiergraph.core.names import match_column
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.sets import CodeSet
from hiergraph.io.reading import TableFile

_OFFICIAL = ("naics", "icd9", "icd10", "hs")
_REVISED = ("recoded", "old", "new", "revision")
_SETTINGS = {
    "flat": (),
    **dict.fromkeys(_OFFICIAL, ()),
    "prefixes": ("width", "ignore"),
    "delimiter": (),
    "columns": (),
    "table": ("child", "parent"),
}
_FORMS = "naics, icd9, icd10, hs, prefixes=2,4, delimiter=/, columns=top,middle, table=FILE or flat"
# Only a colon before a keyword separates, so names, paths and delimiters may hold colons.
_KEYWORD = re.compile(
    rf":(?=(?:{'|'.join(_OFFICIAL)}|flat)(?:$|:[a-z]+=)|[a-z]+=)", flags=re.IGNORECASE
)


@dataclass(frozen=True)
class CodeSpec:
    """A code column of a table.

    Attributes
    ----------
    column : str
    hierarchy : Hierarchy or None
    ancestors : tuple of str
        The table's columns that hold the code's ancestors, if the hierarchy reads any.
    members : CodeSet or None
        Where the codes are, if a row has several.
    """

    column: str
    hierarchy: Hierarchy | None
    ancestors: tuple[str, ...] = ()
    members: CodeSet | None = None

    @property
    def columns(self) -> list[str]:
        """The columns to read as text."""
        return [*self.ancestors, *(self.members.columns if self.members else [self.column])]

    @property
    def source(self) -> Hierarchy | CodeSet | None:
        """Its entry in an estimator's ``codes``."""
        return replace(self.members, hierarchy=self.hierarchy) if self.members else self.hierarchy

    @staticmethod
    def column_in(text: str) -> str:
        """A column that ``COLUMN[:spec]`` names."""
        name, *parts = _KEYWORD.split(text)
        return _several(parts).get("across", name).split(",")[0] if parts else name

    @classmethod
    def parse(cls, text: str, columns: Iterable[str], *, several: bool = False) -> CodeSpec:
        """Read ``COLUMN[:spec]``, matching the names in it to ``columns``.

        With ``several``, a row may have several codes.
        """
        columns = list(columns)
        name, *parts = [text] if text in columns else _KEYWORD.split(text)
        if not parts and ":" in name and name not in columns:
            raise ValueError(f"Can't tell the hierarchy in {text!r}. After the colon put {_FORMS}.")
        if where := _several(parts):
            if not several:
                raise ValueError(f"This command takes one code a row, and {text!r} gives several.")
            across = [match_column(n, columns) for n in where.get("across", "").split(",") if n]
            column = name if across else match_column(name, columns)
            others = [part for part in parts if not _several([part])]
            single = cls.parse(":".join([column, *others]), [*columns, column])
            return replace(single, members=CodeSet(None, across or [column], where.get("split")))
        if starts := [i for i, part in enumerate(parts) if part.lower().startswith("recoded=")]:
            # Each concordance takes the settings after it, and revises all before it.
            earlier = cls.parse(":".join([name, *parts[: starts[-1]]]), columns)
            hierarchy = _recoded(text, earlier.hierarchy or Hierarchy(), parts[starts[-1] :])
            return replace(earlier, hierarchy=hierarchy)
        column = match_column(name, columns)
        (kind, value), *rest = [part.partition("=")[::2] for part in parts or ["flat"]]
        kind, settings = kind.lower(), dict(rest)
        if kind not in _SETTINGS:
            raise ValueError(f"Unknown hierarchy {kind!r} in {text!r}. Choose from {_FORMS}.")
        if unknown := sorted(set(settings) - set(_SETTINGS[kind])):
            allowed = " and ".join(_SETTINGS[kind]) or "no settings"
            raise ValueError(f"In {text!r}, {kind} takes {allowed}, but not {unknown}.")
        match kind:
            case _ if kind in _OFFICIAL:
                return cls(column, getattr(Hierarchy, kind)())
            case "prefixes":
                return cls(column, _prefixes(text, value, **settings))
            case "delimiter":
                return cls(column, Hierarchy.from_delimiter(value))
            case "columns":
                ancestors = [match_column(ancestor, columns) for ancestor in value.split(",")]
                return cls(column, Hierarchy.from_columns(ancestors), tuple(ancestors))
            case "table":
                return cls(column, _table(value, **settings))
        return cls(column, None)


def _several(parts: Iterable[str]) -> dict[str, str]:
    """The settings that give a row several codes."""
    settings = (part.partition("=") for part in parts)
    return {key.lower(): value for key, _, value in settings if key.lower() in ("across", "split")}


def _prefixes(text: str, lengths: str, width: str | None = None, ignore: str = "") -> Hierarchy:
    try:
        numbers = [int(length) for length in lengths.split(",")]
        digits = None if width is None else int(width)
    except ValueError:
        raise ValueError(
            f"In {text!r}, lengths must be whole numbers, as in hs6:prefixes=2,4:width=6."
        ) from None
    return Hierarchy.from_prefixes(numbers, width=digits, ignore=ignore)


def _recoded(text: str, hierarchy: Hierarchy, parts: Iterable[str]) -> Hierarchy:
    settings = {key.lower(): value for key, _, value in (part.partition("=") for part in parts)}
    if unknown := sorted(set(settings).difference(_REVISED)):
        raise ValueError(
            f"In {text!r}, recoded=FILE takes old, new and revision, but not {unknown}. "
            "Put the hierarchy before it."
        )
    path, names = settings.pop("recoded"), {"old": "old", "new": "new"} | settings
    file = TableFile(path, having=list(names.values()))
    found = {role: file.column(name) for role, name in names.items()}
    return hierarchy.recoded(file.read(text=file.columns), **found)


def _table(path: str, child: str = "child", parent: str = "parent") -> Hierarchy:
    file = TableFile(path, having=[child, parent])
    child, parent = file.column(child), file.column(parent)
    edges = file.read(text=[child, parent], columns=[child, parent])
    return Hierarchy.from_table(edges, child=child, parent=parent)
