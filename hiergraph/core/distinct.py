"""A column's distinct values, and each row's position among them."""

from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiergraph.core.frames import Ints

_MANY_ROWS = 50_000


def factorize(column: nw.Series[Any]) -> tuple[Ints, Any]:
    """Each row's position among the distinct values, and those as an Arrow or object array.

    Bytes, as SAS files give them, become text if they are UTF-8.
    """
    index, values = _factorize(column)
    return index, decoded(values)


def decoded(values: Any) -> Any:
    """An Arrow or object array with its bytes as text, or as it is if some are not UTF-8."""
    with suppress(pa.ArrowInvalid, UnicodeDecodeError):
        if isinstance(values, np.ndarray):
            return np.frompyfunc(lambda v: v.decode() if isinstance(v, bytes) else v, 1, 1)(values)
        if _is_binary(values):
            return values.cast(pa.large_string())
    return values


def check_decoded(values: Any, subject: str) -> None:
    """Refuse the bytes that :func:`decoded` has left."""
    if not isinstance(values, np.ndarray):
        values = values.to_pylist() if _is_binary(values) else ()
    for value in values:
        if isinstance(value, bytes) and value.decode(errors="ignore").encode() != value:
            raise ValueError(
                f"{subject} holds bytes that are not UTF-8, such as {value!r}. Decode it first, as "
                "with .str.decode('latin-1'), or give read_sas an encoding=."
            )


def _is_binary(values: pa.Array) -> bool:
    kinds = (pa.binary(), pa.large_binary(), pa.binary_view())
    return values.type in kinds or pa.types.is_fixed_size_binary(values.type)


def _factorize(column: nw.Series[Any]) -> tuple[Ints, Any]:
    native = column.to_native()
    if not isinstance(native, pd.Series):
        return _encode(column.to_arrow())
    values = native.to_numpy() if isinstance(native.dtype, np.dtype) else native.array
    index = None
    if native.dtype == object:
        # Hashing objects is quicker than converting them, so only the distinct ones are converted.
        index, values = _distinct_objects(values)
    try:
        own, distinct = _encode(pa.array(values, from_pandas=True))
    except pa.ArrowException, OverflowError:
        # Arrow has no type for a column that mixes text and numbers.
        own, distinct = _distinct_objects(np.asarray(values, object))
    return own if index is None else own.take(index), distinct


def _distinct_objects(values: Any) -> tuple[Ints, Any]:
    """In order of appearance, the blank too. pandas' own option for that doubles its time."""
    index, distinct = pd.factorize(values, size_hint=1024)
    if not (blank := index < 0).any():
        return index, distinct
    place = index[: blank.argmax()].max(initial=-1) + 1
    return np.where(blank, place, index + (index >= place)), np.insert(distinct, place, np.nan)


def _encode(array: Any) -> tuple[Ints, pa.Array]:
    if pa.types.is_null(array.type):
        array = array.cast(pa.large_string())
    if pa.types.is_dictionary(array.type):
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        index, used = _encode(array.indices)
        return index, array.dictionary.take(used)
    if len(array) > _MANY_ROWS and (words := _as_words(array)) is not None:
        index, distinct = _encode(pa.array(words))
        return index, pa.array(distinct.to_numpy().view("S8")).cast(pa.large_string())
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary


def _as_words(array: Any) -> Any:
    """Short texts of one length as integers, which hash twice as fast; None for other values."""
    if isinstance(array, pa.ChunkedArray):
        if array.num_chunks > 1:
            return None
        array = array.chunk(0)
    if array.type != pa.large_string() or array.null_count:
        return None
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    width = int(ends[1] - ends[0])
    if not 0 < width <= 8 or (ends[1:] - ends[:-1] != width).any():
        return None
    text = np.frombuffer(data, np.uint8)[ends[0] : ends[-1]]
    if not text.min():
        return None
    # Eight bytes are read from each text's start, so the last ones need some room after them.
    padded = np.concatenate([text, np.zeros(8, np.uint8)])
    return np.ndarray(len(array), "<u8", padded, strides=width) & np.uint64(256**width - 1)
