"""Roots of elementwise functions of a logarithm, such as ln D, for every element at once."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchin.core.loops import fori_loop, while_loop

Function: TypeAlias = Callable[[Array], Array]

# Where an element with no root is differentiated, before that is thrown away.
HARMLESS = 20.0
MOST_STEPS = 160
# A secant that has not converged by then is crawling, so every other step bisects.
SECANT_STEPS = 8
# Only two points this close give the slope well enough to judge convergence by.
NEAR = 0.05
# Where a bowl is nearly flat, a longer step would overshoot by far.
LONGEST_STEP = 4.0


class Root(NamedTuple):
    """`pinned` is true where the search ended on a limit, with the root beyond it."""

    x: Array
    found: Array
    pinned: Array


class _Search(NamedTuple):
    x: Array
    last: Array
    last_value: Array
    below: Array  # The greatest x whose value is negative, or NaN.
    above: Array  # The least x whose value is positive, or NaN.
    outcome: Array


# As floats, since a loop over mixed types is not vectorised as well.
RUNNING, FOUND, PINNED, FAILED = 0.0, 1.0, 2.0, 3.0


def rising_root(
    function: Function,
    start: Array,
    limits: tuple[Array | float, Array | float],
    known: tuple[Array, Array] | None = None,
    reach: float = 1.0,
    active: Array | bool = True,
) -> Root:
    """The nearest x at which `function` rises through zero, by a safeguarded secant method.

    Each element stops for itself, so its answer does not depend on its neighbours. It has no
    derivative: see `with_root_derivative`.

    Args:
        start: Of the result's shape.
        known: A point and its value, which spare the first step its guess of a slope of 1/2.
        reach: The longest of the first steps. It doubles until the root is bracketed.
    """
    eps = float(jnp.finfo(start.dtype).eps)
    tolerance = eps**0.5 / 8
    least, most = limits

    def advance(state: tuple[_Search, Array, Array]) -> tuple[_Search, Array, Array]:
        (x, last, last_value, below, above, outcome), longest, count = state
        value = function(x)
        below, above = jnp.where(value < 0, x, below), jnp.where(value > 0, x, above)
        gap, rise = x - last, value - last_value
        secant = jnp.where(
            gap * rise > 0, value * gap / rise, jnp.where(value > 0, longest, -longest)
        )
        step = -jnp.where(jnp.isnan(last), 2 * value, secant)
        length, span = jnp.abs(step), jnp.abs(gap)
        # The secant's error is about the product of its last two steps.
        fast = (length * span < 8 * eps) & (8 * length < span)
        settled = (span < NEAR) & (fast | (length < tolerance))
        length = jnp.clip(length, jnp.where(settled, 0, tolerance), longest)
        moved = jnp.clip(x + jnp.where(step < 0, -length, length), least, most)

        stalled = (count >= SECANT_STEPS) & (count % 2 == 0)
        strays = (moved <= below) | (moved >= above) | stalled
        moved = jnp.where(strays & (below < above) & ~settled, (below + above) / 2, moved)
        # Where the function overflows, go back toward the last point that had a value.
        undefined = jnp.isnan(value)
        moved = jnp.where(undefined, (x + last) / 2, moved)

        settled |= above - below < tolerance
        pinned = ((value > 0) & (x <= least)) | ((value < 0) & (x >= most))
        ended = jnp.where(
            settled & ~undefined, FOUND, jnp.where(undefined & ~(span > tolerance), FAILED, outcome)
        )
        ended = jnp.where(value == 0, FOUND, jnp.where(pinned, PINNED, ended))
        running = outcome == RUNNING
        after = _Search(
            jnp.where(running & (value != 0) & ~pinned & (ended != FAILED), moved, x),
            jnp.where(undefined, last, x),
            jnp.where(undefined, last_value, value),
            below,
            above,
            jnp.where(running, ended, outcome),
        )
        return after, jnp.where((count >= 2) & (count < 8), 2 * longest, longest), count + 1

    def unfinished(state: tuple[_Search, Array, Array]) -> Array:
        return (state[0].outcome.min(initial=FAILED) == RUNNING) & (state[2] < MOST_STEPS)

    unknown = jnp.full_like(start, jnp.nan)
    last, value = (jnp.broadcast_to(part, start.shape) for part in known or (unknown, unknown))
    first = _Search(
        jnp.clip(start, least, most),
        last,
        value,
        jnp.where(value < 0, last, unknown),
        jnp.where(value > 0, last, unknown),
        jnp.where(active, RUNNING, jnp.full_like(start, FAILED)),
    )
    state = lax.stop_gradient(first), jnp.asarray(reach, start.dtype), jnp.int32(0)
    end = while_loop(unfinished, advance, state)[0]
    return Root(lax.stop_gradient(end.x), end.outcome == FOUND, end.outcome == PINNED)


def convex_root(function: Function, most: Array, active: Array) -> Root:
    """The root above 0 of a convex function that is negative there. If it is not, 0 is returned.

    Each step goes to the greater root of the parabola that touches the function, which triples
    the digits as Halley's method does, and also works from the bottom of a bowl.
    """
    tolerance = float(jnp.finfo(most.dtype).eps) ** (1 / 3) * 4

    # A point x that has settled is held as -1 - x, so that one array is updated in place.
    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        x, count = state
        one = jnp.ones_like(x)
        (value, slope), (_, bend) = jax.jvp(
            lambda at: jax.jvp(function, (at,), (one,)), (x,), (one,)
        )
        rise = slope + jnp.sqrt(jnp.maximum(slope * slope - 2 * value * bend, 0))
        step = jnp.where(rise > 0, -2 * value / rise, jnp.where(value < 0, LONGEST_STEP, -x))
        moved = jnp.clip(x + jnp.minimum(step, LONGEST_STEP), x / 4, most)
        unsettled = jnp.abs(moved - x) > tolerance * jnp.minimum(moved, 1)
        return jnp.where(x >= 0, jnp.where(unsettled, moved, -1 - moved), x), count + 1

    def unfinished(state: tuple[Array, Array]) -> Array:
        return (state[0].max() >= 0) & (state[1] < MOST_STEPS)

    first = jnp.where(active, jnp.zeros_like(most), -1), jnp.int32(0)
    held = lax.stop_gradient(while_loop(unfinished, advance, lax.stop_gradient(first))[0])
    x, pinned = jnp.maximum(held, -1 - held), held <= -1 - most
    return Root(x, active & (held < -1) & ~pinned, active & pinned)


def with_root_derivative(function: Function, x: Array, found: Array) -> Array:
    """A root of `function`, with every derivative that the implicit function theorem gives it."""
    return lax.custom_root(
        lambda point: jnp.where(found, function(point), point),
        lax.stop_gradient(jnp.where(found, x, HARMLESS)),
        solve=lambda _, point: point,
        tangent_solve=lambda linear, right: right / linear(jnp.ones_like(right)),
    )


def bisect(holds: Function, inside: Array, outside: Array, needed: Array | bool = True) -> Array:
    """The last point on the way from `inside` to `outside` where `holds`, per element.

    Unless it is `needed`, it does no work and returns `inside`.
    """

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        within = holds(middle)
        return jnp.where(within, middle, ends[0]), jnp.where(within, ends[1], middle)

    return fori_loop(halvings(inside.dtype, needed), halve, (inside, outside))[0]


def halvings(dtype: jnp.dtype, needed: Array | bool) -> Array:
    """Enough to bring two logarithms, at most a few hundred apart, to within rounding."""
    return jnp.where(needed, jnp.finfo(dtype).nmant + 4, 0)
