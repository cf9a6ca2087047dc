"""What a fit records beside its law. All of it is plain, hashable data."""

import math
from dataclasses import dataclass

# Every interval in a report holds this share.
LEVEL = 0.9
# A bootstrap with no backtest to judge it by is taken to err by this much a decade, as it does
# on public tables.
UNTESTED_ERROR = 0.015


@dataclass(frozen=True)
class FitSettings:
    """The options of a fit. `delta` is None for least squares, and for the default method."""

    form: str
    method: str
    delta: float | None
    fixed: tuple[tuple[str, float], ...]
    tied: bool
    weighted: bool
    groups: int | None
    samples: int
    seed: int


@dataclass(frozen=True)
class Backtest:
    """A refit on the runs up to `cutoff` FLOPs, judged on the larger ones.

    Errors are ln predicted - ln observed, and distances are decades beyond the refit's runs.

    Attributes:
        drift: The refit's optimal size over the whole fit's, at the largest run's compute. None
            if either has no optimum there.
        held: The share of the larger runs inside the refit's 90% forecasts. None for a bootstrap.
    """

    cutoff: float
    fitted_rows: int
    held_out_rows: int
    distance: float
    mean_error: float
    rms_error: float
    drift: float | None
    held: float | None


@dataclass(frozen=True)
class FitReport:
    """How a fit was made, and how far it can be trusted.

    Attributes:
        objective: The summed Huber loss or, for the default method, minus the log posterior.
        data_hash: SHA-256 of the fitted N, D, loss, weight and covariates, as sorted float64 rows.
        noise: The scatter of ln loss from run to run, as a standard deviation that outliers do
            not inflate.
        failed_resamples: Resamples that did not converge or held too few distinct runs. They are
            left out of the samples.
        other_forms: The same backtests under each form that it was compared with.
        undetermined: The coefficients that the runs leave free to take almost any value.
        prior_share: The share of the certainty about the optimal size that the prior gives.
        outliers: The positions of the rows that lie far from the law. They were fitted too.
        problems: Why the runs cannot support an optimum, if they cannot.
        notes: Whatever else about the runs deserves a look.
    """

    objective: float
    rows: int
    data_hash: str
    settings: FitSettings
    noise: float
    failed_resamples: int
    backtests: tuple[Backtest, ...]
    other_forms: tuple[tuple[str, tuple[Backtest, ...]], ...]
    undetermined: tuple[str, ...]
    prior_share: float | None
    outliers: tuple[int, ...]
    problems: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def carries_law_error(self) -> bool:
        """Whether its samples cover the law's own error, and not only that of its coefficients."""
        return self.settings.method == "forecast" and self.settings.samples > 0

    @property
    def error_per_decade(self) -> float:
        """The error in ln loss, for each decade beyond the runs, that the samples leave out."""
        if self.carries_law_error:
            return 0.0
        if not self.backtests:
            return UNTESTED_ERROR
        squares = sum(test.rms_error**2 for test in self.backtests)
        return math.sqrt(squares / sum(test.distance**2 for test in self.backtests))

    @property
    def held(self) -> float | None:
        """The share of all the backtests' forecasts that held their run."""
        tests = [(t.held, t.held_out_rows) for t in self.backtests if t.held is not None]
        return sum(h * n for h, n in tests) / sum(n for _, n in tests) if tests else None
