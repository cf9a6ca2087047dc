"""Users' laws: what they read, where they are searched, and the analyses that take them."""

import functools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxchin as jc
from jaxchin.core.formulas import run_formula
from tests import oracles
from tests.oracles import OPTIMA, by_precision, close

pytestmark = pytest.mark.one_precision


def additive(c, params, tokens):
    return c["E"] + c["A"] * params ** -c["alpha"] + c["B"] * tokens ** -c["beta"]


def own(law):
    return Partial(additive, dict(vars(law)))


def falls_again(params, tokens, xp=jnp):
    """Farseer's form. At 1e21 FLOPs it dips near 3.8B, and past a hump at 37B falls on and on."""
    exponent = xp.exp(0.424 - 0.124 * params**0.123)
    data = xp.exp(88.01 * params**-0.1 - 6.287) * tokens**-exponent
    return xp.exp(-0.021 * params**0.169 - 0.091) + data


DIP = oracles.best_size(functools.partial(falls_again, xp=np), 1e21, bounds=(23, 27))


@pytest.mark.parametrize("kind", ["function", "Partial", "array"])
def test_a_law_that_reads_a_variable_follows_it(kind):
    state = SimpleNamespace()

    def formula(floor, params, tokens):
        beta = state.table[700] if kind == "array" else state.beta
        return floor + 482.01 / params**0.3478 + 2085.43 / tokens**beta

    law = Partial(formula, 1.8172) if kind == "Partial" else functools.partial(formula, 1.8172)
    for beta in (0.3658, 0.30, 0.42, 0.3658):
        state.beta, state.table = beta, jnp.zeros(2000).at[700].set(beta)
        same = jc.Law(*oracles.REFIT[:4], beta)
        close(jc.loss(1e10, 1e11, law), oracles.loss(same, 1e10, 1e11), 1e-6)
        if kind == "function":
            close(jc.optimal_split(1e22, law).params, oracles.optimum(same, 1e22)[0], 1e-4)


def test_a_formulas_powers_are_numpys_for_negative_and_zero_bases(dtype):
    bases = np.array([-3, -0.5, 0, 0.5, 3], dtype)[:, None]
    exponents = np.array([-3, -2, -0.5, 0, 0.5, 1, 2, 3], dtype)
    with np.errstate(all="ignore"), jax.numpy_rank_promotion("allow"):
        found = run_formula(lambda one: (one * bases) ** exponents, np.ones((), dtype))
        close(found, bases**exponents, by_precision(dtype, 1e-6, 1e-14))


@pytest.mark.parametrize(("exponent", "expected"), [(1.0, [1, 0]), (2.0, [0, 2]), (3.0, [0, 0])])
def test_a_formulas_power_has_its_derivatives_where_the_base_is_zero(exponent, expected):
    slope = jax.grad(functools.partial(run_formula, lambda x: (x - 2) ** exponent))
    assert [slope(2.0), jax.grad(slope)(2.0)] == expected


def test_an_unchanged_law_compiles_once(compilations):
    for law in (falls_again, lambda n, d: jc.loss(n, d), own(jc.PAPER)):
        jc.loss(1e9, 1e10, law)
        compilations.clear()
        jc.loss(2e9, 3e10, law)
        assert not compilations
    jc.loss(2e9, 3e10, own(jc.REFIT))
    assert not compilations


@pytest.mark.parametrize("method", [None, "sweep", "gradient"])
def test_a_cap_is_returned_only_where_nothing_inside_it_is_better(method):
    caps = np.array([3e10, 1e11, 1e9, 1e12, np.inf])
    split = jc.optimal_split(1e21, falls_again, max_params=caps, method=method)
    close(split.params[:4], [DIP, DIP, 1e9, 1e12], 2e-3)
    names = [jc.Status(code).name for code in split.status.tolist()]
    assert names == ["OPTIMAL", "OPTIMAL", "SIZE_CAP", "SIZE_CAP", "NOT_CONVERGED"]


def test_a_cap_never_turns_a_failed_search_into_an_answer():
    unsolved = jc.Law(1.0, 3.0, 3.0, 0.002, 0.002)
    split = jc.optimal_split(1e24, unsolved, inference_tokens=1e12, max_tokens=[1e3, 1e30])
    assert not split.ok.any()


def test_a_law_is_not_believed_beyond_its_region():
    farseer = jc.FarseerLaw(-0.124, 0.424, 0.123, 88.01, -6.287, -0.1, -0.021, -0.091, 0.169)
    split = jc.optimal_split([1e21, 1e21, 1e25], farseer, max_params=[np.inf, 1e13, np.inf])
    close(split.params[:2], DIP, 1e-4)
    assert split.ok.tolist() == [True, True, False]
    declared = functools.partial(falls_again)
    declared.least_tokens_per_param = 1
    close(jc.optimal_split(1e21, declared).params, DIP, 1e-4)


def test_a_second_dip_in_a_smooth_bowl_is_found():
    def dented(where, params, tokens):
        return additive(vars(jc.REFIT), params, tokens) - 1.5 * jnp.exp(
            -2 * (jnp.log(params) - where) ** 2
        )

    dents = np.linspace(18, 27, 19)
    split = jc.optimal_split(1e22, Partial(dented, dents))
    close(np.log(split.params), dents, 0, 0.1)


def test_the_default_is_as_accurate_as_the_exact_solver(dtype):
    law = jc.Law(OPTIMA.E, OPTIMA.A, OPTIMA.B, OPTIMA.alpha, OPTIMA.beta)
    given = Partial(lambda law, params, tokens: law(params, tokens), law)
    split = jc.optimal_split(OPTIMA.budget, given, inference_tokens=OPTIMA.inference_tokens)
    optimal = np.asarray(split.status) == jc.Status.OPTIMAL
    assert optimal.sum() >= by_precision(dtype, 596, 600)
    close(split.tokens[optimal], OPTIMA.tokens[optimal], by_precision(dtype, 3e-5, 1e-12))


@pytest.mark.slow
def test_targets_match_the_closed_form_within_random_caps(dtype):
    rng = np.random.default_rng(1)
    target, served = rng.uniform(1.8, 2.6, 300), 10 ** rng.uniform(9, 14, 300)
    caps = {
        "max_params": 10 ** rng.uniform(9, 13, 300),
        "max_tokens": 10 ** rng.uniform(10.5, 15, 300),
    }
    split = jc.split_for_loss(target, own(jc.REFIT), inference_tokens=served, **caps)
    costs = oracles.least_budget(jc.REFIT, target, served, **caps)
    close(
        split.total_flops, np.where(np.isinf(costs), np.nan, costs), by_precision(dtype, 2e-3, 1e-9)
    )
    assert set(split.status.tolist()) == {0, 1, 2, jc.Status.UNREACHABLE}


@pytest.mark.slow
def test_a_target_is_reached_in_the_deeper_dip():
    def dented(params, tokens):
        return jc.loss(params, tokens) - 0.5 * jnp.exp(-((jnp.log(params) - 19.5) ** 2))

    best = jc.optimal_split(1e21, dented)
    close(jc.split_for_loss(best.loss, dented).total_flops, 1e21, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("goal", [{"budgets": [1e21, 1e24]}, {"target_loss": [2.0, 2.3]}], ids=str)
@pytest.mark.parametrize("analysis", [jc.robust_size, jc.drivers, jc.sensitivity])
def test_every_analysis_gives_what_it_gives_for_the_same_built_in_law(analysis, goal):
    laws = oracles.scattered_laws(200, scatter=0.003)
    ours, theirs = (
        analysis(s, **goal, inference_tokens=1e12).to_pandas() for s in (laws, own(laws))
    )
    if analysis is jc.drivers:
        ours, theirs = (
            table.sort_values([table.columns[0], "coefficient"]) for table in (ours, theirs)
        )
    assert list(ours) == list(theirs)
    close(theirs.select_dtypes("number"), ours.select_dtypes("number"), 5e-3, 3e-4)


@pytest.mark.slow
def test_elasticities_and_ranges_name_a_users_coefficients():
    ours, theirs = (jc.elasticities(1e23, law).params for law in (jc.PAPER, own(jc.PAPER)))
    close([theirs[name] for name in ours], list(ours.values()), 1e-3, 1e-5)
    samples = jc.vary(own(jc.PAPER), E=(-1, 2)).sample(0, 64)
    assert samples.func is additive
    assert (np.histogram(samples.args[0]["E"], 4, (-1, 2))[0] == 16).all()


@jax.tree_util.register_dataclass
@dataclass
class Declared:
    shift: float
    powers: jax.Array
    domains: ClassVar = {"powers": (-1, 0)}

    def __call__(self, params, tokens):
        return 2 + self.shift + 400 * params ** self.powers[0] + 400 * tokens ** self.powers[1]


def test_a_law_declares_its_domains_and_they_may_be_negative():
    powers = np.array([[-0.34, 0.1, -0.34], [-0.28, -0.28, -0.28]])
    split = jc.optimal_split(1e21, Declared(-0.3, powers))
    assert split.status.tolist() == [jc.Status.OPTIMAL, jc.Status.INVALID, jc.Status.OPTIMAL]
    close(split.params[0], oracles.optimum(jc.Law(1.7, 400, 400, 0.34, 0.28), 1e21)[0], 1e-4)
    with pytest.raises(ValueError, match=r"powers\[0\] must rise, with both ends from -1 to 0"):
        jc.vary(Declared(0.0, powers[:, 0]), **{"powers[0]": (-0.4, 0.1)})
