"""Coordinates for fitting a form, chosen so that its valleys are nearly straight."""

import dataclasses
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.numerics import Numbers
from jaxchin.core.pytrees import pytree
from jaxchin.fitting.runs import Points, Runs
from jaxchin.laws.base import LossLaw

# A user's start and this many around it, scattered by this much in each coordinate.
OTHER_STARTS, SCATTER = 7, 0.3


class Coordinate(NamedTuple):
    """Its bounds, and the centre and scale of its prior. An infinite scale is flat."""

    low: float = -np.inf
    high: float = np.inf
    centre: float = 0.0
    scale: float = np.inf


class Constraints(NamedTuple):
    """What is held. These are traced, so fixing or tying compiles nothing."""

    fixed: dict[str, Numbers]
    tied: Numbers


@dataclasses.dataclass(frozen=True)
class Chart:
    """A map from a vector of coordinates to a law. Its subclasses are pytrees.

    Attributes:
        template: The law to fill in, which holds the value of each fixed coefficient.
        origin: The numbers that the coordinates are measured from.
    """

    template: LossLaw
    constraints: Constraints
    origin: Numbers

    # Whether a normal draw in these coordinates is a fair sample, however far it goes.
    straight: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        pytree(cls)

    @classmethod
    def of(cls, template: LossLaw, constraints: Constraints, runs: Runs) -> Self:
        """With the runs' mean ln N, ln D and ln L as its origin."""
        return cls(template, constraints, np.log(runs[:3]).mean(axis=1))

    @property
    def names(self) -> list[str]:
        """The coefficients, without any inputs such as the unique tokens."""
        return [name for name in self.template.coefficients if name in self.constraints.fixed]

    def coefficients(self, point: Array) -> dict[str, Array]:
        raise NotImplementedError

    def coordinates(self) -> list[Coordinate]:
        raise NotImplementedError

    def starts(self, runs: Runs) -> np.ndarray:
        raise NotImplementedError

    def frozen(self) -> list[bool]:
        """The coordinates that the constraints leave idle. By default each has one coefficient."""
        fixed, tied = self.constraints
        return [bool(fixed[name] or (tied and name == "beta")) for name in self.names]

    def unless_fixed(self, name: str, value: Numbers) -> Array:
        return jnp.where(self.constraints.fixed[name], self.template.coefficients[name], value)

    def constrained(self, coefficients: dict[str, Array]) -> dict[str, Array]:
        held = {name: self.unless_fixed(name, coefficients[name]) for name in self.names}
        if {"alpha", "beta"} <= held.keys():
            held["beta"] = jnp.where(self.constraints.tied, held["alpha"], held["beta"])
        return held

    def log_loss(self, point: Array, at: Points) -> Array:
        law = self.template.with_coefficients(self.constrained(self.coefficients(point)))
        return jnp.log(law.at(**at.covariates).loss_at(at.log_params, at.log_tokens))

    def linearised(self, point: Array, at: Points) -> tuple[Array, Array]:
        """ln L at each of the points, and its Jacobian with a row for each coordinate."""
        value, linear = jax.linearize(lambda point: self.log_loss(point, at), point)
        return value, jax.vmap(linear)(jnp.eye(len(point), dtype=point.dtype))


class OwnChart(Chart):
    """For any law: asinh of each coefficient, which is logarithmic far from 0 yet may cross it."""

    @classmethod
    def of(cls, template: LossLaw, constraints: Constraints, runs: Runs) -> Self:
        chart = cls(template, constraints, None)
        sizes = np.abs([template.coefficients[name] for name in chart.names])
        return dataclasses.replace(chart, origin=np.where(sizes > 0, np.minimum(sizes, 1), 0.2) / 2)

    def _coordinates_of(self, values: Any) -> np.ndarray:
        return np.arcsinh(np.array(values) / self.origin)

    def coefficients(self, point: Array) -> dict[str, Array]:
        return dict(zip(self.names, self.origin * jnp.sinh(point), strict=True))

    def coordinates(self) -> list[Coordinate]:
        domains = [self.template.coefficient_domain(name) for name in self.names]
        ends = self._coordinates_of([[d.low for d in domains], [d.high for d in domains]])
        return [Coordinate(low, high) for low, high in ends.T]

    def starts(self, runs: Runs) -> np.ndarray:
        start = self._coordinates_of([self.template.coefficients[n] for n in self.names])
        scatter = np.random.default_rng(0).normal(0, SCATTER, (OTHER_STARTS, len(start)))
        return np.vstack([start, start + scatter])
