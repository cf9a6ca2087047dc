"""What only a real process shows: start-up, signals, pipes, several devices and several hosts."""

import io
import os
import select
import signal
import socket
import subprocess
import sys

import pandas as pd
import pytest

import jaxchin as jc
from jaxchin.cli.devices import own_gpus
from tests.conftest import ROOT
from tests.oracles import close

JAXCHIN = sys.executable, "-m", "jaxchin"
TWO_DEVICES = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


@pytest.fixture
def start(tmp_path):
    started = []

    def popen(*command, environment=None, **streams):
        settings = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        environment = os.environ | settings | (environment or {})
        started.append(
            subprocess.Popen(command, env=environment, text=True, cwd=tmp_path, **streams)
        )
        return started[-1]

    yield popen
    for process in started:
        process.kill()
        with process:
            pass


def finished(process):
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return out, err


def test_help_has_examples_and_imports_no_jax(start):
    out, err = finished(
        start(sys.executable, "-X", "importtime", *JAXCHIN[1:], "optimal", "--help")
    )
    assert "jaxchin optimal 5.76e23" in out
    assert not {"jax", "numpy"} & {line.rpartition("|")[2].strip() for line in err.splitlines()}


@pytest.mark.slow
def test_the_main_job_keeps_the_users_xla_flags_and_loads_no_reader(start, tmp_path):
    line = sys.executable, "-X", "importtime", *JAXCHIN[1:], "sensitivity", "--show", "bands"
    _, err = finished(start(*line, environment={"XLA_FLAGS": "--xla_dump_to=dump"}))
    assert "pyarrow" not in err
    assert any((tmp_path / "dump").iterdir())


@posix
def test_a_closed_pipe_and_an_unusable_cache_are_no_trouble(start, tmp_path):
    (tmp_path / "cache").write_text("A file, so that not even root can make a folder in it.")
    process = start(*JAXCHIN, "optimal", "1e20:1e25:20000", "--format", "csv")
    assert process.stdout.readline().startswith("budget,")
    process.stdout.close()
    assert process.stderr.read() == ""


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_standard_output_gets_one_sentence(start):
    with open("/dev/full", "w") as full:
        process = start(*JAXCHIN, "presets", stdout=full)
    assert process.stderr.read() == "Error: the output: No space left on device.\n"
    assert process.wait() == 1


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
@pytest.mark.slow
def test_a_long_job_shows_progress_and_a_signal_leaves_no_file(start, tmp_path, name):
    import pty

    screen, terminal = pty.openpty()
    line = "sensitivity --budgets 1e20:1e27:2M --device cpu --out bands.csv"
    # Under nohup the command would inherit an ignored hang-up, and rightly keep ignoring it.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    process = start(*JAXCHIN, *line.split(), stderr=terminal, environment={"TERM": "xterm"})
    signal.signal(signal.SIGHUP, inherited)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        while b"bands" not in shown.read(4096):
            pass
        while not any(path.stat().st_size for path in tmp_path.glob(".*.partial")):
            assert process.poll() is None
            if select.select([shown], [], [], 0.05)[0]:  # A full terminal would block it.
                shown.read(4096)
        process.send_signal(signal.Signals[name])
        assert process.wait(timeout=20) == 128 + signal.Signals[name]
    assert {path.name for path in tmp_path.iterdir()} <= {"cache"}


@pytest.mark.slow
def test_several_devices_give_one_devices_results(start):
    program = """
import jax, numpy as np, jaxchin as jc
samples, budgets = jc.preset().sample(0, 200), np.geomspace(1e20, 1e25, 7)
for analysis in (jc.sensitivity, jc.drivers):
    one = analysis(samples, budgets, chunk_size=400)
    several = analysis(samples, budgets, devices=jax.devices(), chunk_size=400)
    assert len(several.valid_fraction.sharding.device_set) == 3
    for a, b in zip(jax.tree.leaves(one), jax.tree.leaves(several)):
        np.testing.assert_array_equal(a, b)
total = lambda law, devices: jc.sensitivity(law, budgets, devices=devices).loss.sum()
one, several = (jax.grad(total)(samples, d).alpha for d in (None, jax.devices()))
np.testing.assert_allclose(one, several, 1e-5)
"""
    finished(
        start(sys.executable, "-c", program, environment=TWO_DEVICES | {"JAX_NUM_CPU_DEVICES": "3"})
    )


@pytest.mark.slow
def test_two_processes_give_one_devices_results(start, float64):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    line = f"sensitivity --budgets 1e20:1e26:7 --format csv --coordinator {address} --processes 2"
    processes = [
        start(*JAXCHIN, *line.split(), "--process-id", rank, environment=TWO_DEVICES)
        for rank in "01"
    ]
    (first, _), (second, _) = map(finished, processes)
    assert second == ""
    table = pd.read_csv(io.StringIO(first))
    expected = jc.sensitivity(jc.preset(), table.budget[::3]).to_pandas()
    close(table[list(expected)], expected, 1e-13)


@pytest.mark.slow
def test_the_example_runs(start):
    out, _ = finished(start(sys.executable, ROOT / "examples/differentiate.py"))
    assert out == "Spend $3.0M, on 48B parameters.\n"


@pytest.mark.parametrize(
    ("visible", "tasks", "more", "expected"),
    [
        (8, "1(x2)", {}, [0, 1, 2, 3, 4, 5, 6, 7]),
        (8, "8(x2)", {"SLURM_LOCALID": "3"}, [3]),
        (8, "8,2", {"SLURM_LOCALID": "1"}, [4, 5, 6, 7]),
        (1, "8(x2)", {"SLURM_LOCALID": "5", "SLURM_GPUS_PER_TASK": "1"}, [0]),
        (2, "2(x2)", {"SLURM_LOCALID": "1", "SLURM_GPUS_PER_TASK": "h100:2"}, [0, 1]),
        (0, "2(x2)", {}, None),
    ],
)
def test_a_slurm_task_takes_its_share_of_the_gpus(visible, tasks, more, expected):
    environment = {"SLURM_NODEID": "1", "SLURM_LOCALID": "0", "SLURM_STEP_TASKS_PER_NODE": tasks}
    environment["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(visible)))
    assert own_gpus(environment | more) == expected


@pytest.mark.slow
def test_a_platform_in_the_environment_never_ends_in_a_traceback(start):
    named = {"JAX_PLATFORMS": "", "JAX_PLATFORM_NAME": "gpu"}
    assert "2.78B" in finished(start(*JAXCHIN, "optimal", "1e21", environment=named))[0]
    hidden = {"JAX_PLATFORMS": "cuda", "CUDA_VISIBLE_DEVICES": ""}
    error = start(*JAXCHIN, "optimal", "1e21", environment=hidden).communicate()[1]
    assert error.splitlines()[-1].startswith("Error: JAX cannot start JAX_PLATFORMS=cuda")


@pytest.mark.slow
def test_a_torn_cache_entry_is_replaced(start, tmp_path):
    first = finished(start(*JAXCHIN, "optimal", "1e21"))
    entries = list((tmp_path / "cache/jaxchin").glob("*-cache"))
    for entry in entries:
        os.truncate(entry, 100)
    assert finished(start(*JAXCHIN, "optimal", "1e21")) == first
    assert min(entry.stat().st_size for entry in entries if entry.exists()) > 100


@posix
@pytest.mark.slow
def test_a_distributed_run_stops_on_sigterm(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    line = f"sensitivity 1e20:1e27:2M --out bands.csv --coordinator {address} --processes 1"
    process = start(*JAXCHIN, *line.split(), "--process-id", "0", environment=TWO_DEVICES)
    while not list(tmp_path.glob(".*.partial")):
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=0.1)
    process.terminate()
    assert process.wait(timeout=20) == 128 + signal.SIGTERM
