"""Newton's method on ln N and ln D at once, where neither follows from the other in closed form."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxchin.core.loops import while_loop
from jaxchin.core.numerics import log, rounding
from jaxchin.laws.base import LOG_PLENTY
from jaxchin.solve.problem import Problem

Pair: TypeAlias = tuple[Array, Array]

MOST_STEPS = 24
# In ln N or ln D. A longer step would outrun the curvature that it came from.
LONGEST_STEP = 6.0


def on_budget(problem: Problem, wanted: Array, near: Any) -> tuple[Array, Array, Array]:
    """ln N and ln D at a convex law's optimum under any cost, and whether they were found."""

    def conditions(size: Array, data: Array) -> Pair:
        tilt = problem.law.imbalance(size, data, problem.log_exchange(size, data))
        return problem.overspend(size, data), tilt

    def step(size: Array, data: Array) -> Pair:
        (over, tilt), (a, c), (b, d) = _with_slopes(conditions, size, data)
        scale = 1 / (a * d - b * c)
        return (b * tilt - d * over) * scale, (c * over - a * tilt) * scale

    return _converged(step, near, wanted, problem.dtype)


def for_loss(problem: Problem, wanted: Array, near: Any) -> tuple[Array, Array, Array]:
    """ln N and ln D of the cheapest way to a target loss, and whether they were found."""
    law, target = problem.law, problem.target_loss

    def conditions(size: Array, data: Array) -> tuple[Array, Array, Array]:
        gains, exchange = law.gains(size, data), problem.log_exchange(size, data)
        if law.convex:  # Its own form holds even where one gain underflows.
            return law.imbalance(size, data, exchange), *gains
        return log(gains[0] / gains[1]) + exchange, *gains

    def step(size: Array, data: Array) -> Pair:
        (tilt, by_size, by_data), along_size, along_data = _with_slopes(conditions, size, data)
        # The direction that keeps the split optimal, scaled to lower the loss by one. A negative
        # scale is a hump, not a dip.
        scale = 1 / (by_size * along_data[0] - by_data * along_size[0])
        scale = jnp.where(scale > 0, scale, jnp.nan)
        path = along_data[0] * scale, -along_size[0] * scale
        bend = -path[0] * (path[0] * along_size[1] + 2 * path[1] * along_size[2])
        bend = jnp.maximum(bend - path[1] ** 2 * along_data[2], 1e-6)
        # Along it the loss nears its floor exponentially, at the rate that the bend shows.
        gap = law.loss_at(size, data) - target
        gap = jnp.where(jnp.abs(gap) > 2 * rounding(target), gap, 0)
        fall = -jnp.log1p(jnp.maximum(-bend * gap, -0.98)) / bend
        return path[0] * fall + by_data * scale * tilt, path[1] * fall - by_size * scale * tilt

    return _converged(step, near, wanted, problem.dtype)


def _with_slopes(function: Callable[[Array, Array], Any], size: Array, data: Array) -> Any:
    """Its values, their slopes in ln N, and those in ln D."""
    one = jnp.ones_like(size)
    values, along_size = jax.jvp(lambda point: function(point, data), (size,), (one,))
    return values, along_size, jax.jvp(lambda point: function(size, point), (data,), (one,))[1]


def _converged(
    step: Callable[[Array, Array], Pair], near: Any, wanted: Array, dtype: Any
) -> tuple[Array, Array, Array]:
    # Each step squares the error, so after one this short only rounding is left.
    tolerance = 3 * float(jnp.finfo(dtype).eps) ** 0.5

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        size, data, last, count = state
        steps = step(size, data)
        length = jnp.where(size + data < 2 * LOG_PLENTY, jnp.maximum(*map(jnp.abs, steps)), jnp.nan)
        running, share = last > tolerance, jnp.minimum(1, LONGEST_STEP / length)
        size, data = (
            jnp.where(running, x + share * s, x) for x, s in zip(state, steps, strict=False)
        )
        return size, data, jnp.where(running, length, last), count + 1

    def unfinished(state: tuple[Array, ...]) -> Array:
        return (state[2] > tolerance).any() & (state[3] < MOST_STEPS)

    start = [jnp.broadcast_to(jnp.asarray(x, dtype), wanted.shape) for x in near]
    first = jnp.where(wanted, jnp.ones_like(start[0]), jnp.nan)
    size, data, last, _ = while_loop(unfinished, advance, (*start, first, jnp.int32(0)))
    return size, data, last <= tolerance
