"""The one reader of tables: CSV, TSV, Markdown, JSON, JSON Lines, Parquet and xlsx."""

import os
import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from jaxchin.io.delimited import read_delimited
from jaxchin.io.files import PathLike, as_utf8, name_of, read_bytes
from jaxchin.io.json_tables import read_json
from jaxchin.io.packed import read_parquet, read_xlsx
from jaxchin.io.table import Recognise, Table

Paths: TypeAlias = PathLike | Sequence[PathLike]

SUMMARY = re.compile(r"\**(totals?|grand total|sum|average|avg|mean|median):?\**", re.IGNORECASE)
# Summaries are sought among this many last rows.
FOOT_ROWS = 5
# A title such as "[draft]" opens with a bracket too.
OPENS_AS_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*[\[\]{])')


def read_tables(paths: Paths, recognise: Recognise) -> list[Table]:
    """The table in each file. The format is told from the content."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise ValueError("there is no file to read")
    places = list(map(os.path.realpath, given))
    for path, place in zip(given, places, strict=True):
        if places.count(place) > 1:
            raise ValueError(f"{name_of(path)} is given twice, which would count its rows twice")
    tables = [_read_table(name_of(path), read_bytes(path), recognise) for path in given]
    return tables if len(tables) == 1 else [table.with_file() for table in tables]


def _read_table(name: str, data: bytes, recognise: Recognise) -> Table:
    if data.startswith(b"PAR1"):
        table = read_parquet(name, data)
    elif data.startswith(b"PK\x03\x04"):
        table = read_xlsx(name, data, recognise)
    elif not data or not (text := as_utf8(data, name)) or text.isspace():
        raise ValueError(f"{name} is empty")
    elif OPENS_AS_JSON.match(text) or name.lower().endswith((".json", ".jsonl")):
        table = read_json(name, text, recognise)
    else:
        table = read_delimited(name, text, recognise)
    if not len(table.rows):
        raise ValueError(f"{name} has no rows of data")
    _refuse_summaries(table)
    return table


def _refuse_summaries(table: Table) -> None:
    start = max(1, len(table.rows) - FOOT_ROWS)
    foot = table.take(np.arange(start, len(table.rows)))
    for column in range(len(table.names)):
        for row, text in enumerate(foot.labels(column)):
            # A column that says "mean" higher up as well holds a setting.
            if SUMMARY.fullmatch(text) and not any(
                map(SUMMARY.fullmatch, table.labels(column)[:start])
            ):
                raise ValueError(
                    f"{foot.place(row, column)}: {text!r} marks a summary, not data; "
                    "remove that row"
                )
