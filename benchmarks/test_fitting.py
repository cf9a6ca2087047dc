import functools

import jax
import numpy as np
import pytest
from jax.tree_util import Partial
from numpy.testing import assert_allclose
from scipy import optimize

import jaxchin as jc
from benchmarks import baselines
from benchmarks.runs import chinchilla_or_simulated, simulated
from jaxchin.fitting.form import Form
from jaxchin.fitting.hoffmann import Hoffmann
from jaxchin.fitting.runs import Runs

hoffmann = functools.partial(jc.fit, method="hoffmann")
RUNS = chinchilla_or_simulated()
LOGS = tuple(np.log(RUNS))
ROWS = len(RUNS[0])


@pytest.fixture
def resamples(small):
    return 40 if small else 4000


def test_point_fit(timed):
    assert not timed("point fit", lambda: hoffmann(*RUNS, samples=0), rounds=25).problems


def least_squares(errors, jacobian, starts):
    """The least Huber loss from any of the starts."""
    options = {"args": LOGS, "loss": "huber", "f_scale": baselines.DELTA, "x_scale": "jac"}
    with np.errstate(all="ignore"):
        return min(optimize.least_squares(errors, s, jacobian, **options).cost for s in starts)


def test_least_squares_from_the_librarys_starts(timed):
    runs = Runs.of(*RUNS)
    chart = Hoffmann(Form.of("chinchilla", {}, False, runs), runs, baselines.DELTA).chart
    law = jax.vmap(chart.coefficients)(chart.starts(runs))
    floor = np.maximum(law["E"], 1e-3)
    starts = np.transpose([*np.log([floor, law["A"], law["B"]]), law["alpha"], law["beta"]])
    functions = baselines.additive_errors, baselines.additive_jacobian
    best = timed(
        "least_squares, same starts",
        lambda: least_squares(*functions, starts),
        rounds=5,
        compiles=False,
    )
    ours = hoffmann(*RUNS, samples=0).objective
    assert ours * (1 - 1e-9) <= best <= ours * 1.001


def test_resamples(resamples, timed):
    """The whole of `fit`: the point fit and the backtests as well."""
    estimate = timed(
        "4,000 resamples", lambda: hoffmann(*RUNS, samples=resamples), resamples / 4000
    )
    assert len(estimate.samples) == resamples


def test_loop_of_bfgs(resamples, timed):
    estimate = hoffmann(*RUNS, samples=resamples // 10)
    e, a, b, alpha, beta = vars(estimate.law).values()
    start = np.array([*np.log([e, a, b]), alpha, beta])
    draws = np.random.default_rng(0).integers(ROWS, size=(resamples // 10, ROWS))  # As `fit` draws.
    counts = [np.bincount(draw, minlength=ROWS).astype(float) for draw in draws]

    def run():
        return np.array([baselines.scipy_fit(start, LOGS, w, "BFGS", gtol=1e-6).x for w in counts])

    found = timed("loop of SciPy BFGS", run, len(counts) / 4000, 1, compiles=False)
    assert np.median(np.abs(found[:, 3] - estimate.samples.alpha)) < 1e-5


def test_simple_scaling_laws(resamples, timed):
    peer = pytest.importorskip(
        "simple_scaling_laws", reason="needs the peers extra and Python 3.12"
    )
    import polars

    names = "model_size__n_params", "dataset_size__n_tokens", "test_loss__cross_entropy"
    table = polars.DataFrame(
        {"training_run_id": list(map(str, range(ROWS))), **dict(zip(names, RUNS, strict=True))}
    )
    model = timed(
        "simple-scaling-laws",
        lambda: peer.fit(table, law="separable-power", n_draws=resamples, seed=0),
        resamples / 4000,
        3,
        compiles=False,
    )
    # It minimises squares of the loss itself, so the laws are close but not equal.
    assert_allclose(model.params(names[2])["alpha"], hoffmann(*RUNS, samples=0).law.alpha, 0.1)


@pytest.mark.parametrize("rows", [2500, 20_000])
def test_long_tables(rows, small, timed):
    runs = simulated(240 if small else rows)
    estimate = timed(f"fit, per row of {rows:,}", lambda: hoffmann(*runs, samples=200), rows, 3)
    assert_allclose(estimate.law.alpha, jc.REFIT.alpha, 0.05)


def test_default_fit(resamples, timed):
    """With its backtests, as the bootstrap above has."""
    run = functools.partial(jc.fit, *RUNS, samples=resamples)
    estimate = timed("default fit, 4,000 samples", run, resamples / 4000)
    assert (len(estimate.samples), len(estimate.report.backtests)) == (resamples, 3)


@pytest.mark.parametrize("rows", [2500, 20_000])
def test_default_fit_of_long_tables(rows, small, timed):
    runs = simulated(240 if small else rows)
    estimate = timed(f"default fit, per row of {rows:,}", lambda: jc.fit(*runs), rows, 3)
    assert_allclose(estimate.law.alpha, jc.REFIT.alpha, 0.1)


OWN_FORM = Partial(baselines.outer_power, 1.5, 500.0, 1000.0, 0.35, 0.35, 0.8)


def test_point_fit_of_a_users_form(timed):
    fit = functools.partial(hoffmann, *RUNS, form=OWN_FORM, samples=0)
    assert not timed("own form, point fit", fit, rounds=25).problems


def test_least_squares_from_the_same_starts(timed):
    """In the logarithms of the coefficients, where SciPy converges fastest."""
    runs = Runs.of(*RUNS)
    chart = Hoffmann(Form.of(OWN_FORM, {}, False, runs), runs, baselines.DELTA).chart
    starts = np.log(np.abs(chart.origin * np.sinh(chart.starts(runs))))
    functions = baselines.outer_power_errors, baselines.outer_power_jacobian
    best = timed(
        "SciPy least_squares", lambda: least_squares(*functions, starts), rounds=5, compiles=False
    )
    ours = hoffmann(*RUNS, form=OWN_FORM, samples=0).objective
    assert ours * (1 - 1e-9) <= best <= ours * 1.001
