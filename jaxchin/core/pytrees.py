"""Dataclasses as pytrees whose structures differ whenever their classes do.

To JAX, two classes from `register_dataclass` with as many fields have equal structures. Before
0.12, `jit` then runs the program of one on the other whenever their hashes happen to collide.
"""

import dataclasses
from typing import Any, TypeVar

import jax

Class = TypeVar("Class", bound=type)

# The metadata of a field that is compiled in, and not traced.
STATIC = {"static": True}


def pytree(cls: Class) -> Class:
    """Register a dataclass. A field that an instance leaves to its class is no leaf."""
    static = [field.name for field in dataclasses.fields(cls) if field.metadata == STATIC]
    traced = [field.name for field in dataclasses.fields(cls) if field.name not in static]

    def flatten(self: Any) -> tuple[list[Any], Any]:
        held = vars(self)
        names = tuple([name for name in traced if name in held])
        return [held[name] for name in names], (names, *[held[name] for name in static])

    def flatten_with_keys(self: Any) -> tuple[list[Any], Any]:
        children, fixed = flatten(self)
        return list(zip(map(jax.tree_util.GetAttrKey, fixed[0]), children, strict=True)), fixed

    def unflatten(fixed: Any, children: Any) -> Any:
        self: Any = object.__new__(cls)
        vars(self).update(zip((*fixed[0], *static), (*children, *fixed[1:]), strict=True))
        return self

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    return cls


def classes_in(structure: Any) -> tuple[type, ...]:
    """The class of each node, which tells apart the structures of users' own dataclasses."""
    if (node := structure.node_data()) is None:
        return ()
    return node[0], *(kind for child in structure.children() for kind in classes_in(child))
