"""IsoFLOP slices, recipes compared, and the next runs."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxchin as jc
from jaxchin.io.runs import read_candidates
from tests import oracles
from tests.conftest import ROOT

FILE = "examples/simulated_slices.csv"
TABLE = pd.read_csv(ROOT / FILE)
WEB = tuple(TABLE[TABLE.corpus == "web"].iloc[:, 1:].to_numpy().T)
BUDGETS = np.array([1e19, 1e20, 1e21])


def slices(law, low=0.3, high=12, count=9):
    best = np.array([oracles.optimum(law, budget)[0] for budget in BUDGETS])
    params = np.outer(best, np.geomspace(low, high, count))
    tokens = BUDGETS[:, None] / (6 * params)
    return best, (params.ravel(), tokens.ravel(), oracles.loss(law, params, tokens).ravel())


def scaled(law, multiplier):
    """The law that needs `multiplier` times less compute for every loss."""
    gain = multiplier**0.5
    return jc.Law(law.E, law.A / gain**law.alpha, law.B / gain**law.beta, law.alpha, law.beta)


@pytest.mark.parametrize("law", [jc.REFIT, jc.PAPER, jc.Law(1.5, 90, 120, 0.25, 0.22, 0.45)])
@pytest.mark.parametrize("count", [7, 9, 20])
def test_lopsided_slices_give_their_true_bottoms(law, count):
    best, runs = slices(law, count=count)
    found = jc.isoflop(*runs)
    assert_allclose(found.flops, BUDGETS, 1e-9)
    assert_allclose(found.params, best, 0.01)
    assert_allclose(found.exponent, law.beta / (law.alpha + law.beta), atol=0.003)
    assert_allclose(found.at(1e22)["params"], oracles.optimum(law, 1e22)[0], 0.01)


def test_the_intervals_of_noisy_bottoms_hold():
    best, (params, tokens, loss) = slices(jc.REFIT, 0.2, 5)
    held = []
    for noise in np.random.default_rng(0).lognormal(0, 0.002, (60, len(loss))):
        low, high = jc.isoflop(params, tokens, loss * noise, samples=200).params_interval
        held.append((low <= best) & (best <= high))
    assert 0.8 <= np.mean(held) <= 0.97


def test_a_compute_column_may_count_attention():
    best, (params, tokens, loss) = slices(jc.REFIT)
    found = jc.isoflop(params, tokens, loss, 1.3 * 6 * params * tokens)
    assert_allclose(found.flops, 1.3 * BUDGETS, 1e-9)
    assert_allclose(found.tokens, BUDGETS / (6 * best), 0.01)


def test_a_slice_that_does_not_bracket_its_bottom_is_left_out():
    best, runs = slices(jc.REFIT)
    one_sided = slices(jc.REFIT, 2, 30)[1]
    found = jc.isoflop(*(np.r_[a[:18], b[18:]] for a, b in zip(runs, one_sided, strict=True)))
    assert_allclose(found.params, best[:2], 0.01)
    assert_allclose(found.left_out, [1e21], 1e-9)


def test_a_table_with_no_slices_says_so(jaxchin):
    assert "no IsoFLOP slices" in jaxchin("isoflop examples/simulated_runs.csv").words


def test_the_command_gives_the_librarys_bottoms(jaxchin):
    table = jaxchin(f"isoflop {FILE} --where corpus=web --format csv --plot slices.png").table
    assert_allclose(table.params, jc.isoflop(*WEB).params, 1e-9)


@pytest.mark.slow
def test_compute_alone_gives_the_loss_and_no_optimum(jaxchin):
    flops = np.geomspace(1e18, 3e20, 6)
    table = pd.DataFrame({"flops": flops, "loss": (1.6 + 400 / flops**0.14).round(4)})
    table.to_csv("runs.csv", index=False)
    outcome = jaxchin("fit runs.csv --format json --out law.json")
    law = json.loads(outcome.out)["law"]
    assert_allclose([law["E"], law["A"], law["alpha"]], [1.6, 400, 0.14], 0.02)
    assert "no optimum" in jaxchin("optimal 1e22 --law law.json").words


def test_speedup_of_a_known_multiplier(dtype):
    found = jc.speedup(scaled(jc.REFIT, 1.7), jc.REFIT, BUDGETS.astype(dtype))
    assert_allclose(found.multiplier, 1.7, 1e-4)
    assert_array_equal(found.probability, 1)
    assert_array_equal(jc.speedup(jc.REFIT, scaled(jc.REFIT, 1.7), BUDGETS).probability, 0)


def test_a_baseline_may_never_match():
    found = jc.speedup(jc.Law(1.0, 482.01, 2085.43, 0.3478, 0.3658), jc.REFIT, [1e17, 1e24])
    assert_array_equal(np.isinf(found.multiplier[1]), [False, True])
    assert_array_equal(found.reachable_fraction, [1, 0])


def test_recipes_on_one_ladder_are_paired_even_once_saved(tmp_path):
    fits = jc.fit_by(TABLE.corpus, TABLE.params, TABLE.tokens, TABLE.loss)
    assert list(fits) == ["web", "filtered"]
    assert_allclose(fits["web"].law.alpha, jc.fit(*WEB).law.alpha, 1e-6)
    paired = np.asarray(jc.speedup(fits["filtered"], fits["web"], 1e21).multiplier)
    unpaired = jc.speedup(fits["filtered"], jc.fit(*WEB), 1e21).multiplier
    assert paired[0] < 1.5 < paired[2]
    assert np.ptp(np.log(paired)) < np.ptp(np.log(unpaired)) / 2

    for name, estimate in fits.items():
        jc.save_estimate(estimate, tmp_path / f"{name}.json")
    web, filtered = (jc.load_estimate(tmp_path / f"{name}.json") for name in fits)
    assert_allclose(jc.speedup(filtered, web, 1e21).multiplier, paired, 1e-6)


@pytest.mark.slow
def test_many_recipes_compile_no_more_than_one_fit(compilations):
    jc.fit_by(np.zeros(28), *WEB)
    compilations.clear()
    rows = np.concatenate([np.arange(28 - label % 5) for label in range(50)])
    labels = np.cumsum(rows == 0)
    assert len(jc.fit_by(labels, *(column[rows] for column in WEB))) == 50
    assert compilations == []


def test_fit_by_names_the_recipe_that_fails():
    with pytest.raises(ValueError, match="for 'few'"):
        jc.fit_by(["few"] + ["many"] * 27, *WEB)


def test_the_command_compares_recipes(jaxchin):
    table = jaxchin(f"fit {FILE} --by corpus --baseline web --budgets 1e20 --format csv").table
    assert_allclose(table.multiplier[table["quantile"] == 0.5], 1.5, 0.1)


def test_next_runs_keep_within_the_spend_and_the_caps():
    found = jc.next_runs(*WEB, spend=1e21, budget=1e24, max_params=2e9, max_tokens=2e11)
    assert 0 < found.total_flops <= 1e21
    assert found.params.max() <= 2e9
    assert found.tokens.max() <= 2e11


def test_next_runs_deliver_the_band_that_they_promise():
    found = jc.next_runs(*WEB, spend=1e22, budget=1e24)
    loss = oracles.loss(jc.REFIT, found.params, found.tokens)
    loss *= np.random.default_rng(0).lognormal(0, 0.003, len(loss))
    runs = (np.r_[a, b] for a, b in zip(WEB, (found.params, found.tokens, loss), strict=True))
    band = jc.sensitivity(jc.fit(*runs), 1e24).params
    now, promised, got = (
        np.ptp(np.log(ends)) for ends in (found.size_band, found.expected_size_band, band)
    )
    assert promised < now
    assert 1 / 1.5 < got / promised < 1.5


def test_next_runs_come_from_the_candidates():
    params, tokens = [1e8, 1e8, 1e9, 1e10], [1e9, 5e10, 2e9, 1e12]
    found = jc.next_runs(*WEB, spend=1e20, budget=1e24, candidates=(params, tokens))
    chosen = set(zip(found.params, found.tokens, strict=True))
    assert chosen
    assert chosen <= set(zip(params[:3], tokens[:3], strict=True))
    with pytest.raises(ValueError, match="no candidate"):
        jc.next_runs(*WEB, spend=1e12, budget=1e24, candidates=(params, tokens))


def test_a_file_of_candidates_is_read_as_runs_are(tmp_path):
    (path := tmp_path / "menu.csv").write_text("name;params (M);tokens\na;150;3B\nb;1000;20B\n")
    assert_allclose(read_candidates(path), [[1.5e8, 1e9], [3e9, 2e10]])
    path.write_text("params,tokens\n1e8,3e9\n1e9,\n")
    with pytest.raises(ValueError, match=r"row 3, column 'tokens'.*fill it in, or remove the row"):
        read_candidates(path)


@pytest.mark.slow
def test_a_first_ladder_places_the_optimum(jaxchin):
    ladder = jaxchin("next --spend 1e21 --budgets 1e23 --format csv --plot next.png").table
    assert ladder.training_flops.sum() <= 1e21
    loss = oracles.loss(jc.REFIT, ladder.params.to_numpy(), ladder.tokens.to_numpy())
    size = jc.optimal_split(1e23, jc.fit(ladder.params, ladder.tokens, loss)).params
    assert_allclose(size, oracles.optimum(jc.REFIT, 1e23)[0], 0.1)
