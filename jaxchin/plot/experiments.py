"""IsoFLOP slices, compute multipliers and the next runs."""

import numpy as np

from jaxchin.core.numerics import Numbers
from jaxchin.experiments.isoflop import IsoFlop
from jaxchin.experiments.next_runs import NextRuns
from jaxchin.io.quantities import format_scientific
from jaxchin.plot.canvas import (
    COLOURS,
    Axes,
    Result,
    canvas,
    cases,
    draw_band,
    draw_line,
    finish,
    label_axis,
    table_of,
)

# The power law is drawn this far past the largest slice.
REACH = 100


def slices(
    result: IsoFlop, params: Numbers, loss: Numbers, ax: Axes | None = None, *, unit: str = ""
) -> Axes:
    """Each slice's runs, with its bottom marked if they bracket it."""
    from matplotlib import colormaps

    ax, params, loss = canvas(ax), np.asarray(params), np.asarray(loss)
    budgets = np.unique(result.slices[np.isfinite(result.slices)])
    for index, budget in enumerate(budgets):
        rows = np.flatnonzero(result.slices == budget)
        rows = rows[np.argsort(params[rows])]
        label = f"{format_scientific(budget)} FLOPs" if index in (0, len(budgets) - 1) else None
        colour = colormaps["plasma"](0.85 * index / max(len(budgets) - 1, 1))
        ax.plot(
            params[rows], loss[rows], "o-", color=colour, markersize=3, linewidth=0.7, label=label
        )
    errors = np.abs(result.params_interval - result.params)
    ax.errorbar(result.params, result.loss, xerr=errors, fmt="k+", linewidth=1, label="bottom")
    label_axis(ax, "x", "params", params)
    label_axis(ax, "y", "loss", loss, unit)
    return finish(ax)


def bottoms(result: IsoFlop, ax: Axes | None = None) -> Axes:
    """The best size of each slice, and the power law through them."""
    ax = canvas(ax)
    errors = np.abs(result.params_interval - result.params)
    ax.errorbar(
        result.flops, result.params, errors, fmt="ko", markersize=3, linewidth=1, label="bottoms"
    )
    if np.isfinite(result.exponent):
        line = result.at(np.geomspace(result.flops[0], REACH * result.flops[-1], 32))
        ax.plot(
            line["budget"],
            line["params"],
            color=COLOURS[0],
            label=f"exponent {result.exponent:.2f}",
        )
        draw_band(
            ax, line["budget"], line["params_low"], line["params_high"], "90% interval", COLOURS[0]
        )
    label_axis(ax, "x", "budget", result.flops)
    label_axis(ax, "y", "params", result.params)
    return finish(ax)


def speedup(result: Result, ax: Axes | None = None) -> Axes:
    """The compute multiplier of a `Speedup`, against the budget."""
    ax, table = canvas(ax), table_of(result)
    for rows, label, colour in cases(table, "law", "inference_tokens"):
        draw_line(ax, rows, "budget", "multiplier", label, colour)
    ax.axhline(1, color="0.4", linewidth=0.8)
    label_axis(ax, "x", "budget", table["budget"])
    label_axis(ax, "y", "multiplier", table["multiplier"])
    return finish(ax)


def next_runs(
    result: NextRuns, params: Numbers = (), tokens: Numbers = (), ax: Axes | None = None
) -> Axes:
    """The runs to buy, numbered in order, beside those that are done."""
    ax = canvas(ax)
    if len(params):
        ax.scatter(params, tokens, s=12, color="0.6", linewidths=0, label="done")
    ax.scatter(result.params, result.tokens, s=22, color=COLOURS[1], linewidths=0, label="to buy")
    for number, point in enumerate(zip(result.params, result.tokens, strict=True), 1):
        ax.annotate(str(number), point, (4, 2), textcoords="offset points", fontsize="x-small")
    label_axis(ax, "x", "params", result.params)
    label_axis(ax, "y", "tokens", result.tokens)
    return finish(ax)
