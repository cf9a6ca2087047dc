"""Results as tables, as labelled arrays, and in a notebook."""

import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import jax
import numpy as np

from jaxchin.core.numerics import Numbers

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

Columns: TypeAlias = dict[str, np.ndarray]

# A `repr` shows the values of an array with up to this many, and otherwise its shape.
FEW = 6
# A notebook shows this many rows, and for larger arrays than the second only their shapes.
HTML_ROWS, MOST_FOR_HTML = 20, 2**22


def flat_columns(**columns: Numbers) -> Columns:
    """Columns that broadcast together, with a row per element. Those that are None are left out."""
    given = {name: np.asarray(column) for name, column in columns.items() if column is not None}
    full = np.broadcast_arrays(*given.values())
    return {name: column.ravel() for name, column in zip(given, full, strict=True)}


def brief(value: Any) -> str:
    """A `repr` that stays short however large the arrays are."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!r}: {brief(part)}" for name, part in value.items()) + "}"
    if not isinstance(value, np.ndarray | jax.Array) or isinstance(value, jax.core.Tracer):
        return repr(value)
    if value.size > FEW:
        return f"{value.dtype}{list(value.shape)}"
    text = np.array2string(
        np.asarray(value), separator=", ", formatter={"float_kind": "{:.4g}".format}
    )
    return " ".join(text.split())


class Parts(NamedTuple):
    """A result laid out on the grid of its question.

    Attributes:
        question: What was asked. Each broadcasts to the grid.
        values: Each has the grid's shape, perhaps after one more axis for the labels.
        labels: The names of the places on that axis, such as the quantiles. The last names it.
    """

    question: dict[str, Numbers]
    values: dict[str, Numbers]
    labels: dict[str, Numbers] | None = None

    @property
    def rank(self) -> int:
        return max(map(np.ndim, (self.question or self.values).values()))


class Tabular:
    """A result that converts to a table. A subclass gives `parts`."""

    # What to call an axis along which nothing in the question varies.
    spare_axis: ClassVar[str] = "sample"

    def __init_subclass__(cls) -> None:
        # A dataclass writes its own long one, unless the class itself has one.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def parts(self) -> Parts:
        raise NotImplementedError

    def __repr__(self) -> str:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        shown = {field.name: getattr(self, field.name) for field in fields if field.repr}
        text = ", ".join(f"{name}={brief(v)}" for name, v in shown.items() if v is not None)
        return f"{type(self).__name__}({text})"

    def _repr_html_(self) -> str | None:
        if max(map(np.size, jax.tree.leaves(vars(self)))) > MOST_FOR_HTML:
            return None
        spell = "{:.4g}".format
        return self.to_pandas().to_html(
            max_rows=HTML_ROWS, float_format=spell, show_dimensions=True
        )

    def columns(self) -> Columns:
        """The table as a dict of equally long NumPy arrays, with a row per grid point and label."""
        parts = self.parts()

        def labels_last(value: Numbers) -> np.ndarray:
            array = np.asarray(value)
            return np.moveaxis(array, 0, -1) if array.ndim > rank else array[..., None]

        rank = parts.rank
        question, values = (
            {name: labels_last(value) for name, value in part.items() if value is not None}
            for part in parts[:2]
        )
        return flat_columns(**(question | (parts.labels or {}) | values))

    def to_pandas(self) -> "pd.DataFrame":
        """The table as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def to_xarray(self) -> "xr.Dataset":
        """The result as an xarray Dataset, with each axis named for what varies along it."""
        import xarray as xr

        parts = self.parts()
        rank, labels = parts.rank, parts.labels or {}
        values = {k: np.asarray(v) for k, v in parts.values.items() if v is not None}
        shape = np.broadcast_shapes(*(v.shape[max(0, v.ndim - rank) :] for v in values.values()))
        question = {k: np.broadcast_to(v, shape) for k, v in parts.question.items()}
        varying = {name: _varying_axes(value) for name, value in question.items()}
        dims = _axis_names(shape, varying, self.spare_axis)
        coords: dict[str, Any] = {
            k: (list(labels)[-1:] * np.ndim(v), np.asarray(v)) for k, v in labels.items()
        }
        for name, value in question.items():
            axes = [axis for axis in range(rank) if axis in varying[name] or dims[axis] == name]
            index = tuple(slice(None) if axis in axes else 0 for axis in range(rank))
            coords[name] = [dims[axis] for axis in axes], value[index]
        variables = {
            name: ([*labels][-1:] + dims, v) if v.ndim > rank else (dims, np.broadcast_to(v, shape))
            for name, v in values.items()
            if name not in coords
        }
        return xr.Dataset(variables, coords)


def _varying_axes(values: np.ndarray) -> list[int]:
    return [
        axis
        for axis in range(values.ndim)
        if not np.array_equal(values, np.broadcast_to(values.take([0], axis), values.shape), True)
    ]


def _axis_names(shape: tuple[int, ...], varying: dict[str, list[int]], spare: str) -> list[str]:
    names: list[str] = []
    for axis, length in enumerate(shape):
        # A list of one budget varies along nothing, yet its axis is still the budget's.
        fitting = [name for name, axes in varying.items() if axes == [axis] * (length > 1)]
        unasked = [spare] * all(axis not in axes for axes in varying.values())
        names.append(next(n for n in (*fitting, *unasked, f"dim_{axis}") if n not in names))
    return names
