"""What a Hierarchy does to a code, written in SQL: clean its text, then list its keys."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np
import pyarrow as pa

from hiergraph.hierarchy.kinds import Hierarchy
from hiergraph.hierarchy.official import Official
from hiergraph.hierarchy.stand_ins import BLANK
from hiergraph.hierarchy.standard import Delimited, Naics, Prefixes, Table
from hiergraph.hierarchy.text import TEXT, strings
from hiergraph.hierarchy.tree import path_keys
from hiergraph.serving import sql_official
from hiergraph.serving.encoding import Encoding
from hiergraph.serving.sql_dialects import Dialect
from hiergraph.serving.sql_lookup import BETWEEN, MARK, MISSING, label_mark, written_as
from hiergraph.serving.sql_text import (
    Steps,
    among,
    digits,
    prefixes,
    trimmed,
    without,
    without_point_zero,
)


def key_expressions(
    encoding: Encoding, columns: Mapping[str, str], steps: Steps
) -> tuple[list[str], list[str]]:
    """The keys under which to look for the code itself, and then for its ancestors.

    ``columns`` says how to read each column of the table.
    """
    hierarchy, sql = written_as(encoding.hierarchy), steps.dialect
    depth = max([len(encoding.tree.levels), *map(len, getattr(encoding.hierarchy, "moves", ()))])
    names = enumerate((*hierarchy.columns, encoding.column))
    *ancestors, code = (_text(name, columns[name], i, encoding, steps) for i, name in names)
    if isinstance(hierarchy, Prefixes):
        labels = _prefixes(code, hierarchy, sql)
    elif isinstance(hierarchy, Official):
        labels = sql_official.labels(code, hierarchy, steps)
    elif isinstance(hierarchy, Delimited):
        # One level more than the tree has, to tell an unknown code below a leaf from that leaf.
        labels = _parts(code, hierarchy.delimiter, depth + 1, steps)
    else:
        labels = [*ancestors, code]
    if ancestors:
        return _around_blanks(list(map(_escaped, labels)), steps)
    # A null label makes its key null, and every deeper one.
    keys = _keys([steps.name(_escaped(label)) for label in labels], sql)
    above = _stems(code, hierarchy, sql) if isinstance(hierarchy, Table) else keys[1:][-depth:]
    whole = f"COALESCE({', '.join(keys)}, {sql.literal(MISSING)})"
    return [steps.name(whole)], list(map(steps.name, above))


def _escaped(label: str) -> str:
    return f"REPLACE({label}, '{MARK}', '{2 * MARK}')"


def _keys(labels: list[str], sql: Dialect) -> list[str]:
    """The key of each level, the deepest first."""
    keys = accumulate(labels, lambda above, label: sql.concat(above, f"'{BETWEEN}'", label))
    return list(keys)[::-1]


def _around_blanks(given: list[str], steps: Steps) -> tuple[list[str], list[str]]:
    """As ``around_blanks``, with a second key on each level, by which ``StandIns`` finds it."""
    sql = steps.dialect
    labels = [steps.name(f"COALESCE({given[0]}, {sql.literal(MISSING)})")]
    for level, label in enumerate(given[1:], 1):
        below = " OR ".join(f"{other} IS NOT NULL" for other in given[level:])
        labels.append(steps.name(f"CASE WHEN {below} THEN COALESCE({label}, '{BLANK}') END"))
    keys, by_label = _keys(labels, sql), []
    for level in range(len(labels) - 1, 0, -1):
        blank = " OR ".join(among(label, [MISSING, BLANK], sql) for label in labels[:level])
        marks = (sql.literal(label_mark(level, blank=is_blank)) for is_blank in (True, False))
        mark = "CASE WHEN {} THEN {} ELSE {} END".format(blank, *marks)
        by_label.append(sql.concat(mark, labels[level]))
    own = [f"COALESCE({', '.join(found)}, NULL)" for found in (keys, by_label)]
    above = [key for pair in zip(keys[1:], by_label[1:], strict=False) for key in pair]
    return list(map(steps.name, own)), list(map(steps.name, [*above, keys[-1]]))


def _stems(code: str, hierarchy: Table, sql: Dialect) -> list[str]:
    """As ``Extensions.stem``: the code's beginnings that it may extend, the longest first."""
    stems = []
    for n in hierarchy.extensions.lengths:
        extends = f"{sql.length(code)} > {n} AND {digits(code, n, 1, sql)}"
        if not hierarchy.extensions.nested:
            extends += f" AND NOT {digits(code, n + 1, 1, sql)}"
        stems.append(f"CASE WHEN {extends} THEN {_escaped(f'SUBSTR({code}, 1, {n})')} END")
    return stems


def _text(column: str, raw: str, position: int, encoding: Encoding, steps: Steps) -> str:
    """The column as ``Hierarchy.read`` spells it, and null for a blank."""
    hierarchy, sql = written_as(encoding.hierarchy), steps.dialect
    spelling = encoding.spellings[position]
    is_code = position == len(hierarchy.columns)

    def refusal(problem: str) -> str:
        message = f"Column {column} {problem}. Store it as text. It holds: "
        return sql.fail(sql.concat(sql.literal(message), sql.as_text(raw)))

    text = sql.code_text(raw, refusal("has floats, which have lost digits of their codes"))
    if spelling.zero_led and not (is_code and hierarchy.restores_zeros):
        lost = refusal(f"has numbers, which have lost the leading zeros of {spelling.zero_led}")
        text = f"CASE WHEN {sql.is_number(raw)} AND {text} IS NOT NULL THEN {lost} ELSE {text} END"
    if sql.numeric_flags and _held_booleans(encoding, position):
        flag = f"CASE {raw} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {text} END"
        text = f"CASE WHEN {sql.is_number(raw)} THEN {flag} ELSE {text} END"
    text = steps.name(trimmed(text, sql))
    if not (spelling.dotted or (is_code and hierarchy.keeps_point_zero)):
        text = steps.name(without_point_zero(text, sql))
    if is_code:
        text = _clean(_single(text, column, hierarchy, steps), raw, encoding, steps)
    if spelling.numeric:
        led = f"{text} LIKE '0_%' AND {sql.after_digits(text)} = ''"
        message = (
            f"Column {column} was fitted on numbers, which have lost any leading zeros. "
            "Fit on text, or give the hierarchy width=. It holds: "
        )
        lost = sql.fail(sql.concat(sql.literal(message), text))
        text = steps.name(f"CASE WHEN {led} THEN {lost} ELSE {text} END")
    return text


def _single(code: str, column: str, hierarchy: Hierarchy, steps: Steps) -> str:
    """As ``Hierarchy.check_cells``."""
    sql, signs = steps.dialect, []
    for mark, size in hierarchy.separators.items():
        if mark not in hierarchy.ignore:
            parts = (f"LTRIM({part})" for part in sql.parts(code, mark, 2))
            alike = (
                f"{sql.length(part)} >= {size} AND {digits(part, 2, 1, sql)}"
                + f" AND NOT {digits(part, 1, 1, sql)}" * hierarchy.lettered
                for part in parts
            )
            signs.append(" AND ".join([f"{code} LIKE '%{mark}%'", *alike]))
    if not signs:
        return code
    message = f"Column {column} has several codes in one cell. SQL takes no lists of codes: "
    refusal = sql.fail(sql.concat(sql.literal(message), code))
    return steps.name(f"CASE WHEN {' OR '.join(signs)} THEN {refusal} ELSE {code} END")


def _clean(code: str, raw: str, encoding: Encoding, steps: Steps) -> str:
    """As ``Hierarchy.clean``."""
    hierarchy, sql = written_as(encoding.hierarchy), steps.dialect
    unpadded = encoding.spellings[-1].unpadded
    if isinstance(hierarchy, Official):
        return sql_official.cleaned(code, hierarchy, unpadded, steps)
    if isinstance(hierarchy, Naics):
        ranges = (f"{a}{dash}{b}" for a in (31, 44, 48) for dash in "-–" for b in (33, 45, 49))
        joined = f"WHEN {among(code, ranges, sql)} THEN SUBSTR({code}, 1, 2)"
        return steps.name(f"CASE {joined} ELSE {without_point_zero(code, sql)} END")
    if hierarchy.ignore:
        code = steps.name(without(code, hierarchy.ignore, sql))
    if (width := hierarchy.width) is not None:
        short = f"{sql.after_digits(code)} = '' AND {sql.length(code)} < {width}"
        listed = hierarchy.known[0] if isinstance(hierarchy, Table) else ()
        if inner := [label for label in listed if len(label) < width]:
            short += f" AND NOT {among(code, inner, sql)}"
        if unpadded:
            lengths = ", ".join(map(str, unpadded))
            short += f" AND ({sql.is_number(raw)} OR {sql.length(code)} NOT IN ({lengths}))"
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
    codes = set(strings(held)) - {"", BLANK}
    return bool(codes) and codes <= set(strings(flags))


def _prefixes(code: str, hierarchy: Prefixes, sql: Dialect) -> list[str]:
    top, *below = prefixes(code, hierarchy.lengths, sql)
    if isinstance(hierarchy, Naics):
        cases = " ".join(f"WHEN '{part}' THEN '{name}'" for part, name in Naics.joined.items())
        top = f"CASE {top} {cases} ELSE {top} END"
    return [top, *below]


def _parts(code: str, delimiter: str, count: int, steps: Steps) -> list[str]:
    sql, size = steps.dialect, len(delimiter)
    leads = f"SUBSTR({code}, 1, {size}) = {sql.literal(delimiter)}"
    code = steps.name(f"CASE WHEN {leads} THEN SUBSTR({code}, {size + 1}) ELSE {code} END")
    return [trimmed(part, sql) for part in sql.parts(code, delimiter, count)]
