"""Fit a law to training runs."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, get_args

import numpy as np

from jaxchin.core.domains import Domain
from jaxchin.core.inputs import single_number, whole_number
from jaxchin.core.numerics import Numbers
from jaxchin.costs.transformer import Counts
from jaxchin.estimate.estimate import Estimate
from jaxchin.estimate.fitted_range import FittedRange
from jaxchin.estimate.report import Backtest, FitReport, FitSettings
from jaxchin.fitting import backtest, diagnostics, identifiability
from jaxchin.fitting.draws import ALONE, Pairing
from jaxchin.fitting.fitted import Fitted
from jaxchin.fitting.foresight import Foresight
from jaxchin.fitting.form import Form
from jaxchin.fitting.hoffmann import Hoffmann
from jaxchin.fitting.patterns import pattern_note
from jaxchin.fitting.runs import Runs
from jaxchin.laws.forms import FORMS
from jaxchin.laws.given import AnyLaw

MAX_SAMPLES = 1_000_000
USUAL_DELTA = 1e-3
# Below this the objective is absolute error in all but name, with corners too sharp to descend.
DELTAS = Domain("at least 1e-6", 1e-6, with_low=True, with_high=True)
DEFAULT_FORMS = {"forecast": "coupled", "hoffmann": "chinchilla"}


class FitWarning(UserWarning):
    """The runs cannot support an optimum."""


class Method(Protocol):
    form: Form

    def fits(self, subsets: list[np.ndarray]) -> list[Fitted]:
        """A fit for each mask over the runs."""

    def samples(self, fitted: Fitted, count: int, seed: int, pairing: Pairing) -> np.ndarray:
        """Up to `count` points in the fit's chart."""

    def held(self, fitted: Fitted, kept: np.ndarray) -> float | None:
        """The share of the runs that were not kept which a refit's forecasts hold."""


def fit(
    params: Numbers,
    tokens: Numbers,
    loss: Numbers,
    *,
    form: str | AnyLaw | None = None,
    method: str | None = None,
    covariates: Mapping[str, Numbers] | None = None,
    samples: int = 1000,
    seed: int = 0,
    delta: float | None = None,
    weights: Numbers = None,
    fixed: Mapping[str, float] | None = None,
    tie_exponents: bool = False,
    groups: Numbers = None,
    compare: Sequence[str] = (),
    counts: Counts | None = None,
    unit: str = "nats",
    pairing: Pairing = ALONE,
) -> Estimate:
    """A law for these runs, with samples of it, backtests and diagnostics.

    It always runs in float64, whatever JAX's setting, so it cannot be traced. No run is dropped.

    Args:
        form: "coupled", "chinchilla" (k = 1), "farseer", "repeated", "compute" (the loss against
            6ND alone), or a law of your own, whose coefficients are the starting point.
            The result's law and samples have its structure.
        method: "forecast", the default, is made to foresee larger runs, and its samples carry
            the law's own error. "hoffmann" minimises the summed Huber loss of ln predicted -
            ln observed and resamples the rows, with "chinchilla" as its default form.
        covariates: Each run's other variables by name. The law is then called as
            `law(params, tokens, **covariates)`. "repeated" needs "unique_tokens".
        samples: How many to draw. 0 gives the point fit alone, without backtests.
        delta: Huber's threshold, which implies "hoffmann". `math.inf` gives least squares.
        weights: How much each run counts.
        fixed: Coefficients to hold, such as {"E": 1.7}.
        tie_exponents: Make beta equal alpha.
        groups: A label for each run. Runs that share one, such as the checkpoints of one
            training run, are not independent evidence.
        compare: Other forms by name, to put through the same backtests.
        counts: Which parameters `params` counts: "total", "active" or "non-embedding".
        unit: That of the loss, such as "bits a byte", for tables and figures to name.
        pairing: Set by `fit_by`.

    >>> params, tokens = np.meshgrid([1e8, 3e8, 1e9, 3e9], [2e9, 1e10, 5e10, 2e11])
    >>> loss = 1.8 + 400 / params**0.33 + 1500 / tokens**0.35
    >>> law = fit(params.ravel(), tokens.ravel(), loss.ravel(), samples=0).law
    >>> round(law.E, 2), round(law.alpha, 2), round(law.k, 2)
    (1.8, 0.33, 1.0)
    """
    given = Runs.of(params, tokens, loss, weights, groups, covariates)
    counted = given.weights > 0
    runs = given.where(counted)
    method = method_name(method, delta)
    delta = USUAL_DELTA if delta is None else single_number("delta", delta, DELTAS)
    whole_number("seed", seed, 0)
    if counts not in (None, *get_args(Counts)):
        raise ValueError(f"counts must be one of {', '.join(get_args(Counts))}, got {counts!r}")
    if whole_number("samples", samples, 0) > MAX_SAMPLES:
        raise ValueError(f"{samples:,} samples are more than the limit of {MAX_SAMPLES:,}")

    def method_for(form: Form, runs: Runs) -> Method:
        return (
            Foresight(form, runs, pairing.length)
            if method == "forecast"
            else Hoffmann(form, runs, delta, pairing.length)
        )

    asked = DEFAULT_FORMS[method] if form is None else form
    shape = Form.of(asked, fixed or {}, bool(tie_exponents), given)
    if runs.cells < max(len(shape.free), 1):
        raise ValueError(
            f"{runs.cells} distinct runs cannot determine {len(shape.free)} coefficients: "
            "add runs, or fix some coefficients"
        )
    fitter = method_for(shape, runs)
    subsets = backtest.smaller_runs(runs, shape) if samples else []
    others = [name for name in compare if subsets and name != shape.template.form]
    # Another form has a kernel of its own, which may as well compile beside this one's.
    pool = ThreadPoolExecutor(1)
    compared = [
        pool.submit(_backtests_of, name, runs, subsets, method_for) for name in others[::-1]
    ]
    pool.shutdown(wait=False)
    fitted, *refits = fitter.fits([np.ones(len(runs.loss), bool), *subsets])
    if not math.isfinite(fitted.objective):
        raise ValueError(
            "form must give a positive loss for every run at its starting coefficients"
        )
    points = fitter.samples(fitted, samples, seed, pairing) if samples else np.empty(0)
    sizes = backtest.optimal_sizes(runs, shape, [fitted, *refits]) if samples else [math.nan]

    values, gradients = fitted.coefficients(runs.points)
    law = shape.law(values)
    predicted, jacobian = fitted.linearised(runs.points)
    errors = predicted - np.log(runs.loss)
    scatter = diagnostics.scatter_of(errors, len(shape.free))
    noise = scatter if fitted.noise is None else fitted.noise
    root = identifiability.covariance_from_runs(fitted, jacobian, runs, scatter)
    span = FittedRange.of(runs.params, runs.tokens)
    problems = (
        list(span.problems)
        or diagnostics.design_problems(runs, shape)
        or diagnostics.fit_problems(runs, shape, law, scatter)
        or identifiability.optimum_problems(fitted, runs, root)
    )
    if not (problems or fitted.converged):
        problems = ["the fit did not converge; fix a coefficient"]
    pattern = pattern_note(runs, errors, scatter, len(shape.free), allowed=method == "forecast")
    report = FitReport(
        objective=fitted.objective,
        rows=len(runs.loss),
        data_hash=runs.digest(),
        settings=FitSettings(
            form=shape.template.form,
            method=method,
            delta=delta if method == "hoffmann" and delta < math.inf else None,
            fixed=tuple(shape.fixed.items()),
            tied=shape.tied,
            weighted=weights is not None,
            groups=None if groups is None else int(given.groups.max()) + 1,
            samples=int(samples),
            seed=int(seed),
        ),
        noise=noise,
        failed_resamples=samples - len(points),
        backtests=tuple(
            backtest.judge(runs, kept, refit, size / sizes[0], fitter.held(refit, kept))
            for kept, refit, size in zip(subsets, refits, sizes[1:], strict=True)
        ),
        other_forms=tuple(zip(others, [job.result() for job in compared[::-1]], strict=True)),
        undetermined=identifiability.undetermined(shape, values, gradients, root),
        prior_share=identifiability.prior_share(fitted, runs, sizes[0]),
        outliers=tuple(
            np.flatnonzero(counted)[diagnostics.outlying(errors + fitted.misfit, noise)].tolist()
        ),
        problems=tuple(problems),
        notes=(*diagnostics.notes_on(runs), *(() if law.form == "compute" else pattern)),
    )
    for problem in problems:
        warnings.warn(f"The runs support no optimum: {problem}.", FitWarning, stacklevel=2)
    drawn = shape.law(fitted.coefficients_at(points)) if len(points) else None
    return Estimate(
        law.before(*runs.covariates),
        drawn and drawn.before(*runs.covariates),
        fitted_range=span,
        report=report,
        name="your fit",
        counts=counts,
        unit=str(unit),
        source=f"fitted to {report.rows:,} runs",
        covariates=tuple((k, float(v.min()), float(v.max())) for k, v in runs.covariates.items()),
    )


def _backtests_of(
    name: str, runs: Runs, subsets: list[np.ndarray], method_for: Callable[[Form, Runs], Method]
) -> tuple[Backtest, ...]:
    """The backtests of a built-in form, which is given only the covariates that it takes."""
    taken = FORMS[name].inputs if name in FORMS else ()
    runs = runs._replace(covariates={k: v for k, v in runs.covariates.items() if k in taken})
    form = Form.of(name, {}, False, runs)
    masks = [kept for kept in subsets if runs.where(kept).cells > len(form.free)]
    fits = method_for(form, runs).fits(masks) if masks else []
    return tuple(
        backtest.judge(runs, *pair, math.nan, None) for pair in zip(masks, fits, strict=True)
    )


def method_name(method: str | None, delta: float | None) -> str:
    if method not in (None, *DEFAULT_FORMS):
        raise ValueError(f'method must be "forecast" or "hoffmann", got {method!r}')
    if method == "forecast" and delta is not None:
        raise ValueError(
            'delta is the threshold of method "hoffmann", so it cannot go with "forecast"'
        )
    return method or ("forecast" if delta is None else "hoffmann")
