"""How each of the sensitivity analyses reads in a terminal."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxchin.cli import text
from jaxchin.cli.commands import Sensitivity
from jaxchin.cli.options import Sampling
from jaxchin.cli.output import cells_of, key_cells, showing
from jaxchin.core.tabular import Columns
from jaxchin.io.quantities import format_count

OUTPUT_NOUNS = {"params": "size", "loss": "loss", "total_flops": "cost"}


def _level(share: float) -> str:
    return f"{100 * share:.4g}%"


def _every(table: Columns, count: int, start: int = 0) -> Columns:
    """One of the `count` rows that each grid point has."""
    return {name: column[start::count] for name, column in table.items()}


def _across(table: Columns, count: int, *names: str) -> dict[str, list[str]]:
    """Each grid point's `count` rows side by side."""
    parts = [cells_of(_every(table, count, index), *names) for index in range(count)]
    return {name: text.side_by_side([part[name] for part in parts]) for name in parts[0]}


def _titled(title: str, points: Columns, cells: dict[str, list[str]]) -> str:
    keys = key_cells(points)
    return text.paragraph(title) + "\n" + text.table(keys | cells, len(keys))


def bands(options: Sensitivity, table: Columns) -> str:
    count = len(options.quantiles)
    outcome = ["loss"] if "budget" in table else ["total_flops", "dollars", "gpu_hours"]
    cells = _across(table, count, "params", "tokens", "tokens_per_param", "epochs", *outcome)
    middle = _every(table, count, int(np.abs(np.array(options.quantiles) - 0.5).argmin()))
    cells |= cells_of(middle, "serving_share", "reachable_fraction", "beyond_runs")
    return _titled(f"Bands at {', '.join(map(_level, options.quantiles))}", middle, cells)


def size(options: Sensitivity, table: Columns) -> str:
    highest = _every(table, len(options.quantiles), int(np.argmax(options.quantiles)))
    promised = list(map(text.percent, highest["promised_waste"]))
    ranges = [
        f"{format_count(low)} to {format_count(high)}"
        if low > 0
        else f"up to {waste} waste"
        if n > 0
        else "-"
        for low, high, n, waste in zip(
            highest["smallest"], highest["largest"], highest["params"], promised, strict=True
        )
    ]
    shown = "params", "tokens", "total_flops", "dollars", "gpu_hours", "serving_share"
    cells = cells_of(highest, *shown) | {"safe sizes": ranges}
    if options.regret_quantile is not None:
        title = f"Size to train (least {_level(options.regret_quantile)} regret)"
    elif "budget" in table:
        title = "Size to train (least mean regret)"
    else:
        title = (
            f"Cheapest plan that reaches the target in {_level(options.probability)} of the samples"
        )
    cells |= _costs(highest, _level(max(options.quantiles)))
    return _titled(f"{title}, and what the uncertainty may cost", highest, cells)


def size_notes(options: Sensitivity, table: Columns) -> list[str]:
    """What needs explaining in a block of sizes to train."""
    params, smallest, chance = table["params"], table["smallest"], _level(options.probability)
    notes = []
    if (np.isnan(smallest) & (params > 0)).any():
        notes.append(
            f"Where no size is safe, the table shows the waste that the size to train stays within "
            f"in {chance} of the samples."
        )
    if ((params < smallest * (1 - 1e-9)) | (params > table["largest"] * (1 + 1e-9))).any():
        notes.append(outside_safe_sizes(options, "budget" in table))
    if (table.get("reachable_fraction", np.ones(1)) < options.probability).any():
        notes.append(
            f"Where it says never, under {chance} of the samples can reach the target at any "
            "cost: raise the target, or lower --probability."
        )
    return notes


def outside_safe_sizes(options: Sampling, on_budget: bool = True) -> str:
    aim = "weighs the regret in every sample" if on_budget else "must suit the costlier samples"
    return (
        f"A size to train lies outside its safe sizes because it {aim}, while those are set by "
        f"the {_level(options.probability)} of the samples that they suit best and ignore the rest."
    )


def _costs(table: Columns, level: str) -> dict[str, list[str]]:
    cells = {}
    for name in ("compute_wasted", "loss_given_up")[: 1 + ("budget" in table)]:
        parts = [[text.cell(name, v) for v in table[column]] for column in (f"mean_{name}", name)]
        cells[f"{text.heading(name)} (mean, {level})"] = text.side_by_side(parts)
    return cells


def regret(options: Sensitivity, table: Columns) -> str:
    count = len(options.quantiles)
    points = _every(table, count)
    names = ("compute_wasted", "loss_given_up")[: 1 + ("budget" in table)]
    cells = cells_of(points, "params") | _across(table, count, *names)
    cells["mean waste"] = [text.cell("compute_wasted", v) for v in points["mean_compute_wasted"]]
    return _titled(f"Regret at {', '.join(map(_level, options.quantiles))}", points, cells)


def _with_error(share: float, error: float) -> str:
    digits = int(0 < error < 0.005)
    return f"{100 * share:z.{digits}f}% +-{100 * error:.{digits}f}"


def drivers(options: Sensitivity, table: Columns) -> str:
    tables, several = [], len(set(table["law"])) > 1
    for law, output in dict.fromkeys(zip(table["law"], table["of"], strict=True)):
        chosen = (table["of"] == output) & (table["law"] == law)
        rows = {name: column[chosen] for name, column in table.items()}
        names = list(dict.fromkeys(rows["coefficient"]))
        for kind in ("first_order", "total")[: 1 + ("total" in rows)]:
            shares = [
                "-" if np.isnan(share) else _with_error(share, error)
                for share, error in zip(rows[kind], rows[f"{kind}_error"], strict=True)
            ]
            cells = {name: shares[index :: len(names)] for index, name in enumerate(names)}
            title = f"Share of the {OUTPUT_NOUNS[output]}'s variance " + (
                "that knowing each coefficient would remove"
                if "total" not in rows
                else f"({kind.replace('_', '-')} Sobol indices)"
            )
            tables.append(
                _titled(title + f", under {law}" * several, _every(rows, len(names)), cells)
            )
    return "\n\n".join(tables)


def elasticities(options: Sensitivity, table: Columns) -> str:
    cells = {"input": [text.heading(name) for name in table["input"]]}
    for name in ("params", "tokens", "loss"):
        cells[name] = ["-" if np.isnan(value) else f"{value:z.4f}" for value in table[name]]
    return _titled("Percent change for 1% more of each input, with the others held", table, cells)


def solves(options: Sensitivity, table: Columns) -> str:
    return showing("sample", "params", "tokens", "loss", "status")(table)


def multipliers(quantiles: Sequence[float], table: Columns) -> str:
    points = _every(table, len(quantiles))
    cells = _across(table, len(quantiles), "multiplier") | cells_of(points, "probability")
    if (points["reachable_fraction"] < 1).any():
        cells["can match"] = list(map(text.percent, points["reachable_fraction"]))
    named = "" if len(set(points["law"])) > 1 else f" of {points['law'][0]}"
    levels = ", ".join(map(_level, quantiles))
    return _titled(
        f"Compute multiplier{named} against {points['baseline'][0]}, at {levels}", points, cells
    )


def speedup(options: Sensitivity, table: Columns) -> str:
    return multipliers(options.quantiles, table)


VIEWS: dict[str, Callable[[Any, Columns], str]] = {
    view.__name__: view for view in (bands, size, regret, drivers, elasticities, solves, speedup)
}
