"""What solvers and analyses may ask of a cost, and the default one: 6ND + 2NT."""

import dataclasses
import math
from collections.abc import Mapping
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxchin.core.numerics import Numbers, log, with_derivative_of
from jaxchin.core.pytrees import STATIC, pytree
from jaxchin.core.records import Record

# FLOPs per parameter and token: two forward, and in training four more backward.
TRAINING = 6.0
SERVING = 2.0


@pytree
@dataclasses.dataclass(frozen=True, repr=False)
class CostModel(Record):
    """6ND + 2NT. Any other cost overrides each of its formulas. `served` is T, or None.

    Attributes:
        covers_serving: Whether a budget pays for serving as well as for training.
    """

    covers_serving: bool = dataclasses.field(default=True, metadata=STATIC)

    is_plain: ClassVar[bool] = False
    # Whether it is proportional to N, so that the power law's closed forms hold.
    linear: ClassVar[bool] = True

    @property
    def numbers(self) -> dict[str, Numbers]:
        return {}

    def with_numbers(self, numbers: Mapping[str, Numbers]) -> Self:
        return self

    def covering(self, serving: bool) -> Self:
        return dataclasses.replace(self, covers_serving=serving)

    def paid(self, served: Array | None) -> Array | None:
        """The tokens served that a budget pays for."""
        return served if self.covers_serving else None

    def per_token(self, log_params: Array) -> tuple[Array, Array]:
        """The FLOPs to train on one token, and to serve one."""
        return TRAINING * jnp.exp(log_params), SERVING * jnp.exp(log_params)

    def flops(self, params: Array, tokens: Array, served: Array | None) -> Array:
        return params * flops_per_param(tokens, served)

    def log_flops(self, log_params: Array, log_tokens: Array, served: Array | None) -> Array:
        return log_params + _log_flops_per_param(log_tokens, served)

    def params_for(self, budget: Array, tokens: Array, served: Array | None) -> Array:
        """N = C / (6D + 2T)."""
        return budget / flops_per_param(tokens, served)

    def log_params_for(self, budget: Array, log_tokens: Array, served: Array | None) -> Array:
        return log(budget) - _log_flops_per_param(log_tokens, served)

    def tokens_for(self, budget: Array, params: Array, served: Array | None) -> Array:
        """D = (C / N - 2T) / 6, which is negative where serving alone costs more than C."""
        # JAX's derivative of a quotient squares the divisor, which can overflow float32.
        per_param = with_derivative_of(budget / params, jnp.exp(log(budget) - log(params)))
        return (per_param if served is None else per_param - SERVING * served) / TRAINING

    def log_exchange(self, log_params: Array, log_tokens: Array, served: Array | None) -> Array:
        """ln(-d ln N / d ln D) along a budget, which is training's share of it."""
        return _log_flops_per_param(log_tokens, None) - _log_flops_per_param(log_tokens, served)

    def params_step(
        self, log_params: Array, log_tokens: Array, step: Array, served: Array | None
    ) -> Array:
        """The step in ln N that pays for a step in ln D, without cancellation."""
        ratio = serving_ratio(log_tokens, served)
        growth = jnp.expm1(step) / (1 + ratio)  # Of 6D + 2T.
        return -jnp.where(
            growth > -0.5, jnp.log1p(growth), jnp.log((jnp.exp(step) + ratio) / (1 + ratio))
        )

    def tokens_step(
        self, log_params: Array, log_tokens: Array, step: Array, served: Array | None
    ) -> Array:
        """The step in ln D that pays for a small step in ln N, without cancellation."""
        return jnp.log1p(jnp.expm1(-step) * (1 + serving_ratio(log_tokens, served)))

    def log_params_at_ratio(self, budget: Array, ratio: Array, served: Array | None) -> Array:
        """ln N of the model that spends the budget on `ratio` tokens a parameter."""
        # The root of 6rN^2 + 2TN = C, as the size without serving over a factor that cannot cancel.
        unserved = (log(budget) - log(TRAINING * ratio)) / 2
        if served is None:
            return unserved
        return unserved - jnp.arcsinh(SERVING / 2 * served * jnp.exp(unserved - log(budget)))


DENSE = CostModel()


def flops_per_param(tokens: Array, served: Array | None) -> Array:
    """6D + 2T."""
    return TRAINING * tokens if served is None else TRAINING * tokens + SERVING * served


def serving_ratio(log_tokens: Array, served: Array | None) -> Array:
    """Serving FLOPs over training FLOPs, T / 3D. Smooth at T = 0, as a form in ln T is not."""
    if served is None:
        return jnp.zeros_like(log_tokens)
    return SERVING / TRAINING * served * jnp.exp(-log_tokens)


def _log_flops_per_param(log_tokens: Array, served: Array | None) -> Array:
    if served is None:
        return math.log(TRAINING) + log_tokens
    return _log_lifetime(log_tokens, served)


@jax.custom_jvp
def _log_lifetime(log_tokens: Array, served: Array) -> Array:
    return jnp.log(flops_per_param(jnp.exp(log_tokens), served))


@_log_lifetime.defjvp
def _log_lifetime_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Written out, it neither cancels when serving dominates nor keeps D in memory."""
    result = _log_lifetime(*primals)
    training_share = jnp.exp(math.log(TRAINING) + primals[0] - result)
    return result, tangents[0] * training_share + tangents[1] * SERVING * jnp.exp(-result)
