"""Runs a user's formula with powers and quotients that are fast and safe to differentiate.

XLA's CPU compiler does not vectorise a power, and each of its derivatives is another power. JAX's
derivatives of a quotient square and cube the divisor, which float32 cannot hold for a token count.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxchin.core.inputs import is_float
from jaxchin.core.numerics import log, with_derivative_of


def run_formula(formula: Callable[..., Array], *positives: Array) -> Array:
    """`formula(*positives)`, for arguments that are known to be positive."""
    traced = jax.make_jaxpr(lambda *arguments: formula(*arguments))(*positives)
    program = traced.jaxpr

    def rewritten(equation: Any) -> Any:
        types = tuple(operand.aval for operand in equation.invars)
        if equation.primitive not in (lax.pow_p, lax.div_p) or not all(map(is_float, types)):
            return equation
        positive = any(equation.invars[0] is argument for argument in program.invars)
        power = _power_of_positive if positive else _power
        (call,) = jax.make_jaxpr(power if equation.primitive is lax.pow_p else _quotient)(
            *types
        ).eqns
        return equation.replace(primitive=call.primitive, params=call.params)

    program = program.replace(eqns=list(map(rewritten, program.eqns)))
    return jaxpr_as_fun(ClosedJaxpr(program, traced.consts))(*positives)[0]


@jax.custom_jvp
def _reciprocal(x: Array) -> Array:
    return 1 / x


@_reciprocal.defjvp
def _reciprocal_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    result = _reciprocal(*primals)
    return result, -(tangents[0] * result) * result


@jax.jit
def _quotient(dividend: Array, divisor: Array) -> Array:
    return with_derivative_of(dividend / divisor, dividend * _reciprocal(divisor))


@jax.jit
def _power_of_positive(base: Array, exponent: Array) -> Array:
    return jnp.exp(exponent * log(base))


@jax.jit
def _power(base: Array, exponent: Array) -> Array:
    power = _power_of_positive(jnp.where(base == 0, 1, jnp.abs(base)), exponent)
    whole, even = (jnp.floor(part) == part for part in (exponent, exponent / 2))
    of_negative = jnp.where(even, power, jnp.where(whole, -power, jnp.nan))
    zero = jnp.where(base == 0, base, 0)  # It carries the slope of x, and the curvature of x^2.
    vanishing = jnp.where(exponent == 1, zero, jnp.where(exponent == 2, zero * zero, 0))
    of_zero = jnp.where(exponent > 0, vanishing, jnp.where(exponent == 0, power, jnp.inf))
    return jnp.where(base == 0, of_zero, jnp.where(base < 0, of_negative, power))
