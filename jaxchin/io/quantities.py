"""Quantities as people write them: 70B, 1.4T, 5.76e23."""

import math
import re

POWERS = {"k": 3, "m": 6, "b": 9, "g": 9, "t": 12}
POWERS |= {"thousand": 3, "million": 6, "billion": 9, "bn": 9, "trillion": 12}
QUANTITY = re.compile(
    r"([+-]?(?:\d+\.?\d*|\.\d+))(?:e([+-]?\d{1,4}))?\s*(" + "|".join(POWERS) + ")?", re.IGNORECASE
)
GROUPED = re.compile(r"(?<![\d.eE+-])\d{1,3}(?:,\d{3})+(?!\d)")
MAX_LIST = 2**22


def parse_quantity(text: str) -> float:
    """A number, with an optional K, M, B or T, and optional commas between thousands.

    >>> parse_quantity("1.4T"), parse_quantity("1,500,000")
    (1400000000000.0, 1500000.0)
    """
    plain = GROUPED.sub(lambda match: match[0].replace(",", ""), text.strip().replace("_", ""))
    match = QUANTITY.fullmatch(plain)
    if not match:
        raise ValueError(f"{text[:40]!r} is not a number such as 70B, 1.4T or 5.76e23")
    digits, exponent, suffix = match.groups()
    value = float(f"{digits}e{int(exponent or 0) + POWERS.get((suffix or '').lower(), 0)}")
    if math.isinf(value):
        raise ValueError(f"{text!r} is too large")
    return value


def parse_list(text: str) -> list[float]:
    """Quantities between commas, each of which may be a log-spaced range LO:HI:COUNT.

    >>> parse_list("0,1B:100B:3")
    [0.0, 1000000000.0, 10000000000.0, 100000000000.0]
    """
    if re.search(r"(?:^|,)\s*[1-9]\d{0,2},\d{3}(?!\d)", text):
        raise ValueError(
            f"{text!r} could be one number or several: leave out commas between thousands, "
            "or put a space after each comma of a list"
        )
    values: list[float] = []
    for part in text.split(","):
        values += _log_range(part) if ":" in part else [parse_quantity(part)]
    return values


def _log_range(text: str) -> list[float]:
    import numpy as np

    if text.count(":") != 2:
        raise ValueError(f"the range {text!r} must be LO:HI:COUNT, such as 1e19:1e27:64")
    low, high, count = map(parse_quantity, text.split(":"))
    if low <= 0 or high <= 0:
        raise ValueError(f"the range {text!r} is log-spaced, so both of its ends must be positive")
    if not (count.is_integer() and 2 <= count <= MAX_LIST):
        raise ValueError(f"the count in {text!r} must be a whole number from 2 to {MAX_LIST:,}")
    return np.geomspace(low, high, int(count)).tolist()


def format_count(value: float) -> str:
    """Three digits, with a suffix where there is a usual one.

    >>> [format_count(value) for value in (72248700000, 999.7e9, 18.39, 5.76e23)]
    ['72.2B', '1T', '18.4', '5.76e23']
    """
    rounded = float(f"{value:.3g}")
    for suffix in "TBMK":
        unit = 10 ** POWERS[suffix.lower()]
        if unit <= abs(rounded) < 1000 * unit:
            return f"{rounded / unit:.3g}{suffix}"
    return format_scientific(value)


def format_scientific(value: float) -> str:
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.3g}")
