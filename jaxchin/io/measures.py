"""One file's sizes, tokens, losses and compute, as whole counts that real runs could have."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jaxchin.core.domains import NON_NEGATIVE, POSITIVE
from jaxchin.costs.model import TRAINING
from jaxchin.io.cells import numbers
from jaxchin.io.headings import NOUNS, bits_unit, role_of
from jaxchin.io.table import Table
from jaxchin.io.units import POSSIBLE, Unit, how_to_state, median_of, unit_of
from jaxchin.solve.problem import USUAL_TOKENS_PER_PARAM

# No ladder's median run has fewer or more tokens a parameter than these.
POSSIBLE_RATIO = 0.1, 1e4
# Attention and embeddings put a true count of FLOPs within this factor of 6ND, and a column that
# is further than the second is in another unit.
FLOPS_TOLERANCE, OTHER_UNIT = 1.5, 10


@dataclass
class Measures:
    """A table, the column of each role, and the units that the user stated, by role."""

    table: Table
    columns: dict[str, int]
    stated: Mapping[str, str]

    def column(self, name: str) -> int:
        """A column by its name or, failing that, by its role."""
        named = name.casefold() in map(str.casefold, self.table.names)
        role = role_of(name)
        plain = name.casefold() in (role, NOUNS.get(role or ""))
        return (
            self.columns[role]
            if role in self.columns and plain and not named
            else self.table.index(name)
        )

    def name(self, role: str) -> str:
        return self.table.names[self.columns[role]]

    @property
    def loss_unit(self) -> str:
        named = f"loss ({self.stated['loss']})" if "loss" in self.stated else self.name("loss")
        return bits_unit(named) or "nats"

    def unit(self, role: str, column: int, cells: np.ndarray) -> Unit:
        name = self.table.names[column]
        try:
            return unit_of(role, name, cells, self.stated.get(role))
        except ValueError as error:
            raise ValueError(
                f"{self.table.path}, column {name!r}, {error}: {how_to_state(role)}"
            ) from None

    def unit_for_filter(self, column: int) -> Unit:
        """A count's unit. Any other column is compared as it is written."""
        roles = {own: role for role, own in self.columns.items()}
        role = roles.get(column) or role_of(self.table.names[column])
        if role not in POSSIBLE or role == "loss":
            return Unit()
        try:
            (cells,) = numbers(self.table, [column])
            stated = self.stated.get(role) if column in roles else None
            return unit_of(role, self.table.names[column], cells, stated)
        except ValueError:  # If the fit needs the column, reading it will say what is wrong.
            return Unit()

    def read(self, drop_missing: bool = False) -> "Measured":
        """Every role's values. With `drop_missing`, rows that lack one are left out."""
        table, columns = self.table, dict(self.columns)
        # With the size and the tokens known, compute is only looked at, so it cannot stop the fit.
        spare = columns.pop("flops", None) if {"params", "tokens"} <= columns.keys() else None
        cells = dict(zip(columns, numbers(table, list(columns.values())), strict=True))
        units = {
            role: self.unit(role, column, cells[role]) if role in POSSIBLE else Unit()
            for role, column in columns.items()
        }
        found = Measured(
            table,
            {role: units[role].values(cells[role]) for role in columns},
            {role: units[role].applied_to(self.name(role)) for role in columns},
            [],
        )
        if drop_missing:
            found.keep(~np.isnan(np.abs(list(found.values.values())).sum(axis=0)))
        _check_domains(found, columns)
        if len(found.table.rows):
            _complete(found)
            _check_counts(found, {role for role in units if units[role].stated})
        if spare is not None:
            self._add_spare_flops(found, spare)
        return found

    def _add_spare_flops(self, found: "Measured", column: int) -> None:
        try:
            (cells,) = numbers(found.table, [column])
            flops = self.unit("flops", column, cells).values(cells)
        except ValueError as error:
            found.notes.append(f"The compute was not checked against 6ND: {error}.")
            return
        ratios = flops / (TRAINING * found.values["params"] * found.values["tokens"])
        if ((ratios > 1 / OTHER_UNIT) & (ratios < OTHER_UNIT)).all():
            found.values["flops"] = flops
        far = (ratios > FLOPS_TOLERANCE) | (ratios < 1 / FLOPS_TOLERANCE)
        if far.any():
            found.notes.append(
                f"Column {self.name('flops')!r} is far from 6ND in {far.sum():,} of {len(far):,} "
                f"rows, typically {np.median(ratios[far]):.3g} times it. The fit uses the size and "
                "the tokens."
            )


@dataclass
class Measured:
    """Rows, with each role's values and where they came from."""

    table: Table
    values: dict[str, np.ndarray]
    sources: dict[str, str]
    notes: list[str]

    def keep(self, chosen: np.ndarray) -> None:
        self.table = self.table.take(chosen)
        self.values = {role: values[chosen] for role, values in self.values.items()}


def _check_domains(found: Measured, columns: dict[str, int]) -> None:
    for role, column in columns.items():
        domain = NON_NEGATIVE if role == "weights" else POSITIVE
        for row in np.flatnonzero(~domain.holds(found.values[role]))[:1].tolist():
            value = found.values[role][row]
            fault = f"{value:g} must be {domain.wording}"
            if np.isnan(value):
                # Candidates have no loss yet, and no such option.
                other = "pass drop_missing" if "loss" in columns else "remove the row"
                fault = f"the value is missing; fill it in, or {other}"
            raise ValueError(f"{found.table.place(row, column)}: {fault}")


def _complete(found: Measured) -> None:
    """Adds whichever of N, D and the unique tokens follow from the other columns."""
    values, sources = found.values, found.sources
    if not values.keys() & {"params", "tokens"}:
        values["params"] = np.sqrt(values["flops"] / (TRAINING * USUAL_TOKENS_PER_PARAM))
        values["tokens"] = USUAL_TOKENS_PER_PARAM * values["params"]
    for unknown, known in (("params", "tokens"), ("tokens", "params")):
        if unknown not in values:
            values[unknown] = values["flops"] / (TRAINING * values[known])
            sources[unknown] = f"{sources.pop('flops')} / (6 * {NOUNS[known]})"
    if "epochs" in values:
        values["unique_tokens"] = values["tokens"] / np.maximum(values.pop("epochs"), 1)
        sources["unique_tokens"] = f"tokens / {sources.pop('epochs')}"


def _check_counts(found: Measured, stated: set[str]) -> None:
    values, sources, path = found.values, found.sources, found.table.path
    for role in ("params", "tokens", "flops", "unique_tokens"):
        least, most = POSSIBLE[role]
        if role in sources.keys() - stated and not least <= values[role].max() <= 10 * most:
            # A count that was worked out is wrong because the compute is.
            column = "flops" if "(6 * " in sources[role] else role
            raise ValueError(
                f"in {path}, the {NOUNS.get(role, 'unique tokens')} from {sources[role]} would be "
                f"at most {values[role].max():g}, which no real run has: {how_to_state(column)}"
            )
    ratio = median_of(values["tokens"] / values["params"])
    if not (stated - {"loss"} or POSSIBLE_RATIO[0] <= ratio <= POSSIBLE_RATIO[1]):
        derived = "(6 * " in sources["params"] + sources["tokens"]
        role = "flops" if derived else "tokens" if ratio < 1 else "params"
        raise ValueError(
            f"in {path}, the typical run would have {ratio:.2g} tokens a parameter, so the "
            f"{NOUNS[role]} may be in another unit: {how_to_state(role)}"
        )
