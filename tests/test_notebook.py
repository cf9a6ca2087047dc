"""Posteriors from other libraries in, and results that suit a notebook out."""

import jax
import numpy as np
import pytest

import jaxchin as jc
from tests import oracles
from tests.oracles import close

LAWS = oracles.scattered_laws(200, scatter=0.008)
CHAINS = {name: values.reshape(4, 50) for name, values in vars(LAWS).items()}
BUDGETS, LOADS = np.array([1e21, 1e22, 1e23]), np.array([0, 1e12])
MEDIANS = np.median(oracles.optimum(LAWS, BUDGETS[:, None])[0], axis=1)


def test_a_mapping_of_chains_with_other_keys_is_a_law():
    draws = CHAINS | {"sigma": np.ones((4, 50)), "residuals": np.ones((4, 50, 7))}
    close(jc.sensitivity(draws, BUDGETS).params[1], MEDIANS, 1e-5)
    close(jax.jit(jc.sensitivity)(draws, BUDGETS).params[1], MEDIANS, 1e-5)
    draws["log_A"] = np.log(draws.pop("A"))
    close(jc.optimal_split(1e22, draws).params, oracles.optimum(LAWS, 1e22)[0], 1e-5)
    assert len(jc.Estimate.of_samples(draws).samples) == 200
    with pytest.raises(ValueError, match="the samples have no A"):
        jc.sensitivity({"E": 1.0}, BUDGETS)


def test_an_arviz_posterior_is_a_law():
    data = pytest.importorskip("arviz_base").from_dict({"posterior": CHAINS})
    for given in (data, data.posterior, data.posterior.to_dataset().transpose()):
        close(jc.sensitivity(given, BUDGETS).params[1], MEDIANS, 1e-5)


@pytest.mark.slow
def test_numpyros_own_result_is_a_law():
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        pytest.importorskip("numpyro")
        from examples.posterior import sample

        chains = sample(draws=40)
    draws = chains.get_samples(group_by_chain=True)
    assert draws["E"].shape == (2, 40)
    flat = {name: np.ravel(values).astype(float) for name, values in draws.items()}
    law = jc.Law(
        flat["E"], np.exp(flat["log_A"]), np.exp(flat["log_B"]), flat["alpha"], flat["beta"]
    )
    for given in (chains, draws):
        close(jc.sensitivity(given, 1e22).params[1], np.median(oracles.optimum(law, 1e22)[0]), 1e-4)


def test_a_splits_table_has_its_question():
    table = jc.optimal_split(BUDGETS, max_params=1e10).to_pandas()
    assert list(table)[:4] == ["budget", "inference_tokens", "max_params", "params"]
    close(table.budget, BUDGETS, 1e-7)
    assert jc.split_for_loss(2.0).columns()["target_loss"] == [2.0]


@pytest.mark.slow
def test_xarrays_dimensions_are_named():
    pytest.importorskip("xarray")
    bands = jc.sensitivity(LAWS, BUDGETS[:, None], inference_tokens=LOADS).to_xarray()
    assert bands.params.dims == ("quantile", "budget", "inference_tokens")
    assert bands.valid_fraction.dims == ("budget", "inference_tokens")
    close(bands.params.sel(quantile=0.5, inference_tokens=0), MEDIANS, 1e-5)
    for result, dims in [
        (jc.optimal_split(BUDGETS, LAWS[:, None]), ("sample", "budget")),
        (jc.sensitivity(LAWS, [1e22]), ("quantile", "budget")),
        (jc.sensitivity(LAWS, BUDGETS, inference_tokens=BUDGETS / 1e11), ("quantile", "budget")),
        (jc.every_solve(LAWS, BUDGETS), ("sample", "budget")),
        (jc.predict(1e9, 2e10), ()),
    ]:
        assert result.to_xarray().loss.dims == dims
    assert jc.regret(LAWS, [1e9, 1e10], 1e22).to_xarray().compute_wasted.dims == (
        "quantile",
        "params",
    )
    assert jc.drivers(LAWS, BUDGETS).to_xarray().first_order.dims == ("coefficient", "budget")
    assert jc.robust_size(LAWS, BUDGETS).to_xarray().params.dims == ("budget",)
    assert jc.preset().to_xarray().alpha.sizes == {"sample": 4096}


@pytest.mark.slow
def test_results_have_a_short_repr_and_a_table():
    runs = jc.read_runs("examples/simulated_runs.csv")
    fitted = jc.fit(runs.params, runs.tokens, runs.loss)
    many = np.geomspace(1e20, 1e25, 16)
    for result in (runs, fitted, jc.sensitivity(LAWS, many), jc.optimal_split(many, LAWS[:, None])):
        assert len(repr(result)) < 600
        assert "<table" in result._repr_html_()
    assert "1,000 samples" in repr(fitted)
    assert "<b>" not in jc.Estimate(jc.REFIT, name="<b>")._repr_html_()
