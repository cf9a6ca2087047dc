"""The machine's memory, cache and cores."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax

# Intermediate arrays of this size stay in a CPU's cache. Large ones cost more to store than fill.
CACHED_CELLS = 2**17
OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def in_cache(function: Callable[..., Any], *arguments: Any) -> Any:
    """An elementwise function of arrays of equal rank, differentiated a few rows at a time."""
    leaves, structure = jax.tree.flatten(arguments)
    largest = max(leaves, key=lambda leaf: leaf.size)
    if largest.size <= 4 * CACHED_CELLS or len(largest) == 1 or jax.default_backend() != "cpu":
        return function(*arguments)

    @jax.checkpoint
    def of_row(row: dict[int, jax.Array]) -> Any:
        parts = [row[i][None] if i in row else leaf for i, leaf in enumerate(leaves)]
        return jax.tree.map(lambda part: part[0], function(*jax.tree.unflatten(structure, parts)))

    rows = {index: leaf for index, leaf in enumerate(leaves) if len(leaf) > 1}
    return jax.lax.map(of_row, rows, batch_size=max(1, CACHED_CELLS * len(largest) // largest.size))


def require_memory(needed: int, what: str) -> None:
    """Raise if one device does not have `needed` bytes."""
    if needed < 2**30:
        return
    available = memory_of(jax.local_devices()[0])
    if needed > available:
        raise MemoryError(
            f"{what} need about {needed / 1e9:,.0f} GB, and there are {available / 1e9:,.3g} GB: "
            "ask for fewer, or go through the grid a part at a time with jaxchin.Blocks"
        )


def out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error).lower()


def memory_of(device: Any) -> float:
    """The bytes that a local device can hold, or infinity if it does not say."""
    if device.platform == "cpu" and hasattr(os, "sysconf"):
        return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limits())
    return (device.memory_stats() or {}).get("bytes_limit") or math.inf


def _cgroup_limits() -> Iterator[float]:
    """The memory limits of a container or a Slurm job: of its cgroup, and of each above that."""
    yield math.inf
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):  # Version 2 of cgroups, and version 1.
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            folder = Path(group.lstrip("/"))
            for place in (folder, *folder.parents):
                with contextlib.suppress(OSError, ValueError):  # No file, or "max".
                    yield int((CGROUPS / controllers / place / name).read_text())


def cores() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def threads() -> ThreadPoolExecutor:
    """One thread a core, for host work that releases the interpreter's lock."""
    return ThreadPoolExecutor(cores())
