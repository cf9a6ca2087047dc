"""From a sheet of text cells to a table: its header, and which of its rows are data."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from jaxchin.io.table import Recognise, Table, cells_at

# The header is sought among this many first rows, below any title or Stan's settings.
HEADER_ROWS = 200
MARKDOWN_LINE = re.compile(r"[-:+=]*(--|==|:-|-:)[-:+=]*|(```|~~~)\w*")


class Sheet(NamedTuple):
    """Arrow columns of text, and each row's number in the file and its count of cells there."""

    columns: list[Any]
    rows: np.ndarray
    widths: np.ndarray

    def cells(self, places: np.ndarray) -> list[list[str]]:
        columns = (cells_at(column, places).to_pylist() for column in self.columns)
        return [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]


def find_header(sheet: Sheet, recognise: Recognise) -> tuple[tuple[int, int], int]:
    """The score and the position of the row that looks most like a header."""
    scores = [
        (recognise([cell for cell in row if cell and not cell[0].isdigit()]), sum(map(bool, row)))
        for row in sheet.cells(np.arange(min(HEADER_ROWS, len(sheet.rows))))
    ] or [(0, 0)]
    return max(scores), scores.index(max(scores))


def table_in(path: str, sheet: Sheet, start: int) -> Table:
    """The data under the header at `start`, less blank rows, comments and repeated headers."""
    if start + 1 >= len(sheet.rows):
        raise ValueError(f"{path} has no rows of data")
    width = sheet.widths[start]
    (header,) = sheet.cells(np.array([start]))
    first = pc.ascii_trim_whitespace(sheet.columns[0])
    # Only these rows can be anything but data, so a long table is not read row by row.
    unusual = np.logical_or.reduce(
        [
            sheet.widths != width,
            *(np.asarray(pc.equal(first, text)) for text in ("", header[0])),
            np.asarray(pc.starts_with(first, "#")),
        ]
    )
    unusual[: start + 1], unusual[start + 1] = False, True
    kept, chain_start = np.arange(len(sheet.rows)) > start, start
    for place, cells in zip(places := np.flatnonzero(unusual), sheet.cells(places), strict=True):
        comment = cells[0].startswith("# " if any(cells[1:]) else "#")
        comment |= cells[0].startswith("#") and sheet.widths[place] != width
        if cells == header:
            chain_start = int(place)
        if cells[0] == "# Adaptation terminated":  # Stan's draws so far were warm-up.
            kept[chain_start:place] = False
        if cells == header or comment or not any(cells) or MARKDOWN_LINE.fullmatch("".join(cells)):
            kept[place] = False
        elif any(cells[width:]):
            raise ValueError(
                f"{path}, row {sheet.rows[place]}, has {sheet.widths[place]} cells under {width} "
                "column names: put quotes around any cell that contains the separator"
            )
    names = [name.strip("*`") for name in header[:width]]
    if kept[start + 1 :].all():  # A slice copies nothing.
        below = [column[start + 1 :] for column in sheet.columns[:width]]
        return Table(path, names, below, sheet.rows[start + 1 :])
    return Table(path, names, sheet.columns[:width], sheet.rows).take(kept)
