"""What a size chosen now may cost, over the samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxchin.core.numerics import Numbers, any_true, count_true, log, positive, stored
from jaxchin.core.ordering import Positions, at_least, at_ranks
from jaxchin.core.pytrees import pytree
from jaxchin.costs.flops import Covers, costed, extra_cost
from jaxchin.costs.sized import Cost
from jaxchin.laws.given import AnyLaw
from jaxchin.plan.compare import Comparison, shortfall
from jaxchin.solve.problem import Problem
from jaxchin.solve.split import Split
from jaxchin.solve.target import solve_any
from jaxchin.uncertainty.bands import QUANTILES
from jaxchin.uncertainty.layout import Layout, over_grid
from jaxchin.uncertainty.study import OverQuantiles, Study, named_grid, pose, quantile_levels


@pytree
@dataclass(frozen=True)
class Regret(OverQuantiles):
    """The loss and the compute that a size gives up against each sample's own optimum.

    Attributes:
        loss_given_up: Quantiles, of shape (len(quantiles), *grid). Zero for a target loss.
        compute_wasted: Quantiles of the share of the FLOPs that the best size would have saved.
            A size too small to reach a target that another size can reach wastes it all.
        valid_fraction: The share of the samples that have an optimum, and so are counted.
    """

    grid: dict[str, Array]
    quantiles: Array
    params: Array
    loss_given_up: Array
    compute_wasted: Array
    mean_loss_given_up: Array
    mean_compute_wasted: Array
    valid_fraction: Array


def regret(
    samples: AnyLaw,
    params: Numbers,
    budgets: Numbers = None,
    *,
    inference_tokens: Numbers = None,
    quantiles: Numbers = QUANTILES,
    target_loss: Numbers = None,
    max_params: Numbers = None,
    max_tokens: Numbers = None,
    devices: Sequence[Any] | None = None,
    chunk_size: int | None = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Regret:
    """The loss given up and the compute wasted by training a model of `params` parameters.

    `params` broadcasts to the grid, which is as in `sensitivity`. A size that breaks the cap, or
    that the budget cannot serve, gives NaN.

    >>> import jaxchin as jc
    >>> print(f"{regret(jc.preset('refit'), 280e9, 5.76e23).compute_wasted[1]:.1f}")
    0.5
    """
    grid = named_grid(budgets, target_loss, inference_tokens, max_params, max_tokens)
    study = pose(
        samples,
        grid | {"params": params},
        costed(cost, budget_covers),
        quantiles=quantile_levels(quantiles),
    )
    grid, summary = over_grid(_of_given_size, study, Layout.of(chunk_size, devices, heavy=True))
    return Regret(grid, jax.device_put(study.options["quantiles"]), **summary)


def _of_given_size(chunk: Study) -> dict[str, Array]:
    return summarise(chunk, chunk.grid["params"])


def summarise(
    chunk: Study, params: Array, probability: Array | None = None, best: Split | None = None
) -> dict[str, Array]:
    """The fields of a `Regret`, for one size at each of a chunk's grid points.

    With a probability, it adds the waste that so many of the samples stay within.
    """
    regrets = vars(stored(per_sample(*chunk.problem.screened(), params, best)))
    counted = ~jnp.isnan(regrets["compute_wasted"])
    positions = Positions.of(counted, chunk.options["quantiles"])
    ranks, summary = positions.ranks, {"params": params[:, 0]}
    if probability is not None:
        ranks = jnp.concatenate([ranks, at_least(probability, positions.known) - 1], axis=-1)
    for name, values in regrets.items():
        ranked = at_ranks(values, ranks if name == "compute_wasted" else positions.ranks)
        summary[name] = positions.interpolate(ranked[:, : positions.ranks.shape[1]])
        summary[f"mean_{name}"] = row_mean(values, counted)
        if name == "compute_wasted" and probability is not None:
            summary["promised_waste"] = ranked[:, -1]
    return summary | {"valid_fraction": chunk.share(counted)}


def row_mean(values: Array, counted: Array) -> Array:
    count = count_true(counted)[..., 0].astype(values.dtype)
    total = jnp.where(counted, values, 0).sum(axis=-1)
    return jnp.where(count > 0, total / jnp.maximum(count, 1), jnp.nan)


def log_tokens_needed(problem: Problem, params: Array) -> tuple[Array, Array]:
    """ln D at which a size reaches the target, and whether it does within the cap."""
    log_tokens, reaches = problem.law.log_tokens_for(problem.target_loss, log(params))
    cap = jnp.finfo(problem.dtype).max / 8 if problem.max_tokens is None else problem.max_tokens
    # The optimum itself may sit on the cap, and must not be put over it by rounding.
    reaches &= log_tokens < jnp.log(cap) + 1000 * float(jnp.finfo(problem.dtype).eps)
    return jnp.where(reaches, log_tokens, 0), reaches


def per_sample(
    problem: Problem, valid: Array, params: Array, best: Split | None = None
) -> Comparison:
    """Each sample's regret at a size, for a screened problem. `best` is as in `shortfall`."""
    allowed = positive(params)
    if problem.max_params is not None:
        allowed &= params <= problem.max_params
    params = jnp.where(allowed, params, 1)
    if problem.budget is not None:
        tokens = problem.allowed_tokens(params)
        affordable = tokens > 0
        tokens = jnp.where(affordable, tokens, 1)
        if problem.serves_for_free:  # It is judged against the best use of its lifetime's FLOPs.
            problem, best = problem.on_budget(problem.flops(params, tokens)), None
        found = shortfall(problem, params, tokens, valid & allowed & affordable, best)
        # A size that only some samples' loads leave no training for loses everything in those.
        ruined = valid & allowed & ~affordable & any_true(valid & affordable)
        return Comparison(
            jnp.where(ruined, jnp.inf, found.loss_given_up),
            jnp.where(ruined, 1, found.compute_wasted),
        )

    best = best or solve_any(problem)
    wasted = waste_for_target(problem, best, params)
    counted = valid & allowed & best.ok
    return Comparison(*(jnp.where(counted, v, jnp.nan) for v in (jnp.zeros_like(wasted), wasted)))


def waste_for_target(problem: Problem, best: Split, params: Array) -> Array:
    """The share of a size's FLOPs that the cheapest way to the target would save."""
    log_tokens, reaches = log_tokens_needed(problem, params)
    least = problem.log_flops(*(log(jnp.where(best.ok, v, 1)) for v in (best.params, best.tokens)))
    spent = jnp.maximum(problem.log_flops(log(params), log_tokens), least)
    return jnp.where(reaches, -extra_cost(least, spent), 1)
