"""The table of compute multipliers that `fit --by` and `sensitivity` share."""

from typing import Any

import numpy as np

import jaxchin as jc
from jaxchin.cli.output import joined
from jaxchin.core.tabular import Columns
from jaxchin.experiments.speedup import paired
from jaxchin.io.quantities import format_scientific


def multipliers(
    estimates: list[jc.Estimate],
    baseline: jc.Estimate,
    question: dict[str, Any],
    quantiles: Any,
    notes: list[str],
) -> Columns:
    """Each estimate against the baseline. Adds what needs saying."""
    parts = []
    for estimate in estimates:
        table = jc.speedup(estimate, baseline, **question, quantiles=quantiles).columns()
        parts.append(table | {"law": np.full(len(table["budget"]), estimate.name, object)})
        parts[-1]["baseline"] = np.full(len(table["budget"]), baseline.name, object)
        if not paired(estimate, baseline):
            notes.append(
                f"{estimate.name} and {baseline.name} were not fitted together, "
                "so their samples count as independent."
            )
        if (never := table["budget"][table["reachable_fraction"] < 0.5]).size:
            notes.append(
                f"From {format_scientific(never.min())} FLOPs, {baseline.name} can probably never "
                f"match {estimate.name}: its floor is above that loss."
            )
    notes.append(
        f"A multiplier is the compute that {baseline.name} needs to match, over the budget. Losses "
        "compare only on one validation set and tokeniser."
    )
    return joined(parts)
