"""jaxchin fit"""

import dataclasses
import functools
import json
import math
import warnings
from collections.abc import Callable
from typing import Any

import jaxchin as jc
from jaxchin.cli import fit_report, recipes, tables
from jaxchin.cli.commands import Fit
from jaxchin.cli.devices import Work, choose_device
from jaxchin.cli.options import with_flags
from jaxchin.cli.output import Answer, Section, emit, joined, tell
from jaxchin.core.tabular import Columns

# A core's seconds for each run in each resample of a bootstrap, and a GPU's to compile it.
SECONDS_PER_CELL, COMPILING = 6e-7, 10.0
# Any fit takes a core about this long.
FIT_SECONDS = 0.2
COMPARED = ("coupled", "chinchilla", "farseer")


def run(options: Fit) -> None:
    if options.baseline is not None and not options.by:
        raise ValueError("--baseline goes with --by")
    unique = options.unique_tokens_column
    if options.form not in (None, "repeated"):
        unique = unique or ""
    best = options.best_per_cell
    if options.method == "hoffmann" or options.delta or options.least_squares:
        best = bool(best)  # The papers' method reproduces a published fit of exactly these rows.
    runs = tables.runs_of(
        options, options.files, unique_tokens_column=unique, by=options.by, best_per_cell=best
    )
    run_on(options, runs)


def run_on(options: Fit, runs: jc.RunsTable) -> None:
    columns, settings = (runs.params, runs.tokens, runs.loss), _settings(runs, options)
    if options.budgets and not options.by and settings["form"] != "compute":
        raise ValueError(
            "--budgets goes with --by: to plan with this law, save it for jaxchin optimal"
        )
    with warnings.catch_warnings(action="ignore", category=jc.FitWarning):  # The report says so.
        if options.by:
            recipes.run(jc.fit_by(runs.labels, *columns, **settings), runs, options)
            return
        estimate = jc.fit(*columns, **settings, compare=() if runs.one_ratio else COMPARED)
    estimate = dataclasses.replace(estimate, name=tables.title_of(options.files))
    assert estimate.report is not None
    used = tables.describe(runs)
    notes = list(map(with_flags, fit_report.notes(estimate, estimate.report, runs)))
    extra = fit_report.beyond_the_law(estimate, runs, options.budgets, notes)
    if options.plot:
        from jaxchin.cli import figures

        panels = jc.plot.runs_on_bowls, jc.plot.runs_and_frontier, jc.plot.residuals
        drawings: list[Callable[..., Any]] = [
            *panels,
            functools.partial(jc.plot.residuals, against="tokens_per_param"),
        ]
        if settings["form"] == "compute":
            drawings = [jc.plot.runs_and_frontier, jc.plot.residuals]
        data = estimate, runs.params, runs.tokens, runs.loss
        figures.save(
            [functools.partial(d, *data, **(settings["covariates"] or {})) for d in drawings],
            options.plot,
        )
    if options.out:
        jc.save_estimate(estimate, options.out)

    table = estimate.intervals()
    if options.format == "json":
        _print_json(estimate, table, runs, used + notes, extra)
        return
    sections = [Section("coefficients", [table], functools.partial(fit_report.coefficients, used))]
    if options.format == "csv":
        notes = used + notes
    elif (report := estimate.report).backtests:
        sections.append(Section("backtests", [table], lambda _: fit_report.backtests(report)))
    sections += extra * (options.format != "csv")
    emit(Answer([estimate], sections, notes), dataclasses.replace(options, out=None))


def _settings(runs: jc.RunsTable, options: Fit) -> dict[str, Any]:
    """The library's arguments. The table decides the form if no option does."""
    if options.least_squares and options.delta is not None:
        raise ValueError("give --delta or --least-squares, not both")
    fixed = dict(options.fix or [])
    if len(fixed) < len(options.fix or []):
        raise ValueError("--fix names a coefficient twice")
    if options.form == "repeated" and not runs.covariates:
        raise ValueError(
            "--form repeated needs each run's unique tokens: give --unique-tokens-column"
        )
    delta = math.inf if options.least_squares else options.delta
    resamples = options.samples if options.method == "hoffmann" or delta else 0
    choose_device(
        options.device, Work(SECONDS_PER_CELL * len(runs.loss) * resamples + FIT_SECONDS, COMPILING)
    )
    repeats = options.form == "repeated" or runs.repeats_data
    # Fixed or tied coefficients may make up for runs at one ratio.
    plain = not (
        options.method == "hoffmann" or delta or options.tie_exponents or fixed.keys() - {"E"}
    )
    by_compute = not runs.has_sizes or (runs.one_ratio and plain)
    form = options.form or ("repeated" if repeats else "compute" if by_compute else None)
    if not runs.has_sizes and form != "compute":
        raise ValueError(f"these runs give only compute and loss, which the {form} form cannot use")
    return {
        **{name: getattr(options, name) for name in ("method", "samples", "seed", "tie_exponents")},
        "form": form,
        "covariates": runs.covariates if repeats else None,
        "delta": delta,
        "weights": runs.weights,
        "fixed": fixed,
        "groups": runs.groups,
        "counts": options.counts or runs.counts,
        "unit": runs.unit,
    }


def _print_json(
    estimate: jc.Estimate,
    table: Columns,
    runs: jc.RunsTable,
    notes: list[str],
    extra: list[Section],
) -> None:
    assert estimate.report is not None
    names = table["coefficient"].tolist()
    content = {
        "law": dict(zip(names, table["value"].tolist(), strict=True)),
        **vars(estimate.report),
    }
    content |= {"columns": runs.sources, "fitted_range": estimate.fitted_range, "notes": notes}
    content["unit"] = estimate.unit
    content["outliers"] = runs.rows[list(estimate.report.outliers)].tolist()
    if "low" in table:
        ends = zip(names, table["low"].tolist(), table["high"].tolist(), strict=True)
        content["intervals"] = {
            k: None if math.isnan(low) else [low, high] for k, low, high in ends
        }
    content |= {
        part.name: {k: v.tolist() for k, v in joined(part.blocks).items()} for part in extra
    }
    print(json.dumps(content, indent=2, default=vars), flush=True)
    tell(notes)
