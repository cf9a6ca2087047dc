"""Long jobs in blocks of the grid, so that the host can show progress, stream results and stop."""

import contextvars
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxchin.core.records import common_shape
from jaxchin.core.tabular import Columns, Tabular
from jaxchin.laws.given import AnyLaw
from jaxchin.solve.problem import QUESTION
from jaxchin.uncertainty.layout import Layout
from jaxchin.uncertainty.per_sample import PerSample
from jaxchin.uncertainty.solves import every_solve
from jaxchin.uncertainty.study import most_padded, samples_of

GRID_ARGUMENTS = ("params", "budgets", *QUESTION)
# About a fifth of a second of bands on a CPU.
CHUNKS_PER_BLOCK = 16
# Every solve is a row of a table, which takes far longer to write than to find.
SOLVES_PER_BLOCK = 2**18


class Blocks:
    """An analysis, run on one block of the flattened grid at a time as it is iterated.

    Each block is a dict of NumPy columns, and together they are the analysis's table. Every block
    has the same shape, so there is one compilation.

    Args:
        analysis: `sensitivity`, `drivers`, `regret`, `robust_size` or `every_solve`.
        block_size: The most solves in a block.
        arguments: The analysis's own, by keyword.

    >>> import jaxchin as jc
    >>> budgets = np.geomspace(1e19, 1e27, 5)
    >>> blocks = Blocks(jc.sensitivity, jc.preset("refit"), budgets=budgets, block_size=3 * 4096)
    >>> [len(block["params"]) for block in blocks]
    [9, 6]
    """

    def __init__(
        self,
        analysis: Callable[..., Tabular],
        samples: AnyLaw,
        *,
        block_size: int | None = None,
        **arguments: Any,
    ) -> None:
        grid = {
            k: np.asarray(v)
            for k, v in arguments.items()
            if k in GRID_ARGUMENTS and not isinstance(v, PerSample | None)
        }
        shape = common_shape({name: values.shape for name, values in grid.items()})
        if block_size is None and analysis is every_solve:
            block_size = SOLVES_PER_BLOCK
        elif block_size is None:
            layout = Layout.of(arguments.get("chunk_size"), arguments.get("devices"))
            block_size = CHUNKS_PER_BLOCK * layout.solves_per_chunk() * max(1, len(layout.devices))
        count = math.prod(samples_of(samples, arguments).shape)
        self._points = math.prod(shape)
        self._blocks = math.ceil(self._points / max(1, block_size // max(1, count)))
        self._grid = {name: np.broadcast_to(values, shape or (1,)) for name, values in grid.items()}

        def run(block: dict[str, np.ndarray]) -> Tabular:
            if count * self._points > most_padded.get():  # It is the whole job that decides.
                most_padded.set(0)
            return analysis(samples, **(arguments | block))

        self._run = lambda block: contextvars.copy_context().run(run, block)

    def __len__(self) -> int:
        return self._blocks

    def __iter__(self) -> Iterator[Columns]:
        size = math.ceil(self._points / max(1, self._blocks))
        for start in range(0, self._points, max(1, size)):
            index = np.minimum(np.arange(start, start + size), self._points - 1)
            block = {name: values.flat[index] for name, values in self._grid.items()}
            table = jax.device_get(self._run(block)).columns()
            kept = min(size, self._points - start)
            yield {name: column[: len(column) // size * kept] for name, column in table.items()}
