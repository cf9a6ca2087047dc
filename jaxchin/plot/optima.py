"""The bowl, and the optimum against the budget or the serving load."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxchin.core.tabular import Columns
from jaxchin.costs.model import TRAINING
from jaxchin.estimate.fitted_range import FittedRange
from jaxchin.io.escaping import printable
from jaxchin.plot.canvas import (
    Axes,
    Result,
    canvas,
    cases,
    draw_line,
    finish,
    label_axis,
    rows_of,
    table_of,
    unit_in,
)
from jaxchin.published.models import MODELS

USUAL_RATIO = 19
# Beside a single budget, models and runs within this factor are shown.
NEARBY = 3


def goal_of(table: Columns) -> str:
    """The column that holds what was asked: a budget or a target loss."""
    for name in ("target_loss", "budget_dollars", "budget_gpu_hours"):
        if name in table:
            return name
    if "budget" not in table:
        # A Split knows only what it spends, which is its budget give or take rounding.
        table["budget"] = np.array([float(f"{flops:.3g}") for flops in table["total_flops"]])
    return "budget"


def bowls(curves: Result, optima: Result | None = None, ax: Axes | None = None) -> Axes:
    """Loss against size for each budget of a `split_at_size`, with an `optimal_split` marked."""
    ax, table = canvas(ax), table_of(curves)
    table = rows_of(table, np.isfinite(table["loss"]))
    rims = []
    for rows, label, colour in cases(table, "law", goal_of(table), "inference_tokens"):
        draw_line(ax, rows, "params", "loss", label, colour)
        rims.append(max(rows["loss"][rows["params"].argmin()], np.quantile(rows["loss"], 0.8)))
    # Where serving takes nearly all the budget the loss soars, and would flatten the bowl.
    if np.any(table.get("inference_tokens", 0)) and table["loss"].max() > max(rims):
        margin = 0.05 * (max(rims) - table["loss"].min())
        ax.set_ylim(table["loss"].min() - margin, max(rims) + margin)
    if optima is not None:
        best = table_of(optima)
        ax.plot(best["params"], best["loss"], "o", color="black", markersize=4, label="optimum")
    label_axis(ax, "x", "params", table["params"])
    label_axis(ax, "y", "loss", table["loss"], unit_in(table))
    return finish(ax)


def frontier(
    result: Result,
    quantity: str = "params",
    ax: Axes | None = None,
    *,
    fitted_range: FittedRange | None = None,
    models: Mapping[str, tuple[float, float]] = MODELS,
) -> Axes:
    """One quantity of a `Split` or of `Bands`, against the budget or the target loss.

    Against the budget, the fitted runs' compute is shaded and any `models` nearby are marked.
    """
    ax, table = canvas(ax), table_of(result)
    goal = goal_of(table)
    for rows, label, colour in cases(table, "law", "inference_tokens"):
        draw_line(ax, rows, goal, quantity, label, colour)
    if goal == "budget":
        # Neither may stretch the axes past the budgets that were asked about.
        reach = NEARBY if np.ptp(table[goal]) == 0 else 1
        least, most = table[goal].min() / reach, table[goal].max() * reach
        near = {
            k: model for k, model in models.items() if least <= TRAINING * math.prod(model) <= most
        }
        _mark_models(ax, near, quantity)
        ax.margins(y=0.1)
        if fitted_range and fitted_range.flops[0] < most and fitted_range.flops[1] > least:
            low, high = np.clip(fitted_range.flops, least, most)
            ax.axvspan(low, high, color="0.5", alpha=0.13, linewidth=0, label="fitted runs")
    label_axis(ax, "x", goal, table[goal], unit_in(table))
    label_axis(ax, "y", quantity, table[quantity], unit_in(table))
    return finish(ax)


def _mark_models(ax: Axes, models: Mapping[str, tuple[float, float]], quantity: str) -> None:
    if quantity not in ("params", "tokens", "tokens_per_param"):
        return
    placed: list[tuple[bool, float]] = []
    for name, (params, tokens) in sorted(models.items(), key=lambda model: -math.prod(model[1])):
        value = {"params": params, "tokens": tokens}.get(quantity, tokens / params)
        point = TRAINING * params * tokens, value
        ax.plot(*point, "D", color="0.15", markersize=3)
        # A name goes on the side away from the usual optimum, and clear of any at its height.
        above = (tokens / params < USUAL_RATIO) == (quantity == "params")
        crowd = sum(side == above and abs(math.log(value / at)) < 0.1 for side, at in placed)
        placed.append((above, value))
        across, up = (-4, 3 + 10 * crowd) if above else (4, -3 - 10 * crowd)
        style: dict[str, Any] = {"va": "center", "fontsize": "small", "parse_math": False}
        style |= {"ha": "right" if above else "left", "textcoords": "offset points"}
        ax.annotate(printable(name), point, (across - 12 * crowd * (not above), up), **style)


def serving(result: Result, quantity: str = "params", ax: Axes | None = None) -> Axes:
    """One quantity of a `Split` or of `Bands`, against the tokens served."""
    ax, table = canvas(ax), table_of(result)
    for rows, label, colour in cases(table, "law", goal_of(table)):
        draw_line(ax, rows, "inference_tokens", quantity, label, colour)
    label_axis(ax, "x", "inference_tokens", table["inference_tokens"])
    label_axis(ax, "y", quantity, table[quantity], unit_in(table))
    return finish(ax)
