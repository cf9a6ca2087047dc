"""The power law's coefficients, under the names that papers and samplers give them."""

import re
from typing import Any

import jax
import numpy as np

from jaxchin.core.numerics import Numbers
from jaxchin.core.padding import home_of, on_host
from jaxchin.laws.power import REFIT, Law

GREEK = {"\u03b1": "alpha", "\u03b2": "beta"}
NAMES = {name.casefold(): name for name in (*REFIT.coefficients, "k")} | GREEK
LOGARITHM = re.compile(r"(?:log|ln)(10|2)?[\s_.(]*(\w+)\)?", re.IGNORECASE)
# A usual model's (N, D), and the least and the most that a language model's loss there could be.
USUAL_MODEL, LIKELY_LOSS = (1e9, 2e10), (0.6, 8.0)


def _meaning(heading: str) -> tuple[str | None, float | None]:
    """The coefficient that a heading names, and the base if it names its logarithm."""
    heading = heading.strip("# ")
    if match := LOGARITHM.fullmatch(heading):
        return NAMES.get(match[2].casefold()), float(match[1] or np.e)
    return NAMES.get(heading.casefold()), None


def coefficient_names(headings: list[str]) -> dict[str, str]:
    """The heading to read for each coefficient that has one. Its exact name goes first."""
    ranked = sorted(headings, key=lambda h: (h in NAMES.values(), _meaning(h)[1] is None))
    found = {_meaning(heading)[0]: heading for heading in ranked}
    return {name: found[name] for name in dict.fromkeys(NAMES.values()) if name in found}


def law_of(columns: dict[str, Numbers], path: str) -> Law:
    """From the columns that `coefficient_names` picked. The values must bear the names out."""
    values, small = {}, []
    with np.errstate(all="ignore"):
        for name, heading in coefficient_names(list(columns)).items():
            base = _meaning(heading)[1]
            values[name] = columns[heading] if base is None else base ** columns[heading]
            if base is None and name in "EAB" and heading.islower():
                small.append(name)
        # Hoffmann et al. write ln E, ln A and ln B as e, a and b.
        if any(isinstance(column, jax.core.Tracer) for column in values.values()):
            in_doubt = small
        elif small and _likely(values, small) and not _likely(values, []):
            in_doubt, values = [], values | {name: np.exp(values[name]) for name in small}
        elif small or _likely(values, []):
            in_doubt = small if _likely(values, small) else []
        else:
            plain = [name for name in "EAB" if name in columns]
            in_doubt = plain if _likely(values, plain) else []
    if in_doubt:
        raise ValueError(
            f"in {path}, {', '.join(in_doubt)} could be coefficients or their logarithms: "
            "write the coefficients under names such as A, or name them as in log_A"
        )
    return Law(**values)


def posterior_in(given: Any) -> Any:
    """The draws in a mapping, or in a result of NumPyro, BlackJAX or ArviZ. Or else None."""
    if hasattr(given, "get_samples"):
        return given.get_samples()
    given = getattr(given, "posterior", getattr(given, "position", given))
    return given if hasattr(given, "keys") else None


def law_of_posterior(draws: Any) -> Law:
    """The power law from draws by name, with its chains joined. Other names are ignored."""
    names = coefficient_names([name for name in draws.keys() if isinstance(name, str)])  # noqa: SIM118
    if missing := [name for name in REFIT.coefficients if name not in names]:
        raise ValueError(f"the samples have no {missing[0]}: a law needs E, A, B, alpha and beta")

    def joined(name: str) -> Numbers:
        values = draws[name]
        if {"chain", "draw"} <= set(getattr(values, "dims", ())):
            values = values.transpose("chain", "draw", ...)
        if type(values) in (int, float) or (isinstance(values, jax.Array) and values.ndim < 2):
            return values
        if np.ndim(values) > 2:
            raise ValueError(f"{name} must have shape (chain, draw), got {np.shape(values)}")
        if not isinstance(values, jax.Array):
            return np.asarray(values).reshape((-1,) * min(np.ndim(values), 1))
        # XLA would compile even this for each number of draws.
        return (
            jax.device_put(np.ravel(np.asarray(values)), home_of(values))
            if on_host(values)
            else values.ravel()
        )

    return law_of({heading: joined(heading) for heading in names.values()}, "the samples")


def _likely(values: dict[str, np.ndarray], logarithms: list[str]) -> bool:
    columns = zip(values, np.broadcast_arrays(*values.values()), strict=True)
    some = {name: column.ravel()[:: 1 + column.size // 1000] for name, column in columns}
    e, a, b, alpha, beta, *_ = (some | {name: np.exp(some[name]) for name in logarithms}).values()
    reducible = a / USUAL_MODEL[0] ** alpha + b / USUAL_MODEL[1] ** beta
    # With logarithms for constants, a law has next to nothing left to gain at a usual size.
    likely = (
        (e + reducible > LIKELY_LOSS[0]) & (e + reducible < LIKELY_LOSS[1]) & (reducible > 0.03)
    )
    return bool(np.mean(likely) > 0.5)
