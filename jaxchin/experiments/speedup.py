"""How much compute one recipe is worth against another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.inputs import prepare
from jaxchin.core.numerics import Numbers, log
from jaxchin.core.ordering import row_quantiles
from jaxchin.core.padding import on_host
from jaxchin.core.pytrees import pytree
from jaxchin.costs.flops import costed
from jaxchin.costs.sized import Cost
from jaxchin.estimate.estimate import Estimate
from jaxchin.laws.base import LossLaw
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.solve.target import solve_any
from jaxchin.uncertainty.bands import QUANTILES
from jaxchin.uncertainty.layout import Layout, over_grid
from jaxchin.uncertainty.study import (
    OverQuantiles,
    Study,
    can_pad,
    named_grid,
    padded,
    pose,
    quantile_levels,
    samples_of,
)


@pytree
@dataclass(frozen=True)
class Speedup(OverQuantiles):
    """The compute that a baseline needs to match a recipe's best loss, over the budget.

    Attributes:
        multiplier: Quantiles, of shape (len(quantiles), *grid). Infinite where the baseline's
            floor is above that loss.
        probability: The share of the samples in which it exceeds 1, so that the recipe wins.
        reachable_fraction: The share in which the baseline can match at all.
    """

    grid: dict[str, Array]
    quantiles: Array
    multiplier: Array
    probability: Array
    reachable_fraction: Array
    valid_fraction: Array


def speedup(
    estimate: AnyLaw,
    baseline: AnyLaw,
    budgets: Numbers,
    *,
    quantiles: Numbers = QUANTILES,
    inference_tokens: Numbers = None,
    cost: Cost | None = None,
    devices: Sequence[Any] | None = None,
    chunk_size: int | None = None,
) -> Speedup:
    """The compute multiplier of one recipe over another, each at its own best split.

    Estimates from one `fit_by` keep their samples' pairing, and any others are taken as
    independent. Their losses must be on one validation set and tokeniser.

    >>> import jaxchin as jc
    >>> better = jc.Law(1.8172, 482.01 / 2**0.3478, 2085.43, 0.3478, 0.3658)
    >>> print(f"{speedup(better, jc.REFIT, 1e22).multiplier[1]:.2f}")
    2.00
    """
    ours, theirs = _side_by_side(estimate, baseline)
    grid = named_grid(budgets, None, inference_tokens, None, None)
    theirs = prepare({}, {"baseline": theirs})["baseline"]
    study = pose(ours, grid, costed(cost), can_pad(theirs), quantiles=quantile_levels(quantiles))
    dtype = study.problem.dtype
    theirs = theirs.map(lambda _, values: values.astype(dtype)).ready(dtype)
    if len(theirs) < len(study.samples):
        theirs = padded(theirs, len(study.samples))
    study = study._replace(options=study.options | {"baseline": theirs})
    grid, found = over_grid(_compare, study, Layout.of(chunk_size, devices))
    return Speedup(grid, jax.device_put(study.options["quantiles"]), **found)


def paired(estimate: AnyLaw, baseline: AnyLaw) -> bool:
    keys = [part.pairing if isinstance(part, Estimate) else None for part in (estimate, baseline)]
    return keys[0] is not None and keys[0] == keys[1]


def _side_by_side(estimate: AnyLaw, baseline: AnyLaw) -> tuple[LossLaw, LossLaw]:
    """Equally many samples of each. A law with none counts as one."""
    laws = [
        samples_of(part) if isinstance(part, Estimate) and part.uncertain else as_law(part)
        for part in (estimate, baseline)
    ]
    # NumPy picks them, since XLA would compile for each number of samples.
    laws = [jax.device_get(law) if on_host(law) else law for law in laws]
    ours, theirs = (law if law.shape else law[None] for law in laws)
    if paired(estimate, baseline) and len(ours) == len(theirs):
        return ours, theirs
    # Two fits with one seed have alike samples at each position, which must not pass for pairs.
    count = max(len(ours), len(theirs))
    shuffled = np.random.default_rng(0).permutation(count)
    return ours[np.arange(count) % len(ours)], theirs[shuffled % len(theirs)]


def _compare(chunk: Study) -> dict[str, Array]:
    problem, baseline = chunk.problem, chunk.options["baseline"]
    best = solve_any(problem)
    rival = problem._replace(law=baseline, budget=None, target_loss=best.loss)
    match = solve_any(rival)
    never = match.out_of_reach
    valid = best.ok & (match.ok | never)
    logs = (log(jnp.where(match.ok, count, 1)) for count in (match.params, match.tokens))
    ratio = jnp.exp(rival.log_flops(*logs) - log(problem.budget))
    multiplier = jnp.where(valid, jnp.where(never, jnp.inf, ratio), jnp.nan)
    counted = chunk.share(valid)
    # Two equal laws tie, and rounding must not give either the win.
    wins = multiplier > 1 + float(jnp.finfo(ratio.dtype).eps) ** 0.5
    return {
        "multiplier": row_quantiles(multiplier, chunk.options["quantiles"]),
        "probability": chunk.share(wins) / counted,
        "reachable_fraction": chunk.share(valid & match.ok) / counted,
        "valid_fraction": counted,
    }
