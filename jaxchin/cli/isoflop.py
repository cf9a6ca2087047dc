"""jaxchin isoflop"""

import dataclasses
import math

import jaxchin as jc
from jaxchin.cli import fit, tables
from jaxchin.cli.commands import Fit, Isoflop
from jaxchin.cli.options import RunsFile
from jaxchin.cli.output import Answer, Section, emit, format_of, showing, tell, with_unit
from jaxchin.estimate.report import LEVEL
from jaxchin.io.quantities import format_scientific

SHOWN = "runs", "params", "params_low", "params_high", "tokens", "tokens_per_param", "loss"


def run(options: Isoflop) -> None:
    runs = tables.runs_of(options, options.files)
    if runs.one_ratio:
        _against_compute(options, runs)
        return
    if options.floor is not None:
        raise ValueError("--floor is for runs that give only the loss against compute")
    found = jc.isoflop(
        runs.params, runs.tokens, runs.loss, runs.flops, samples=options.samples, seed=options.seed
    )
    notes = [*tables.describe(runs), f"Low and high bound a {LEVEL:.0%} interval for the size."]
    if not math.isnan(found.exponent):
        notes.append(
            "The best size grows as the budget to the power {:.3f} ({:.3f} to {:.3f}).".format(
                found.exponent, *found.exponent_interval
            )
        )
    elif options.budgets:
        raise ValueError(
            "only one slice's runs bracket its bottom, so there is no power law for --budgets"
        )
    if found.left_out:
        budgets = ", ".join(map(format_scientific, found.left_out))
        notes.append(
            f"Left out, since their runs do not bracket a bottom: the slices at {budgets}."
        )
    sections = [Section("slices", [with_unit(found.columns(), runs.unit)], showing(*SHOWN))]
    if options.budgets:
        show = showing(*SHOWN)
        beyond = Section(
            "budgets", [found.at(options.budgets)], lambda t: f"By that power law\n{show(t)}"
        )
        sections = [*sections, beyond] if format_of(options) in ("table", "json") else [beyond]
    if options.plot:
        from jaxchin.cli import figures

        panels = [
            lambda ax: jc.plot.slices(found, runs.params, runs.loss, ax, unit=runs.unit),
            lambda ax: jc.plot.bottoms(found, ax),
        ]
        figures.save(panels, options.plot)
    emit(Answer([], sections, notes), options)


def _against_compute(options: Isoflop, runs: jc.RunsTable) -> None:
    if options.out:
        raise ValueError(
            "these runs have no slices to write: save their law with jaxchin fit --out"
        )
    tell(["These runs have no IsoFLOP slices, so this is their loss against compute."])
    names = [field.name for field in dataclasses.fields(RunsFile)]
    names += ["files", "format", "device", "plot", "samples", "seed", "budgets"]
    floor = None if options.floor is None else [("E", options.floor)]
    fit.run_on(Fit(**{name: getattr(options, name) for name in names}, fix=floor), runs)
