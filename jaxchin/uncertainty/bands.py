"""Quantile bands of the optimum over coefficient samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxchin.core.domains import COUNT
from jaxchin.core.inputs import screen
from jaxchin.core.numerics import Numbers, log, with_derivative_of
from jaxchin.core.ordering import Positions, at_ranks, row_quantiles
from jaxchin.core.pytrees import pytree
from jaxchin.costs.flops import Covers, costed
from jaxchin.costs.sized import Cost
from jaxchin.laws.given import AnyLaw
from jaxchin.solve.problem import QUESTION, Problem
from jaxchin.solve.split import tokens_per_param
from jaxchin.solve.target import solve_any
from jaxchin.uncertainty.layout import Layout, over_grid
from jaxchin.uncertainty.study import OverQuantiles, Study, named_grid, pose, quantile_levels

QUANTILES = (0.05, 0.5, 0.95)


@pytree
@dataclass(frozen=True)
class Bands(OverQuantiles):
    """Quantiles over the samples, each of shape (len(quantiles), *grid).

    Attributes:
        grid: The question at each grid point: the budget or target loss, T and the caps.
        valid_fraction: The share of the samples that are valid, and so counted, per grid point.
        total_flops: For a target loss, its cost. A sample that cannot reach the target ranks as
            infinite here and in `params` and `tokens`, and is left out of `tokens_per_param`.
        reachable_fraction: For a target loss, the share of the valid samples that can reach it.
    """

    grid: dict[str, Array]
    quantiles: Array
    params: Array
    tokens: Array
    tokens_per_param: Array
    loss: Array
    valid_fraction: Array
    total_flops: Array | None = None
    reachable_fraction: Array | None = None


def sensitivity(
    samples: AnyLaw,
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
) -> Bands:
    """Exact quantiles of the optimum over the samples, at every point of a grid.

    Args:
        samples: An `Estimate`, or any law whose coefficients have shape (S,).
        budgets: FLOPs. These, T and the caps broadcast to the grid.
        target_loss: In place of `budgets`, for the cheapest way to each loss.
        devices: Devices to divide the grid among, such as `jax.devices()`.
        chunk_size: The most solves that a device holds at once. It changes no result.

    >>> import jaxchin as jc
    >>> bands = sensitivity(jc.preset("refit"), [1e21, 5.76e23])
    >>> bands.params.shape
    (3, 2)
    >>> print(f"{bands.params[0, 1]:.1g} to {bands.params[2, 1]:.1g}")
    5e+10 to 1e+11
    """
    grid = named_grid(budgets, target_loss, inference_tokens, max_params, max_tokens)
    study = pose(samples, grid, costed(cost, budget_covers), quantiles=quantile_levels(quantiles))
    summarise = _for_budgets if "budget" in study.grid else _for_targets
    grid, bands = over_grid(summarise, study, Layout.of(chunk_size, devices))
    return Bands(grid, jax.device_put(study.options["quantiles"]), **bands)


def _for_budgets(chunk: Study) -> dict[str, Array]:
    split = solve_any(chunk.problem)
    positions = Positions.of(split.ok, chunk.options["quantiles"])
    tokens, loss = (jnp.where(split.ok, values, jnp.nan) for values in (split.tokens, split.loss))
    if not chunk.shares_budget:
        params = jnp.where(split.ok, split.params, jnp.nan)
        values = {
            "params": params,
            "tokens": tokens,
            "tokens_per_param": with_derivative_of(
                tokens / params, jnp.where(split.ok, split.tokens_per_param, 0)
            ),
        }
        ranked = {name: at_ranks(part, positions.ranks) for name, part in values.items()}
    else:
        # Along one budget N falls as D rises, so ordering D orders N and D / N as well.
        problem = chunk._replace(per_sample={}).problem
        ranks = jnp.concatenate([positions.ranks, positions.ranks_from_top], axis=-1)
        ordered = at_ranks(tokens, ranks)
        rising = jnp.split(ordered, 2, axis=-1)[0]
        beside, params = jnp.split(_params_beside(ordered, problem), 2, axis=-1)
        ratio = tokens_per_param(params=beside, tokens=rising)
        ranked = {"params": params, "tokens": rising, "tokens_per_param": ratio}
    ranked["loss"] = at_ranks(loss, positions.ranks)
    bands = {name: positions.interpolate(values) for name, values in ranked.items()}
    return bands | {"valid_fraction": chunk.share(split.ok)}


def _params_beside(tokens: Array, problem: Problem) -> Array:
    given, valid = screen(QUESTION | {"tokens": COUNT}, problem.given | {"tokens": tokens})
    tokens = given.pop("tokens")
    problem = problem._replace(**given)
    params = with_derivative_of(problem.params(tokens), jnp.exp(problem.log_params(log(tokens))))
    cap = given.get("max_params", jnp.inf)
    return jnp.where(valid, jnp.where(params > cap, cap, params), jnp.nan)


def _for_targets(chunk: Study) -> dict[str, Array]:
    split = solve_any(chunk.problem)
    endless = split.out_of_reach
    valid = split.ok | endless
    positions = Positions.of(valid, chunk.options["quantiles"])

    def band(values: Array) -> Array:
        ranked = jnp.where(split.ok, values, jnp.where(endless, jnp.inf, jnp.nan))
        return positions.interpolate(at_ranks(ranked, positions.ranks))

    ratio = jnp.where(split.ok, split.tokens_per_param, jnp.nan)
    return {
        "params": band(split.params),
        "tokens": band(split.tokens),
        "tokens_per_param": row_quantiles(ratio, chunk.options["quantiles"]),
        "loss": _target_band(chunk, positions, valid),
        "total_flops": band(split.total_flops),
        "valid_fraction": chunk.share(valid),
        "reachable_fraction": chunk.share(split.ok) / chunk.share(valid),
    }


def _target_band(chunk: Study, positions: Positions, valid: Array) -> Array:
    if "target_loss" not in chunk.per_sample:
        return jnp.where(jnp.isnan(positions.weights), jnp.nan, chunk.grid["target_loss"])
    targets = jnp.where(valid, chunk.problem.target_loss, jnp.nan)
    return positions.interpolate(at_ranks(targets, positions.ranks))
