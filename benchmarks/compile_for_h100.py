"""Compile every analysis and the fit for an H100, on a machine that need not have one.

    pip install -e ".[cuda12,test]" && python -m benchmarks.compile_for_h100

It shows that each program compiles, how long that takes, and the scratch memory that it wants on
each device. It says nothing of speed or accuracy. Without a device XLA picks a slower sort.
"""

import contextlib
import os
import time

os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding

import jaxchin as jc
from benchmarks.runs import simulated
from jaxchin.fitting import descent
from jaxchin.uncertainty.layout import ACCELERATOR_CHUNK

# The SXM card with 80 GB, as XLA describes it.
H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 84_978_434_048,
    "memory_bandwidth": 3_352_320_000_000,
    "cuda_compute_capability": "{ major: 9 }",
}
TARGET = (
    "gpu_device_info {"
    + " ".join(f"{name}: {value}" for name, value in H100.items())
    + '} platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"'
    + " dnn_version_info { major: 9 minor: 10 }"
)
ANALYSES = {
    "sensitivity": jc.sensitivity,
    "sensitivity, target": lambda laws, grid, **k: jc.sensitivity(laws, target_loss=grid, **k),
    "drivers": jc.drivers,
    "regret": lambda laws, grid, **k: jc.regret(laws, 7e10, grid, **k),
    "robust_size": jc.robust_size,
    "robust_size, quantile": lambda *given, **k: jc.robust_size(*given, regret_quantile=0.9, **k),
    "robust_size, target": lambda laws, grid, **k: jc.robust_size(laws, target_loss=grid, **k),
    "speedup": lambda laws, grid, **k: jc.speedup(laws, laws, grid, **k),
}
# These divide no grid among devices.
ON_ONE_DEVICE = {
    "every_solve": lambda laws, grid: jc.every_solve(laws, grid[:4096], inference_tokens=1e12),
    "elasticities": lambda laws, grid: jc.elasticities(grid[:1024, None], laws),
    "blame": lambda laws, grid: jc.blame(grid[:256, None], laws, jc.PAPER),
}


def h100s(count):
    jax.devices()  # Loads the CUDA plugin.
    box = topologies.get_topology_desc(
        f"h100x{count}", "cuda", target_config=TARGET, topology=f"1x1x{count}"
    )
    return box.devices


def report(name, devices, function, arguments):
    everywhere = NamedSharding(Mesh(np.array(devices), ("grid",)), jax.P())
    shapes = jax.tree.map(
        lambda kind: jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=everywhere),
        jax.eval_shape(lambda given: given, arguments),
    )
    start = time.perf_counter()
    compiled = jax.jit(function).lower(*shapes).compile()
    seconds, scratch = time.perf_counter() - start, compiled.memory_analysis().temp_size_in_bytes
    print(f"{name:40}{len(devices):8}{seconds:10.1f} s{scratch / 1e9:10.3f} GB", flush=True)


@contextlib.contextmanager
def recorded(module, name):
    """Lists each call to one of the fit's kernels, which still runs on the CPU."""
    kernel, calls = getattr(module, name), []

    def record(*arguments):
        calls.append(arguments)
        return kernel(*arguments)

    setattr(module, name, record)
    try:
        yield calls
    finally:
        setattr(module, name, kernel)


def main():
    given = jc.preset("refit").sample(0, 4096), np.geomspace(1e19, 1e27, 65_536)
    one = h100s(1)
    print(f"{'4,096 samples by 65,536 budgets':40} devices{'compile':>12}{'scratch':>13}")
    report("(starting the compiler)", one, lambda grid: grid + 1, given[1:])
    for devices in (one, h100s(8)):
        options = {"inference_tokens": 1e12, "chunk_size": ACCELERATOR_CHUNK}
        options |= {"devices": devices} if len(devices) > 1 else {}
        for name, analysis in ANALYSES.items():
            report(name, devices, lambda *a, f=analysis, k=options: f(*a, **k), given)
    for name, analysis in ON_ONE_DEVICE.items():
        report(name, one, analysis, given)
    for method in ("forecast", "hoffmann"):
        with recorded(descent, "_descend") as calls:
            jc.fit(*simulated(240), method=method, samples=4000)
        largest = max(calls, key=lambda call: sum(map(np.size, jax.tree.leaves(call))))
        with jax.enable_x64(True):
            report(f"fit, {method}, 240 runs", one, descent._descend.__wrapped__, largest)


if __name__ == "__main__":
    main()
