"""JAX's settings for a command: float64 and the compilation cache."""

import contextlib
import functools
import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

# Settings that cannot be undone are made only where the command is the whole process.
owns_process = False

# Up to this many values, sorting in XLA costs less than compiling again does.
SMALL_SORT = 2**17


@contextlib.contextmanager
def running(options: Any) -> Iterator[None]:
    _check_files(options)
    if owns_process:
        _cache_compilations()
    with thread_settings():
        yield


@contextlib.contextmanager
def thread_settings() -> Iterator[None]:
    import jax

    from jaxchin.core.ordering import sorting_in_xla_up_to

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
    warnings.filterwarnings("always", ".*persistent compilation cache")
    warnings.showwarning = functools.partial(_mend_cache, warnings.showwarning)


def _mend_cache(shown: Callable[..., None], warning: Any, *details: Any) -> None:
    """JAX never replaces an entry that a killed run left torn, so the warning of one removes it."""
    import jax

    if "persistent compilation cache" not in str(warning):
        shown(warning, *details)
    elif torn := re.match(r"Error reading .*? entry for '([\w.-]+)'", str(warning)):
        with contextlib.suppress(OSError):
            folder = Path(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]
            for entry in folder.glob(f"{torn[1]}-*-cache"):
                entry.unlink()
