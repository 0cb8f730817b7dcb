"""Find the table in a grid of text: under its titles and header, above its row of sums."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path

from duckdb import DuckDBPyRelation as Relation

from hiergraph.io.cells import identifier, literal, trimmed

HEADER_WITHIN = 50
TOTAL = "(grand )?totals?:?"
_TOTAL_WITHIN = 10
_FENCE = r"`{3,} ?\w*"


def filled_rows(grid: Relation) -> Relation:
    """``grid`` without its empty rows."""
    first = identifier(grid.columns[0])
    filled = f"coalesce({', '.join(map(trimmed, grid.columns))}) IS NOT NULL"
    if len(grid.columns) == 1:
        # In a lone column, "" is how a blank cell is told from an empty line.
        filled += f" OR {first} = ''"
    # Trimming a cell costs as much as parsing it, and a visible first character spares that.
    return grid.filter(f"CASE WHEN {first} BETWEEN '!' AND '~' THEN true ELSE {filled} END")


def under_header(grid: Relation, file: Path) -> Relation:
    """The filled rows below the header, under its names."""
    grid = filled_rows(grid)
    top = [[(c or "").strip() for c in row] for row in grid.limit(HEADER_WITHIN).fetchall()]
    if not top:
        raise ValueError(f"{str(file)!r} is empty.")
    header = header_row(top)
    if any(re.fullmatch(_FENCE, "".join(row)) for row in top[: header + 2]):
        raise ValueError(
            f"{str(file)!r} is wrapped in a Markdown fence. Remove its first and last ``` lines."
        )
    return named(grid.limit(2**62, offset=header + 1), top[header])


def header_row(top: list[list[str]]) -> int:
    """The first row that is more than half as full as the fullest; titles are narrower."""
    # The first cell counts as filled: pandas leaves the name of its index blank.
    filled = [1 + sum(map(bool, row[1:])) for row in top]
    return next(i for i, count in enumerate(filled) if count > max(filled) / 2)


def without_total(rows: Relation) -> Relation:
    """``rows`` up to a spreadsheet's closing row of sums, if they have one. This scans them.

    It is the only row that starts with "Total", has gaps or the sum of a column, and is followed
    by footnotes at most.
    """
    first = trimmed(rows.columns[0])
    labelled = f"regexp_full_match(lower({first}), {literal(TOTAL)})"
    ((n_rows, n_labelled),) = rows.aggregate(f"count(*), count_if({labelled})").fetchall()
    if n_labelled != 1:
        return rows
    end = rows.limit(_TOTAL_WITHIN, offset=max(n_rows - _TOTAL_WITHIN, 0)).fetchall()
    for from_end, row in enumerate(reversed(end), start=1):
        label, *cells = ((cell or "").strip() for cell in row)
        if re.fullmatch(TOTAL, label.lower()) and (not all(cells) or _holds_a_sum(rows, labelled)):
            warnings.warn(f"The closing row {label!r} is left out as a row of sums.", stacklevel=2)
            return rows.limit(n_rows - from_end)
        if any(cells):
            break
    return rows


def _holds_a_sum(rows: Relation, labelled: str) -> bool:
    """Whether a cell of the ``labelled`` row is the sum of several others in its column."""
    tests = []
    for name in rows.columns[1:]:
        number = f"try_cast({identifier(name)} AS DOUBLE)"
        own, rest = f"max({number}) FILTER ({labelled})", f"({number}) FILTER (NOT {labelled})"
        tests.append(f"abs(sum{rest} - {own}) <= 1e-6 * {own} AND {own} > max{rest}")
    return bool(tests) and any(rows.aggregate(", ".join(tests)).fetchall()[0])


def without_empty_columns(rows: Relation) -> Relation:
    """``rows`` less the columns with neither a name nor a cell, as after a trailing separator."""
    kept = [
        identifier(name)
        for place, name in enumerate(rows.columns)
        if name != _unnamed(place)
        or rows.filter(f"{trimmed(name)} IS NOT NULL").limit(1).fetchall()
    ]
    return rows.select(", ".join(kept)) if kept else rows


def _unnamed(place: int) -> str:
    return f"column{place + 1}"


def named(rows: Relation, header: list[str]) -> Relation:
    """``rows`` under the names in ``header``; a blank one is named by its position."""
    names = [name.strip() or _unnamed(i) for i, name in enumerate(header)]
    folded = [name.lower() for name in names]
    if repeated := [name for name in names if folded.count(name.lower()) > 1]:
        raise ValueError(f"The header repeats the names {repeated}. Give each column its own.")
    return select(rows, dict(zip(names, map(identifier, rows.columns), strict=True)))


def select(rows: Relation, sql: Mapping[str, str]) -> Relation:
    """A column for each name in ``sql``."""
    return rows.select(", ".join(f"{value} AS {identifier(name)}" for name, value in sql.items()))
