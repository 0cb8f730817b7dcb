"""What a Hierarchy does to a code, written in SQL: clean its text, then list its keys."""

from collections.abc import Iterable, Mapping
from itertools import accumulate

import numpy as np
import pyarrow as pa

from hiergraph.hierarchy.kinds import Delimited, Naics, Prefixes, Table
from hiergraph.hierarchy.text import SPACES, TEXT, strings
from hiergraph.hierarchy.tree import path_keys
from hiergraph.serving.encoding import Encoding
from hiergraph.serving.sql_dialects import Dialect
from hiergraph.serving.sql_lookup import BETWEEN, MARK, MISSING


class Steps:
    """Named expressions of text, in layers of which each may read those before it."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.layers: list[list[str]] = []
        self._layer_of: dict[str, int] = {}

    def name(self, expression: str) -> str:
        """What stands for ``expression`` in later layers."""
        read = (layer for name, layer in self._layer_of.items() if name in expression)
        layer = max(read, default=-1) + 1
        if layer == len(self.layers):
            self.layers.append([])
        name = self.dialect.step(layer, len(self.layers[layer]))
        self.layers[layer].append(expression)
        self._layer_of[name] = layer
        return self.dialect.exact(name)


def key_expressions(encoding: Encoding, columns: Mapping[str, str], steps: Steps) -> list[str]:
    """The key of the code's whole path, then those of its ancestors, nearest first.

    ``columns`` says how to read each column of the table.
    """
    hierarchy, depth, sql = encoding.hierarchy, len(encoding.tree.levels), steps.dialect
    names = enumerate((*hierarchy.columns, encoding.column))
    *ancestors, code = (_text(name, columns[name], i, encoding, steps) for i, name in names)
    if isinstance(hierarchy, Prefixes):
        labels = _prefixes(code, hierarchy, sql)
    elif isinstance(hierarchy, Delimited):
        # One level more than the tree has, to tell an unknown code below a leaf from that leaf.
        labels = _parts(code, hierarchy.delimiter, depth + 1, steps)
    else:
        labels = [*ancestors, code]
    labels = [steps.name(f"REPLACE({label}, '{MARK}', '{2 * MARK}')") for label in labels]
    # A null label makes its key null, and every deeper one.
    keys = list(accumulate(labels, lambda above, label: sql.concat(above, f"'{BETWEEN}'", label)))
    whole = f"COALESCE({', '.join(reversed(keys))}, {sql.literal(MISSING)})"
    return [steps.name(key) for key in (whole, *reversed(keys[:-1][:depth]))]


def _text(column: str, raw: str, position: int, encoding: Encoding, steps: Steps) -> str:
    """The column as ``Hierarchy.read`` spells it, and null for a blank."""
    hierarchy, spelling, sql = encoding.hierarchy, encoding.spellings[position], steps.dialect
    is_code = position == len(hierarchy.columns)

    def refusal(problem: str) -> str:
        message = f"Column {column} {problem}. Store it as text. It holds: "
        return sql.fail(sql.concat(sql.literal(message), sql.as_text(raw)))

    text = sql.code_text(raw, refusal("has floats, which have lost digits of their codes"))
    if spelling.zero_led and not (is_code and hierarchy.width):
        lost = refusal(f"has numbers, which have lost the leading zeros of {spelling.zero_led}")
        text = f"CASE WHEN {sql.is_number(raw)} AND {text} IS NOT NULL THEN {lost} ELSE {text} END"
    if sql.numeric_flags and _held_booleans(encoding, position):
        flag = f"CASE {raw} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {text} END"
        text = f"CASE WHEN {sql.is_number(raw)} THEN {flag} ELSE {text} END"
    text = steps.name(_trimmed(text, sql))
    if not (spelling.dotted or (is_code and hierarchy.keeps_point_zero)):
        text = steps.name(_without_point_zero(text, sql))
    if is_code:
        text = _clean(text, encoding, steps)
    if spelling.numeric:
        led = f"{text} LIKE '0_%' AND {sql.after_digits(text)} = ''"
        message = (
            f"Column {column} was fitted on numbers, which have lost any leading zeros. "
            "Fit on text, or give the hierarchy width=. It holds: "
        )
        lost = sql.fail(sql.concat(sql.literal(message), text))
        text = steps.name(f"CASE WHEN {led} THEN {lost} ELSE {text} END")
    return text


def _clean(code: str, encoding: Encoding, steps: Steps) -> str:
    """As ``Hierarchy.clean``."""
    hierarchy, sql = encoding.hierarchy, steps.dialect
    if isinstance(hierarchy, Naics):
        ranges = (f"{a}{dash}{b}" for a in (31, 44, 48) for dash in "-–" for b in (33, 45, 49))
        joined = f"WHEN {_among(code, ranges, sql)} THEN SUBSTR({code}, 1, 2)"
        return steps.name(f"CASE {joined} ELSE {_without_point_zero(code, sql)} END")
    if hierarchy.ignore:
        for character in hierarchy.ignore:
            code = f"REPLACE({code}, {sql.literal(character)}, '')"
        code = steps.name(_trimmed(code, sql))
    if (width := hierarchy.width) is not None:
        short = f"{sql.after_digits(code)} = '' AND {sql.length(code)} < {width}"
        listed = hierarchy.known[0] if isinstance(hierarchy, Table) else ()
        if inner := [label for label in listed if len(label) < width]:
            short += f" AND NOT {_among(code, inner, sql)}"
        padded = sql.concat(f"SUBSTR('{'0' * width}', 1, {width} - {sql.length(code)})", code)
        code = steps.name(f"CASE WHEN {short} THEN {padded} ELSE {code} END")
    return code


def _held_booleans(encoding: Encoding, position: int) -> bool:
    """Whether training had nothing but true, false and blanks in this column."""
    hierarchy, tree, flags = encoding.hierarchy, encoding.tree, pa.array(["true", "false"], TEXT)
    if position < len(hierarchy.columns):
        held = tree.labels.filter(tree.depth == position + 1)
    elif hierarchy.columns:
        held, flags = tree.labels.filter(tree.depth == position + 1), hierarchy.clean(flags)
    else:
        held = path_keys(tree.paths(np.flatnonzero(encoding.labelled)))
        flags = path_keys(hierarchy.split([hierarchy.clean(flags)]))
    codes = set(strings(held)) - {""}
    return bool(codes) and codes <= set(strings(flags))


def _prefixes(code: str, hierarchy: Prefixes, sql: Dialect) -> list[str]:
    top, *below = (f"SUBSTR({code}, 1, {length})" for length in hierarchy.lengths)
    if isinstance(hierarchy, Naics):
        cases = " ".join(f"WHEN '{part}' THEN '{name}'" for part, name in Naics.joined.items())
        top = f"CASE {top} {cases} ELSE {top} END"
    return [top] + [
        f"CASE WHEN {sql.length(code)} > {above} THEN {label} END"
        for above, label in zip(hierarchy.lengths, [*below, code], strict=True)
    ]


def _parts(code: str, delimiter: str, count: int, steps: Steps) -> list[str]:
    sql, size = steps.dialect, len(delimiter)
    leads = f"SUBSTR({code}, 1, {size}) = {sql.literal(delimiter)}"
    code = steps.name(f"CASE WHEN {leads} THEN SUBSTR({code}, {size + 1}) ELSE {code} END")
    return [_trimmed(part, sql) for part in sql.parts(code, delimiter, count)]


def _without_point_zero(x: str, sql: Dialect) -> str:
    is_whole = f"{x} <> '.0' AND {sql.after_digits(x)} = '.0'"
    return f"CASE WHEN {is_whole} THEN SUBSTR({x}, 1, {sql.length(x)} - 2) ELSE {x} END"


def _among(x: str, texts: Iterable[str], sql: Dialect) -> str:
    return f"({x} IN ({', '.join(map(sql.literal, texts))}))"


def _trimmed(x: str, sql: Dialect) -> str:
    # By number, since control characters in a query's text do not survive editors.
    spaces = sql.concat(*(sql.character(ord(space)) for space in SPACES))
    return f"NULLIF({sql.exact(sql.trim(x, spaces))}, '')"
