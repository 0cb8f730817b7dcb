"""Read a lazy frame's columns as they would be read in memory."""

from collections.abc import Iterable
from typing import Any

import narwhals as nw

from hiergraph.core.frames import Eager, Lazy, is_text


def column_of(frame: Eager | Lazy, name: str) -> nw.Expr:
    """``nw.col(name)`` for any name, to be given an alias. Spark reads ``a.b`` as a field."""
    return nw.col(_backticked(name) if is_spark(frame) else name)


def narrowed(frame: Lazy, names: Iterable[str], **terms: Any) -> Lazy:
    """The columns ``names``, under no collation, and then ``terms``."""
    frame = compared_exactly(frame)
    return frame.select(*(column_of(frame, n).alias(n) for n in dict.fromkeys(names)), **terms)


def compared_exactly(frame: Any, names: Iterable[str] | None = None) -> Any:
    """``frame`` with its columns of text, or those among ``names``, under no collation.

    Under a column's collation, or the session's, an engine may take ``ab`` and ``AB`` for one.
    """
    if not (frame.implementation.is_duckdb() or is_spark(frame)):
        return frame
    schema, native = frame.collect_schema(), frame.to_native()
    if not (texts := [n for n in (schema if names is None else names) if is_text(schema[n])]):
        return frame
    if is_spark(frame):
        from pyspark.sql.functions import collate

        exact = {name: collate(_backticked(name), "UTF8_BINARY") for name in texts}
        return nw.from_native(native.withColumns(exact))
    quoted = ('"' + name.replace('"', '""') + '"' for name in texts)
    replaced = ", ".join(f'CAST({name} AS VARCHAR) COLLATE "binary" AS {name}' for name in quoted)
    return nw.from_native(native.select(f"* REPLACE ({replaced})"))


def is_spark(frame: Eager | Lazy) -> bool:
    return frame.implementation.is_pyspark() or frame.implementation.is_pyspark_connect()


def _backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`" if "." in name or "`" in name else name
