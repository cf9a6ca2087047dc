"""Arguments that a user has sharded over a mesh with explicit axes, as `jax.make_mesh` makes."""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec


def keeping_shardings(function: Callable[[Any], Any], arguments: Any) -> Any:
    """An elementwise function's result, sharded as its arguments are.

    With explicit axes a sharding is part of an array's type, and a search's constants have none.
    So the compiler is left to place all that lies between.
    """
    types = [jax.typeof(leaf) for leaf in jax.tree.leaves(arguments)]
    sharded = {
        (axis - kind.ndim, kind.shape[axis]): names
        for kind in types
        for axis, names in enumerate(kind.sharding.spec)
        if names is not None
    }
    if not sharded:
        return function(arguments)
    mesh = next(kind.sharding.mesh for kind in types if any(kind.sharding.spec))

    def sharding_of(result: Any) -> NamedSharding:
        places = enumerate(result.shape, -result.ndim)
        return NamedSharding(mesh, PartitionSpec(*map(sharded.get, places)))

    def run(out_sharding: Any) -> Any:
        automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes)
        return automatic(arguments, out_sharding=out_sharding)

    with jax.sharding.use_abstract_mesh(mesh):
        return run(jax.tree.map(sharding_of, jax.eval_shape(lambda: run(PartitionSpec()))))
