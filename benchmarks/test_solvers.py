import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxchin as jc
from benchmarks import baselines
from tests.oracles import METHODS, OPTIMA
from tests.test_solvers import TOLERANCES

SERVED = 1e12


def cells(laws, budgets):
    return len(laws) * len(budgets)


def rows(laws):
    return np.hstack(list(vars(laws).values())).astype(float).tolist()


def solved(laws, budgets, **options):
    return jc.optimal_split(budgets, laws, inference_tokens=SERVED, **options)


def test_writing_the_outputs(grid, timed):
    laws, budgets = grid(large_on_gpu=True)
    write = jax.jit(lambda law, budget: (law.A + budget, law.B + budget, law.E + budget))
    outputs = timed("writing the outputs", lambda: write(laws, budgets), cells(laws, budgets))
    assert [output.shape for output in outputs] == [(len(laws), len(budgets))] * 3


def test_exact_without_serving(grid, timed):
    laws, budgets = grid(large_on_gpu=True)
    split = timed("exact, no T", lambda: jc.optimal_split(budgets, laws), cells(laws, budgets))
    expected = jc.optimal_split(budgets, laws[:8], inference_tokens=0)
    assert_allclose(split.params[:8], expected.params, 1e-5)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_exact(grid, timed, precision):
    laws, budgets = grid(precision, large_on_gpu=precision is np.float32)
    name = "exact" + ", float64" * (precision is np.float64)
    assert timed(name, lambda: solved(laws, budgets), cells(laws, budgets)).ok.all()


@pytest.mark.parametrize("method", ["sweep", "gradient"])
def test_searches(grid, timed, method):
    laws, budgets = grid(large_on_gpu=True)
    split = timed(method, lambda: solved(laws, budgets, method=method), cells(laws, budgets), 3)
    assert_allclose(split.params[:256], solved(laws[:256], budgets).params, 2e-4)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_numpy_formulas(grid, timed, precision):
    laws, budgets = jax.device_get(grid(precision))
    found = timed(
        "NumPy formulas" + ", float64" * (precision is np.float64),
        lambda: baselines.numpy_optimum(*vars(laws).values(), budgets, precision(SERVED)),
        cells(laws, budgets),
        5,
    )
    split = solved(laws, budgets)
    assert found[0].dtype == precision
    assert_allclose(found, [split.params, split.tokens, split.loss], 300 * np.finfo(precision).eps)


def test_loop_of_argmins(grid, timed):
    laws, budgets = grid()
    laws, budgets = laws[:16], budgets[:: len(budgets) // 16]
    arguments = rows(laws), budgets.tolist(), SERVED
    found = timed("loop of argmins", lambda: baselines.loop_of_argmins(*arguments), 16 * 16)
    # Where serving takes nearly all the budget, the bowl's far side is steeper than the grid.
    assert_allclose(found, solved(laws, budgets).params, 1.1e-3)


def test_vmap_of_argmin(grid, timed):
    laws, budgets = grid()
    laws = laws[: 2 if jax.default_backend() == "cpu" else 64]
    arguments = jnp.asarray(rows(laws), jnp.float32), budgets, SERVED
    found = timed(
        "vmap of argmin", lambda: baselines.vmap_of_argmin(*arguments), cells(laws, budgets), 3
    )
    assert_allclose(found, solved(laws, budgets).params, 0.03)  # Its own rounding error.


def test_capped(grid, timed):
    laws, budgets = grid(large_on_gpu=True)
    caps = {"max_params": 1e11, "max_tokens": 5e12}
    split = timed("capped", lambda: solved(laws, budgets, **caps), cells(laws, budgets))
    assert split.ok.all()
    assert split.params.max() == np.float32(1e11)


def test_priced(grid, timed):
    laws, budgets = grid(large_on_gpu=True)
    training, decode = jc.Hardware(1e15, 0.4, 2.0), jc.Hardware(1e15, 0.1, 2.0)
    pricing = jc.Pricing(training, decode=decode, output_tokens=np.float32(SERVED / 4))
    dollars = pricing.cost(budgets)

    def solve():
        served = pricing.inference_tokens
        return jc.optimal_split(pricing.budget(dollars), laws, inference_tokens=served)

    split = timed("priced", solve, cells(laws, budgets))
    assert split.params.dtype == np.float32
    assert_allclose(split.params[:8], solved(laws[:8], budgets).params, 3e-5)


def targets_like(budgets):
    return jnp.linspace(1.95, 3, len(budgets), dtype=budgets.dtype)


def test_target_loss(grid, timed):
    laws, budgets = grid(large_on_gpu=True)
    targets = targets_like(budgets)
    split = timed(
        "target loss",
        lambda: jc.split_for_loss(targets, laws, inference_tokens=SERVED),
        cells(laws, budgets),
    )
    assert_allclose(jc.loss(split.params[:8], split.tokens[:8], laws[:8]), split.loss[:8], 1e-5)


@pytest.mark.parametrize("goal", ["budget", "target loss"])
def test_numba(goal, grid, timed):
    kernels = pytest.importorskip("benchmarks.numba_baselines", reason="needs the peers extra")
    laws, budgets = jax.device_get(grid())
    kernel, solve, asked = {
        "budget": (kernels.optimum, jc.optimal_split, budgets),
        "target loss": (kernels.cheapest, jc.split_for_loss, np.asarray(targets_like(budgets))),
    }[goal]
    given = *(np.ravel(values) for values in vars(laws).values()), asked, np.float32(SERVED)
    found = timed(f"Numba, {goal}", lambda: kernel(*given), cells(laws, budgets))
    split = solve(asked, laws, inference_tokens=SERVED)
    for theirs, ours in zip(found, (split.params, split.tokens, split.loss), strict=False):
        assert_allclose(theirs.T, ours, 1e-4)


def test_nested_vmap(grid, timed):
    laws, budgets = grid(large_on_gpu=True)
    nested, flat = jax.jit(jax.vmap(jax.vmap(solved, (None, 0)), (0, None))), laws[:, 0]
    split = timed("nested vmap", lambda: nested(flat, budgets), cells(laws, budgets))
    assert_allclose(split.params[:8], solved(laws[:8], budgets).params, 1e-5)


def test_grad(grid, timed):
    laws, budgets = grid(large_on_gpu=True)
    gradient = jax.jit(jax.grad(lambda *inputs: solved(*inputs).loss.sum(), (0, 1)))
    by_law, _ = timed("grad", lambda: gradient(laws, budgets), cells(laws, budgets))
    by_size_term = solved(laws[:8], budgets).params ** -laws.alpha[:8]
    assert_allclose(by_law.A[:8, 0], by_size_term.sum(axis=1), 1e-4)


def test_scalar_call(timed):
    def call():
        return jc.optimal_split(5.76e23, inference_tokens=SERVED).params.block_until_ready()

    with jax.enable_x64(False):
        assert_allclose(timed("scalar call", call, calls=500), 5.011131e10, 1e-5)


def test_plain_python(timed):
    given = *vars(jc.REFIT).values(), 5.76e23, SERVED
    found = timed("plain Python", lambda: baselines.python_optimum(*given)[0], calls=500)
    assert_allclose(found, 5.011131e10, 1e-5)


def plain_formula(c, params, tokens):
    return c["E"] + c["A"] / params ** c["alpha"] + c["B"] / tokens ** c["beta"]


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_accuracy(precision, report):
    law = jc.Law(*(OPTIMA[name].astype(precision) for name in vars(jc.REFIT)))
    budget, served = (OPTIMA[name].astype(precision) for name in ("budget", "inference_tokens"))
    own = jax.tree_util.Partial(plain_formula, vars(law))
    for name, given, method in [
        *((m, law, m) for m in METHODS),
        ("own law", own, None),
        ("own law, sweep", own, "sweep"),
    ]:
        split = jc.optimal_split(budget, given, inference_tokens=served, method=method)
        optimal = np.asarray(split.status) == jc.Status.OPTIMAL
        found = np.array([split.params, split.tokens], float).T
        errors = np.abs(found / OPTIMA[["params", "tokens"]].to_numpy() - 1).max(axis=1)[optimal]
        report(
            f"Error in N and D, {name}, {precision.__name__}: median {np.median(errors):.0e}, "
            f"largest {errors.max():.0e}, on {optimal.sum()} of 600 optima"
        )
        limit = TOLERANCES[method or "exact"][precision is np.float64]
        if name == "own law, sweep":  # Losses alone cannot place the bottom of the flattest bowls.
            assert np.quantile(errors, 0.9) < limit
            limit = (0.1, 1e-5)[precision is np.float64]
        assert errors.max() < limit
        assert optimal.sum() >= (590 if given is own and precision is np.float32 else 600)
