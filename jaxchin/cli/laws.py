"""The laws and models that options name, and what must be said beside an answer from them."""

import dataclasses
import os

import jax
import numpy as np

from jaxchin.cli import values
from jaxchin.cli.options import Laws
from jaxchin.cli.output import with_unit
from jaxchin.core.inputs import prepare
from jaxchin.core.tabular import Columns
from jaxchin.estimate.estimate import Estimate
from jaxchin.estimate.fitted_range import LEAST_RAW_PARAMS
from jaxchin.io.quantities import format_count, parse_quantity
from jaxchin.laws.power import REFIT, Law
from jaxchin.laws.repeated import epochs
from jaxchin.published import experts
from jaxchin.published.models import MODELS
from jaxchin.published.presets import PRESETS
from jaxchin.published.repeated import REPEATED_DATA, on_repeated_data
from jaxchin.solve.split import Status


def read_law(text: str) -> Estimate:
    if text.lower() in PRESETS:
        return PRESETS[text.lower()]
    if os.path.exists(text):
        from jaxchin.io.estimates import load_estimate

        return dataclasses.replace(load_estimate(text), name=text)
    parts = text.split(",")
    if len(parts) not in (5, 6):
        raise ValueError(
            f"--law {text!r} is not a preset ({', '.join(PRESETS)}), a file, "
            "or the coefficients E,A,B,alpha,beta with an optional k"
        )
    try:
        if "=" in text:
            given = dict(map(values.assignment, parts))
            if len(given) < len(parts) or given.keys() - {"k"} != REFIT.coefficients.keys():
                raise ValueError("name each of E, A, B, alpha and beta once, and maybe k")
            law = Law(**given)
        else:
            law = Law(*map(parse_quantity, parts))
        prepare({}, {"law": law})
    except ValueError as error:
        raise ValueError(f"--law {text}: {error}") from None
    return Estimate(law, name=text)


def chosen_laws(options: Laws) -> list[Estimate]:
    """The laws of --law and --experts, before any repeating of data."""
    laws = [read_law(text) for text in options.law or []]
    if options.experts is not None:
        if laws:
            raise ValueError("--experts has its own law, so it cannot go with --law")
        return [experts.experts_estimate(options.experts)]
    return laws or [PRESETS["refit"] if options.unique_tokens is None else REPEATED_DATA]


def repeating(estimate: Estimate, options: Laws) -> Estimate:
    """What goes to the solvers: the estimate, on repeated data if that was asked."""
    if options.unique_tokens is not None:
        return on_repeated_data(estimate, options.unique_tokens)
    if "unique_tokens" in estimate.greatest_covariates:
        raise ValueError(f"{estimate.name} is a law for repeated data: give --unique-tokens")
    return estimate


def params_of(sizes: list[values.Size], options: Laws) -> np.ndarray:
    for size in sizes:
        if options.experts not in (None, 1) and not size.active:
            count = format_count(size.params)
            raise ValueError(
                f"with --experts, compute counts only active parameters: write {count}-active if "
                f"{count} is that, or else ACTIVE/TOTAL, such as 13B/47B"
            )
    return np.array([size.params for size in sizes])


def read_model(text: str, options: Laws) -> tuple[str, float, float]:
    """The name, parameters and tokens of a well-known model, or of [NAME=]PARAMS:TOKENS."""
    for name, (params, tokens) in MODELS.items():
        if name.lower().replace("-", "") == text.lower().replace("-", ""):
            return name, params, tokens
    name, _, counts = text.rpartition("=")
    if counts.count(":") != 1:
        raise ValueError(
            f"{text!r} is neither a known model ({', '.join(MODELS)}) nor PARAMS:TOKENS, "
            "as in 8B:15T"
        )
    size, data = counts.split(":")
    return name or counts, params_of([values.size(size)], options)[0], values.positive(data)


def annotate(table: Columns, estimate: Estimate, options: Laws, notes: list[str]) -> Columns:
    """The table with each row's law, epochs and distance from the runs. Adds what needs saying."""
    rows = len(table["params"])
    table = dict(table)
    if options.unique_tokens is not None:
        table["epochs"] = np.asarray(epochs(table["tokens"], options.unique_tokens))
        notes.append(
            f"With {format_count(options.unique_tokens)} unique tokens, N and D in the law are "
            "effective counts, which level off as Muennighoff et al. 2023 found."
        )
    if options.experts is not None:
        notes.append("Sizes are active parameters: the experts that a token skips cost no FLOPs.")
    table["law"] = np.full(rows, estimate.name, object)
    table["beyond_runs"], table["beyond_on"] = np.full(rows, np.nan), np.full(rows, "", object)
    if estimate.fitted_range is None:
        notes.append(
            f"The runs behind {estimate.name} are not on record, so how far this lies beyond them "
            "is unknown."
        )
    else:
        beyond = jax.device_get(
            estimate.fitted_range.extrapolation(table["params"], table["tokens"])
        )
        table["beyond_runs"], measure = beyond.worst()
        table["beyond_on"] = np.where(np.abs(table["beyond_runs"] - 1) > 0, measure, "")
        if beyond.far.any():
            notes.append(
                "Far beyond the runs (over 10x in size, tokens or their ratio, or 100x in "
                "compute), a figure is arithmetic, not evidence."
            )
    if (table["params"] < LEAST_RAW_PARAMS).all():
        notes.append("This model is tiny: budgets are in FLOPs and counts are whole, as in 70B.")
    for name in sorted(set(table.get("status", ())) - {"optimal", "chosen"}):
        notes.append(Status[name.upper()].explanation)
    return with_unit(table, estimate.unit)
