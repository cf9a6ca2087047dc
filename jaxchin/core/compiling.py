"""`jax.jit`, with the compiler's options that suit these kernels."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxchin.core.padding import on_host

# XLA leaves half of each AVX-512 register idle unless it is asked. Other CPUs ignore this.
CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


def tuned_jit(function: Callable[..., Any], static_argnums: Any = ()) -> Callable[..., Any]:
    """Only an outermost `jit` takes options, so inside a transformation it is a plain one."""
    plain = jax.jit(function, static_argnums=static_argnums)
    tuned = jax.jit(function, static_argnums=static_argnums, compiler_options=CPU_OPTIONS)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal tuned
        if jax.default_backend() == "cpu" and on_host(arguments):
            try:
                return tuned(*arguments)
            except jax.errors.JaxRuntimeError as error:
                if "compile option" not in str(error):
                    raise
                tuned = plain  # A later XLA may drop an option.
        return plain(*arguments)

    return call
