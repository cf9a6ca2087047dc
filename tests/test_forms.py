"""Every form through both methods, with covariates, and stored."""

import dataclasses
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.tree_util import Partial
from scipy import optimize, special

import jaxchin as jc
from benchmarks.runs import simulated
from tests import oracles
from tests.oracles import close

PARAMS, TOKENS, _ = simulated(60)
NOISE = np.random.default_rng(1).lognormal(0, 0.002, 60)
EXPERTS = np.resize([1.0, 4, 16, 64], 60)
UNIQUE = TOKENS / np.resize([1, 2, 8, 30, 100], 60)
METHODS = ("forecast", "hoffmann")
REFERENCE = Path(__file__).parent / "reference"


def shifted(c, params, tokens, experts=1.0):
    size = c["A"] * experts ** c["gain"] / params ** c["alpha"]
    return c["E"] + size + c["B"] / tokens ** c["beta"]


TRUTH = {"E": 1.8, "A": 480.0, "B": 2100.0, "alpha": 0.35, "beta": 0.37, "gain": -0.15}
START = Partial(shifted, {"E": 1.0, "A": 100, "B": 300.0, "alpha": 0.3, "beta": 0.3, "gain": 0.1})
LOSS = shifted(TRUTH, PARAMS, TOKENS, EXPERTS) * NOISE


@pytest.fixture(scope="module", params=METHODS)
def with_experts(request):
    covariates = {"experts": EXPERTS}
    return jc.fit(
        PARAMS, TOKENS, LOSS, form=START, covariates=covariates, method=request.param, samples=200
    )


@pytest.mark.slow
def test_a_users_form_is_fitted_with_its_covariate(with_experts):
    law, samples = with_experts.law, with_experts.samples
    assert jax.tree.structure(law) == jax.tree.structure(samples) == jax.tree.structure(START)
    close(law.args[0]["gain"], -0.15, 0.03)  # It has crossed zero from its start.
    assert samples.args[0]["gain"].shape == (200,)
    assert len(with_experts.report.backtests) == 3
    assert with_experts.report.undetermined == with_experts.problems == ()
    forecast = with_experts.forecast(3e10, 1e12, experts=[1, 32])
    truth = shifted(TRUTH, 3e10, 1e12, np.array([1.0, 32]))
    assert ((np.array(forecast.low) < truth) & (truth < np.array(forecast.high))).all()
    close(with_experts.at(experts=32).forecast(3e10, 1e12).high, forecast.high[1], 1e-6)


def test_a_covariate_must_be_set_before_planning(with_experts):
    with pytest.raises(ValueError, match=r"depends on experts.*at\(experts=64\)"):
        jc.optimal_split(1e22, with_experts)
    with pytest.raises(ValueError, match="'expert' is not a covariate"):
        with_experts.at(expert=8)
    dense = jc.Law(1.8, 480 * 8**-0.15, 2100, 0.35, 0.37)
    low, _, high = jc.sensitivity(with_experts.at(experts=8), 1e22).params
    assert low < oracles.optimum(dense, 1e22)[0] < high < 2 * low


def test_a_users_form_is_stored_without_its_code(with_experts, tmp_path):
    for estimate in (with_experts, with_experts.at(experts=8)):
        jc.save_estimate(estimate, path := tmp_path / "law.json")
        assert "shifted" not in path.read_text()
        loaded = jc.load_estimate(path, form=START)
        assert jax.tree.structure(loaded) == jax.tree.structure(estimate)
        np.testing.assert_equal(jax.tree.leaves(loaded), jax.tree.leaves(estimate))
    with pytest.raises(ValueError, match="form=your_law"):
        jc.load_estimate(path)
    with pytest.raises(ValueError, match="does not match the form"):
        jc.load_estimate(path, form=Partial(lambda a, n, d, experts: a / n, 1.0))


@pytest.mark.slow
def test_scipy_does_no_better_on_a_users_form_with_a_vector_of_coefficients():
    def kaplan(c, params, tokens):
        size, data, ratio, power = c
        return ((size / params) ** ratio + data / tokens) ** power

    loss = kaplan([6e13, 2e13, 0.75, 0.1], PARAMS, TOKENS) * NOISE
    start = np.array([1e14, 1e14, 0.8, 0.095])
    estimate = jc.fit(
        PARAMS, TOKENS, loss, form=Partial(kaplan, start), method="hoffmann", samples=9
    )

    def errors(logs):
        return np.log(kaplan(np.exp(logs), PARAMS, TOKENS) / loss)

    theirs = optimize.least_squares(errors, np.log(start), loss="huber", f_scale=1e-3, ftol=1e-14)
    ours = special.huber(1e-3, errors(np.log(estimate.law.args[0]))).sum()
    close(ours, estimate.objective, 1e-9)
    assert ours <= theirs.cost * (1 + 1e-9)
    assert estimate.samples.args[0].shape == (4, 9)


@pytest.mark.parametrize("method", METHODS)
def test_what_the_runs_cannot_determine_gets_no_interval(method):
    covariates = {"experts": np.full(60, 8.0)}  # Then only A * 8**gain is seen.
    loss = shifted(TRUTH, PARAMS, TOKENS, 8.0) * NOISE
    estimate = jc.fit(
        PARAMS, TOKENS, loss, form=START, covariates=covariates, method=method, samples=50
    )
    assert set(estimate.report.undetermined) == {"A", "gain"}
    table = pd.DataFrame(estimate.intervals()).set_index("coefficient")
    assert table.low.isna().to_dict() == {name: name in ("A", "gain") for name in TRUTH}
    assert not estimate.problems
    _, low, high = estimate.forecast(1e9, 2e10, experts=8)
    assert low < shifted(TRUTH, 1e9, 2e10, 8.0) < high < 1.05 * low


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("form", "truth"),
    [
        ("coupled", jc.Law(1.5, 90, 120, 0.25, 0.22, 0.45)),
        ("chinchilla", jc.PAPER),
        pytest.param(
            "farseer",
            jc.FarseerLaw(-0.124, 0.424, 0.123, 88.01, -6.287, -0.1, -0.021, -0.091, 0.169),
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "repeated", jc.RepeatedDataLaw(np.inf, R_D=9.0, R_N=3.0), marks=pytest.mark.slow
        ),
    ],
)
@pytest.mark.slow
def test_each_form_recovers_its_own_law_and_is_stored(form, truth, method, tmp_path, float64):
    covariates = {"unique_tokens": UNIQUE} if form == "repeated" else {}
    loss = np.asarray(truth(PARAMS, TOKENS, **covariates))
    estimate = jc.fit(
        PARAMS, TOKENS, loss, form=form, method=method, covariates=covariates, samples=20
    )
    assert jax.tree.structure(estimate.law) == jax.tree.structure(truth)
    assert (estimate.problems, estimate.report.settings.form) == ((), form)
    beyond = dict.fromkeys(covariates, 100000000000.0)
    close(estimate.forecast(2e10, 1e12, **beyond).loss, truth(2e10, 1e12, **beyond), 1e-3)
    jc.save_estimate(estimate, tmp_path / "law.json")
    loaded = jc.load_estimate(tmp_path / "law.json")
    assert dataclasses.replace(loaded, samples=None) == dataclasses.replace(estimate, samples=None)
    np.testing.assert_equal(vars(loaded.samples), vars(estimate.samples))


@pytest.mark.slow
def test_repeated_data_from_a_table_to_a_plan(jaxchin):
    truth = jc.RepeatedDataLaw(np.inf)
    loss = np.asarray(truth(PARAMS, TOKENS, unique_tokens=UNIQUE))
    table = {"N": PARAMS, "D": TOKENS, "unique_tokens": UNIQUE, "loss": loss}
    pd.DataFrame(table).to_csv("runs.csv", index=False)
    assert "R_D" in jaxchin("fit runs.csv --out law.json --samples 50 --plot fit.png").out
    assert "give --unique-tokens" in jaxchin("optimal 1e22 --law law.json").err
    plan = jaxchin("optimal 1e22 --law law.json --unique-tokens 25B --format csv").table
    close(plan.params, 7.026160e9, 0.01)
    assert "safe sizes" in jaxchin("sensitivity 1e22 --law law.json --unique-tokens 25B").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "kaplan"}, "form must be coupled, chinchilla"),
        ({"form": "repeated"}, "needs each run's unique_tokens"),
        ({"covariates": {"experts": EXPERTS}}, "no variable 'experts'"),
        ({"form": START, "covariates": {"experts": EXPERTS[1:]}}, "equally long"),
        ({"form": lambda n, d: 1 / n}, "no coefficients to fit"),
        ({"form": Partial(lambda a, n, d: jnp.nan * a * n, 1.0)}, "starting coefficients"),
        ({"method": "bayes"}, "method must be"),
        ({"method": "forecast", "delta": 0.1}, "cannot go with"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        jc.fit(PARAMS, TOKENS, LOSS, **options)


def test_a_version_1_file_still_plans_and_is_saved_again_whole(tmp_path):
    old = jc.load_estimate(REFERENCE / "law_version_1.json")
    assert (old.report.settings.method, len(jax.tree.leaves(old.law))) == ("hoffmann", 5)
    forecast = old.forecast(70e9, 1.4e12)
    assert forecast.low < 1.973882 < forecast.high
    jc.save_estimate(old, tmp_path / "law.json")
    assert jc.load_estimate(tmp_path / "law.json").report == old.report
    ranges = jc.load_estimate(REFERENCE / "ranges_version_1.json")
    paper, refit = (
        dataclasses.replace(jc.preset(name), counts=None) for name in ("paper", "refit")
    )
    assert ranges == jc.vary(paper, alpha=(0.3, 0.4), E=(1.6, 1.8))
    assert jc.load_estimate(REFERENCE / "preset_version_1.json") == refit


def test_a_version_2_file_opens_whole():
    path = REFERENCE / "law_version_2.json"
    stored, estimate = json.loads(path.read_text()), jc.load_estimate(path)
    assert vars(estimate.law) == stored["law"]
    assert {k: v.tolist() for k, v in vars(estimate.samples).items()} == stored["samples"]
    assert json.loads(json.dumps(estimate.report, default=vars)) == stored["report"]
