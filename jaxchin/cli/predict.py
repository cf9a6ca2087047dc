"""jaxchin predict"""

import os
import re

import numpy as np

import jaxchin as jc
from jaxchin.cli import values
from jaxchin.cli.commands import Predict
from jaxchin.cli.devices import choose_device
from jaxchin.cli.laws import annotate, chosen_laws, params_of, read_model, repeating
from jaxchin.cli.output import Answer, Section, check_rows, emit, joined, showing
from jaxchin.cli.question import Serving, costing, crossed, settle
from jaxchin.core.tabular import Columns, flat_columns
from jaxchin.costs.bills import tokens_served, with_bills
from jaxchin.costs.shapes import cost_like
from jaxchin.io.quantities import format_count
from jaxchin.uncertainty.run_plan import USUAL_CONTEXT

SHOWN = (
    *(
        "params",
        "tokens",
        "epochs",
        "training_flops",
        "total_flops",
        "serving_share",
        "gpu_hours",
        "dollars",
    ),
    *("loss", "loss_low", "loss_high", "floor", "floor_at_tokens", "status", "beyond_runs"),
)


def run(options: Predict) -> None:
    settle(options)
    choose_device(options.device)
    laws, serving, cost = chosen_laws(options), Serving.of(options), costing(options)["cost"]
    notes: list[str] = []
    shape = jc.read_config(options.params) if _names_config(options.params) else None
    if shape:
        if options.tokens is None:
            raise ValueError(f"give the training tokens after the file, as in {options.params} 15T")
        context = options.context or USUAL_CONTEXT
        notes.append(
            f"{options.params} has {shape.params:,} parameters, {shape.active_params:,} active and "
            f"{shape.non_embedding_params:,} without embeddings. At a context of {context} it "
            f"trains at {shape.training_flops(context):,} FLOPs a token."
        )
    tables: list[Columns] = []
    for estimate in laws:
        if shape:
            counted = estimate.counts or "total"
            params, tokens = np.array([float(shape.count(counted))]), options.tokens
            cost = cost_like(shape, context, counted)
            notes.append(f"Under {estimate.name}, N is the {shape.counting(counted)} count.")
        else:
            params, tokens = _models(options, notes)
        grid = crossed(params=params, tokens=tokens, output=serving.output)
        check_rows(len(grid["params"]), options)
        counts = grid["params"], grid["tokens"]
        law = repeating(estimate, options)
        served = tokens_served(serving.prompt, grid["output"])
        table = jc.predict(*counts, law, inference_tokens=served, cost=cost).columns()
        if serving.hardware:
            table = with_bills(table, serving.pricing(grid["output"]), serving.priced, cost)
        floors = jc.loss_floor(law), jc.loss_floor(law, max_tokens=grid["tokens"])
        table |= flat_columns(floor=floors[0], floor_at_tokens=floors[1])
        # A discount for repeats that was not fitted to these runs has no measured error.
        forecasts = [e.report and (options.unique_tokens is None or e.law.inputs) for e in laws]
        if any(forecasts):
            forecast = jc.Forecast(*np.full((3, len(counts[0])), np.nan))
            if forecasts[len(tables)]:
                forecast = law.forecast(*counts, options.level)
            table |= flat_columns(loss_low=forecast.low, loss_high=forecast.high)
            notes.append(
                f"Low and high bound a {100 * options.level:.4g}% interval, which includes the "
                "law's own error beyond its runs. The floor is only an estimate, "
                "so low may be under it."
            )
        if estimate.report is None:
            notes.append("A law's loss belongs to its own data and tokeniser: yours will differ.")
        notes += [
            f"The runs behind {estimate.name} support no optimum: {p}." for p in estimate.problems
        ]
        tables.append(annotate(table, estimate, options, notes))
    table = joined(tables)
    show = showing(*(n for n in SHOWN if n != "total_flops" or table["inference_tokens"].any()))
    emit(
        Answer(
            laws, [Section("rows", [table], show)], notes + serving.assumptions(cost is not None)
        ),
        options,
    )


def _names_config(text: str) -> bool:
    return text.lower().endswith(".json") or os.path.isfile(text)


def _models(options: Predict, notes: list[str]) -> tuple[np.ndarray, list[float]]:
    if options.tokens is None:
        if re.match(r"[\d.][^:]*$", options.params):
            raise ValueError(
                f"give the training tokens after the size, as in {options.params} 1.4T"
            )
        _, params, tokens = read_model(options.params, options)
        return np.array([params]), [tokens]
    try:
        sizes = values.sizes(options.params)
    except ValueError as error:
        raise ValueError(f"Invalid value for 'PARAMS': {error}") from None
    for size in sizes:
        if size.total is not None:
            notes.append(
                f"Compute counts the {format_count(size.params)} active parameters. Counting all "
                f"{format_count(size.total)} would overstate it "
                f"{size.total / size.params:.1f} times."
            )
        if size.active and options.experts is None:
            notes.append("This law is for dense models: add --experts for a mixture's loss.")
    return params_of(sizes, options), options.tokens
