"""The power law, L = E + A / N^alpha + B / D^beta, and its coupled form."""

import math
from collections.abc import Mapping
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxchin.core.domains import NonNegative, Positive
from jaxchin.core.numerics import log, log_add
from jaxchin.core.records import record
from jaxchin.laws.base import LossLaw


@record
class Law(LossLaw):
    """L = E + ((A / N^alpha)^(1/k) + (B / D^beta)^(1/k))^k, for N parameters and D tokens.

    With k left out it is L = E + A / N^alpha + B / D^beta (Hoffmann et al. 2022), and has five
    leaves. The smaller the coupling k, the more the larger term alone decides the loss.

    The fields may be arrays, so thousands of samples are one `Law`, and it indexes like one.

    >>> import numpy as np
    >>> Law(1.8, 480.0, 2100.0, np.array([0.34, 0.35, 0.36]), 0.37)[:, None].shape
    (3, 1)
    >>> print(f"{Law(1.5, 90, 120, 0.25, 0.22, k=0.45)(7e9, 1e12):.4f}")
    1.9012
    """

    E: NonNegative
    A: Positive
    B: Positive
    alpha: Positive
    beta: Positive
    k: Positive = 1

    omitted: ClassVar[Mapping[str, int]] = {"k": 1}
    power_terms: ClassVar[Mapping[str, tuple[str, int]]] = {"alpha": ("A", 0), "beta": ("B", 1)}

    def __init_subclass__(cls) -> None:
        # The solvers would take it for this formula, whatever it overrides.
        raise TypeError("Law cannot be subclassed: make your law a pytree that holds one")

    @property
    def coupled(self) -> bool:
        return "k" in vars(self)

    @property
    def form(self) -> str:
        return "coupled" if self.coupled else "chinchilla"

    @property
    def formula(self) -> str:
        size, data = f"{self.A:.6g}/N^{self.alpha:.6g}", f"{self.B:.6g}/D^{self.beta:.6g}"
        if not self.coupled:
            return f"L = {self.E:.6g} + {size} + {data}"
        return f"L = {self.E:.6g} + (({size})^(1/k) + ({data})^(1/k))^k, k = {self.k:.6g}"

    @property
    def closed_form(self) -> Self:
        return self

    @property
    def convex(self) -> bool:
        return True

    def log_terms(self, log_params: Array, log_tokens: Array) -> tuple[Array, Array]:
        """ln(A / N^alpha) and ln(B / D^beta)."""
        # Negating the exponents, not the products, spares a gradient two whole arrays.
        return log(self.A) + -self.alpha * log_params, log(self.B) + -self.beta * log_tokens

    def _log_sum(self, size_term: Array, data_term: Array) -> Array:
        """ln(L - E) from the terms' logarithms. The terms to the power 1/k would overflow."""
        return self.k * log_add(size_term * (1 / self.k), data_term * (1 / self.k))

    def _sum(self, size_term: Array, data_term: Array) -> Array:
        if self.coupled:
            return self.E + jnp.exp(self._log_sum(size_term, data_term))
        return self.E + jnp.exp(size_term) + jnp.exp(data_term)

    def loss_at(self, log_params: Array, log_tokens: Array) -> Array:
        return self._sum(*self.log_terms(log_params, log_tokens))

    def height(self, log_params: Array, log_tokens: Array) -> Array:
        """ln(L - E)."""
        return self._log_sum(*self.log_terms(log_params, log_tokens))

    def height_of(self, loss: Array) -> Array:
        return log(jnp.where(loss > self.E, loss - self.E, 1))

    def without_floor(self) -> Self:
        return self.with_numbers({"E": jnp.zeros_like(self.E)})

    @property
    def gives_change(self) -> bool:
        return True

    def change(
        self, log_params: Array, log_tokens: Array, params_step: Array, tokens_step: Array
    ) -> Array:
        size_term, data_term = self.log_terms(log_params, log_tokens)
        size_step, data_step = -self.alpha * params_step, -self.beta * tokens_step
        if not self.coupled:
            return jnp.exp(size_term) * jnp.expm1(size_step) + jnp.exp(data_term) * jnp.expm1(
                data_step
            )
        height = self._log_sum(size_term, data_term)
        # A share that has underflowed must not meet a growth that has overflowed.
        most = 0.9 * math.log(jnp.finfo(height.dtype).max)
        growth = sum(
            jnp.exp((term - height) / self.k) * jnp.expm1(jnp.minimum(step / self.k, most))
            for term, step in ((size_term, size_step), (data_term, data_step))
        )
        return jnp.exp(height) * jnp.expm1(self.k * jnp.log1p(jnp.maximum(growth, -1)))

    def loss_change(
        self, params: Array, tokens: Array, log_params_step: Array, log_tokens_step: Array
    ) -> Array:
        """How the loss changes when ln N and ln D take a step, without subtracting two losses."""
        return self.change(log(params), log(tokens), log_params_step, log_tokens_step)

    def imbalance(self, log_params: Array, log_tokens: Array, log_exchange: Array) -> Array:
        size_term, data_term = self.log_terms(log_params, log_tokens)
        return (size_term - data_term) / self.k + log(self.alpha) - log(self.beta) + log_exchange

    def floor(self, log_params: Array, log_tokens: Array) -> Array:
        # So low that a term rounds to nothing, yet with a finite derivative.
        nothing, counts = -1e4, (log_params, log_tokens)
        terms = self.log_terms(*(jnp.where(count < jnp.inf, count, 0) for count in counts))
        pairs = zip(counts, terms, strict=True)
        return self._sum(*(jnp.where(count < jnp.inf, term, nothing) for count, term in pairs))

    def log_tokens_for(self, loss: Array, log_params: Array) -> tuple[Array, Array]:
        size_term = self.log_terms(log_params, log_params)[0]
        return self._log_count_for(loss, size_term, self.B, self.beta)

    def log_params_for(self, loss: Array, log_tokens: Array) -> tuple[Array, Array]:
        data_term = self.log_terms(log_tokens, log_tokens)[1]
        return self._log_count_for(loss, data_term, self.A, self.alpha)

    def _log_count_for(
        self, loss: Array, other_term: Array, constant: Array, exponent: Array
    ) -> tuple[Array, Array]:
        height = self.height_of(loss)
        reachable = (loss > self.E) & (other_term < height)
        share = -jnp.expm1(jnp.where(reachable, other_term - height, -1) / self.k)
        return log_count(constant, exponent, height + self.k * log(share)), reachable


def log_count(constant: Array, exponent: Array, log_term: Array) -> Array:
    """The logarithm of the count at which constant / count^exponent equals a term."""
    return (log(constant) - log_term) / exponent


def parts_of_loss(
    log_loss: Array, floor_odds: Array, past_best: Array, alpha: Array, beta: Array, k: Array
) -> tuple[Array, list[Array]]:
    """E and the two terms' logarithms at one model, from how the law looks there.

    Args:
        floor_odds: The logit of E's share of the loss.
        past_best: ln of the model's D/N over the best for its compute.
    """
    # The log odds of the size term against the data term, inside the bracket.
    odds = jnp.clip((alpha + beta) * past_best / (2 * k) - jnp.log(alpha / beta), -20, 20)
    reducible = log_loss - jax.nn.softplus(floor_odds)
    terms = [reducible - k * jax.nn.softplus(side * odds) for side in (-1, 1)]
    return jnp.exp(log_loss) * jax.nn.sigmoid(floor_odds), terms


# Besiroglu et al. 2024. It stands here, not with the other presets, as every function's default.
REFIT = Law(E=1.8172, A=482.01, B=2085.43, alpha=0.3478, beta=0.3658)
