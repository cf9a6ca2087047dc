"""Dollars and GPU-hours. They only rescale the budget and T, so they need no solver."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxchin.core.dispatch import elementwise
from jaxchin.core.domains import Count, Load, NonNegative, Positive, Share
from jaxchin.core.numerics import Numbers, log
from jaxchin.core.pytrees import pytree
from jaxchin.core.records import Record, record
from jaxchin.costs.flops import costed
from jaxchin.costs.model import DENSE, CostModel
from jaxchin.costs.sized import Cost

SECONDS_PER_HOUR = 3600.0


@record
class Hardware(Record):
    """One accelerator's peak FLOP/s, the share of it that the work reaches, and its hourly price.

    At the default price of 1, every cost is in GPU-hours.
    """

    peak_flops: Positive
    utilisation: Share
    price: Positive = 1.0

    def log_cost_per_flop(self) -> Array:
        return log(self.price) - log(SECONDS_PER_HOUR * self.peak_flops * self.utilisation)


class Bill(NamedTuple):
    """The cost of each phase."""

    training: Array
    prefill: Array
    decode: Array

    @property
    def total(self) -> Array:
        return self.training + self.prefill + self.decode


@pytree
@dataclass(frozen=True)
class Pricing:
    """The hardware for training, prefill and decode, and the tokens served in each phase.

    Decode defaults to the prefill hardware, and prefill to the training hardware.

    >>> import jaxchin as jc
    >>> pricing = Pricing(Hardware(1e15, 0.4, price=2.0), output_tokens=1e12)
    >>> split = jc.optimal_split(pricing.budget(1e6), inference_tokens=pricing.inference_tokens)
    >>> bill = pricing.bill(split.params, split.tokens)
    >>> print(f"{split.params:.3g} parameters, ${bill.total:.3g}")
    5.79e+10 parameters, $1e+06
    """

    training: Hardware
    prefill: Hardware | None = None
    decode: Hardware | None = None
    prompt_tokens: Numbers = 0.0
    output_tokens: Numbers = 0.0

    def budget(self, cost: Numbers) -> Array:
        """The budget, in FLOPs at training's price, that `cost` pays for."""
        return _budget(cost=cost, training=self._phases()["training"])

    def cost(self, flops: Numbers) -> Array:
        """The inverse of `budget`: what a split's `total_flops` cost."""
        return _cost(flops=flops, training=self._phases()["training"])

    @property
    def inference_tokens(self) -> Array:
        """The effective T: tokens that, served at training's price a FLOP, cost the same."""
        return _effective_tokens(**self._phases(), **self._served())

    def bill(
        self,
        params: Numbers,
        tokens: Numbers,
        unit: Literal["price", "hours"] = "price",
        *,
        cost: Cost | None = None,
    ) -> Bill:
        """What a model costs in each phase, at the hardware's prices or in GPU-hours."""
        if unit not in ("price", "hours"):
            raise ValueError(f'unit must be "price" or "hours", got {unit!r}')
        return _bill(
            unit, params=params, tokens=tokens, **self._phases(), **self._served(), **costed(cost)
        )

    def in_hours(self) -> "Pricing":
        """The same work with no prices, so that its costs and budgets are in GPU-hours."""
        phases = {
            name: phase.with_numbers({"price": 1.0}) for name, phase in self._phases().items()
        }
        return dataclasses.replace(self, **phases)

    def _phases(self) -> dict[str, Hardware]:
        prefill = self.prefill or self.training
        phases = {"training": self.training, "prefill": prefill, "decode": self.decode or prefill}
        for name, hardware in phases.items():
            if not isinstance(hardware, Hardware):
                raise TypeError(f"{name} must be a Hardware, got {hardware!r}")
        return phases

    def _served(self) -> dict[str, Any]:
        return {"prompt_tokens": self.prompt_tokens, "output_tokens": self.output_tokens}


@elementwise
def _budget(cost: Positive, training: Hardware) -> Array:
    return cost * jnp.exp(-training.log_cost_per_flop())


@elementwise
def _cost(flops: NonNegative, training: Hardware) -> Array:
    return flops * jnp.exp(training.log_cost_per_flop())


@elementwise
def _effective_tokens(
    training: Hardware,
    prefill: Hardware,
    decode: Hardware,
    prompt_tokens: Load,
    output_tokens: Load,
) -> Array:
    def dearer(serving: Hardware) -> Array:
        return jnp.exp(serving.log_cost_per_flop() - training.log_cost_per_flop())

    return prompt_tokens * dearer(prefill) + output_tokens * dearer(decode)


@elementwise
def _bill(
    unit: str,
    params: Count,
    tokens: Count,
    training: Hardware,
    prefill: Hardware,
    decode: Hardware,
    prompt_tokens: Load,
    output_tokens: Load,
    cost: CostModel = DENSE,
) -> Bill:
    train, serve = cost.per_token(log(params))

    def phase(hardware: Hardware, per_token: Array, count: Array) -> Array:
        spent = per_token * jnp.exp(hardware.log_cost_per_flop()) * count
        return spent / hardware.price if unit == "hours" else spent

    return Bill(
        phase(training, train, tokens),
        phase(prefill, serve, prompt_tokens),
        phase(decode, serve, output_tokens),
    )
