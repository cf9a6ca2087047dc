"""A file's cells under their column names, whatever its format."""

import dataclasses
import difflib
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxchin.io.escaping import and_more, listed

# How many of the quantities that the caller wants are among these column names.
Recognise: TypeAlias = Callable[[list[str]], int]

# Compressed and sparse formats can hold far more than their size suggests.
MAX_CELLS = 2**24
THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


@dataclasses.dataclass(frozen=True)
class Table:
    """Arrow columns as the file has them, and each row's number there, for messages.

    A table that joins several files has each row's file in `files`.
    """

    path: str
    names: list[str]
    columns: list[Any]
    rows: np.ndarray
    files: np.ndarray | None = None

    def index(self, name: str) -> int:
        """The position of the column that the user calls `name`, in any letter case."""
        for fold in (str, str.casefold):
            found = [i for i, own in enumerate(self.names) if fold(own) == fold(name.strip())]
            if len(found) > 1:
                raise ValueError(
                    f"{self.path} has {len(found)} columns called {name!r}: rename one"
                )
            if found:
                return found[0]
        near = difflib.get_close_matches(name, self.names, 5, 0.4) if len(self.names) > 8 else []
        known = f"the nearest are {listed(near)}" if near else f"it has {listed(self.names)}"
        raise ValueError(f"{self.path} has no column {name!r}: {known}")

    def labels(self, column: int) -> np.ndarray:
        """A column as text. One that has no text, such as a list in each cell, is blank."""
        cells = self.columns[column]
        if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
            return np.full(len(cells), "", object)
        texts = pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")
        return np.array(texts.to_pylist(), object)

    def take(self, chosen: np.ndarray) -> "Table":
        """The rows that a mask or a list of positions picks."""
        places = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        files = None if self.files is None else self.files[places]
        columns = [cells_at(column, places) for column in self.columns]
        return Table(self.path, self.names, columns, self.rows[places], files)

    def with_file(self) -> "Table":
        """With a column that names its file, to tell it from others."""
        if "file" in map(str.casefold, self.names):
            return self
        files = text_column([self.path] * len(self.rows))
        return Table(self.path, [*self.names, "file"], [*self.columns, files], self.rows)

    def place(self, row: int, column: int) -> str:
        path = self.path if self.files is None else self.files[row]
        return f"{path}, row {self.rows[row]}, column {self.names[column]!r}"


def joined(tables: list[Table]) -> Table:
    """Every file's rows, with columns matched by name."""
    if len(tables) == 1:
        return tables[0]
    files = np.concatenate([np.full(len(table.rows), table.path, object) for table in tables])
    parts = [{name.casefold(): i for i, name in enumerate(table.names)} for table in tables]
    names = {name.casefold(): name for table in reversed(tables) for name in table.names}
    check_cells(tables[0].path, len(files) * len(names))
    columns = {
        name: np.concatenate(
            [
                table.labels(part[key]) if key in part else np.full(len(table.rows), "", object)
                for table, part in zip(tables, parts, strict=True)
            ]
        )
        for key, name in names.items()
    }
    path = and_more(tables[0].path, len(tables) - 1)
    rows = np.concatenate([table.rows for table in tables])
    return Table(path, list(columns), list(map(text_column, columns.values())), rows, files)


def cells_at(column: Any, places: np.ndarray) -> Any:
    """Arrow's `take` copies the whole column first, so it is cut to the rows' span."""
    if not len(places):
        return column[:0]
    return column[places.min() : places.max() + 1].take(places - places.min())


def check_cells(path: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise ValueError(f"{path} unpacks to more than the limit of {MAX_CELLS:,} cells")


def text_column(cells: Iterable[Any]) -> Any:
    """Python's values, as the text that a CSV file would hold."""

    def text(cell: Any) -> str:
        spelt = "" if cell is None else str(cell)
        # As text, 1.125 could be taken for a thousand and more.
        return spelt + "0" * bool(isinstance(cell, float) and THREE_DECIMALS.fullmatch(spelt))

    return pa.chunked_array([[text(cell).encode(errors="replace") for cell in cells]], pa.string())
