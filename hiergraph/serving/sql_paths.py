"""What a Hierarchy does to a code, written in SQL: clean its text, then list its keys."""

from typing import Any

from sqlglot import Dialect, exp, parse_one

from hiergraph.hierarchy.kinds import Delimited, Naics, Prefixes, Table
from hiergraph.hierarchy.text import SEPARATOR, SPACES, strings
from hiergraph.serving.encoding import Encoding

_DIGITS = "0123456789"


class Steps:
    """Named expressions, in layers of which each may read those before it."""

    def __init__(self) -> None:
        self.layers: list[dict[str, Any]] = []
        self._layer_of: dict[str, int] = {}

    def name(self, expression: Any) -> Any:
        """A column that stands for ``expression`` in later layers."""
        read = (self._layer_of.get(column.name, -1) for column in expression.find_all(exp.Column))
        name, layer = f"hiergraph_{len(self._layer_of)}", max(read, default=-1) + 1
        if layer == len(self.layers):
            self.layers.append({})
        self.layers[layer][name], self._layer_of[name] = expression, layer
        return exp.column(name)


def fill(template: str, **values: Any) -> Any:
    """A template in sqlglot's own dialect, with expressions or literals for its ``:names``."""
    filled = {name: exp.convert(value) for name, value in values.items()}
    return parse_one(template).transform(
        lambda node: filled[node.name].copy() if isinstance(node, exp.Placeholder) else node
    )


def key_expressions(encoding: Encoding, steps: Steps, engine: Dialect) -> list[Any]:
    """The key of the code's whole path, then those of its ancestors, nearest first."""
    hierarchy, depth = encoding.hierarchy, len(encoding.tree.levels)
    columns = enumerate((*hierarchy.columns, encoding.column))
    *ancestors, code = (_text(name, i, encoding, steps, engine) for i, name in columns)
    if hierarchy.width is not None:
        short = "LTRIM(:x, :digits) = '' AND LENGTH(:x) < :n"
        padded = fill(
            f"CASE WHEN {short} THEN SUBSTRING(:zeros, 1, :n - LENGTH(:x)) || :x ELSE :x END",
            x=code,
            digits=_DIGITS,
            n=hierarchy.width,
            zeros="0" * hierarchy.width,
        )
        listed = hierarchy.known[0] if isinstance(hierarchy, Table) else ()
        if inner := [label for label in listed if len(label) < hierarchy.width]:
            padded = exp.case().when(code.isin(*inner), code).else_(padded)
        code = steps.name(padded)
    if isinstance(hierarchy, Prefixes):
        labels = _prefixes(code, hierarchy, steps)
    elif isinstance(hierarchy, Delimited):
        # One level more than the tree has, to tell an unknown code below a leaf from that leaf.
        labels = _parts(code, hierarchy.delimiter, depth + 1, steps, engine)
    else:
        labels = [*ancestors, code]
    # A null label makes its key null, and every deeper one.
    values = {f"l{level}": label for level, label in enumerate(labels)}
    keys = [labels[0]] + [
        steps.name(fill(" || :s || ".join(f":l{i}" for i in range(level)), s=SEPARATOR, **values))
        for level in range(2, len(labels) + 1)
    ]
    whole = steps.name(exp.func("COALESCE", *reversed(keys), exp.convert(SEPARATOR)))
    return [whole, *reversed(keys[:-1][:depth])]


def _text(column: str, position: int, encoding: Encoding, steps: Steps, engine: Dialect) -> Any:
    """The column as ``Hierarchy.read`` spells it, and null for a blank."""
    hierarchy, raw = encoding.hierarchy, exp.column(column, quoted=True)
    is_code = position == len(hierarchy.columns)
    text = fill("CAST(:x AS TEXT)", x=raw)
    if engine == "spark" or engine == "databricks":
        # Spark writes a float of ten million or more with an exponent.
        whole = "CASE WHEN :x <> 'NaN' THEN CAST(CAST(:x AS DECIMAL(38, 0)) AS TEXT) END"
        is_float = "TYPEOF(:raw) IN ('double', 'float')"
        text = fill(f"CASE WHEN {is_float} THEN {whole} ELSE :x END", raw=raw, x=text)
    if engine == "sqlite" and _held_booleans(encoding, position):
        # SQLite stores them as 0 and 1.
        text = fill("CASE :x WHEN '1' THEN 'true' WHEN '0' THEN 'false' ELSE :x END", x=text)
    text = steps.name(_trimmed(text))
    keeps = encoding.spellings[position].dotted or (is_code and hierarchy.keeps_point_zero)
    if not keeps or isinstance(hierarchy, Naics):
        is_whole = ":x <> '.0' AND LTRIM(:x, :digits) = '.0'"
        template = f"CASE WHEN {is_whole} THEN SUBSTRING(:x, 1, LENGTH(:x) - 2) ELSE :x END"
        text = steps.name(fill(template, x=text, digits=_DIGITS))
    if is_code and hierarchy.ignore:
        for character in hierarchy.ignore:
            text = fill("REPLACE(:x, :c, '')", x=text, c=character)
        text = steps.name(_trimmed(text))
    return text


def _held_booleans(encoding: Encoding, position: int) -> bool:
    tree = encoding.tree
    labels = set(strings(tree.labels.filter(tree.depth == position + 1))) - {""}
    return bool(labels) and labels <= {"true", "false"}


def _prefixes(code: Any, hierarchy: Prefixes, steps: Steps) -> list[Any]:
    def prefix(length: int | None) -> Any:
        return code if length is None else fill("SUBSTRING(:x, 1, :n)", x=code, n=length)

    top = prefix(hierarchy.lengths[0])
    if isinstance(hierarchy, Naics):
        spelt = sorted({name.replace("-", dash) for name in Naics.joined.values() for dash in "-–"})
        code = steps.name(exp.case().when(code.isin(*spelt), prefix(2)).else_(code))
        top = exp.case(prefix(2)).else_(prefix(2))
        for part, joined in Naics.joined.items():
            top = top.when(exp.convert(part), exp.convert(joined))
    below = [
        fill("CASE WHEN LENGTH(:x) > :n THEN :label END", x=code, n=above, label=prefix(length))
        for above, length in zip(hierarchy.lengths, [*hierarchy.lengths[1:], None], strict=True)
    ]
    return [steps.name(label) for label in (top, *below)]


def _parts(code: Any, delimiter: str, count: int, steps: Steps, engine: Dialect) -> list[Any]:
    template = "CASE WHEN SUBSTRING(:x, 1, :n) = :d THEN SUBSTRING(:x, :n + 1) ELSE :x END"
    code = steps.name(fill(template, x=code, d=delimiter, n=len(delimiter)))
    if engine == "sqlite":
        # SQLite can't split text, but it can index a JSON array.
        template = "'[' || REPLACE(JSON_QUOTE(REPLACE(:x, :d, :s)), :s, :comma) || ']'"
        array = steps.name(fill(template, x=code, d=delimiter, s=SEPARATOR, comma='","'))
        parts = [
            exp.Anonymous(this="JSON_EXTRACT", expressions=[array.copy(), exp.convert(f"$[{i}]")])
            for i in range(count)
        ]
    else:
        parts = [fill("SPLIT_PART(:x, :d, :i)", x=code, d=delimiter, i=i + 1) for i in range(count)]
    return [steps.name(_trimmed(part)) for part in parts]


def _trimmed(text: Any) -> Any:
    # By number, since control characters in a query's text do not survive editors.
    spaces = parse_one(" || ".join(f"CHR({ord(space)})" for space in SPACES))
    return fill("NULLIF(:x, '')", x=exp.Trim(this=text, expression=spaces))
