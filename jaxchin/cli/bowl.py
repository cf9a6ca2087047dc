"""jaxchin bowl"""

import numpy as np

import jaxchin as jc
from jaxchin.cli.commands import Bowl
from jaxchin.cli.devices import choose_device
from jaxchin.cli.laws import annotate, chosen_laws, params_of, repeating
from jaxchin.cli.output import Answer, Section, check_rows, emit, joined, showing
from jaxchin.cli.question import Serving, costing, crossed

SHOWN = (
    *("params", "tokens", "tokens_per_param", "epochs", "loss", "loss_given_up", "compute_wasted"),
    *("serving_share", "status", "beyond_runs"),
)
AROUND_OPTIMUM = 2.0 ** np.arange(-4, 5)


def run(options: Bowl) -> None:
    if options.budgets is None:
        raise ValueError("give a budget, such as 5.76e23")
    choose_device(options.device)
    laws, loads = chosen_laws(options), Serving.of(options).output
    cost = costing(options)
    sizes = params_of(options.params, options) if options.params else None
    grid = crossed(
        budget=options.budgets, served=loads, size=AROUND_OPTIMUM if sizes is None else sizes
    )
    check_rows(len(grid["budget"]), options)
    points = crossed(budget=options.budgets, served=loads)
    notes: list[str] = []
    tables, optima = [], []
    for estimate in laws:
        law = repeating(estimate, options)
        best = jc.optimal_split(
            points["budget"], law, inference_tokens=points["served"], **cost
        ).columns()
        optima.append(annotate({"budget": points["budget"]} | best, estimate, options, notes))
        params = (
            grid["size"] if sizes is not None else np.outer(best["params"], AROUND_OPTIMUM).ravel()
        )
        split = jc.split_at_size(
            params, grid["budget"], law, inference_tokens=grid["served"], **cost
        )
        shortfall = jc.compare(
            split.params, split.tokens, law, inference_tokens=grid["served"], **cost
        )
        table = {"budget": grid["budget"]} | split.columns() | shortfall.columns()
        tables.append(annotate(table | {"params": params}, estimate, options, notes))
    if options.runs is not None and not options.plot:
        raise ValueError("--runs draws on the figure, so it goes with --plot")
    if options.plot:
        from jaxchin.cli import figures

        curves = joined(
            figures.bowl_through(best, repeating(estimate, options), cost, sizes)
            for best, estimate in zip(optima, laws, strict=True)
        )
        drawings = [lambda ax: jc.plot.bowls(curves, joined(optima), ax)]
        if options.runs is not None:
            drawings.append(figures.runs_panel(options.runs, laws[0]))
        figures.save(drawings, options.plot, figures.title_of(curves))
    emit(Answer(laws, [Section("rows", [joined(tables)], showing(*SHOWN))], notes), options)
