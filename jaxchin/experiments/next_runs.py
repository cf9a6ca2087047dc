"""Which runs to buy next, to be surer of the size and the loss at a target budget."""

import math
from dataclasses import dataclass

import jax
import numpy as np

from jaxchin.core.domains import CAP, POSITIVE
from jaxchin.core.inputs import single_number
from jaxchin.core.numerics import Numbers
from jaxchin.core.tabular import Parts, Tabular, flat_columns
from jaxchin.costs.model import TRAINING
from jaxchin.estimate.forecast import noise_scores
from jaxchin.fitting import identifiability
from jaxchin.fitting.diagnostics import design_problems
from jaxchin.fitting.fitted import BLOCK, Fitted
from jaxchin.fitting.foresight import CONSTANTS, Foresight
from jaxchin.fitting.form import Form
from jaxchin.fitting.misfit import misfit_basis
from jaxchin.fitting.runs import Points, Runs, checked_column
from jaxchin.published.presets import PRESETS
from jaxchin.solve.optimal import optimal_split
from jaxchin.uncertainty.bands import sensitivity

# The default candidates: these ratios, at budgets this many to a decade, down from the spend.
RATIOS, PER_DECADE, DECADES = np.geomspace(2, 500, 9), 3, 3
LEAST_PARAMS = 1e7
# The largest new run is expected to take this share of the spend, which sets the misfit's scale.
LARGEST_SHARE = 0.3
# A run that removes less than this share of the remaining variance is not worth launching.
LEAST_GAIN = 0.002
MOST_RUNS = 200
USUAL_NOISE = 0.003


@dataclass(frozen=True)
class NextRuns(Tabular):
    """Runs to buy, the most valuable for its cost first.

    Attributes:
        size_band, loss_band: The 5%, 50% and 95% quantiles at the target budget, as they are now.
            None for a first ladder.
        expected_size_band, expected_loss_band: The same once the runs are done, if they fall on
            the present law. Their widths are the promise: their middles will move.
    """

    params: np.ndarray
    tokens: np.ndarray
    size_band: np.ndarray | None
    loss_band: np.ndarray | None
    expected_size_band: np.ndarray
    expected_loss_band: np.ndarray

    @property
    def flops(self) -> np.ndarray:
        return TRAINING * self.params * self.tokens

    @property
    def total_flops(self) -> float:
        return float(self.flops.sum())

    spare_axis = "run"

    def parts(self) -> Parts:
        ratio = self.tokens / self.params
        return Parts(
            {},
            flat_columns(
                params=self.params,
                tokens=self.tokens,
                tokens_per_param=ratio,
                training_flops=self.flops,
            ),
        )


def next_runs(
    params: Numbers = (),
    tokens: Numbers = (),
    loss: Numbers = (),
    *,
    spend: float,
    budget: float,
    candidates: tuple[Numbers, Numbers] | None = None,
    max_params: float = math.inf,
    max_tokens: float = math.inf,
    weights: Numbers = None,
    groups: Numbers = None,
) -> NextRuns:
    """The runs, costing at most `spend` FLOPs, that most narrow the size and the loss at `budget`.

    It takes the run that removes the most variance for the square root of its cost, under the
    default fit's view of noise and misfit, and repeats. With no runs, it lays out a first ladder.

    Args:
        candidates: (params, tokens) to choose from. The default is a grid within the caps.

    >>> ladder = next_runs(spend=1e20, budget=1e23)
    >>> bool(ladder.flops.sum() <= 1e20 and len(ladder.params) >= 7)
    True
    """
    spend, budget = (
        single_number("spend", spend, POSITIVE),
        single_number("budget", budget, POSITIVE),
    )
    caps = (
        single_number("max_params", max_params, CAP),
        single_number("max_tokens", max_tokens, CAP),
    )
    runs = Runs.of(params, tokens, loss, weights, groups)
    runs = runs.where(runs.weights > 0)
    offered = _offered(candidates, spend, *caps)
    form = Form.of("coupled", {}, False, offered)
    with jax.enable_x64(True):
        # Too few runs to fit leave the law to the priors, though they still count as bought.
        fits = runs.cells > len(form.free)
        known = runs if fits else _priced_by(PRESETS["forecast"].law, _joined(runs, offered))
        method = Foresight(form, known, exact=None if fits else 0)
        (fitted,) = method.fits([np.ones(len(known.loss), bool)])
        law = form.law(fitted.coefficients(known.points)[0])
        noise = fitted.noise if fits and fitted.noise else USUAL_NOISE
        size = float(optimal_split(budget, law).params)
        chosen = offered.where(_greedy(fitted, runs, offered, form, noise, spend, (budget, size)))
        now = (
            _bands(method, fitted, budget)
            if fits and not design_problems(runs, form)
            else (None, None)
        )

        future = _joined(runs if fits else _priced_by(law, runs), _priced_by(law, chosen, noise))
        # Imagined runs lie on the law, which may confirm that it is exact but must not suggest it.
        exact = None if fitted.exact_share > 0.5 else fitted.exact_share
        method = Foresight(form, future, exact=exact)
        after = _bands(method, method.fits([np.ones(len(future.loss), bool)])[0], budget)
    return NextRuns(chosen.params, chosen.tokens, now[0], now[1], after[0], after[1])


def _offered(
    candidates: tuple[Numbers, Numbers] | None, spend: float, max_params: float, max_tokens: float
) -> Runs:
    """The candidates that are within the caps and the spend."""
    if candidates is None:
        most = min(0.95 * spend, TRAINING * max_params * max_tokens)
        flops, ratios = np.meshgrid(
            most * np.logspace(0, -DECADES, PER_DECADE * DECADES + 1), RATIOS
        )
        sizes = np.sqrt(flops / (TRAINING * ratios)).ravel()
        params, tokens = (
            _two_figures(x[sizes >= LEAST_PARAMS]) for x in (sizes, sizes * ratios.ravel())
        )
    elif len(candidates) != 2:
        raise ValueError("candidates must be (params, tokens)")
    else:
        params, tokens = (checked_column("candidates", part, POSITIVE) for part in candidates)
    offered = Runs.of(params, tokens, np.ones(len(params)))
    allowed = (
        (offered.params <= max_params) & (offered.tokens <= max_tokens) & (offered.flops <= spend)
    )
    if not allowed.any():
        raise ValueError(f"no candidate run is within the caps and costs at most {spend:g} FLOPs")
    return offered.where(allowed)


def _two_figures(values: np.ndarray) -> np.ndarray:
    return np.array([float(f"{value:.2g}") for value in values])


def _joined(runs: Runs, more: Runs) -> Runs:
    weight = runs.weights.mean() if len(runs.weights) else 1
    groups = runs.groups.max(initial=0) + 1 + np.arange(len(more.loss))
    more = more._replace(weights=np.full(len(more.loss), weight), groups=groups)
    return jax.tree.map(lambda *columns: np.concatenate(columns), runs, more)


def _priced_by(law: Numbers, runs: Runs, noise: float = 0.0) -> Runs:
    """The runs with the losses that a law gives them, and a typical scatter."""
    count = len(runs.loss)
    padding = (0, -count % BLOCK)  # So that any number of runs shares a compilation.
    losses = np.asarray(law(*(np.pad(part, padding, constant_values=1) for part in runs[:2])))[
        :count
    ]
    return runs._replace(loss=losses * np.exp(noise * noise_scores(count + 1)[1:]))


def _greedy(
    fitted: Fitted,
    runs: Runs,
    offered: Runs,
    form: Form,
    noise: float,
    spend: float,
    target: tuple[float, float],
) -> np.ndarray:
    """The positions of the candidates to buy, from the joint normal of the law and its misfit."""
    every, done = _joined(runs, offered), len(runs.loss)
    largest = max(runs.flops.max(initial=0), min(LARGEST_SHARE * spend, offered.flops.max()))
    misfit = (
        CONSTANTS.misfit * (1 - fitted.exact_share) * misfit_basis(every, CONSTANTS.growth, largest)
    )
    design = np.vstack([fitted.linearised(every.points)[1], misfit]) / noise
    scales = np.array([coordinate.scale for coordinate in fitted.chart.coordinates()])
    prior = np.r_[np.minimum(scales, 1) ** -2.0, np.ones(len(misfit))]
    weighted = design[:, :done] * np.sqrt(every.weights[:done] / every.weights.mean())
    covariance = np.linalg.inv(weighted @ weighted.T + np.diag(prior))

    budget, size = target
    at = Points(np.log([size]), np.log([budget / (TRAINING * size)]), {})
    aims = np.c_[identifiability.slope_gradient(fitted, at), fitted.linearised(at)[1]]
    aims = np.vstack([aims, np.zeros((len(misfit), 2))])
    design, costs, left = design[:, done:], offered.flops, spend * (1 - 1e-12)
    pulls = covariance @ design
    chosen: list[int] = []
    while len(chosen) < MOST_RUNS:
        spread = 1 + np.einsum("ij,ij->j", design, pulls)
        variances = np.einsum("ij,ij->j", aims, covariance @ aims)
        gains = ((aims.T @ pulls) ** 2 / variances[:, None]).mean(axis=0) / spread
        open_ = costs <= left
        open_[chosen] = False
        so_far = _joined(runs, offered.where(np.array(chosen, int)))
        if not design_problems(so_far, form):
            open_ &= gains > LEAST_GAIN
        else:  # Keep enough for the runs that it takes to place an optimum at all.
            open_ &= costs <= max(left / 3, costs[open_].min(initial=0))
        if not open_.any():
            break
        pick = int(np.where(open_, gains / np.sqrt(costs), -1).argmax())
        pull = pulls[:, pick].copy()
        covariance -= np.outer(pull, pull) / spread[pick]
        pulls -= np.outer(pull, pull @ design) / spread[pick]
        chosen.append(pick)
        left -= costs[pick]
    return np.array(chosen, int)


def _bands(method: Foresight, fitted: Fitted, budget: float) -> tuple[np.ndarray, np.ndarray]:
    samples = method.form.law(fitted.coefficients_at(method.samples(fitted, 2 * BLOCK, 0)))
    bands = sensitivity(samples, budget)
    return np.asarray(bands.params), np.asarray(bands.loss)
