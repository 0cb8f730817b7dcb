"""Work on text in SQL, step by step."""

from collections.abc import Iterable, Sequence

from hiergraph.hierarchy.text import SPACES
from hiergraph.serving.sql_dialects import Dialect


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


def without_point_zero(x: str, sql: Dialect) -> str:
    is_whole = f"{x} <> '.0' AND {sql.after_digits(x)} = '.0'"
    return f"CASE WHEN {is_whole} THEN SUBSTR({x}, 1, {sql.length(x)} - 2) ELSE {x} END"


def among(x: str, texts: Iterable[str], sql: Dialect) -> str:
    return f"({x} IN ({', '.join(map(sql.literal, texts))}))"


def trimmed(x: str, sql: Dialect) -> str:
    # By number, since control characters in a query's text do not survive editors.
    spaces = sql.concat(*(sql.character(ord(space)) for space in SPACES))
    return f"NULLIF({sql.exact(sql.trim(x, spaces))}, '')"


def without(x: str, characters: str, sql: Dialect) -> str:
    for character in characters:
        x = f"REPLACE({x}, {sql.literal(character)}, '')"
    return trimmed(x, sql)


def digits(x: str, start: int, count: int, sql: Dialect) -> str:
    """Whether ``x`` has ``count`` digits from the position ``start`` on."""
    rest = sql.after_digits(f"SUBSTR({x}, {start}, {count})")
    return f"({sql.length(x)} >= {start + count - 1} AND {rest} = '')"


def prefixes(x: str, lengths: Sequence[object], sql: Dialect) -> list[str]:
    """As ``Prefixes.split``."""
    top, *below = (f"SUBSTR({x}, 1, {length})" for length in lengths)
    return [top] + [
        f"CASE WHEN {sql.length(x)} > {above} THEN {label} END"
        for above, label in zip(lengths, [*below, x], strict=True)
    ]
