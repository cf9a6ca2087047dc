"""jaxchin compare"""

from dataclasses import replace

import numpy as np

import jaxchin as jc
from jaxchin.cli.commands import Compare
from jaxchin.cli.devices import choose_device
from jaxchin.cli.laws import annotate, chosen_laws, read_model, repeating
from jaxchin.cli.output import Answer, Section, check_rows, emit, joined, showing
from jaxchin.cli.question import Serving, costing, crossed

SHOWN = (
    *("total_flops", "params", "tokens", "tokens_per_param", "epochs", "loss", "loss_given_up"),
    *("compute_wasted", "serving_share", "status", "beyond_runs"),
)
# The budget of Gopher and Chinchilla in Hoffmann et al. 2022.
USUAL_BUDGET = 5.76e23


def run(options: Compare) -> None:
    choose_device(options.device)
    laws, loads = chosen_laws(options), Serving.of(options).output
    cost = costing(options)
    everything = not options.models and options.budgets is None
    named = list(jc.MODELS) if everything else options.models or []
    models = [read_model(text, options) for text in named]
    budgets = [USUAL_BUDGET] if everything else options.budgets or []
    check_rows((len(models) + 3 * len(budgets)) * len(loads), options)
    notes = ["Each plan is judged against the optimum for the FLOPs that it costs."]
    tables = []
    for estimate in laws:
        law = repeating(estimate, options)
        plans = [
            (name, jc.predict(n, d, law, inference_tokens=loads, **cost)) for name, n, d in models
        ]
        if budgets:
            budget, served = crossed(budget=budgets, served=loads).values()
            ratio = options.tokens_per_param
            plans += [
                ("Kaplan's rule", jc.kaplan_split(budget, law, inference_tokens=served, **cost)),
                (
                    f"{ratio:g} tokens/param",
                    jc.ratio_split(
                        budget, law, tokens_per_param=ratio, inference_tokens=served, **cost
                    ),
                ),
                ("optimum", jc.optimal_split(budget, law, inference_tokens=served, **cost)),
            ]
        table = joined(  # A rule's budget is its total FLOPs, and a model has none.
            {"plan": np.full(split.params.shape, name, object)}
            | replace(split, budget=None).columns()
            for name, split in plans
        )
        counts, served = (table["params"], table["tokens"]), table["inference_tokens"]
        table |= jc.compare(*counts, law, inference_tokens=served, **cost).columns()
        tables.append(annotate(table, estimate, options, notes))
    if len(laws) > 1:
        notes.append("Losses under different laws are not comparable unless they share their data.")
    emit(Answer(laws, [Section("rows", [joined(tables)], showing(*SHOWN))], notes), options)
