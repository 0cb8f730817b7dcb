"""The links between old and new codes, from a concordance as its publisher lays it out."""

import re
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy import networkx as nx

from hiergraph.core.frames import eager, examples
from hiergraph.hierarchy.text import (
    distinct_text,
    trimmed,
    without_point_zero,
    written_as_floats,
)

_TITLE_ROWS = 50
_REVISION = re.compile("(?i)vintage|revision|version|edition|year")
# "ex" and "pt" mean a part of the code. The rest lead to footnotes.
_MARKS = r"(?i)^(?:ex\.?\s*|\*+\s*)(\d)|(\d)(?:\s*(?:[*†‡⁰¹²³⁴-⁹]|\(\w+\.?\)|\[\w+\])|\s+pt\.?)+$"
_SEVERAL = r"(?i)(?:(?:ex ?)?\S*\d\S*\s*[;,\n]\s*)+(?:ex ?)?\S*\d\S*"


def read_links(frame: Any, old: str, new: str, revision: str | None) -> tuple[pd.DataFrame, bool]:
    """The columns ``old``, ``new`` and ``revision``, and whether the codes came as numbers.

    Revisions count from 0, and are NaN if the table does not tell them apart.
    """
    if old == new:
        raise ValueError(f"old= and new= both name {old!r}. Name the two columns of codes.")
    table = eager(frame, "recoded").to_pandas()
    named = [str(name) for name in (old, new, revision) if name is not None]
    table = _below_header(table, named)
    old, new, *dates = map(_plain, named)
    dates = dates or [n for n in table.columns if _REVISION.search(n) and n not in (old, new)]
    (olds, old_numeric), (news, new_numeric) = _codes(table[old]), _codes(table[new])
    links = pd.DataFrame({"old": olds, "new": news, "revision": np.nan})
    if dates:
        links["revision"] = _ranks(table[dates[0]].ffill().bfill())
    elif re.findall(r"\d+", old) != re.findall(r"\d+", new):
        # As in "2017 NAICS Code" and "2022 NAICS Code": the table is one revision.
        links["revision"] = 0
    links = links.dropna(subset=["old", "new"])
    if links.empty:
        raise ValueError(f"No row of the concordance has a code in both {old!r} and {new!r}.")
    for side in ("old", "new"):
        cells = [re.split("[;,\n]", c) if re.fullmatch(_SEVERAL, c) else [c] for c in links[side]]
        links = links.assign(**{side: cells}).explode(side, ignore_index=True)
        links[side] = _unmarked(pa.array(links[side], pa.large_string())).to_pandas()
    return links.dropna(subset=["old", "new"]), old_numeric or new_numeric


def in_order(links: pd.DataFrame) -> pd.Series:
    """Revisions for links that have none: a code is replaced after it has replaced others."""
    steps = nx.condensation(nx.DiGraph(zip(links["old"], links["new"], strict=True)))
    turn = {step: n for n, layer in enumerate(nx.topological_generations(steps)) for step in layer}
    return links["old"].map(steps.graph["mapping"]).map(turn)


def _below_header(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The rows under the first one that holds these ``names``, under its cells as plain names."""
    for skipped, row in enumerate([table.columns, *table.head(_TITLE_ROWS).to_numpy(object)]):
        header = pd.Index(map(_plain, row))
        if all(_plain(name) in header for name in names):
            return table[skipped:].set_axis(header, axis=1).loc[:, ~header.duplicated()]
    raise ValueError(
        f"The concordance has no header with the columns {examples(names)}. "
        f"Its columns are {examples(table.columns, 10)}."
    )


def _plain(name: Any) -> str:
    return " ".join(str(name).split()).casefold()


def _codes(column: pd.Series) -> tuple[Any, bool]:
    index, text, numeric = distinct_text(nw.from_native(column, series_only=True))
    if written_as_floats(text):
        text = without_point_zero(text)
    return text.take(index).to_pandas(), numeric


def _ranks(column: pd.Series) -> Any:
    """In the order of numbers or dates, also within text such as "Rev. 2"."""
    texts = column.astype(str).fillna("").tolist()
    order = sorted(dict.fromkeys(texts), key=lambda text: [*map(int, re.findall(r"\d+", text))])
    return pd.Index(order).get_indexer(texts)


def _unmarked(text: pa.Array) -> pa.Array:
    return trimmed(pc.replace_substring_regex(trimmed(text), _MARKS, r"\1\2"))
