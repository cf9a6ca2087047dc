"""jaxchin optimal"""

from typing import Any

import numpy as np

import jaxchin as jc
from jaxchin.cli import text
from jaxchin.cli.commands import Optimal
from jaxchin.cli.devices import choose_device
from jaxchin.cli.laws import annotate, chosen_laws, params_of, read_model, repeating
from jaxchin.cli.output import Answer, Section, check_rows, emit, joined, showing
from jaxchin.cli.question import Serving, caps_of, costing, crossed, goal_named, settle
from jaxchin.core.tabular import Columns
from jaxchin.costs.bills import with_bills, with_loads
from jaxchin.estimate.estimate import Estimate
from jaxchin.uncertainty.blame import by_term

SHOWN = (
    *(
        "params",
        "tokens",
        "tokens_per_param",
        "epochs",
        "loss",
        "total_flops",
        "serving_share",
        "overhead",
    ),
    *("unspent_flops", "gpu_hours", "training_dollars", "serving_dollars", "dollars"),
    *("spent_dollars", "spent_gpu_hours"),
    *("difference", "agree", "status", "floor", "beyond_runs"),
)


def run(options: Optimal) -> None:
    settle(options)
    goal = goal_named(options)
    if goal is None:
        raise ValueError(
            "give a budget, such as 5.76e23, or --target-loss, --match, --dollars or --gpus"
        )
    targeted = goal in ("target_loss", "match")
    if options.params and not targeted:
        raise ValueError(
            "--params goes with --target-loss or --match; on a budget, use jaxchin bowl"
        )
    if targeted and (options.check or options.method):
        raise ValueError("--check and --method go with a budget: a target loss has one solver")
    if options.params and (options.max_params or options.max_tokens):
        raise ValueError("--params fixes the size and so the tokens, which leaves nothing to cap")
    choose_device(options.device)
    laws, serving = chosen_laws(options), Serving.of(options)
    notes: list[str] = []
    tables = [_table(estimate, serving, options, targeted, notes) for estimate in laws]
    table = joined(tables)
    hidden = ["loss"] if targeted else ["total_flops"]
    hidden += [goal]
    hidden += ["serving_share"] * ("serving_dollars" in table)
    hidden += ["floor"] * ("unreachable" not in table["status"])
    show = showing(*(name for name in SHOWN if name not in hidden))
    if not targeted and options.unique_tokens is None and all(e.law.closed_form for e in laws):
        notes += _blame(laws, table, options)
    if options.plot:
        _plot(tables, laws, options, options.plot)
    emit(
        Answer(
            laws,
            [Section("rows", [table], show)],
            notes + serving.assumptions(bool(options.context)),
        ),
        options,
    )
    if options.check and not table["agree"].all():
        raise ValueError("the solvers do not agree on every row, so do not rely on those")


def _table(
    estimate: Estimate, serving: Serving, options: Optimal, targeted: bool, notes: list[str]
) -> Columns:
    law, caps, cost = repeating(estimate, options), caps_of(options), costing(options)
    if options.match:
        name, params, tokens = read_model(options.match, options)
        goals = np.array([jc.loss(params, tokens, law)])
        notes.append(f"The target is the loss of {name} under {estimate.name}.")
    else:
        goals = np.array(options.target_loss) if targeted else serving.budgets(options)
    sizes = params_of(options.params, options) if options.params else [np.nan]
    grid = crossed(goal=np.arange(len(goals)), output=serving.output, size=sizes)
    check_rows(len(grid["goal"]), options)
    goal = goals[grid["goal"]]
    served = serving.for_solver(grid["output"], in_hours=bool(options.gpu_hours))

    def columns(split: jc.Split, **extra: Any) -> Columns:
        table = {"target_loss" if targeted else "budget": goal}
        for unit in ("dollars", "gpu_hours"):
            if getattr(options, unit):
                table[f"budget_{unit}"] = np.array(getattr(options, unit))[grid["goal"]]
        table |= split.columns()
        if serving.hardware:
            pricing = serving.pricing(grid["output"])
            table = with_bills(with_loads(table, pricing), pricing, serving.priced, cost["cost"])
            if len(caps) == 2:  # They may leave some of the budget unspent.
                units = [unit for unit in ("dollars", "gpu_hours") if getattr(options, unit)]
                table |= {f"spent_{unit}": table[unit] for unit in units}
        elif not targeted and len(caps) == 2:
            table["unspent_flops"] = np.asarray(split.unspent(goal))
        table |= {name: np.broadcast_to(value, goal.shape) for name, value in extra.items()}
        return annotate(table, estimate, options, notes)

    if options.check:
        check = jc.cross_check(goal, law, inference_tokens=served, **caps, **cost)
        verdict = {"difference": check.disagreement, "agree": check.agree}
        tables = [
            columns(s, method=np.array(m, object), **verdict) for m, s in check.splits.items()
        ]
        return {name: np.column_stack([t[name] for t in tables]).ravel() for name in tables[0]}
    if not targeted:
        return columns(
            jc.optimal_split(
                goal, law, inference_tokens=served, method=options.method, **caps, **cost
            )
        )

    split = cheapest = jc.split_for_loss(goal, law, inference_tokens=served, **caps, **cost)
    extra = {}
    if options.params:
        split = jc.tokens_for_loss(grid["size"], goal, law, inference_tokens=served, **cost)
        extra["overhead"] = split.overhead(cheapest)
        notes.append("The overhead is the extra cost over the cheapest size for the same loss.")
    table = columns(split, **extra)
    limits = {"max_params": grid["size"]} if options.params else caps
    table["floor"] = np.broadcast_to(jc.loss_floor(law, **limits), goal.shape)
    return table | ({"params": grid["size"]} if options.params else {})


def _blame(laws: list[Estimate], table: Columns, options: Optimal) -> list[str]:
    """Why each law's size differs from the first's, at the last budget and load."""
    budget = table["budget"][-1]
    served = table.get("effective_inference_tokens", table["inference_tokens"])[-1]
    where = "In the last row, " if len(table["budget"]) > len(laws) else ""
    notes = []
    for other in laws[1:]:
        blamed = jc.blame(
            budget, laws[0], other, inference_tokens=served, **caps_of(options), **costing(options)
        )
        terms = by_term(blamed, other)
        whole = text.factor(terms.pop("all")[0])
        parts = [
            f"{text.factor(factor)} from {group}"
            + f" ({', '.join(f'{n} {text.factor(float(blamed[n]))}' for n in names)})"
            * (len(names) > 1)
            for group, (factor, names) in terms.items()
        ]
        notes.append(
            f"{where}{other.name}'s size is {whole} {laws[0].name}'s: {' and '.join(parts)}."
        )
    return notes


def _plot(tables: list[Columns], laws: list[Estimate], options: Optimal, path: str) -> None:
    from jaxchin.cli import figures

    table = joined(tables)
    if len(tables[0]["params"]) > 1 or "budget" not in table:
        if (
            len(laws) > 1
            and any(law.uncertain for law in laws)
            and not (options.params or options.check)
        ):
            question = caps_of(options) | costing(options)
            table = joined(
                figures.with_bands(best, repeating(law, options), question)
                for best, law in zip(tables, laws, strict=True)
            )
        figures.save(figures.optima(table, laws[0]), path, figures.title_of(table))
        return
    curves = joined(
        figures.bowl_through(best, repeating(law, options), costing(options))
        for best, law in zip(tables, laws, strict=True)
    )
    figures.save([lambda ax: jc.plot.bowls(curves, table, ax)], path, figures.title_of(table))
