"""The split of a budget with the lowest loss."""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxchin.core.dispatch import kernel
from jaxchin.core.domains import COUNT
from jaxchin.core.numerics import Numbers
from jaxchin.core.roots import rising_root
from jaxchin.costs.flops import Covers, costed
from jaxchin.costs.model import DENSE
from jaxchin.costs.sized import Cost
from jaxchin.laws.base import LOG_PLENTY
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.laws.power import REFIT
from jaxchin.solve import exact, gradient, joint, secant, sweep, ties
from jaxchin.solve.answer import Point, answer, count_or_nan
from jaxchin.solve.basin import Basin, locate
from jaxchin.solve.grid import best_on_grid
from jaxchin.solve.problem import QUESTION, USUAL_TOKENS_PER_PARAM, Problem
from jaxchin.solve.split import Split, Status, marked

Method: TypeAlias = Literal["exact", "sweep", "gradient"]
Search: TypeAlias = Callable[[Problem, Basin], tuple[Array, Array]]

SEARCHES: dict[str, Search] = {
    "exact": exact.search,
    "sweep": sweep.search,
    "gradient": gradient.search,
}


def optimal_split(
    budget: Numbers,
    law: AnyLaw = REFIT,
    *,
    inference_tokens: Numbers = None,
    max_params: Numbers = None,
    max_tokens: Numbers = None,
    method: Method | None = None,
    sizes: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Split:
    """The parameters N and tokens D with the lowest loss, subject to 6ND + 2NT <= `budget`.

    Everything but `method` and `sizes` broadcasts, the law's coefficients included, and can be
    differentiated.

    Args:
        budget: FLOPs, by default for training and serving together.
        law: A `Law`, an `Estimate`, or any pytree that is called as `law(params, tokens)`.
        inference_tokens: T, the tokens served over the model's life. None by default.
        max_params: The largest model allowed.
        max_tokens: The most training tokens allowed.
        method: "exact", "sweep" or "gradient". Left out, it is exact for a `Law`. Any other
            law gets a coarse scan, then secant steps on its slope.
        cost: FLOPs a token as functions of N, in place of 6N and 2N.
        budget_covers: "training" spends it all on training. The load then still shrinks the model,
            to the split that no other matches in loss at a lower cost over its life.
        sizes: A one-dimensional grid of sizes for the sweep to choose from.

    >>> split = optimal_split(5.76e23, inference_tokens=1e13)
    >>> print(f"{split.params:.3g} parameters, loss {split.loss:.4f}")
    1.58e+10 parameters, loss 2.0128
    """
    law = as_law(law)
    limits = {
        "inference_tokens": inference_tokens,
        "max_params": max_params,
        "max_tokens": max_tokens,
        **costed(cost, budget_covers),
    }
    if sizes is None:
        return _optimal_split(search_for(Problem(law), method), budget=budget, law=law, **limits)
    if method not in (None, "sweep"):
        raise ValueError(f'sizes is a grid for method="sweep", but method is {method!r}')
    if budget_covers == "training" and inference_tokens is not None:
        raise ValueError(
            'sizes picks the lowest loss, which ignores the load if budget_covers="training"'
        )
    return _split_on_grid(sizes=sizes, budget=budget, law=law, **limits)


def search_for(problem: Problem, method: str | None = None) -> Search:
    """The search that `method` names, or the one that suits the problem."""
    if method is None:
        return exact.search if problem.law.closed_form else secant.search
    if not isinstance(method, str) or method not in SEARCHES:
        raise ValueError(f'method must be "exact", "sweep" or "gradient", got {method!r}')
    if method == "exact" and not problem.law.closed_form:
        raise ValueError(
            'method "exact" solves only the power law: use "sweep" or "gradient", '
            "or leave the method out"
        )
    return SEARCHES[method]


@functools.partial(jax.jit, static_argnums=1)
def solve(problem: Problem, search: Search) -> Split:
    """`optimal_split` for a prepared problem."""
    return answer(problem, functools.partial(best_point, search=search))


@functools.partial(kernel, domains=QUESTION)
def _optimal_split(search: Search, **question: Any) -> Split:
    return solve(Problem(**question), search)


@functools.partial(kernel, domains=QUESTION | {"sizes": COUNT}, broadcasts=False)
def _split_on_grid(sizes: Array, **question: Any) -> Split:
    if sizes.ndim != 1 or sizes.size == 0:
        raise ValueError(f"sizes must be one-dimensional and not empty, got shape {sizes.shape}")
    search = functools.partial(best_on_grid, sizes=jax.lax.stop_gradient(sizes))
    return answer(Problem(**question), search)


def best_point(problem: Problem, valid: Array, search: Search) -> Point:
    """The optimum within the caps."""
    if search is exact.search and not problem.closed_form:
        return _power_law_at_any_cost(problem, valid)
    if problem.serves_for_free and search is not exact.search:
        return _for_training_alone(problem, valid, search)
    basin = locate(problem, valid, trust_glance=search is secant.search)
    log_tokens, found = search(problem, basin)
    status = jnp.where(found, Status.OPTIMAL.code, Status.NOT_CONVERGED.code)
    if not problem.law.convex:
        beaten = basin.beats(problem.loss(log_tokens))
        # A plateau has no slope for a search to find, so it is an answer in its own right.
        log_tokens, flat = ties.smallest_if_flat(problem, basin.limits, log_tokens, valid)
        status = marked(jnp.where(flat, Status.FLAT.code, status), beaten, Status.NOT_CONVERGED)

    point = _within_caps(problem, valid, jnp.exp(log_tokens), status)
    law = problem.law.closed_form
    if law and search is exact.search and problem.max_params is problem.max_tokens is None:
        return point._replace(loss=exact.loss_at_optimum(problem, law, log_tokens, point.tokens))
    return point


def _power_law_at_any_cost(problem: Problem, valid: Array) -> Point:
    """Newton's method, from the exact optimum under 6ND + 2NT at a usual size's price."""
    ratio = jnp.full_like(problem.budget, USUAL_TOKENS_PER_PARAM)
    usual = DENSE.log_params_at_ratio(problem.budget, ratio, problem.paid)
    budget = problem.budget * (DENSE.per_token(usual)[0] / problem.cost.per_token(usual)[0])
    dense = problem._replace(budget=budget, cost=DENSE.covering(problem.cost.covers_serving))
    start = exact.search(dense, Basin(valid.shape, dense.limits()))[0]
    size, data, found = joint.on_budget(problem, valid, (dense.log_params(start), start))
    status = jnp.where(found, Status.OPTIMAL.code, Status.NOT_CONVERGED.code)
    if problem.max_params is problem.max_tokens is None:
        return Point(count_or_nan(jnp.exp(size), valid), count_or_nan(jnp.exp(data), valid), status)
    return _within_caps(problem, valid, jnp.exp(data), status)


def _for_training_alone(problem: Problem, valid: Array, search: Search) -> Point:
    """The optimum of the lifetime budget that spends exactly this one on training.

    Along a budget for training the answer is not the lowest loss, so a search cannot look for it.
    """

    def optimum(log_lifetime: Array) -> Point:
        return best_point(problem.on_budget(jnp.exp(log_lifetime)), valid, search)

    def overspend(log_lifetime: Array) -> Array:
        return problem.overspend(*map(jnp.log, optimum(log_lifetime)[:2]))

    least = jnp.broadcast_to(jnp.log(problem.budget), valid.shape)
    usual = problem.usual_log_tokens()
    start = jnp.broadcast_to(problem.log_flops(problem.log_params(usual), usual), valid.shape)
    root = rising_root(overspend, start, (least, LOG_PLENTY), reach=2.0, active=valid)
    point = optimum(root.x)
    # With nothing to serve, rounding may pin the root to the budget itself.
    missed = ~(root.found | (root.x == least))
    status = marked(point.status, missed, Status.NOT_CONVERGED)
    tokens = point.tokens
    if problem.max_params is not None:  # Rounding must not take it off the cap.
        tokens = jnp.where(point.params == problem.max_params, 0, tokens)
    return _within_caps(problem, valid, tokens, status)


def _within_caps(problem: Problem, valid: Array, tokens: Array, status: Array) -> Point:
    """The split at these tokens, or at the cap that a search ran past."""
    max_params, max_tokens = problem.max_params, problem.max_tokens
    if max_params is not None:
        fewest = problem.tokens(max_params)
        tokens = jnp.maximum(tokens, fewest)
    if max_tokens is not None:
        tokens = jnp.minimum(tokens, max_tokens)
    tokens = count_or_nan(tokens, valid)

    params = problem.params(tokens)
    if max_tokens is not None:
        status = marked(status, tokens == max_tokens, Status.TOKEN_CAP)
    if max_params is not None:
        params = jnp.where(tokens <= fewest, max_params, jnp.minimum(params, max_params))
        status = marked(status, tokens == fewest, Status.SIZE_CAP)
        # No split spends the budget, so there was nothing to search.
        status = jnp.where(tokens < fewest, Status.BOTH_CAPS.code, status)
    return Point(count_or_nan(params, valid), tokens, status)
