"""Whether the runs can support an answer, and what else in them deserves a look."""

import numpy as np

from jaxchin.fitting.form import Form
from jaxchin.fitting.power_charts import EXPONENTS
from jaxchin.fitting.runs import Runs
from jaxchin.laws.base import LossLaw

# Counts closer than this in their logarithm tell a law no more than one count does.
SAME_COUNT = 0.03
# Runs that stray less than this from one line in (ln N, ln D) cannot tell size from data.
LEAST_STRAY = 0.05
# A count that changes the loss by less than this share across the runs is not seen in them.
LEAST_EFFECT = 1e-4
# A floor under this share of the lowest loss is none.
LEAST_FLOOR = 1e-3
# A law that typically misses the runs by more than this does not describe them.
MOST_NOISE = 0.25
# With fewer runs to spare than this, residuals say little, and the usual scatter stands in.
SPARE_RUNS, USUAL_NOISE = 3, 0.01
# An outlier lies this many standard deviations from the law, and at least this share.
OUTLIER_DEVIATIONS, OUTLIER_SHARE = 5.0, 0.02
# The standard deviation of a Gaussian over its median absolute deviation.
DEVIATIONS_PER_MEDIAN = 1.4826
COUNTS = "model size", "token count"


def design_problems(runs: Runs, form: Form) -> list[str]:
    """Why runs at these N and D could not determine the law, whatever their losses."""
    free, cells = form.free, runs.cells
    if cells <= len(free):
        return [
            f"{cells} distinct runs fit {len(free)} coefficients exactly, whatever their "
            "errors; add runs, or fix a coefficient"
        ]
    if form.template.form == "compute":
        return []
    problems, term_known = [], False
    logs = np.log([runs.params, runs.tokens])
    for exponent, (constant, axis) in form.template.power_terms.items():
        term_known |= {constant, exponent} <= form.fixed.keys()
        needed = ("E" in free) + (constant in free) + (exponent in free and not form.tied)
        if (found := _distinct(logs[axis], needed)) < needed:
            problems.append(
                f"they have only {found} {COUNTS[axis]}{'s' * (found > 1)}, and it takes {needed} "
                f"to tell E, {constant} and {exponent} apart; add runs, or fix {exponent}"
            )
    if free and not problems and not term_known and _on_one_line(logs):
        problems.append(
            "their tokens follow from their size, as with one tokens-per-parameter ratio or one "
            "budget, so laws with very different optima fit them alike; add runs off that line"
        )
    return problems


def _on_one_line(logs: np.ndarray) -> bool:
    return np.linalg.eigvalsh(np.cov(logs, bias=True))[0] < LEAST_STRAY**2


def _distinct(values: np.ndarray, enough: int) -> int:
    found = 0
    while len(values) and found < enough:
        values, found = values[values > values.min() + SAME_COUNT], found + 1
    return found


def fit_problems(runs: Runs, form: Form, law: LossLaw, scatter: float) -> list[str]:
    """Why the best fit is no basis for an optimum."""
    if not scatter <= MOST_NOISE:
        return [
            f"the law misses them by {scatter:.0%}; check the columns and any fixed coefficient"
        ]
    if law.form == "compute":
        return ["this is their loss against compute alone; add runs at other tokens a parameter"]
    problems, values, terms = [], law.coefficients, law.power_terms
    stuck = {
        axis
        for exponent, (_, axis) in terms.items()
        if exponent not in form.fixed and np.isclose(values[exponent], EXPONENTS).any()
    }
    for axis, effect in enumerate(_falls(runs)):
        if effect < LEAST_EFFECT or axis in stuck:
            problems.append(
                f"their loss does not fall with {('size', 'tokens')[axis]} as a power law, so its "
                "exponent is not determined; check the columns, or add runs over a wider range"
            )
    if terms and "E" in form.free and values["E"] < LEAST_FLOOR * runs.loss.min():
        problems.append(
            "the fit drives E to 0, so they show no floor and the law will overpromise at scale; "
            "add larger runs, or fix E"
        )
    return problems


def _falls(runs: Runs) -> np.ndarray:
    """How far ln L surely falls across the runs' sizes, and across their tokens.

    It comes from a robust quadratic and no law, so that no prior can supply a fall.
    """
    logs = np.log([runs.params, runs.tokens])
    logs -= logs.mean(axis=1, keepdims=True)
    if _on_one_line(logs):
        return np.full(2, np.inf)  # The two cannot be told apart, which the design check judges.

    others = [np.log(v) if (v > 0).all() else v for v in runs.covariates.values()]
    others = [(v - v.mean()) / (v.std() or 1) for v in others]
    curved = [v * v for v in logs if _distinct(v, 3) == 3] if runs.cells >= 12 else []
    terms, weights = np.c_[*logs, np.ones_like(runs.loss), *curved, *others], runs.weights
    for _ in range(4):
        root = np.sqrt(weights)
        fitted = np.linalg.lstsq(terms * root[:, None], np.log(runs.loss) * root)[0]
        weights = runs.weights / np.maximum(np.abs(terms @ fitted - np.log(runs.loss)), 0.02)
    scatter = DEVIATIONS_PER_MEDIAN * np.median(np.abs(terms @ fitted - np.log(runs.loss)))
    if others:  # Their effect may have any shape, so what is left over is not noise.
        scatter = 0
    errors = scatter * np.linalg.norm(np.linalg.pinv(terms)[:2], axis=1)
    return (-fitted[:2] - 2 * errors) * np.ptp(logs, axis=1)


def scatter_of(errors: np.ndarray, free: int) -> float:
    """A robust standard deviation. Near-absolute loss fits `free` runs exactly, so those go."""
    sizes = np.sort(np.abs(errors))[min(free, len(errors) - 1) :]
    scatter = float(DEVIATIONS_PER_MEDIAN * np.median(sizes))
    return scatter if len(errors) >= free + SPARE_RUNS else max(scatter, USUAL_NOISE)


def outlying(errors: np.ndarray, scatter: float) -> np.ndarray:
    return np.abs(errors) > max(OUTLIER_DEVIATIONS * scatter, OUTLIER_SHARE)


def notes_on(runs: Runs) -> list[str]:
    notes = []
    if len(runs.loss) >= 1.5 * runs.cells:
        notes.append(
            f"The {len(runs.loss):,} runs share {runs.cells:,} (N, D) cells. If they are seeds, "
            "that is sound. If they are a learning-rate sweep, read them with best_per_cell."
        )
    return notes
