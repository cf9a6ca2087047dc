"""jaxchin plan"""

import json

import numpy as np

import jaxchin as jc
from jaxchin.cli import samples as sampling, text
from jaxchin.cli.analyses import outside_safe_sizes
from jaxchin.cli.commands import Plan
from jaxchin.cli.devices import Work, choose_device
from jaxchin.cli.laws import repeating
from jaxchin.cli.output import Answer, Section, beyond, emit, format_of, tell
from jaxchin.cli.question import Serving, caps_of, goal_named, settle
from jaxchin.costs.shapes import USUAL_SHAPE
from jaxchin.estimate.report import LEVEL
from jaxchin.io.files import replacing
from jaxchin.io.quantities import format_count, format_scientific
from jaxchin.published.step_law import SOURCE as STEP_LAW
from jaxchin.uncertainty.run_plan import AT_RISK, USUAL_CONTEXT

SECONDS_PER_SAMPLE = 4e-6
COUNTED = {
    "total": "every parameter, embeddings included",
    "active": "the active parameters, embeddings included",
    "non-embedding": "the parameters without embeddings",
}


def run(options: Plan) -> None:
    settle(options)
    if goal_named(options) is None:
        raise ValueError(
            "give a cluster, as in --gpus 512 --gpu H100 --days 30 --utilisation 40%, or a budget"
        )
    like = USUAL_SHAPE if options.like is None else jc.read_config(options.like)
    read = sampling.read_first(options)
    choose_device(options.device, Work(SECONDS_PER_SAMPLE * sampling.most_samples(options, read)))
    serving = Serving.of(options)
    if len(options.law or []) > 1:
        raise ValueError("a plan takes one --law: to compare several, use jaxchin sensitivity")
    estimate = sampling.with_samples(sampling.estimates_of(options, read)[0], options)
    (question, _), *others = serving.questions(options, sampling.count_of(estimate, options))
    budgets, served = question.pop("budgets"), question["inference_tokens"]
    if others or any(np.size(part) > 1 for part in (budgets, served)):
        raise ValueError(
            "a plan is for one budget and one load: for several, use jaxchin sensitivity"
        )
    plan = jc.plan_run(
        _single(budgets),
        repeating(estimate, options),
        context=options.context or USUAL_CONTEXT,
        like=like,
        inference_tokens=_single(served),
        budget_covers=options.budget_covers or "lifetime",
        waste=options.waste,
        probability=options.probability,
        **caps_of(options),
    )
    notes = _assumptions(plan, estimate, options) + serving.assumptions(attention=True)
    if format_of(options) == "json":
        content = json.dumps(plan.to_dict() | {"law": estimate.name, "notes": notes}, indent=2)
        if options.out is None:
            print(content, flush=True)
            return
        with replacing(options.out) as file:
            file.write(f"{content}\n".encode())
        tell([f"Wrote {options.out}."])
        return
    section = Section("plan", [plan.columns()], lambda _: _screen(plan, options, estimate.unit))
    emit(Answer([estimate], [section], notes), options)


def _single(value: np.ndarray | jc.PerSample | None) -> float | jc.PerSample | None:
    return value.item() if isinstance(value, np.ndarray) else value


def _screen(plan: jc.RunPlan, options: Plan, unit: str) -> str:
    shape = plan.shape
    experts = f", {shape.active_experts} of {shape.experts} experts" * (shape.experts > 1)
    in_all = f" ({format_count(shape.params)} in all)" * (shape.params != plan.params)
    parts = ", ".join(f"{part} {share:.0%}" for part, share in plan.flops_by_part.items())
    lines = {
        "Train": f"{format_count(plan.params)} parameters{in_all} on {format_count(plan.tokens)} "
        f"tokens, {format_count(plan.tokens_per_param)} a parameter",
        "Shape": f"{shape.layers} layers of width {shape.width}, feed-forward {shape.feed_forward}"
        f"{experts}, {shape.heads} heads of {shape.head_size} with {shape.kv_heads} key-value "
        f"heads, vocabulary {shape.vocabulary}",
        "Schedule": f"{plan.steps:,} steps of {plan.batch_sequences:,} x {plan.context} = "
        f"{format_count(plan.batch_tokens)} tokens, peak learning rate {plan.learning_rate:.2g}",
        "Loss": f"{plan.loss:.3f}" + f" {unit}" * (unit != "nats"),
        "Best size": format_count(plan.recommended_params),
    }
    if plan.loss_interval:
        lines["Loss"] += " ({:.0%} interval {:.3f} to {:.3f})".format(LEVEL, *plan.loss_interval)
    if plan.compute_at_risk:
        promise = f"{options.waste:.0%} of the compute in {options.probability:.0%} of the samples"
        lines["Safe sizes"] = (
            "{} to {}, which waste at most {}".format(*map(format_count, plan.safe_sizes), promise)
            if plan.safe_sizes
            else f"no size is within {options.waste:.0%}; the best size wastes at most "
            f"{plan.promised_waste:.1%} in {options.probability:.0%} of the samples"
        )
        mean, high = plan.compute_at_risk
        lines["At risk"] = (
            f"{mean:.1%} of the compute on average, and {high:.1%} at the {AT_RISK:.0%} quantile"
        )
    lines["Training"] = f"{format_scientific(plan.training_flops)} FLOPs: {parts}"
    if plan.serving_flops:
        paid = (
            "on top of the budget" if options.budget_covers == "training" else "out of the budget"
        )
        lines["Serving"] = (
            f"{format_scientific(plan.serving_flops)} FLOPs {paid}, {plan.serving_share:.0%} of "
            "the cost over the model's life"
        )
    return text.labelled(lines)


def _against(factor: float, measure: str, whose: str) -> str:
    return (
        f"inside {whose} runs"
        if factor == 1
        else f"outside {whose} runs: {beyond(factor, measure)}"
    )


def _assumptions(plan: jc.RunPlan, estimate: jc.Estimate, options: Plan) -> list[str]:
    known = "" if estimate.counts else " The law does not say, so that is assumed."
    like = "Llama 3 8B" if options.like is None else options.like
    notes = [
        f"N counts {COUNTED[plan.counts]}.{known} The proportions are those of {like}.",
        f"The learning rate and the batch are the rule of {STEP_LAW}. This plan is "
        f"{_against(*plan.beyond_step_law, 'its')}.",
        "It is {}.".format(_against(*plan.beyond_runs, "the law's"))
        if plan.beyond_runs
        else "The law's runs are not on record, so how far this lies beyond them is unknown.",
    ]
    if plan.safe_sizes and not plan.safe_sizes[0] <= plan.recommended_params <= plan.safe_sizes[
        1
    ] * (1 + 1e-9):
        notes.append(outside_safe_sizes(options))
    if estimate.uncertain and not estimate.carries_law_error:
        notes.append(
            "The samples leave out the law's own error: --law forecast, or your own fit, has it."
        )
    if estimate.report is None:
        notes.append("A law's loss belongs to its own data and tokeniser: yours will differ.")
    if plan.shape.experts > 1 and options.experts is None and estimate.counts != "active":
        notes.append("This law is for dense models: add --experts for a mixture's loss.")
    return notes + sampling.describe_inputs(options)
