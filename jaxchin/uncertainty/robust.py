"""The size to train, given that the coefficients are uncertain."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchin.core.inputs import fraction
from jaxchin.core.numerics import Numbers, any_true, count_true, log, stored
from jaxchin.core.ordering import Positions, at_least, row_quantiles, select
from jaxchin.core.pytrees import pytree
from jaxchin.core.roots import HARMLESS, rising_root, with_root_derivative
from jaxchin.core.tabular import Parts, Tabular
from jaxchin.costs.flops import Covers, costed
from jaxchin.costs.sized import Cost
from jaxchin.laws.given import AnyLaw
from jaxchin.solve.problem import Problem
from jaxchin.solve.split import Split
from jaxchin.solve.target import solve_any
from jaxchin.uncertainty.acceptable import sample_ranges, widest_covered
from jaxchin.uncertainty.assured import assured_tokens, cheapest_assured
from jaxchin.uncertainty.bands import QUANTILES
from jaxchin.uncertainty.layout import Layout, over_grid
from jaxchin.uncertainty.regret import Regret, row_mean, summarise, waste_for_target
from jaxchin.uncertainty.search import SCAN_POINTS, argmin
from jaxchin.uncertainty.study import Study, named_grid, pose, quantile_levels

GOLDEN_STEPS = 12


@pytree
@dataclass(frozen=True)
class RobustSize(Tabular):
    """The size to train at each grid point.

    Attributes:
        tokens: What the budget then buys, or its median. For a target loss, what reaches it with
            the stated probability, and infinite if nothing does.
        promised_waste: With the stated probability, `params` wastes at most this share.
        total_flops: For a target loss, what the plan costs.
        reachable_fraction: For a target loss, the share of the samples that any plan gets there.
        smallest, largest: The range of sizes that waste under the stated share with the stated
            probability. NaN where no size does.
        regret: What training `params` may cost.
    """

    tokens: Array
    smallest: Array
    largest: Array
    regret: Regret
    promised_waste: Array
    total_flops: Array | None = None
    reachable_fraction: Array | None = None

    @property
    def params(self) -> Array:
        return self.regret.params

    @property
    def has_range(self) -> Array:
        return ~jnp.isnan(self.smallest)

    def parts(self) -> Parts:
        own = {"params": self.params} | {k: v for k, v in vars(self).items() if k != "regret"}
        parts = self.regret.parts()
        return parts._replace(values=own | parts.values)


def robust_size(
    samples: AnyLaw,
    budgets: Numbers = None,
    *,
    inference_tokens: Numbers = None,
    waste: Numbers = 0.05,
    probability: Numbers = 0.9,
    regret_quantile: Numbers = None,
    quantiles: Numbers = QUANTILES,
    target_loss: Numbers = None,
    max_params: Numbers = None,
    max_tokens: Numbers = None,
    devices: Sequence[Any] | None = None,
    chunk_size: int | None = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> RobustSize:
    """The size to train, and the range of sizes that are safe enough.

    On a budget it is the size with the least mean loss given up, and has derivatives. For a
    target loss it is the cheapest plan that gets there with the stated `probability`, and NaN if
    none does. The grid is as in `sensitivity`.

    Args:
        waste, probability: The range holds the sizes that waste at most this share of the
            compute for at least this share of the samples.
        regret_quantile: Choose the size that minimises this quantile of regret, such as 0.9. That
            is the loss given up or, for a target loss, the compute wasted.
        quantiles: The quantiles of regret to report.

    >>> import jaxchin as jc
    >>> choice = robust_size(jc.preset("refit"), 1e22)
    >>> print(f"{choice.params:.1g}", bool(choice.smallest < choice.params < choice.largest))
    9e+09 True
    """
    grid = named_grid(budgets, target_loss, inference_tokens, max_params, max_tokens)
    options: dict[str, Any] = {
        "quantiles": quantile_levels(quantiles),
        "waste": fraction("waste", waste),
        "probability": fraction("probability", probability, or_one=True),
    }
    if regret_quantile is not None:
        options["regret_quantile"] = fraction("regret_quantile", regret_quantile, or_one=True)
    study = pose(samples, grid, costed(cost, budget_covers), **options)
    grid, (own, summary) = over_grid(_decide, study, Layout.of(chunk_size, devices, heavy=True))
    regret = Regret(grid, jax.device_put(study.options["quantiles"]), **summary)
    return RobustSize(**own, regret=regret)


def _decide(chunk: Study) -> tuple[dict[str, Array], dict[str, Array]]:
    problem, valid = chunk.problem.screened()
    options = chunk.options
    if problem.budget is not None:
        problem = problem._replace(law=problem.law.without_floor())
    best = stored(solve_any(problem))
    counted = valid & best.ok
    if problem.budget is None or "regret_quantile" in options:
        problem, best, options = _not_differentiable((problem, best, options))
    if problem.budget is None:
        params, own = _for_target(problem, best, options, valid & (best.ok | best.out_of_reach))
    else:
        params, own = _on_budget(problem, best, options, counted)
    low, high = stored(sample_ranges(problem, best, counted, options["waste"]))
    own["smallest"], own["largest"] = map(
        jnp.exp, widest_covered(low, high, options["probability"])
    )
    summary = summarise(chunk, params, options["probability"], best)
    own = {name: values[:, 0] for name, values in own.items()}
    return own | {"promised_waste": summary.pop("promised_waste")}, summary


def _on_budget(
    problem: Problem, best: Split, options: dict[str, Array], counted: Array
) -> tuple[Array, dict[str, Array]]:
    if "regret_quantile" in options:
        params = _least_regret(problem, best, options["regret_quantile"], counted)
    else:
        params = _least_mean_loss(problem, best, counted)
    known = ~jnp.isnan(params)
    tokens = _median(problem.allowed_tokens(jnp.where(known, params, 1)), counted)
    return params, {"tokens": jnp.where(known, tokens, jnp.nan)}


def _for_target(
    problem: Problem, best: Split, options: dict[str, Array], valid: Array
) -> tuple[Array, dict[str, Array]]:
    counted, needed = valid & best.ok, at_least(options["probability"], count_true(valid))
    if "regret_quantile" in options:
        params = _least_regret(problem, best, options["regret_quantile"], counted)
    else:
        params = cheapest_assured(problem, _span_of_optima(best, counted)[1], valid, needed)
    size = jnp.nan_to_num(params, nan=1)
    tokens = assured_tokens(problem, jnp.log(size), valid, needed)
    tokens = jnp.where(jnp.isnan(params), jnp.inf, tokens)
    tokens = jnp.where(any_true(valid), tokens, jnp.nan)
    return params, {
        "tokens": tokens,
        "total_flops": _median(problem.flops(size, tokens), valid),
        "reachable_fraction": count_true(counted).astype(size.dtype)
        / count_true(valid).astype(size.dtype),
    }


def _median(values: Array, counted: Array) -> Array:
    """Each row's, where a budget or a load differs between the samples."""
    if values.shape[-1] == 1:
        return values
    return row_quantiles(jnp.where(counted, values, jnp.nan), jnp.full(1, 0.5, values.dtype))


def _span_of_optima(best: Split, counted: Array) -> tuple[Array, Array]:
    """The least and greatest of the samples' own sizes, beyond which none can be best."""
    least = jnp.where(counted, best.params, jnp.inf).min(axis=-1, keepdims=True)
    most = jnp.where(counted, best.params, 0).max(axis=-1, keepdims=True)
    return jnp.where(most > 0, least, jnp.nan), jnp.where(most > 0, most, jnp.nan)


def _least_mean_loss(problem: Problem, best: Split, counted: Array) -> Array:
    """The size at which the samples' mean loss along the budget is level."""

    def tilt(problem: Problem, log_params: Array) -> Array:
        tokens = problem.tokens(jnp.exp(log_params))
        # On the token cap a larger model gives up no tokens. Rounding must not put one there.
        cap = jnp.inf if problem.max_tokens is None else problem.max_tokens
        capped, affordable = tokens > cap * (1 + 1e-4), tokens > 0
        logs = log_params, log(jnp.where(affordable, jnp.where(capped, cap, tokens), 1))
        by_params, by_tokens = problem.law.gains(*logs)
        by_tokens = jnp.where(capped, 0, by_tokens * jnp.exp(-problem.log_exchange(*logs)))
        gained, lost = (
            jnp.where(counted, gain, 0).sum(axis=-1, keepdims=True)
            for gain in (by_params, by_tokens)
        )
        whole = jnp.where(known, jnp.abs(lost) + jnp.abs(gained), 1)
        return jnp.where(any_true(counted & ~affordable), 1, (lost - gained) / whole)

    known = any_true(counted)
    least, most = (
        jnp.where(known, end, jnp.exp(HARMLESS)) for end in _span_of_optima(best, counted)
    )
    start = row_mean(jnp.log(best.params), counted)[:, None]
    fixed, start, limits = lax.stop_gradient((problem, start, (jnp.log(least), jnp.log(most))))
    root = rising_root(functools.partial(tilt, fixed), start, limits, active=known)
    inside = root.found & (root.x > limits[0]) & (root.x < limits[1])
    level = jnp.exp(with_root_derivative(functools.partial(tilt, problem), root.x, inside))
    size = jnp.where(
        inside, jnp.clip(level, least, most), jnp.where(root.x <= limits[0], least, most)
    )
    return jnp.where(root.found | root.pinned, size, jnp.nan)


def _least_regret(problem: Problem, best: Split, level: Array, counted: Array) -> Array:
    """The size with the least regret at a quantile, which has no useful derivative."""
    positions = Positions.of(counted, level[None])

    def measure(log_params: Array) -> Array:
        params = size(log_params)
        if problem.budget is None:
            regrets = waste_for_target(problem, best, params)
        else:
            tokens = problem.allowed_tokens(params)
            least = best.loss
            if problem.serves_for_free:
                least = solve_any(problem.on_budget(problem.flops(params, tokens))).loss
            losses = problem.law.loss_at(log_params, jnp.log(tokens))
            regrets = jnp.where(tokens > 0, losses - least, jnp.inf)
        regrets = jnp.where(counted, regrets, jnp.nan)
        return positions.interpolate(select(regrets, positions.ranks))

    least, most = _span_of_optima(best, counted)

    def size(log_params: Array) -> Array:
        return jnp.clip(jnp.exp(log_params), least, most)

    # The scan follows the optima's own quantiles, so that a few wild samples cannot thin it.
    levels = jnp.linspace(0, 1, SCAN_POINTS, dtype=problem.dtype)
    marks = row_quantiles(jnp.where(counted, jnp.log(best.params), jnp.nan), levels)
    return size(argmin(measure, marks, GOLDEN_STEPS))


@jax.custom_jvp
def _not_differentiable(values: Any) -> Any:
    return values


@_not_differentiable.defjvp
def _refuse(primals: Any, tangents: Any) -> Any:
    raise TypeError(
        "robust_size has no derivative with regret_quantile or target_loss, because it is then "
        "found by a search: differentiate regret at a fixed size instead"
    )
