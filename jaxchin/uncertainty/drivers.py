"""Which coefficient makes the spread."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchin.core.inputs import prepare, whole_number
from jaxchin.core.numerics import Numbers, count_true, log
from jaxchin.core.ordering import row_quantiles
from jaxchin.core.pytrees import STATIC, pytree
from jaxchin.core.tabular import Parts, Tabular
from jaxchin.costs.flops import Covers, costed
from jaxchin.costs.sized import Cost
from jaxchin.estimate.estimate import DEFAULT_DRAWS, Estimate
from jaxchin.estimate.spread import Ranges, as_key, sobol_replicates
from jaxchin.laws.base import LossLaw
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.solve.target import solve_any
from jaxchin.uncertainty.layout import Layout, over_grid
from jaxchin.uncertainty.per_sample import PerSample
from jaxchin.uncertainty.study import Study, named_grid, on_grid, pose

OUTPUTS = ("params", "tokens", "tokens_per_param", "loss", "total_flops")
# Intervals hold 95%.
STANDARD_ERRORS = NormalDist().inv_cdf(0.975)
# Sobol points are not independent, so their error shows only between independently shifted sets.
# The second number is Student's t for 95% with that many.
REPLICATES, REPLICATE_ERRORS = 8, 2.365
# Samples are cut into at most this many equally full bins of a coefficient, with a line in each.
MOST_BINS, SAMPLES_PER_BIN = 12, 40
# Fewer say nothing about a share, which is then NaN.
LEAST_SAMPLES = 25


@pytree
@dataclass(frozen=True)
class Drivers(Tabular):
    """Shares of the variance of the logarithm of one output, of shape (len(names), *grid).

    Attributes:
        method: "sobol" for independent ranges, or "conditional" for samples.
        first_order: The share that knowing a coefficient would remove. Correlated coefficients
            each tell about the others, so their shares can add up to more than 1.
        total: For ranges, the share that is left when every other coefficient is known.
        first_order_error, total_error: Half the width of an approximate 95% interval.
        valid_fraction: The share of the samples that have an answer. Sobol indices need them all.
    """

    grid: dict[str, Array]
    first_order: Array
    first_order_error: Array
    total: Array | None
    total_error: Array | None
    valid_fraction: Array
    names: tuple[str, ...] = dataclasses.field(metadata=STATIC)
    of: str = dataclasses.field(metadata=STATIC)

    @property
    def method(self) -> str:
        return "conditional" if self.total is None else "sobol"

    def parts(self) -> Parts:
        values = {k: v for k, v in vars(self).items() if k not in ("grid", "names", "of")}
        of, names = np.array(self.of, object), np.array(self.names, object)
        return on_grid(self.grid, values, of=of, coefficient=names)


def drivers(
    samples: AnyLaw,
    budgets: Numbers = None,
    *,
    of: str = "params",
    inference_tokens: Numbers = None,
    target_loss: Numbers = None,
    max_params: Numbers = None,
    max_tokens: Numbers = None,
    draws: int = DEFAULT_DRAWS,
    seed: Array | int = 0,
    devices: Sequence[Any] | None = None,
    chunk_size: int | None = None,
    cost: Cost | None = None,
    budget_covers: Covers = "lifetime",
) -> Drivers:
    """How much of the spread in an output each coefficient accounts for.

    Ranges from `vary` are independent, and get first-order and total Sobol indices. Any other
    samples may be correlated, where those would mislead, and get the share of variance that
    knowing each coefficient would remove. The grid is as in `sensitivity`. A `PerSample` in it is
    ranked beside the coefficients, by the second method.

    Args:
        of: "params", "tokens", "tokens_per_param", "loss" or "total_flops".
        draws, seed: For an estimate that holds no samples, how many to draw, and how.

    >>> import jaxchin as jc
    >>> result = drivers(jc.vary(alpha=(0.33, 0.36), beta=(0.3, 0.4)), 5.76e23)
    >>> result.method, result.names[int(result.total.argmax())]
    ('sobol', 'beta')
    """
    if of not in OUTPUTS:
        raise ValueError(f"of must be one of {', '.join(OUTPUTS)}, got {of!r}")
    law = as_law(samples)  # Refuses a fit that supports no optimum.
    varied: tuple[str, ...] = ()
    grid = named_grid(budgets, target_loss, inference_tokens, max_params, max_tokens)
    counts = [np.size(part.values) for part in grid.values() if isinstance(part, PerSample)]
    draws = counts[0] if counts else draws
    if isinstance(samples, Estimate) and isinstance(samples.spread, Ranges) and not counts:
        varied = samples.spread.names
        each = -(-whole_number("draws", draws, 2) // REPLICATES)
        points = sobol_replicates(as_key(seed), each, 2 * len(varied), REPLICATES)
        samples = _saltelli_design(samples.spread, prepare({}, {"law": law})["law"], points)
    elif isinstance(samples, Estimate) and samples.samples is None and samples.uncertain:
        samples = samples.believed(samples.sample(seed, draws))
    study = pose(samples, grid, costed(cost, budget_covers), pad=not varied)
    inputs = study.samples.coefficients | study.sources
    if not varied:
        bins = min(MOST_BINS, max(1, int(study.count) // SAMPLES_PER_BIN))
        study = study._replace(options=_bins(list(inputs.values()), len(study.samples), bins))
    grid, shares = over_grid(_shares, study, Layout.of(chunk_size, devices), of, len(varied))
    return Drivers(grid, **shares, names=varied or tuple(inputs), of=of)


@functools.partial(jax.jit, static_argnums=0)
def _saltelli_design(ranges: Ranges, law: LossLaw, points: Array) -> LossLaw:
    """Two independent sets of draws, then the first with each coefficient from the second."""
    first, second = jnp.split(points, 2, axis=1)
    swaps = [
        jnp.where(column[None], second, first) for column in np.eye(first.shape[1], dtype=bool)
    ]
    return ranges.at(law, jnp.concatenate([first, second, *swaps]))


def _shares(chunk: Study, of: str, varied: int) -> dict[str, Any]:
    split = solve_any(chunk.problem)
    output = getattr(split, of)
    valid = split.ok & (output > 0) & (output < jnp.inf)
    centred = _centred(log(jnp.where(valid, output, 1)), valid)
    if varied:
        shares = _sobol_indices(centred, valid, varied)
    else:
        shares = _conditional_shares(centred, valid, **chunk.options)
    return shares | {"valid_fraction": chunk.share(valid)}


def _centred(values: Array, valid: Array) -> Array:
    """Each row less its mean, with 0 for what is invalid or differs only by rounding."""
    largest = jnp.max(values, axis=-1, keepdims=True, where=valid, initial=-jnp.inf)
    shifted = jnp.where(valid, values - largest, 0)
    count = valid.sum(axis=-1, keepdims=True, dtype=values.dtype)
    rounding = 8 * float(jnp.finfo(values.dtype).eps) * jnp.abs(largest)
    varies = -shifted.min(axis=-1, keepdims=True) > rounding
    return jnp.where(valid & varies, shifted - shifted.sum(axis=-1, keepdims=True) / count, 0)


def _ratio(part: Array, whole: Array) -> Array:
    return part / jnp.where(whole > 0, whole, 1)


def _sobol_indices(centred: Array, valid: Array, varied: int) -> dict[str, Any]:
    """The estimators of Saltelli et al. 2010, with errors from the replicates' spread."""
    outputs = centred.reshape(len(centred), varied + 2, REPLICATES, -1)
    first, second, swapped = outputs[:, :1], outputs[:, 1:2], outputs[:, 2:]
    variances = ((first**2 + second**2) / 2).mean(axis=-1)
    variance = variances.mean(axis=-1)

    def estimate(terms: Array) -> tuple[Array, Array]:
        parts = terms.mean(axis=-1)
        index = _ratio(parts.mean(axis=-1), variance)
        spread = (parts - index[..., None] * variances).std(axis=-1, ddof=1)
        return index, REPLICATE_ERRORS * _ratio(spread, variance) / REPLICATES**0.5

    values = *estimate(second * (swapped - first)), *estimate((swapped - first) ** 2 / 2)
    names = "first_order", "first_order_error", "total", "total_error"
    # Leaving some draws out would make the coefficients dependent.
    whole = valid.all(axis=-1, keepdims=True)
    return {name: jnp.where(whole, v, jnp.nan) for name, v in zip(names, values, strict=True)}


@functools.partial(jax.jit, static_argnums=(1, 2))
def _bins(inputs: list[Array], count: int, bins: int) -> dict[str, Array]:
    """For each coefficient and sample, its bin and its offset from that bin's median."""
    coefficients = lax.stop_gradient(inputs)
    values = jnp.stack([jnp.broadcast_to(value, (count,)) for value in coefficients])
    values = jnp.where(jnp.isfinite(values), values, jnp.nan)
    # A constant such as A spans decades, and acts through its logarithm.
    mostly_positive = 100 * count_true(values <= 0) <= count_true(~jnp.isnan(values))
    values = jnp.where(mostly_positive, jnp.log(jnp.where(values > 0, values, jnp.nan)), values)
    marks = row_quantiles(values, jnp.linspace(0, 1, 2 * bins + 1, dtype=values.dtype))
    index = (values[..., None] > marks[:, None, 2:-1:2]).sum(axis=-1, dtype=jnp.int32)
    medians = marks[:, 1::2]
    offset = values - jnp.take_along_axis(medians, index, axis=-1)
    return {"index": index, "offset": jnp.nan_to_num(offset), "medians": medians}


def _conditional_shares(
    centred: Array, valid: Array, index: Array, offset: Array, medians: Array
) -> dict[str, Any]:
    """Var(E[output | coefficient]) / Var(output), from a straight line in each bin."""
    weights = valid.astype(centred.dtype)
    count, total = weights.sum(axis=-1), (centred**2).sum(axis=-1)
    dot = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)

    def explained(coefficient: tuple[Array, Array]) -> Array:
        member = jax.nn.one_hot(coefficient[0], medians.shape[1], dtype=centred.dtype)
        powers = [member * coefficient[1][:, None] ** power for power in range(3)]
        n, x, xx = jnp.split(dot(weights, jnp.concatenate(powers, axis=1)), 3, axis=1)
        y, xy = jnp.split(dot(centred, jnp.concatenate(powers[:2], axis=1)), 2, axis=1)
        spread = xx - _ratio(x * x, n)
        sloped = spread > 1e-4 * xx  # Otherwise the bin holds one value, give or take rounding.
        by_lines = jnp.where(sloped, _ratio((xy - _ratio(x * y, n)) ** 2, spread), 0)
        raw = _ratio((_ratio(y * y, n) + by_lines).sum(axis=-1), total)
        # Each fitted number explains some noise: take that back, as an adjusted R-squared does.
        fitted = (n > 0).sum(axis=-1, dtype=n.dtype) + sloped.sum(axis=-1, dtype=n.dtype)
        adjusted = 1 - (1 - raw) * _ratio(count - 1, count - fitted)
        return jnp.where(count >= LEAST_SAMPLES, jnp.clip(adjusted, 0, 1), jnp.nan)

    shares = lax.map(explained, (index, offset)).T
    # The large-sample error of an R-squared, and the noise that is left in it at zero.
    variance = 4 * shares / count[:, None] + 4 * medians.shape[1] / count[:, None] ** 2
    error = STANDARD_ERRORS * (1 - shares) * jnp.sqrt(variance)
    return {"first_order": shares, "first_order_error": error, "total": None, "total_error": None}
