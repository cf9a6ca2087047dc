"""The sweep over a grid of sizes that the user gives."""

import jax.numpy as jnp
from jax import Array, lax

from jaxchin.core.loops import fori_loop
from jaxchin.core.numerics import positive
from jaxchin.solve.answer import Point, count_or_nan
from jaxchin.solve.problem import Problem
from jaxchin.solve.split import Status

# Sizes closer than this in ln N need their step in ln D without cancellation.
CLOSE = 0.1


def best_on_grid(problem: Problem, valid: Array, sizes: Array) -> Point:
    """The size with the lowest loss. Bad sizes, and those that cannot be afforded, never win."""
    shape = valid.shape
    sizes = jnp.where(positive(sizes), sizes, jnp.inf)
    sizes = lax.cond((sizes[1:] >= sizes[:-1]).all(), lambda rising: rising, jnp.sort, sizes)
    last = jnp.sum(sizes < jnp.inf, dtype=jnp.int32) - 1
    max_params = jnp.inf if problem.max_params is None else problem.max_params
    max_tokens = jnp.inf if problem.max_tokens is None else problem.max_tokens

    def tokens_at(params: Array) -> Array:
        tokens = problem.tokens(params)
        allowed = (tokens > 0) & (params <= max_params)
        return jnp.where(allowed, jnp.minimum(tokens, max_tokens), jnp.nan)

    def improves(params: Array, larger: Array) -> Array:
        tokens, fewer = tokens_at(params), tokens_at(larger)
        logs = jnp.log(params), jnp.log(tokens)
        if not problem.law.gives_change:
            before = problem.law.loss_at(*logs)
            after = problem.law.loss_at(jnp.log(larger), jnp.log(fewer))
            return ~jnp.isnan(fewer) & ((after < before) | jnp.isnan(before))
        params_step = jnp.log1p((larger - params) / params)
        tokens_step = jnp.where(
            (params_step < CLOSE) & (tokens < max_tokens),
            problem.cost.tokens_step(*logs, params_step, problem.paid),
            jnp.log(fewer / tokens),
        )
        return ~jnp.isnan(fewer) & (problem.law.change(*logs, params_step, tokens_step) < 0)

    index = jnp.zeros(shape, jnp.int32)
    if problem.law.convex:
        # Its loss has one minimum, so the grid's best point is the last that improves on the
        # one before, and can be found bit by bit.
        def try_bit(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            index, bit = carry
            trial = jnp.minimum(index + bit, last)
            better = (below[trial] < 0) | improves(sizes[below[trial]], sizes[trial])
            return jnp.where(better, trial, index), bit // 2

        places = jnp.arange(sizes.size, dtype=jnp.int32)
        below = lax.cummax(jnp.where(sizes > jnp.roll(sizes, 1), places, 0)) - 1  # Skips repeats.
        bits = sizes.size.bit_length()
        index, _ = fori_loop(bits, try_bit, (index, jnp.int32(2 ** (bits - 1))))
    else:

        def try_size(trial: Array, index: Array) -> Array:
            trial = jnp.asarray(trial, index.dtype)
            larger = jnp.broadcast_to(sizes[trial], shape)
            return jnp.where(improves(sizes[index], larger), trial, index)

        index = fori_loop(sizes.size, try_size, index)

    params = sizes[index]
    tokens = tokens_at(params)
    at_size_cap = sizes[jnp.minimum(jnp.searchsorted(sizes, params, "right"), last)] > max_params
    status = jnp.select(
        [
            jnp.isnan(tokens),
            at_size_cap & (tokens == max_tokens),
            at_size_cap,
            (params == sizes[0]) | (params == sizes[last]),
            tokens == max_tokens,
        ],
        [
            Status.UNREACHABLE.code,
            Status.BOTH_CAPS.code,
            Status.SIZE_CAP.code,
            Status.GRID_EDGE.code,
            Status.TOKEN_CAP.code,
        ],
        Status.OPTIMAL.code,
    )
    exists = valid & (tokens > 0)
    return Point(count_or_nan(params, exists), count_or_nan(tokens, exists), status)
