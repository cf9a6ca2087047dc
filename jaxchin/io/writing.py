"""Tables out, a block at a time: CSV, JSON and Parquet."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxchin.core.resources import cores, threads
from jaxchin.core.tabular import Columns, Tabular
from jaxchin.io.escaping import spreadsheet_cell
from jaxchin.io.files import PathLike, replacing

ROWS_AT_ONCE = 2**16


def write_table(table: Tabular | Columns | Iterable[Columns], path: PathLike) -> None:
    """Write a result, or `Blocks` as they come, to a .csv, .json or .parquet file, atomically."""
    suffix = Path(path).suffix.lower().lstrip(".")
    if suffix not in WRITERS:
        raise ValueError(f"{path} must end in .csv, .json or .parquet")
    blocks: Any = table.columns() if isinstance(table, Tabular) else table
    if hasattr(blocks, "keys"):  # One table, as a dict or a DataFrame.
        blocks = [{name: np.asarray(blocks[name]) for name in blocks}]
    with replacing(path) as file:
        WRITERS[suffix](blocks, file)


def _pieces(blocks: Iterable[Columns]) -> Iterator[Columns]:
    for block in blocks:
        for start in range(0, len(next(iter(block.values()))), ROWS_AT_ONCE):
            yield {name: column[start : start + ROWS_AT_ONCE] for name, column in block.items()}


def _values(column: np.ndarray) -> list[Any]:
    """Python's own values. An object column may hold NumPy's."""
    if column.dtype != object:
        return column.tolist()
    return [value.item() if isinstance(value, np.generic) else value for value in column]


def _csv_text(piece: Columns, header: bool) -> Any:
    import pyarrow as pa
    from pyarrow import csv

    names, columns, texts = list(map(spreadsheet_cell, map(str, piece))), [], set[str]()
    for column in piece.values():
        if column.dtype.kind in "fiu":  # Numbers get the shortest digits that read back exactly.
            columns.append(column.astype(float, copy=False) if column.dtype.kind == "f" else column)
            continue
        cells = pa.array(map(_spelt, _values(column)), pa.string())
        texts.update(cells.unique().to_pylist())
        columns.append(cells)

    def quoting(texts: Iterable[str]) -> str:  # Arrow's "needed" quotes all text.
        return "needed" if any(mark in text for text in texts for mark in ',";') else "none"

    options = csv.WriteOptions(
        include_header=header, quoting_style=quoting(texts), quoting_header=quoting(names)
    )
    csv.write_csv(pa.table(columns, names), sink := pa.BufferOutputStream(), options)
    return sink.getvalue()


def _spelt(value: Any) -> str:
    return _escaped(value) if isinstance(value, str) else "" if value is None else str(value)


_escaped = functools.lru_cache(1024)(spreadsheet_cell)


def write_csv(blocks: Iterable[Columns], file: BinaryIO) -> None:
    pieces = _pieces(blocks)
    headers = itertools.chain([True], itertools.repeat(False))
    while batch := list(itertools.islice(pieces, cores())):  # Spelling floats takes every core.
        for text in threads().map(_csv_text, batch, headers):
            file.write(text)


def write_json(blocks: Iterable[Columns], file: BinaryIO) -> None:
    """A list of records. JSON has no NaN or infinity, so those are null."""
    import msgspec

    encoder = msgspec.json.Encoder(enc_hook=str)
    file.write(b"[")
    for index, piece in enumerate(_pieces(blocks)):
        rows = zip(*map(_values, piece.values()), strict=True)
        lines = encoder.encode_lines(dict(zip(piece, row, strict=True)) for row in rows)
        file.write(b"," * bool(index) + b"\n" + lines[:-1].replace(b"\n", b",\n"))
    file.write(b"\n]\n")


def write_parquet(blocks: Iterable[Columns], file: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def column(cells: np.ndarray) -> Any:
        try:
            return pa.array(cells)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # A Parquet column has one type.
            return pa.array(map(str, _values(cells)), pa.string())

    tables = (pa.table({k: column(v) for k, v in block.items()}) for block in blocks)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


WRITERS = {"csv": write_csv, "json": write_json, "parquet": write_parquet}
