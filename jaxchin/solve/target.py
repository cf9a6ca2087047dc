"""The cheapest split that reaches a target loss."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchin.core.loops import fori_loop
from jaxchin.core.numerics import finite_log, rounding
from jaxchin.core.roots import halvings
from jaxchin.laws.base import LOG_PLENTY, USUAL_LOGS
from jaxchin.solve import exact, joint, secant
from jaxchin.solve.answer import Point, answer, count_or_nan
from jaxchin.solve.basin import SLACK, locate
from jaxchin.solve.optimal import best_point, search_for, solve
from jaxchin.solve.problem import Problem
from jaxchin.solve.split import Split, Status, marked


@jax.jit
def solve_for_loss(problem: Problem, near: tuple[Array, Array] | None = None) -> Split:
    """`split_for_loss` for a prepared problem. `near` is an (ln N, ln D) to search from."""
    start = lax.stop_gradient(near or USUAL_LOGS)
    return answer(problem, lambda problem, valid: _cheapest(problem, valid, start))


def solve_any(problem: Problem) -> Split:
    """The answer to a prepared problem, whether it has a budget or a target loss."""
    if problem.budget is None:
        return solve_for_loss(problem)
    return solve(problem, search_for(problem))


def floor_within(problem: Problem, dtype: Any) -> Array:
    """The loss that no budget gets below, within the caps."""
    unlimited = jnp.array(jnp.inf, dtype)
    return problem.law.floor(
        *(
            unlimited if cap is None else jnp.where(cap < jnp.inf, finite_log(cap), unlimited)
            for cap in (problem.max_params, problem.max_tokens)
        )
    )


def _cheapest(problem: Problem, valid: Array, near: Any) -> Point:
    floor = jnp.broadcast_to(floor_within(problem, problem.dtype), valid.shape)
    reachable = ~(problem.target_loss <= floor)
    wanted = valid & reachable
    law = problem.law.closed_form
    if law:
        params, tokens, found = exact.cheapest(problem, law)
        near = jnp.log(params), jnp.log(tokens)
    if not problem.closed_form:
        size, data, found = joint.for_loss(problem, wanted, near)
        params, tokens, found = jnp.exp(size), jnp.exp(data), found & (size > 0) & (data > 0)
    point = _capped(problem, wanted, params, tokens, found)
    if not problem.law.convex:
        point = _unless_beaten(problem, wanted, point)
    return point._replace(status=jnp.where(reachable, point.status, Status.UNREACHABLE.code))


def _capped(problem: Problem, wanted: Array, params: Array, tokens: Array, found: Array) -> Point:
    """The cheapest split within the caps, from the cheapest without them."""
    law, target = problem.law, problem.target_loss
    max_params, max_tokens = problem.max_params, problem.max_tokens
    status = jnp.where(found, Status.OPTIMAL.code, Status.NOT_CONVERGED.code)
    if max_params is not None:
        over = params > max_params
        fewest = jnp.exp(law.log_tokens_for(target, finite_log(max_params))[0])
        params, tokens = jnp.where(over, max_params, params), jnp.where(over, fewest, tokens)
        status = marked(status, over, Status.SIZE_CAP)
    if max_tokens is not None:
        over = tokens > max_tokens
        smallest = jnp.exp(law.log_params_for(target, finite_log(max_tokens))[0])
        if max_params is not None:  # Only rounding can put it over, if the target is in reach.
            smallest = jnp.minimum(smallest, max_params)
        params, tokens = jnp.where(over, smallest, params), jnp.where(over, max_tokens, tokens)
        status = marked(status, over, Status.TOKEN_CAP)
    loss = jnp.broadcast_to(target, wanted.shape)
    return Point(count_or_nan(params, wanted), count_or_nan(tokens, wanted), status, loss)


def _unless_beaten(problem: Problem, wanted: Array, point: Point) -> Point:
    """The point or, where it failed or its budget has a deeper dip, a slower search's."""
    found = (point.status < Status.INVALID.code) & (point.params > 0) & (point.tokens > 0)
    spent = problem.on_budget(jnp.where(found, problem.flops(point.params, point.tokens), 1e21))
    beaten = locate(spent, wanted & found, trust_glance=True).beats(problem.target_loss)
    again = wanted & (~found | beaten)
    slower = _least_budget(problem, again, point)
    return jax.tree.map(lambda *pair: jnp.where(again, *pair), slower, point)


def _least_budget(problem: Problem, wanted: Array, like: Point) -> Point:
    """The optimum of the least budget that reaches the target, by bisection."""
    target = problem.target_loss

    def halve(_: int, state: tuple[Array, Array, Point]) -> tuple[Array, Array, Point]:
        short, enough, best = state
        middle = (short + enough) / 2
        point = best_point(problem.on_budget(jnp.exp(middle)), wanted, secant.search)
        loss = problem.law.loss_at(jnp.log(point.params), jnp.log(point.tokens))
        after = (short, middle, point._replace(loss=loss)), (middle, enough, best)
        return jax.tree.map(lambda *pair: jnp.where(loss <= target, *pair), *after)

    none, nan = jnp.zeros_like(like.params), jnp.full_like(like.params, jnp.nan)
    unreachable = Point(nan, nan, jnp.full_like(like.status, Status.UNREACHABLE.code), nan)
    state = problem.log_flops(none, none), none + LOG_PLENTY, unreachable
    best = fori_loop(halvings(problem.dtype, wanted.any()), halve, state)[2]
    # Both caps can only just bind here, which leaves no budget unspent.
    status = marked(best.status, best.status == Status.BOTH_CAPS.code, Status.SIZE_CAP)
    jumped = target - best.loss > SLACK**2 * rounding(target)
    return best._replace(status=marked(status, jumped, Status.NOT_CONVERGED), loss=like.loss)
