"""Turn a column of codes, of any type, into its distinct texts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiergraph.core.distinct import check_decoded, factorize
from hiergraph.core.frames import Ints, examples

TEXT = pa.large_string()
NULL = pa.scalar(None, TEXT)
EMPTY = pa.scalar("", TEXT)
# Joins the labels of a path into its key. Printable, since keys are also written into SQL.
SEPARATOR = "\u241f"
SPACES = " \t\r\n\u00a0"
MAX_CODES = 20_000_000


@dataclass(frozen=True)
class Spelling:
    """How a column wrote its codes: what it takes to notice the same codes written otherwise.

    Codes of the ``unpadded`` lengths are short by right, and have lost no zeros.
    """

    numeric: bool = False
    zero_led: str | None = None
    dotted: bool = False
    unpadded: Sequence[int] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "unpadded", tuple(self.unpadded))

    @classmethod
    def of(cls, text: pa.Array, *, numeric: bool, unpadded: Sequence[int] = ()) -> Spelling:
        led = text.filter(pc.starts_with(text, "0"))
        if len(led):
            led = led.filter(pc.match_substring_regex(led, r"^0\d+$"))
        dotted = bool(pc.match_substring(text, ".").true_count)
        return cls(numeric, led[0].as_py() if len(led) else None, dotted, unpadded)

    def join(self, other: Spelling, column: str) -> Spelling:
        """The spelling of both together, or an error if one of them has lost its zeros."""
        numeric, zero_led = self.numeric or other.numeric, self.zero_led or other.zero_led
        if numeric and zero_led:
            raise ValueError(
                f"Column {column!r} has codes with leading zeros, such as {zero_led!r}, and codes "
                "given as numbers, which have lost any leading zeros. Read the column as text "
                "everywhere, or declare the codes' fixed width with width= on the hierarchy."
            )
        dotted, unpadded = self.dotted or other.dotted, self.unpadded or other.unpadded
        return Spelling(numeric, zero_led, dotted, unpadded)


def distinct_text(column: nw.Series[Any]) -> tuple[Ints, pa.Array, bool]:
    """Each row's position among the distinct values, their texts, and whether any was a number.

    Texts are trimmed, and every kind of blank is null. Two values may share a text, as ``111``
    and ``"111"`` do.
    """
    try:
        # An id shows in the first rows, before all of it has been hashed.
        firsts = (10_000, MAX_CODES + 1)
        if len(column) > MAX_CODES and all(column[:n].n_unique() == n for n in firsts):
            raise too_many_codes(column.name)
        index, values = factorize(column)
    except (TypeError, pa.ArrowNotImplementedError) as error:
        raise _no_codes(column.name, error) from error
    if len(values) > MAX_CODES:
        raise too_many_codes(column.name)
    check_decoded(values, f"Column {column.name!r}")
    if isinstance(values, np.ndarray):
        text, numeric = _mixed_text(values, column.name)
    else:
        text, numeric = _typed_text(values, column.name)
    return index, trimmed(text), numeric


def too_many_codes(column: str) -> ValueError:
    return ValueError(
        f"Column {column!r} has over {MAX_CODES:,} distinct codes, which is the limit. "
        "If it is an id, leave it out; else cut the codes to a coarser level."
    )


def several_codes(column: str, cell: str) -> ValueError:
    return ValueError(
        f"Column {column!r} has several codes in one cell, such as {cell[:80]!r}. Pass a column of "
        "lists of codes, or name what separates them: CodeSet(hierarchy, delimiter=';') in Python, "
        "--code COLUMN:split=; on the command line."
    )


def has_length(text: pa.Array, lengths: Sequence[int]) -> pa.Array:
    return pc.is_in(pc.utf8_length(text), pa.array(lengths, pa.int64()))


def trimmed(text: pa.Array) -> pa.Array:
    """Without outer spaces, and null where nothing is left."""
    text = pc.utf8_trim(text, SPACES)
    blank = pc.equal(text, EMPTY)
    return pc.if_else(blank, NULL, text) if blank.true_count else text


def respelt(text: pa.Array, width: int | None, ignore: str) -> pa.Array:
    """Without the characters to ``ignore``, and with digits padded to ``width`` by zeros."""
    for character in ignore:
        text = pc.replace_substring(text, character, "")
    if ignore:
        text = trimmed(text)
    if width is not None:
        text = pc.if_else(pc.ascii_is_decimal(text), pc.utf8_lpad(text, width, "0"), text)
    return text


def without_point_zero(text: pa.Array) -> pa.Array:
    """``"111.0"``, as a float column is written to a file, becomes ``"111"``."""
    if not pc.ends_with(text, ".0").true_count:
        return text
    return pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")


def written_as_floats(text: pa.Array) -> bool:
    """Whether every code looks like ``"111.0"``, so that the ``.0`` tells no two apart."""
    return not pc.ends_with(text, ".0").false_count


def loose(text: pa.Array) -> pa.Array:
    """What is left of a code without its letter case, punctuation and leading zeros."""
    # The pattern of all alphabets takes longer to compile than a small batch does to encode.
    wide = pc.string_is_ascii(pc.replace_substring(text, SEPARATOR, "")).false_count
    kept = r"\pL\pN" if wide else "a-z0-9"
    bare = pc.replace_substring_regex(pc.utf8_lower(text), f"[^{kept}{SEPARATOR}]", "")
    return pc.utf8_ltrim(bare, "0")


def written_alike(one: str, other: str) -> bool:
    """Whether codes that are :func:`loose` alike may be one: "3/83" and "38/3" can't."""
    first, second = (
        {len(re.sub(r"[\W_]", "", code[mark.end() :])) for mark in re.finditer(r"[\W_]+", code)}
        for code in (one, other)
    )
    return first <= second or second <= first


def strings(text: pa.Array) -> list[Any]:
    """The Python strings of ``text``."""
    return text.to_numpy(zero_copy_only=False).tolist()


def _typed_text(values: Any, column: str) -> tuple[pa.Array, bool]:
    kind = values.type
    if pa.types.is_floating(kind):
        floats = values.to_numpy(zero_copy_only=False)
        blank = np.isnan(floats)
        _check_whole(floats[~blank], column)
        values = pa.array(np.where(blank, 0, floats).astype(np.int64), mask=blank)
    elif pa.types.is_decimal(kind) or pa.types.is_nested(kind) or pa.types.is_temporal(kind):
        return _mixed_text(values.to_pandas(date_as_object=True).to_numpy(object), column)
    numeric = pa.types.is_integer(values.type) and values.null_count < len(values)
    return values.cast(TEXT), numeric


def _mixed_text(values: Any, column: str) -> tuple[pa.Array, bool]:
    texts: list[str | None] = []
    floats, numeric = [], False
    for value in values:
        if pd.api.types.is_list_like(value):
            raise _no_codes(column, f"it holds {value!r}")
        if pd.isna(value):
            texts.append(None)
        elif isinstance(value, bool | np.bool_):
            texts.append(str(value).lower())
        elif isinstance(value, int | float | np.number | Decimal):
            numeric = True
            if not isinstance(value, int | np.integer | Decimal) or value != int(value):
                floats.append(float(value) if isinstance(value, Decimal) else value)
            texts.append(str(int(value)) if abs(value) != np.inf else None)
        else:
            texts.append(str(value))
    _check_whole(np.array(floats), column)
    return pa.array(texts, TEXT), numeric


def _no_codes(column: str, cause: object) -> TypeError:
    return TypeError(
        f"Column {column!r} is no column of codes ({cause}). Every value of this argument must be "
        "a string or a whole number."
    )


def _check_whole(floats: Any, column: str) -> None:
    exact = np.abs(floats) <= 2.0 ** (np.finfo(floats.dtype).nmant + 1)
    if len(bad := floats[~exact | (floats != np.round(floats))]):
        raise ValueError(
            f"Column {column!r} holds the floats {examples(bad)}, which have lost digits of their "
            "codes: 250.10 and 250.1 can no longer be told apart. Read the column as text."
        )
