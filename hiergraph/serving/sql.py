"""A fitted encoder as one SQL query: one scan of the table, and a join per level of each code."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hiergraph.core.columns import ColumnLayout, beside_code, check_distinct
from hiergraph.serving.encoding import Encoding
from hiergraph.serving.sql_dialects import Dialect, dialect_called
from hiergraph.serving.sql_lookup import ROOT, UNSEEN, lookup_table, value_columns
from hiergraph.serving.sql_paths import key_expressions
from hiergraph.serving.sql_text import Steps

_LOOKUP = "hiergraph_lookup"


def query(
    encodings: Mapping[str, Encoding],
    layout: ColumnLayout,
    table: str,
    dialect: str,
    lookup: str | None,
    keep: Sequence[str] | None,
    keep_codes: bool,
) -> str:
    """See :meth:`BlendEncoder.to_sql`."""
    if not layout.named:
        raise ValueError(
            "SQL needs column names, and this encoder was fitted without. Use a frame."
        )
    sql, read = dialect_called(dialect), [*layout.consumed, *encodings]
    if codes := [name for name in keep or () if name in read and not keep_codes]:
        raise ValueError(f"{codes[0]!r} is a column of codes. To keep those, pass keep_codes=True.")
    needed = [name for name in layout.columns if name not in layout.optional]
    named = list(dict.fromkeys(read if keep_codes else [*needed, *(keep or ())]))
    (columns, joins), steps = sql.columns(named), Steps(sql)
    rows = sql.table(lookup) if lookup else _LOOKUP
    tables = {} if lookup else {rows: _literal_table(lookup_table(encodings), sql)}
    stored = [kind + name for name in value_columns(encodings).values() for kind in ("", UNSEEN)]
    if indexed := sql.indexed(rows, stored):
        tables[rows := "hiergraph_indexed"] = indexed
    values, look_ups = _values(encodings, columns, steps, rows, bool(lookup), keep_codes)

    source, hidden = sql.table(table), [] if keep_codes else list(map(sql.name, named))
    for layer, expressions in enumerate(steps.layers):
        if not sql.all_but:
            joins.append(sql.lateral(layer, expressions))
            continue
        names = [sql.step(layer, place) for place in range(len(expressions))]
        listed = sql.named(expressions, names)
        tables[step := f"hiergraph_step_{layer}"] = f"SELECT t.*,\n  {listed}\nFROM {source} AS t"
        source, hidden = step, hidden + names
    rest = [f"t.* {sql.all_but} ({', '.join(hidden)})"] if sql.all_but else ["t.*"]
    if (size := len(look_ups) + len(joins) * sql.counts_laterals) > sql.most_joins:
        raise ValueError(f"The query needs {size} joins, and the limit is {sql.most_joins}.")

    if keep_codes:
        check_distinct([*layout.columns, *values])
        outputs = [*rest, *(f"{value} AS {sql.name(name)}" for name, value in values.items())]
    else:
        suffixes = {name: encoding.suffixes for name, encoding in encodings.items()}
        order = layout.outputs(suffixes, named)
        outputs = [f"{(columns | values)[name]} AS {sql.name(name)}" for name in order]
        if sql.all_but:
            outputs += rest
        elif keep is None:
            warnings.warn(
                f"A {sql.called} query can't select all columns but the codes, so this one returns "
                "only those of training. Name ids and others in keep= (--keep), or pass "
                "keep_codes=True (--keep-codes) for every column.",
                stacklevel=3,
            )
    withs = ", ".join(f"{name} AS (\n{select}\n)" for name, select in tables.items())
    select = "SELECT\n  " + ",\n  ".join(outputs)
    head = [f"WITH {withs}"] if tables else []
    return "\n".join([*head, select, f"FROM {source} AS t", *joins, *look_ups])


def _values(
    encodings: Mapping[str, Encoding],
    columns: Mapping[str, str],
    steps: Steps,
    lookup: str,
    loaded: bool,
    keep_codes: bool,
) -> tuple[dict[str, str], list[str]]:
    """Each output by its name, and the joins that they read. A ``loaded`` table may change."""
    sql, stored, values, joins = steps.dialect, value_columns(encodings), {}, []
    for number, (column, encoding) in enumerate(encodings.items()):
        own, above = key_expressions(encoding, columns, steps)
        kinds = [""] * len(own) + [UNSEEN] * len(above)
        aliases = {f"n{number}_{depth}": kind for depth, kind in enumerate(kinds)}
        for alias, key in zip(aliases, own + above, strict=True):
            on = sql.matches(alias, sql.literal(column), key)
            joins.append(f"LEFT JOIN {lookup} AS {alias} ON {on}")
        for i, suffix in enumerate(encoding.suffixes):
            value, root = stored[suffix], _double(encoding.lookup[i, 1, 0])
            if loaded:
                is_root = sql.matches("n", sql.literal(column), sql.literal(ROOT))
                root = f"(SELECT MAX(n.{value}) FROM {lookup} AS n WHERE {is_root})"
            found = [*(f"{alias}.{kind}{value}" for alias, kind in aliases.items()), root]
            name = beside_code(column, suffix) if keep_codes else column + suffix
            values[name] = f"CAST(COALESCE({', '.join(found)}) AS {sql.double})"
    return values, joins


def _literal_table(table: pd.DataFrame, sql: Dialect) -> str:
    table = table.drop(columns=["code", "level"]).fillna(0.0)
    cells = (
        map(_double if column.dtype == float else sql.literal, column.tolist())
        for _, column in table.items()
    )
    rows = "),\n  (".join(map(", ".join, zip(*cells, strict=True)))
    return sql.rows(f"  ({rows})", list(table.columns))


def _double(value: float) -> str:
    # With an exponent, engines read a literal as a float and not as a decimal of limited scale.
    return np.format_float_scientific(value, trim="0")
