"""The power law's coefficients, under the names that papers and samplers give them."""

import re

import numpy as np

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


def law_of(columns: dict[str, np.ndarray], path: str) -> Law:
    """From the columns that `coefficient_names` picked. The values must bear the names out."""
    values, small = {}, []
    with np.errstate(all="ignore"):
        for name, heading in coefficient_names(list(columns)).items():
            base = _meaning(heading)[1]
            values[name] = columns[heading] if base is None else base ** columns[heading]
            if base is None and name in "EAB" and heading.islower():
                small.append(name)
        # Hoffmann et al. write ln E, ln A and ln B as e, a and b.
        suspects = small or [name for name in "EAB" if name in columns]
        if suspects and _likely(values, suspects):
            if _likely(values, []) or not small:
                raise ValueError(
                    f"in {path}, {', '.join(suspects)} could be coefficients or their logarithms: "
                    "write the coefficients under names such as A, or name them as in log_A"
                )
            values |= {name: np.exp(values[name]) for name in small}
    return Law(**values)


def _likely(values: dict[str, np.ndarray], logarithms: list[str]) -> bool:
    some = {name: column[:: 1 + len(column) // 1000] for name, column in values.items()}
    e, a, b, alpha, beta, *_ = (some | {name: np.exp(some[name]) for name in logarithms}).values()
    reducible = a / USUAL_MODEL[0] ** alpha + b / USUAL_MODEL[1] ** beta
    # With logarithms for constants, a law has next to nothing left to gain at a usual size.
    likely = (
        (e + reducible > LIKELY_LOSS[0]) & (e + reducible < LIKELY_LOSS[1]) & (reducible > 0.03)
    )
    return bool(np.mean(likely) > 0.5)
