"""Tables in text with separators: CSV, TSV, Markdown and their kin."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from jaxchin.io.sheets import HEADER_ROWS, Sheet, find_header, table_in
from jaxchin.io.table import Recognise, Table, check_cells

DELIMITERS = ",;\t| "
LONGEST_ROW = 2**20


def read_delimited(path: str, text: bytes, recognise: Recognise) -> Table:
    head = b"".join(text[:LONGEST_ROW].splitlines(keepends=True)[:HEADER_ROWS])
    layouts = []
    for delimiter in [mark for mark in DELIMITERS if mark.encode() in head] or [","]:
        sheet = _sheet(path, _tidied(head, delimiter, head), delimiter, 1)
        (recognised, filled), start = find_header(sheet, recognise)
        # Spaces also split titles and names, so they win only where nothing else will do.
        fitness = recognised >= 2, delimiter != " " and filled > 1, recognised, filled
        layouts.append((fitness, delimiter, start, int(sheet.widths[start])))
    _, delimiter, start, width = max(layouts, key=lambda layout: layout[0])
    sheet = _sheet(path, _tidied(text, delimiter, head), delimiter, width)
    last = sheet.columns[sheet.widths[-1] - 1][-1].as_py()
    if re.search(r"[\r\n]\S", last) and not text.rstrip().endswith(b'"'):
        raise ValueError(f"{path}, row {sheet.rows[-1]}, opens a quotation that never closes")
    return table_in(path, sheet, start)


def _tidied(text: bytes, delimiter: str, head: bytes) -> bytes:
    """The text as strict CSV, with its lines where they were."""
    mark = delimiter.encode()
    if delimiter == " ":  # Aligned columns, perhaps under the "# " that numpy.savetxt writes.
        text = re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", text))
        return text.removeprefix(b"# ") + b"\n"
    if delimiter == "|":  # A line with no bar is the prose around a Markdown table.
        return re.sub(rb"(?m)^[^|\r\n]*(?=\r?$)", b"", text) + b"\n"
    if mark + b' "' in head:
        return re.sub(mark + rb' +"', mark + b'"', text)
    return text


def _sheet(path: str, text: bytes, delimiter: str, width: int) -> Sheet:
    """Every row as text. Arrow reads rows of one width at a time, and `width` is the usual one."""
    others: dict[int, dict[Any, str]] = defaultdict(dict)

    def set_aside(row: Any) -> str:
        others[row.actual_columns][row.number] = row.text
        return "skip"

    def parse(text: bytes, width: int, threads: bool = False) -> Any:
        names = list(map(str, range(width)))
        try:
            return csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(use_threads=threads, block_size=LONGEST_ROW, column_names=names),
                csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=b'"' in text,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            raise ValueError(
                f"{path} has a row of over 1 MiB, or a quotation that never closes"
            ) from None

    cells = parse(text, width, threads=len(text) > LONGEST_ROW)
    if any(None in rows for rows in others.values()):  # Several threads cannot number the rows.
        others.clear()
        cells = parse(text, width)
    aside = [number for rows in others.values() for number in rows]
    numbers = np.arange(1, len(cells) + len(aside) + 1)
    widths = np.full(len(numbers), width)
    if others:
        check_cells(path, len(numbers) * (max(width, *others) - width))
        parts = [cells]
        for count, rows in list(others.items()):
            parts.append(parse("\n".join([*rows.values(), ""]).encode(), count))
            widths[np.array(list(rows)) - 1] = count
        order = np.argsort(np.r_[np.delete(numbers, np.array(aside) - 1), aside])
        cells = pa.concat_tables(parts, promote_options="default").take(order)
    return Sheet(cells.columns, numbers, widths)
