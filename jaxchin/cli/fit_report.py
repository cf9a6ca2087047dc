"""How a fit reads in a terminal."""

import math

import numpy as np

import jaxchin as jc
from jaxchin.cli import text
from jaxchin.cli.output import Section, showing, with_unit
from jaxchin.core.tabular import Columns, flat_columns
from jaxchin.estimate.report import LEVEL, Backtest
from jaxchin.io.escaping import listed
from jaxchin.io.quantities import format_count, format_scientific

# Beyond this share of what is known about the size, the prior has decided it.
MOSTLY = 0.75
# Backtests that hold fewer of their runs than this have failed, even allowing for chance.
LEAST_HELD = 0.7


def coefficients(used: list[str], table: Columns) -> str:
    cells = {"": table["coefficient"].tolist(), "value": [f"{v:.6g}" for v in table["value"]]}
    if "low" in table:
        cells[f"{LEVEL:.0%} interval"] = [
            "not determined" if math.isnan(low) else f"{low:.4g} to {high:.4g}"
            for low, high in zip(table["low"], table["high"], strict=True)
        ]
    return "\n".join(map(text.paragraph, used)) + "\n\n" + text.table(cells)


def backtests(report: jc.FitReport) -> str:
    tests = report.backtests
    cutoffs = {"refit up to": [f"{format_scientific(test.cutoff)} FLOPs" for test in tests]}
    cells = cutoffs | {
        "runs": [f"{test.fitted_rows:,}" for test in tests],
        "predicted": [f"{test.held_out_rows:,}" for test in tests],
        "mean error": [f"{test.mean_error:+.2%}" for test in tests],
        "rms error": [f"{test.rms_error:.2%}" for test in tests],
        "optimal size moves": [text.factor(test.drift) if test.drift else "-" for test in tests],
    }
    if report.held is not None:
        cells[f"inside {LEVEL:.0%} forecast"] = [f"{test.held:.0%}" for test in tests]
    shown = "Backtests: refit on the smaller runs, predict the larger\n" + text.table(cells)
    if not report.other_forms:
        return shown

    def errors(own: tuple[Backtest, ...]) -> list[str]:
        found = {test.cutoff: f"{test.rms_error:.2%}" for test in own}
        return [found.get(test.cutoff, "-") for test in tests]

    forms = {
        name: errors(own) for name, own in [(report.settings.form, tests), *report.other_forms]
    }
    return f"{shown}\n\nThe backtests' rms error under each form\n{text.table(cutoffs | forms)}"


def beyond_the_law(
    estimate: jc.Estimate, runs: jc.RunsTable, budgets: list[float] | None, notes: list[str]
) -> list[Section]:
    """Forecasts for a law of compute alone, or else any IsoFLOP bottoms beside the law's optima."""
    assert estimate.fitted_range is not None
    if estimate.law.form == "compute":
        budgets = budgets or estimate.fitted_range.onward()
        loss, low, high = estimate.forecast(*estimate.fitted_range.model_for(budgets))
        table = flat_columns(budget=budgets, loss=loss, loss_low=low, loss_high=high)
        shown, table = tuple(table)[1:], with_unit(table, estimate.unit)
        return [_titled("forecasts", f"Forecasts, with {LEVEL:.0%} intervals", table, *shown)]
    if estimate.problems or estimate.covariates:
        return []
    try:
        table = jc.isoflop(runs.params, runs.tokens, runs.loss, runs.flops).beside(estimate)
    except ValueError:  # It has no slices, or none with a bottom.
        return []
    if estimate.uncertain and not table["agree"].all():
        differ = ", ".join(map(format_scientific, table["budget"][~table["agree"]]))
        notes.append(f"The law and the IsoFLOP slices disagree on the best size at {differ} FLOPs.")
    shown = "params", "params_low", "params_high", "law_params"
    shown += ("law_low", "law_high", "agree") * estimate.uncertain
    return [
        _titled(
            "isoflop", "The bottom of each IsoFLOP slice, beside the law's optimum", table, *shown
        )
    ]


def _titled(name: str, title: str, table: Columns, *shown: str) -> Section:
    return Section(name, [table], lambda rows: f"{title}\n{showing(*shown)(rows)}")


def notes(estimate: jc.Estimate, report: jc.FitReport, runs: jc.RunsTable) -> list[str]:
    assert estimate.fitted_range is not None
    span = text.describe_range(estimate.fitted_range)
    if not runs.has_sizes:
        span = "{} to {} FLOPs".format(*map(format_scientific, estimate.fitted_range.flops))
    found = [
        f"The runs span {span}. From run to run they scatter by {report.noise:.2%}.",
        *_method_notes(report),
    ]
    if report.undetermined:
        found.append(
            f"The runs do not determine {', '.join(report.undetermined)}: other values fit as well."
        )
    if report.outliers:
        places = list(report.outliers)
        rows = listed(runs.rows[places].tolist(), 10)
        if runs.files is not None:
            rows = listed([f"{runs.rows[i]} of {runs.files[i]}" for i in places], 10)
        found.append(f"Far from the law, but kept: row{'s' * (len(report.outliers) > 1)} {rows}.")
    found += report.notes
    found += [f"These runs support no optimum: {problem}." for problem in report.problems]
    return found if report.problems else found + _optimum_notes(estimate, report)


def _method_notes(report: jc.FitReport) -> list[str]:
    settings = report.settings
    if settings.method == "hoffmann":
        kind = "half the squares" if settings.delta is None else f"Huber, delta {settings.delta:g}"
        found = [f"The objective ({kind}, on log loss) is {report.objective:.10g}."]
        if settings.samples:
            whole = f" of {settings.groups:,} whole groups" if settings.groups else ""
            found.append(
                f"Of {settings.samples:,} resamples{whole}, {report.failed_resamples:,} failed. "
                "They cover the coefficients' uncertainty, not the law's own error, so forecasts "
                f"add {report.error_per_decade:.1%} for each decade beyond the runs."
            )
        return found
    if not settings.samples:
        return []
    carried = f"The {settings.samples:,} samples carry the law's own error."
    if report.held is None:
        return [f"{carried} The runs are too few to backtest it."]
    verdict = "held" if report.held >= LEAST_HELD else "did not hold, so they may be too narrow"
    return [
        f"{carried} In the backtests the {LEVEL:.0%} intervals {verdict}: {report.held:.0%} of the "
        "larger runs fell inside."
    ]


def _optimum_notes(estimate: jc.Estimate, report: jc.FitReport) -> list[str]:
    assert estimate.fitted_range is not None
    budget = estimate.fitted_range.flops[1]
    most = estimate.greatest_covariates
    estimate = estimate.at(**most)
    best = jc.optimal_split(budget, estimate)
    where = "At the largest run's compute" + "".join(
        f" and {format_count(value)} {name.replace('_', ' ')}" for name, value in most.items()
    )
    if not best.ok:
        return [f"{where}, this law has no optimal size."]
    note = f"{where}, the optimal size is {format_count(float(best.params))}"
    if estimate.samples is not None:
        low, _, high = map(format_count, np.asarray(jc.sensitivity(estimate, budget).params))
        note += f" ({LEVEL:.0%} interval {low} to {high})"
    if (report.prior_share or 0) <= MOSTLY:
        return [f"{note}."]
    return [
        f"{note}. The prior, not the runs, mostly decided it ({report.prior_share:.0%}): add runs "
        "at more and at fewer tokens a parameter."
    ]
