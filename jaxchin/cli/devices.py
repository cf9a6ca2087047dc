"""Where a command computes: the CPU or the GPUs, alone or with a job's other processes."""

import glob
import os
import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax

from jaxchin.cli import runtime
from jaxchin.core.resources import cores


class Work(NamedTuple):
    """A rough price for a job, in seconds: of one CPU core, and of compiling it for a GPU."""

    on_one_core: float = 0.0
    compiling: float = 0.0


# The seconds that CUDA takes to start, which a job on the CPU never pays.
GPU_START = 2.0
# A job under this many seconds is done sooner by code that the compiler has not optimised.
TINY = 0.02


def choose_device(device: str, work: Work | None = None) -> list[Any] | None:
    """Start the backend that suits a job. Returns the devices to share it among, if several."""
    seconds, compiling = work or Work()
    large = seconds / cores() > GPU_START + compiling or jax.distributed.is_initialized()
    asked = jax.config.jax_platforms  # type: ignore[attr-defined]
    if runtime.owns_process:
        if device == "cpu" or (device == "auto" and not large and not asked):
            jax.config.update("jax_platforms", "cpu")
            jax.config.update("jax_platform_name", "")
        if is_tiny(work) and not jax.distributed.is_initialized():
            _skip_optimising()
    try:
        backend = jax.default_backend()
    except (AssertionError, RuntimeError):
        names = [name for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME") if os.environ.get(name)]
        cause = " and ".join(f"{name}={os.environ[name]}" for name in names) or "the GPU"
        raise ValueError(
            f"JAX cannot start {cause}: check the GPU and its driver, install jaxchin's cuda12 or "
            "cuda13 extra, or pass --device cpu"
        ) from None
    if device == "gpu" and backend != "gpu":
        raise ValueError("--device gpu: JAX finds no GPU; install jaxchin's cuda12 or cuda13 extra")
    return jax.devices() if large and jax.device_count() > 1 else None


def _skip_optimising() -> None:
    """The user's own flags come last, and so win. XLA takes any other text for a file's name."""
    theirs = os.environ.get("XLA_FLAGS", "").strip()
    if not theirs or theirs.startswith("--"):
        os.environ["XLA_FLAGS"] = f"--xla_backend_optimization_level=0 {theirs}".strip()


def is_tiny(work: Work | None) -> bool:
    return work is not None and work.on_one_core < TINY


def join_processes(options: Any) -> bool:
    """Join a job's other processes, if asked to. Returns whether this one gives the results."""
    by_hand = options.coordinator, options.processes, options.process_id
    if not options.distributed and by_hand == (None, None, None):
        return True
    settings: dict[str, Any]
    if by_hand == (None, None, None):
        settings = {"local_device_ids": own_gpus(os.environ)}
    else:
        if None in by_hand or options.process_id >= options.processes:
            raise ValueError(
                "to join by hand, give --coordinator, --processes and a --process-id below that"
            )
        host, _, port = options.coordinator.rpartition(":")
        if not (host and port.isdigit() and 0 < int(port) < 2**16):
            raise ValueError(f"--coordinator {options.coordinator} must be HOST:PORT")
        settings = {
            "coordinator_address": options.coordinator,
            "coordinator_bind_address": options.coordinator,  # Not every interface.
            "num_processes": options.processes,
            "process_id": options.process_id,
            "cluster_detection_method": "deactivate",
        }
    # Gloo prints to standard output, so that now goes to standard error and results to a copy.
    sys.stdout = os.fdopen(os.dup(1), "w", errors="replace")
    os.dup2(2, 1)
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(**settings)
    except ValueError:
        raise ValueError(
            "--distributed found no cluster: give --coordinator, --processes and --process-id"
        ) from None
    choose_device(options.device)
    return jax.process_index() == 0


def own_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """This task's share of the GPUs that it can see. None leaves the choice to JAX.

    JAX's own choice is the one GPU that has the task's number on its node.
    """
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    visible = len(
        re.findall("[^,]+", listed) if listed is not None else glob.glob("/dev/nvidia[0-9]*")
    )
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in environment:
        tasks, task = (int(environment[f"OMPI_COMM_WORLD_LOCAL_{k}"]) for k in ("SIZE", "RANK"))
    elif counts := environment.get("SLURM_STEP_TASKS_PER_NODE"):  # Such as "8(x2),4".
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", counts)
        nodes = [int(count) for count, times in runs for _ in range(int(times or 1))]
        tasks, task = nodes[int(environment["SLURM_NODEID"])], int(environment["SLURM_LOCALID"])
    else:
        return None
    if not visible or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    bound = environment.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2]  # Such as "h100:2".
    if visible < tasks or bound == str(visible):  # It sees only its own.
        return list(range(visible))
    each = visible // tasks
    return list(range(task * each, (task + 1) * each))
