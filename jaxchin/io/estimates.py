"""Estimates in JSON files. A file holds numbers and names, never code."""

import dataclasses
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jaxchin.core.inputs import prepare
from jaxchin.costs.transformer import Counts
from jaxchin.estimate.estimate import Estimate
from jaxchin.estimate.fitted_range import FittedRange
from jaxchin.estimate.report import FitReport
from jaxchin.estimate.spread import Covariance, FrontierCovariance, Ranges
from jaxchin.io.files import MAX_BYTES, PathLike, read_text, replacing
from jaxchin.io.migrations import migrated
from jaxchin.laws.base import LossLaw
from jaxchin.laws.forms import FORMS
from jaxchin.laws.given import AnyLaw, as_law
from jaxchin.laws.named import coefficient_names, law_of
from jaxchin.laws.power import REFIT, Law

FORMAT = "jaxchin-estimate"
# Raise this whenever a stored field changes, those of FitReport and FittedRange included, and
# add a migration.
VERSION = 2


@dataclass(frozen=True)
class _Stored:
    format: str
    version: int
    name: str
    source: str
    form: str
    counts: Counts | None
    pairing: str | None
    law: dict[str, float]
    at: dict[str, float | None]  # Null is infinite, as for data that is never repeated.
    covariates: tuple[tuple[str, float, float], ...]
    fitted_range: FittedRange | None
    report: FitReport | None
    covariance: Covariance | None
    frontier: FrontierCovariance | None
    ranges: Ranges | None
    samples: dict[str, list[float | None]] | None
    unit: str = "nats"


def _stored(estimate: Estimate) -> _Stored:
    unset = estimate.greatest_covariates
    whole, spread = estimate.at(**unset), estimate.spread
    law = as_law(whole.law)
    if law.shape:
        raise TypeError("estimate must be a single law, or an Estimate(law, samples) around one")
    samples = None
    if whole.samples is not None:
        columns = as_law(whole.samples)[:].coefficients
        samples = {k: _finite_or_null(v) for k, v in columns.items() if k not in unset}
        for name in set(law.inputs) - unset.keys():  # Kept only if it varies between samples.
            if set(samples[name]) == set(_finite_or_null([law.coefficients[name]])):
                del samples[name]
    set_inputs = [name for name in law.inputs if name not in unset]
    return _Stored(
        FORMAT,
        VERSION,
        estimate.name,
        estimate.source,
        law.form,
        estimate.counts,
        estimate.pairing,
        {k: float(v) for k, v in law.coefficients.items() if k not in law.inputs},
        {name: _finite_or_null([law.coefficients[name]])[0] for name in set_inputs},
        estimate.covariates,
        estimate.fitted_range,
        estimate.report,
        spread if isinstance(spread, Covariance) else None,
        spread if isinstance(spread, FrontierCovariance) else None,
        spread if isinstance(spread, Ranges) else None,
        samples,
        estimate.unit,
    )


def _finite_or_null(values: Any) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in np.asarray(values, float).tolist()]


def save_estimate(estimate: Estimate | AnyLaw, path: PathLike) -> None:
    """Write an estimate or a single law as JSON, atomically. `load_estimate` gives it back."""
    estimate = estimate if isinstance(estimate, Estimate) else Estimate(estimate)
    stored = _stored(estimate)
    _check(stored, _template(stored, estimate.law))
    # One line for each field, so that the law can be read above the samples.
    fields = (
        f' "{name}": ' + json.dumps(value, default=vars, separators=(",", ":"), allow_nan=False)
        for name, value in vars(stored).items()
    )
    data = ("{\n" + ",\n".join(fields) + "\n}\n").encode()
    if len(data) > MAX_BYTES:
        raise ValueError(f"the estimate is over {MAX_BYTES // 2**20} MiB: keep fewer samples")
    with replacing(path) as file:
        file.write(data)


def load_estimate(path: PathLike, *, form: AnyLaw | None = None) -> Estimate:
    """Read an estimate that `save_estimate` wrote, or a plain JSON object of coefficients.

    Args:
        form: For a law of your own, one of the same structure. Its coefficients are replaced.
    """
    content = _json(path)
    if isinstance(content, dict) and "format" not in content:
        return Estimate(_plain_law(path, content), name=Path(path).name)
    stored = _read(path, content)
    if stored.form == "own" and form is None:
        raise ValueError(
            f"{path} holds the coefficients of a law of your own, and a file holds no code: "
            "open it in Python, with jaxchin.load_estimate(path, form=your_law)"
        )
    fault = "is damaged" if form is None else "does not match the form"
    try:
        template = _template(stored, form)
        _check(stored, template)
    except ValueError as error:
        raise ValueError(f"{path} {fault}: {error}") from None
    unset = [name for name, _, _ in stored.covariates]
    columns = {k: np.array(v, float) for k, v in (stored.samples or {}).items()}
    return Estimate(
        template.with_coefficients(stored.law).before(*unset),
        _with_samples(template, columns).before(*unset) if columns else None,
        stored.covariance or stored.frontier or stored.ranges,
        stored.fitted_range,
        stored.report,
        stored.name,
        stored.source,
        stored.covariates,
        stored.counts,
        stored.pairing,
        stored.unit,
    )


def _with_samples(template: LossLaw, columns: dict[str, np.ndarray]) -> LossLaw:
    """Samples may hold a k that their law leaves out, or leave out one that it holds."""
    absent = {name: value for name, value in template.omitted.items() if name not in columns}
    return template.with_coefficients(absent | columns)


def _json(path: PathLike) -> Any:
    text = read_text(path)
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved law: {error}") from None


def _plain_law(path: PathLike, content: dict[str, Any]) -> Law:
    """Coefficients by name, alone or under one key, as `fit --format json` has them."""
    for entry in (content, *content.values()):
        given = coefficient_names(list(entry)) if isinstance(entry, dict) else {}
        if given.keys() >= REFIT.coefficients.keys():
            try:
                for key in entry.keys() - given.values():
                    if isinstance(entry[key], float):
                        raise ValueError(f"the power law has no coefficient {key!r}")
                cells = msgspec.convert(
                    {key: entry[key] for key in given.values()}, dict[str, float], strict=False
                )
                law = law_of({key: np.array([cell]) for key, cell in cells.items()}, str(path))
                law = law.map(lambda _, value: float(value[0]))
                prepare({}, {"law": law})
            except (msgspec.ValidationError, ValueError) as error:
                raise ValueError(f"{path} is not a law: {error}") from None
            return law
    raise ValueError(f"{path} is not a saved law, nor an object of E, A, B, alpha and beta")


def _read(path: PathLike, content: Any) -> _Stored:
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved law: fit runs, and save the result")
    version = content.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this jaxchin reads up to {VERSION}: "
            "upgrade it"
        )
    try:
        return msgspec.convert(migrated(content), _Stored)
    except (msgspec.ValidationError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _template(stored: _Stored, form: AnyLaw | None) -> LossLaw:
    """A law of the stored form, with every covariate set."""
    if stored.form != "own" and stored.form not in FORMS:
        raise ValueError(f"the form {stored.form!r} is not a known one")
    law = FORMS[stored.form] if stored.form != "own" else as_law(form, for_optimum=False)
    values = {name: math.inf if value is None else value for name, value in stored.at.items()}
    return law.at(**values, **{name: high for name, _, high in stored.covariates})


def _check(stored: _Stored, template: LossLaw) -> None:
    known = template.coefficients.keys() | template.omitted.keys()
    needed = [name for name in template.coefficients if name not in template.inputs]
    law, samples, ranges = stored.law, stored.samples, stored.ranges
    faults = {
        "the version is not a known one": stored.version != VERSION,
        f"the law needs {', '.join(needed)}, each in its range": not (
            set(needed) <= law.keys() <= known
            and all(template.coefficient_domain(name).holds(v) for name, v in law.items())
        ),
        "the samples need an equally long column for each coefficient": samples is not None
        and not (
            set(needed) - template.omitted.keys() <= samples.keys() <= known
            and len(set(map(len, samples.values()))) == 1
            and all(samples.values())
        ),
        "the covariance does not suit the law": not all(
            spread.suits(template) for spread in (stored.covariance, stored.frontier) if spread
        ),
        "the ranges name an unknown coefficient": ranges is not None
        and not (
            set(ranges.names) <= known and dict(ranges.pivots).keys() <= template.power_terms.keys()
        ),
        "the fitted range must be positive": stored.fitted_range is not None
        and not all(
            0 < end < math.inf for pair in dataclasses.astuple(stored.fitted_range) for end in pair
        ),
        "a backtest has no distance": stored.report is not None
        and not all(test.distance > 0 for test in stored.report.backtests),
    }
    for fault, found in faults.items():
        if found:
            raise ValueError(fault)
