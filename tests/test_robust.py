import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

import jaxchin as jc
from jaxchin.uncertainty.acceptable import widest_covered
from tests import oracles
from tests.oracles import by_precision, close

pytestmark = pytest.mark.one_precision

LAWS = oracles.scattered_laws(200, scatter=0.008)
BUDGET, SERVED = 5.76e23, 1e12
SIZES = np.geomspace(1e10, 2e11, 6001)[:, None]
STEP = 5e-4  # Between neighbouring sizes.
CAPS = [{}, {"max_params": 5.5e10, "max_tokens": 1.8e12}]


def losses(sizes, max_params=np.inf, max_tokens=np.inf):
    tokens = np.minimum(BUDGET / (6 * sizes) - SERVED / 3, max_tokens)
    return np.where(sizes <= max_params, oracles.loss(LAWS, sizes, tokens), 1e9)


def test_regret_matches_a_search(dtype):
    result = jc.regret(LAWS, [2e10, 1e12], BUDGET, inference_tokens=SERVED)
    given_up = losses(2e10) - oracles.optimum(LAWS, BUDGET, SERVED)[2]
    wasted = 1 - oracles.least_budget(LAWS, losses(2e10), SERVED) / BUDGET
    tolerance = by_precision(dtype, 2e-4, 1e-9)
    close(result.loss_given_up[:, 0], np.quantile(given_up, [0.05, 0.5, 0.95]), tolerance)
    close(result.compute_wasted[:, 0], np.quantile(wasted, [0.05, 0.5, 0.95]), tolerance)
    close(result.mean_compute_wasted, [wasted.mean(), np.nan], tolerance)


def test_regret_is_never_negative(dtype):
    budgets = np.geomspace(1e17, 1e30, 300)
    same = jc.Law(*np.outer(oracles.REFIT, np.ones(3)))
    result = jc.regret(same, jc.optimal_split(budgets).params, budgets, quantiles=[0, 1])
    for values in (result.loss_given_up, result.compute_wasted):
        assert 0 <= values.min() <= values.max() < by_precision(dtype, 5e-5, 1e-12)


@pytest.mark.parametrize("caps", CAPS, ids=["free", "capped"])
@pytest.mark.slow
def test_the_robust_size_and_its_range_match_brute_force(caps, dtype):
    choice = jc.robust_size(LAWS, BUDGET, inference_tokens=SERVED, waste=0.1, **caps)
    close(choice.params, SIZES[losses(SIZES, **caps).mean(axis=1).argmin(), 0], STEP)
    close(choice.params * (6 * choice.tokens + 2 * SERVED), BUDGET, 1e-5)
    if not caps:
        wasted = 1 - oracles.least_budget(LAWS, losses(float(choice.params)), SERVED) / BUDGET
        close(choice.promised_waste, np.sort(wasted)[179], 1e-3)
    level = oracles.optimum(LAWS, 0.9 * BUDGET, SERVED, **caps)[2]
    safe = SIZES[(losses(SIZES, **caps) <= level).sum(axis=1) >= 180, 0]
    close([choice.smallest, choice.largest], safe[[0, -1]], 1.1 * STEP)


@pytest.mark.parametrize("waste", [1e-9, 1e-3, 0.9, 0.9999])
def test_the_ends_of_the_safe_sizes_waste_what_was_stated_however_extreme(waste, dtype):
    same = jc.Law(*np.outer(oracles.REFIT, np.ones(200)))
    choice = jc.robust_size(same, BUDGET, inference_tokens=SERVED, waste=waste)
    best, level = (oracles.optimum(same[0], BUDGET * share, SERVED) for share in (1, 1 - waste))

    def excess(params):
        return oracles.loss(same[0], params, BUDGET / (6 * params) - SERVED / 3) - level[2]

    ends = [brentq(excess, best[0], far) for far in (1e3, BUDGET / (2 * SERVED) * (1 - 1e-12))]
    close([choice.smallest, choice.largest], ends, by_precision(dtype, 1e-3, 1e-7))


def test_a_quantile_of_regret_matches_brute_force(dtype):
    choice = jc.robust_size(
        LAWS, BUDGET, inference_tokens=SERVED, regret_quantile=0.9, quantiles=[0.9]
    )
    regrets = np.quantile(losses(SIZES) - oracles.optimum(LAWS, BUDGET, SERVED)[2], 0.9, axis=1)
    close(choice.regret.loss_given_up, [regrets.min()], 0.01)


def test_it_says_when_no_size_is_safe_and_copes_with_wild_and_bad_samples():
    wild = oracles.scattered_laws(200, scatter=0.3)
    spoilt = jc.Law(np.where(np.arange(200) == 0, np.nan, wild.E), *oracles.coefficients(wild)[1:])
    choice = jc.robust_size(spoilt, [BUDGET, -1.0])
    sizes = np.geomspace(1e8, 1e14, 6001)[:, None]
    best = sizes[oracles.loss(wild[1:], sizes, BUDGET / (6 * sizes)).mean(axis=1).argmin(), 0]
    close(choice.params, [best, np.nan], 3e-3)
    assert choice.has_range.tolist() == [False, False]


def tokens_needed(laws, sizes, target):
    data_term = np.maximum(target - laws.E - laws.A / sizes**laws.alpha, 1e-30)
    return (laws.B / data_term) ** (1 / laws.beta)


def test_the_plan_for_a_target_loss_is_the_cheapest_with_the_stated_chance(dtype):
    laws, sizes = oracles.scattered_laws(200, scatter=0.003), np.geomspace(1e9, 1e17, 20_001)
    # Uncapped, near the floor, on each cap, and out of reach.
    targets = np.array([2.0, np.quantile(laws.E, 0.95), 2.0, 2.0, np.median(laws.E)])
    caps = {"max_tokens": [1e30, 1e30, 6e11, 1e30, 1e30], "max_params": [1e30] * 3 + [2e10, 1e30]}
    choice = jc.robust_size(laws, target_loss=targets, inference_tokens=SERVED, **caps)
    for i in (0, 2, 3):
        tokens = np.sort(tokens_needed(laws, sizes[:, None], targets[i]))[:, 179]
        allowed = (tokens <= caps["max_tokens"][i]) & (sizes <= caps["max_params"][i])
        close(choice.total_flops[i], (sizes * (6 * tokens + 2 * SERVED))[allowed].min(), 2e-3)
    params, tokens = np.array([choice.params, choice.tokens], float)[:, :4, None]
    reached = oracles.loss(laws, params, tokens) <= targets[:4, None].astype(dtype) * (1 + 1e-7)
    assert reached.sum(axis=1).tolist() == [180] * 4
    assert np.isnan(choice.params[4])
    assert (choice.tokens[4], choice.reachable_fraction[4]) == (np.inf, 0.5)

    costs = SIZES * (6 * tokens_needed(laws, SIZES, 2.0) + 2 * SERVED)
    safe = SIZES[
        (1 - oracles.least_budget(laws, 2.0, SERVED) / costs <= 0.05).sum(axis=1) >= 180, 0
    ]
    close([choice.smallest[0], choice.largest[0]], safe[[0, -1]], 1.1 * STEP)


def test_the_range_never_spans_a_gap():
    low, high = jnp.array([[0.0, 1, 10, 11, np.nan]]), jnp.array([[2.0, 3, 15, 16, np.nan]])
    assert np.ravel(widest_covered(low, high, jnp.array(0.5))).tolist() == [11, 15]
    assert np.ravel(widest_covered(low, high, jnp.array(0.25))).tolist() == [10, 16]


@pytest.mark.slow
def test_the_decision_is_differentiable_or_says_that_it_is_not(float64):
    @jax.jit
    def logs(step):
        laws = jc.Law(LAWS.E, LAWS.A, LAWS.B, LAWS.alpha * (1 + step), LAWS.beta)
        choice = jc.robust_size(laws, BUDGET, inference_tokens=SERVED, waste=0.1)
        return jnp.log(
            jnp.stack([choice.params, choice.smallest, choice.regret.mean_compute_wasted])
        )

    close(jax.jacrev(logs)(0.0), (logs(1e-7) - logs(-1e-7)) / 2e-7, 1e-4)
    slope = jax.jit(jax.jacfwd(logs))
    close(jax.jacfwd(slope)(0.0)[:2], (slope(1e-7) - slope(-1e-7))[:2] / 2e-7, 1e-4)
    with pytest.raises(TypeError, match="no derivative"):
        jax.grad(lambda c: jc.robust_size(LAWS, c, regret_quantile=0.9).params)(BUDGET)


def test_bad_requests():
    with pytest.raises(ValueError, match="waste must lie between 0 and 1, got 5"):
        jc.robust_size(LAWS, BUDGET, waste=5)
