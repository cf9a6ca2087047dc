"""A question asked of every sample at every point of a grid."""

import contextvars
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.domains import COUNT, SETTING
from jaxchin.core.inputs import float_type, prepare
from jaxchin.core.numerics import Numbers, count_true
from jaxchin.core.padding import FINE_STEPS, home_of, on_host, standard_length
from jaxchin.core.records import common_shape
from jaxchin.core.resources import require_memory
from jaxchin.core.tabular import Parts, Tabular
from jaxchin.costs.model import DENSE, CostModel
from jaxchin.estimate.estimate import Estimate
from jaxchin.laws.base import LossLaw
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.solve.problem import QUESTION, Problem
from jaxchin.uncertainty.per_sample import PerSample

# A chunk holds every sample, and float32 counts ranks exactly up to here.
MAX_SAMPLES = 2**24
MAX_GRID_POINTS = 2**26
# The most arrays alive at once, each the size of a chunk or of the grid.
ARRAYS_PER_CHUNK, ARRAYS_PER_QUANTILE = 32, 10
# Up to this many solves, padding the samples to twice their number costs next to nothing.
SMALL_STUDY = 2**20
# Past this many, compiling for the exact number of samples is quicker than padding them.
most_padded = contextvars.ContextVar("most_padded", default=2**27)


class Study(NamedTuple):
    """Prepared samples, the grid by the names of its table's columns, and any other numbers.

    Attributes:
        per_sample: Parts of the question with a value for each sample. The grid has their medians.
        sources: What those vary with, by name.
        count: How many of the samples are real. The rest are NaN, to fill a standard length.
    """

    samples: LossLaw
    grid: dict[str, Numbers]
    options: dict[str, Any]
    cost: CostModel
    per_sample: dict[str, Array]
    sources: dict[str, Array]
    count: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return common_shape({name: value.shape for name, value in self.grid.items()})

    @property
    def problem(self) -> Problem:
        question: dict[str, Any] = {k: v for k, v in self.grid.items() if k in QUESTION}
        for name, values in self.per_sample.items():
            question[name] = values[(None,) * (question[name].ndim - 1)]
        return Problem(self.samples, **question, cost=self.cost)

    @property
    def shares_budget(self) -> bool:
        """Whether the samples at a grid point all choose among the same splits."""
        unpaid = set() if self.cost.covers_serving else {"inference_tokens"}
        return not (self.per_sample.keys() - unpaid or self.cost.shape)

    def share(self, counted: Array) -> Array:
        """The share of the real samples that is true in each row."""
        found, dtype = count_true(counted)[..., 0], self.problem.dtype
        # XLA divides by multiplying with a reciprocal, which would leave a full count just off 1.
        return jnp.where(found == self.count, 1, found.astype(dtype) / self.count.astype(dtype))


class OverQuantiles(Tabular):
    """A result whose fields are its grid, its quantiles, and values at those."""

    grid: dict[str, Array]
    quantiles: Array

    def parts(self) -> Parts:
        values = {k: v for k, v in vars(self).items() if k not in ("grid", "quantiles")}
        return on_grid(self.grid, values, quantile=self.quantiles)


def on_grid(grid: dict[str, Array], values: dict[str, Numbers], **labels: Numbers) -> Parts:
    """A result's parts, with the question in its usual order and T always among it."""
    everything = {"inference_tokens": 0.0} | grid
    return Parts(
        {k: everything[k] for k in (*QUESTION, "params") if k in everything}, values, labels
    )


def samples_of(samples: AnyLaw, grid: Mapping[str, Any] | None = None) -> LossLaw:
    """The samples as a law. Where some of the grid is a `PerSample`, as many as it has values."""
    law = as_law(samples)  # Refuses a fit that supports no optimum.
    shapes = {k: np.shape(v.values) for k, v in (grid or {}).items() if isinstance(v, PerSample)}
    wanted = next(iter(shapes.values()), ())
    if isinstance(samples, Estimate) and (samples.uncertain or not wanted):
        drawn = (
            samples.sample(0, wanted[0])
            if wanted and samples.samples is None
            else samples.all_samples()
        )
        law = samples.believed(drawn)
    elif wanted and not law.shape:
        law = law[None][np.zeros(wanted[0], int)]
    for name, shape in shapes.items():
        if len(shape) != 1 or shape != law.shape:
            raise ValueError(
                f"{name} must have one value for each sample, so shape {law.shape}, got {shape}"
            )
    return law


def named_grid(*values: Numbers) -> dict[str, Numbers]:
    """Those of the budgets, target loss, T, size cap and token cap that are given, by name."""
    grid = {k: v for k, v in zip(QUESTION, values, strict=True) if v is not None}
    if ("budget" in grid) == ("target_loss" in grid):
        raise ValueError("give either a budget or a target loss")
    return grid


def pose(
    samples: AnyLaw,
    grid: dict[str, Any],
    cost: dict[str, Any],
    pad: bool = True,
    **options: Numbers,
) -> Study:
    """Check and prepare the arguments that every analysis takes."""
    varying = {name: value for name, value in grid.items() if isinstance(value, PerSample)}
    if "params" in varying:
        raise ValueError("params is the size chosen now, so it cannot be a PerSample")
    sources = {
        k: v
        for name, part in varying.items()
        for k, v in (part.sources or {name: part.values}).items()
    }
    values = grid | {name: part.values for name, part in varying.items()}
    others = options | {f"the source {name}": value for name, value in sources.items()}
    domains = QUESTION | {"params": COUNT} | dict.fromkeys(others, SETTING)
    given = prepare(domains, {"law": samples_of(samples, grid), **cost, **values, **others})
    if given.get("cost", DENSE).shape not in ((), given["law"].shape):
        raise ValueError("in an analysis, a cost's numbers must be single, or one for each sample")
    study = Study(
        given["law"],
        {name: _median(given[name]) if name in varying else given[name] for name in grid},
        {name: given[name] for name in options},
        given.get("cost", DENSE),
        {name: given[name] for name in varying},
        {name: given[f"the source {name}"] for name in sources},
        np.int32(math.prod(given["law"].shape)),
    )
    shape = study.samples.shape
    if len(shape) != 1 or not shape[0]:
        raise ValueError(
            f"samples must have shape (S,), got {shape}: pass a law whose coefficients are "
            'one-dimensional arrays, or an estimate such as preset("refit")'
        )
    points = math.prod(study.shape)
    check_size(shape[0], points)
    per_point = ARRAYS_PER_QUANTILE * np.size(options.get("quantiles", 0))
    require_memory(
        study.problem.dtype.itemsize * (ARRAYS_PER_CHUNK * shape[0] + per_point * points),
        f"{shape[0]:,} samples on {points:,} grid points",
    )
    solves = shape[0] * points
    if not (pad and solves <= most_padded.get() and can_pad(study.samples)):
        return study
    if study.cost.shape or not on_host((study.per_sample, study.sources)):
        return study
    length = standard_length(shape[0], (1,) if solves <= SMALL_STUDY else FINE_STEPS)
    if length > min(MAX_SAMPLES, 2 * shape[0]) and solves > SMALL_STUDY:  # A handful of samples.
        return study
    return study._replace(
        samples=padded(study.samples, length),
        per_sample={name: _with_nan(values, length) for name, values in study.per_sample.items()},
        sources={name: _with_nan(values, length) for name, values in study.sources.items()},
    )


def can_pad(samples: LossLaw) -> bool:
    """A user's function may close over arrays of samples, which are out of reach."""
    if not on_host(samples):
        return False
    single = dict.fromkeys(samples.coefficients, 1.0)
    return not (samples.closes_over and samples.with_coefficients(single).shape)


def padded(samples: LossLaw, length: int) -> LossLaw:
    """Prepared samples, followed by invalid ones."""
    dtype, device = float_type(samples), home_of(samples)
    host = jax.tree.map(np.asarray, samples)
    longer = {k: _with_nan(v, length) for k, v in host.coefficients.items()}
    samples = host.with_coefficients(longer).ready(dtype)
    return samples if device is None else jax.device_put(samples, device)


def _with_nan(values: Numbers, length: int) -> Numbers:
    values = np.asarray(values)
    if values.size in (1, length):  # Shared by every sample, or long enough.
        return values
    return np.concatenate([values, np.full(length - len(values), np.nan, values.dtype)])


def _median(values: Numbers) -> Numbers:
    if not on_host(values):
        return jnp.nanmedian(values)
    known = np.asarray(values)[~np.isnan(values)]
    return np.median(known) if known.size else np.asarray(values).ravel()[0]


def check_size(samples: int, points: int) -> None:
    if samples > MAX_SAMPLES:
        raise ValueError(
            f"{samples:,} samples are more than the limit of {MAX_SAMPLES:,}: use fewer"
        )
    if not 0 < points <= MAX_GRID_POINTS:
        raise ValueError(
            f"the grid has {points:,} points, and must have from 1 to {MAX_GRID_POINTS:,}"
        )


def quantile_levels(quantiles: Numbers) -> Numbers:
    """Quantiles as a one-dimensional array, checked unless they are traced."""
    if any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(quantiles)):
        return jnp.atleast_1d(jnp.asarray(quantiles))
    levels = np.array(quantiles, ndmin=1)
    if levels.dtype.kind not in "fiu" or levels.ndim != 1 or not levels.size:
        raise TypeError(f"quantiles must be a list of numbers, got {quantiles!r}")
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"quantiles must lie from 0 to 1, got {quantiles!r}")
    return levels
