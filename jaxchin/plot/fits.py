"""A fit against the runs behind it. Each takes the runs' covariates, if any, by keyword."""

from typing import Any, Literal

import numpy as np

from jaxchin.core.numerics import Numbers
from jaxchin.costs.model import TRAINING
from jaxchin.estimate.estimate import Estimate
from jaxchin.io.quantities import format_count, format_scientific
from jaxchin.plan.chosen import split_at_size
from jaxchin.plot.canvas import COLOURS, Axes, canvas, draw_line, finish, in_unit, label_axis
from jaxchin.solve.optimal import optimal_split
from jaxchin.uncertainty.bands import sensitivity

DOTS: dict[str, Any] = {"s": 11, "alpha": 0.8, "linewidths": 0}
# How far past the largest run the frontier is drawn.
REACH = 100
MOST_BOWLS, BOWL_POINTS = 6, 81


def predicted(
    estimate: Estimate,
    params: Numbers,
    tokens: Numbers,
    loss: Numbers,
    ax: Axes | None = None,
    **covariates: Numbers,
) -> Axes:
    """The law's loss for each run, against the observed one."""
    ax, observed = canvas(ax), np.asarray(loss)
    ax.axline((observed.min(), observed.min()), slope=1, color="0.4", linewidth=0.8)
    ax.scatter(observed, estimate(params, tokens, **covariates), color=COLOURS[0], **DOTS)
    ax.set(
        xlabel=in_unit("Observed loss", estimate.unit),
        ylabel=in_unit("Predicted loss", estimate.unit),
    )
    return ax


def residuals(
    estimate: Estimate,
    params: Numbers,
    tokens: Numbers,
    loss: Numbers,
    ax: Axes | None = None,
    *,
    against: Literal["total_flops", "tokens_per_param"] = "total_flops",
    **covariates: Numbers,
) -> Axes:
    """How far each run lies above the law, against its compute or its D/N, coloured by size."""
    ax, sizes = canvas(ax), np.asarray(params, float)
    across = {"total_flops": _flops(params, tokens), "tokens_per_param": np.divide(tokens, sizes)}
    if against not in across:
        raise ValueError(f'against must be "total_flops" or "tokens_per_param", got {against!r}')
    ax.axhline(0, color="0.4", linewidth=0.8)
    above = np.asarray(loss) / np.asarray(estimate(params, tokens, **covariates)) - 1
    dots = ax.scatter(across[against], above, c=sizes, norm="log", cmap="viridis", **DOTS)
    _colour_bar(ax, dots, "Parameters, N", format_count)
    label_axis(ax, "x", against, np.asarray(across[against]))
    ax.set_ylabel("Observed loss above the law")
    ax.yaxis.set_major_formatter(lambda value, _: f"{round(100 * value, 8):.3g}%")
    return ax


def runs_on_bowls(
    estimate: Estimate,
    params: Numbers,
    tokens: Numbers,
    loss: Numbers,
    ax: Axes | None = None,
    **covariates: Numbers,
) -> Axes:
    """The law's bowls at a few of the runs' budgets, with each run on the nearest.

    A run is moved to that budget at its own size, and keeps its distance from the law.
    """
    from matplotlib.colors import LogNorm

    ax, sizes, flops = canvas(ax), np.asarray(params, float), _flops(params, tokens)
    budgets = _budgets_among(flops)
    law = _at_most(estimate)
    nearest = budgets[np.abs(np.log(flops[:, None] / budgets)).argmin(axis=1)]
    above = np.asarray(loss) / np.asarray(estimate(params, tokens, **covariates))
    moved = np.asarray(split_at_size(sizes, nearest, law).loss) * above
    norm = LogNorm(budgets[0] / 1.5, budgets[-1] * 3)
    dots = ax.scatter(sizes, moved, c=nearest, norm=norm, cmap="plasma", zorder=3, **DOTS)
    for budget in np.unique(nearest):
        own = sizes[nearest == budget]
        along = np.geomspace(own.min() / 2, own.max() * 2, BOWL_POINTS)
        curve = split_at_size(along, budget, law).loss
        ax.plot(along, curve, color=dots.to_rgba(budget), linewidth=1)
    if not estimate.problems:
        best = optimal_split(budgets, law)
        shown = np.asarray(best.ok)
        ax.plot(best.params[shown], best.loss[shown], "k+", label="optimum", zorder=4)
    ax.set_ylim(None, min(ax.get_ylim()[1], 1.15 * np.quantile(moved, 0.95)))
    ax.set_ylim(moved.min() - 0.05 * (ax.get_ylim()[1] - moved.min()), None)
    _colour_bar(ax, dots, "Budget (FLOPs)", format_scientific)
    label_axis(ax, "x", "params", sizes)
    ax.set_ylabel(in_unit("Loss at the nearest budget", estimate.unit))
    return finish(ax)


def runs_and_frontier(
    estimate: Estimate,
    params: Numbers,
    tokens: Numbers,
    loss: Numbers,
    ax: Axes | None = None,
    **covariates: Numbers,
) -> Axes:
    """The runs, with the best loss for each budget and its band, if they support one."""
    ax, flops = canvas(ax), _flops(params, tokens)
    ax.scatter(flops, loss, label="runs", color=COLOURS[0], **DOTS)
    budgets, law = np.geomspace(flops.min(), REACH * flops.max(), 48), _at_most(estimate)
    if estimate.problems:
        ax.set_title("These runs support no optimum", fontsize="medium")
    elif estimate.samples is None:
        ax.plot(budgets, optimal_split(budgets, law).loss, color=COLOURS[1], label="optimum")
    else:
        draw_line(ax, sensitivity(law, budgets).columns(), "budget", "loss", "", COLOURS[1])
        ax.lines[-1].set_label("optimum")
    label_axis(ax, "x", "total_flops", flops)
    ax.set_ylabel(in_unit("Loss", estimate.unit))
    return finish(ax)


def _at_most(estimate: Estimate) -> Estimate:
    """The estimate with each covariate at the greatest value among its runs."""
    return estimate.at(**estimate.greatest_covariates)


def _budgets_among(flops: np.ndarray) -> np.ndarray:
    """Evenly spaced budgets, each moved to the nearest run so that it hits an IsoFLOP slice."""
    even = np.geomspace(flops.min(), flops.max(), MOST_BOWLS)
    return np.unique(flops[np.abs(np.log(flops[:, None] / even)).argmin(axis=0)])


def _colour_bar(ax: Axes, dots: Any, label: str, text: Any) -> None:
    bar = ax.figure.colorbar(dots, ax=ax, label=label, aspect=30, pad=0.02)
    bar.ax.yaxis.set_major_formatter(lambda value, _: text(value))
    bar.ax.yaxis.set_minor_formatter("")
    bar.outline.set_visible(False)  # type: ignore[operator]


def _flops(params: Numbers, tokens: Numbers) -> np.ndarray:
    return TRAINING * np.asarray(params, float) * np.asarray(tokens, float)
