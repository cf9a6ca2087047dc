"""Exact, differentiable order statistics along the last axis. NaN ranks last.

Ordering costs more than solving. XLA's sort is over ten times slower on a CPU than NumPy's
selection, so the CPU calls back into NumPy, and other devices sort the floats' bits as integers.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchin.core.loops import varying_like
from jaxchin.core.numerics import count_true
from jaxchin.core.resources import threads

# With more ranks than this, one sort is faster than selecting each.
MOST_SELECTED = 24
# Enough to be worth handing to another thread, and few enough to stay in its cache.
VALUES_PER_TASK = 9 * 2**14

# JAX keeps no program with a callback in its cache on disk. For a small job that runs once,
# compiling again costs more than XLA's sort does: `with sorting_in_xla_up_to(values): ...`.
sorting_in_xla_up_to = jax.make_user_context(0)


class Positions(NamedTuple):
    """Where quantiles fall among each row's values, as `numpy.quantile` places them."""

    ranks: Array  # (..., 2Q): those at or below each quantile, then those above.
    weights: Array  # (..., Q): how far each lies toward the one above.
    known: Array  # (..., 1): the values that are not NaN.

    @classmethod
    def of(cls, counted: Array, quantiles: Array) -> "Positions":
        count = count_true(counted)
        last = jnp.maximum(count - 1, 0)
        quantiles = jnp.expand_dims(quantiles, range(last.ndim - 1))
        fair = (quantiles >= 0) & (quantiles <= 1)
        position = jnp.where(fair, quantiles, 0) * last.astype(quantiles.dtype)
        below = jnp.floor(position).astype(jnp.int32)
        ranks = jnp.concatenate([below, jnp.minimum(below + 1, last)], axis=-1)
        weights = position - below.astype(position.dtype)
        return cls(ranks, jnp.where(fair & (count > 0), weights, jnp.nan), count)

    @property
    def ranks_from_top(self) -> Array:
        """`ranks`, for a quantity that falls as the ordered one rises."""
        return jnp.maximum(self.known - 1, 0) - self.ranks

    def interpolate(self, ranked: Array) -> Array:
        """The quantiles, from the values at `ranks`. An infinite value stays infinite."""
        below, above = jnp.split(ranked, 2, axis=-1)
        between = jnp.isfinite(below) & jnp.isfinite(above) & ~jnp.isnan(self.weights)
        low, high, weights = (jnp.where(between, part, 0) for part in (below, above, self.weights))
        outside = jnp.where(self.weights > 0, above, jnp.where(self.weights == 0, below, jnp.nan))
        return jnp.where(between, low + weights * (high - low), outside)


def at_least(share: Array, count: Array) -> Array:
    """The fewest of `count` values that make up a share of them, and never none."""
    # The allowance keeps 0.9 * 100 from being rounded up to 91.
    exact = share * count.astype(share.dtype) * (1 - 2 * float(jnp.finfo(share.dtype).eps))
    return jnp.maximum(jnp.ceil(exact).astype(jnp.int32), 1)


def row_quantiles(values: Array, quantiles: Array) -> Array:
    """The quantiles of each row's values that are not NaN."""
    positions = Positions.of(~jnp.isnan(values), quantiles)
    return positions.interpolate(at_ranks(values, positions.ranks))


def at_ranks(values: Array, ranks: Array) -> Array:
    """Each row's values at that row's ranks, counted from 0."""
    return traced_to(values, select(lax.stop_gradient(values), ranks))


def select(values: Array, ranks: Array) -> Array:
    """`at_ranks`, for values that are not differentiated."""
    if values.size <= sorting_in_xla_up_to.value or not _buffer_callback():
        return select_by_sorting(values, ranks)
    return lax.platform_dependent(values, ranks, cpu=_select_on_host, default=select_by_sorting)


@jax.custom_jvp
def traced_to(values: Array, picked: Array) -> Array:
    """`picked`, each with the derivative of the element of `values` that it equals."""
    return picked


@traced_to.defjvp
def _traced_to_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    values, picked = primals
    places = lax.broadcasted_iota(jnp.int32, values.shape, values.ndim - 1)

    def find(value: Array) -> Array:
        return jnp.where(values == value[..., None], places, 0).max(axis=-1)

    index = jnp.moveaxis(lax.map(find, jnp.moveaxis(picked, -1, 0)), 0, -1)
    tangent = jnp.take_along_axis(tangents[0], index, axis=-1)
    return traced_to(values, picked), jnp.where(jnp.isfinite(picked), tangent, 0)


def select_by_sorting(values: Array, ranks: Array) -> Array:
    integer = jnp.iinfo(f"int{8 * values.dtype.itemsize}")

    def reverse_negatives(bits: Array) -> Array:
        return jnp.where(bits < 0, bits ^ integer.max, bits)

    keys = reverse_negatives(lax.bitcast_convert_type(values, integer.dtype))
    keys = lax.sort(jnp.where(jnp.isnan(values), integer.max, keys), is_stable=False)
    picked = reverse_negatives(jnp.take_along_axis(keys, ranks, axis=-1))
    return lax.bitcast_convert_type(picked, values.dtype)


def _select_on_host(values: Array, ranks: Array) -> Array:
    result = jax.ShapeDtypeStruct(ranks.shape, values.dtype)
    picked = _buffer_callback()(_fill, result, vmap_method="broadcast_all")(values, ranks)
    return varying_like(varying_like(picked, values), ranks)


@functools.cache
def _buffer_callback() -> Any:
    """It is experimental. If a later JAX moves it, the CPU sorts as other devices do."""
    try:
        from jax.experimental.buffer_callback import buffer_callback
    except ImportError:
        return None
    return buffer_callback


def _fill(_: Any, *buffers: Any) -> None:
    out, values, ranks = (array.reshape(-1, array.shape[-1]) for array in map(np.asarray, buffers))
    # Padding is NaN in every row, and NumPy selects faster among numbers alone.
    padding = int(np.isnan(values[0, ::-1]).argmin())
    if padding and np.isnan(values[:, -padding:]).all():
        width = values.shape[1] - padding
        _fill(None, out, values[:, :width], np.minimum(ranks, width - 1))
        out[ranks >= width] = np.nan
        return
    rows = max(1, VALUES_PER_TASK // values.shape[1])

    def fill_rows(start: int) -> None:
        part = slice(start, start + rows)
        out[part] = _select_rows(values[part].copy(), ranks[part])

    if len(values) <= rows:
        fill_rows(0)
    else:
        list(threads().map(fill_rows, range(0, len(values), rows)))


def _select_rows(values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    if (ranks != ranks[0]).any():
        values.sort()
        return np.take_along_axis(values, ranks, axis=-1)
    if ranks.shape[1] > MOST_SELECTED:
        least, most = ranks[0].min(), ranks[0].max()
        values.partition(most)
        values[:, : most + 1].partition(least)
        values[:, least : most + 1].sort()
    else:
        _put_in_place(values, sorted(set(ranks[0].tolist())))
    return values.take(ranks[0], axis=1)


def _put_in_place(values: np.ndarray, ranks: list[int]) -> None:
    """Make each column in `ranks` what it would be after a sort. Other columns are spoilt."""
    if ranks == [values.shape[1] - 1]:
        values[:, -1] = values.max(axis=1)
    elif ranks:
        # NumPy's vectorised selection takes one rank at a time.
        half = len(ranks) // 2
        middle = ranks[half]
        values.partition(middle)
        _put_in_place(values[:, :middle], ranks[:half])
        _put_in_place(values[:, middle + 1 :], [rank - middle - 1 for rank in ranks[half + 1 :]])
