"""Runs the suites of tests/python/ranks under mpirun, and scripts of its own."""

import json
import sys

import pytest

from shell import OVER_TCP, PYTEST, ROOT, run

SUITES = ROOT / "tests/python"


@pytest.fixture
def launch(build):
    def on_ranks(ranks, *words, env=None, **options):
        settings = {"PYTHONPATH": build / "python"} | (env or {})
        return run(build / "bin/mpirun", "-n", ranks, *words, env=settings, timeout=120, **options)

    return on_ranks


@pytest.mark.parametrize(
    ("ranks", "settings"),
    [(1, {}), (2, {}), (3, {}), (4, OVER_TCP | {"TROUPE_NODE_SIZE": 2})],
    ids=["alone", "two", "three", "two nodes"],
)
def test_arrays(launch, ranks, settings):
    launch(ranks, *PYTEST, SUITES / "ranks", env=settings)


@pytest.mark.parametrize(
    "framework", ["torch", "jax", pytest.param("tensorflow", marks=pytest.mark.slow)]
)
def test_frameworks(launch, framework):
    suites = [SUITES / "ranks/frameworks.py", SUITES / "ranks/gpu_arrays.py"]
    suites += SUITES.glob(f"ranks/{framework}_collectives.py")
    launch(2, *PYTEST, *suites, "-k", framework, "-m", "not slow")


@pytest.mark.slow
def test_layouts(build):
    run(*PYTEST, SUITES / "layouts", env={"PYTHONPATH": build / "python"}, timeout=120)


def test_importing_loads_no_framework(launch):
    source = "import sys, troupe; troupe.world().allreduce(1); print(*sys.modules)"
    loaded = launch(1, sys.executable, "-c", source).stdout.split()
    assert {"ray", "distributed", "torch", "jax", "tensorflow", "cupy", "mpi4py"}.isdisjoint(loaded)


@pytest.mark.parametrize(("ending", "status"), [("raise KeyError", 1), ("sys.exit(3)", 3)])
def test_a_script_that_fails_ends_the_job(launch, ending, status):
    source = f"import sys, troupe\nif troupe.world().rank: {ending}\ntroupe.world().barrier()"
    assert "rank 1" in launch(2, sys.executable, "-c", source, status=status).stderr


def test_a_deadlock_in_a_script(launch):
    source = """
import troupe
comm = troupe.world()
comm.barrier() if comm.rank else comm.recv(1, tag=3)
"""
    errors = launch(2, sys.executable, "-c", source, status=1).stderr
    assert "rank 0: in recv at <string>:4, waiting for a message from rank 1, tag 3" in errors
    assert "troupe.DeadlockError" in errors


def test_a_signal_handler_may_release_a_script(launch):
    source = """
import signal, troupe
comm = troupe.world()
signal.signal(signal.SIGALRM, lambda *_: comm.send(1, 1 - comm.rank))
signal.alarm(4)
comm.recv(1 - comm.rank)
comm.bcast(1, root=comm.rank)
"""
    errors = launch(2, sys.executable, "-c", source).stderr
    assert "collective 1" in errors
    assert "deadlock" not in errors


def test_a_mismatch_that_no_call_has_raised_is_reported_at_exit(launch):
    source = "import time, troupe; comm = troupe.world(); comm.bcast(1, comm.rank); time.sleep(1)"
    assert "collective 1" in launch(2, sys.executable, "-c", source).stderr


def test_a_script_outlives_a_rank_and_leaves_a_trace(launch, tmp_path):
    source = """
import os, numpy, troupe
comm = troupe.world()
if comm.rank == 1:
    os.kill(os.getpid(), 9)
try:
    comm.barrier()
except troupe.PeerLostError as error:
    print(error.rank, comm.shrink().allreduce(numpy.ones(5))[0])
"""
    settings = {"TROUPE_TRACE": tmp_path / "trace"}
    result = launch(3, "--with-ft", "ulfm", sys.executable, "-c", source, env=settings)
    assert result.stdout == "1 2.0\n" * 2
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    details = [event["args"] for event in events if event["name"] == "allreduce"]
    assert details == [{"route": "shared memory", "bytes": 40}] * 2


def test_a_script_may_end_with_work_left_over(launch):
    source = """
import os, threading, numpy, troupe
from mpi4py import MPI
comm = troupe.world()
threading.Thread(target=comm.recv, args=[0, 1], daemon=True).start()
kept = comm.irecv(0), comm.isend(numpy.ones(100_000), 1, 2)
if os.fork() == 0:
    try:
        comm.barrier()
    except troupe.Error as error:
        print(error)
else:
    os.wait()
"""
    result = launch(2, sys.executable, "-c", source)
    assert (result.stdout.count("forked"), result.stderr) == (2, "")


def test_device_arrays(launch, build):
    if not (stand_ins := build / "tests/device/stand_ins").exists():
        pytest.skip("Troupe was built without the CUDA toolkit")
    command = [ROOT / "tests/device/run", stand_ins, *PYTEST, "-s", SUITES / "ranks/devices.py"]
    said = launch(2, *command, env={"TROUPE_EXPLAIN": 1}).stderr
    assert "allreduce of device memory: staged, because the data is small" in said
    assert "allreduce of device memory: NCCL" in said or "ranks share a GPU" in said
