"""The cheapest plan that reaches a target loss in a stated share of the samples."""

import jax.numpy as jnp
from jax import Array

from jaxchin.core.numerics import finite_log
from jaxchin.core.ordering import select
from jaxchin.laws.base import LOG_PLENTY
from jaxchin.solve.problem import Problem
from jaxchin.uncertainty.search import SCAN_POINTS, argmin

# The scan may span many decades, since a sample near its floor wants a huge model.
GOLDEN_STEPS = 18
# Roundings of a logarithm to add to a count, so that the deciding sample does get there.
MARGIN = 256


def _enough(log_counts: tuple[Array, Array], valid: Array, needed: Array) -> Array:
    """ln of the least count that `needed` of the valid samples find enough. It may be infinite."""
    counts, reach = log_counts
    ranked = jnp.where(valid, jnp.where(reach, counts, jnp.inf), jnp.nan)
    return select(ranked, needed - 1) + MARGIN * float(jnp.finfo(counts.dtype).eps)


def assured_tokens(problem: Problem, log_params: Array, valid: Array, needed: Array) -> Array:
    """The tokens with which a size reaches the target in `needed` samples, or else infinity."""
    log_tokens = _enough(problem.law.log_tokens_for(problem.target_loss, log_params), valid, needed)
    tokens, cap = jnp.exp(log_tokens), _tightest(problem.max_tokens, valid, log_params)
    # Only the margin and rounding put the smallest size that the cap allows over it.
    near = log_tokens < jnp.log(cap) + 8 * MARGIN * float(jnp.finfo(tokens.dtype).eps)
    return jnp.where(near, jnp.minimum(tokens, cap), jnp.inf)


def _tightest(cap: Array | None, valid: Array, like: Array) -> Array:
    """A cap for each row. One that differs between samples is taken at its least."""
    if cap is None:
        return jnp.full_like(like, jnp.inf)
    return jnp.where(valid, cap, jnp.inf).min(axis=-1, keepdims=True)


def cheapest_assured(problem: Problem, most: Array, valid: Array, needed: Array) -> Array:
    """The size of that plan, or NaN if there is none. No sample's own best is over `most`."""
    token_cap, size_cap = (
        _tightest(c, valid, most) for c in (problem.max_tokens, problem.max_params)
    )
    plenty = jnp.where(token_cap < jnp.inf, finite_log(token_cap), LOG_PLENTY)
    least = _enough(problem.law.log_params_for(problem.target_loss, plenty), valid, needed)
    most = jnp.minimum(jnp.maximum(jnp.log(most), least), jnp.log(size_cap))

    def log_cost(log_params: Array) -> Array:
        log_tokens = jnp.log(assured_tokens(problem, log_params, valid, needed))
        finite = log_tokens < jnp.inf
        costs = problem.log_flops(log_params, jnp.where(finite, log_tokens, 0))
        if costs.shape[-1] > 1:  # The load differs between samples.
            mean = jnp.exp(costs - costs[:, :1]).mean(axis=-1, keepdims=True, where=valid)
            costs = costs[:, :1] + jnp.log(mean)
        return jnp.where(finite, costs, jnp.inf)

    # The best size is seldom ten times the least, so the scan is densest there.
    shares = jnp.linspace(0, 1, SCAN_POINTS, dtype=most.dtype)[None] ** 2
    size = argmin(log_cost, least + (most - least) * shares, GOLDEN_STEPS)
    return jnp.where(least <= most, jnp.minimum(jnp.exp(size), size_cap), jnp.nan)
