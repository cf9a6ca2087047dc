"""Hoffmann et al.'s second approach: each budget's best size, and a power law through them.

It owes nothing to a law's form.
"""

from dataclasses import dataclass

import numpy as np

from jaxchin.core.domains import POSITIVE
from jaxchin.core.inputs import whole_number
from jaxchin.core.numerics import Numbers
from jaxchin.core.tabular import Columns, Parts, Tabular, flat_columns
from jaxchin.estimate.estimate import Estimate
from jaxchin.estimate.report import LEVEL
from jaxchin.experiments.bowls import Bowl, bottom_of, fitted_bowl, pooled_noise
from jaxchin.experiments.slices import slice_numbers
from jaxchin.fitting.runs import Runs, checked_column
from jaxchin.uncertainty.bands import sensitivity

ENDS = (1 - LEVEL) / 2, (1 + LEVEL) / 2
MAX_SAMPLES = 100_000


class NoSlices(ValueError):
    """The runs are not an IsoFLOP design."""


@dataclass(frozen=True)
class IsoFlop(Tabular):
    """The bottom of each slice whose runs bracket it. Intervals hold 90%.

    Attributes:
        exponent: The a of N = c C^a through the bottoms. NaN if there is only one.
        left_out: The compute of each slice whose runs do not bracket its bottom.
        slices: Each run's slice, as its compute, or NaN if it is in none.
        draws: Each resample's ln N at each bottom, of shape (samples, slices).
    """

    flops: np.ndarray
    params: np.ndarray
    tokens: np.ndarray
    loss: np.ndarray
    runs: np.ndarray
    exponent: float
    exponent_interval: tuple[float, float]
    left_out: tuple[float, ...]
    slices: np.ndarray
    draws: np.ndarray
    # Slope and intercept in ln C less its mean: the fit's, then each resample's.
    lines: np.ndarray

    @property
    def params_interval(self) -> np.ndarray:
        return np.exp(np.quantile(self.draws, ENDS, axis=0))

    def at(self, budgets: Numbers) -> Columns:
        """The power law's size at other budgets, counted as the slices' are, with its interval."""
        budgets = checked_column("budgets", np.atleast_1d(budgets), POSITIVE)
        sizes = self.lines @ [np.log(budgets) - np.log(self.flops).mean(), np.ones_like(budgets)]
        low, high = np.exp(np.quantile(sizes[1:], ENDS, axis=0))
        return flat_columns(
            budget=budgets, params=np.exp(sizes[0]), params_low=low, params_high=high
        )

    def parts(self) -> Parts:
        low, high = self.params_interval
        return Parts(
            {"budget": self.flops},
            flat_columns(
                runs=self.runs,
                params=self.params,
                params_low=low,
                params_high=high,
                tokens=self.tokens,
                tokens_per_param=self.tokens / self.params,
                loss=self.loss,
            ),
        )

    def beside(self, estimate: Estimate) -> Columns:
        """The table with a law's optimum at each bottom's 6ND, and whether their bands meet."""
        table = self.columns()
        samples = estimate if estimate.uncertain else estimate.believed(estimate.law)[None]
        low, middle, high = np.asarray(sensitivity(samples, 6 * self.params * self.tokens).params)
        agree = (low <= table["params_high"]) & (high >= table["params_low"])
        return table | flat_columns(law_params=middle, law_low=low, law_high=high, agree=agree)


def isoflop(
    params: Numbers,
    tokens: Numbers,
    loss: Numbers,
    flops: Numbers = None,
    *,
    samples: int = 1000,
    seed: int = 0,
) -> IsoFlop:
    """The best size on each IsoFLOP slice, from the runs near its bottom, and its growth.

    Args:
        flops: Each run's compute, which may count attention. Left out, slices are found from 6ND.
        samples: Resamples of the runs' noise, for the intervals.

    >>> import jaxchin as jc
    >>> runs = jc.split_at_size(np.geomspace(1e8, 1e10, 9), np.array([[1e19], [1e20], [1e21]]))
    >>> found = isoflop(runs.params.ravel(), runs.tokens.ravel(), runs.loss.ravel())
    >>> print(f"{found.exponent:.2f}")
    0.51
    """
    runs = Runs.of(params, tokens, loss, covariates=None if flops is None else {"flops": flops})
    compute = np.log(runs.flops if flops is None else checked_column("flops", flops, POSITIVE))
    if whole_number("samples", samples, 2) > MAX_SAMPLES:
        raise ValueError(f"{samples:,} samples are more than the limit of {MAX_SAMPLES:,}")
    generator = np.random.default_rng(whole_number("seed", seed, 0))
    size, data, _ = runs.points
    numbers = slice_numbers(compute, size)
    if numbers.max(initial=-1) < 0:
        raise NoSlices(
            "the runs have no IsoFLOP slices: it takes four or more sizes trained on one budget"
        )

    members = [np.flatnonzero(numbers == number) for number in range(numbers.max() + 1)]
    levels = np.array([np.median(compute[rows]) for rows in members])
    # Runs that miss their slice's budget a little are moved onto it, along the frontier's slope.
    log_loss = np.log(runs.loss)
    lowest = [log_loss[rows].min() for rows in members]
    slopes = np.gradient(lowest, levels) if len(levels) > 1 else [0.0]
    heights = [
        log_loss[rows] - slope * (compute[rows] - level)
        for rows, slope, level in zip(members, slopes, levels, strict=True)
    ]
    points = [(size[rows], height) for rows, height in zip(members, heights, strict=True)]
    noise = pooled_noise(points)
    bowls = {number: fitted_bowl(*pair, noise) for number, pair in enumerate(points)}
    found: dict[int, Bowl] = {number: bowl for number, bowl in bowls.items() if bowl}
    if not found:
        raise ValueError(
            "no slice's runs bracket its bottom: add sizes on the side where the loss still falls"
        )

    best, height = np.transpose([bottom_of(bowl, bowl.coefficients) for bowl in found.values()])
    draws = np.transpose(
        [bottom_of(bowl, bowl.resampled(generator, samples))[0] for bowl in found.values()]
    )
    # The tokens come from the runs themselves, since the compute may count attention.
    best_data = [
        _between(x, size[members[n]], (size + data - compute)[members[n]]) + levels[n] - x
        for n, x in zip(found, best, strict=True)
    ]
    lines = _power_laws(levels[list(found)], best, draws, generator)
    low, high = np.quantile(lines[1:, 0], ENDS).tolist()
    return IsoFlop(
        flops=np.exp(levels[list(found)]),
        params=np.exp(best),
        tokens=np.exp(best_data),
        loss=np.exp(height),
        runs=np.array([len(members[number]) for number in found]),
        exponent=float(lines[0, 0]),
        exponent_interval=(low, high),
        left_out=tuple(float(np.exp(levels[number])) for number in bowls if number not in found),
        slices=np.where(numbers >= 0, np.exp(levels[numbers]), np.nan),
        draws=draws,
        lines=lines,
    )


def _between(at: float, places: np.ndarray, values: np.ndarray) -> float:
    order = np.argsort(places)
    return float(np.interp(at, places[order], values[order]))


def _power_laws(
    levels: np.ndarray, best: np.ndarray, draws: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Weighted lines through the bottoms and through each resample of them."""
    if len(levels) < 2:
        return np.full((1 + len(draws), 2), np.nan)
    terms = np.c_[levels - levels.mean(), np.ones_like(levels)]
    own, spare = draws.var(axis=0) + 1e-12, len(levels) - 2
    # Bottoms may stray from any power law by more than their own errors, as tuning varies.
    misses = best - terms @ np.linalg.lstsq(terms, best)[0]
    between = max(misses @ misses / spare - np.median(own), 0) if spare else 0
    weights = (own + between) ** -0.5
    strays = between**0.5 * generator.normal(size=draws.shape)
    strays /= np.sqrt(generator.chisquare(max(spare, 1), (len(draws), 1)) / max(spare, 1))
    every = np.vstack([best, draws + strays]) * weights
    return np.linalg.lstsq(terms * weights[:, None], every.T)[0].T
