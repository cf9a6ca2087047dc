"""Which column of a table of runs is which, by its name and its values."""

from collections.abc import Mapping

import numpy as np

from jaxchin.io.cells import holds_numbers, numbers
from jaxchin.io.escaping import listed
from jaxchin.io.headings import (
    NOUNS,
    counted_by,
    is_indirect,
    names_epochs,
    names_unique_tokens,
    roles_of,
)
from jaxchin.io.table import Table
from jaxchin.io.units import possible, scale_of, unit_of

# Enough rows to tell what a column could be.
GLANCE = 256
# Counts whose greatest is within this factor of their least do not vary.
HARDLY = 1.1
# Epochs beyond rounding and a last batch.
MORE_THAN_ONCE = 1.1


def choose_columns(table: Table, named: Mapping[str, str | None]) -> dict[str, int]:
    """The column of each role in `named` that the table has. A role's name there settles it."""
    chosen = {role: table.index(name) for role, name in named.items() if name is not None}
    if len(set(chosen.values())) < len(chosen):
        raise ValueError("one column cannot be two of the size, tokens, loss and compute")
    roles = [None if i in chosen.values() else role for i, role in enumerate(roles_of(table.names))]
    candidates = {
        role: _rivals(table, role, [i for i, own in enumerate(roles) if own == role])
        for role in named
        if role not in chosen
    }
    if "flops" in chosen:  # Named beside one of the other two, it is meant to give the third.
        for role, other in (("params", "tokens"), ("tokens", "params")):
            if other in chosen:
                candidates.pop(role, None)
    chosen |= {role: found[0] for role, found in candidates.items() if len(found) == 1}
    unsure = {role: found for role, found in candidates.items() if len(found) > 1}
    if len({"params", "tokens"} & (chosen.keys() | unsure.keys())) == 2:
        unsure.pop("flops", None)
    if unsure:
        questions = (
            f"the {NOUNS[role]} could be {listed([table.names[i] for i in found])}: "
            f"choose with {role}_column"
            for role, found in unsure.items()
        )
        raise ValueError(f"in {table.path}, {'; and '.join(questions)}")
    needed = ["loss"] if "flops" in chosen else ["params", "tokens", "loss"]
    if missing := [role for role in needed if role in named and role not in chosen]:
        raise ValueError(_question(table, missing, chosen))
    if "params" in candidates and "params" in chosen:
        _refuse_wrong_size(table, chosen)
    return chosen


def repeats_column(table: Table) -> dict[str, int]:
    """The column of unique tokens or, failing that, one of epochs that shows repeats."""
    for column, name in enumerate(table.names):
        if names_unique_tokens(name) and holds_numbers(table, column):
            return {"unique_tokens": column}
    for column, name in enumerate(table.names):
        if names_epochs(name) and _readable(table, column):
            (epochs,) = numbers(table, [column])
            if (epochs > MORE_THAN_ONCE).any():
                return {"epochs": column}
    return {}


def _values(table: Table, role: str, column: int) -> np.ndarray:
    """The column as this role, or NaN if it cannot be read as that."""
    try:
        (cells,) = numbers(table, [column])
        return unit_of(role, table.names[column], cells).values(cells)
    except ValueError:
        return np.full(len(table.rows), np.nan)


def _rivals(table: Table, role: str, columns: list[int]) -> list[int]:
    """Of the columns named like a role, those that could be it and that differ."""
    if len(columns) < 2:
        return [column for column in columns if holds_numbers(table, column) or role == "loss"]
    columns = [column for column in columns if holds_numbers(table, column)] or columns
    values = {column: _values(table, role, column) for column in columns}
    # A bad cell must not hand the choice to a rival.
    columns = [
        c for c in columns if possible(role, values[c]) or not _readable(table, c)
    ] or columns
    columns = [column for column in columns if not is_indirect(table.names[column])] or columns
    kept: list[int] = []
    for column in sorted(columns, key=lambda column: scale_of(table.names[column])):
        # A count in millions or billions is rounded.
        tolerance = 1e-9 if scale_of(table.names[column]) == 1 else 5e-3
        if np.isnan(values[column]).all() or not any(
            np.allclose(values[column], values[other], tolerance, 0, True) for other in kept
        ):
            kept.append(column)
    return sorted(kept)


def _readable(table: Table, column: int) -> bool:
    try:
        numbers(table, [column])
    except ValueError:
        return False
    return True


def _likely(table: Table, role: str, taken: Mapping[str, int]) -> list[int]:
    """The other columns whose values could be this role's."""
    sample = table.take(np.unique(np.linspace(0, len(table.rows) - 1, GLANCE).astype(int)))
    found = []
    for column in range(len(table.names)):
        values = _values(sample, role, column)
        if column not in taken.values() and possible(role, values):
            whole = np.array_equal(values, values.round(), equal_nan=True)
            if np.nanmax(values) > HARDLY * np.nanmin(values) and not (whole and role == "loss"):
                found.append(column)
    return found


def _question(table: Table, missing: list[str], chosen: dict[str, int]) -> str:
    likely = {column for role in missing for column in _likely(table, role, chosen)}
    others = [column for column in range(len(table.names)) if column not in chosen.values()]
    offered = sorted(likely) or [column for column in others if holds_numbers(table, column)]
    names = [table.names[column] for column in offered] or table.names
    return (
        f"{table.path} has no column recognised as the "
        f"{' or '.join(NOUNS[role] for role in missing)}: "
        f"choose with {' and '.join(f'{role}_column' for role in missing)} from {listed(names)}"
    )


def _refuse_wrong_size(table: Table, chosen: dict[str, int]) -> None:
    """In a mixture of experts the total may be held while the active size varies."""
    name, sizes = table.names[chosen["params"]], _values(table, "params", chosen["params"])
    if not possible("params", sizes):
        return
    held = np.nanmax(sizes) < HARDLY * np.nanmin(sizes)
    others = [
        table.names[column]
        for column in _likely(table, "params", chosen)
        if (held or counted_by(table.names[column]) == "active" != counted_by(name))
        and ((rival := _values(table, "params", column)) < sizes / HARDLY).any()
        and not (rival > sizes * HARDLY).any()
    ]
    if others:
        reason = f"{name!r} hardly varies" if held else "compute counts only active parameters"
        raise ValueError(
            f"in {table.path}, {reason}, so the size is probably {listed(others)}: "
            "choose with params_column"
        )
