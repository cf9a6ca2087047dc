"""Strict JAX settings for every test. JAX_ENABLE_X64=1 runs the suite in float64."""

import gc
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

FILE_LIBRARIES = "msgspec", "pyarrow", "xopen"

# Tracing makes many objects that stay alive, so frequent collection only costs time.
gc.set_threshold(500_000)
# Several test processes may share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")


def pytest_generate_tests(metafunc):
    """`dtype` is each precision in turn, or the suite's own where compiling takes long."""
    if "dtype" in metafunc.fixturenames:
        dtypes = [np.float32, np.float64]
        if metafunc.definition.get_closest_marker("one_precision"):
            dtypes = [dtypes[jax.config.jax_enable_x64]]
        metafunc.parametrize("dtype", dtypes, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """The numerical tests also run from a checkout that lacks the libraries for files."""
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name not in FILE_LIBRARIES:
            raise
        pytest.skip(f"{error.name} is not installed")


@pytest.fixture
def dtype(request):
    with jax.enable_x64(request.param is np.float64):
        yield request.param


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles."""
    seen = []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("JAXCHIN_DATA"):
        pytest.skip("JAXCHIN_DATA does not name a folder of the public tables")
    return Path(os.environ["JAXCHIN_DATA"]).resolve()


def pytest_addoption(parser):
    parser.addoption(
        "--small", action="store_true", help="run each benchmark once, at a small size"
    )
    parser.addoption("--update-docs", action="store_true", help="rewrite the docs' command output")
