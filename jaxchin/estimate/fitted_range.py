"""The runs behind a law, and how far a model lies beyond them."""

import functools
import operator
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.dispatch import elementwise
from jaxchin.core.domains import Count
from jaxchin.core.numerics import Numbers, log
from jaxchin.costs.model import TRAINING

# Beyond this factor in size, tokens or their ratio, or its square in compute, which is their
# product, a loss is arithmetic and not evidence.
FAR = 10.0
# No language model is this small, so counts below it are probably in millions or billions.
LEAST_RAW_PARAMS, LEAST_RAW_TOKENS = 1e5, 1e7


class Extrapolation(NamedTuple):
    """Factors by which a model lies above (over 1) or below (under 1) the runs; 1 is inside."""

    params: Array
    tokens: Array
    tokens_per_param: Array
    flops: Array

    def worst(self) -> tuple[np.ndarray, np.ndarray]:
        """The factor that is furthest from 1, and the name of its measure."""
        factors = np.array(self)
        with np.errstate(divide="ignore"):
            furthest = np.abs(np.log(factors)).argmax(axis=0)
        return np.choose(furthest, factors), np.array(self._fields, object)[furthest]

    @property
    def far(self) -> Array:
        """Whether the law's loss is arithmetic and not evidence there."""
        limits = FAR, FAR, FAR, FAR**2
        beyond = [(by > limit) | (by < 1 / limit) for by, limit in zip(self, limits, strict=True)]
        return functools.reduce(operator.or_, beyond)


@dataclass(frozen=True)
class FittedRange:
    """The least and greatest value among the runs, and their geometric mean N and D."""

    params: tuple[float, float]
    tokens: tuple[float, float]
    tokens_per_param: tuple[float, float]
    flops: tuple[float, float]
    centre: tuple[float, float]

    @classmethod
    def of(cls, params: np.ndarray, tokens: np.ndarray) -> "FittedRange":
        measures = params, tokens, tokens / params, TRAINING * params * tokens
        size, data, ratio, flops = ((float(m.min()), float(m.max())) for m in measures)
        centre = float(np.exp(np.log(params).mean())), float(np.exp(np.log(tokens).mean()))
        return cls(size, data, ratio, flops, centre)

    @property
    def problems(self) -> tuple[str, ...]:
        """Why a budget in FLOPs means nothing to a law that was fitted to these counts."""
        return tuple(
            f"their largest {noun} count is {largest:g}, which looks like millions or billions; "
            "the exponents hold either way, but A, B and budgets need whole counts"
            for noun, largest, least in (
                ("parameter", self.params[1], LEAST_RAW_PARAMS),
                ("token", self.tokens[1], LEAST_RAW_TOKENS),
            )
            if largest < least
        )

    def extrapolation(self, params: Numbers, tokens: Numbers) -> Extrapolation:
        """How far a model lies outside the runs, on all four measures.

        A model can be inside on size and on tokens, yet far outside on their ratio.
        """
        return _extrapolation(self, params=params, tokens=tokens)

    def onward(self) -> list[float]:
        """The largest run's compute, and ten and a hundred times it."""
        return [self.flops[1] * factor for factor in (1, 10, 100)]

    def model_for(self, budgets: Numbers) -> tuple[np.ndarray, np.ndarray]:
        """N and D that spend each budget at the runs' typical ratio."""
        ratio = self.centre[1] / self.centre[0]
        params = np.sqrt(np.asarray(budgets) / (TRAINING * ratio))
        return params, params * ratio

    def furthest(self, params: float, tokens: float) -> tuple[float, str]:
        """For one model, the factor that is furthest from 1, and the name of its measure."""
        factor, measure = self.extrapolation(params, tokens).worst()
        return float(factor), str(measure)

    def log_distances(self, size: Array, data: Array) -> Extrapolation:
        """The logarithms of `extrapolation`, from ln N and ln D."""
        measures = size, data, data - size, size + data + float(np.log(TRAINING))
        ends = np.log([self.params, self.tokens, self.tokens_per_param, self.flops]).tolist()
        return Extrapolation(
            *(value - jnp.clip(value, *end) for value, end in zip(measures, ends, strict=True))
        )


@elementwise
def _extrapolation(runs: FittedRange, params: Count, tokens: Count) -> Extrapolation:
    return Extrapolation(*map(jnp.exp, runs.log_distances(log(params), log(tokens))))
