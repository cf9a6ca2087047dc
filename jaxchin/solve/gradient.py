"""The gradient solver: `jax.grad` and optax, from the rule of thumb of 20 tokens a parameter."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxchin.core.loops import fori_loop
from jaxchin.solve.basin import Basin
from jaxchin.solve.problem import Problem

# Steps in ln D. A decay above one half lets the later steps undo any one that overshoots.
FIRST_STEP = 24.0
# From a scan's best point, a longer one could leave its dip.
FIRST_STEP_IN_DIP = 1.5
DECAY = 0.56
LAST_STEP = {"float32": 1e-5, "float64": 1e-10}
# The gradient must change sign within this many last steps of the answer.
CHECK_STEPS = 50


def search(problem: Problem, basin: Basin) -> tuple[Array, Array]:
    """ln D where the gradient changes sign, and whether it does.

    The curvature varies by orders of magnitude between problems, so only the sign is used.
    """
    import optax

    gradient = jax.grad(lambda log_tokens: problem.height(log_tokens).sum())
    least, most = basin.limits[:2]
    first_step = FIRST_STEP if basin.start is None else FIRST_STEP_IN_DIP
    last_step = LAST_STEP[problem.dtype.name]
    optimiser = optax.sign_sgd(lambda count: first_step * DECAY ** count.astype(problem.dtype))

    def descend(_: int, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        log_tokens, state = carry
        downhill = gradient(log_tokens)
        # Where a law overflows, head back to the start.
        downhill = jnp.where(jnp.isnan(downhill), log_tokens - start, downhill)
        update, state = optimiser.update(downhill, state)
        return jnp.clip(optax.apply_updates(log_tokens, update), least, most), state

    start = basin.start_or(problem.usual_log_tokens())
    steps = math.ceil(math.log(last_step / first_step, DECAY)) + 1
    best, _ = fori_loop(steps, descend, (start, optimiser.init(start)))
    margin = CHECK_STEPS * last_step
    # Where training's share of the budget underflows, that alone flips the gradient's sign.
    log_share = problem.log_exchange(problem.log_params(best), best)
    visible = log_share > -0.9 * math.log(jnp.finfo(problem.dtype).max)
    sides = gradient(best - margin) < 0, gradient(best + margin) > 0
    return best, visible & basin.limits.bound(best, *sides)
