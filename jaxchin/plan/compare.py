"""What a plan gives up against the optimum."""

import functools
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxchin.core.dispatch import kernel
from jaxchin.core.numerics import Numbers, log, with_derivative_of
from jaxchin.core.pytrees import pytree
from jaxchin.core.tabular import Parts, Tabular
from jaxchin.costs.flops import Covers, costed, extra_cost
from jaxchin.costs.sized import Cost
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.laws.power import REFIT
from jaxchin.plan.chosen import PLAN, posed
from jaxchin.solve.answer import Pair
from jaxchin.solve.problem import Problem
from jaxchin.solve.split import Split, Status
from jaxchin.solve.target import solve_any, solve_for_loss


@pytree
@dataclass(frozen=True)
class Comparison(Tabular):
    """The loss and the compute that a plan gives up against the optimum.

    Attributes:
        loss_given_up: The plan's loss, less that of the best split of the same budget.
        compute_wasted: The share of that budget that the cheapest way to the plan's loss saves.
    """

    loss_given_up: Array
    compute_wasted: Array

    spare_axis = "plan"

    def parts(self) -> Parts:
        return Parts({}, vars(self))


def compare(
    params: Numbers,
    tokens: Numbers,
    law: AnyLaw = REFIT,
    *,
    inference_tokens: Numbers = None,
    max_params: Numbers = None,
    max_tokens: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Comparison:
    """How a plan falls short of the optimum for the FLOPs that it costs, within any caps.

    >>> gopher = compare(280e9, 300e9)
    >>> print(f"{gopher.loss_given_up:.4f} nats, {gopher.compute_wasted:.1%} wasted")
    0.0214 nats, 50.3% wasted
    """
    return _compare(
        params=params,
        tokens=tokens,
        law=as_law(law),
        inference_tokens=inference_tokens,
        max_params=max_params,
        max_tokens=max_tokens,
        **costed(cost, budget_covers),
    )


@functools.partial(kernel, domains=PLAN)
def _compare(**arguments: Any) -> Comparison:
    problem, plan, valid = posed(arguments)
    for name, cap in (("params", problem.max_params), ("tokens", problem.max_tokens)):
        if cap is not None:  # A plan that breaks a cap has no answer.
            valid &= plan[name] <= cap
    return shortfall(
        problem.on_budget(problem.flops(**plan)), plan["params"], plan["tokens"], valid
    )


def shortfall(
    problem: Problem, params: Array, tokens: Array, valid: Array, best: Split | None = None
) -> Comparison:
    """The comparison of a plan with the optimum of a screened problem that has a budget.

    `best` is that optimum under the law without its floor, if it is at hand.
    """
    problem = problem._replace(law=problem.law.without_floor())
    loss = problem.law.loss_at(log(params), log(tokens))
    best = best or solve_any(problem)
    counts = [jnp.where(best.ok, count, 1) for count in (best.params, best.tokens)]
    near = log(counts[0]), log(counts[1])
    wasted, solved = waste_of(problem, (params, tokens), near, (counts[0], counts[1]))
    values = loss - best.loss, wasted
    known = valid & best.ok & solved
    return Comparison(*(jnp.where(known, jnp.where(v > 0, v, 0), jnp.nan) for v in values))


def waste_of(problem: Problem, plan: Pair, near: Pair, spent: Pair) -> tuple[Array, Array]:
    """The share of some FLOPs that the cheapest way to a plan's loss saves, and if it was found.

    `plan` and `spent` are an (N, D), and `near` is an (ln N, ln D) to search from.
    """
    target = problem._replace(budget=None, target_loss=problem.law.loss_at(*map(log, plan)))
    cheapest = solve_for_loss(target, near)
    # A plan at both caps is the only way to its loss, which rounding can put out of reach.
    found = cheapest.params, cheapest.tokens
    least = [jnp.where(cheapest.ok, *pair) for pair in zip(found, plan, strict=True)]
    logs = (problem.log_flops(*map(log, counts)) for counts in (least, spent))
    # The quotient is quicker, and the logarithms' derivatives cannot overflow.
    wasted = with_derivative_of(
        1 - problem.flops(*least) / problem.flops(*spent), -extra_cost(*logs)
    )
    return wasted, cheapest.status != Status.NOT_CONVERGED.code
