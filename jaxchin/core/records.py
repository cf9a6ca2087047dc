"""Named numbers that broadcast together, such as a law's coefficients."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.domains import Domain, declared
from jaxchin.core.numerics import Numbers
from jaxchin.core.pytrees import pytree
from jaxchin.core.tabular import brief


class Record:
    """A pytree of numbers, each with a declared domain, that indexes like an array."""

    # Whether its class and its numbers are all there is to it, so that they can rebuild it.
    is_plain: ClassVar[bool] = True
    # Whether it holds a user's function, which may close over traced values.
    closes_over: ClassVar[bool] = False
    # A field that is left at this integer is no leaf, so it costs nothing at run time.
    omitted: ClassVar[Mapping[str, int]] = {}

    def __post_init__(self) -> None:
        for name, default in self.omitted.items():
            if type(vars(self)[name]) is int and vars(self)[name] == default:
                del vars(self)[name]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={brief(value)}" for name, value in self.numbers.items())
        return f"{type(self).__name__}({fields})"

    @property
    def numbers(self) -> dict[str, Numbers]:
        return vars(self)

    def domain(self, name: str) -> Domain:
        return declared(type(self))[name]

    def with_numbers(self, numbers: Mapping[str, Numbers]) -> Self:
        return type(self)(**{**self.numbers, **numbers})

    def map(self, function: Callable[[str, Numbers], Numbers]) -> Self:
        return self.with_numbers({name: function(name, v) for name, v in self.numbers.items()})

    def ready(self, dtype: Any) -> Self:
        """The last step before a kernel, once its numbers are cast to `dtype`."""
        return self

    def screened(self, rank: int, dtype: Any) -> tuple[Self, Array]:
        """The record with a stand-in for each bad number, and where it has none."""
        pairs = {name: screened(v, self.domain(name), rank) for name, v in self.numbers.items()}
        valid = jnp.array(True)
        for _, good in pairs.values():
            valid &= good
        return self.map(lambda name, _: pairs[name][0]), valid

    @property
    def shape(self) -> tuple[int, ...]:
        return common_shape({name: np.shape(value) for name, value in self.numbers.items()})

    def __getitem__(self, index: Any) -> Self:
        return self.with_numbers(pick(self.numbers, self.shape, index))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"this {type(self).__name__} holds single numbers, so it has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Self]:
        # JAX clamps an index that is out of bounds, so Python's default would never stop.
        return (self[index] for index in range(len(self)))


Kind = TypeVar("Kind", bound=Record)


@dataclass_transform(frozen_default=True)
def record(cls: type[Kind]) -> type[Kind]:
    """Make a `Record` a frozen dataclass, and a pytree of the fields that it holds."""
    return pytree(dataclasses.dataclass(frozen=True, repr=False)(cls))


def screened(value: Array, domain: Domain, rank: int) -> tuple[Array, Array]:
    """An array with 1 for each element outside its domain, and where it is inside."""
    # Equal ranks let users keep jax_numpy_rank_promotion="raise".
    value = jnp.expand_dims(value, range(rank - value.ndim))
    good = domain.holds(value)
    return jnp.where(good, value, 1), good


def pick(numbers: Mapping[str, Numbers], shape: tuple[int, ...], index: Any) -> dict[str, Numbers]:
    """Each of the numbers, broadcast to `shape` and indexed."""
    dtypes = [getattr(value, "dtype", float) for value in numbers.values() if np.ndim(value)]
    single = all(dtype == np.float32 for dtype in dtypes)
    traced_index = any(isinstance(part, Array) for part in jax.tree.leaves(index))

    def one(value: Numbers) -> Numbers:
        if type(value) in (int, float) and shape:
            # A plain number must not widen its float32 neighbours.
            value = np.float32(value) if single else float(value)
        if isinstance(value, Array):
            return jnp.broadcast_to(value, shape)[index]
        full = np.broadcast_to(value, shape)
        return jnp.asarray(full)[index] if traced_index else full[index]

    return {name: one(value) for name, value in numbers.items()}


def common_shape(shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = " and ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(
            f"the shapes of {listed} do not broadcast; for every pair, index one with [:, None]"
        ) from None
