"""The papers' method: log-Huber and a bootstrap."""

import functools
import math

import jax
import numpy as np
import pytest
from scipy import optimize, special

import jaxchin as jc
from benchmarks.runs import simulated
from jaxchin.fitting.hoffmann import Hoffmann
from tests import oracles
from tests.oracles import close

hoffmann = functools.partial(jc.fit, method="hoffmann")
RUNS = PARAMS, TOKENS, LOSS = simulated(60)
GADRE = {"params_column": "params", "loss_column": "loss_c4_val"}
BEST_FITS = [
    ("chinchilla_runs.csv", {"drop_worst": 5}, 240, 0.001018274018),
    ("chinchilla_runs.csv", {}, 245, 0.001826010523),
    ("sardana_runs.csv", {}, 47, 0.0006199843361),
    ("gemstones_runs.jsonl", {}, 220, 0.001981612809),
    ("marin_dclm_runs.csv", {}, 85, 0.0005358371773),
    ("steplaw_runs.csv", {"loss_column": "loss"}, 1911, 0.2113824865),
    ("steplaw_runs.csv", {"loss_column": "loss", "best_per_cell": True}, 17, 0.000165824574),
    ("gadre_runs.csv", GADRE | {"where": "dataset=c4_original"}, 34, 0.0005299541305),
    ("gadre_runs.csv", GADRE | {"where": "dataset=rpj"}, 35, 0.0004265108272),
    ("gadre_runs.csv", GADRE | {"where": "dataset=rw_original"}, 35, 0.0004757255016),
    ("olmo_runs.csv", {"loss_column": "loss_c4_en"}, 25, 9.73147581e-05),
]


def objective(law, params, tokens, loss, delta=1e-3, weights=1.0):
    return np.sum(weights * special.huber(delta, np.log(oracles.loss(law, params, tokens) / loss)))


@pytest.mark.filterwarnings("ignore::jaxchin.FitWarning")
@pytest.mark.parametrize(("name", "options", "rows", "best"), BEST_FITS)
@pytest.mark.slow
def test_public_tables_reach_their_best_fit(public_data, name, options, rows, best):
    table = jc.read_runs(public_data / name, **options)
    runs = table.params, table.tokens, table.loss
    estimate = hoffmann(*runs, samples=0)
    close([estimate.objective, objective(estimate.law, *runs)], best, 1e-6)
    assert estimate.report.rows == rows
    assert bool(estimate.problems) == name.startswith("steplaw")
    assert any("sweep" in note for note in estimate.report.notes) == (rows == 1911)


def test_the_bootstrap_matches_the_authors_intervals(public_data):
    table = jc.read_runs(public_data / "chinchilla_runs.csv", drop_worst=5)
    samples = hoffmann(table.params, table.tokens, table.loss, samples=4000).samples
    found = np.quantile(oracles.coefficients(samples), [0.025, 0.975], axis=1).T
    close(found[[0, 3, 4]], [[1.769, 1.871], [0.317, 0.373], [0.331, 0.415]], 0, 0.004)
    close(found[1:3], [[285, 744], [1042, 5810]], 0.07)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"delta": 0.02},
        {"delta": math.inf},
        {"weights": np.random.default_rng(0).integers(0, 4, 60) * 1e6},
        {"fixed": {"E": 1.7}},
        {"fixed": {"A": 400.0, "beta": 0.35}},
        {"tie_exponents": True},
        {"tie_exponents": True, "fixed": {"B": 1500.0}},
        {"tie_exponents": True, "fixed": {"beta": 0.3}},
    ],
)
@pytest.mark.slow
def test_no_search_by_scipy_does_better(options, dtype):
    estimate = hoffmann(*RUNS, samples=0, **options)
    fixed, tied = options.get("fixed", {}), options.get("tie_exponents")
    delta, weights = min(options.get("delta", 1e-3), 1e9), options.get("weights", 1.0)

    def value(logs):
        law = dict(zip(vars(jc.REFIT), np.exp(logs), strict=True)) | fixed
        if tied:
            law["alpha"] = law["beta"]
        return objective(jc.Law(**law), *RUNS, delta, weights)

    ours = np.log(oracles.coefficients(estimate.law))
    close(value(ours), estimate.objective, 1e-9)
    assert fixed.items() <= vars(estimate.law).items()
    for start in (ours, np.log(oracles.REFIT)):
        found = optimize.minimize(
            value, start, method="Nelder-Mead", options={"fatol": 0, "maxfev": 1500}
        )
        assert estimate.objective <= found.fun * (1 + 1e-9)
    assert jax.config.jax_enable_x64 == (dtype is np.float64)


@pytest.mark.parametrize("seed", range(8))
def test_an_exact_law_is_recovered(seed):
    rng = np.random.default_rng(seed)
    alpha, beta = rng.uniform(0.1, 1, 2)
    law = jc.Law(rng.uniform(0.1, 3), 1e9**alpha * rng.uniform(0.1, 1), 1e10**beta, alpha, beta)
    estimate = hoffmann(PARAMS, TOKENS, oracles.loss(law, PARAMS, TOKENS), samples=20)
    close(oracles.coefficients(estimate.law), oracles.coefficients(law), 1e-7)
    assert (estimate.problems, estimate.report.failed_resamples) == ((), 0)


def test_counts_in_millions_give_the_same_exponents_and_a_warning():
    with pytest.warns(jc.FitWarning, match="looks like millions"):
        scaled = hoffmann(PARAMS / 1e6, TOKENS / 1e6, LOSS, samples=0).law
    raw = hoffmann(*RUNS, samples=0).law
    close([scaled.E, scaled.alpha, scaled.beta], [raw.E, raw.alpha, raw.beta], 1e-5)


def test_resamples_are_seeded():
    first, again, other = (hoffmann(*RUNS, samples=30, seed=seed).samples.A for seed in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()


def test_copies_of_a_run_add_no_confidence_when_they_are_grouped():
    copies = [np.repeat(column, 4) for column in RUNS]
    grouped = hoffmann(*copies, samples=400, groups=np.repeat([f"r{i}" for i in range(60)], 4))
    spreads = [hoffmann(*runs, samples=400).samples.alpha.std() for runs in (RUNS, copies)]
    close(grouped.samples.alpha.std(), spreads[0], 0.2)
    assert spreads[1] < 0.8 * spreads[0]


def test_resamples_that_do_not_converge_are_counted_and_left_out(monkeypatch):
    def every_third_fails(self, starts, *rest):
        fits = descend(self, starts, *rest)
        return fits._replace(converged=fits.converged & (np.arange(len(starts)) % 3 > 0))

    descend, whole = Hoffmann._descend, hoffmann(*RUNS, samples=30)
    monkeypatch.setattr(Hoffmann, "_descend", every_third_fails)
    estimate = hoffmann(*RUNS, samples=30)
    assert (whole.report.failed_resamples, estimate.report.failed_resamples) == (0, 10)
    close(estimate.samples.alpha, np.delete(whole.samples.alpha, np.s_[::3]), 1e-4)


@pytest.mark.parametrize(
    ("params", "tokens", "law", "reason"),
    [
        (PARAMS[:5], TOKENS[:5], jc.REFIT, "fit 5 coefficients exactly"),
        (np.tile([1e8, 1e9], 30), TOKENS, jc.REFIT, "only 2 model sizes"),
        (PARAMS, np.full(60, 1e11), jc.REFIT, "only 1 token count"),
        (PARAMS, 20 * PARAMS, jc.REFIT, "tokens follow from their size"),
        (PARAMS, 1e20 / PARAMS, jc.REFIT, "tokens follow from their size"),
        (PARAMS, TOKENS, jc.Law(-0.5, 20.0, 20.0, 0.1, 0.12), "drives E to 0"),
        (PARAMS, TOKENS, jc.Law(2.0, -40.0, 2000.0, 0.3, 0.36), "does not fall with size"),
    ],
)
def test_runs_that_cannot_support_an_optimum_give_none(params, tokens, law, reason):
    with pytest.warns(jc.FitWarning) as warned:
        estimate = hoffmann(params, tokens, oracles.loss(law, params, tokens), samples=10)
    assert reason in str(warned[0].message)
    for ask in (
        jc.optimal_split,
        jc.split_for_loss,
        lambda budget, law: jc.sensitivity(law, budget),
    ):
        with pytest.raises(ValueError, match="support no optimum"):
            ask(1e21, estimate)
    close(jc.loss(params, tokens, estimate), oracles.loss(law, params, tokens), 0.06)


def test_fixing_an_exponent_makes_two_sizes_enough():
    params = np.tile([1e8, 1e9], 30)
    estimate = hoffmann(
        params, TOKENS, oracles.loss(jc.REFIT, params, TOKENS), samples=0, fixed={"alpha": 0.3478}
    )
    close(jc.optimal_split(5.76e23, estimate).params, 7.22487e10, 1e-4)


def test_a_handful_of_runs_claims_no_certainty():
    estimate = hoffmann(PARAMS[:7], TOKENS[:7], oracles.loss(jc.REFIT, PARAMS, TOKENS)[:7])
    # Of the 7^7 ways to draw seven runs from seven, this share holds fewer than five of them.
    close(estimate.report.failed_resamples / 1000, 1 - (352_800 + 105_840 + 5040) / 7**7, 0.1)
    forecast = estimate.forecast(PARAMS[0], TOKENS[0])
    assert forecast.high / forecast.low > 1.03
    assert np.isnan(jax.jit(lambda level: estimate.forecast(1e9, 1e10, level))(-0.5)).all()


def test_an_outlier_is_pointed_out_and_kept():
    report = hoffmann(
        PARAMS, TOKENS, LOSS * np.where(np.arange(60) == 17, 1.3, 1), samples=0
    ).report
    assert (report.outliers, report.rows) == ((17,), 60)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": LOSS[:-1]}, "equally long"),
        ({"loss": np.where(np.arange(60) == 3, np.nan, LOSS)}, r"loss\[3\] must be positive"),
        ({"weights": np.arange(60) < 4}, "real numbers"),
        ({"weights": 1.0 * (np.arange(60) < 4)}, "4 distinct runs cannot determine 5"),
        ({"fixed": {"gamma": 1}}, "cannot fix 'gamma'"),
        ({"fixed": {"alpha": 0.3, "beta": 0.4}, "tie_exponents": True}, "tied and fixed"),
        ({"delta": 0}, "delta"),
        ({"samples": -1}, "samples"),
        ({"samples": 10**7}, "limit"),
        ({"groups": ["a"] * 60}, "at least 3 groups"),
    ],
)
def test_bad_requests(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hoffmann(**({"params": PARAMS, "tokens": TOKENS, "loss": LOSS} | changes))


def test_a_backtest_is_a_refit_on_the_smaller_runs():
    estimate = hoffmann(*RUNS, samples=1)
    test, flops = estimate.report.backtests[1], 6 * PARAMS * TOKENS
    small = flops <= test.cutoff * (1 + 1e-12)
    refit = hoffmann(PARAMS[small], TOKENS[small], LOSS[small], samples=0).law
    errors = np.log(oracles.loss(refit, PARAMS, TOKENS) / LOSS)[~small]
    close([test.mean_error, test.rms_error], [errors.mean(), np.sqrt(np.mean(errors**2))], 1e-4)
    sizes = [oracles.optimum(law, flops.max())[0] for law in (refit, estimate.law)]
    close(test.drift, sizes[0] / sizes[1], 1e-4)


def test_forecasts_widen_with_distance_level_and_scatter():
    def half_widths(noise, level=0.9):
        params = np.array([1e9, 3e10, 3e11, 3e12])
        forecast = hoffmann(*simulated(60, noise=noise), samples=300).forecast(
            params, 20 * params, level
        )
        truth = oracles.loss(jc.REFIT, params, 20 * params)
        assert ((forecast.low <= forecast.loss) & (forecast.loss <= forecast.high)).all()
        assert ((np.asarray(forecast.low) < truth) & (truth < np.asarray(forecast.high))).all()
        return np.asarray(forecast.high - forecast.low)

    assert (np.diff(half_widths(0.005)) > 0).all()
    assert (half_widths(0.001) < 0.6 * half_widths(0.01)).all()
    assert (half_widths(0.005) < half_widths(0.005, 0.99)).all()
    with pytest.raises(ValueError, match="no backtest"):
        jc.preset("refit").forecast(1e9, 1e10)


def test_backtests_and_tables_of_similar_length_reuse_one_compilation(compilations):
    hoffmann(*simulated(200), samples=50)
    compilations.clear()
    hoffmann(*simulated(240), samples=50, tie_exponents=True, delta=0.01)
    assert not compilations
