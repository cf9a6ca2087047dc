import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

import jaxchin as jc
from tests import oracles
from tests.oracles import METHODS, REFIT, by_precision, close

pytestmark = pytest.mark.one_precision

# T moves by this much for a unit step, so that it has a derivative to compare at T = 0 too.
SERVED_STEP = 1e12


def moved(steps, served, exp):
    *law, budget = (
        value * exp(step) for value, step in zip((*REFIT, 5.76e23), steps, strict=False)
    )
    return law, budget, served + SERVED_STEP * steps[6]


def ours(method, served):
    def outputs(steps):
        law, budget, tokens = moved(steps, served, jnp.exp)
        split = jc.optimal_split(budget, jc.Law(*law), inference_tokens=tokens, method=method)
        return jnp.stack([jnp.log(split.params / 1e10), jnp.log(split.tokens / 1e12), split.loss])

    return outputs


def precise(served, output, *inputs):
    def value(*steps):
        law, budget, tokens = moved(steps, served, mpmath.exp)
        return oracles.precise_log_optimum(*law, budget, tokens)[output]

    with mpmath.workdps(30):
        return float(mpmath.diff(value, [0] * 7, [inputs.count(i) for i in range(7)]))


@pytest.mark.parametrize("method", METHODS)
def test_first_derivatives_with_respect_to_every_input(method, dtype):
    both = jax.jit(
        lambda t: [way(ours(method, t))(jnp.zeros(7)) for way in (jax.jacfwd, jax.jacrev)]
    )
    for served in (0.0, 3e12):
        expected = [[precise(served, output, i) for i in range(7)] for output in range(3)]
        for jacobian in both(served):
            close(
                jacobian, expected, by_precision(dtype, 2e-4, 1e-7), by_precision(dtype, 1e-6, 1e-9)
            )


def test_second_derivatives_survive_float32(dtype):
    hessian = jax.jit(lambda t: jax.hessian(ours("exact", t))(jnp.zeros(7)))
    for served in (0.0, 3e12):
        found = hessian(served)
        for output, i, j in [(0, 5, 5), (0, 3, 5), (0, 6, 6), (1, 4, 6), (2, 5, 5), (2, 3, 4)]:
            expected = precise(served, output, i, j)
            close(found[output, i, j], expected, *by_precision(dtype, (1e-3, 2e-5), (1e-9, 1e-12)))


@pytest.mark.parametrize("method", METHODS)
def test_on_a_binding_cap_the_derivative_is_the_caps(method):
    def logs(steps, caps):
        budget, params, tokens = jnp.array([5.76e23, *caps]) * (1 + steps)
        split = jc.optimal_split(budget, max_params=params, max_tokens=tokens, method=method)
        return jnp.log(jnp.stack([split.params, split.tokens]))

    jacobian = jax.jit(jax.jacrev(logs))
    for caps, expected in [
        ((8e9, 1e15), [[0, 1, 0], [1, -1, 0]]),
        ((1e13, 3e11), [[1, 0, -1], [0, 0, 1]]),
        ((8e9, 3e11), [[0, 1, 0], [0, 0, 1]]),
    ]:
        close(jacobian(jnp.zeros(3), caps), expected, 1e-4, 1e-5)


def test_a_users_grid_has_the_optimums_derivative():
    def log_size(step):
        return jnp.log(
            jc.optimal_split(1e23 * jnp.exp(step), sizes=np.geomspace(1e9, 1e12, 99)).params
        )

    close(jax.grad(log_size)(0.0), REFIT[4] / (REFIT[3] + REFIT[4]), 1e-4)


@pytest.mark.parametrize(
    "answer",
    [
        *(
            lambda c, law, m=m: jc.optimal_split(c, law, inference_tokens=1e12, method=m)
            for m in METHODS
        ),
        lambda c, law: jc.split_for_loss(c / 5e22, law, inference_tokens=1e12, max_params=np.inf),
        lambda c, law: jc.tokens_for_loss(7e10, c / 5e22, law),
        jc.kaplan_split,
    ],
)
@pytest.mark.slow
def test_a_bad_sample_spoils_neither_its_neighbours_nor_their_gradients(answer):
    @jax.jit
    @jax.grad
    def gradient(inputs):
        budget, floor, alpha = inputs
        split = answer(budget * 1e23, jc.Law(floor, 482.0, 2085.0, alpha, 0.3658))
        return jnp.where(split.ok, split.loss + split.params / 1e10 + split.tokens / 1e12, 0).sum()

    clean = gradient((1.0, 1.8, jnp.full(4, 0.35)))
    spoilt = gradient((1.0, 1.8, jnp.array([0.35, np.nan, -0.3, 0.35])))
    close(spoilt[:2], np.array(clean[:2]) / 2, 1e-5)
    close(spoilt[2], clean[2] * np.array([1.0, 0, 0, 1]), 1e-5)


def test_nested_vmap_equals_broadcasting():
    laws, budgets = oracles.scattered_laws(5), np.geomspace(1e20, 1e25, 3)

    def solve(budget, law):
        return jc.optimal_split(budget, law, inference_tokens=1e12)

    nested = jax.vmap(jax.vmap(solve, (0, None)), (None, 0))(budgets, laws)
    over_laws = jax.vmap(solve, (None, 0))(budgets, laws)
    for split in (nested, over_laws):
        close(split.params, solve(budgets, laws[:, None]).params, 1e-5)
        close(split.total_flops, np.broadcast_to(budgets, (5, 3)), 1e-6)


def test_the_formulas_have_second_derivatives_in_float32():
    def values(steps):
        params, tokens, budget = jnp.array([7e10, 1.4e12, 5.88e23]) * jnp.exp(steps)
        return jnp.stack([jc.loss(params, tokens), jc.tokens_for_budget(params, budget) / 1.4e12])

    with jax.enable_x64(False):
        loss, tokens = jax.hessian(values)(jnp.zeros(3))
    _, a, b, alpha, beta = REFIT
    close(np.diag(loss), [alpha**2 * a / 7e10**alpha, beta**2 * b / 1.4e12**beta, 0], 1e-4)
    close(tokens, np.outer([-1, 0, 1], [-1, 0, 1]), 1e-4, 1e-5)


@pytest.mark.slow
def test_a_large_batch_has_the_same_gradient_as_its_parts():
    laws, budgets = oracles.scattered_laws(1031), np.geomspace(1e20, 1e25, 600)
    gradient = jax.jit(
        jax.grad(
            lambda law: jc.optimal_split(budgets, law[:, None], inference_tokens=1e12).loss.sum()
        )
    )
    close(gradient(laws).alpha[-5:], gradient(laws[-5:]).alpha, 1e-4)
