"""Inside a user's `shard_map`, and on arrays that a user has sharded. It needs its own process."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT

PROGRAM = """
import jax, numpy as np, jaxchin as jc
from jax.sharding import AxisType, NamedSharding
from jax.tree_util import Partial

samples, budgets = jc.preset().sample(0, 64), np.geomspace(1e20, 1e25, 8, dtype=np.float32)
own = Partial(lambda law, n, d: law.E + law.A / n**law.alpha + law.B / d**law.beta, jc.REFIT)
size = lambda b: jc.sensitivity(samples, b).params[1]
CALLS = {
    "bands": size,
    "gradient": jax.grad(lambda b: size(b).sum()),
    "robust_size": lambda b: jc.robust_size(samples, b).smallest,
    "target": lambda b: jc.robust_size(samples, target_loss=1.9 + 3e4 / b**0.25).total_flops,
    "drivers": lambda b: jc.drivers(samples, b).first_order[3],
    "own law": lambda b: jc.optimal_split(b, own).params,
    "every_solve": lambda b: jc.every_solve(samples, b).split.params[:, 0],
}
call = CALLS[NAME]
expected = call(budgets)
check = lambda found: np.testing.assert_allclose(found, expected, 2e-3)
mesh = jax.make_mesh((2, 2), ("x", "y"))
sharded = jax.device_put(budgets, NamedSharding(mesh, jax.P("x")))
check(jax.jit(jax.shard_map(call, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x")))(sharded))
with jax.set_mesh(mesh):
    check(jax.jit(call)(sharded))
if NAME in ("bands", "own law"):
    check(call(sharded))
if NAME == "bands":
    check(jax.shard_map(call, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))(sharded))
    assert jc.optimal_split(sharded).params.sharding.spec == jax.P("x")
    check(jax.jit(call)(sharded))
    spread = jax.device_put(samples, NamedSharding(mesh, jax.P("y")))
    check(jc.sensitivity(spread, sharded).params[1])
    with jax.set_mesh(mesh):
        check(call(budgets))
        check(jc.sensitivity(samples, budgets, devices=jax.devices()).params[1])
    auto = jax.make_mesh((4,), ("x",), axis_types=(AxisType.Auto,))
    for run in (call, jax.jit(call)):
        check(run(jax.device_put(budgets, NamedSharding(auto, jax.P("x")))))
    third = jax.device_put(budgets, jax.devices()[2])
    for result in (jc.sensitivity(samples, third), jc.optimal_split(third)):
        assert result.params.device == third.device
"""
OTHERS = "gradient", "robust_size", "target", "drivers", "own law", "every_solve"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bands", *OTHERS])
def test_sharded_arguments_give_the_same_answers(name):
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", f"NAME = {name!r}\n{PROGRAM}"],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
