"""JAX's settings for a command: float64, the device, the compilation cache and other processes."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Settings that cannot be undone are made only where the command is the whole process.
owns_process = False

# Below this many solves, starting a GPU takes longer than the CPU takes to finish.
LARGE_JOB = 2**27
# Up to this many values, sorting in XLA costs less than compiling again does.
SMALL_SORT = 2**17


@contextlib.contextmanager
def running(options: Any) -> Iterator[None]:
    _check_files(options)
    import jax

    from jaxchin.core.ordering import sorting_in_xla_up_to

    if owns_process:
        _cache_compilations()
    with jax.enable_x64(True), sorting_in_xla_up_to(SMALL_SORT if owns_process else 0):
        yield


def _check_files(options: Any) -> None:
    """Fail before the work, and never write over a file that the command reads."""
    read = [getattr(options, name, None) for name in ("runs", "like", "params", "candidates")]
    read += [path for name in ("files", "law", "samples") for path in _paths(options, name)]
    suffix = (options.out or "").rpartition(".")[2].lower()
    if suffix and options.format not in ("table", suffix) and options.writes_results:
        raise ValueError(f"--format {options.format} does not match --out {options.out}")
    for name in ("out", "plot"):
        target = getattr(options, name, None)
        if target is None:
            continue
        if Path(target).is_dir():
            raise ValueError(f"--{name} {target} is a folder")
        if not Path(target).parent.is_dir():
            raise ValueError(f"--{name} {target}: there is no folder {Path(target).parent}")
        for source in read:
            with contextlib.suppress(OSError):
                if isinstance(source, str) and os.path.samefile(source, target):
                    raise ValueError(f"--{name} {target} would write over the file being read")


def _paths(options: Any, name: str) -> list[str]:
    given = getattr(options, name, None)
    return given if isinstance(given, list) else []


def _cache_compilations() -> None:
    import jax

    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jaxchin")
        with contextlib.suppress(OSError):
            # It holds machine code, so no one else may write there.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # A cache that cannot be read or written only costs time.
    warnings.filterwarnings("ignore", ".*persistent compilation cache")


def choose_device(device: str, solves: int = 0) -> list[Any] | None:
    """Start the backend that suits a job. Returns the devices to share it among, if several."""
    import jax

    shared = jax.distributed.is_initialized()
    large = solves >= LARGE_JOB or shared
    if owns_process:
        chosen = jax.config.jax_platforms  # type: ignore[attr-defined]
        if device == "cpu" or (device == "auto" and not large and not chosen):
            jax.config.update("jax_platforms", "cpu")
    if device == "gpu" and jax.default_backend() != "gpu":
        raise ValueError("--device gpu: JAX finds no GPU; install jaxchin's cuda12 or cuda13 extra")
    return jax.devices() if large and jax.device_count() > 1 else None


def join_processes(options: Any) -> bool:
    """Join a job's other processes, if asked to. Returns whether this one gives the results."""
    import jax

    by_hand = options.coordinator, options.processes, options.process_id
    if not options.distributed and by_hand == (None, None, None):
        return True
    settings: dict[str, Any] = {}
    if by_hand != (None, None, None):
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
    try:
        jax.distributed.initialize(**settings)
    except ValueError:
        raise ValueError(
            "--distributed found no cluster: give --coordinator, --processes and --process-id"
        ) from None
    choose_device(options.device)
    return jax.process_index() == 0
