"""Conditions on a table's rows, such as dataset=rpj or params>=100M."""

import operator
import re
from collections.abc import Callable

import numpy as np

from jaxchin.io.cells import numbers
from jaxchin.io.escaping import listed
from jaxchin.io.quantities import parse_quantity
from jaxchin.io.table import Table
from jaxchin.io.units import Unit

COMPARISONS = {
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}


def parts_of(condition: str) -> tuple[str, Callable[..., np.ndarray], str]:
    match = re.fullmatch(f"(.+?)({'|'.join(COMPARISONS)})(.*)", condition)
    if not match:
        raise ValueError(f"the condition {condition!r} must look like dataset=rpj or params>=100M")
    return match[1].strip(), COMPARISONS[match[2]], match[3].strip()


def meets(table: Table, column: int, condition: str, unit: Unit) -> np.ndarray:
    _, compare, wanted = parts_of(condition)
    try:
        (cells,) = numbers(table, [column])
        return compare(cells, _as_written(wanted, unit, cells))
    except ValueError:
        if compare not in (operator.eq, operator.ne):
            raise
    return compare(
        np.array([t.casefold() == wanted.casefold() for t in table.labels(column)]), True
    )


def _as_written(wanted: str, unit: Unit, cells: np.ndarray) -> float:
    """A condition's number as the column writes it: under "params (B)", 1B and 1e9 are both 1."""
    value, largest = parse_quantity(wanted), np.nanmax(cells, initial=1)
    midway = (largest * unit.values(np.array(largest))) ** 0.5
    return unit.cell(value) if value > 0 and (wanted[-1].isalpha() or value > midway) else value


def why_none(tables: list[Table], columns: list[int]) -> str:
    held = {text for t, column in zip(tables, columns, strict=True) for text in t.labels(column)}
    return f"column {tables[0].names[columns[0]]!r}, which holds {listed(sorted(held))}"
