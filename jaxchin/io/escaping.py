"""Users' text, kept as text in a terminal, a figure and a spreadsheet."""

from collections.abc import Sequence
from typing import Any


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that a file cannot steer the terminal."""
    return "".join(mark if mark.isprintable() else ascii(mark)[1:-1] for mark in text)


def plot_label(text: str) -> str:
    """Matplotlib reads dollar signs as a formula, and hides a label that starts with _."""
    return " " * text.startswith("_") + printable(text).replace("$", r"\$")


def spreadsheet_cell(text: str) -> str:
    """A spreadsheet would run text that starts as a formula does."""
    return "'" * text.startswith(("=", "+", "-", "@")) + printable(text)


def listed(names: Sequence[Any], most: int = 8) -> str:
    """A few names in quotes, for a message."""
    shown = ", ".join(repr(name[:60] if isinstance(name, str) else name) for name in names[:most])
    return and_more(shown, len(names) - most)


def and_more(shown: str, others: int) -> str:
    return f"{shown} and {others:,} more" if others > 0 else shown
