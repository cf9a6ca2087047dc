"""Nearby shapes share a compiled program, and a chunk shrinks to the memory that is free."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxchin as jc
from jaxchin.core import compiling, resources
from jaxchin.fitting.charts import OwnChart
from jaxchin.fitting.farseer_chart import FarseerChart
from jaxchin.fitting.power_charts import FrontierChart, SlopesChart
from jaxchin.laws.given import as_law
from jaxchin.uncertainty import layout
from tests import oracles
from tests.oracles import by_precision, close

pytestmark = pytest.mark.one_precision

LAWS = oracles.scattered_laws(280, scatter=0.008)
CALLS = {
    "sensitivity": jc.sensitivity,
    "targets": lambda laws, b: jc.sensitivity(laws, target_loss=np.geomspace(1.8, 3, len(b))),
    "loads": lambda laws, b: jc.sensitivity(laws, b, inference_tokens=jc.PerSample(laws.A * 1e6)),
    "regret": lambda laws, budgets: jc.regret(laws, 1e10, budgets),
    "robust_size": jc.robust_size,
    "drivers": jc.drivers,
    "speedup": lambda laws, budgets: jc.speedup(laws, laws[::-1], budgets),
    "every_solve": jc.every_solve,
    "optimal_split": lambda laws, budgets: jc.optimal_split(budgets, laws[:, None]),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.slow
def test_a_nearby_shape_compiles_nothing_and_gives_the_same_answer(name, dtype, compilations):
    call, budgets = CALLS[name], np.geomspace(1e20, 1e25, 13)
    call(LAWS[:256], budgets[:10])
    compilations.clear()
    padded = call(LAWS[:270], budgets)
    assert compilations == []
    # Under jit nothing is padded.
    exact = jax.jit(lambda: call(LAWS[:270], budgets))()
    for ours, theirs in zip(*map(jax.tree.leaves, (padded, exact)), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, *by_precision(dtype, (1e-4, 1e-5), (1e-9, 1e-12)))


def test_a_nearby_number_of_draws_compiles_nothing(compilations):
    more = jc.preset().sample(0, 1010)
    compilations.clear()
    fewer = jc.preset().sample(0, 1000)
    assert compilations == []
    close(np.asarray(more.A)[:1000], fewer.A, 0)
    close(jax.jit(lambda: jc.preset().sample(0, 1000))().A, fewer.A, 1e-5)


def test_a_long_grid_goes_through_in_chunks_of_one_shape(dtype, compilations):
    jc.sensitivity(LAWS, np.geomspace(1e20, 1e25, 50), chunk_size=2000)
    compilations.clear()
    budgets = np.geomspace(1e20, 1e25, 203)
    bands = jc.sensitivity(LAWS, budgets, chunk_size=2000)
    assert compilations == []
    close(bands.params[1], np.median(oracles.optimum(LAWS, budgets[:, None])[0], axis=1), 2e-5)


def test_padding_never_counts_as_a_sample_of_a_users_law(dtype):
    def law(alpha, params, tokens):  # A NaN takes the other branch, and so has a loss.
        return 1.8 + 400 / params ** jax.numpy.where(alpha > 0, alpha, 0.9) + 2000 / tokens**0.36

    alphas = np.linspace(0.33, 0.35, 21)
    expected = np.median(oracles.optimum(jc.Law(1.8, 400, 2000, alphas, 0.36), 1e22)[0])
    bands = jc.sensitivity(Partial(law, alphas), 1e22)
    close([bands.params[1], bands.valid_fraction], [expected, 1], 1e-4)


def test_a_chunk_shrinks_until_it_fits(monkeypatch):
    budgets, tried, real = np.geomspace(1e20, 1e25, 50), [], layout._from_host
    expected = jc.sensitivity(LAWS, budgets)

    def beside_a_training_job(summary, study, rows):
        tried.append(rows)
        if rows > most:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return real(summary, study, rows)

    monkeypatch.setattr(layout, "_from_host", beside_a_training_job)
    most = 6
    close(jc.sensitivity(LAWS, budgets).params, expected.params, 1e-6)
    assert tried[1:] == [12, 3]
    most = 0
    with pytest.raises(jax.errors.JaxRuntimeError):
        jc.sensitivity(LAWS, budgets)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_the_cpus_memory_is_its_cgroups(line, file, tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("1500000000\n")
    (tmp_path / "own").write_text(f"{line}\n")
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    assert resources.memory_of(jax.devices("cpu")[0]) == 1.5e9


def test_no_two_of_our_classes_have_one_structure():
    """Otherwise `jit` may run the program of one on the other, as chance lays out its cache."""
    charts = [kind(0, 0, 0) for kind in (SlopesChart, FrontierChart, FarseerChart, OwnChart)]
    kinds = jc.Bands, jc.Regret, jc.RobustSize, jc.Comparison, jc.Speedup, jc.CrossCheck, jc.Pricing
    results = [kind(*[0] * len(dataclasses.fields(kind))) for kind in kinds]
    for one, other in itertools.combinations(map(jax.tree.structure, charts + results), 2):
        assert one != other


def test_users_dataclasses_with_the_same_fields_are_told_apart():
    def law_with(exponent):
        @jax.tree_util.register_dataclass
        @dataclasses.dataclass
        class Mine:
            A: float

            def __call__(self, params, tokens):
                return 1.7 + self.A / params**exponent + 400 / tokens**0.3

        return Mine(400.0)

    one, other = (as_law(law_with(exponent)) for exponent in (0.3, 0.4))
    assert jax.tree.structure(one) != jax.tree.structure(other)


def test_a_compiler_option_that_xla_has_dropped_is_left_out(monkeypatch):
    monkeypatch.setattr(compiling, "CPU_OPTIONS", {"xla_cpu_no_longer_known": 1})
    assert compiling.tuned_jit(lambda x: x + 1)(2.0) == 3
