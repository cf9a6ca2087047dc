"""Budgets and loads that are as uncertain as the coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from jaxchin.core.inputs import whole_number
from jaxchin.core.numerics import Numbers
from jaxchin.core.pytrees import pytree


@pytree
@dataclass(frozen=True)
class PerSample:
    """In an analysis, a budget, load or cap with one value for each sample, and not a grid.

    A result's `grid` shows its median.

    Attributes:
        sources: What the values were worked out from, by name, such as a utilisation and a
            price. `drivers` then ranks those in its place.

    >>> import jaxchin as jc
    >>> served = PerSample(np.geomspace(1e12, 1e13, 4096))
    >>> jc.sensitivity(jc.preset("refit"), 5.76e23, inference_tokens=served).params.shape
    (3,)
    """

    values: Numbers
    sources: dict[str, Numbers] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.values, list | tuple):  # It would be a pytree of single numbers.
            vars(self)["values"] = np.asarray(self.values, float)


def draw_ranges(
    ranges: Mapping[str, tuple[float, float]], count: int, seed: int
) -> dict[str, np.ndarray]:
    """Independent draws that fill each range evenly in its logarithm, as a Latin hypercube."""
    generator = np.random.default_rng([whole_number("seed", seed, 0), count])
    return {
        name: _at(name, ends, (generator.permutation(count) + 0.5) / count)
        for name, ends in sorted(ranges.items())
    }


def middle_of(name: str, ends: tuple[float, float]) -> float:
    """The median of such draws."""
    return float(_at(name, ends, 0.5))


def _at(name: str, ends: tuple[float, float], share: Numbers) -> Numbers:
    low, high = ends
    if not 0 < low < high < np.inf:
        raise ValueError(f"the range of {name} must rise from above 0, got {low:g} to {high:g}")
    return low * (high / low) ** share
