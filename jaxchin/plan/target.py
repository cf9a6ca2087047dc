"""The cheapest way to a target loss."""

import functools
import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxchin.core.dispatch import elementwise, kernel
from jaxchin.core.domains import Cap
from jaxchin.core.inputs import float_type
from jaxchin.core.numerics import Numbers, log
from jaxchin.costs.flops import Covers, costed
from jaxchin.costs.sized import Cost
from jaxchin.laws.base import LossLaw
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.laws.power import REFIT
from jaxchin.plan.chosen import PLAN, chosen_split, posed
from jaxchin.solve.problem import QUESTION, Problem
from jaxchin.solve.split import Split
from jaxchin.solve.target import floor_within, solve_for_loss


def split_for_loss(
    target_loss: Numbers,
    law: AnyLaw = REFIT,
    *,
    inference_tokens: Numbers = None,
    max_params: Numbers = None,
    max_tokens: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Split:
    """The split that reaches `target_loss` with the fewest FLOPs, 6ND + 2NT.

    A target at or below `loss_floor` gives NaN and the status `UNREACHABLE`. For the quality of
    a given model, pass its `loss`.

    >>> import jaxchin as jc
    >>> print(f"{split_for_loss(jc.loss(280e9, 300e9)).total_flops:.3g}")
    2.5e+23
    """
    return _split_for_loss(
        target_loss=target_loss,
        law=as_law(law),
        inference_tokens=inference_tokens,
        max_params=max_params,
        max_tokens=max_tokens,
        **costed(cost, budget_covers),
    )


@functools.partial(kernel, domains=QUESTION)
def _split_for_loss(**question: Any) -> Split:
    return solve_for_loss(Problem(**question))


@elementwise
def _floor(law: LossLaw, max_params: Cap, max_tokens: Cap) -> Array:
    problem = Problem(law, max_params=max_params, max_tokens=max_tokens)
    return floor_within(problem, float_type(problem))


def loss_floor(
    law: AnyLaw = REFIT, *, max_params: Numbers = None, max_tokens: Numbers = None
) -> Array:
    """The loss that no budget gets below: E, or more with the size or the tokens pinned.

    >>> print(f"{loss_floor(max_tokens=300e9):.4f}")
    1.9493
    """
    return _floor(law=as_law(law, for_optimum=False), max_params=max_params, max_tokens=max_tokens)


def tokens_for_loss(
    params: Numbers,
    target_loss: Numbers,
    law: AnyLaw = REFIT,
    *,
    inference_tokens: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Split:
    """The tokens with which a model of a chosen size reaches `target_loss`.

    Its `overhead` compares it with `split_for_loss`. A size too small to get there
    gives NaN and the status `UNREACHABLE`.

    >>> print(f"{tokens_for_loss(30e9, 2.0).tokens:.3g}")
    1.5e+12
    """
    return _tokens_for_loss(
        params=params,
        target_loss=target_loss,
        law=as_law(law, for_optimum=False),
        inference_tokens=inference_tokens,
        **costed(cost, budget_covers),
    )


@functools.partial(kernel, domains=PLAN)
def _tokens_for_loss(**arguments: Any) -> Split:
    problem, plan, valid = posed(arguments)
    log_tokens, reachable = problem.law.log_tokens_for(problem.target_loss, log(plan["params"]))
    fits = log_tokens < math.log(jnp.finfo(log_tokens.dtype).max)
    tokens = jnp.exp(jnp.where(fits, log_tokens, 0))
    values = plan["params"], tokens, problem.target_loss
    return chosen_split(values, arguments, problem.cost, valid, reachable, fits)
