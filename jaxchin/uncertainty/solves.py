"""Every sample's optimum at every grid point, with no summary."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.dispatch import kernel
from jaxchin.core.numerics import Numbers
from jaxchin.core.padding import on_host
from jaxchin.core.pytrees import pytree
from jaxchin.core.tabular import Parts, Tabular
from jaxchin.costs.flops import Covers, costed
from jaxchin.costs.sized import Cost
from jaxchin.laws.given import AnyLaw
from jaxchin.solve.problem import QUESTION, Problem
from jaxchin.solve.split import Split, status_names
from jaxchin.solve.target import solve_any
from jaxchin.uncertainty.study import named_grid, on_grid, pose


@pytree
@dataclass(frozen=True)
class Solves(Tabular):
    """The grid, and a `Split` of shape (*grid, S)."""

    grid: dict[str, Array]
    split: Split

    def parts(self) -> Parts:
        split = self.split
        values: dict[str, Numbers] = {k: getattr(split, k) for k in ("params", "tokens", "loss")}
        values["status"] = status_names(split.status)
        values = {name: np.moveaxis(np.asarray(v), -1, 0) for name, v in values.items()}
        return on_grid(self.grid, values, sample=np.arange(split.status.shape[-1]))


def every_solve(
    samples: AnyLaw,
    budgets: Numbers = None,
    *,
    inference_tokens: Numbers = None,
    target_loss: Numbers = None,
    max_params: Numbers = None,
    max_tokens: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Solves:
    """The solves behind `sensitivity`. Pass it to `Blocks` for more than memory holds.

    >>> import jaxchin as jc
    >>> every_solve(jc.preset("refit"), [1e21, 1e24]).split.params.shape
    (2, 4096)
    """
    grid = named_grid(budgets, target_loss, inference_tokens, max_params, max_tokens)
    study = pose(samples, grid, costed(cost, budget_covers), pad=False)
    xp = np if on_host(study) else jnp
    grid = {
        name: xp.broadcast_to(values, study.shape).copy() for name, values in study.grid.items()
    }
    columns = {name: values[..., None] for name, values in grid.items()}
    question = study._replace(grid=columns).problem._asdict()
    return Solves(
        jax.device_put(grid), _every_solve(**{k: v for k, v in question.items() if v is not None})
    )


@functools.partial(kernel, domains=QUESTION)
def _every_solve(**question: Any) -> Split:
    return solve_any(Problem(**question))
