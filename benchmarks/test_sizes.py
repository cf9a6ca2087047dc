"""Small and odd sizes, new shapes, and fresh processes: what someone at a notebook meets."""

import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import jaxchin as jc
from benchmarks.baselines import numpy_optimum

# How the allocator treats large outputs differs from one process to the next.
FRESH_PROCESS = """
import timeit, jax, numpy as np, jaxchin as jc
from benchmarks.baselines import numpy_optimum
laws = jc.preset().sample(1, {samples})[:, None]
budgets = np.geomspace(1e20, 1e27, {points}, dtype="f")
host, served = vars(jax.device_get(laws)).values(), np.float32(1e12)
ours = lambda: jax.block_until_ready(jc.optimal_split(budgets, laws, inference_tokens=served))
theirs = lambda: numpy_optimum(*host, budgets, served)
ours, theirs = (np.median(timeit.repeat(f, number=1, repeat=8)[1:]) for f in (ours, theirs))
print(theirs / ours)
"""


def test_the_exact_solve_in_fresh_processes(small, report):
    program = FRESH_PROCESS.format(
        **{"samples": 35, "points": 11} if small else {"samples": 3500, "points": 1100}
    )
    ratios = [
        float(subprocess.check_output([sys.executable, "-c", program]))
        for _ in range(1 if small else 7)
    ]
    assert min(ratios) > 0
    verdict = "met" if min(ratios) >= 3 else "MISSED"
    report(
        f"Exact against whole-array NumPy in fresh processes: {min(ratios):.1f}x to "
        f"{max(ratios):.1f}x as fast (the worst >= 3x, {verdict})"
    )


@pytest.mark.parametrize("analysis", [jc.sensitivity, jc.robust_size])
def test_a_nearby_shape(analysis, compilations, report):
    def seconds(samples, points):
        start = time.perf_counter()
        laws = jc.preset().sample(0, samples)
        jax.block_until_ready(analysis(laws, np.geomspace(1e20, 1e26, points)))
        return time.perf_counter() - start

    jax.clear_caches()
    first = seconds(4000, 40)
    compilations.clear()
    nearby = seconds(4100, 43)
    assert compilations == []
    report(
        f"{analysis.__name__}: {first:.1f} s at first, then {1e3 * nearby:.0f} ms on a nearby shape"
    )


def test_a_thousand_budgets(timed):
    budgets = np.geomspace(1e20, 1e27, 1000, dtype=np.float32)
    split = timed(
        "1,000 budgets", lambda: jc.optimal_split(budgets, inference_tokens=1e12), rounds=99
    )
    assert split.ok.all()


def test_a_thousand_budgets_under_jit(timed):
    budgets = np.geomspace(1e20, 1e27, 1000, dtype=np.float32)
    solve = jax.jit(lambda budgets: jc.optimal_split(budgets, inference_tokens=1e12))
    assert timed("1,000 budgets, under jit", lambda: solve(budgets), rounds=99).ok.all()


def test_numpy_on_a_thousand_budgets(timed):
    budgets, law = (
        np.geomspace(1e20, 1e27, 1000, dtype=np.float32),
        np.float32([*vars(jc.REFIT).values()]),
    )
    found = timed(
        "NumPy, 1,000 budgets", lambda: numpy_optimum(*law, budgets, np.float32(1e12)), rounds=99
    )
    np.testing.assert_allclose(
        found[0], jc.optimal_split(budgets, inference_tokens=1e12).params, 1e-4
    )
