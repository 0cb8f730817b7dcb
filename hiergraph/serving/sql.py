"""A fitted encoder as one SQL query: the look-up table, and a join per level of each code.

Users' text only ever enters as literals and quoted identifiers, which sqlglot escapes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sqlglot import Dialect, ErrorLevel, exp
from sqlglot.errors import SqlglotError

from hiergraph.core.columns import ColumnLayout
from hiergraph.hierarchy.kinds import Table
from hiergraph.hierarchy.text import SEPARATOR, TEXT
from hiergraph.serving.encoding import Encoding
from hiergraph.serving.sql_paths import Steps, fill, key_expressions

# SQLite joins at most 64 tables, and no engine plans many more than that well.
_MOST_JOINS = 63
_LOOKUP = "hiergraph_lookup"


def lookup_table(encodings: Mapping[str, Encoding]) -> pd.DataFrame:
    """One row per code column and key: the outputs for that code, and for unknown codes below."""
    width = max(len(encoding.suffixes) for encoding in encodings.values())
    parts = []
    for number, encoding in enumerate(encodings.values()):
        keys, lookup = encoding.tree.keys[1:], encoding.lookup[..., 1:]
        if isinstance(encoding.hierarchy, Table):
            keys, lookup = _listed_codes(encoding, encoding.hierarchy)
        # Oracle reads "" as null, and loaders often do, so the missing code has a visible key.
        part = {"code_column": number, "code_key": [key or SEPARATOR for key in keys]}
        for i in range(width):
            own, below = lookup[i] if i < len(lookup) else (0.0, 0.0)
            part |= {f"own_{i}": own, f"below_{i}": below}
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def query(
    encodings: Mapping[str, Encoding],
    layout: ColumnLayout,
    table: str,
    dialect: str,
    lookup: str | None,
) -> str:
    """The ``SELECT``; with its look-up table written in, unless ``lookup`` names one."""
    if not layout.named:
        raise ValueError(
            "SQL needs column names, and this encoder was fitted without. Use a frame."
        )
    try:
        engine = Dialect.get_or_raise(dialect)
        source, values = _table(table, engine), _table(lookup or _LOOKUP, engine)
        select = _select(encodings, layout, source, values, engine)
        if lookup is None:
            select.with_(_LOOKUP, _literal_table(lookup_table(encodings), engine), copy=False)
        return select.sql(engine, copy=False, pretty=True, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise ValueError(
            f"Can't write this query for {dialect!r} on the table {table!r}: {error}. "
            "Quote a table name that has spaces or punctuation."
        ) from error


def _table(name: str, engine: Dialect) -> exp.Table:
    match engine.parse_into(exp.Table, name):
        case [exp.Table(this=exp.Identifier(), alias="") as table]:
            return table
    raise SqlglotError(f"{name!r} is not one table's name")


def _select(
    encodings: Mapping[str, Encoding],
    layout: ColumnLayout,
    source: exp.Table,
    values: exp.Table,
    engine: Dialect,
) -> exp.Select:
    suffixes = {name: encoding.suffixes for name, encoding in encodings.items()}
    order = layout.outputs(suffixes, [c for c in layout.columns if c not in layout.optional])
    steps, outputs, joins = Steps(), {}, []
    for number, (name, encoding) in enumerate(encodings.items()):
        keys = key_expressions(encoding, steps, engine)
        aliases = [f"n{number}_{depth}" for depth in range(len(keys))]
        for alias, key in zip(aliases, keys, strict=True):
            on = f"{alias}.code_column = {number} AND {alias}.code_key = r.{key.name}"
            joins.append((exp.alias_(values, alias, table=True), on))
        for i, suffix in enumerate(encoding.suffixes):
            found = [f"{aliases[0]}.own_{i}", *(f"{alias}.below_{i}" for alias in aliases[1:])]
            root = _double(encoding.lookup[i, 1, 0])
            outputs[name + suffix] = fill(f"COALESCE({', '.join(found)}, :root)", root=root)
    if len(joins) > _MOST_JOINS:
        raise ValueError(f"The query needs {len(joins)} joins, and the limit is {_MOST_JOINS}.")
    select = exp.select(
        *(
            outputs[name].as_(name, quoted=True)
            if name in outputs
            else exp.column(exp.to_identifier(name, quoted=True), "r")
            for name in order
        )
    )
    for number, layer in enumerate(steps.layers):
        step = exp.select("*", *(value.as_(name) for name, value in layer.items())).from_(source)
        source = exp.to_table(f"hiergraph_step_{number}")
        select = select.with_(source.name, step, copy=False)
    select = select.from_(exp.alias_(source, "r", table=True), copy=False)
    for table, on in joins:
        select = select.join(table, on=on, join_type="left", copy=False)
    return select


def _listed_codes(encoding: Encoding, hierarchy: Table) -> tuple[list[str], Any]:
    """SQL can't derive a listed code's ancestors, so every such code is looked up beforehand."""
    top = encoding.tree.keys[encoding.tree.levels[0].nodes]
    codes = list(dict.fromkeys([*hierarchy.known[0], *top]))
    paths = hierarchy.split([pa.array(codes, TEXT)])
    nodes, unknown = encoding.tree.locate(paths)
    below = np.isin(np.arange(len(codes)), unknown)
    own = np.where(below, encoding.lookup[:, 1, nodes], encoding.lookup[:, 0, nodes])
    return codes, np.stack([own, own], axis=1)


def _literal_table(table: pd.DataFrame, engine: Dialect) -> exp.Select:
    rows = [
        exp.Tuple(expressions=[exp.convert(number), exp.Literal.string(key), *map(_double, values)])
        for number, key, *values in table.itertuples(index=False)
    ]
    names = list(table.columns)
    values = exp.Values(expressions=rows)
    if engine == "sqlite":
        # SQLite gives the columns of VALUES fixed names.
        renamed = [f"column{i} AS {name}" for i, name in enumerate(names, 1)]
        return exp.select(*renamed).from_(values, copy=False)
    values.set(
        "alias",
        exp.TableAlias(this=exp.to_identifier("v"), columns=list(map(exp.to_identifier, names))),
    )
    typed = [*names[:2], *(f"CAST({name} AS DOUBLE) AS {name}" for name in names[2:])]
    return exp.select(*typed).from_(values, copy=False)


def _double(value: float) -> exp.Expression:
    # With an exponent, engines read a literal as a float and not as a decimal of limited scale.
    return exp.Literal(this=np.format_float_scientific(value, trim="0"), is_string=False)
