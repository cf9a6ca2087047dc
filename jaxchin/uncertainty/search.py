"""The lowest point of a measure with kinks and small dips, such as a quantile, for each row."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxchin.core.loops import fori_loop

SCAN_POINTS = 9
GOLDEN_SHARE = (3 - 5**0.5) / 2


def argmin(measure: Callable[[Array], Array], marks: Array, golden_steps: int) -> Array:
    """The lowest point found by trying the rising `marks`, then golden sections around the best.

    One loop does both, so that `measure` is compiled once.
    """
    count = marks.shape[1]

    def mark(index: Array) -> Array:
        return lax.dynamic_slice_in_dim(marks, jnp.clip(index, 0, count - 1), 1, axis=1)

    def step(index: Array, bracket: tuple[Array, ...]) -> tuple[Array, ...]:
        before, point, after, least = bracket
        scanning = index < count
        wider = jnp.where(after - point > point - before, after, before)
        trial = jnp.where(scanning, mark(index), point + GOLDEN_SHARE * (wider - point))
        value = measure(trial)
        lower = value < least
        point, loser = jnp.where(lower, trial, point), jnp.where(lower, point, trial)
        scanned = (
            jnp.where(lower, mark(index - 1), before),
            jnp.where(lower, mark(index + 1), after),
        )
        before = jnp.where(scanning, scanned[0], jnp.where(loser < point, loser, before))
        after = jnp.where(scanning, scanned[1], jnp.where(loser > point, loser, after))
        return before, point, after, jnp.where(lower, value, least)

    first = marks[:, :1]
    bracket: tuple[Array, ...] = first, first, marks[:, -1:], jnp.full_like(first, jnp.inf)
    return fori_loop(count + golden_steps, step, bracket)[1]
