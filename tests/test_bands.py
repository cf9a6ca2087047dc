import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import jaxchin as jc
from jaxchin.core import ordering
from tests import oracles
from tests.oracles import by_precision, close

LAWS = oracles.scattered_laws(301)
BUDGETS = np.geomspace(1e19, 1e26, 7)
QUANTILES = (0, 0.05, 0.37, 0.95, 1)


def expected_bands(laws, served=0.0, **caps):
    params, tokens, loss = oracles.optimum(laws[:, None], BUDGETS, served, **caps)
    values = {"params": params, "tokens": tokens, "tokens_per_param": tokens / params, "loss": loss}
    return {name: np.quantile(value, QUANTILES, axis=0) for name, value in values.items()}


@pytest.mark.parametrize(
    "caps", [{}, {"max_params": 4e10, "max_tokens": 2e12}], ids=["free", "capped"]
)
def test_bands_are_numpys_quantiles(caps, dtype):
    bands = jc.sensitivity(LAWS, BUDGETS, inference_tokens=1e11, quantiles=QUANTILES, **caps)
    for name, expected in expected_bands(LAWS, 1e11, **caps).items():
        close(getattr(bands, name), expected, by_precision(dtype, 3e-5, 1e-11))
    assert (bands.valid_fraction == 1).all()


def test_invalid_samples_are_left_out_and_counted():
    alpha = LAWS.alpha.copy()
    alpha[:2] = np.nan, -0.3
    spoilt = jc.Law(LAWS.E, LAWS.A, LAWS.B, alpha, LAWS.beta)
    budgets = np.append(BUDGETS[:-1], -1)
    bands = jc.sensitivity(spoilt, budgets, inference_tokens=1e11, quantiles=QUANTILES)
    for name, expected in expected_bands(LAWS[2:], 1e11).items():
        expected[:, -1] = np.nan
        close(getattr(bands, name), expected, 3e-5)
    close(bands.valid_fraction, [299 / 301] * 6 + [0], 1e-6)


@pytest.mark.slow
def test_published_bands(public_data, dtype):
    samples = jc.Law(**pd.read_csv(public_data / "chinchilla_bootstrap.csv"))
    bands = jc.sensitivity(
        samples, [1e21, 5.76e23, 1e26, 5.76e23], inference_tokens=[0, 0, 0, 1e13]
    )
    params = [
        [2.46658e9, 2.80178e9, 3.21168e9],
        [5.45702e10, 7.42732e10, 1.04897e11],
        [6.69823e11, 1.06165e12, 1.78359e12],
        [1.44463e10, 1.59376e10, 1.74797e10],
    ]
    close(bands.params.T, params, 1e-5)
    close(
        bands.tokens_per_param[:, 1::2].T,
        [[8.72464, 17.4023, 32.2374], [123.5, 168.792, 229.261]],
        2e-5,
    )
    close(bands.loss[:, ::2].T, [[2.30005, 2.30398, 2.30939], [1.85008, 1.87822, 1.91193]], 5e-6)
    close(jc.sensitivity(samples, target_loss=1.85).reachable_fraction, 0.9, 0, 0.01)


def test_the_presets_covariance_is_the_bootstraps(public_data):
    table = pd.read_csv(public_data / "chinchilla_bootstrap.csv")
    table[["E", "A", "B"]] = np.log(table[["E", "A", "B"]])
    close(jc.preset("refit").spread.rows, table.cov(), 1e-9)


def test_draws_keep_the_correlations(dtype):
    samples = jc.preset("refit").sample(jax.random.key(3), 20_000)
    close(np.corrcoef(np.log(samples.A), samples.alpha)[0, 1], 0.9993, 0, 1e-4)
    close(np.corrcoef(np.log(samples.B), samples.beta)[0, 1], 0.9997, 0, 1e-4)
    close(jc.sensitivity(samples, 5.76e23).params[::2], [52e9, 100e9], 0.02)


def test_draws_from_held_samples_are_whole_rows():
    drawn = jc.Estimate(jc.REFIT, LAWS).sample(0, 50)
    rows = np.abs(np.asarray(drawn.A)[:, None] - LAWS.A).argmin(axis=1)
    assert len(set(rows)) == 50
    close(drawn.beta, LAWS.beta[rows], 1e-6)


def test_the_table_has_a_row_per_grid_point_and_quantile():
    bands = jc.sensitivity(LAWS, BUDGETS[:, None], inference_tokens=[0, 1e13])
    table = bands.to_pandas()
    assert list(table)[:7] == [
        "budget", "inference_tokens", "quantile", "params", "tokens", "tokens_per_param", "loss",
    ]  # fmt: skip
    row = table.iloc[2 * 6 + 1 * 3 + 2]
    close(row.iloc[:4], [BUDGETS[2], 1e13, 0.95, bands.params[2, 2, 1]], 1e-6)
    assert len(table) == 7 * 2 * 3


def test_a_sample_that_cannot_reach_a_target_ranks_as_infinitely_costly(dtype):
    laws, targets = LAWS[:101], np.array([1.83, 2.0, 1.0])
    bands = jc.sensitivity(
        laws, target_loss=targets, inference_tokens=1e12, quantiles=(0.25, 0.5, 1)
    )
    costs = np.sort(oracles.least_budget(laws[:, None], targets, 1e12), axis=0)
    close(bands.total_flops, costs[[25, 50, 100]], by_precision(dtype, 2e-4, 1e-9))
    close(bands.reachable_fraction, (laws.E[:, None] < targets).mean(axis=0), 1e-6)
    assert np.isinf(bands.params[2]).tolist() == [True, False, True]
    assert (bands.valid_fraction == 1).all()


@pytest.mark.parametrize("goal", ["budgets", "target_loss"])
@pytest.mark.slow
def test_the_gradient_matches_finite_differences(goal, float64):
    direction = np.random.default_rng(5).normal(size=301)
    floors = np.where(np.arange(301) == 3, np.nan, LAWS.E)

    @jax.jit
    def summary(steps):
        laws = jc.Law(
            floors + steps[0], LAWS.A, LAWS.B, LAWS.alpha + steps[1] * direction, LAWS.beta
        )
        grid = {"budgets": BUDGETS, "target_loss": np.linspace(1.95, 2.4, 7)}[goal] * (1 + steps[2])
        bands = jc.sensitivity(
            laws, **{goal: grid}, inference_tokens=1e12 * (1 + steps[3]), chunk_size=3 * 301
        )
        return jnp.log(
            bands.params * bands.tokens**2 * bands.tokens_per_param**3 * bands.loss
        ).sum()

    differences = [(summary(1e-8 * step) - summary(-1e-8 * step)) / 2e-8 for step in np.eye(4)]
    close(jax.grad(summary)(jnp.zeros(4)), differences, 1e-5, 1e-4)


def test_bands_work_under_vmap_and_with_an_estimate_under_jit():
    mapped = jax.vmap(lambda budget: jc.sensitivity(LAWS, budget).params, out_axes=1)(BUDGETS)
    close(mapped, jc.sensitivity(LAWS, BUDGETS).params, 1e-5)
    estimate = jc.Estimate(jc.REFIT, LAWS)
    close(jax.jit(lambda e: jc.sensitivity(e, BUDGETS).params)(estimate), mapped, 1e-5)


@pytest.mark.parametrize("chunk_size", [1, 3 * 301])
def test_chunk_size_changes_no_result(chunk_size):
    whole = jc.sensitivity(LAWS, BUDGETS, inference_tokens=1e11)
    chunked = jc.sensitivity(LAWS, BUDGETS, inference_tokens=1e11, chunk_size=chunk_size)
    pd.testing.assert_frame_equal(chunked.to_pandas(), whole.to_pandas(), check_exact=True)


def test_blocks_make_the_same_table_and_a_ragged_one_compiles_nothing(compilations):
    grid = {"budgets": BUDGETS[:, None], "inference_tokens": np.array([0, 1e12, 1e13])}
    each = iter(jc.Blocks(jc.sensitivity, LAWS, block_size=4 * 301, **grid))
    first = next(each)
    compilations.clear()
    blocks = [first, *each]
    assert compilations == []
    assert [len(block["loss"]) for block in blocks] == [12] * 5 + [3]
    table = pd.concat(map(pd.DataFrame, blocks), ignore_index=True)
    pd.testing.assert_frame_equal(table, jc.sensitivity(LAWS, **grid).to_pandas(), check_exact=True)


def test_every_solve_streams():
    blocks = jc.Blocks(jc.every_solve, LAWS, budgets=BUDGETS, block_size=3 * 301)
    table = pd.concat(map(pd.DataFrame, blocks))
    close(table.params, oracles.optimum(LAWS, BUDGETS[:, None])[0].ravel(), 3e-5)
    assert table["sample"].tolist() == list(range(301)) * 7


@pytest.mark.parametrize(
    "select", [ordering.select, ordering.select_by_sorting], ids=["CPU", "GPU"]
)
@given(seed=st.integers(0, 2**32), same_ranks=st.booleans())
def test_both_ways_of_ordering_match_a_sort(select, dtype, seed, same_ranks):
    rng = np.random.default_rng(seed)
    values = rng.choice([*rng.normal(size=40), np.nan, -np.nan, np.inf, -np.inf], (4, 60)).astype(
        dtype
    )
    ranks = rng.integers(0, 60, (1 if same_ranks else 4, 6), np.int32) + np.zeros((4, 1), np.int32)
    np.testing.assert_array_equal(
        jax.jit(select)(values, ranks), np.take_along_axis(np.sort(values), ranks, axis=1)
    )


@given(
    seed=st.integers(0, 2**32),
    least=st.sampled_from([0, 1, 2, 400, 698, 699]),
    most=st.sampled_from([0, 1, 2, 450, 698, 699]),
    padding=st.sampled_from([0, 1, 100]),
)
def test_a_long_stretch_of_ranks_matches_a_sort(dtype, seed, least, most, padding):
    values = np.random.default_rng(seed).normal(size=(3, 700)).astype(dtype)
    values[:, 700 - padding :] = np.nan
    ranks = np.tile(np.linspace(least, most, 700).astype(np.int32), (3, 1))
    np.testing.assert_array_equal(
        jax.jit(ordering.select)(values, ranks), np.take_along_axis(np.sort(values), ranks, axis=1)
    )


def test_only_the_cpus_program_calls_back_to_the_host():
    traced = jax.jit(jc.sensitivity).trace(LAWS, BUDGETS)
    assert "callback" not in traced.lower(lowering_platforms=("cuda",)).as_text()


def test_a_request_beyond_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match=r"1,000,000,000,000 solves need about [\d,]+ GB.*Blocks"):
        jc.optimal_split(np.ones((10**6, 1)), inference_tokens=np.ones(10**6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": jc.preset("paper")}, "paper has no uncertainty.*vary"),
        ({"samples": jc.REFIT}, r"shape \(S,\)"),
        ({"samples": LAWS[:0]}, r"shape \(S,\)"),
        ({"quantiles": [5, 95]}, "quantiles must lie from 0 to 1"),
        ({"target_loss": 2.0}, "either a budget or a target"),
        ({"budgets": []}, "the grid has 0 points"),
        ({"budgets": np.ones((2**14, 1)), "inference_tokens": np.ones(2**14)}, "the grid has 268"),
        ({"chunk_size": 0}, "chunk_size"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(ValueError, match=message):
        jc.sensitivity(**({"samples": LAWS, "budgets": 1e21} | arguments))


def test_the_bands_survive_the_callback_moving(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax.experimental.buffer_callback", None)
    monkeypatch.setattr(ordering, "_buffer_callback", ordering._buffer_callback.__wrapped__)
    found = ordering.select(jax.numpy.array([[3.0, 1, 2]]), jax.numpy.array([[1]]))
    assert found.tolist() == [[2]]
