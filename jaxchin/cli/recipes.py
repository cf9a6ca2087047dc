"""jaxchin fit --by"""

import dataclasses
import functools
import re
from pathlib import Path

import numpy as np

import jaxchin as jc
from jaxchin.cli import analyses, tables
from jaxchin.cli.commands import Fit
from jaxchin.cli.multipliers import multipliers
from jaxchin.cli.output import Answer, Section, emit
from jaxchin.io.escaping import listed
from jaxchin.uncertainty.bands import QUANTILES


def run(estimates: dict[str, jc.Estimate], runs: jc.RunsTable, options: Fit) -> None:
    names = {name.casefold(): name for name in estimates}
    first = names.get((options.baseline or next(iter(estimates))).casefold())
    if first is None:
        raise ValueError(f"--baseline {options.baseline} is none of {listed(list(estimates))}")
    if len(estimates) < 2:
        raise ValueError(f"--by {options.by} has only one value, so there is nothing to compare")
    notes = tables.describe(runs)
    notes += [
        f"The runs of {e.name} support no optimum: {p}."
        for e in estimates.values()
        for p in e.problems
    ]
    usable = [
        e.at(**e.greatest_covariates)
        for name, e in estimates.items()
        if name != first and not e.problems
    ]
    baseline = estimates[first].at(**estimates[first].greatest_covariates)
    sections = []
    if usable and not baseline.problems:
        assert baseline.fitted_range is not None
        budgets = options.budgets or baseline.fitted_range.onward()
        table = multipliers(usable, baseline, {"budgets": np.array(budgets)}, QUANTILES, notes)
        sections = [Section("speedup", [table], functools.partial(analyses.multipliers, QUANTILES))]
        if options.plot:
            from jaxchin.cli import figures

            figures.save(
                [functools.partial(jc.plot.speedup, table)], options.plot, f"Against {first}"
            )
    elif options.plot or options.format == "csv":
        raise ValueError(f"there is no multiplier to give: {notes[-1]}")
    if options.out:
        for estimate, path in zip(
            estimates.values(), _paths(options.out, list(estimates)), strict=True
        ):
            if path.exists() and any(f != "-" and path.samefile(f) for f in options.files):
                raise ValueError(f"{path} would write over the file being read")
            jc.save_estimate(estimate, path)
            notes.append(f"Wrote {path}.")
    emit(Answer(list(estimates.values()), sections, notes), dataclasses.replace(options, out=None))


def _paths(out: str, names: list[str]) -> list[Path]:
    """law.NAME.json for each recipe, whatever its name holds."""
    parts = [re.sub(r"[^\w.-]+", "_", name)[:80] for name in names]
    if len({part.casefold() for part in parts}) < len(parts):
        parts = [f"{number}.{part}" for number, part in enumerate(parts, 1)]
    return [Path(out).with_name(f"{Path(out).stem}.{part}.json") for part in parts]
