"""Where the samples of `jaxchin sensitivity` and `jaxchin plan` come from."""

import dataclasses
import os

import jaxchin as jc
from jaxchin.cli.commands import Plan, Sensitivity
from jaxchin.cli.laws import chosen_laws, repeating
from jaxchin.cli.question import INPUTS, varied
from jaxchin.estimate.estimate import DEFAULT_DRAWS, Estimate
from jaxchin.estimate.spread import Ranges
from jaxchin.io.escaping import and_more
from jaxchin.io.files import name_of
from jaxchin.io.quantities import format_count


def read_first(options: Sensitivity | Plan) -> list[Estimate]:
    """What --law or --samples holds, read before a device is chosen for a job of that size.

    Samples have no law yet, since finding their medians would start a device.
    """
    if not (isinstance(options, Sensitivity) and options.samples):
        return chosen_laws(options) if options.law else []
    if varied(options).keys() - INPUTS or options.law or options.experts is not None:
        raise ValueError(
            "--samples is the law, so it cannot go with --law, --experts or a coefficient's --vary"
        )
    first, *others = options.samples
    if first.isdigit() and not os.path.exists(first):
        raise ValueError(f"--samples takes a file: for a number, use --draws {first}")
    name = and_more(name_of(first), len(others))
    return [Estimate(None, jc.read_samples(options.samples), name=name)]


def estimates_of(options: Sensitivity | Plan, read: list[Estimate]) -> list[Estimate]:
    """The estimates that the options name, with any stated ranges of their coefficients."""
    given = [Estimate.of_samples(e.samples, e.name) if e.law is None else e for e in read]
    return [_with_ranges(estimate, options) for estimate in given or chosen_laws(options)]


def _with_ranges(estimate: Estimate, options: Sensitivity | Plan) -> Estimate:
    ranges = {name: ends for name, ends in varied(options).items() if name not in INPUTS}
    if options.pin and not ranges:
        raise ValueError("--pin goes with --vary of an exponent")
    if estimate.law.inputs:
        estimate = repeating(estimate, options)
    estimate.point_estimate(for_optimum=True)
    return jc.vary(estimate, pin=options.pin or (), **ranges) if ranges else estimate


def require_uncertainty(estimate: Estimate, options: Sensitivity) -> None:
    if not (estimate.uncertain or options.vary):
        other = "fit again with --samples above 0" if estimate.report else "use --law refit"
        raise ValueError(
            f"the law {estimate.name!r} has no uncertainty to draw from: state some, as in "
            f"--vary alpha=0.3:0.4, or {other}"
        )


def count_of(estimate: Estimate | None, options: Sensitivity | Plan) -> int:
    held = estimate and estimate.samples
    return options.draws or (len(held) if held else DEFAULT_DRAWS)


def most_samples(options: Sensitivity | Plan, read: list[Estimate]) -> int:
    return max((count_of(estimate, options) for estimate in read), default=count_of(None, options))


def with_samples(estimate: Estimate, options: Sensitivity | Plan) -> Estimate:
    """The estimate, holding the very samples that the options ask for."""
    if estimate.spread is None and (options.draws is None or estimate.samples is None):
        return estimate
    drawn = estimate.sample(options.seed, count_of(estimate, options))
    return dataclasses.replace(estimate, samples=drawn)  # One seed picks the same pairs.


def describe_samples(estimate: Estimate, count: int, options: Sensitivity) -> str:
    spread = estimate.spread
    if not estimate.uncertain:
        return f"Over {count:,} draws (seed {options.seed}), with the law's coefficients held."
    if not isinstance(spread, Ranges):
        if estimate.samples is None:
            return f"Over {count:,} joint draws (seed {options.seed})."
        picked = f"{count:,} picks (seed {options.seed}) from " * (options.draws is not None)
        return f"Over {picked}{len(estimate.samples):,} samples."
    ranges = ", ".join(f"{name} from {low:g} to {high:g}" for name, low, high in spread.bounds)
    parts = [f"Over {count:,} Sobol points (seed {options.seed}), with {ranges}."]
    for exponent, centre in spread.pivots:
        constant, axis = estimate.law.power_terms[exponent]
        parts.append(
            f"{constant} moves with {exponent}, so that their term is held at "
            f"{format_count(centre)} {('parameters', 'tokens')[axis]}."
        )
    return " ".join([*parts, f"Held fixed: {', '.join(spread.held) or 'nothing'}."])


def describe_inputs(options: Sensitivity | Plan) -> list[str]:
    spell = {"served": format_count, "utilisation": "{:.0%}".format, "price": "${:,.2f}".format}
    ranges = [
        "{} from {} to {}".format(name, *map(spell[name], ends))
        for name, ends in varied(options).items()
        if name in INPUTS
    ]
    return [f"Each sample draws {', '.join(ranges)}, evenly in the logarithm."] * bool(ranges)
