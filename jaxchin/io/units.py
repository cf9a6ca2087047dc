"""The unit of a column of runs: from its name or from the user, and confirmed by its values."""

import math
import re
from typing import NamedTuple

import numpy as np

from jaxchin.estimate.fitted_range import LEAST_RAW_PARAMS, LEAST_RAW_TOKENS
from jaxchin.io.headings import (
    BRACKETED,
    FLOP_POWERS,
    FLOP_WORDS,
    LOGARITHMS,
    POWER_OF_TEN,
    bits_unit,
    names_perplexity,
    spelt_out,
    words_of,
)
from jaxchin.io.quantities import POWERS, format_scientific, parse_quantity

SECONDS = {"day": 86_400, "days": 86_400, "hour": 3600, "hours": 3600}
BASES = {"ln": math.e, "log10": 10.0, "lg": 10.0, "log2": 2.0}
# As in "tokens (x1000)", "params (100M)", "tokens / 1,000" and "tokens ('000)".
ROUND_NUMBER = re.compile(r"(?:[(\[x\u00d7*/_ ]|\bin )\s*[1']?((?:,?0)+)s?(?=[kmbt]?\b)([kmbt]?)")
# Things that are counted in place of tokens, parameters or FLOPs.
OTHER_UNITS = re.compile(
    r"\b(bytes|words|chars|characters|sequences|seqs|samples|examples|steps|epochs|[kmgt]i?b|"
    r"[kmg]i|(gpu|tpu|chip|node) ?(hours?|days?|hrs?|h)|dollars|usd)\b"
)
# What a run's count could be, and the least that is usual for the median of a table's.
POSSIBLE = {
    "params": (LEAST_RAW_PARAMS, 1e13),
    "tokens": (LEAST_RAW_TOKENS, 1e15),
    "flops": (1e12, 1e30),
}
POSSIBLE |= {"unique_tokens": (1e5, 1e15), "loss": (0.05, 12.0)}
LEAST_USUAL = {"params": 1e7, "tokens": 1e9, "flops": 1e17, "unique_tokens": 1e8}


class Unit(NamedTuple):
    """How a cell becomes a value.

    Attributes:
        base: The cells are logarithms to this base.
        stated: The user gave it, so the values cannot overrule it.
    """

    scale: float = 1.0
    base: float | None = None
    perplexity: bool = False
    stated: bool = False

    def values(self, cells: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            if self.perplexity:
                return np.where(cells > 0, np.log(cells), cells)
            return (cells if self.base is None else self.base**cells) * self.scale

    def cell(self, value: float) -> float:
        """A count as the column would write it."""
        scaled = value / self.scale
        return scaled if self.base is None else math.log(scaled, self.base)

    def applied_to(self, name: str) -> str:
        if self.perplexity:
            return f"ln {name!r}"
        power = "" if self.base is None else "e^" if self.base == math.e else f"{self.base:g}^"
        return power + repr(name) + f" * {format_scientific(self.scale)}" * (self.scale != 1)


def scale_of(name: str) -> float:
    """What a name multiplies its numbers by, as in "params (B)", "FLOPs (1e18)" or "PFLOP-days"."""
    name = spelt_out(name)
    power = sum(map(int, POWER_OF_TEN.findall(name)))
    name = POWER_OF_TEN.sub("", name)
    words = words_of(name)
    # A lone letter is a unit only at the end or in brackets, unlike the k of "top_k_params".
    places = {*words[1:][-1:], *words_of(" ".join(BRACKETED.findall(name)))}
    power += sum(POWERS.get(word, 0) for word in words if len(word) > 1 or word in places)
    power += sum(FLOP_POWERS.get(word, 0) for word in words)
    for zeros, suffix in ROUND_NUMBER.findall(name.lower()):
        power += zeros.count("0") + POWERS.get(suffix, 0)
    rate = FLOP_WORDS & set(words)
    return 10.0**power * math.prod(SECONDS.get(word, 1) for word in words if rate)


def unit_of(role: str, name: str, cells: np.ndarray, stated: str | None = None) -> Unit:
    """Raises, with the words that follow the column's name, if the unit is in doubt."""
    if stated is not None:
        return _stated(role, stated)
    typical = median_of(cells)
    if role == "loss":
        return _of_loss(name, typical)
    logs, scale = LOGARITHMS & set(words_of(name)), scale_of(name)
    if logs:
        usual_most = POSSIBLE[role][1] / 100
        bases = [BASES[word] for word in logs if word in BASES] or [
            base
            for base in (10.0, math.e, 2.0)
            if LEAST_USUAL[role] <= Unit(scale, base).values(np.array(typical)) <= usual_most
        ]
        if len(bases) != 1:
            raise ValueError("holds logarithms, and does not say to which base")
        return Unit(scale, bases[0])
    if other := OTHER_UNITS.search(" ".join(words_of(name))):
        raise ValueError(f"seems to count {other[0]}")
    if scale == 1 and BRACKETED.search(name) and typical < LEAST_USUAL[role]:
        if not re.search(r"emb|total|activ|count|\(.\)", name, re.IGNORECASE):
            raise ValueError("has small values, and its name may hold a unit that is not known")
    elif scale > 1 and (cells * scale > POSSIBLE[role][1]).any():
        raise ValueError("has a unit in its name but whole counts in its cells")
    return Unit(scale)


def _of_loss(name: str, typical: float) -> Unit:
    words = set(words_of(name))
    logs, high = LOGARITHMS & words, typical > POSSIBLE["loss"][1]
    if names_perplexity(name) and not logs:
        if "loss" in words and not high:
            raise ValueError("could hold a loss or a perplexity")
        return Unit(perplexity=True)
    if logs and not names_perplexity(name):
        if not logs & BASES.keys():
            raise ValueError("could hold a loss or its logarithm")
        return Unit(base=BASES[(logs & BASES.keys()).pop()])
    if high and not bits_unit(name):
        raise ValueError(f"is typically {typical:.3g}, which is too high for nats a token")
    return Unit()


def _stated(role: str, text: str) -> Unit:
    name = f"{role} ({text})"
    if text.lower() in BASES:
        return Unit(base=BASES[text.lower()], stated=True)
    if role == "loss":
        if text.lower() == "nats" or bits_unit(name) or names_perplexity(name):
            return Unit(perplexity=names_perplexity(name), stated=True)
        raise ValueError(f"cannot be in {text!r}")
    try:
        scale = parse_quantity(text)
    except ValueError:
        scale = 0.0 if scale_of(name) == 1 else scale_of(name)
    if not scale > 0:
        raise ValueError(f"cannot be in {text!r}")
    return Unit(scale, stated=True)


def how_to_state(role: str) -> str:
    examples = {
        "loss": ("nats", "perplexity", "bpb"),
        "flops": ("1", "1e18", "PFLOP-days", "log10"),
    }.get(role, ("1", "M", "B", "log10"))
    first, *others = examples
    return f'state its unit with units={{"{role}": "{first}"}}, or {", ".join(others)}'


def median_of(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else math.nan


def possible(role: str, values: np.ndarray) -> bool:
    """Whether real runs could typically have these."""
    least, most = POSSIBLE[role]
    return least <= median_of(values) <= most
