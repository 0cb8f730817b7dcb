"""Open what ``fit`` saved, and encode a file with an encoder."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import narwhals as nw
import pyarrow as pa

from hiergraph.core.frames import Floats
from hiergraph.encoders.blend import BlendEncoder
from hiergraph.io.reading import TableFile
from hiergraph.jobs.streaming import write_mapped
from hiergraph.loading import load
from hiergraph.models.base import BlendModel


def load_fitted(path: Path) -> BlendEncoder | BlendModel:
    if not isinstance(fitted := load(path), BlendEncoder | BlendModel):
        raise ValueError(
            f"{str(path)!r} holds a {type(fitted).__name__}, not an encoder or a model."
        )
    return fitted


def apply_file(encoder: BlendEncoder, source: TableFile, out: Path, observe: bool) -> None:
    """Write ``source`` with its codes encoded, after they ``observe`` its rows if asked."""
    if file := training_file(source, encoder.files_):
        raise ValueError(
            f"The encoder was fitted on {file.name!r}, so each value would hold its row's own "
            "target: a leak. Get the training rows' values from `hiergraph fit --features OUT`."
        )
    with source.plain_errors():
        if observe:
            codes = encoder.code_columns_
            names = {source.column(name): name for name in [*codes, *encoder.predictors_]}
            rows = nw.from_native(source.typed(codes)).select(list(names)).rename(names)
            encoder.observe(rows.to_native())
        write_encoded(encoder, source, lambda codes, _: encoder.look_up(codes), out)


def write_encoded(
    encoder: BlendEncoder,
    source: TableFile,
    encode: Callable[[pa.Table, int], Mapping[str, Floats]],
    out: Path,
) -> None:
    """Stream the file to ``out``, with new columns in place of its codes and without ancestors.

    ``encode`` makes them from a batch's code columns and the number of its first row.
    """
    codes = {source.column(name): name for name in encoder.code_columns_}
    outputs = encoder.output_columns_
    order = [
        name
        for column in source.columns
        for name in (outputs.get(codes[column], []) if column in codes else [column])
    ]
    check_distinct(order)

    def encoded(batch: pa.Table, start: int) -> pa.Table:
        new = encode(batch.select(list(codes)).rename_columns(codes), start)
        return pa.table({name: new[name] if name in new else batch[name] for name in order})

    rows = source.rows_with(source.as_codes(codes), sheet_types=out.suffix.lower() == ".xlsx")
    write_mapped(rows, encoded, out)


def check_distinct(columns: Collection[str]) -> None:
    """Refuse output columns of one name. The writer does not tell names apart by case."""
    counts = Counter(name.lower() for name in columns)
    if repeated := [name for name in columns if counts[name.lower()] > 1]:
        raise ValueError(
            f"The output would have the column {repeated[0]!r} twice. Rename it in the file."
        )


def training_file(source: TableFile, trained: Collection[tuple[int, str]]) -> Path | None:
    """The first of the source's files whose fingerprint is among those ``trained`` on."""
    sizes = {size for size, _ in trained}
    alike = (file for file in source.files if file.stat().st_size in sizes)
    return next((file for file in alike if fingerprint(file) in trained), None)


def fingerprint(file: Path) -> tuple[int, str]:
    """The size and digest by which a training file is known again."""
    with file.open("rb") as content:
        return file.stat().st_size, hashlib.file_digest(content, "sha256").hexdigest()
