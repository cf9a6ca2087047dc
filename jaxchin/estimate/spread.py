"""Ways to state the uncertainty of a law, and to draw samples from it."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchin.core.inputs import whole_number
from jaxchin.core.numerics import Numbers, log
from jaxchin.laws.base import LossLaw
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.laws.power import Law, parts_of_loss

SOBOL_BITS = 30


def as_key(key: Array | int) -> Array:
    """A JAX key, from a key or a seed."""
    if isinstance(key, Array) and (key.ndim or jnp.issubdtype(key.dtype, jax.dtypes.prng_key)):
        return key
    seed = whole_number("seed", key, 0)
    if seed >= 2**32:
        raise ValueError(f"seed must be below 2**32, got {seed}")
    return jax.random.key(np.uint32(seed))


@dataclass(frozen=True)
class Covariance:
    """The covariance of (ln E, ln A, ln B, alpha, beta), as five rows."""

    rows: tuple[tuple[float, ...], ...]

    def suits(self, law: LossLaw) -> bool:
        return law.form == "chinchilla" and list(map(len, self.rows)) == [5] * 5

    def sample(self, law: Law, key: Array, count: int) -> Law:
        """Joint Gaussian draws about `law`."""
        return _about(law, _normal(np.linalg.cholesky(self.rows), key, count))


@dataclass(frozen=True)
class FrontierCovariance:
    """A normal distribution of how the coupled law looks at one model.

    The variables are ln L there, the logit of E's share of it, and ln of the best D/N for its
    compute, of alpha, of beta and of k.
    """

    model: tuple[float, float]
    mean: tuple[float, ...]
    rows: tuple[tuple[float, ...], ...]

    def suits(self, law: LossLaw) -> bool:
        sizes = [len(self.mean), *map(len, self.rows)]
        return law.form == "coupled" and sizes == [6] * 7 and min(self.model) > 0

    def sample(self, law: Law, key: Array, count: int) -> Law:
        moves = _normal(np.linalg.cholesky(self.rows), key, count)
        return _from_frontier(np.log(self.model), np.array(self.mean), moves)


@functools.partial(jax.jit, static_argnums=2)
def _normal(factor: Array, key: Array, count: int) -> Array:
    """Correlated draws. The factor is found in float64: correlations of 0.9997 need its digits."""
    # Drawn in float32, so that a key gives the same samples in both precisions.
    scores = jax.random.normal(key, (count, len(factor)), jnp.float32).astype(factor.dtype)
    return jnp.dot(factor, scores.T, precision=lax.Precision.HIGHEST)


@jax.jit
def _about(law: Law, moves: Array) -> Law:
    e, a, b = jnp.exp(moves[:3])
    return Law(law.E * e, law.A * a, law.B * b, law.alpha + moves[3], law.beta + moves[4])


@jax.jit
def _from_frontier(logs: Array, mean: Array, moves: Array) -> Law:
    log_loss, floor_odds, best, *rest = mean[:, None] + moves
    alpha, beta, k = map(jnp.exp, rest)
    floor, terms = parts_of_loss(log_loss, floor_odds, logs[1] - logs[0] - best, alpha, beta, k)
    size, data = jnp.exp(terms[0] + alpha * logs[0]), jnp.exp(terms[1] + beta * logs[1])
    return Law(floor, size, data, alpha, beta, k)


@dataclass(frozen=True)
class Ranges:
    """Independent uniform ranges for some coefficients.

    Attributes:
        bounds: (name, low, high) for each coefficient that varies.
        pivots: (exponent, count) for each exponent whose term keeps its value at that many
            parameters or tokens, so that the term's constant moves with the exponent.
        held: The coefficients that neither vary nor move with an exponent.
    """

    bounds: tuple[tuple[str, float, float], ...]
    pivots: tuple[tuple[str, float], ...]
    held: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _, _ in self.bounds)

    def sample(self, law: AnyLaw, key: Array, count: int) -> AnyLaw:
        """Sobol points over the ranges."""
        return self.at(as_law(law), sobol_points(key, count, len(self.bounds))).before()

    def at(self, law: LossLaw, points: Array) -> LossLaw:
        """The laws at points of the unit cube, whose last axis runs over the ranges."""
        before = {name: jnp.asarray(v, points.dtype) for name, v in _floats(law).items()}
        after = dict(before)
        for axis, (name, low, high) in enumerate(self.bounds):
            after[name] = low + (high - low) * points[..., axis]
        for exponent, count in self.pivots:
            turn = (after[exponent] - before[exponent]) * log(jnp.array(count, points.dtype))
            after[law.power_terms[exponent][0]] *= jnp.exp(turn)
        shape = points.shape[:-1]
        return law.with_coefficients({name: jnp.full(shape, v) for name, v in after.items()})


def _floats(law: LossLaw) -> dict[str, Numbers]:
    """A count such as 10**13 does not fit JAX's integers."""
    return {name: float(v) if type(v) is int else v for name, v in law.coefficients.items()}


def sobol_points(key: Array, count: int, dimensions: int) -> Array:
    """Scrambled Sobol points inside the unit cube, with a digital shift drawn from `key`."""
    return sobol_replicates(key, count, dimensions, 1)


def sobol_replicates(key: Array, count: int, dimensions: int, sets: int) -> Array:
    """Sets of `count` such points one after another, each with its own scramble and shift."""
    from scipy.stats import qmc

    points = np.array(
        [
            qmc.Sobol(dimensions, bits=SOBOL_BITS, rng=index).random_base2((count - 1).bit_length())
            for index in range(sets)
        ]
    )
    return _shifted((points[:, :count] * 2**SOBOL_BITS).astype(np.uint32), key)


@jax.jit
def _shifted(digits: Array, key: Array) -> Array:
    sets, _, dimensions = digits.shape
    shift = jax.random.bits(key, (sets, 1, dimensions), jnp.uint32) >> (32 - SOBOL_BITS)
    return (((digits ^ shift).astype(float) + 0.5) / 2**SOBOL_BITS).reshape(-1, dimensions)
