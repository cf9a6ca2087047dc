"""Splits whose size is chosen, not optimised: by the user, by Kaplan's rule or by a fixed ratio."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxchin.core.dispatch import kernel
from jaxchin.core.domains import COUNT, POSITIVE
from jaxchin.core.inputs import screen
from jaxchin.core.numerics import Numbers, log, positive
from jaxchin.costs.flops import Covers, costed
from jaxchin.costs.model import TRAINING, CostModel
from jaxchin.costs.sized import Cost
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.laws.power import REFIT
from jaxchin.published.models import MODELS
from jaxchin.solve.problem import QUESTION, Problem
from jaxchin.solve.split import Split, Status, final_status

# N grows as C^0.73 in Kaplan et al. 2020. Passing the rule through GPT-3 is our choice.
KAPLAN_EXPONENT = 0.73
KAPLAN_ANCHOR = MODELS["GPT-3"]
# The domains of a question, and of what may be chosen beside it.
PLAN = QUESTION | {"params": COUNT, "tokens": COUNT, "tokens_per_param": POSITIVE}


def split_at_size(
    params: Numbers,
    budget: Numbers,
    law: AnyLaw = REFIT,
    *,
    inference_tokens: Numbers = None,
    max_tokens: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Split:
    """The budget spent on a model of a chosen size. Over many sizes, its loss is the bowl.

    >>> [round(float(loss), 3) for loss in split_at_size([1e9, 72e9, 2e12], 5.76e23).loss]
    [2.19, 1.974, 2.101]
    """
    return _follow(
        _at_size,
        params=params,
        budget=budget,
        law=as_law(law, for_optimum=False),
        inference_tokens=inference_tokens,
        max_tokens=max_tokens,
        **costed(cost, budget_covers),
    )


def kaplan_split(
    budget: Numbers,
    law: AnyLaw = REFIT,
    *,
    inference_tokens: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Split:
    """The split by Kaplan's rule, N = 175B (C / 3.15e23)^0.73, with its loss under `law`.

    The rule knows nothing of serving, which is paid for out of the training tokens.

    >>> print(f"{kaplan_split(5.76e23).params:.3g}")
    2.72e+11
    """
    return _follow(
        _kaplan,
        budget=budget,
        law=as_law(law),
        inference_tokens=inference_tokens,
        **costed(cost, budget_covers),
    )


def ratio_split(
    budget: Numbers,
    law: AnyLaw = REFIT,
    *,
    tokens_per_param: Numbers = 20,
    inference_tokens: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Split:
    """The split that spends the budget at a fixed number of tokens a parameter.

    >>> print(f"{ratio_split(5.88e23).params:.3g}")
    7e+10
    """
    return _follow(
        _fixed_ratio,
        budget=budget,
        law=as_law(law),
        tokens_per_param=tokens_per_param,
        inference_tokens=inference_tokens,
        **costed(cost, budget_covers),
    )


def predict(
    params: Numbers,
    tokens: Numbers,
    law: AnyLaw = REFIT,
    *,
    inference_tokens: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Split:
    """A given model as a `Split`: what it costs, and the loss that it reaches.

    >>> model = predict(70e9, 1.4e12)
    >>> print(f"{model.training_flops:.3g} FLOPs, loss {model.loss:.4f}")
    5.88e+23 FLOPs, loss 1.9739
    """
    return _follow(
        _as_given,
        params=params,
        tokens=tokens,
        law=as_law(law, for_optimum=False),
        inference_tokens=inference_tokens,
        **costed(cost, budget_covers),
    )


def _as_given(problem: Problem, params: Array, tokens: Array) -> tuple[Array, Array]:
    return params, tokens


def _at_size(problem: Problem, params: Array) -> tuple[Array, Array]:
    return params, problem.allowed_tokens(params)


def _kaplan(problem: Problem) -> tuple[Array, Array]:
    params, tokens = KAPLAN_ANCHOR
    log_scale = log(problem.budget) - math.log(TRAINING * params * tokens)
    return _at_size(problem, params * jnp.exp(KAPLAN_EXPONENT * log_scale))


def _fixed_ratio(problem: Problem, tokens_per_param: Array) -> tuple[Array, Array]:
    served = problem.paid
    log_params = problem.cost.log_params_at_ratio(problem.budget, tokens_per_param, served)
    return jnp.exp(log_params), jnp.exp(log_params + log(tokens_per_param))


def posed(arguments: dict[str, Any]) -> tuple[Problem, dict[str, Array], Array]:
    """Prepared arguments as a screened problem, the choices beside it, and where all are valid."""
    given, valid = screen(PLAN, arguments)
    question = {name: given.pop(name) for name in Problem._fields if name in given}
    return Problem(**question), given, valid


@functools.partial(kernel, domains=PLAN)
def _follow(rule: Callable[..., tuple[Array, Array]], **arguments: Any) -> Split:
    problem, choices, valid = posed(arguments)
    params, tokens = rule(problem, **choices)
    usable = valid & positive(params) & positive(tokens)
    loss = problem.law.loss_at(*(log(jnp.where(usable, count, 1)) for count in (params, tokens)))
    return chosen_split(
        (params, tokens, loss),
        arguments,
        problem.cost,
        valid,
        reachable=tokens > 0,
        in_range=usable & jnp.isfinite(loss),
    )


def chosen_split(
    values: tuple[Array, Array, Array],
    question: dict[str, Any],
    cost: CostModel,
    valid: Array,
    reachable: Array,
    in_range: Array,
) -> Split:
    """A `Split` of (params, tokens, loss), with NaN and a status where there is no answer."""
    status = jnp.where(reachable, Status.CHOSEN.code, Status.UNREACHABLE.code)
    status = final_status(status, valid, in_range)
    params, tokens, loss = (jnp.where(status == Status.CHOSEN.code, v, jnp.nan) for v in values)
    return Split.of((params, tokens, loss), status, question, cost)
