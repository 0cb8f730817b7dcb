"""A column of codes, with any ancestor columns, reduced to its distinct paths."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from hiergraph.core.frames import Ints
from hiergraph.hierarchy.text import Spelling
from hiergraph.hierarchy.tree import Paths


@dataclass(frozen=True)
class Codes:
    """A code column read once: ``index`` gives each row's position among the distinct paths."""

    index: Ints
    paths: Paths
    spellings: tuple[Spelling, ...]

    def __len__(self) -> int:
        return len(self.paths[0])


def code_frame(codes: Any) -> Any:
    """A sequence of codes as a frame with the one column ``code``."""
    series = nw.from_native(codes, pass_through=True, allow_series=True)
    if isinstance(series, nw.Series):
        return series.alias("code").to_frame().to_native()
    dtype = object if isinstance(codes, list | tuple) else None
    return pd.DataFrame({"code": pd.Series(codes, dtype=dtype)})


def distinct_rows(indices: list[Ints], texts: list[pa.Array]) -> tuple[Ints, list[pa.Array]]:
    """The distinct combinations of several factorized columns, the code being the last."""
    index, size = indices[-1], len(texts[-1])
    if len(indices) == 1:
        return index, texts
    example = np.empty(size, np.int64)
    example[index] = np.arange(len(index))
    for ancestor, text in zip(indices[:-1], texts, strict=False):
        # Most codes have one ancestor on a level, which a comparison shows faster than a hash.
        if not np.array_equal(ancestor[example][index], ancestor):
            index, distinct = pd.factorize(index.astype(np.int64) * len(text) + ancestor)
            example = np.empty(len(distinct), np.int64)
            example[index] = np.arange(len(index))
    return index, [text.take(rows[example]) for rows, text in zip(indices, texts, strict=True)]
