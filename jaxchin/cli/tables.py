"""The runs that a command's options name."""

import os
from typing import Any

import jaxchin as jc
from jaxchin.cli.options import RunsFile, with_flags
from jaxchin.io.escaping import and_more
from jaxchin.io.files import name_of
from jaxchin.io.headings import NOUNS

SELECTION = ("drop_missing", "best_per_cell", "drop_worst")


def runs_of(options: RunsFile, paths: list[str], **overrides: Any) -> jc.RunsTable:
    given = {k: v for k, v in vars(options).items() if k.endswith("_column") or k in SELECTION}
    units = dict(options.unit or [])
    if len(units) < len(options.unit or []):
        raise ValueError("--unit names a column twice")
    return jc.read_runs(paths, where=options.where or (), units=units, **(given | overrides))


def title_of(paths: list[str]) -> str:
    return and_more(os.path.basename(name_of(paths[0])), len(paths) - 1)


def describe(runs: jc.RunsTable) -> list[str]:
    """Which columns were used, and what the reader did."""
    sources = (f"{NOUNS.get(k, k.replace('_', ' '))} = {v}" for k, v in runs.sources.items())
    unit = f" The loss is in {runs.unit}." * (runs.unit != "nats")
    return [f"Columns: {', '.join(sources)}.{unit}", *map(with_flags, runs.notes)]
