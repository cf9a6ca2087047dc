"""From a budget to a run that can be launched."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from jaxchin.core.inputs import whole_number
from jaxchin.core.numerics import Numbers
from jaxchin.core.tabular import Parts, Tabular
from jaxchin.costs.flops import Covers
from jaxchin.costs.model import SERVING, TRAINING
from jaxchin.costs.shapes import USUAL_SHAPE, cost_like, nearest_shape
from jaxchin.costs.transformer import Counts, Transformer
from jaxchin.estimate.estimate import Estimate
from jaxchin.estimate.report import LEVEL
from jaxchin.laws.given import AnyLaw, loss
from jaxchin.laws.power import REFIT
from jaxchin.published import step_law
from jaxchin.published.presets import PRESETS
from jaxchin.solve.optimal import optimal_split
from jaxchin.solve.split import Status
from jaxchin.uncertainty.per_sample import PerSample
from jaxchin.uncertainty.robust import robust_size
from jaxchin.uncertainty.study import samples_of

USUAL_CONTEXT = 4096
# No real shape of the given proportions may be further than this from the recommended size.
MOST_MISS = 1.5
# A run of fewer steps than this does not get past its warm-up.
LEAST_STEPS = 100
AT_RISK = 0.95


@dataclasses.dataclass(frozen=True)
class RunPlan(Tabular):
    """A real model and how to train it. What needs samples is None for a law without any.

    Attributes:
        params: The shape's N, as the law counts it.
        recommended_params: The size that the shape was chosen to be near.
        loss_interval: 90% of the forecast for a fit, or else of the samples.
        safe_sizes, promised_waste: As in `robust_size`. The first is None where no size is safe.
        compute_at_risk: The mean and the 95% quantile of the share of the FLOPs wasted.
        flops_by_part: Each part's share of the training FLOPs.
        beyond_runs, beyond_step_law: The furthest factor outside those runs, and its measure.
    """

    params: int
    tokens: float
    loss: float
    training_flops: float
    serving_flops: float
    shape: Transformer
    context: int
    counts: Counts
    recommended_params: float
    steps: int
    batch_tokens: int
    learning_rate: float
    loss_interval: tuple[float, float] | None
    safe_sizes: tuple[float, float] | None
    promised_waste: float | None
    compute_at_risk: tuple[float, float] | None
    flops_by_part: dict[str, float]
    beyond_runs: tuple[float, str] | None
    beyond_step_law: tuple[float, str]

    @property
    def config(self) -> dict[str, Any]:
        """The shape as a Hugging Face config."""
        return self.shape.to_config(self.context)

    @property
    def batch_sequences(self) -> int:
        return self.batch_tokens // self.context

    @property
    def tokens_per_param(self) -> float:
        return self.tokens / self.params

    @property
    def serving_share(self) -> float:
        """Serving's share of the FLOPs over the model's life."""
        return self.serving_flops / (self.serving_flops + self.training_flops)

    def parts(self) -> Parts:
        everything = self.to_dict() | self.config
        return Parts({}, {k: v for k, v in everything.items() if type(v) in (int, float)})

    def to_dict(self) -> dict[str, Any]:
        """Plain data, with the shape as `config`."""
        return {k: v for k, v in vars(self).items() if k != "shape"} | {"config": self.config}


def plan_run(
    budget: Numbers | PerSample,
    law: AnyLaw = REFIT,
    *,
    context: int = USUAL_CONTEXT,
    like: Transformer = USUAL_SHAPE,
    inference_tokens: Numbers | PerSample = None,
    budget_covers: Covers = "lifetime",
    max_params: float | None = None,
    max_tokens: float | None = None,
    waste: float = 0.05,
    probability: float = 0.9,
) -> RunPlan:
    """The size to train as a real shape, with the tokens that then spend the budget.

    It runs on the host, for one budget. Where that or the load is a `PerSample`, the size allows
    for its spread, and the tokens are those of its median.

    Args:
        like: The proportions and the vocabulary to keep. The default is Llama 3 8B's.

    >>> plan = plan_run(5e23, context=8192)
    >>> print(f"{plan.shape.training_flops(8192) * plan.tokens:.6g}")
    5e+23
    """
    estimate = (
        PRESETS["refit"] if law is REFIT else law if isinstance(law, Estimate) else Estimate(law)
    )
    counts = estimate.counts or "total"
    if like.family == "gpt2":
        like = dataclasses.replace(like, positions=whole_number("context", context, 1))
    question = {
        "inference_tokens": inference_tokens,
        "max_params": max_params,
        "max_tokens": max_tokens,
        "cost": cost_like(like, context, counts),
        "budget_covers": budget_covers,
    }
    flops, served = _typical("budget", budget), _typical("inference_tokens", inference_tokens)
    size, risk = _recommended(estimate, budget, question, waste, probability)
    shape = nearest_shape(like, size, counts, max_params or math.inf)
    params, per_token = shape.count(counts), shape.training_flops(context)
    serving_flops = per_token * SERVING / TRAINING * served
    tokens = (flops - serving_flops * (budget_covers == "lifetime")) / per_token
    tokens = min(tokens, max_tokens or math.inf)
    if max(params / size, size / params) > MOST_MISS or tokens < LEAST_STEPS * context:
        raise ValueError(
            f"the budget is too small for any model of these proportions: it suits {size:.2g} "
            "parameters, so raise it, or keep a shape with a smaller vocabulary"
        )

    body = shape.non_embedding_params
    rate, batch = map(float, step_law.step_law(body, tokens))
    batch_tokens = context * _round_sequences(batch / context)
    runs = estimate.fitted_range
    return RunPlan(
        params=params,
        tokens=tokens,
        loss=float(loss(params, tokens, estimate)),
        training_flops=per_token * tokens,
        serving_flops=serving_flops,
        shape=shape,
        context=context,
        counts=shape.counting(counts),
        recommended_params=size,
        steps=math.ceil(tokens / batch_tokens),
        batch_tokens=batch_tokens,
        learning_rate=rate,
        loss_interval=_loss_interval(estimate, params, tokens),
        **risk,
        flops_by_part={k: v / per_token for k, v in shape.flops_by_part(context).items()},
        beyond_runs=runs.furthest(params, tokens) if runs else None,
        beyond_step_law=step_law.RUNS.furthest(body, tokens),
    )


def _typical(name: str, value: Numbers | PerSample) -> float:
    if isinstance(value, PerSample):
        return float(np.nanmedian(value.values))
    if np.ndim(value):
        raise ValueError(f"{name} must be a single number or a PerSample, since this plans one run")
    return float(value or 0)


def _recommended(
    estimate: Estimate, budget: Any, question: dict[str, Any], waste: float, probability: float
) -> tuple[float, dict[str, Any]]:
    """The size to train, and what is known of its risk."""
    varies = any(isinstance(value, PerSample) for value in (budget, *question.values()))
    if not (estimate.uncertain or varies):
        best = optimal_split(budget, estimate, **question)
        if not best.ok:
            raise ValueError(f"there is no plan: {Status(int(best.status)).explanation}")
        return float(best.params), dict.fromkeys(
            ("safe_sizes", "promised_waste", "compute_at_risk")
        )
    options: dict[str, Any] = {"waste": waste, "probability": probability, "quantiles": [AT_RISK]}
    choice = jax.device_get(robust_size(estimate, budget, **question, **options))
    if np.isnan(choice.params):
        raise ValueError(
            "there is no plan: the budget is too small, or the law has no optimum there"
        )
    safe = float(choice.smallest), float(choice.largest)
    return float(choice.params), {
        "safe_sizes": None if math.isnan(safe[0]) else safe,
        "promised_waste": float(choice.promised_waste),
        "compute_at_risk": (
            float(choice.regret.mean_compute_wasted),
            float(choice.regret.compute_wasted[0]),
        ),
    }


def _loss_interval(estimate: Estimate, params: float, tokens: float) -> tuple[float, float] | None:
    if estimate.report is not None:
        _, low, high = estimate.forecast(params, tokens)
    elif estimate.uncertain:
        losses = np.asarray(loss(params, tokens, samples_of(estimate)))
        low, high = np.nanquantile(losses, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    else:
        return None
    return float(low), float(high)


def _round_sequences(wanted: float) -> int:
    """The nearest count with three significant bits, which divides evenly among devices."""
    unit = 2 ** max(0, math.floor(math.log2(max(wanted, 1))) - 2)
    return max(1, round(wanted / unit)) * unit
