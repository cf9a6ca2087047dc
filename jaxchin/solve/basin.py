"""Which dip a search should descend, for a law that may have plateaus or several."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxchin.core.loops import fori_loop
from jaxchin.core.numerics import rounding
from jaxchin.solve.problem import Limits, Problem

SCAN_POINTS = 64
# A glance covers this far in ln D on each side of the rule of thumb: 1,800 times the tokens.
GLANCE_POINTS, GLANCE_REACH = 11, 7.5
# Losses within this many roundings of each other count as equal.
SLACK = 16


class Basin(NamedTuple):
    """Where to search. A convex law has one dip, so it needs no `start`.

    Attributes:
        start: The ln D of the best point that a scan saw.
        loss: The loss there, which no answer may exceed.
    """

    shape: tuple[int, ...]
    limits: Limits
    start: Array | None = None
    loss: Array | None = None

    def start_or(self, usual: Array) -> Array:
        start = usual if self.start is None else self.start
        return jnp.broadcast_to(jnp.clip(start, *self.limits[:2]), self.shape)

    def beats(self, loss: Array) -> Array:
        """Whether the scan saw a lower loss."""
        if self.loss is None:
            return jnp.array(False)
        return self.loss < loss - SLACK * rounding(loss)


def locate(problem: Problem, wanted: Array, trust_glance: bool) -> Basin:
    """The deepest dip inside the caps. A glance that shows a plain bowl may spare the scan."""
    basin = Basin(wanted.shape, problem.limits())
    if problem.law.convex:
        return basin
    if not trust_glance:
        return Basin(basin.shape, basin.limits, *_scan(problem, basin, jnp.array(True)))
    glanced, plain = _glance(problem, basin)
    scanned = _scan(problem, basin, (wanted & ~plain).any())
    start, loss = (jnp.where(plain, *pair) for pair in zip(glanced, scanned, strict=True))
    return basin._replace(start=start, loss=loss)


def _walk(
    problem: Problem, ends: tuple[Array, Array], points: Any, visit: Callable[..., Any], state: Any
) -> Any:
    """Folds `visit(state, ln D, loss before, loss, loss after)` over evenly spaced points.

    A loss that is NaN, or beyond the ends, is infinite.
    """
    spacing = (ends[1] - ends[0]) / jnp.asarray(points - 1, problem.dtype)

    def point(index: Any) -> Array:
        return ends[0] + spacing * jnp.asarray(index, problem.dtype)

    def loss(index: Any) -> Array:
        value = jnp.broadcast_to(problem.loss(point(index)), state[0].shape)
        return jnp.where(jnp.isnan(value), jnp.inf, value)

    def step(index: Array, carry: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
        state, before, here = carry
        after = loss(index)
        return visit(state, point(index - 1), before, here, after), here, after

    nothing = jnp.full_like(state[0], jnp.inf)
    state, before, here = fori_loop(points, step, (state, nothing, nothing))
    return visit(state, ends[1], before, here, nothing)


def _glance(problem: Problem, basin: Basin) -> tuple[tuple[Array, Array], Array]:
    """The best of a few usual splits, and whether they and the far ends show one convex bowl."""
    limits = basin.limits
    centre = jnp.clip(problem.usual_log_tokens(), limits.least, limits.most)
    low = jnp.maximum(centre - GLANCE_REACH, limits.least)
    high = jnp.minimum(centre + GLANCE_REACH, limits.most)

    def visit(state: Any, point: Array, before: Array, here: Array, after: Array) -> Any:
        best, least = state
        concave = before + after - 2 * here < -SLACK * rounding(here)
        # A NaN stays, and so marks a bowl that is not plain.
        least = jnp.where(concave, jnp.nan, jnp.minimum(here, least))
        return jnp.where(here == least, point, best), least

    unseen = jnp.full(basin.shape, jnp.inf, problem.dtype)
    best, least = _walk(problem, (low, high), GLANCE_POINTS, visit, (unseen, unseen))
    plain = limits.bound(best, best > low, best < high - 1e-3) & jnp.isfinite(least)
    for end, seen in ((limits.least, low), (limits.most, high)):
        plain &= (end == seen) | ~(problem.loss(end) < least)
    return (best, least), plain


def _scan(problem: Problem, basin: Basin, needed: Array) -> tuple[Array, Array]:
    """The lowest point that is a dip, or else lies in the law's region."""
    ratio = problem.law.least_tokens_per_param

    def visit(state: Any, point: Array, before: Array, here: Array, after: Array) -> Any:
        bend = before + after - 2 * here
        dip = (here <= before) & (here <= after) & (bend < jnp.inf)
        # A dip's bottom lies between the points, so it is ranked by a parabola through them.
        depth = here - jnp.where(dip & (bend > 0), (after - before) ** 2 / (8 * bend), 0)
        counts = dip | (jnp.exp(point - problem.log_params(point)) >= ratio) if ratio else True
        lower = counts & (depth < state[0])
        return tuple(
            jnp.where(lower, *pair) for pair in zip((depth, point, here), state, strict=True)
        )

    unseen = jnp.full(basin.shape, jnp.inf, problem.dtype)
    state = unseen, basin.start_or(problem.usual_log_tokens()), unseen
    points = jnp.where(needed, SCAN_POINTS, 0)
    _, start, loss = _walk(problem, basin.limits[:2], points, visit, state)
    return start, loss
