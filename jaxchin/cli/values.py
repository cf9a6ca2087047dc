"""Options' text as values. Nothing here imports JAX or NumPy, so mistakes are answered at once."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import typer

from jaxchin.io.quantities import parse_list, parse_quantity

Value = TypeVar("Value")

# Products of a few such values still fit in float64.
SANE = 1e-12, 1e60


class Size(NamedTuple):
    """A parameter count. `active` is true if the user said that it counts active parameters."""

    params: float
    active: bool = False
    total: float | None = None


def parser(parse: Callable[[str], Value]) -> Callable[[Any], Value]:
    """Keeps a ValueError's message, which typer would drop, and has it name the option."""

    @functools.wraps(parse)
    def wrapped(text: Any) -> Value:
        try:
            return parse(text) if isinstance(text, str) else text
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    return wrapped


def _within(values: list[float], holds: Callable[[float], bool], wording: str) -> list[float]:
    for value in (min(values), min(filter(None, values), default=max(values)), max(values)):
        if not holds(value):
            raise ValueError(f"{value:g} must be {wording}")
        if value and not SANE[0] <= value <= SANE[1]:
            raise ValueError(f"{value:g} is outside the limits of {SANE[0]:g} to {SANE[1]:g}")
    return values


def positives(text: str) -> list[float]:
    return _within(parse_list(text), lambda value: value > 0, "positive")


def money(text: str) -> list[float]:
    return positives(text.replace("$", ""))


def positive(text: str) -> float:
    return _within([parse_quantity(text)], lambda value: value > 0, "positive")[0]


def loads(text: str) -> list[float]:
    return _within(parse_list(text), lambda value: value >= 0, "zero or more")


def load(text: str) -> float:
    return _within([parse_quantity(text)], lambda value: value >= 0, "zero or more")[0]


def whole(text: str) -> int:
    value = load(text)
    if not value.is_integer() or value >= 2**32:
        raise ValueError(f"{text} must be a whole number below 2**32")
    return int(value)


def count(text: str) -> int:
    positive(text)
    return whole(text)


def context(text: str) -> int:
    """A context of 8k is 8,192 tokens, as everyone means it."""
    if thousands := re.fullmatch(r"\s*([1-9]\d{0,3})\s*k\s*", text, re.IGNORECASE):
        return 1024 * int(thousands[1])
    return count(text)


def _quantity_or_percent(text: str) -> float:
    text = text.strip().removeprefix("$")
    return parse_quantity(text[:-1]) / 100 if text.endswith("%") else parse_quantity(text)


def shares(text: str) -> list[float]:
    values = list(map(_quantity_or_percent, text.split(",")))
    return _within(values, lambda value: 0 <= value <= 1, "a share from 0 to 1, such as 0.9 or 90%")


def share(text: str) -> float:
    values = shares(text)
    if len(values) > 1 or values[0] == 0:
        raise ValueError(f"{text} must be one share above 0, such as 0.9 or 90%")
    return values[0]


def size(text: str) -> Size:
    """70B, or for a mixture of experts 13B-active or 13B/47B."""
    if re.match(r"\s*\d+\s*x\s*\d", text, re.IGNORECASE):
        raise ValueError(
            f"{text} does not say how many parameters are active, and compute counts only those: "
            "write ACTIVE/TOTAL, such as 13B/47B"
        )
    if "/" in text:
        active, total = map(positive, text.split("/", 1))
        if active > total:
            raise ValueError(f"{text} must be ACTIVE/TOTAL, with the smaller count first")
        return Size(active, True, total)
    count = re.sub(r"[ -]?active$", "", text.strip(), flags=re.IGNORECASE)
    return Size(positive(count), count != text.strip())


def sizes(text: str) -> list[Size]:
    if re.search("/|active|x", text, re.IGNORECASE):
        return [size(part) for part in text.split(",")]
    return [Size(params) for params in positives(text)]


def assignment(text: str) -> tuple[str, float]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"{text!r} must look like E=1.7")
    return coefficient(name), parse_quantity(value)


def stated_unit(text: str) -> tuple[str, str]:
    name, _, unit = text.rpartition("=")
    if not (name and unit):
        raise ValueError(f"{text!r} must look like params=M")
    return name.strip(), unit


def stated_range(text: str) -> tuple[str, tuple[float, float]]:
    match = re.fullmatch("([^=]+)=([^:]+):([^:]+)", text)
    if not match:
        raise ValueError(f"{text!r} must look like alpha=0.3:0.4")
    return coefficient(match[1]), (_quantity_or_percent(match[2]), _quantity_or_percent(match[3]))


def coefficient(text: str) -> str:
    """Whether the law has it is the library's to say."""
    names = "E", "A", "B", "alpha", "beta", "k", "R_D", "R_N"
    spellings = {name.lower(): name for name in names}
    spellings |= {"utilization": "utilisation", "inference-tokens": "served", "t": "served"}
    return spellings.get(text.strip().lower(), text.strip().lower())


def choice(*names: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        for name in names:
            if name.lower() == text.strip().lower():
                return name
        raise ValueError(f"{text!r} is not one of {', '.join(names)}")

    return choose


def file_ending(*suffixes: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not text.lower().endswith(suffixes):
            raise ValueError(f"{text!r} must end in {' or '.join(suffixes)}")
        return text

    return check
