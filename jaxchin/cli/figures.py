"""Which panels a command's --plot draws."""

from collections.abc import Callable
from typing import Any

import numpy as np

import jaxchin as jc
from jaxchin import plot
from jaxchin.cli.output import joined
from jaxchin.core.tabular import Columns
from jaxchin.estimate.estimate import Estimate
from jaxchin.io.escaping import plot_label
from jaxchin.io.quantities import format_count
from jaxchin.plan.chosen import split_at_size
from jaxchin.uncertainty.bands import QUANTILES

# A drawn bowl spans this factor on each side of its optimum.
BOWL_REACH, BOWL_POINTS = 20, 121


def save(drawings: list[Callable[[Any], Any]], path: str, title: str = "") -> None:
    axes = plot.panels(len(drawings))
    for draw, ax in zip(drawings, axes, strict=True):
        draw(ax)
    axes[0].figure.suptitle(plot_label(title), fontsize="medium")
    plot.save(axes[0], path)


def title_of(table: Columns) -> str:
    """The law and the serving load, where every row shares them."""
    laws, loads = set(table["law"]), set(table["inference_tokens"])
    parts = [f"Law: {laws.pop()}"] if len(laws) == 1 else []
    if len(loads) == 1 and (load := loads.pop()):
        parts.append(f"{format_count(load)} tokens served")
    return ", ".join(parts)


def optima(table: Columns, estimate: Estimate) -> list[Callable[[Any], Any]]:
    """N, D and D/N against the serving load if that has the more values, or else the goal.

    Several laws also get their loss or, for a target, its cost.
    """
    goals = table["target_loss" if "target_loss" in table else "budget"]
    by_serving = len(np.unique(table["inference_tokens"])) > len(np.unique(goals))

    def panel(quantity: str) -> Callable[[Any], Any]:
        if by_serving:
            return lambda ax: plot.serving(table, quantity, ax)
        return lambda ax: plot.frontier(table, quantity, ax, fitted_range=estimate.fitted_range)

    outcome = "total_flops" if "target_loss" in table else "loss"
    compared = [outcome] * (len(set(table["law"])) > 1 and outcome in table)
    return list(map(panel, ["params", "tokens", "tokens_per_param", *compared]))


def with_bands(best: Columns, law: Estimate, question: dict[str, Any]) -> Columns:
    """A table of optima as the middle quantile, between the ends of the law's bands."""
    rows = [best | {"quantile": np.full(len(best["params"]), level)} for level in QUANTILES]
    if law.uncertain:
        goal: dict[str, Any] = (
            {"budgets": best["budget"]}
            if "budget" in best
            else {"target_loss": best["target_loss"]}
        )
        served = best.get("effective_inference_tokens", best["inference_tokens"])
        bands = jc.sensitivity(law, **goal, inference_tokens=served, **question)
        for end in (0, -1):
            names = (
                "params",
                "tokens",
                "tokens_per_param",
                "loss" if "budget" in best else "total_flops",
            )
            rows[end] |= {name: np.asarray(getattr(bands, name))[end] for name in names}
    return joined(rows)


def runs_panel(path: str, estimate: Estimate) -> Callable[[Any], Any]:
    runs = jc.read_runs(path)
    covariates = {k: v for k, v in runs.covariates.items() if k in estimate.greatest_covariates}
    return lambda ax: plot.runs_on_bowls(
        estimate, runs.params, runs.tokens, runs.loss, ax, **covariates
    )


def bowl_through(
    best: Columns, law: Any, cost: dict[str, Any], sizes: np.ndarray | None = None
) -> Columns:
    """The curve through each row of a table of optima, over the span of any `sizes`."""
    if sizes is None or len(sizes) < 2:
        params = best["params"][:, None] * np.geomspace(1 / BOWL_REACH, BOWL_REACH, BOWL_POINTS)
    else:
        params = np.geomspace(sizes.min(), sizes.max(), BOWL_POINTS)
    served = best.get("effective_inference_tokens", best["inference_tokens"])[:, None]
    budget = best["budget"][:, None]
    curves = split_at_size(params, budget, law, inference_tokens=served, **cost).columns()
    shared = ("law", "budget", "inference_tokens", "loss_unit")
    return curves | {name: best[name].repeat(BOWL_POINTS) for name in shared}
