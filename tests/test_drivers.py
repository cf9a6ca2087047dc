import jax
import numpy as np
import pytest
from scipy import stats

import jaxchin as jc
from tests import oracles
from tests.oracles import REFIT, by_precision, close

pytestmark = pytest.mark.one_precision

E, A, B, ALPHA, BETA = REFIT


def test_a_varied_exponent_pivots_unless_its_constant_is_pinned(dtype):
    def ends(estimate):
        return jc.sensitivity(estimate, 5.76e23, quantiles=(0.05, 0.95)).params / 1e9

    close(ends(jc.vary(alpha=(0.3, 0.4))), [65, 79], 0, 1)
    close(ends(jc.vary(alpha=(0.3, 0.4), pin="A")), [18, 293], 0, 1)
    assert jc.vary(alpha=(0.3, 0.4), A=(400, 500)).spread.pivots == ()


def test_ranges_are_seeded_and_evenly_filled():
    estimate = jc.vary(jc.PAPER, E=(1, 2), beta=(0.2, 0.3))
    first, again, other = (np.asarray(estimate.sample(seed, 256).E) for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).all()
    assert (np.histogram(first, 64, (1, 2))[0] == 4).all()
    close(jax.jit(lambda key: estimate.sample(key, 256).E)(jax.random.key(0)), first, 1e-6)


@pytest.mark.parametrize(
    "ranges",
    [{}, {"gamma": (1, 2)}, {"alpha": (0.4, 0.3)}, {"A": (-1, 2)}, {"A": (1, 2), "pin": ["A"]}],
)
def test_bad_ranges(ranges):
    with pytest.raises(ValueError, match=r"coefficient|must rise|both varied"):
        jc.vary(**ranges)


def test_elasticities_match_the_closed_form(dtype):
    result = jc.elasticities(5.76e23)
    params, tokens, loss = oracles.optimum(jc.REFIT, 5.76e23)
    total, size_term, data_term = ALPHA + BETA, A / params**ALPHA, B / tokens**BETA
    of_params = {
        "E": 0,
        "A": 1 / total,
        "B": -1 / total,
        "alpha": (1 - ALPHA * np.log(params)) / total,
        "beta": (BETA * np.log(tokens) - 1) / total,
        "budget": BETA / total,
        "inference_tokens": 0,
    }
    of_loss = [E, size_term, data_term, -ALPHA * np.log(params) * size_term]
    of_loss += [-BETA * np.log(tokens) * data_term, -BETA * data_term, 0]
    tolerance = by_precision(dtype, 3e-5, 1e-10)
    for (name, expected), loss_change in zip(of_params.items(), of_loss, strict=True):
        close(result.params[name], expected, tolerance)
        close(result.tokens[name], (name == "budget") - expected, tolerance)
        close(result.loss[name], loss_change / loss, tolerance)
    assert result.to_pandas().input.tolist() == list(of_params)


def test_elasticities_with_serving_match_finite_differences(float64):
    more, less = (oracles.optimum(jc.REFIT, 1e23, 1e13 * np.exp(h))[0] for h in (1e-5, -1e-5))
    result = jc.elasticities([1e23, -1], inference_tokens=1e13, max_params=np.inf)
    close(result.params["inference_tokens"], [np.log(more / less) / 2e-5, np.nan], 1e-7)


def test_sobol_indices_match_scipy(dtype):
    ranges = {"E": (1.7, 1.9), "A": (200, 900), "B": (1000, 4000), "alpha": (0.3, 0.4)}
    result = jc.drivers(jc.vary(**ranges), [1e21, 1e25], inference_tokens=1e12, draws=2**13)
    expected = stats.sobol_indices(
        func=lambda x: np.log(
            oracles.optimum(jc.Law(*x, BETA), np.array([[1e21], [1e25]]), 1e12)[0]
        ),
        n=2**12,
        dists=[stats.uniform(low, high - low) for low, high in ranges.values()],
        rng=0,
    )
    assert (result.method, result.names) == ("sobol", tuple(ranges))
    close(result.first_order, expected.first_order.T, 0, 5e-3)
    close(result.total, expected.total_order.T, 0, 5e-3)
    assert (
        np.abs(result.total - expected.total_order.T.astype(dtype)) <= result.total_error + 1e-6
    ).all()
    assert 0 < result.first_order_error.max() < 0.05


def test_an_output_that_does_not_vary_has_no_drivers():
    assert jc.drivers(jc.vary(E=(1, 2)), 1e21).total.tolist() == [0]
    close(jc.drivers(jc.vary(E=(1, 2)), 1e21, of="loss").total, [1], 0.01)


@pytest.mark.parametrize("correlation", [0.0, 0.8, -0.999])
def test_correlated_samples_get_the_share_that_knowing_each_would_remove(correlation, dtype):
    # ln N is linear in ln A - ln B, so each share is a squared correlation.
    covariance = 0.01 * np.array([[4, 2 * correlation], [2 * correlation, 1]])
    logs = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 20_000).T
    logs[0, 0] = np.nan
    noise = np.random.default_rng(1).uniform(1, 2, 20_000)
    result = jc.drivers(jc.Law(noise, A * np.exp(logs[0]), B * np.exp(logs[1]), ALPHA, BETA), 1e23)
    weights = np.array([1, -1])
    shares = (covariance @ weights) ** 2 / np.diag(covariance) / (weights @ covariance @ weights)
    assert (result.method, result.total) == ("conditional", None)
    close(result.first_order, [0, *shares, 0, 0], 0, 0.015)
    assert (
        np.abs(np.asarray(result.first_order[1:3]) - shares) <= 2 * result.first_order_error[1:3]
    ).all()


def test_a_curved_dependence_is_found():
    alpha = np.random.default_rng(0).uniform(0.3, 0.4, 4000)
    result = jc.drivers(
        jc.Law(1 + 400 * (alpha - 0.35) ** 2, 1e-3, 1e-3, alpha, BETA), 1e23, of="loss"
    )
    assert result.first_order[3] > 0.99


def test_blame_multiplies_to_the_ratio_of_the_sizes(dtype):
    factors = jc.blame([5.76e23], jc.REFIT, jc.PAPER)
    close(np.prod(list(factors.values())), 3.218986e10 / 7.22487e10, 2e-5)
    assert jc.blame([5.76e23], jc.REFIT, jc.Law(E, A, B, ALPHA, 0.3))["B"] == 1
    only_b = jc.blame([5.76e23], jc.REFIT, jc.Law(2.0, A, 2 * B, ALPHA, BETA))
    close(np.ravel(list(only_b.values())), [1, 1, 2 ** (-1 / (ALPHA + BETA)), 1, 1], 2e-5)


def test_sobol_intervals_are_as_wide_as_the_spread_between_seeds():
    ranges = jc.vary(alpha=(0.3, 0.4), beta=(0.3, 0.4))
    found = [jc.drivers(ranges, 5.76e23, seed=seed) for seed in range(40)]
    for kind in ("first_order", "total"):
        spread = 1.96 * np.std([getattr(result, kind) for result in found], axis=0)
        close(np.mean([getattr(r, f"{kind}_error") for r in found], axis=0), 1.2 * spread, 0.35)
