import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxchin as jc
from benchmarks import baselines

SERVED = 1e12
QUANTILES = (0.05, 0.5, 0.95)
MEMORY_TARGET = 1.5e9


@pytest.fixture
def study(grid):
    laws, budgets = grid()
    return laws[:, 0], budgets, len(laws) * len(budgets)


def bands_of(laws, budgets):
    return jc.sensitivity(laws, budgets, inference_tokens=SERVED)


def test_bands(study, timed):
    laws, budgets, cells = study
    assert (timed("bands", lambda: bands_of(laws, budgets), cells).valid_fraction == 1).all()


def test_numpy_bands(study, timed):
    laws, budgets, cells = jax.device_get(study)
    arguments = vars(laws).values(), budgets, np.float32(SERVED), QUANTILES
    found = timed("NumPy bands", lambda: baselines.numpy_bands(*arguments), cells, 3)
    bands = bands_of(laws, budgets)
    assert_allclose(found, [bands.params, bands.tokens, bands.tokens_per_param, bands.loss], 5e-5)


def test_numba_bands(study, timed):
    kernels = pytest.importorskip("benchmarks.numba_baselines", reason="needs the peers extra")
    laws, budgets, cells = jax.device_get(study)
    arguments = list(vars(laws).values()), budgets, np.float32(SERVED), QUANTILES
    found = timed("Numba bands", lambda: kernels.bands(*arguments), cells, 5)
    bands = bands_of(laws, budgets)
    assert_allclose(found, [bands.params, bands.tokens, bands.tokens_per_param, bands.loss], 5e-5)


@pytest.mark.parametrize(
    ("name", "shape"), [("billion-cell", (16_384, 65_536)), ("million-sample", (10**6, 16))]
)
def test_large_bands(name, shape, small, timed):
    samples, points = (300, 9) if small else shape
    with jax.enable_x64(False):
        laws, budgets = jc.preset("refit").sample(0, samples), np.geomspace(1e20, 1e27, points)
        bands = timed(f"{name} bands", lambda: bands_of(laws, budgets), samples * points, 1)
        arguments = vars(jax.device_get(laws)).values(), budgets[-2:], SERVED, QUANTILES
    assert_allclose(bands.params[:, -2:], baselines.numpy_bands(*arguments)[0], 5e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_of_a_billion_cells(small, report, tmp_path):
    """Through the command line, which computes in float64 and writes every band."""
    samples, points = (300, 9) if small else (16_384, 65_536)
    arguments = f"sensitivity --draws {samples} --budgets 1e20:1e27:{points} --inference-tokens 1T"
    arguments = [*arguments.split(), "--device", "cpu", "--out", str(tmp_path / "bands.json")]
    program = f"""
import re, pathlib
from jaxchin.cli.main import run
assert run({arguments}) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
    peak = 1024 * int(subprocess.check_output([sys.executable, "-c", program]))
    assert len(json.loads((tmp_path / "bands.json").read_bytes())["bands"]) == 3 * points
    verdict = "met" if peak < MEMORY_TARGET else "MISSED"
    report(
        f"Peak memory for {samples * points:,} solves: {peak / 1e9:.2f} GB (< 1.5 GB, {verdict})"
    )


def test_drivers_of_samples(study, timed):
    laws, budgets, cells = study
    result = timed(
        "drivers, samples", lambda: jc.drivers(laws, budgets, inference_tokens=SERVED), cells
    )
    assert (result.first_order[4] > result.first_order[0]).mean() > 0.5


def test_drivers_of_ranges(study, timed):
    laws, budgets, cells = study
    ranges = jc.vary(E=(1.7, 1.9), A=(400, 600), B=(1500, 2500), alpha=(0.3, 0.4), beta=(0.3, 0.4))

    def run():
        return jc.drivers(ranges, budgets, inference_tokens=SERVED, draws=len(laws))

    with jax.enable_x64(False):
        assert (timed("drivers, ranges", run, cells, 3).total[0] == 0).all()


@pytest.mark.parametrize("quantile", [None, 0.9])
def test_robust_size(study, timed, quantile):
    laws, budgets, cells = study
    choice = timed(
        "robust size" + ", quantile" * bool(quantile),
        lambda: jc.robust_size(laws, budgets, inference_tokens=SERVED, regret_quantile=quantile),
        cells,
        3,
    )
    low, _, high = bands_of(laws, budgets).params
    assert ((low <= choice.params) & (choice.params <= high)).all()


def test_bands_with_attention(study, timed):
    laws, budgets, cells = study
    options = {"inference_tokens": SERVED, "cost": jc.attention_cost(8192)}
    bands = timed("bands, attention", lambda: jc.sensitivity(laws, budgets, **options), cells, 5)
    assert (bands.valid_fraction == 1).all()
    assert (bands.params < bands_of(laws, budgets).params)[:, : len(budgets) // 4].all()


def test_robust_size_with_attention_on_a_budget_for_training(study, timed):
    """What `jaxchin plan` asks, and the slowest question of a power law."""
    laws, budgets, cells = study
    options = {"cost": jc.attention_cost(8192), "budget_covers": "training"}
    choice = timed(
        "robust size, attention",
        lambda: jc.robust_size(laws, budgets, inference_tokens=SERVED, **options),
        cells,
        3,
    )
    low, _, high = jc.sensitivity(laws, budgets, inference_tokens=SERVED, **options).params
    assert ((low <= choice.params) & (choice.params <= high)).all()


def test_bands_with_a_load_for_each_sample(study, timed):
    laws, budgets, cells = study
    loads = np.random.default_rng(0).uniform(3e11, 3e12, len(laws)).astype(np.float32)
    served = jc.PerSample(jax.numpy.asarray(loads))
    bands = timed(
        "bands, per-sample loads",
        lambda: jc.sensitivity(laws, budgets, inference_tokens=served),
        cells,
    )
    expected = baselines.numpy_bands(
        vars(jax.device_get(laws)).values(), np.array(budgets[-1:]), loads, QUANTILES
    )
    assert_allclose(bands.params[:, -1:], expected[0], 5e-5)
