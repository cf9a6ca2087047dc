"""Training runs from a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxchin.core.inputs import whole_number
from jaxchin.core.tabular import Parts, Tabular
from jaxchin.costs.transformer import Counts
from jaxchin.io import conditions, structure
from jaxchin.io.columns import MORE_THAN_ONCE, choose_columns, repeats_column
from jaxchin.io.escaping import listed
from jaxchin.io.files import PathLike
from jaxchin.io.headings import (
    NOUNS,
    counted_by,
    recognised,
    role_of,
    words_of,
)
from jaxchin.io.measures import Measured, Measures
from jaxchin.io.reader import Paths, read_tables
from jaxchin.io.table import Table, joined

# A spread in ln(D/N) under this is one ratio, give or take rounding.
ONE_RATIO = 0.07
SOURCES = *NOUNS, "weights", "unique_tokens"


@dataclass(frozen=True)
class RunsTable(Tabular):
    """Runs, ready for `fit`.

    Attributes:
        covariates: The unique tokens, if a column gives them.
        counts: Which parameters the size counts, if its column's name says.
        flops: The compute column, if there is one that can be read.
        labels: Each run's value in the column `by`.
        has_sizes: False if it gives only compute and loss. N and D then only keep that 6ND.
        unit: That of the loss, such as "nats" or "bits a byte".
        rows: Each run's row number in its file.
        files: Each run's file, if there were several.
        sources: Where each quantity came from.
        notes: Which rows were left out, and what looks amiss.
    """

    params: np.ndarray
    tokens: np.ndarray
    loss: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    covariates: dict[str, np.ndarray]
    rows: np.ndarray
    sources: dict[str, str]
    notes: tuple[str, ...]
    counts: Counts | None = None
    flops: np.ndarray | None = None
    labels: np.ndarray | None = None
    has_sizes: bool = True
    unit: str = "nats"
    files: np.ndarray | None = None

    spare_axis = "run"

    def parts(self) -> Parts:
        names = "params", "tokens", "loss", "flops", "weights", "groups", "labels", "files", "rows"
        return Parts({}, {name: getattr(self, name) for name in names} | self.covariates)

    @property
    def one_ratio(self) -> bool:
        """Whether the runs have much the same D/N, and so show only the loss against compute."""
        return bool(np.log(self.tokens / self.params).std() < ONE_RATIO)

    @property
    def repeats_data(self) -> bool:
        """Whether any run passes over its data clearly more than once."""
        return bool(
            (self.tokens > MORE_THAN_ONCE * self.covariates.get("unique_tokens", np.inf)).any()
        )


def read_runs(
    path: Paths,
    *,
    params_column: str | None = None,
    tokens_column: str | None = None,
    loss_column: str | None = None,
    flops_column: str | None = None,
    weights_column: str | None = None,
    groups_column: str | None = None,
    unique_tokens_column: str | None = None,
    units: Mapping[str, str] | None = None,
    by: str | None = None,
    where: Sequence[str] = (),
    drop_missing: bool = False,
    best_per_cell: bool | None = False,
    drop_worst: int = 0,
) -> RunsTable:
    """The runs in one or more CSV, TSV, Markdown, JSON, JSON Lines, Parquet or xlsx files.

    Usual column names are recognised, and any two of size, tokens and compute give the third.
    Checkpoints are grouped by the column that names their run, unless `groups_column` is "".
    No row is left out unless the last four arguments ask for it, in their order.

    Args:
        path: A file, a list of files, or "-" for standard input.
        units: The unit of "params", "tokens", "flops", "unique_tokens" or "loss" where a column's
            name does not give it, as in {"params": "M", "loss": "perplexity"}.
        by: A column of labels for `fit_by`. "" pools rows that seem to be of several recipes.
        where: Conditions that a row must meet, such as "dataset=rpj" or "params>=100M".
        drop_missing: Leave out rows with an empty or NaN cell, such as runs that crashed.
        best_per_cell: Keep the lowest loss at each (N, D), as for a learning-rate sweep.
            None does so if the table shows a sweep.
        drop_worst: Leave out this many of the highest losses.
    """
    named = dict(zip(NOUNS, (params_column, tokens_column, loss_column, flops_column), strict=True))
    where = [where] if isinstance(where, str) else where
    files = [
        _measures(table, named, weights_column, unique_tokens_column, units or {})
        for table in read_tables(path, lambda names: recognised(names, named))
    ]
    notes = [_filter(files, condition) for condition in where]
    files = [file for file in files if len(file.table.rows)]
    runs = _together([file.read(drop_missing) for file in files])
    if drop_missing:
        before = sum(len(file.table.rows) for file in files)
        notes.append(
            _left_out(runs.table.path, before, len(runs.table.rows), "with a missing value")
        )
    structure.refuse_unfinished(runs.table, {conditions.parts_of(c)[0].casefold() for c in where})
    notes += _select(runs, by, best_per_cell, whole_number("drop_worst", drop_worst, 0))

    table, values = runs.table, runs.values
    if groups_column is None and (
        groups_column := structure.checkpoints_column(table, values["params"], values["tokens"])
    ):
        notes.append(
            f"Rows that share a {groups_column!r} are checkpoints of one run, so they are "
            "not counted as independent."
        )
    unit, counts = _agreed(files)
    return RunsTable(
        values["params"],
        values["tokens"],
        values["loss"],
        values.get("weights"),
        table.labels(table.index(groups_column)) if groups_column else None,
        {role: values[role] for role in values.keys() & {"unique_tokens"}},
        table.rows,
        {role: runs.sources[role] for role in SOURCES if role in runs.sources},
        (*notes, *runs.notes),
        counts,
        values.get("flops"),
        values.get("labels"),
        "params" in runs.sources,
        unit,
        table.files,
    )


def read_candidates(path: PathLike) -> tuple[np.ndarray, np.ndarray]:
    """The sizes and token counts in a table of runs that could be bought."""
    (table,) = read_tables(path, lambda names: recognised(names, {}))
    try:
        columns = choose_columns(table, dict.fromkeys(("params", "tokens")))
    except ValueError:
        raise ValueError(
            f"{table.path} needs one filled column of sizes and one of tokens: "
            f"it has {listed(table.names)}"
        ) from None
    values = Measures(table, columns, {}).read().values
    return values["params"], values["tokens"]


def _measures(
    table: Table,
    named: dict[str, str | None],
    weights_column: str | None,
    unique_tokens_column: str | None,
    units: Mapping[str, str],
) -> Measures:
    columns = choose_columns(table, named)
    if weights_column is not None:
        columns["weights"] = table.index(weights_column)
    if unique_tokens_column:
        columns["unique_tokens"] = table.index(unique_tokens_column)
    elif unique_tokens_column is None:
        columns |= repeats_column(table)
    roles = {table.names[column].casefold(): role for role, column in columns.items()}
    stated = {}
    for name, unit in units.items():
        role = roles.get(name.casefold()) or (name if name in SOURCES else role_of(name))
        if role not in columns.keys() - {"weights", "epochs"}:
            raise ValueError(
                f"a unit is given for {name!r}, which is none of the columns read from "
                f"{table.path}: {listed([table.names[column] for column in columns.values()])}"
            )
        stated[role] = str(unit).strip()
    return Measures(table, columns, stated)


def _filter(files: list[Measures], condition: str) -> str:
    """Leaves out the rows that fail a condition, and says how many."""
    name, tables = conditions.parts_of(condition)[0], [file.table for file in files]
    columns = [file.column(name) for file in files]
    for file, table, column in zip(files, tables, columns, strict=True):
        file.table = table.take(
            conditions.meets(table, column, condition, file.unit_for_filter(column))
        )
    before, after = (sum(len(t.rows) for t in part) for part in (tables, [f.table for f in files]))
    if not after:
        raise ValueError(
            f"no row of {tables[0].path} meets {condition!r} in "
            + conditions.why_none(tables, columns)
        )
    return _left_out(tables[0].path, before, after, f"that fail {condition!r}")


def _left_out(path: str, before: int, after: int, reason: str) -> str:
    if not after:
        raise ValueError(f"{path} has no rows left after leaving out those {reason}")
    return f"Left out, as asked: {before - after:,} of {before:,} rows {reason}."


def _together(parts: list[Measured]) -> Measured:
    parts = [part for part in parts if len(part.table.rows)] or parts[:1]
    if len({"params" in part.sources for part in parts}) > 1:
        raise ValueError("some of these files give sizes and some only compute: fit them apart")
    if any("unique_tokens" in part.values for part in parts):
        for part in parts:  # A file that names no repeats has none.
            part.values.setdefault("unique_tokens", part.values["tokens"])
    roles = [role for role in parts[0].values if all(role in part.values for part in parts)]
    return Measured(
        joined([part.table for part in parts]),
        {role: np.concatenate([part.values[role] for part in parts]) for role in roles},
        {
            role: " or ".join(dict.fromkeys(p.sources[role] for p in parts if role in p.sources))
            for part in parts
            for role in part.sources
        },
        [note for part in parts for note in part.notes],
    )


def _agreed(files: list[Measures]) -> tuple[str, Counts | None]:
    """The loss's unit, and which parameters are counted. No file may say otherwise."""
    units = {file.loss_unit for file in files}
    counts = {counted_by(file.name("params")) for file in files if "params" in file.columns}
    splits = {
        "training" if word.startswith("train") else "validation"
        for file in files
        for word in words_of(file.name("loss"))
        if word in ("train", "training", "val", "valid", "validation", "eval", "test")
    }
    for kinds in (units, counts - {None}, splits if len(files) > 1 else ()):
        if len(kinds) > 1:
            raise ValueError(
                f"these files measure different things, {listed(sorted(map(str, kinds)))}, "
                "so one law cannot describe them all"
            )
    return units.pop(), max(counts, key=bool, default=None)


def _select(runs: Measured, by: str | None, best: bool | None, drop_worst: int) -> list[str]:
    """Labels the recipes, or refuses a mix of them, and leaves out rows. Returns what it did."""
    notes = []

    def keep(chosen: np.ndarray, reason: str) -> None:
        notes.append(_left_out(runs.table.path, len(chosen), int(chosen.sum()), reason))
        runs.keep(chosen)

    if by:
        column = runs.table.index(by)
        runs.values["labels"] = runs.table.labels(column)
        for row in np.flatnonzero(runs.values["labels"] == "")[:1].tolist():
            raise ValueError(f"{runs.table.place(row, column)}: the label is missing")
    cells, loss = structure.cells_of(runs.values), runs.values["loss"]
    swept = structure.swept_columns(runs.table, cells)
    if by != "":
        structure.refuse_mixed_recipes(runs.table, cells, loss, swept)
    if best:
        keep(structure.best_of_each(cells, loss), "that are not the best of their (N, D)")
    elif best is None and swept:
        notes.append(
            f"The table sweeps {listed([runs.table.names[column] for column in swept])}. A law "
            f"describes tuned runs, so of its {len(cells):,} rows this keeps the best at each "
            f"(N, D), {cells.max() + 1:,} in all, as best_per_cell does. To fit them all, pass "
            "best_per_cell=False."
        )
        runs.keep(structure.best_of_each(cells, loss))
    if drop_worst:
        ranks = np.argsort(np.argsort(-runs.values["loss"], kind="stable"))
        keep(ranks >= drop_worst, "with the highest loss")
    return notes
