"""A few standard lengths for arrays, so that a nearby shape reuses a compiled program.

XLA compiles even a slice anew for each shape, so the padding and the trimming are NumPy's.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

# Every length is an eighth over a power of two or beyond, so that round numbers such as 1,000 and
# 4,096 lie inside a class and not on its edge.
SHORTEST = 18
FINE_STEPS = 1, 11 / 9, 14 / 9


def standard_length(length: int, steps: Sequence[float] = (1,), ratio: int = 2) -> int:
    """The least standard length that holds `length`. They grow by `ratio`, with `steps` between."""
    if length <= 1:
        return length
    base = SHORTEST
    while base * steps[-1] < length:
        base *= ratio
    return min(size for step in steps if (size := round(base * step)) >= length)


def on_host(values: Any) -> bool:
    """Whether NumPy may work on these: they are not traced, nor shared among devices."""
    with jax.core.eval_context():
        untraced = get_opaque_trace_state()
    return get_opaque_trace_state() == untraced and not any(
        isinstance(leaf, jax.core.Tracer) or len(leaf.sharding.device_set) > 1
        for leaf in jax.tree.leaves(values)
        if isinstance(leaf, jax.Array)
    )


def home_of(values: Any) -> Any:
    """The device that the user put any of these on, where their results belong. Or else None."""
    arrays = (leaf for leaf in jax.tree.leaves(values) if isinstance(leaf, jax.Array))
    return next((array.device for array in arrays if array.committed), None)


def lengthened(array: Any, shape: Iterable[int]) -> np.ndarray:
    """With its last element repeated along each axis that it varies on, up to `shape`."""
    array = np.asarray(array)
    for axis, length in zip(range(-1, -array.ndim - 1, -1), list(shape)[::-1], strict=False):
        if 1 < array.shape[axis] < length:
            array = array.take(np.arange(length), axis, mode="clip")
    return array


def shortened(array: Any, shape: Sequence[int]) -> np.ndarray:
    array = np.asarray(array)
    return array[(..., *map(slice, shape[max(0, len(shape) - array.ndim) :]))]
