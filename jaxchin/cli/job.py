"""The analyses of `jaxchin sensitivity`, run a block at a time."""

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import jaxchin as jc
from jaxchin.cli.analyses import size_notes
from jaxchin.cli.commands import Sensitivity
from jaxchin.cli.laws import annotate, params_of
from jaxchin.cli.output import with_unit
from jaxchin.cli.question import INPUTS, Serving, caps_of, costing, varied
from jaxchin.core.tabular import Columns
from jaxchin.costs.bills import with_cost_of_flops, with_loads, with_serving_share
from jaxchin.estimate.estimate import Estimate


def gets_sobol_indices(options: Sensitivity) -> bool:
    return bool(options.vary) and not varied(options).keys() & INPUTS


@dataclass
class Job:
    """The `count` samples and the question, which every analysis shares."""

    options: Sensitivity
    estimate: Estimate
    count: int
    serving: Serving
    devices: list[Any] | None
    notes: list[str]

    def tables(self, name: str, visible: bool) -> Iterator[Columns]:
        least_valid = 1.0
        for grid, labels in self._questions(name):
            for blocks in self._blocks(name, grid | caps_of(self.options)):
                for table in _with_progress(blocks, name) if visible else blocks:
                    least_valid = min(least_valid, np.min(table.get("valid_fraction", 1.0)))
                    yield self._completed(table, name, grid, labels) if visible else table
        if least_valid < 1:
            self._report_invalid(name, least_valid)

    def _questions(self, name: str) -> list[tuple[dict[str, Any], dict[str, float]]]:
        # Elasticities are at one point: the middle of every range.
        options = (
            dataclasses.replace(self.options, vary=None, leading=None)
            if name == "elasticities"
            else self.options
        )
        return self.serving.questions(options, self.count)

    def _blocks(self, name: str, grid: dict[str, Any]) -> list[jc.Blocks]:
        options, samples = self.options, self.estimate
        shared = grid | costing(options)
        if name == "solves":
            return [jc.Blocks(jc.every_solve, samples, **shared)]
        if name == "elasticities":
            return [jc.Blocks(_elasticities, samples.believed(samples.law), **shared)]
        shared["devices"] = self.devices
        if name == "drivers":
            shared |= {"seed": options.seed, "draws": self.count}
            outputs = "params", "loss" if "budgets" in grid else "total_flops"
            return [jc.Blocks(jc.drivers, samples, of=output, **shared) for output in outputs]
        shared["quantiles"] = options.quantiles
        if name == "regret":
            shared |= {k: v[..., None] for k, v in grid.items() if isinstance(v, np.ndarray)}
            sizes = params_of(options.params or [], options)
            return [jc.Blocks(jc.regret, samples, params=sizes, **shared)]
        if name == "size":
            shared |= {k: getattr(options, k) for k in ("waste", "probability", "regret_quantile")}
        return [jc.Blocks(jc.robust_size if name == "size" else jc.sensitivity, samples, **shared)]

    def _completed(
        self, table: Columns, name: str, grid: dict[str, Any], labels: dict[str, float]
    ) -> Columns:
        if name in ("bands", "size") and grid["inference_tokens"] is not None:
            table = with_serving_share(table, costing(self.options)["cost"])
        if self.serving.hardware:
            table = self._priced(table, grid, labels)
        if name == "size":
            self.notes += size_notes(self.options, table)
        if name in ("bands", "size"):
            return annotate(table, self.estimate, self.options, self.notes)
        table = table | {"law": np.full(len(table["inference_tokens"]), self.estimate.name, object)}
        return with_unit(table, self.estimate.unit) if name in ("regret", "solves") else table

    def _priced(self, table: Columns, grid: dict[str, Any], labels: dict[str, float]) -> Columns:
        """The table with the loads and costs that the user gave, beside those that were solved."""
        options, serving = self.options, self.serving
        output: Any = labels.get("output", serving.output[0])
        if not labels and grid["inference_tokens"] is not None:
            output = _lookup(table["inference_tokens"], grid["inference_tokens"], serving.output)
        table = with_loads(table, serving.pricing(output))
        unit = "dollars" if serving.priced and not options.gpu_hours else "gpu_hours"
        if "money" in labels:
            table[f"budget_{unit}"] = np.full(len(table["budget"]), labels["money"])
        elif "budget" in table:
            costs = np.array(options.dollars or options.gpu_hours)
            table[f"budget_{unit}"] = _lookup(table["budget"], grid["budgets"], costs)
        elif "total_flops" in table:
            table = with_cost_of_flops(table, serving.pricing(), unit)
        return table

    def _report_invalid(self, name: str, valid: float) -> None:
        count = self.count
        if name == "regret" and not valid:
            note = "Regret is blank for a size that breaks the cap or cannot be served."
        elif name == "bands" or not self.options.target_loss:
            note = (
                f"Up to {round((1 - valid) * count):,} of the {count:,} samples are invalid "
                "or have no answer, and are left out."
            )
        elif name == "drivers" and gets_sobol_indices(self.options):
            note = "Sobol indices are blank where some draws cannot reach the target."
        else:
            part = "waste" if name == "size" else f"{name} table"
            note = f"The {part} counts only the samples that can reach the target."
        self.notes.append(note)


def _lookup(found: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = np.argsort(keys.ravel())
    return values[order][np.searchsorted(keys.ravel()[order], found)]


def _elasticities(law: Any, budgets: Any = None, **grid: Any) -> jc.Elasticities:
    return jc.elasticities(budgets, law, **grid)


def _with_progress(blocks: jc.Blocks, name: str) -> Iterable[Columns]:
    if len(blocks) < 3 or not sys.stderr.isatty():
        yield from blocks
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield from progress.track(blocks, description=name)
