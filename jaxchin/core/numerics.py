"""Small operations that keep values and derivatives right in float32."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

# Python numbers, lists, NumPy and JAX arrays and pandas columns share no useful static type.
Numbers: TypeAlias = Any


@jax.custom_jvp
def log(x: Array) -> Array:
    """The logarithm. JAX's own second derivative needs x**-2, which underflows for a budget."""
    return jnp.log(x)


@log.defjvp
def _log_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    result = log(*primals)
    return result, tangents[0] * jnp.exp(-result)


@jax.custom_jvp
def log_add(first: Array, second: Array) -> Array:
    """ln(e^first + e^second), of which one may be -inf. Its derivatives reuse its one exp."""
    return jnp.maximum(first, second) + jnp.log(1 + jnp.exp(-jnp.abs(first - second)))


@log_add.defjvp
def _log_add_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    share, rest = _shares(primals[0] - primals[1])
    return log_add(*primals), share * tangents[0] + rest * tangents[1]


@jax.custom_jvp
def _shares(log_odds: Array) -> tuple[Array, Array]:
    small = jnp.exp(-jnp.abs(log_odds))
    major = 1 / (1 + small)
    return jnp.where(log_odds > 0, major, small * major), jnp.where(
        log_odds > 0, small * major, major
    )


@_shares.defjvp
def _shares_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    share, rest = _shares(*primals)
    moved = share * rest * tangents[0]
    return (share, rest), (moved, -moved)


@jax.custom_jvp
def with_derivative_of(value: Array, stand_in: Array) -> Array:
    """`value`, with every derivative of `stand_in`, which is computed only if one is taken."""
    return value


@with_derivative_of.defjvp
def _stand_in_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    return with_derivative_of(*primals), tangents[1]


def nan_unless(keep: Array, value: Array) -> Array:
    """NaN where `keep` is false. Not for values that are differentiated.

    XLA's CPU compiler stores the result of a division, but repeats a `where` in each consumer
    and keeps all that feeds it as whole arrays, which doubles the time of a large solve.
    """
    return value / jnp.where(keep, jnp.ones_like(value), jnp.nan)


def stored(values: Any) -> Any:
    """Arrays that are computed once and kept.

    For a GPU, XLA would otherwise unroll all that leads to them inside each reduction of them,
    which takes seconds to compile.
    """
    return jax.lax.optimization_barrier(values)


def positive(value: Array) -> Array:
    """Whether each element is above zero and finite."""
    return (value > 0) & (value < jnp.inf)


def count_true(mask: Array) -> Array:
    """The true elements along the last axis, which is kept. Exact up to 2**24."""
    # XLA's CPU compiler adds floats several times as fast as integers.
    return mask.sum(axis=-1, keepdims=True, dtype=jnp.float32).astype(jnp.int32)


def any_true(mask: Array) -> Array:
    """Whether any element along the last axis is true. That axis is kept."""
    # On a CPU, `any` takes three kernels to compile and a sum takes one.
    return count_true(mask) > 0


def slope(function: Callable[[Array], Array], x: Array) -> Array:
    """The derivative of an elementwise function, for every element at once."""
    return jax.jvp(function, (x,), (jnp.ones_like(x),))[1]


def rounding(value: Array) -> Array:
    """The size of one rounding error in `value`."""
    return float(jnp.finfo(value.dtype).eps) * jnp.abs(value)


def finite_log(count: Array) -> Array:
    """The logarithm of a count that may be infinite, such as a cap, with a finite derivative."""
    return log(jnp.minimum(count, float(jnp.finfo(count.dtype).max) / 8))
