from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxchin as jc
from tests import oracles
from tests.oracles import OPTIMA, by_precision, close

pytestmark = pytest.mark.one_precision

SEARCHES = ("sweep", "gradient")


def kaplan_form(coefficients, params, tokens):
    """Not a sum of two terms, so no exact solver fits it."""
    size = (coefficients["size"] / params) ** 0.8
    return (size + coefficients["data"] / tokens) ** 0.095


def own(size=8.8e13, data=54_000_000_000_000):
    return Partial(kaplan_form, {"size": size, "data": data})


@jax.tree_util.register_dataclass
@dataclass
class Wrapped:
    law: jc.Law

    def __call__(self, params, tokens):
        return self.law(params, tokens)

    def loss_change(self, *arguments):
        return self.law.loss_change(*arguments)


@pytest.mark.parametrize("method", SEARCHES)
def test_a_users_law_is_solved(method, dtype):
    split = jc.optimal_split([1e20, 1e24], own(), inference_tokens=1e11, method=method)
    expected = [oracles.best_size(own(), budget, 1e11) for budget in (1e20, 1e24)]
    close(split.params, expected, by_precision(dtype, 1e-3, 1e-6))
    assert split.status.tolist() == [jc.Status.OPTIMAL] * 2


def test_a_law_that_gives_its_change_is_as_accurate_as_the_built_in_one(dtype):
    law = Wrapped(jc.Law(OPTIMA.E, OPTIMA.A, OPTIMA.B, OPTIMA.alpha, OPTIMA.beta))
    split = jc.optimal_split(OPTIMA.budget, law, inference_tokens=OPTIMA.inference_tokens)
    close(split.params, OPTIMA.params, by_precision(dtype, 1e-3, 1e-6))


def test_the_default_is_sharp_where_serving_flattens_the_bowl(dtype):
    budgets, served = np.array([1e21, 1e18]), np.array([1e14, 1e15])
    split = jc.optimal_split(budgets, lambda n, d: jc.loss(n, d), inference_tokens=served)
    expected = oracles.optimum(jc.REFIT, budgets, served)[1]
    close(split.tokens, expected, by_precision(dtype, 1e-4, 1e-9))


def test_the_exact_solver_is_refused_and_cross_check_does_without():
    with pytest.raises(ValueError, match='"exact" solves only'):
        jc.optimal_split(1e21, own(), method="exact")
    check = jc.cross_check([1e20, 1e24], own(), inference_tokens=1e11)
    assert check.exact is None
    assert check.agree.all()


@pytest.mark.parametrize("method", SEARCHES)
@pytest.mark.slow
def test_derivatives_reach_coefficients_that_are_leaves_or_closed_over(method):
    def log_size(steps):
        law = own(8.8e13 * jnp.exp(steps[0]), 5.4e13)
        closure = lambda n, d: law(n, d * jnp.exp(-steps[1]))  # noqa: E731
        return jnp.log(jc.optimal_split(1e22, closure, method=method).params)

    close(jax.grad(log_size)(jnp.zeros(2)), [0.8 / 1.8, -1 / 1.8], 1e-3)
    leaf = jax.grad(lambda s: jnp.log(jc.optimal_split(1e22, own(s * 1e13), method=method).params))
    close(leaf(8.8), 0.8 / 1.8 / 8.8, 1e-3)


@pytest.mark.parametrize("bad", [np.nan, -1e13, np.inf])
def test_a_bad_coefficient_is_invalid_and_spoils_no_gradient(bad):
    def total(data):
        split = jc.optimal_split(1e22, own(jnp.array([8.8e13, bad]), data * 1e13))
        return jnp.nansum(split.loss), split.status

    gradient, status = jax.grad(total, has_aux=True)(5.4)
    assert status.tolist() == [jc.Status.OPTIMAL, jc.Status.INVALID]
    assert gradient > 0


def test_leaves_may_be_functions_flags_and_indices():
    def law(power, scaled, sizes, index, params, tokens):
        loss = kaplan_form({"size": sizes[index], "data": 5.4e13}, params, tokens)
        return power(loss) if scaled else loss

    mine = Partial(law, jnp.sqrt, True, jnp.array([1.0, 8.8e13]), jnp.array(1))
    close(jc.optimal_split(1e22, mine).params, oracles.best_size(own(), 1e22), 1e-3)


@pytest.mark.parametrize("method", SEARCHES)
def test_a_law_with_no_minimum_is_flagged(method):
    assert not jc.optimal_split(1e21, lambda n, d: 400 / n**0.3, method=method).ok


def test_the_sweep_finds_the_deeper_of_two_dips():
    def bumpy(params, tokens):
        x = jnp.log(params)
        return 3 - jnp.exp(-((x - 24) ** 2)) - 1.5 * jnp.exp(-((x - 15) ** 2))

    close(jc.optimal_split(1e21, bumpy).params, np.exp(15), 1e-3)


@pytest.mark.slow
def test_bands_and_targets_under_a_users_law():
    sizes = np.linspace(5e13, 1e14, 9)
    expected = np.quantile(
        [oracles.best_size(own(size), 1e22) for size in sizes], [0.05, 0.5, 0.95]
    )
    with jax.numpy_rank_promotion("allow"):
        close(jc.sensitivity(own(sizes), 1e22).params, expected, 1e-3)
    best = jc.optimal_split(1e22, own())
    cheapest = jc.split_for_loss([float(best.loss), 1e-3], own())
    close(cheapest.total_flops, [1e22, np.nan], 1e-3)
    assert cheapest.status[1] == jc.Status.UNREACHABLE
    close(jc.tokens_for_loss(best.params, best.loss, own()).tokens, float(best.tokens), 1e-3)


@pytest.mark.parametrize("method", SEARCHES)
def test_repeated_data(method, dtype):
    law = jc.RepeatedDataLaw(unique_tokens=25_000_000_000)
    close(law(6.34e9, 242e9), 2.2256440889984477, by_precision(dtype, 1e-6, 1e-12))
    split = jc.optimal_split([1e22, 1e26], law, method=method)
    close(
        [split.params[0], split.tokens[0]],
        [7.026160e9, 2.372088e11],
        by_precision(dtype, 1e-3, 1e-6),
    )
    close(split.loss[0], 2.222129, 1e-6)
    close(law.epochs(split.tokens[0]), 2.372088e11 / 25e9, 1e-3)

    assert split.status.tolist() == [jc.Status.OPTIMAL, jc.Status.FLAT]
    larger, same, smaller = jc.split_at_size(
        split.params[1] * np.array([3, 1, 0.7], dtype), 1e26, law
    ).loss
    assert abs(same - larger) <= 16 * np.finfo(dtype).eps < smaller - same


def test_a_flat_answer_does_not_grow_with_the_budget():
    law = jc.RepeatedDataLaw(25e9)
    slope = jax.grad(lambda x: jnp.log(jc.optimal_split(1e26 * jnp.exp(x), law).params))(0.0)
    assert slope == 0
