"""What a table's values say of its rows: checkpoints of one run, sweeps, and several recipes."""

import numpy as np

from jaxchin.fitting.runs import LEAST_GROUPS, near_cell_numbers
from jaxchin.io.cells import holds_numbers
from jaxchin.io.escaping import listed
from jaxchin.io.headings import (
    names_a_hyperparameter,
    names_a_run,
    names_steps,
    role_of,
    words_of,
)
from jaxchin.io.table import Table

# With fewer rows a model than this, a column of steps is likelier to give whole runs' lengths.
LEAST_CHECKPOINTS = 6
# A column of text, and one of numbers, with more values than these does not name recipes.
MOST_RECIPES = 50, 8
# Labels whose F statistic within cells passes this differ in their loss, as seeds would not.
SYSTEMATIC = 10
# Fewer repeats of an (N, D) than this share of the rows are stray reruns.
LEAST_REPEATS = 0.25
UNFINISHED = {"crashed", "failed", "killed", "running", "preempted"}


def checkpoints_column(table: Table, params: np.ndarray, tokens: np.ndarray) -> str | None:
    """A column whose every label has one size, and which the table shows to name a run."""
    stepped = any(map(names_steps, table.names))
    for column in sorted(range(len(table.names)), key=lambda i: not names_a_run(table.names[i])):
        named = names_a_run(table.names[column])
        if not named and (not stepped or role_of(table.names[column])):
            continue
        names = table.labels(column).tolist()
        runs, sizes, points = (
            len(set(zip(names, counts, strict=True))) for counts in (names, params, tokens)
        )
        if LEAST_GROUPS <= runs == sizes < points and (
            named or (points >= LEAST_CHECKPOINTS * runs and not _all_numbers(table, column))
        ):
            return table.names[column]
    return None


def _all_numbers(table: Table, column: int) -> bool:
    """Labels such as "70M" may name models, and a plain 1024 is a setting."""
    return holds_numbers(table, column) and not any(t[-1:].isalpha() for t in table.labels(column))


def cells_of(values: dict[str, np.ndarray]) -> np.ndarray:
    """A number for each distinct (N, D), within any recipe and amount of unique data."""
    others = [values[role] for role in values.keys() & {"unique_tokens"}]
    if "labels" in values:
        others.append(_numbered(values["labels"]))
    return near_cell_numbers(values["params"], values["tokens"], *others)


def best_of_each(cells: np.ndarray, loss: np.ndarray) -> np.ndarray:
    order = np.argsort(loss, kind="stable")
    firsts = np.unique(cells[order], return_index=True)[1]
    return np.isin(np.arange(len(order)), order[firsts])


def swept_columns(table: Table, cells: np.ndarray) -> list[int]:
    """The columns of hyperparameters that take several values at one (N, D)."""
    if _repeats(cells) < LEAST_REPEATS * len(cells):
        return []

    def varies(column: int) -> bool:
        return _split(cells, table.labels(column)).max() + 1 >= (1 + LEAST_REPEATS) * (
            cells.max() + 1
        )

    columns = range(len(table.names))
    named = [c for c in columns if names_a_hyperparameter(table.names[c]) and varies(c)]
    # Failing that, labels such as "lr3e-4" may show one.
    return named or [
        c for c in columns if all(map(names_a_hyperparameter, table.labels(c))) and varies(c)
    ]


def refuse_mixed_recipes(
    table: Table, cells: np.ndarray, loss: np.ndarray, swept: list[int]
) -> None:
    """Raises if a column tells apart runs of one (N, D) whose losses differ by it."""
    if _repeats(cells) < LEAST_REPEATS * len(cells):
        return
    tuned_alike = cells
    for column in swept:
        tuned_alike = _split(tuned_alike, table.labels(column))
    for column, name in enumerate(table.names):
        if column in swept or role_of(name) or "seed" in words_of(name):
            continue
        numeric = _all_numbers(table, column)
        kinds, which = np.unique(table.labels(column), return_inverse=True)
        # A number, such as the steps, may only follow from a swept hyperparameter.
        groupings = [tuned_alike] if numeric else [tuned_alike, cells]
        if 1 < len(kinds) <= MOST_RECIPES[numeric] and any(
            _systematic(np.log(loss), grouping, which) for grouping in groupings
        ):
            raise ValueError(
                f"the losses in {table.path} differ by {name!r}, which holds "
                f"{listed(kinds.tolist(), 5)}, and one law cannot describe them all: "
                f'keep one with where="{name}={kinds[0]}", or fit each with by="{name}"'
            )


def refuse_unfinished(table: Table, filtered: set[str]) -> None:
    """A run that stopped early has a loss, but not the tokens that its settings promised."""
    for column, name in enumerate(table.names):
        if words_of(name) in (["state"], ["status"]) and name.casefold() not in filtered:
            states = {text.casefold(): text for text in table.labels(column)}
            if "finished" in states and (others := sorted(states.keys() & UNFINISHED)):
                raise ValueError(
                    f"{table.path} has runs whose {name} is {listed(others)}, so their loss may "
                    f'not go with their tokens: choose with where="{name}={states["finished"]}"'
                )


def _systematic(values: np.ndarray, cells: np.ndarray, labels: np.ndarray) -> bool:
    spare, kinds = _repeats(cells), labels.max() + 1
    if spare < max(kinds, LEAST_REPEATS * len(cells)):
        return False
    within = values - _means(cells, values)
    explained = _means(labels, within)
    between = np.sum(explained**2) / (kinds - 1)
    return between > SYSTEMATIC * np.sum((within - explained) ** 2) / (spare - kinds + 1) + 1e-12


def _numbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


def _split(cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return _numbered(cells * len(cells) + _numbered(labels))


def _repeats(cells: np.ndarray) -> int:
    return len(cells) - cells.max() - 1


def _means(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (np.bincount(groups, values) / np.bincount(groups))[groups]
