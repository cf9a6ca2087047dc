"""From a public function's arguments to its jitted kernel."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxchin.core.compiling import tuned_jit
from jaxchin.core.domains import Domains, declared
from jaxchin.core.inputs import FLOAT32_RANGE, prepare, screen
from jaxchin.core.padding import home_of, lengthened, on_host, shortened, standard_length
from jaxchin.core.records import common_shape
from jaxchin.core.sharding import keeping_shardings

# Up to this many elements, padding the arguments costs far less than compiling for their shape.
MOST_PADDED = 2**17


def kernel(
    function: Callable[..., Any], domains: Domains, broadcasts: bool = True
) -> Callable[..., Any]:
    """Jits `function(*static, **arguments)`, and prepares the arguments of each call.

    Keyword arguments are users' numbers and records. Positional ones are hashable and compiled in.
    If it `broadcasts`, each element of its result depends on that element of its arguments alone.
    """

    @functools.partial(tuned_jit, static_argnums=0)
    def on_arrays(static: tuple[Any, ...], arguments: dict[str, Any]) -> Any:
        return keeping_shardings(lambda given: function(*static, **given), arguments)

    @functools.partial(jax.jit, static_argnums=0)
    def on_numbers(layout: tuple[Any, ...], numbers: jax.Array) -> Any:
        static, names, kinds = layout
        take = iter(numbers).__next__

        def unpack(kind: Any) -> Any:
            if isinstance(kind, tuple):
                return kind[0](**{field: take() for field in kind[1:]})
            return take() if kind is float else None

        return function(*static, **dict(zip(names, map(unpack, kinds), strict=True)))

    def call(*static: Any, **arguments: Any) -> Any:
        # Handing JAX a number takes longer than a whole solve, so plain ones go as one array.
        numbers: list[float] = []
        if kinds := _gather(domains, arguments, numbers):
            return on_numbers((static, tuple(arguments), kinds), np.array(numbers, float))
        arguments = prepare(domains, arguments)
        shape, longer = _shapes(domains, arguments) if broadcasts else ((), ())
        if shape == longer:
            return on_arrays(static, arguments)
        device = home_of(arguments)
        arguments = {
            name: jax.tree.map(lambda part: lengthened(part, longer), value)
            if value is not None and value.shape
            else value
            for name, value in arguments.items()
        }
        result = on_arrays(static, jax.device_put(arguments, device) if device else arguments)
        parts, structure = jax.tree.flatten(result)
        cut = {i: shortened(part, shape) for i, part in enumerate(parts) if part.size > 1}
        cut = jax.device_put(cut, device)
        return jax.tree.unflatten(structure, [cut.get(i, part) for i, part in enumerate(parts)])

    return call


def _shapes(domains: Domains, arguments: dict[str, Any]) -> tuple[tuple[int, ...], ...]:
    """The shape that prepared arguments broadcast to, and the standard one to solve them at."""
    given = {name: value for name, value in arguments.items() if value is not None}
    shape = common_shape({name: value.shape for name, value in given.items()})
    longer = tuple(map(standard_length, shape))
    # A user's law may hold its samples in any way.
    plain = all(name in domains or v.is_plain or not v.shape for name, v in given.items())
    padded = plain and 1 < math.prod(longer) <= MOST_PADDED and on_host(given)
    return shape, longer if padded else shape


def _gather(
    domains: Domains, arguments: Mapping[str, Any], numbers: list[float]
) -> tuple[Any, ...] | None:
    """Each argument's kind, if all are plain numbers that `prepare` would accept.

    The numbers themselves are added to `numbers`.
    """
    least, most = FLOAT32_RANGE
    kinds: list[Any] = []
    for name, value in arguments.items():
        domain = domains.get(name)
        if domain is None:
            if not value.is_plain or _gather(declared(type(value)), vars(value), numbers) is None:
                return None
            kinds.append((type(value), *vars(value)))
        elif type(value) is float or type(value) is int:
            if not ((least < abs(value) < most or value == 0) and domain.holds(value)):
                return None
            numbers.append(value)
            kinds.append(float)
        elif value is None and domain.optional:
            kinds.append(None)
        else:
            return None
    return tuple(kinds)


def elementwise(formula: Callable[..., Any]) -> Callable[..., Any]:
    """A `kernel` that takes its domains from the annotations, and gives NaN for bad elements."""
    domains = declared(formula)

    def screening(*static: Any, **arguments: Any) -> Any:
        screened, valid = screen(domains, arguments)
        result = formula(*static, **screened)
        return jax.tree.map(lambda part: jnp.where(valid, part, jnp.nan), result)

    return kernel(screening, domains)
