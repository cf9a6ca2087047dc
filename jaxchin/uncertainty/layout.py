"""A study's grid, divided into chunks and among devices.

Only the grid is divided, never the samples: quantiles stay exact and devices need not talk.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxchin.core.compiling import tuned_jit
from jaxchin.core.inputs import whole_number
from jaxchin.core.padding import home_of, on_host, standard_length
from jaxchin.core.resources import memory_of, out_of_memory
from jaxchin.uncertainty.study import ARRAYS_PER_CHUNK, Study

# A function of a chunk, and any further arguments, which are compiled in.
Summary: TypeAlias = tuple[Any, ...]

# Solves in a chunk: what stays in a CPU's cache, and what keeps an accelerator busy.
CPU_CHUNK, ACCELERATOR_CHUNK = 9 * 2**17, 2**26
# Each call from Python costs as much as a twentieth of a chunk.
CHUNKS_PER_BATCH = 16
# A chunk that finds too little memory free is tried again this many times smaller.
SHRINK = 4


class Layout(NamedTuple):
    """How the grid is divided. It changes no result, and None leaves the choice open."""

    chunk_size: int | None = None
    devices: tuple[Any, ...] = ()
    heavy: bool = False  # Whether so many arrays are alive at once that a CPU's chunk is halved.

    @classmethod
    def of(
        cls, chunk_size: int | None, devices: Sequence[Any] | None, heavy: bool = False
    ) -> "Layout":
        if devices is not None and not len(devices):
            raise ValueError("devices must not be empty: pass jax.devices(), or leave it out")
        size = None if chunk_size is None else whole_number("chunk_size", chunk_size, 1)
        return cls(size, tuple(devices or ()), heavy)

    def solves_per_chunk(self, device: Any = None) -> int:
        """On an accelerator, at most what half its memory holds at eight bytes a value."""
        if self.chunk_size:
            return self.chunk_size
        device = self.devices[0] if self.devices else device or _default_device()
        if device.platform == "cpu":
            return CPU_CHUNK // 2 if self.heavy else CPU_CHUNK
        local = jax.local_devices(backend=device.platform)[0] if self.devices else device
        return int(min(ACCELERATOR_CHUNK, memory_of(local) / (2 * 8 * ARRAYS_PER_CHUNK)))


def _default_device() -> Any:
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def over_grid(
    summarise: Callable[..., Any], study: Study, layout: Layout, *static: Any
) -> tuple[dict[str, Array], Any]:
    """The whole grid, and `summarise(chunk, *static)` at each of its points.

    A chunk's grid has shape (rows, 1), against samples of shape (S,). Each array that `summarise`
    returns has shape (rows, ...), and comes back as (..., *grid).
    """
    summary, hosted = (summarise, *static), on_host(study) and not layout.devices
    size = layout.solves_per_chunk(home_of(study) if hosted else None)
    rows = max(1, size // len(study.samples))
    while True:
        try:
            if hosted:
                return _from_host(summary, study, rows)
            return jax.block_until_ready(
                _as_one_program(summary, study, rows, _mesh(study, layout))
            )
        except jax.errors.JaxRuntimeError as error:
            # Another job on the GPU may hold most of the memory that JAX counts as its own.
            rows = min(rows, math.prod(study.shape))
            if not out_of_memory(error) or rows == 1 or jax.process_count() > 1:
                raise
            rows = max(1, rows // SHRINK)


@functools.partial(jax.jit, static_argnums=0)
def _of_chunk(summary: Summary, chunk: Study) -> Any:
    return summary[0](chunk, *summary[1:])


@functools.partial(tuned_jit, static_argnums=0)
def _of_chunks(summary: Summary, batch: Study, used: Array) -> Any:
    """For a grid of shape (chunks, rows, 1). Only the first `used` chunks are worked on."""

    def of_chunk(index: Any) -> Any:
        return _of_chunk(summary, batch._replace(grid={k: v[index] for k, v in batch.grid.items()}))

    def fill(index: Array, results: Any) -> Any:
        return jax.tree.map(lambda whole, part: whole.at[index].set(part), results, of_chunk(index))

    if (chunks := batch.shape[0]) == 1:
        return jax.tree.map(lambda part: part[None], of_chunk(0))
    shapes = jax.eval_shape(lambda: of_chunk(0))
    blank = jax.tree.map(lambda part: jnp.zeros((chunks, *part.shape), part.dtype), shapes)
    return lax.fori_loop(0, used, fill, blank)


def _from_host(summary: Summary, study: Study, most_rows: int) -> tuple[dict[str, Array], Any]:
    """A loop in Python over batches of a standard shape, so that a new grid compiles nothing."""
    shape, device = study.shape, home_of(study)
    points = math.prod(shape)
    rows = min(most_rows, standard_length(points, ratio=4))
    chunks = CHUNKS_PER_BATCH if rows == most_rows else 1
    # Copied, since the result may share its memory and the caller may change the original.
    grid = {name: np.broadcast_to(values, shape).copy() for name, values in study.grid.items()}
    rest = study._replace(grid={})
    if device or points > chunks * rows:
        rest = jax.device_put(rest, device)

    def of_batch(start: int) -> Any:
        places = np.arange(start, start + chunks * rows).clip(max=points - 1)
        batch = {k: values.flat[places].reshape(chunks, rows, 1) for k, values in grid.items()}
        used = np.int32(min(chunks, math.ceil((points - start) / rows)))
        return jax.device_get(_of_chunks(summary, rest._replace(grid=batch), used))

    results = map(of_batch, range(0, points, chunks * rows))
    whole = jax.tree.map(lambda *parts: _gathered(np, np.concatenate(parts), shape), *results)
    return jax.device_put((grid, whole), device)


def _gathered(xp: Any, chunks: Any, shape: tuple[int, ...]) -> Any:
    rows = chunks.reshape(-1, *chunks.shape[2:])[: math.prod(shape)]
    return xp.moveaxis(rows, 0, -1).reshape((*rows.shape[1:], *shape))


def _mesh(study: Study, layout: Layout) -> Any:
    """The mesh that the arguments are sharded over, or else one of the devices asked for."""
    if jax.sharding.get_abstract_mesh().manual_axes:  # The user's shard_map has divided the work.
        return None
    for leaf in jax.tree.leaves(study):
        traced = not isinstance(leaf, Array) or isinstance(leaf, jax.core.Tracer)
        mesh = getattr((jax.typeof(leaf) if traced else leaf).sharding, "mesh", None)
        if mesh is not None and mesh.size > 1:
            return mesh
    if not layout.devices:
        return None
    current = jax.sharding.get_abstract_mesh()
    return Mesh(np.array(layout.devices), ("grid",)) if current.empty else current


@functools.partial(jax.jit, static_argnums=(0, 2, 3))
def _as_one_program(
    summary: Summary, study: Study, most_rows: int, mesh: Any
) -> tuple[dict[str, Array], Any]:
    """For a study that is traced, or that several devices share."""
    shape, shards = study.shape, mesh.size if mesh else 1
    points = math.prod(shape)
    chunks = shards * math.ceil(points / (shards * most_rows))
    rows = math.ceil(points / chunks)

    def placed(values: Any, spec: PartitionSpec) -> Any:
        if mesh is None:
            return values
        place = jax.sharding.reshard if mesh.are_all_axes_explicit else lax.with_sharding_constraint
        return place(values, NamedSharding(mesh, spec))

    def divide(values: Array) -> Array:
        return jnp.pad(values.ravel(), (0, chunks * rows - points), "edge").reshape(chunks, rows, 1)

    def each_chunk(rest: Study, grid: dict[str, Array]) -> Any:
        # Under grad a chunk is solved again, not stored, so memory stays that of one chunk.
        one = jax.checkpoint(
            lambda part: _of_chunk(summary, rest._replace(grid=part)), prevent_cse=False
        )
        return lax.map(one, grid)

    whole, split = PartitionSpec(), PartitionSpec(mesh.axis_names if mesh else None)
    study = placed(study, whole)
    grid = {name: jnp.broadcast_to(values, shape) for name, values in study.grid.items()}
    if mesh:
        each_chunk = jax.shard_map(
            each_chunk, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False
        )
    result = each_chunk(study._replace(grid={}), placed(jax.tree.map(divide, grid), split))
    return grid, jax.tree.map(lambda part: _gathered(jnp, part, shape), placed(result, whole))
