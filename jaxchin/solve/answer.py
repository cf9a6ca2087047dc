"""From a point that a search found to a `Split`, with its loss and its derivatives.

`grad` through a search is silently zero, or wrong. Every answer is instead the root of two
equations in (ln N, ln D), and takes its derivatives from them by the implicit function theorem.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchin.core.numerics import finite_log, nan_unless, positive, with_derivative_of
from jaxchin.core.resources import in_cache, require_memory
from jaxchin.core.roots import HARMLESS
from jaxchin.solve.problem import Problem
from jaxchin.solve.split import Split, Status, final_status

Pair: TypeAlias = tuple[Array, Array]
Values: TypeAlias = tuple[Array, Array, Array]


class Point(NamedTuple):
    """What a search found. `params` and `tokens` have passed through `count_or_nan`."""

    params: Array
    tokens: Array
    status: Array
    loss: Array | None = None  # Given where there is a shorter way to it than the law.


def count_or_nan(count: Array, exists: Array) -> Array:
    return nan_unless(exists & positive(count), count)


def answer(problem: Problem, search: Callable[[Problem, Array], Point]) -> Split:
    """Screen a problem, run `search` on it and its valid elements, and add the derivatives."""
    question = problem.given
    problem, valid = problem.screened()
    # Arguments that the user has sharded leave each device a part.
    shards = max(1, *(jax.typeof(leaf).sharding.mesh.size for leaf in jax.tree.leaves(problem)))
    require_memory(4 * valid.size * problem.dtype.itemsize // shards, f"{valid.size:,} solves")
    fixed = lax.stop_gradient(problem)
    params, tokens, status, loss = lax.stop_gradient(search(fixed, valid))
    if loss is None:
        loss = lax.stop_gradient(fixed.law.loss_at(jnp.log(params), jnp.log(tokens)))
    loss = nan_unless(jnp.isfinite(loss) & (params > 0) & (tokens > 0), loss)
    status = final_status(status, valid, ~jnp.isnan(loss))

    values = params, tokens, loss
    if not (problem.law.closes_over or problem.cost.closes_over):
        values = _differentiable(values, status, problem)
    else:  # It may close over traced values, which a custom rule cannot see.
        values = jax.tree.map(with_derivative_of, values, _smooth(values, status, problem))
    return Split.of(values, status, question, problem.cost)


@jax.custom_jvp
def _differentiable(values: Values, status: Array, problem: Problem) -> Values:
    """`values` with the derivatives of `_smooth`, which is traced only if one is taken."""
    return values


@_differentiable.defjvp
def _differentiable_jvp(primals: Any, tangents: Any) -> tuple[Values, Values]:
    values, status, problem = primals
    smooth = functools.partial(in_cache, _smooth, lax.stop_gradient(values), status)
    return _differentiable(*primals), jax.jvp(smooth, (problem,), (tangents[2],))[1]


def _smooth(values: Values, status: Array, problem: Problem) -> Values:
    """N, D and the loss as functions of the problem, about the answer that was found."""
    found = ~jnp.isnan(values[2])
    log_params, log_tokens = lax.custom_root(
        lambda logs: _equations(problem, status, found, *logs),
        tuple(jnp.where(found, jnp.log(count), HARMLESS) for count in values[:2]),
        solve=lambda _, logs: logs,
        tangent_solve=_solve_linear,
    )
    loss = problem.law.loss_at(log_params, log_tokens)
    params, tokens = jnp.exp(log_params), jnp.exp(log_tokens)
    return jnp.where(found, params, 0), jnp.where(found, tokens, 0), jnp.where(found, loss, 0)


def _equations(
    problem: Problem, status: Array, found: Array, log_params: Array, log_tokens: Array
) -> Pair:
    """Two values that stay constant at the answer: the constraint, and what picks the point."""
    law = problem.law
    if problem.budget is not None:
        constraint = problem.overspend(log_params, log_tokens)
    else:
        constraint = law.height(log_params, log_tokens) - law.height_of(problem.target_loss)

    # At the optimum, a FLOP lowers the loss as much through N as through D.
    choice = law.imbalance(log_params, log_tokens, problem.log_exchange(log_params, log_tokens))
    if not law.convex:
        choice = jnp.where(status == Status.FLAT.code, log_params, choice)

    both = status == Status.BOTH_CAPS.code
    if problem.max_params is not None:
        at_cap = log_params - finite_log(problem.max_params)
        choice = jnp.where(status == Status.SIZE_CAP.code, at_cap, choice)
        constraint = jnp.where(both, at_cap, constraint)
    if problem.max_tokens is not None:
        at_cap = log_tokens - finite_log(problem.max_tokens)
        choice = jnp.where(both | (status == Status.TOKEN_CAP.code), at_cap, choice)
    if problem.closed_form:  # Its equations can be solved anywhere, so they need no stand-in.
        return constraint, choice
    return jnp.where(found, constraint, log_params), jnp.where(found, choice, log_tokens)


def _solve_linear(matrix: Callable[[Pair], Pair], right: Pair) -> Pair:
    """Cramer's rule, for a two-by-two system in each element."""
    one, zero = jnp.ones_like(right[0]), jnp.zeros_like(right[0])
    (a, c), (b, d) = matrix((one, zero)), matrix((zero, one))
    determinant = a * d - b * c
    return (d * right[0] - b * right[1]) / determinant, (a * right[1] - c * right[0]) / determinant
