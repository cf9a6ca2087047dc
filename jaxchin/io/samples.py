"""Coefficient samples from a table."""

import numpy as np

from jaxchin.io.cells import numbers
from jaxchin.io.escaping import listed
from jaxchin.io.reader import Paths, read_tables
from jaxchin.io.table import Table
from jaxchin.laws.named import coefficient_names, law_of
from jaxchin.laws.power import REFIT, Law


def read_samples(path: Paths) -> Law:
    """A `Law` of shape (S,), from a table with the columns E, A, B, alpha and beta, and maybe k.

    `path` may be a list, such as a file for each chain. A column may hold logarithms: `log_A`, or
    Hoffmann et al.'s `e`, `a` and `b`. An empty cell becomes NaN, which makes its sample invalid:
    analyses leave it out and count it.
    """
    tables = read_tables(path, lambda names: len(coefficient_names(names)))
    first, *others = laws = list(map(_samples, tables))
    if any(law.coupled != first.coupled for law in others):
        raise ValueError("some of these files have the coupling k and some do not")
    if not others:
        return first
    return first.map(lambda name, _: np.concatenate([law.numbers[name] for law in laws]))


def _samples(table: Table) -> Law:
    headings = coefficient_names(table.names)
    if missing := [name for name in REFIT.coefficients if name not in headings]:
        raise ValueError(f"{table.path} has no column {missing[0]!r}: it has {listed(table.names)}")
    cells = numbers(table, list(map(table.index, headings.values())))
    return law_of(dict(zip(headings.values(), cells, strict=True)), table.path)
