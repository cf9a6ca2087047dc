"""A solver's answer."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.dispatch import elementwise
from jaxchin.core.domains import Count, Load, NonNegative
from jaxchin.core.numerics import Numbers, log, with_derivative_of
from jaxchin.core.pytrees import STATIC, pytree
from jaxchin.core.tabular import Parts, Tabular
from jaxchin.costs.flops import extra_cost, serving_share, total_flops
from jaxchin.costs.model import CostModel
from jaxchin.solve.problem import QUESTION


class Status(enum.IntEnum):
    """How one element of an answer came about. Those before `INVALID` are ok."""

    OPTIMAL = 0
    SIZE_CAP = 1
    TOKEN_CAP = 2
    BOTH_CAPS = 3
    FLAT = 4
    CHOSEN = 5
    INVALID = 6
    UNREACHABLE = 7
    GRID_EDGE = 8
    NOT_CONVERGED = 9
    OUT_OF_RANGE = 10

    @property
    def explanation(self) -> str:
        """One sentence that says what the status means."""
        return _EXPLANATIONS[self]

    @property
    def code(self) -> np.int8:
        """The status as it is stored in an array."""
        return np.int8(self)


_EXPLANATIONS = {
    Status.OPTIMAL: "No other split does better.",
    Status.SIZE_CAP: "The size cap binds: a larger model would do better.",
    Status.TOKEN_CAP: "The token cap binds: more tokens would do better.",
    Status.BOTH_CAPS: "Both caps bind, so part of the budget is left unspent.",
    Status.FLAT: "The bowl is flat: a range of sizes ties within rounding, "
    "and this is the smallest.",
    Status.CHOSEN: "The size was chosen by a rule or by you, not optimised.",
    Status.INVALID: "An input is NaN, infinite, negative, or zero where it must be positive.",
    Status.UNREACHABLE: "No model meets the request: the target is at or below the floor, "
    "or serving alone costs more than the budget.",
    Status.GRID_EDGE: "The best size is on the edge of your grid, so the optimum may lie outside.",
    Status.NOT_CONVERGED: "The search found no minimum: the law may have none at this budget, "
    "or its exponents are extreme.",
    Status.OUT_OF_RANGE: "The answer is too large or too small for this float type.",
}


def status_names(status: Numbers) -> np.ndarray:
    return np.array([member.name.lower() for member in Status], object)[np.asarray(status)]


def marked(status: Array, where: Array, mark: Status) -> Array:
    """The status with `mark` where it applies. No later step overwrites a failure."""
    return jnp.where(where & (status < Status.INVALID.code), mark.code, status)


def final_status(status: Array, valid: Array, in_range: Array) -> Array:
    """A search's status, once bad inputs and answers that no float holds are accounted for."""
    return jnp.where(valid, marked(status, ~in_range, Status.OUT_OF_RANGE), Status.INVALID.code)


@elementwise
def tokens_per_param(params: Count, tokens: Count) -> Array:
    return with_derivative_of(tokens / params, jnp.exp(log(tokens) - log(params)))


@pytree
@dataclass(frozen=True)
class Split(Tabular):
    """A model size and a token count, with the loss that they reach and a `Status`.

    `params`, `tokens`, `loss` and `status` have the broadcast shape of the question.
    `budget` or `target_loss`, `inference_tokens` and the caps are what was asked. They broadcast
    against the answer, and are None if they were not given.
    """

    params: Array
    tokens: Array
    loss: Array
    status: Array
    inference_tokens: Array | None = None
    budget: Array | None = None
    target_loss: Array | None = None
    max_params: Array | None = None
    max_tokens: Array | None = None
    # The FLOPs to train on a token and to serve one, unless they are 6N and 2N.
    flops_per_token: tuple[Array, Array] | None = field(default=None, repr=False)
    covers_serving: bool = field(default=True, repr=False, metadata=STATIC)

    @classmethod
    def of(
        cls,
        values: tuple[Array, Array, Array],
        status: Array,
        question: Mapping[str, Any],
        cost: CostModel,
    ) -> "Split":
        """From N, D and the loss, for a screened cost."""
        # At the answer's rank, the question still broadcasts once `vmap` adds an axis.
        asked = {
            name: jnp.expand_dims(given, range(status.ndim - given.ndim))
            for name in QUESTION
            if (given := question.get(name)) is not None
        }
        per_token = None if cost.linear else cost.per_token(log(jnp.nan_to_num(values[0], nan=1)))
        return cls(
            *values, status, **asked, flops_per_token=per_token, covers_serving=cost.covers_serving
        )

    @property
    def ok(self) -> Array:
        """Whether each element can be relied on."""
        return self.status < Status.INVALID.code

    @property
    def out_of_reach(self) -> Array:
        """Whether a target is under the floor, or so near it that its cost overflows."""
        return (self.status == Status.UNREACHABLE.code) | (self.status == Status.OUT_OF_RANGE.code)

    @property
    def tokens_per_param(self) -> Array:
        return tokens_per_param(params=self.params, tokens=self.tokens)

    @property
    def training_flops(self) -> Array:
        return self._flops(None)

    @property
    def total_flops(self) -> Array:
        return self._flops(self.inference_tokens)

    @property
    def serving_share(self) -> Array:
        """Serving's share of `total_flops`."""
        return serving_share(total=self.total_flops, training=self.training_flops)

    def _flops(self, served: Array | None) -> Array:
        if self.flops_per_token is None:
            return total_flops(self.params, self.tokens, served)
        training, serving = self.flops_per_token
        return _flops(training=training, serving=serving, tokens=self.tokens, served=served)

    def unspent(self, budget: Numbers) -> Array:
        """The FLOPs of `budget` left over, which is zero unless both caps bind."""
        spent = self.total_flops if self.covers_serving else self.training_flops
        both = self.status == Status.BOTH_CAPS.code
        return _unspent(budget=budget, flops=spent) * both.astype(self.params.dtype)

    def overhead(self, cheapest: "Split") -> Array:
        """The share of `cheapest`'s total FLOPs that this costs in addition."""
        return _overhead(flops=self.total_flops, cheapest=cheapest.total_flops)

    def parts(self) -> Parts:
        asked = {name: getattr(self, name) for name in QUESTION}
        asked["inference_tokens"] = 0.0 if self.inference_tokens is None else self.inference_tokens
        names = "params", "tokens", "tokens_per_param", "loss", "training_flops", "total_flops"
        return Parts(
            {k: np.broadcast_to(v, self.status.shape) for k, v in asked.items() if v is not None},
            {name: getattr(self, name) for name in names}
            | {
                "status": status_names(self.status),
                "serving_share": None if self.inference_tokens is None else self.serving_share,
            },
        )


@elementwise
def _unspent(budget: Count, flops: Count) -> Array:
    return budget - flops


@elementwise
def _overhead(flops: Count, cheapest: Count) -> Array:
    return extra_cost(log(flops), log(cheapest))


@elementwise
def _flops(training: Count, serving: NonNegative, tokens: Count, served: Load) -> Array:
    return training * tokens if served is None else training * tokens + serving * served
