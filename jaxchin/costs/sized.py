"""Any cost: FLOPs a token as functions of the model's size."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jaxchin.core.domains import Domain
from jaxchin.core.numerics import Numbers, log
from jaxchin.core.pytrees import pytree
from jaxchin.core.records import common_shape
from jaxchin.core.roots import Function, rising_root, with_root_derivative
from jaxchin.costs.model import DENSE, SERVING, TRAINING, CostModel
from jaxchin.laws.base import LOG_PLENTY
from jaxchin.laws.own import OwnLaw

# A step along a budget that is shorter than this follows the slope at its midpoint.
SHORT_STEP = 0.05


@pytree
@dataclasses.dataclass(frozen=True)
class Cost:
    """FLOPs a token as pure, rising functions of N. Serving defaults to a third of training.

    To trace or differentiate a function's own numbers, make it a `jax.tree_util.Partial`.

    >>> import jaxchin as jc
    >>> cost = Cost(lambda n: 6 * n + 12 * 8192 * (n / 18432**0.5) ** (2 / 3))
    >>> print(f"{jc.optimal_split(1e22, cost=cost).params:.3g}")
    8.85e+09
    """

    training: Callable[[Array], Array]
    serving: Callable[[Array], Array] | None = None

    def __post_init__(self) -> None:
        for name, function in vars(self).items():  # So that it can be an argument of a user's jit.
            if callable(function) and jax.tree_util.all_leaves([function]):
                vars(self)[name] = Partial(function)


def _of_size(function: Callable[[Array], Array], params: Array, tokens: Array) -> Array:
    return function(params) + jnp.zeros_like(tokens)


@pytree
@dataclasses.dataclass(frozen=True, repr=False)
class SizedCost(CostModel):
    """A `Cost` behind the interface. Each function is held as a law that ignores D."""

    functions: dict[str, OwnLaw] = dataclasses.field(default_factory=dict)

    closes_over: ClassVar[bool] = True
    linear: ClassVar[bool] = False

    @classmethod
    def of(cls, cost: Cost) -> Self:
        if not isinstance(cost, Cost) or not callable(cost.training):
            raise TypeError(f"cost must be a Cost of functions of N, got {cost!r}")
        given = {name: function for name, function in vars(cost).items() if function is not None}
        return cls(
            functions={
                name: OwnLaw.of(Partial(_of_size, function)) for name, function in given.items()
            }
        )

    def per_token(self, log_params: Array) -> tuple[Array, Array]:
        found = {name: law.loss_at(log_params, log_params) for name, law in self.functions.items()}
        return found["training"], found.get("serving", found["training"] * (SERVING / TRAINING))

    def _logs(self, log_params: Array) -> tuple[Array, Array]:
        """ln of training's FLOPs a token, and serving's over them."""
        training, serving = self.per_token(log_params)
        if "serving" not in self.functions:
            return log(training), jnp.full_like(training, SERVING / TRAINING)
        return log(training), serving * jnp.exp(-log(training))

    def flops(self, params: Array, tokens: Array, served: Array | None) -> Array:
        training, serving = self.per_token(log(params))
        return training * tokens if served is None else training * tokens + serving * served

    def log_flops(self, log_params: Array, log_tokens: Array, served: Array | None) -> Array:
        training, ratio = self._logs(log_params)
        if served is None:
            return training + log_tokens
        return training + log_tokens + jnp.log1p(ratio * served * jnp.exp(-log_tokens))

    def params_for(self, budget: Array, tokens: Array, served: Array | None) -> Array:
        return jnp.exp(self.log_params_for(budget, log(tokens), served))

    def log_params_for(self, budget: Array, log_tokens: Array, served: Array | None) -> Array:
        return _log_size(
            lambda size: self.log_flops(size, log_tokens, served) - log(budget),
            DENSE.log_params_for(budget, log_tokens, served),
        )

    def tokens_for(self, budget: Array, params: Array, served: Array | None) -> Array:
        training, ratio = self._logs(log(jnp.minimum(params, math.exp(LOG_PLENTY / 2))))
        tokens = jnp.exp(log(budget) - training)
        return tokens if served is None else tokens - ratio * served

    def log_exchange(self, log_params: Array, log_tokens: Array, served: Array | None) -> Array:
        (_, ratio), (growth, ratio_slope) = jax.jvp(
            self._logs, (log_params,), (jnp.ones_like(log_params),)
        )
        if served is None:
            return -log(growth)
        return -log(growth + (growth * ratio + ratio_slope) * served * jnp.exp(-log_tokens))

    def params_step(
        self, log_params: Array, log_tokens: Array, step: Array, served: Array | None
    ) -> Array:
        budget = jnp.exp(self.log_flops(log_params, log_tokens, served))
        rough = -step * jnp.exp(self.log_exchange(log_params, log_tokens, served))
        middle = log_params + rough / 2, log_tokens + step / 2
        return jnp.where(
            jnp.abs(step) < SHORT_STEP,
            -step * jnp.exp(self.log_exchange(*middle, served)),
            self.log_params_for(budget, log_tokens + step, served) - log_params,
        )

    def tokens_step(
        self, log_params: Array, log_tokens: Array, step: Array, served: Array | None
    ) -> Array:
        # Along a budget dD / d ln N is smooth, even where D itself runs out.
        slope = jnp.exp(-self.log_exchange(log_params + step / 2, log_tokens, served))
        unserved = jnp.exp(-self.log_exchange(log_params + step / 2, log_tokens, None))
        return jnp.log1p(jnp.expm1(-step * unserved) * slope / unserved)

    def log_params_at_ratio(self, budget: Array, ratio: Array, served: Array | None) -> Array:
        return _log_size(
            lambda size: self.log_flops(size, size + log(ratio), served) - log(budget),
            DENSE.log_params_at_ratio(budget, ratio, served),
        )

    # Its numbers are those of its functions.

    @property
    def numbers(self) -> dict[str, Numbers]:
        return {f"{f}.{k}": v for f, law in self.functions.items() for k, v in law.numbers.items()}

    def domain(self, name: str) -> Domain:
        function, _, leaf = name.partition(".")
        return self.functions[function].domain(leaf)

    def _with_each(self, change: Callable[[str, OwnLaw], OwnLaw]) -> Self:
        return dataclasses.replace(
            self, functions={k: change(k, v) for k, v in self.functions.items()}
        )

    def with_numbers(self, numbers: Mapping[str, Numbers]) -> Self:
        return self._with_each(lambda f, law: law.map(lambda k, v: numbers.get(f"{f}.{k}", v)))

    def ready(self, dtype: Any) -> Self:
        return self._with_each(lambda _, law: law.ready(dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return common_shape({name: law.shape for name, law in self.functions.items()})

    def screened(self, rank: int, dtype: Any) -> tuple[Self, Array]:
        pairs = {name: law.screened(rank, dtype) for name, law in self.functions.items()}
        cost = self._with_each(lambda name, _: pairs[name][0])
        training, serving = cost.per_token(jnp.full((1,) * rank, LOG_PLENTY / 4, dtype))
        good = (training > 0) & (serving >= 0)
        for _, finite in pairs.values():
            good &= finite
        return cost, good


def _log_size(overspend: Function, dense: Array) -> Array:
    """The root of `overspend`, from where 6ND + 2NT has it. NaN if no size is cheap enough."""
    start = lax.stop_gradient(dense + jnp.zeros_like(overspend(dense)))
    root = rising_root(
        lambda size: overspend(size) / 2, start, (-LOG_PLENTY / 4, LOG_PLENTY), reach=4.0
    )
    return jnp.where(root.found, with_root_derivative(overspend, root.x, root.found), jnp.nan)
