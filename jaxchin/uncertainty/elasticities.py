"""How the optimum responds to each of its inputs."""

import dataclasses
import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.dispatch import kernel
from jaxchin.core.numerics import Numbers, log
from jaxchin.core.pytrees import STATIC, pytree
from jaxchin.core.tabular import Parts, Tabular
from jaxchin.costs.flops import Covers, costed
from jaxchin.costs.sized import Cost
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.laws.power import REFIT
from jaxchin.solve.problem import QUESTION, Problem
from jaxchin.solve.target import solve_any
from jaxchin.uncertainty.study import named_grid, on_grid


@pytree
@dataclass(frozen=True)
class Elasticities(Tabular):
    """d ln(output) / d ln(input), by the input's name, with every other input held."""

    grid: dict[str, Array]
    params: dict[str, Array]
    tokens: dict[str, Array]
    loss: dict[str, Array]
    inputs: tuple[str, ...] = dataclasses.field(metadata=STATIC)

    def parts(self) -> Parts:
        values = {
            output: np.stack([getattr(self, output)[name] for name in self.inputs])
            for output in ("params", "tokens", "loss")
        }
        return on_grid(self.grid, values, input=np.array(self.inputs, object))


def elasticities(
    budget: Numbers = None,
    law: AnyLaw = REFIT,
    *,
    inference_tokens: Numbers = 0,
    target_loss: Numbers = None,
    max_params: Numbers = None,
    max_tokens: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Elasticities:
    """The percent change in N, D and the loss at the optimum, for 1% more of each input.

    The inputs are each coefficient, the budget or target loss, T, and any caps.

    >>> print(f"{elasticities(5.76e23).params['budget']:.3f}")
    0.513
    """
    served = 0 if inference_tokens is None else inference_tokens
    grid = named_grid(budget, target_loss, served, max_params, max_tokens)
    return _elasticities(law=as_law(law), **grid, **costed(cost, budget_covers))


@functools.partial(kernel, domains=QUESTION)
def _elasticities(**arguments: Numbers) -> Elasticities:
    problem = Problem(**arguments)
    coefficients, given = problem.law.coefficients, problem.given
    inputs = (*coefficients, *given)

    def outputs(scales: Array) -> Array:
        scale = iter(scales).__next__
        law, question = (
            {k: v * scale() for k, v in part.items()} for part in (coefficients, given)
        )
        split = solve_any(problem._replace(law=problem.law.with_coefficients(law), **question))
        return jnp.stack([log(split.params), log(split.tokens), log(split.loss)])

    jacobian = jax.jacfwd(outputs)(jnp.ones(len(inputs), problem.dtype))
    params, tokens, loss = (
        dict(zip(inputs, jnp.moveaxis(output, -1, 0), strict=True)) for output in jacobian
    )
    grid = {name: jnp.broadcast_to(value, jacobian.shape[1:-1]) for name, value in given.items()}
    return Elasticities(grid, params, tokens, loss, inputs)
