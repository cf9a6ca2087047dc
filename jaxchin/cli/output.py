"""A command's answer, to the terminal or a file."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxchin.cli import text
from jaxchin.cli.options import Output
from jaxchin.core.tabular import Columns
from jaxchin.estimate.estimate import Estimate
from jaxchin.io.escaping import printable
from jaxchin.io.files import replacing
from jaxchin.io.writing import WRITERS, write_json

MAX_TABLE_ROWS = 100_000
# What was asked. In a terminal these come first, and only if they say something.
KEYS = ("law", "plan", "budget", "target_loss", "inference_tokens", "method")


@dataclass
class Section:
    """One table. Its blocks may be computed as they are read, and are read once."""

    name: str
    blocks: Iterable[Columns]
    show: Callable[[Columns], str]


@dataclass
class Answer:
    """`notes` may grow while the sections are read."""

    laws: Sequence[Estimate]
    sections: list[Section]
    notes: list[str] = field(default_factory=list)


def joined(blocks: Iterable[Columns]) -> Columns:
    tables = list(blocks)
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def format_of(options: Output) -> str:
    return options.format if options.out is None else options.out.rpartition(".")[2].lower()


def check_rows(rows: int, options: Output) -> None:
    if format_of(options) == "table" and rows > MAX_TABLE_ROWS:
        raise ValueError(
            f"a table of {rows:,} rows is over the limit of {MAX_TABLE_ROWS:,} for reading: "
            "use --format csv or --out FILE"
        )


def cells_of(table: Columns, *names: str) -> dict[str, list[str]]:
    """The named columns that the table has, as text under their headings."""
    cells = {}
    for name in (name for name in names if name in table):
        values = table[name].tolist()
        if name == "serving_share" and not table["inference_tokens"].any():
            continue
        if name == "beyond_runs":
            if not np.isnan(values).all():
                cells["beyond the runs"] = list(map(beyond, values, table["beyond_on"]))
        else:
            cells[heading_in(table, name)] = [text.cell(name, value) for value in values]
    return cells


def with_unit(table: Columns, unit: str) -> Columns:
    return table | {"loss_unit": np.full(len(next(iter(table.values()))), unit, object)}


def heading_in(table: Columns, name: str) -> str:
    """A loss's heading has its unit, unless that is the usual one or the rows' units differ."""
    units = set(table.get("loss_unit", ())) if name in ("loss", "target_loss") else set()
    named = len(units) == 1 and units != {"nats"}
    return text.heading(name) + (f" ({printable(units.pop())})" if named else "")


def beyond(by: float, measure: str) -> str:
    if np.isnan(by):
        return "-"
    noun = {"flops": "compute", "params": "size", "tokens_per_param": "tokens/param"}
    return "inside" if by == 1 else f"{text.factor(by)} {noun.get(measure, measure)}"


def key_cells(table: Columns) -> dict[str, list[str]]:
    def informative(name: str) -> bool:
        if name == "law":
            return len(set(table[name])) > 1
        return name in ("plan", "method") or bool(table[name].any())

    names = [name for name in KEYS if name in table and informative(name)]
    if "budget" in table and (paid := [name for name in table if name.startswith("budget_")]):
        cells = cells_of({name[7:]: table[name] for name in paid}, "dollars", "gpu_hours")
        return cells | cells_of(table, *(name for name in names if name != "budget"))
    return cells_of(table, *names)


def showing(*names: str) -> Callable[[Columns], str]:
    """Shows a table's keys, then these columns. A status is shown only if one is of note."""

    def show(table: Columns) -> str:
        usual = set(table.get("status", ())) <= {"optimal", "chosen"}
        keys = key_cells(table)
        values = cells_of(table, *(name for name in names if name != "status" or not usual))
        return text.table(keys | values, max(1, len(keys)))

    return show


def describe(estimate: Estimate) -> list[str]:
    """The law's name and source, then its formula."""
    source = f" ({estimate.source})" * bool(estimate.source)
    return [
        f"Law: {estimate.name}{source}",
        estimate.law.formula + f", in {estimate.unit}" * (estimate.unit != "nats"),
    ]


def emit(answer: Answer, options: Output) -> None:
    kind = format_of(options)
    laws = [line for estimate in answer.laws for line in describe(estimate)]
    if kind == "table":
        tables = [section.show(joined(section.blocks)) for section in answer.sections]
        above, below = (
            "\n".join(map(text.paragraph, dict.fromkeys(p))) for p in (laws, answer.notes)
        )
        print("\n\n".join(filter(None, [above, *tables, below])), flush=True)
        return

    stream = (
        replacing(Path(options.out)) if options.out else contextlib.nullcontext(sys.stdout.buffer)
    )
    with stream as file:
        if kind == "json":
            _write_json(answer, file)
        else:
            WRITERS[kind](answer.sections[0].blocks, file)
        file.flush()
    if kind != "json" or options.out:
        tell([*laws, *dict.fromkeys(answer.notes), *[f"Wrote {options.out}."] * bool(options.out)])


def tell(messages: Iterable[str]) -> None:
    for message in messages:
        print(printable(message), file=sys.stderr)


def _write_json(answer: Answer, file: BinaryIO) -> None:
    def encode(value: Any) -> bytes:
        return json.dumps(value).encode()

    def entry(estimate: Estimate) -> dict[str, Any]:
        law = {k: float(v) for k, v in estimate.law.coefficients.items() if np.isfinite(v)}
        return {"name": estimate.name, "source": estimate.source, "unit": estimate.unit, **law}

    file.write(b'{"laws":%s,\n' % encode(list(map(entry, answer.laws))))
    for section in answer.sections:
        file.write(encode(section.name) + b":")
        write_json(section.blocks, file)
        file.write(b",")
    file.write(b'"notes":%s}\n' % encode(list(dict.fromkeys(answer.notes))))
