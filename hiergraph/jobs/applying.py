"""Encode a file with a fitted encoder."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

import narwhals as nw
import pyarrow as pa

from hiergraph.core.frames import Floats
from hiergraph.encoders.blend import BlendEncoder
from hiergraph.io.reading import TableFile
from hiergraph.jobs.streaming import write_mapped
from hiergraph.loading import load


def load_encoder(path: Path) -> BlendEncoder:
    if not isinstance(encoder := load(path), BlendEncoder):
        raise ValueError(f"{str(path)!r} holds a {type(encoder).__name__}, not an encoder.")
    return encoder


def apply_file(encoder: BlendEncoder, source: TableFile, out: Path, observe: bool) -> None:
    """Write ``source`` with its codes encoded, after they ``observe`` its rows if asked."""
    sizes = {size for size, _ in encoder.files_}
    for file in source.files:
        if file.stat().st_size in sizes and fingerprint(file) in encoder.files_:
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
    if repeated := [name for name in order if order.count(name) > 1]:
        raise ValueError(
            f"The output would have the column {repeated[0]!r} twice. Rename it in the file."
        )

    def encoded(batch: pa.Table, start: int) -> pa.Table:
        new = encode(batch.select(list(codes)).rename_columns(codes), start)
        return pa.table({name: new[name] if name in new else batch[name] for name in order})

    rows = source.with_codes(codes, sheet_types=out.suffix.lower() == ".xlsx")
    write_mapped(rows, encoded, out)


def fingerprint(file: Path) -> tuple[int, str]:
    """The size and digest by which a training file is known again."""
    with file.open("rb") as content:
        return file.stat().st_size, hashlib.file_digest(content, "sha256").hexdigest()
