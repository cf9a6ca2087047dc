"""A table's cells as numbers, whichever marks they use for decimals and thousands."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxchin.core.resources import threads
from jaxchin.io.quantities import parse_quantity
from jaxchin.io.table import Table

MISSING = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-"}
# Spaces of every width, apostrophes and underscores only ever separate thousands.
SPACING = re.compile(r"(?<=\d)[\s'\u2019_](?=\d{3}(?!\d))")
# 1,500 and 1.500 are each either a thousand and a half, or one and a half.
EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}\s*[A-Za-z]*")
OTHER = {".": ",", ",": "."}


def numbers(table: Table, columns: Sequence[int]) -> list[np.ndarray]:
    """The columns as floats, with NaN for an empty cell. A bad cell is an error that names it."""
    values = _numbers(table, columns)
    if len(columns) > 1 and len(table.rows) > 3 and all(map(_ends_in_its_sum, values)):
        raise ValueError(f"{table.path}, row {table.rows[-1]}, is the sum of the others: remove it")
    return values


def holds_numbers(table: Table, column: int) -> bool:
    """Whether any cell starts as a number does, so that the column is not plain text."""
    return any(re.match(r"\W{0,2}\d", text) for text in table.labels(column))


def _ends_in_its_sum(values: np.ndarray) -> bool:
    return math.isclose(values[-1], np.nansum(np.abs(values[:-1])), rel_tol=1e-3)


def _numbers(table: Table, columns: Sequence[int]) -> list[np.ndarray]:
    with contextlib.suppress(pa.ArrowException):
        return list(threads().map(_plain, (table.columns[column] for column in columns)))
    cells = [list(map(_tidy, table.labels(column))) for column in columns]
    marks = [{_decimal_mark(cell) for cell in column} - {""} for column in cells]
    return [
        _parse(table, column, texts, own, set().union(*marks))
        for column, texts, own in zip(columns, cells, marks, strict=True)
    ]


def _plain(cells: Any) -> np.ndarray:
    """Raises unless every cell is empty, or a number as a program would write it."""
    if pa.types.is_boolean(cells.type):
        raise pa.ArrowException
    try:
        return np.require(cells.cast(pa.float64(), safe=False).to_numpy(), requirements="W")
    except pa.ArrowInvalid:
        cells = pc.ascii_trim_whitespace(cells)
        return np.array(pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64()))


def _tidy(cell: str) -> str | float:
    text = unicodedata.normalize("NFKC", cell)
    text = SPACING.sub("", text.strip().strip("*`").lstrip("'").replace("\u2212", "-"))
    return math.nan if text.lower() in MISSING else text


def _decimal_mark(cell: str | float) -> str:
    """The decimal mark that a cell proves its column to use, if it proves any."""
    if isinstance(cell, float) or EITHER_WAY.fullmatch(cell):
        return ""
    marks = re.findall("[.,]", cell)
    if not marks:
        return ""
    return OTHER[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1]


def _parse(
    table: Table, column: int, cells: list[str | float], own: set[str], anywhere: set[str]
) -> np.ndarray:
    def decimal_mark(cell: str) -> str:
        unsure = EITHER_WAY.fullmatch(cell)
        if not unsure:
            return _decimal_mark(cell) or "."
        if len(own) == 1:
            return next(iter(own))
        # Other columns may show that a mark is decimal, but never that a value is 1,000 times more.
        if not own and (anywhere or {"."}) == {unsure[1]}:
            return unsure[1]
        raise ValueError(
            f"{cell!r} could have a decimal mark or a thousands separator: "
            "write the column with decimal points and no separators"
        )

    def value(row: int, cell: str | float) -> float:
        if isinstance(cell, float):
            return cell
        try:
            if cell.lower().lstrip("+-") in ("inf", "infinity"):
                return float(cell)
            swap = str.maketrans(OTHER if decimal_mark(cell) == "," else {})
            with contextlib.suppress(ValueError):
                return parse_quantity(cell.translate(swap))
            raise ValueError(f"{cell[:40]!r} is not a number")
        except ValueError as error:
            raise ValueError(f"{table.place(row, column)}: {error}") from None

    return np.array([value(row, cell) for row, cell in enumerate(cells)], float)
