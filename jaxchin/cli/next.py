"""jaxchin next"""

from typing import Any

import numpy as np

import jaxchin as jc
from jaxchin.cli import tables
from jaxchin.cli.commands import Next
from jaxchin.cli.devices import choose_device
from jaxchin.cli.options import RunsFile
from jaxchin.cli.output import Answer, Section, emit, showing
from jaxchin.estimate.report import LEVEL
from jaxchin.io.quantities import format_count, format_scientific


def run(options: Next) -> None:
    if options.spend is None or options.budgets is None:
        raise ValueError(
            "give --spend, the FLOPs for new runs, and --budgets, those of the run to plan"
        )
    given: dict[str, Any] = {}
    notes = ["With no runs to go on, this is a first ladder from the priors."]
    if options.files:
        runs = tables.runs_of(options, options.files)
        if not runs.has_sizes:
            raise ValueError("these runs give no sizes, so they say nothing of the best one")
        given = {
            name: getattr(runs, name) for name in ("params", "tokens", "loss", "weights", "groups")
        }
        notes = tables.describe(runs)
    elif any(getattr(options, name) != usual for name, usual in vars(RunsFile()).items()):
        raise ValueError("the options that read a table need a FILE of runs")
    caps = {
        "max_params": options.max_params and options.max_params.params,
        "max_tokens": options.max_tokens,
    }
    given |= {name: cap for name, cap in caps.items() if cap}
    if options.candidates is not None:
        given["candidates"] = jc.read_candidates(options.candidates)
    choose_device(options.device)
    found = jc.next_runs(**given, spend=options.spend, budget=options.budgets)
    if not len(found.params):
        raise ValueError("no run within --spend would narrow the answer: it takes larger ones")
    notes.append(
        f"The {len(found.params)} runs cost {format_scientific(found.total_flops)} FLOPs, "
        "and are listed by their value for their cost."
    )
    where = f"At {format_scientific(options.budgets)} FLOPs, the {LEVEL:.0%} band for the"
    notes += [
        _promise(f"{where} size", found.size_band, found.expected_size_band, format_count),
        _promise(f"{where} loss", found.loss_band, found.expected_loss_band, "{:.3f}".format),
        "The widths are what to expect. The middles will move with the new runs' losses.",
    ]
    if options.plot:
        from jaxchin.cli import figures

        done = given.get("params", ()), given.get("tokens", ())
        figures.save([lambda ax: jc.plot.next_runs(found, *done, ax)], options.plot)
    table = {"run": np.arange(1, len(found.params) + 1)} | found.columns()
    emit(Answer([], [Section("rows", [table], showing(*table))], notes), options)


def _promise(title: str, now: np.ndarray | None, after: np.ndarray, spell: Any) -> str:
    expected = "should be about {} to {}".format(*map(spell, after[::2]))
    if now is None:
        return f"{title} {expected}."
    return "{} is {} to {}, and afterwards {}.".format(title, *map(spell, now[::2]), expected)
