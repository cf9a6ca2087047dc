"""Any cost, a budget for training alone, and budgets and loads that vary with the samples."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxchin as jc
from tests import oracles
from tests.oracles import METHODS, by_precision, close

pytestmark = pytest.mark.one_precision

LAWS = oracles.scattered_laws(200, scatter=0.004)
SIZES = np.geomspace(2e9, 3e11, 8001)[:, None]
STEP = 7e-4  # Between neighbouring sizes.


def attention(params):
    return 6 * params + 12 * 8192 * (params**2 / 18432) ** (1 / 3)


def cached(params):
    """Serving that is no fixed share of training."""
    return 2 * params + 9e3 * params ** (2 / 3)


ATTENTION = jc.Cost(attention)


def brute_force(budget, served, serving, paid=True):
    """N by a fine grid: the lowest loss or, if serving is not paid for, the efficient split."""
    sizes = np.geomspace(1e8, 1e12, 400_001)
    tokens = np.maximum((budget - paid * serving(sizes) * served) / attention(sizes), 1)
    if paid:
        return sizes[oracles.loss(jc.REFIT, sizes, tokens).argmin()]
    # The efficient split is the one whose lifetime cost no other size undercuts at its loss.
    e, a, b, alpha, beta = oracles.REFIT
    loss, costs = oracles.loss(jc.REFIT, sizes, tokens), []
    for other in (sizes * 0.9999, sizes * 1.0001):
        with np.errstate(invalid="ignore"):
            needed = (b / (loss - e - a / other**alpha)) ** (1 / beta)
        costs.append(attention(other) * needed + serving(other) * served)
    return sizes[np.nanargmin(np.abs(costs[0] / costs[1] - 1))]


@pytest.mark.parametrize(
    "method", [None, *(pytest.param(m, marks=pytest.mark.slow) for m in METHODS[1:])]
)
def test_worked_optima_with_attention(method, dtype):
    split = jc.optimal_split(1e22, inference_tokens=[0, 1e13], cost=ATTENTION, method=method)
    close(
        split.params, [8.845552e9, 2.083545e8], by_precision(dtype, 5e-4 if method else 2e-5, 1e-6)
    )
    close(
        split.tokens,
        [1.449477e11, 5.758942e11],
        by_precision(dtype, 5e-4 if method else 2e-5, 1e-6),
    )
    close(split.loss, [2.156890, 2.537532], 2e-6)
    close(split.total_flops, 1e22, 2e-5)
    assert split.ok.all()


@pytest.mark.parametrize(
    "method", [None, *(pytest.param(m, marks=pytest.mark.slow) for m in METHODS[1:])]
)
def test_worked_optima_for_training_alone(method, dtype):
    split = jc.optimal_split(
        5.76e23, inference_tokens=[2e12, 1e14, 0], budget_covers="training", method=method
    )
    tolerance = by_precision(dtype, 3e-4 if method else 1e-5, 1e-6)
    close(split.params, [4.820551e10, 9.432701e9, 7.22487e10], tolerance)
    close(split.loss, [1.976078, 2.017227, 1.974441], 1e-5)
    close(split.training_flops, 5.76e23, 1e-6)
    close(split.serving_share[0], 2e12 / (2e12 + 3 * 1.991474e12), tolerance)
    assert split.ok.all()


@pytest.mark.parametrize("covers", ["lifetime", "training"])
def test_serving_with_a_cost_of_its_own(covers):
    options = {
        "inference_tokens": 3e12,
        "cost": jc.Cost(attention, cached),
        "budget_covers": covers,
    }
    split = jc.optimal_split(2e23, **options)
    close(split.params, brute_force(2e23, 3e12, cached, covers == "lifetime"), 1e-4)
    close(jc.split_for_loss(split.loss, **options).params, float(split.params), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("covers", ["lifetime", "training"])
def test_the_solvers_agree_within_caps_and_under_a_users_law(covers):
    options = {
        "inference_tokens": 3e12,
        "cost": jc.Cost(attention, cached),
        "budget_covers": covers,
    }
    options |= {
        "max_params": [np.inf, 5e9, np.inf, 5e9],
        "max_tokens": [np.inf, np.inf, 3e11, 3e11],
    }
    check = jc.cross_check(2e23, **options)
    assert check.agree.all()
    assert check.exact.status.tolist() == check.sweep.status.tolist() == [0, 1, 2, 3]
    own = jc.optimal_split(2e23, lambda n, d: jc.loss(n, d), **options)
    close(own.params, np.asarray(check.exact.params), 1e-4)
    assert own.status.tolist() == [0, 1, 2, 3]


def test_a_costs_numbers_are_traced_and_differentiated(float64):
    def log_size(context):
        return jnp.log(jc.optimal_split(1e22, cost=jc.attention_cost(context)).params)

    sizes = jax.jit(jax.vmap(log_size))(jnp.array([8191.0, 8192, 8193]))
    close(np.exp(sizes[1]), 8.845552e9, 1e-6)
    close(jax.grad(log_size)(8192.0), float(sizes[2] - sizes[0]) / 2, 1e-5)


def test_a_cost_that_reads_a_variable_follows_it():
    state = {}
    cost = jc.Cost(lambda n: state["each"] * n)
    for state["each"] in (6, 8):
        close(jc.total_flops(1e9, 1e10, 3e10, cost=cost), state["each"] * 2e19, 1e-5)


def test_plans_and_bills_under_a_cost():
    close(jc.split_at_size(1e10, 1e22, cost=ATTENTION).tokens, 1e22 / attention(1e10), 1e-5)
    close(jc.ratio_split(1e22, cost=ATTENTION).total_flops, 1e22, 2e-5)
    bill = jc.Pricing(jc.Hardware(1e15, 0.5), output_tokens=3e11).bill(1e10, 1e11, cost=ATTENTION)
    close([bill.training, bill.decode], attention(1e10) * 1e11 / (0.5e15 * 3600), 2e-5)
    on_grid = jc.optimal_split(1e22, cost=ATTENTION, sizes=SIZES[:, 0])
    close(on_grid.params, 8.845552e9, STEP)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cost": attention}, "must be a Cost"),
        ({"budget_covers": "serving"}, "budget_covers must be"),
        (
            {"budget_covers": "training", "inference_tokens": 1e12, "sizes": [1e9]},
            "ignores the load",
        ),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jc.optimal_split(1e21, **arguments)


def test_a_cost_that_is_not_positive_is_invalid():
    cost = jc.Cost(Partial(jnp.multiply, np.array([6.0, -6.0, np.nan])))
    assert jc.optimal_split(1e21, cost=cost).status.tolist() == [0, *[jc.Status.INVALID] * 2]


def test_bands_under_a_cost_are_the_quantiles_of_its_solves():
    options = {"inference_tokens": 1e12, "cost": ATTENTION}
    bands, solves = jc.sensitivity(LAWS, 1e23, **options), jc.optimal_split(1e23, LAWS, **options)
    for name in ("params", "tokens", "tokens_per_param", "loss"):
        close(getattr(bands, name), np.quantile(getattr(solves, name), [0.05, 0.5, 0.95]), 3e-5)


@pytest.mark.slow
def test_the_size_to_train_on_a_budget_for_training(dtype):
    choice = jc.robust_size(
        LAWS, 5.76e23, inference_tokens=5e12, budget_covers="training", waste=0.1
    )
    sizes = SIZES[::8]
    tokens = 5.76e23 / (6 * sizes)
    lifetime, losses = sizes * (6 * tokens + 1e13), oracles.loss(LAWS, sizes, tokens)
    safe = sizes[(losses <= oracles.optimum(LAWS, 0.9 * lifetime, 5e12)[2]).sum(axis=1) >= 180, 0]
    close([choice.smallest, choice.largest], safe[[0, -1]], 8 * STEP)
    regrets = losses - oracles.optimum(LAWS, lifetime, 5e12)[2]
    close(choice.params, sizes[regrets.mean(axis=1).argmin(), 0], 0.01)
    close(choice.regret.mean_loss_given_up, regrets.mean(axis=1).min(), 0.02)


RANDOM = np.random.default_rng(0)
LOADS, BUDGETS = 10 ** RANDOM.uniform(12, 13, 200), 5e23 * RANDOM.uniform(0.8, 1.2, 200)
VARYING = {"budgets": jc.PerSample(BUDGETS), "inference_tokens": jc.PerSample(LOADS)}


def test_bands_over_loads_and_budgets_that_vary(dtype):
    bands = jc.sensitivity(LAWS, **VARYING)
    params, tokens, loss = oracles.optimum(LAWS, BUDGETS, LOADS)
    found = bands.params, bands.tokens, bands.tokens_per_param, bands.loss
    expected = np.quantile([params, tokens, tokens / params, loss], [0.05, 0.5, 0.95], axis=1).T
    close(found, expected, by_precision(dtype, 3e-5, 1e-10))
    close(bands.to_pandas().inference_tokens, np.median(LOADS), 1e-6)
    alone = jc.sensitivity(jc.REFIT, [1e22, 1e24], inference_tokens=jc.PerSample(LOADS))
    close(
        alone.params[1],
        np.median(oracles.optimum(jc.REFIT, np.array([[1e22], [1e24]]), LOADS)[0], 1),
        3e-5,
    )


def test_the_size_to_train_allows_for_loads_that_vary():
    choice = jc.robust_size(LAWS, **VARYING, waste=0.4)
    tokens = BUDGETS / (6 * SIZES) - LOADS / 3
    losses = np.where(tokens > 0, oracles.loss(LAWS, SIZES, np.maximum(tokens, 1)), np.inf)
    close(choice.params, SIZES[losses.mean(axis=1).argmin(), 0], STEP)
    safe = SIZES[(losses <= oracles.optimum(LAWS, 0.6 * BUDGETS, LOADS)[2]).sum(axis=1) >= 180, 0]
    close([choice.smallest, choice.largest], safe[[0, -1]], 1.1 * STEP)


def test_a_size_that_some_loads_cannot_afford_wastes_everything_in_those():
    found = jc.regret(LAWS, 5e10, **VARYING, quantiles=[1])
    assert (found.compute_wasted, found.loss_given_up, found.valid_fraction) == (1, np.inf, 1)


def test_drivers_ranks_the_load_beside_the_coefficients():
    found = jc.drivers(LAWS, 5e23, inference_tokens=jc.PerSample(LOADS, {"users": LOADS / 1e6}))
    assert found.names[int(found.first_order.argmax())] == "users"
    assert found.first_order.max() > 0.9
    with pytest.raises(
        ValueError, match=r"one value for each sample, so shape \(200,\), got \(3,\)"
    ):
        jc.drivers(LAWS, 5e23, inference_tokens=jc.PerSample([1, 2, 3]))


def test_the_median_load_in_a_results_grid_has_its_derivative():
    def median(scale):
        served = jc.PerSample(scale * jax.numpy.linspace(1e12, 3e12, 5))
        bands = jc.sensitivity(jc.REFIT, 1e23, inference_tokens=served)
        return bands.grid["inference_tokens"]

    np.testing.assert_allclose(jax.grad(median)(1.0), 2e12, 1e-6)
