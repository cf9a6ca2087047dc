"""JAX's loops, made to work inside a `shard_map` that checks which values vary between devices.

There a loop's state must vary from the start over every mesh axis that its body makes it vary over.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array, lax

State = TypeVar("State")


def varying_like(value: Array, other: Any) -> Array:
    """`value`, marked as varying over each mesh axis that `other` does."""
    own, wanted = (jax.typeof(part).manual_axis_type.varying for part in (value, other))
    return lax.pcast(value, tuple(wanted - own), to="varying") if wanted - own else value


def _settled(body: Callable[[State], State], state: State) -> tuple[Callable[..., State], State]:
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return lambda after: after, state
    after = jax.tree.map(varying_like, state, jax.eval_shape(body, state))
    if any(a is not b for a, b in zip(*map(jax.tree.leaves, (state, after)), strict=True)):
        return _settled(body, after)
    return lambda after: jax.tree.map(varying_like, after, state), state


def while_loop(
    running: Callable[[State], Array], body: Callable[[State], State], state: State
) -> State:
    like_first, state = _settled(body, state)
    return lax.while_loop(running, lambda now: like_first(body(now)), state)


def fori_loop(steps: Any, body: Callable[[Any, State], State], state: State) -> State:
    like_first, state = _settled(lambda now: body(steps, now), state)
    return lax.fori_loop(0, steps, lambda index, now: like_first(body(index, now)), state)
