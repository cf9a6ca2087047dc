"""A user's own law: any function or pytree that is called as law(params, tokens)."""

import dataclasses
import functools
import inspect
import itertools
import math
import reprlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchin.core.domains import REAL, Domain
from jaxchin.core.formulas import run_formula
from jaxchin.core.inputs import is_float
from jaxchin.core.numerics import Numbers
from jaxchin.core.pytrees import STATIC, classes_in, pytree
from jaxchin.core.records import pick
from jaxchin.laws.base import LossLaw
from jaxchin.laws.fingerprint import fingerprint

USUAL_MODELS = (1e7, 1e9), (1e10, 1e12)
# Only its loss says whether a leaf with no declared domain is bad, and infinity may be meant.
ANYTHING = Domain("a number", with_low=True, with_high=True)


class Layout(NamedTuple):
    """All of a user's law that cannot be traced."""

    structure: Any
    classes: tuple[type, ...]
    # For each leaf: its name if it is a number, None if it is a JAX index, or else (itself,).
    slots: tuple[Any, ...]
    domains: tuple[tuple[str, Domain], ...]
    least_tokens_per_param: float
    covariates: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return *(slot for slot in self.slots if isinstance(slot, str)), *self.covariates


@pytree
@dataclasses.dataclass(frozen=True, repr=False)
class OwnLaw(LossLaw):
    """A user's law behind the interface, with its leaves named by their keys."""

    values: tuple[Numbers, ...]
    indices: tuple[Array, ...]
    layout: Layout = dataclasses.field(metadata=STATIC)
    trace: Any = dataclasses.field(default=None, metadata=STATIC)

    form: ClassVar[str] = "own"
    is_plain: ClassVar[bool] = False
    closes_over: ClassVar[bool] = True

    @classmethod
    def of(cls, law: Any) -> Self:
        if not callable(law):
            raise TypeError(
                "law must be a Law, an Estimate or callable as law(params, tokens), "
                f"got {reprlib.repr(law)}"
            )
        is_function = inspect.isroutine(inspect.unwrap(law)) or isinstance(law, functools.partial)
        if jax.tree_util.all_leaves([law]) and not is_function:
            raise TypeError(
                f"law is a {type(law).__name__}, which is not a pytree: register it with "
                "jax.tree_util.register_dataclass, or use jax.tree_util.Partial(function, "
                "coefficients)"
            )
        leaves, structure = jax.tree.flatten(law)
        slots: list[Any] = []
        for name, leaf in zip(_leaf_names(law), leaves, strict=True):
            if callable(leaf) or isinstance(leaf, bool | str):
                slots.append((leaf,))
            else:
                slots.append(None if isinstance(leaf, Array) and not is_float(leaf) else name)
        pairs = list(zip(slots, leaves, strict=True))
        least = float(_declared(law, "least_tokens_per_param", 0))
        return cls(
            tuple(leaf for slot, leaf in pairs if isinstance(slot, str)),
            tuple(leaf for slot, leaf in pairs if slot is None),
            Layout(structure, classes_in(structure), tuple(slots), _domains(law, slots), least),
        )

    @property
    def _law(self) -> Any:
        values, indices = iter(self.values), iter(self.indices)
        leaves = [
            next(indices) if slot is None else next(values) if isinstance(slot, str) else slot[0]
            for slot in self.layout.slots
        ]
        return jax.tree.unflatten(self.layout.structure, leaves)

    @property
    def _covariates(self) -> dict[str, Numbers]:
        return {name: self.numbers[name] for name in self.layout.covariates}

    def _call(self, params: Array, tokens: Array) -> Array:
        with jax.numpy_rank_promotion("allow"):  # Samples of shape (S,) meet a grid's (rows, S).
            return jnp.asarray(self._law(params, tokens, **self._covariates))

    def loss_at(self, log_params: Array, log_tokens: Array) -> Array:
        # A search asks for it dozens of times. Without a fingerprint, a kept trace could go stale.
        loss = OwnLaw._loss_at if self.trace is None else jax.jit(OwnLaw._loss_at)
        return loss(self, log_params, log_tokens)

    def _loss_at(self, log_params: Array, log_tokens: Array) -> Array:
        params, tokens = map(jnp.exp, jnp.broadcast_arrays(log_params, log_tokens))
        return run_formula(self._call, params, tokens).astype(params.dtype)

    @property
    def gives_change(self) -> bool:
        return hasattr(self._law, "loss_change")

    def change(
        self, log_params: Array, log_tokens: Array, params_step: Array, tokens_step: Array
    ) -> Array:
        if not self.gives_change:
            return super().change(log_params, log_tokens, params_step, tokens_step)
        counts = jnp.exp(log_params), jnp.exp(log_tokens)
        return self._law.loss_change(*counts, params_step, tokens_step, **self._covariates)

    @property
    def least_tokens_per_param(self) -> float:
        return self.layout.least_tokens_per_param

    def within(self, least_tokens_per_param: float) -> Self:
        least = self.least_tokens_per_param or least_tokens_per_param
        return dataclasses.replace(self, layout=self.layout._replace(least_tokens_per_param=least))

    # Its leaves

    @property
    def inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.layout.covariates

    @property
    def numbers(self) -> dict[str, Numbers]:
        return dict(zip(self.layout.names, self.values, strict=True))

    def domain(self, name: str) -> Domain:
        return dict(self.layout.domains).get(name, ANYTHING)

    def with_numbers(self, numbers: Mapping[str, Numbers]) -> Self:
        law = dataclasses.replace(self, values=tuple({**self.numbers, **numbers}.values()))
        # Finding the shape takes a trace, so it is kept while no leaf changes its own.
        if "shape" in vars(self) and [*map(np.shape, law.values)] == [*map(np.shape, self.values)]:
            vars(law)["shape"] = self.shape
        return law

    def at(self, **covariates: Numbers) -> Self:
        added = tuple(name for name in covariates if name not in self.inputs)
        for name in set(added) & set(self.layout.names):
            raise ValueError(f"{name!r} is a coefficient of the law, so it cannot be a covariate")
        values = tuple((self.numbers | covariates).values())
        layout = self.layout._replace(covariates=self.inputs + added)
        return dataclasses.replace(self, values=values, layout=layout)

    def before(self, *covariates: str) -> Any:
        kept = {name: value for name, value in self._covariates.items() if name not in covariates}
        return self.of(self._law).at(**kept) if kept else self._law

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self._traced(float).out_avals[0].shape

    def _traced(self, dtype: Any) -> Any:
        """The program that it is now. A new function each time defeats JAX's cache of traces."""
        one = jax.ShapeDtypeStruct((), jnp.result_type(dtype))
        abstract = self.map(lambda _, value: jax.ShapeDtypeStruct(np.shape(value), one.dtype))
        return jax.make_jaxpr(lambda law, n, d: law._call(n, d))(abstract, one, one)

    def ready(self, dtype: Any) -> Self:
        # Compiled kernels are looked up by this, so a variable that it reads can never go stale.
        traced = self._traced(dtype)
        law = dataclasses.replace(self, trace=fingerprint(traced))
        vars(law)["shape"] = traced.out_avals[0].shape
        return law

    def screened(self, rank: int, dtype: Any) -> tuple[Self, Array]:
        """A coefficient set is bad if its loss is never finite. It borrows a good set's leaves."""
        batch = self.shape
        probes = [self._call(*(jnp.full(batch, count, dtype) for count in m)) for m in USUAL_MODELS]
        good = jnp.isfinite(jnp.stack(probes)).any(axis=0)
        # Samples are padded with NaN, and a formula's branches may hide that.
        missing = [jnp.isnan(v) for v in self.coefficients.values() if np.shape(v) == batch != ()]
        if missing:
            good &= ~jnp.stack(missing).all(axis=0)
        for name, value in self.coefficients.items():
            if self.coefficient_domain(name) is not REAL:
                good &= jnp.broadcast_to(self.coefficient_domain(name).holds(value), batch)

        def repair(_: str, leaf: Array) -> Array:
            if leaf.shape == batch and leaf.size:
                leaf = jnp.where(good, leaf, jax.lax.stop_gradient(leaf).ravel()[good.argmax()])
            return jnp.where(jnp.isnan(leaf) & ~good.all(), 1, leaf)

        return self.map(repair), jnp.expand_dims(good, range(rank - good.ndim))

    # Its coefficients: a leaf may hold several along its first axes

    def _table_shape(self, leaf: Numbers) -> tuple[int, ...]:
        """The axes of a leaf that run over coefficients, and not over the batch of laws."""
        if not (shape := np.shape(leaf)):
            return shape
        batch = self.shape
        if all(size in (1, full) for size, full in zip(shape[::-1], batch[::-1], strict=False)):
            return shape[: max(0, len(shape) - len(batch))]
        return shape

    def _places(self) -> Iterator[tuple[str, str, tuple[int, ...]]]:
        for leaf, value in self.numbers.items():
            for index in itertools.product(*map(range, self._table_shape(value))):
                yield leaf + (str(list(index)) if index else ""), leaf, index

    @property
    def coefficients(self) -> dict[str, Numbers]:
        numbers = self.numbers
        return {name: numbers[leaf][i] if i else numbers[leaf] for name, leaf, i in self._places()}

    def with_coefficients(self, coefficients: Mapping[str, Numbers]) -> Self:
        values = {**self.coefficients, **coefficients}
        parts: dict[str, list[Numbers]] = {}
        for name, leaf, _ in self._places():
            parts.setdefault(leaf, []).append(values[name])

        def assemble(name: str, leaf: Numbers) -> Numbers:
            if not (table := self._table_shape(leaf)):
                return parts[name][0]
            xp = jnp if any(isinstance(part, Array) for part in parts[name]) else np
            stacked = xp.stack(xp.broadcast_arrays(*parts[name]))
            return stacked.reshape(table + stacked.shape[1:])

        return self.map(assemble)

    def coefficient_domain(self, name: str) -> Domain:
        return dict(self.layout.domains).get(name.partition("[")[0], REAL)

    def __getitem__(self, index: Any) -> Self:
        return self.with_coefficients(pick(self.coefficients, self.shape, index))


def _declared(law: Any, name: str, default: Any) -> Any:
    """An attribute of a law, or of the function inside a `Partial`."""
    return getattr(law, name, getattr(getattr(law, "func", None), name, default))


def _domains(law: Any, slots: list[Any]) -> tuple[tuple[str, Domain], ...]:
    domains = []
    for name, (low, high) in _declared(law, "domains", {}).items():
        if name not in slots or not low < high:
            raise ValueError(f"the law's domains must give (low, high) for a coefficient: {name!r}")
        closed = math.isfinite(low), math.isfinite(high)
        domains.append((name, Domain(f"from {low:g} to {high:g}", low, high, *closed)))
    return tuple(domains)


def _leaf_names(law: Any) -> list[str]:
    """Each leaf's own key or, if another shares that or it is only a position, its whole path."""
    named = law
    if isinstance(law, jax.tree_util.Partial):
        positional = _parameter_names(law.func, len(law.args))
        named = [{name: value} for name, value in zip(positional, law.args, strict=True)]
        named.append(law.keywords)
    paths = [
        [jax.tree_util.keystr((key,), simple=True) for key in path[named is not law :]] or [""]
        for path, _ in jax.tree.leaves_with_path(named)
    ]
    uses = Counter(path[-1] for path in paths)
    return [
        path[-1] if uses[path[-1]] == 1 and not path[-1].isdigit() else ".".join(path)
        for path in paths
    ]


def _parameter_names(function: Any, count: int) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [*names, *map(str, range(len(names), count))][:count]
