"""The sweep: a coarse-to-fine argmin that uses loss values alone."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.loops import fori_loop
from jaxchin.solve import ties
from jaxchin.solve.basin import SCAN_POINTS, Basin
from jaxchin.solve.problem import Problem

# The first and last step in ln D, as powers of two. The steps add up to the dtype's whole range.
STEP_POWERS = {"float32": (5, -14), "float64": (8, -28)}
# The loss must rise this far to each side of the answer, in ln D.
CHECK_STEP = {"float32": 2e-3, "float64": 1e-6}


def search(problem: Problem, basin: Basin) -> tuple[Array, Array]:
    """ln D at the lowest loss, and whether that is a minimum.

    Each stage takes the best of the centre and a step to each side, then halves the step. Three
    points a stage need the fewest evaluations per digit.
    """
    limits = basin.limits
    least, most = limits[:2]
    best = basin.start_or(jnp.log(problem.budget) / 2)
    if basin.start is not None:  # Stay in the dip that the scan chose.
        spacing = (most - least) / (SCAN_POINTS - 1)
        least, most = jnp.maximum(least, best - spacing), jnp.minimum(most, best + spacing)

    def lower(best: Array, step: Array) -> Array:
        moved = best + step
        return (problem.rise(best, step) < 0) & (moved >= least) & (moved <= most)

    def stage(index: Array, best: Array) -> Array:
        step = steps[index]
        moved = jnp.where(lower(best, -step), best - step, best)
        return jnp.where(lower(best, step), best + step, moved)

    first, last = STEP_POWERS[problem.dtype.name]
    steps = jnp.asarray(2.0 ** np.arange(first, last - 1, -1), problem.dtype)
    best = fori_loop(len(steps), stage, best)

    check = jnp.array(CHECK_STEP[problem.dtype.name], problem.dtype)
    below, above = best > limits.least + check, best < limits.most - check
    if not problem.law.gives_change:
        return ties.centre(problem, limits, best), limits.bound(best, below, above)
    below &= problem.rise(best, -check) > 0
    above &= problem.rise(best, check) > 0
    return best, limits.bound(best, below, above)
