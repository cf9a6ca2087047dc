"""jaxchin sensitivity"""

import dataclasses
import functools
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import jaxchin as jc
from jaxchin.cli import samples as sampling
from jaxchin.cli.analyses import VIEWS
from jaxchin.cli.commands import Sensitivity
from jaxchin.cli.devices import TINY, Work, choose_device, is_tiny, join_processes
from jaxchin.cli.job import Job, gets_sobol_indices
from jaxchin.cli.laws import repeating
from jaxchin.cli.multipliers import multipliers
from jaxchin.cli.output import Answer, Section, check_rows, emit, format_of, joined
from jaxchin.cli.question import INPUTS, Serving, costing, goal_named, settle, varied
from jaxchin.cli.runtime import thread_settings
from jaxchin.core.tabular import Columns
from jaxchin.estimate.estimate import Estimate
from jaxchin.uncertainty.study import check_size

DEFAULT_BUDGETS = [1e20, 1e21, 1e22, 1e23, 1e24, 1e25, 1e26]
# The least that a row takes on disk, in the most compact format.
ROW_BYTES = 24
# Each analysis's price for one solve of the power law in float64. Any other law's takes longer.
WORK = {
    "bands": Work(6e-8, 1.0),
    "size": Work(4e-7, 4.0),
    "regret": Work(1.5e-7, 1.5),
    "drivers": Work(3e-7, 3.0),
    "elasticities": Work(0.0, 1.0),
    "speedup": Work(1.2e-7, 1.0),
    "solves": Work(0.0, 1.0),  # Writing its rows takes far longer, wherever they are solved.
}
SEARCHED = 10


def run(options: Sensitivity) -> None:
    settle(options)
    goal, names = goal_named(options), _analyses(options)
    leads = join_processes(options)
    read = sampling.read_first(options)
    serving = Serving.of(options)
    if goal is None and serving.hardware:
        raise ValueError("with hardware, give --dollars, --gpu-hours, --gpus or --target-loss")
    if goal is None:
        goal, options.budgets = "budgets", DEFAULT_BUDGETS
    points = len(getattr(options, goal)) * len(serving.output)
    check_size(most := sampling.most_samples(options, read), points)
    work = _work(options, names, most * points)
    devices = choose_device(options.device, work)

    estimates = sampling.estimates_of(options, read)
    jobs, notes = [], list[str]()
    for estimate in estimates:
        sampling.require_uncertainty(estimate, options)
        count = sampling.count_of(estimate, options)
        _check_rows(options, names, points * len(estimates), count)
        own = _notes(options, names, estimate, count)
        notes += [f"{estimate.name}: " * (len(estimates) > 1) + own[0], *own[1:]]
        drawn = repeating(sampling.with_samples(estimate, options), options)
        jobs.append(Job(options, drawn, count, serving, devices, notes))
    notes += sampling.describe_inputs(options) + serving.assumptions(bool(options.context))

    def blocks_of(name: str, notes: list[str]) -> Iterator[Columns]:
        if name == "speedup":
            baseline, *others = (job.estimate for job in jobs)
            question = serving.questions(options, jobs[0].count)[0][0] | {
                "cost": costing(options)["cost"]
            }
            yield multipliers(others, baseline, question, options.quantiles, notes)
            return
        for job in jobs:
            yield from dataclasses.replace(job, notes=notes).tables(name, leads)

    tables: dict[str, Iterable[Columns]] = {name: blocks_of(name, notes) for name in names}
    if is_tiny(work) and devices is None:
        tables = _side_by_side(blocks_of, names, notes)
    if not leads:
        for blocks in tables.values():
            for _ in blocks:  # Every process takes part in every block.
                pass
        return
    if options.plot:
        whole = {name: joined(blocks) for name, blocks in tables.items()}
        _plot(whole, estimates[0], options.plot)
        tables = {name: [table] for name, table in whole.items()}
    sections = [Section(n, tables[n], functools.partial(VIEWS[n], options)) for n in names]
    emit(Answer(estimates, sections, notes), options)


def _work(options: Sensitivity, names: list[str], solves: int) -> Work:
    searched = options.context or options.unique_tokens or options.budget_covers == "training"
    solves *= len(options.law or [0]) * len(options.params or [0]) * (SEARCHED if searched else 1)
    # Printing every solve is no tiny job, though a GPU would not shorten it.
    seconds = sum(WORK[name].on_one_core for name in names) * solves + TINY * ("solves" in names)
    return Work(seconds, sum(WORK[name].compiling for name in names))


def _side_by_side(
    blocks_of: Callable[[str, list[str]], Iterator[Columns]], names: list[str], notes: list[str]
) -> dict[str, Iterable[Columns]]:
    """Every analysis at once. A small job is nearly all compiling, which can share the cores."""

    def whole(name: str) -> tuple[list[Columns], list[str]]:
        own: list[str] = []
        with thread_settings():
            return list(blocks_of(name, own)), own

    with ThreadPoolExecutor() as pool:
        found = dict(zip(names, pool.map(whole, names), strict=True))
    notes += [note for _, own in found.values() for note in own]
    return {name: blocks for name, (blocks, _) in found.items()}


def _analyses(options: Sensitivity) -> list[str]:
    readable = format_of(options) == "table"
    # A multiplier compares lifetime FLOPs, at each law's own best split.
    plain = not (
        options.target_loss
        or options.dollars
        or options.gpu_hours
        or options.max_params
        or options.max_tokens
    )
    plain &= options.budget_covers != "training" and not varied(options).keys() & INPUTS
    comparable = plain and len(options.law or []) > 1
    if options.show:
        names = list(dict.fromkeys(options.show))
    elif options.params:
        names = ["bands"] * readable + ["regret"]
    else:
        names = ["bands"] + ["size"] * readable + ["speedup"] * (readable and comparable)
    if ("regret" in names) != bool(options.params):
        raise ValueError(
            "regret is for sizes that you choose: give --params and show it, or neither"
        )
    if "speedup" in names and not comparable:
        raise ValueError("speedup takes two or more --law, and plain budgets in FLOPs with no caps")
    if len(names) > 1 and (kind := format_of(options)) not in ("table", "json"):
        raise ValueError(
            f"{kind} holds one table, not {' and '.join(names)}: show one with --show, or use json"
        )
    if options.plot and "solves" in names:
        raise ValueError("--show solves has no plot: plot the bands")
    return names


def _check_rows(options: Sensitivity, names: list[str], points: int, count: int) -> None:
    if "solves" in names:
        rows = points * count
    else:
        rows = points * len(options.params or [0])
        rows *= 1 if format_of(options) == "table" else len(options.quantiles)
    check_rows(rows, options)
    if options.plot and points > 2**20:
        raise ValueError(f"{points:,} grid points are too many to plot: use at most {2**20:,}")
    free = shutil.disk_usage(Path(options.out).parent).free if options.out else np.inf
    if rows * ROW_BYTES > free:
        raise ValueError(
            f"{rows:,} rows need at least {rows * ROW_BYTES / 1e9:,.0f} GB, and the disk has "
            f"{free / 1e9:,.0f} GB free: write the bands, or use a smaller grid"
        )


def _notes(options: Sensitivity, names: list[str], estimate: Estimate, count: int) -> list[str]:
    covers = "This covers the coefficients' uncertainty, not the law's own error."
    if estimate.carries_law_error:
        covers = "They carry the law's own error as well as that of its coefficients."
    elif not estimate.uncertain:
        covers = ""
    elif options.samples:
        covers = "The law above has each coefficient's median."
    notes = [f"{sampling.describe_samples(estimate, count, options)} {covers}".strip()]
    if "size" in names:
        notes.append(
            f"A safe size wastes at most {100 * options.waste:.4g}% of the compute in "
            f"{100 * options.probability:.4g}% of the samples."
        )
    if "drivers" in names and not gets_sobol_indices(options):
        notes.append(
            "The samples may be correlated, so shares need not add up to 100%, and Sobol indices "
            "would mislead."
        )
    if "elasticities" in names and options.samples:
        notes.append("The elasticities are at each coefficient's median.")
    return notes


def _plot(tables: dict[str, Columns], estimate: Estimate, path: str) -> None:
    from jaxchin.cli import figures

    drawings = figures.optima(tables["bands"], estimate) if "bands" in tables else []
    for name, draw in (
        ("size", jc.plot.safe_sizes),
        ("speedup", jc.plot.speedup),
        ("regret", jc.plot.regret),
        ("elasticities", jc.plot.elasticities),
    ):
        if name in tables:
            drawings.append(functools.partial(draw, tables[name]))
    if "drivers" in tables and len(set(tables["drivers"]["law"])) == 1:
        outputs = tables["drivers"]["of"]
        for output in dict.fromkeys(outputs):
            rows = {name: column[outputs == output] for name, column in tables["drivers"].items()}
            drawings.append(functools.partial(jc.plot.drivers, rows))
    figures.save(drawings, path, figures.title_of(next(iter(tables.values()))))
