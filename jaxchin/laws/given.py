"""Whatever a user passes as a law, wrapped once in the interface."""

from typing import Any, Protocol, TypeAlias, runtime_checkable

from jax import Array

from jaxchin.core.numerics import Numbers
from jaxchin.laws.base import LossLaw, checked_loss
from jaxchin.laws.named import law_of_posterior, posterior_in
from jaxchin.laws.own import OwnLaw
from jaxchin.laws.power import REFIT

# A Law, an Estimate, a posterior, or a user's pytree or function called as law(params, tokens).
AnyLaw: TypeAlias = Any


@runtime_checkable
class HoldsLaw(Protocol):
    def point_estimate(self, for_optimum: bool) -> LossLaw: ...


def as_law(law: AnyLaw, for_optimum: bool = True) -> LossLaw:
    """The law behind an argument. A fit that supports no optimum raises if it is asked for one."""
    if isinstance(law, LossLaw):
        return law
    if isinstance(law, HoldsLaw):
        return law.point_estimate(for_optimum)
    draws = None if callable(law) else posterior_in(law)
    return OwnLaw.of(law) if draws is None else law_of_posterior(draws)


def loss(params: Numbers, tokens: Numbers, law: AnyLaw = REFIT) -> Array:
    """The loss of a model of `params` parameters trained on `tokens` tokens.

    >>> print(f"{loss(70e9, 1.4e12):.4f}")
    1.9739
    """
    return checked_loss(params=params, tokens=tokens, law=as_law(law, for_optimum=False))
