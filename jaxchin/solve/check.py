"""The three solvers side by side."""

import functools
import itertools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.numerics import Numbers
from jaxchin.core.pytrees import pytree
from jaxchin.core.tabular import Parts, Tabular
from jaxchin.costs.flops import Covers
from jaxchin.costs.sized import Cost
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.laws.power import REFIT
from jaxchin.solve.optimal import optimal_split
from jaxchin.solve.split import Split

# Twice the error that the sweep, the least precise solver, is tested to stay within.
TOLERANCE = {"float32": 2e-3, "float64": 2e-6}


@pytree
@dataclass(frozen=True)
class CrossCheck(Tabular):
    """Each solver's answer. `exact` is None for a law that only the other two can solve."""

    exact: Split | None
    sweep: Split
    gradient: Split

    def parts(self) -> Parts:
        each = [split.parts() for split in self.splits.values()]
        names = "params", "tokens", "loss", "status"
        values = {name: np.stack([part.values[name] for part in each]) for name in names}
        methods = np.array(list(self.splits), object)
        return Parts(each[0].question, values | {"agree": self.agree}, {"method": methods})

    @property
    def splits(self) -> dict[str, Split]:
        return {method: split for method, split in vars(self).items() if split is not None}

    @property
    def disagreement(self) -> Array:
        """The largest relative difference in N or D between two solvers, per element."""
        return _disagreement(tuple(self.splits.values()))

    @property
    def agree(self) -> Array:
        """Whether every solver has an answer, and the same one, per element."""
        close = self.disagreement <= TOLERANCE[self.sweep.params.dtype.name]
        return functools.reduce(
            jnp.logical_and, (split.ok for split in self.splits.values()), close
        )


@jax.jit
def _disagreement(splits: tuple[Split, ...]) -> Array:
    gaps = [
        jnp.maximum(jnp.abs(one.params / other.params - 1), jnp.abs(one.tokens / other.tokens - 1))
        for one, other in itertools.combinations(splits, 2)
    ]
    return functools.reduce(jnp.maximum, gaps)


def cross_check(
    budget: Numbers,
    law: AnyLaw = REFIT,
    *,
    inference_tokens: Numbers = None,
    max_params: Numbers = None,
    max_tokens: Numbers = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> CrossCheck:
    """Solve with all three solvers, which share no search logic.

    >>> bool(cross_check(5.76e23, inference_tokens=1e12).agree)
    True
    """
    solve = functools.partial(
        optimal_split,
        budget,
        law,
        inference_tokens=inference_tokens,
        max_params=max_params,
        max_tokens=max_tokens,
        cost=cost,
        budget_covers=budget_covers,
    )
    exact = solve(method="exact") if as_law(law).closed_form else None
    return CrossCheck(exact, solve(method="sweep"), solve(method="gradient"))
