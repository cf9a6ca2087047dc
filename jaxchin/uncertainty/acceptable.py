"""The sizes that waste under a stated share of the compute with a stated probability."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchin.core.numerics import count_true, finite_log
from jaxchin.core.ordering import at_least, select, traced_to
from jaxchin.core.roots import HARMLESS, convex_root, rising_root, with_root_derivative
from jaxchin.laws.base import LOG_PLENTY
from jaxchin.plan.compare import waste_of
from jaxchin.solve.problem import Problem
from jaxchin.solve.split import Split, Status
from jaxchin.solve.target import solve_any

# Under the published laws, a waste of w is reached this many times sqrt(w) away in ln D.
USUAL_REACH = 1.6


def sample_ranges(
    problem: Problem, best: Split, counted: Array, waste: Array
) -> tuple[Array, Array]:
    """For each sample, the least and greatest ln N that waste at most `waste`."""
    ranges = _by_waste if problem.serves_for_free else _by_loss
    low, high, counted = ranges(problem, best, counted, waste)
    if problem.max_params is not None:
        high = jnp.minimum(high, finite_log(problem.max_params))
    return jnp.where(counted, low, jnp.nan), jnp.where(counted, high, jnp.nan)


def _ends(
    excess: Callable[[Any, Array], Array],
    given: Any,
    centre: Array,
    limits: Any,
    counted: Array,
    waste: Array,
    depth: Array | None,
) -> Array:
    """The points below and above `centre`, stacked, where `excess(given, point)` has risen to 0.

    `depth` is how far under 0 it starts. A convex function needs none.
    """
    fixed, centre, limits, reach = lax.stop_gradient(
        (given, centre, limits, USUAL_REACH * jnp.sqrt(waste))
    )

    def end(side: Array) -> Array:
        def risen(distance: Array) -> Array:
            return excess(fixed, centre + side * distance)

        room = side * (jnp.where(side > 0, limits[1], limits[0]) - centre)
        if depth is None:
            root = convex_root(risen, room, counted)
        else:

            def outside(distance: Array) -> Array:
                # Near its bottom the bowl is a parabola, so this is nearly a straight line.
                share = 1 + risen(distance) / lax.stop_gradient(depth)
                return jnp.sign(share) * jnp.sqrt(jnp.abs(share)) - 1

            start, known = jnp.full_like(centre, reach), (0 * centre, jnp.full_like(centre, -1))
            root = rising_root(outside, start, (0.0, room), known, active=counted)
        found = centre + side * jnp.where(counted, root.x, 0)
        smooth = with_root_derivative(functools.partial(excess, given), found, root.found)
        return jnp.where(root.found, smooth, found)

    # A loop, so that the search is compiled once.
    return lax.map(end, jnp.array([-1, 1], centre.dtype))


def _by_waste(
    problem: Problem, best: Split, counted: Array, waste: Array
) -> tuple[Array, Array, Array]:
    """For a budget for training alone, where each size has a lifetime cost of its own."""
    near = tuple(
        jnp.log(jnp.where(counted, x, jnp.exp(HARMLESS)))
        for x in lax.stop_gradient((best.params, best.tokens))
    )

    def excess(given: tuple[Problem, Array], size: Array) -> Array:
        problem, waste = given
        plan = jnp.exp(size), problem.allowed_tokens(jnp.exp(size))
        return waste_of(problem, plan, (near[0], near[1]), plan)[0] - waste

    most = LOG_PLENTY if problem.max_params is None else finite_log(problem.max_params)
    low, high = _ends(excess, (problem, waste), near[0], (0.0, most), counted, waste, waste)
    return low, high, counted


def _by_loss(
    problem: Problem, best: Split, counted: Array, waste: Array
) -> tuple[Array, Array, Array]:
    """A size is safe if it reaches, on the budget, the best loss of one smaller by that share."""
    law = problem.law
    spent = jnp.where(counted, problem.flops(best.params, best.tokens), jnp.exp(2 * HARMLESS))
    if problem.budget is None:
        along, loss = problem.on_budget(spent / (1 - waste)), problem.target_loss
    else:
        smaller = problem.budget if problem.max_params is None else spent
        along, loss = problem, solve_any(problem.on_budget(smaller * (1 - waste))).loss
    counted &= ~jnp.isnan(loss)
    loss = jnp.where(counted, loss, 1)
    level = law.height_of(loss)

    tokens = best.tokens
    if problem.max_params is not None:  # At both caps, the optimum is not on the budget.
        tokens = jnp.where(best.status == Status.BOTH_CAPS.code, along.tokens(best.params), tokens)
    centre = lax.stop_gradient(jnp.log(jnp.where(counted, tokens, jnp.exp(HARMLESS))))
    inside, depth = counted, None
    if not along.closed_form:
        depth = level - along.height(centre)
        inside, depth = counted & (depth > 0), jnp.where(depth > 0, depth, 1)

    def excess(given: tuple[Problem, Array], data: Array) -> Array:
        return given[0].height(data) - given[1]

    limits = along._replace(max_tokens=None).limits()[:2]
    ends = _ends(excess, (along, level), centre, limits, inside, waste, depth)
    high, low = jax.vmap(along.log_params)(ends)
    if problem.max_tokens is not None:
        smallest, binds = law.log_params_for(loss, finite_log(problem.max_tokens))
        low = jnp.where(binds, jnp.maximum(low, smallest), low)
    return low, high, counted


def widest_covered(low: Array, high: Array, probability: Array) -> tuple[Array, Array]:
    """Per row, the unbroken stretch that at least `probability` of the ranges cover, or NaN.

    If there are several, it is the one that holds the widest piece.
    """
    places = lax.broadcasted_iota(jnp.int32, low.shape, 1)
    count = count_true(~jnp.isnan(low))
    needed = at_least(probability, count)
    # From the i-th start to the (i - needed + 1)-th end, `needed` ranges are open at once.
    pieces = jnp.clip(places, 0, jnp.maximum(count - needed, 0))
    starts = select(lax.stop_gradient(low), pieces + needed - 1)
    ends = select(lax.stop_gradient(high), pieces)
    width = jnp.where(places + needed <= count, ends - starts, -jnp.inf)
    widest = width.max(axis=-1, keepdims=True)
    marked = jnp.where(width == widest, places, 0).astype(jnp.float32)  # As in `count_true`.
    inside = marked.max(axis=-1, keepdims=True).astype(jnp.int32)
    opens = (places == 0) | (starts > jnp.roll(ends, 1, axis=-1))
    closes = (places + needed >= count) | (jnp.roll(starts, -1, axis=-1) > ends)
    first = jnp.where(opens & (places <= inside), starts, -jnp.inf).max(axis=-1, keepdims=True)
    last = jnp.where(closes & (places >= inside) & (width >= 0), ends, jnp.inf).min(
        axis=-1, keepdims=True
    )
    first, last = (jnp.where(widest >= 0, end, jnp.nan) for end in (first, last))
    return traced_to(low, first), traced_to(high, last)
