"""A law together with what is known about it."""

import dataclasses
import html
from dataclasses import dataclass, field
from typing import Self

import jax
import numpy as np
from jax import Array

from jaxchin.core.inputs import fraction, whole_number
from jaxchin.core.numerics import Numbers
from jaxchin.core.padding import home_of, on_host, standard_length
from jaxchin.core.pytrees import STATIC, pytree
from jaxchin.core.tabular import Columns, Parts, Tabular, flat_columns
from jaxchin.costs.transformer import Counts
from jaxchin.estimate.fitted_range import FittedRange
from jaxchin.estimate.forecast import Allowance, Forecast, forecast
from jaxchin.estimate.report import LEVEL, FitReport
from jaxchin.estimate.spread import Covariance, FrontierCovariance, Ranges, as_key
from jaxchin.laws.base import LossLaw
from jaxchin.laws.given import AnyLaw, as_law

DEFAULT_DRAWS = 4096
USUAL_MODEL = 1e10, 2e11


@pytree
@dataclass(frozen=True)
class Estimate(Tabular):
    """A law, its uncertainty, the range of the runs behind it, and its source.

    A preset is one, `fit` and `vary` return one, and it goes wherever a law goes.

    Attributes:
        samples: The law with coefficients of shape (S,), if the uncertainty has that form.
        spread: A covariance or stated ranges to draw samples from, if it has that form.
        report: For a fit: its settings, diagnostics and backtests.
        counts: Which parameters its N counts: "total", "active" or "non-embedding", if known.
        pairing: A key that the estimates of one `fit_by` share, as their samples are paired.
        unit: That of its loss, such as "nats" or "bits a byte".
        covariates: The name, least and greatest fitted value of each variable beside N and D
            that `at` has yet to set.
    """

    law: AnyLaw
    samples: AnyLaw | None = None
    spread: Covariance | FrontierCovariance | Ranges | None = field(default=None, metadata=STATIC)
    fitted_range: FittedRange | None = field(default=None, metadata=STATIC)
    report: FitReport | None = field(default=None, metadata=STATIC)
    name: str = field(default="your law", metadata=STATIC)
    source: str = field(default="", metadata=STATIC)
    covariates: tuple[tuple[str, float, float], ...] = field(default=(), metadata=STATIC)
    counts: Counts | None = field(default=None, metadata=STATIC)
    pairing: str | None = field(default=None, metadata=STATIC)
    unit: str = field(default="nats", metadata=STATIC)

    def __repr__(self) -> str:
        whole = self.at(**self.greatest_covariates)
        held = "" if self.samples is None else f", {len(as_law(whole.samples)):,} samples"
        drawn = f", spread={type(self.spread).__name__}" * (self.spread is not None)
        notes = f", {self.source}" * bool(self.source) + ", supports no optimum" * bool(
            self.problems
        )
        return f"Estimate({self.name!r}, {as_law(whole.law)!r}{held}{drawn}{notes})"

    def _repr_html_(self) -> str:
        import pandas as pd

        table = pd.DataFrame(self.intervals()).to_html(index=False, float_format="{:.6g}".format)
        lines = ", ".join(filter(None, (self.name, self.source))), *self.problems
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines) + table

    def parts(self) -> Parts:
        """Its table has a row for each sample, or else one for its law."""
        whole = self.at(**self.greatest_covariates)
        law = as_law(whole.all_samples())[:] if self.uncertain else as_law(whole.law)
        return Parts({}, {k: v for k, v in law.coefficients.items() if k not in law.inputs})

    @property
    def uncertain(self) -> bool:
        """Whether it has samples, or a way to draw them."""
        return self.samples is not None or self.spread is not None

    @property
    def objective(self) -> float | None:
        """For a fit, the value that it minimised."""
        return self.report.objective if self.report else None

    @property
    def problems(self) -> tuple[str, ...]:
        """Why the runs cannot support an optimum. If there is a reason, asking for one raises."""
        if self.report is None or self.fitted_range is None:
            return ()
        return self.report.problems or self.fitted_range.problems

    @property
    def carries_law_error(self) -> bool:
        """Whether its samples cover the law's own error, and not only that of its coefficients."""
        fitted = self.report and self.report.carries_law_error and self.samples is not None
        return bool(fitted) or isinstance(self.spread, FrontierCovariance)

    @property
    def greatest_covariates(self) -> dict[str, float]:
        return {name: high for name, _, high in self.covariates}

    def __call__(self, params: Numbers, tokens: Numbers, **covariates: Numbers) -> Array:
        self._require(covariates)
        return as_law(self.law)(params, tokens, **covariates)

    def at(self, **covariates: Numbers) -> Self:
        """The estimate in N and D alone, with each covariate at a single value."""
        names = [name for name, _, _ in self.covariates] + list(as_law(self.law).inputs)
        for name, value in covariates.items():
            if name not in names:
                known = f"it has {', '.join(dict.fromkeys(names))}" if names else "it has none"
                raise ValueError(f"{name!r} is not a covariate of {self.name}: {known}")
            if np.ndim(value):
                raise ValueError(f"{name} must be a single number: for several, use jax.vmap")
        law, samples = (
            None if part is None else as_law(part).at(**covariates).before()
            for part in (self.law, self.samples)
        )
        unset = tuple(entry for entry in self.covariates if entry[0] not in covariates)
        return dataclasses.replace(self, law=law, samples=samples, covariates=unset)

    def _require(self, covariates: dict[str, Numbers]) -> None:
        for name, low, high in self.covariates:
            if name not in covariates:
                raise ValueError(
                    f"{self.name} also depends on {name}, which ran from {low:g} to {high:g}: "
                    f"set it, as in estimate.at({name}={high:g})"
                )

    def believed(self, law: AnyLaw) -> LossLaw:
        """Its law or its samples, with the region that its runs give them."""
        runs = self.fitted_range
        return as_law(law).within(runs.tokens_per_param[0] if runs else 0.0)

    def point_estimate(self, for_optimum: bool) -> LossLaw:
        if for_optimum and self.problems:
            raise ValueError(f"the runs behind {self.name} support no optimum: {self.problems[0]}")
        self._require({})
        return self.believed(self.law)

    def sample(self, key: Array | int, n: int) -> AnyLaw:
        """`n` joint draws, as the law with coefficients of shape (n,). `key` may be a seed.

        >>> import jaxchin as jc
        >>> jc.preset("refit").sample(jax.random.key(0), 1000).shape
        (1000,)
        """
        key, n = as_key(key), whole_number("n", n, 1)
        self._require({})
        if self.spread is not None:
            if not on_host((key, self.law)):
                return self.spread.sample(self.law, key, n)
            # A longer run of draws starts with the shorter one.
            length = standard_length(n) if jax.config.jax_threefry_partitionable else n  # type: ignore[attr-defined]
            drawn = as_law(self.spread.sample(self.law, key, length))
            return jax.device_put(jax.device_get(drawn)[:n], home_of(drawn)).before()
        if self.samples is not None:
            samples = as_law(self.samples)
            held = len(samples)
            return samples[jax.random.choice(key, held, (n,), replace=n > held)].before()
        raise ValueError(
            f"{self.name} has no uncertainty to draw from: pass coefficient samples, state ranges "
            'with vary(law, alpha=(0.3, 0.4)), fit your own runs, or use preset("refit")'
        )

    def all_samples(self) -> AnyLaw:
        """The samples that it holds, or else 4,096 draws with seed 0."""
        return self.sample(0, DEFAULT_DRAWS) if self.samples is None else self.samples

    @classmethod
    def of_samples(cls, samples: AnyLaw, name: str = "your samples") -> Self:
        """An estimate whose law has each coefficient's median over the valid samples."""
        law = as_law(samples)[:]
        usable = np.isfinite(np.asarray(law(*USUAL_MODEL)))
        if not usable.any():
            raise ValueError(
                f"{name} has no valid sample: a coefficient is missing or out of range"
            )
        medians = {k: float(np.median(v[usable])) for k, v in law.coefficients.items()}
        return cls(law.with_coefficients(medians).before(), as_law(samples).before(), name=name)

    def intervals(self, level: float = LEVEL) -> Columns:
        """A table of each coefficient and, if there are samples, its interval.

        One that the runs do not determine has none: its samples would only show where they began.
        """
        whole = self.at(**self.greatest_covariates)
        law = as_law(whole.law)
        values = {k: v for k, v in law.coefficients.items() if k not in law.inputs}
        table = flat_columns(
            coefficient=np.array(list(values), object), value=list(values.values())
        )
        if whole.samples is not None:
            columns = as_law(whole.samples)[:].coefficients
            ends = (1 + fraction("level", level) * np.array([-1, 1])) / 2
            found = np.nanquantile([columns[name] for name in values], ends, axis=1)
            unknown = np.isin(list(values), self.report.undetermined if self.report else [])
            table["low"], table["high"] = np.where(unknown, np.nan, found)
        return table

    def forecast(
        self, params: Numbers, tokens: Numbers, level: Numbers = LEVEL, **covariates: Numbers
    ) -> Forecast:
        """The loss of a run, with an interval that includes its noise and the law's own error."""
        if self.report is None or self.fitted_range is None:
            raise ValueError(f"{self.name} has no backtest to forecast from: fit your own runs")
        self._require(covariates)
        unset = self.greatest_covariates
        law = as_law(self.law).at(**unset)
        samples = as_law(self.at(**unset).all_samples()) if self.uncertain else None
        run = {"params": params, "tokens": tokens, **covariates}
        allowance = Allowance(
            fraction("level", level), self.report.noise, self.report.error_per_decade
        )
        return forecast(law, samples, self.fitted_range, allowance, run)
