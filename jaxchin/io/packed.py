"""Tables in Parquet and xlsx files."""

import io
import itertools
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxchin.io.escaping import listed
from jaxchin.io.files import MAX_BYTES
from jaxchin.io.sheets import Sheet, find_header, table_in
from jaxchin.io.table import MAX_CELLS, Recognise, Table, text_column

MAX_UNPACKED_BYTES = 4 * MAX_BYTES


def read_parquet(path: str, data: bytes) -> Table:
    cells = _packed(path, "Parquet", _parquet, data)
    names = [name.strip() for name in cells.column_names]
    return Table(path, names, cells.columns, np.arange(1, len(cells) + 1))


def read_xlsx(path: str, data: bytes, recognise: Recognise) -> Table:
    sheets = _packed(path, "xlsx", _sheets, data)
    headers = {title: find_header(sheet, recognise) for title, sheet in sheets.items()}
    suitable = [title for title, (score, _) in headers.items() if score[0] >= 3]
    if len(suitable) > 1:
        raise ValueError(f"{path} has a table on each of the sheets {listed(suitable)}: keep one")
    title = max(headers, key=lambda title: headers[title][0])
    return table_in(path, sheets[title], headers[title][1])


def _packed(path: str, kind: str, unpack: Callable[[io.BytesIO], Any], data: bytes) -> Any:
    try:
        return unpack(io.BytesIO(data))
    except ImportError as error:
        raise ImportError(f"{kind} files need {error.name}: pip install {error.name}") from None
    except OverflowError:
        raise ValueError(
            f"{path} unpacks to more than the limit of {MAX_CELLS:,} cells or "
            f"{MAX_UNPACKED_BYTES // 2**20} MiB"
        ) from None
    except Exception as error:  # The libraries raise many types for a damaged file.
        raise ValueError(f"{path} is not a readable {kind} file: {error}") from None


def _parquet(data: io.BytesIO) -> Any:
    from pyarrow import parquet

    about = parquet.read_metadata(data)
    unpacked = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    if about.num_rows * about.num_columns > MAX_CELLS or unpacked > MAX_UNPACKED_BYTES:
        raise OverflowError
    return parquet.ParquetFile(data).read().flatten()


def _sheets(data: io.BytesIO) -> dict[str, Sheet]:
    import openpyxl

    if sum(part.file_size for part in zipfile.ZipFile(data).infolist()) > MAX_UNPACKED_BYTES:
        raise OverflowError
    sheets, cells = {}, 0
    for sheet in openpyxl.load_workbook(data, read_only=True, data_only=True):
        sheet.reset_dimensions()  # Some programs record the wrong ones.
        rows, width = {}, 0
        for number, row in enumerate(sheet.values, 1):
            if row:
                rows[number], width = row, max(width, len(row))
            if cells + len(rows) * width > MAX_CELLS:
                raise OverflowError
        cells += len(rows) * width
        columns = list(map(text_column, itertools.zip_longest(*rows.values())))
        sheets[sheet.title] = Sheet(columns, np.array(list(rows), int), np.full(len(rows), width))
    return sheets
