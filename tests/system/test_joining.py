"""Worlds with no launcher and no Ray: through a store, on Dask, and in multiprocessing."""

import sys

import pytest

import ray_cluster
from manual import python_of
from shell import PYTEST, ROOT, run

SUITES = ROOT / "tests/python/joining"


@pytest.fixture
def on_loopback(build, tmp_path):
    settings = ray_cluster.quiet_settings(tmp_path) | {"PYTHONPATH": build / "python"}
    isolation = ray_cluster.only_loopback()
    return lambda *words, **options: run(*isolation, *words, env=settings, timeout=180, **options)


@pytest.fixture
def script(tmp_path):
    def save(source):
        (path := tmp_path / "script.py").write_text(source)
        return sys.executable, path

    return save


@pytest.mark.parametrize(
    ("suite", "marks"),
    [
        *((suite, "not slow") for suite in ("exchange", "join", "dask")),
        *(pytest.param(suite, "slow", marks=pytest.mark.slow) for suite in ("exchange", "dask")),
    ],
)
def test_suites(on_loopback, suite, marks, tmp_path):
    on_loopback(*PYTEST, "-m", marks, f"--basetemp={tmp_path}/inner", SUITES / f"test_{suite}.py")


@pytest.mark.parametrize("page", ["joining", pytest.param("dask", marks=pytest.mark.slow)])
def test_the_guide(on_loopback, script, page):
    on_loopback(*script(python_of(f"docs/{page}.md")))


def test_two_hosts_meet_in_a_folder(hosts, build, script, tmp_path):
    python, path = script("""
import sys, troupe
print(troupe.join("pair", int(sys.argv[1]), 2, sys.argv[2]).allreduce(1))
""")
    member = f"env PYTHONPATH={build}/python {python} {path}"
    both = f"on-host host2 {member} 0 {tmp_path}/store & {member} 1 {tmp_path}/store && wait $!"
    assert hosts.run("sh", "-c", both).stdout.replace("\n", "") == "22"
    assert list((tmp_path / "store").iterdir()) == []


def test_a_worker_of_multiprocessing_is_no_world_of_one(on_loopback, script):
    source = """
import multiprocessing, troupe
from concurrent.futures import ProcessPoolExecutor

def check(method):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        error = pool.submit(troupe.world).exception()
    assert isinstance(error, troupe.Error) and "worker of multiprocessing" in str(error), error

if __name__ == "__main__":
    check("fork")
    assert troupe.world().size == 1
    for method in ("fork", "spawn", "forkserver"):
        check(method)
"""
    on_loopback(*script(source))


@pytest.mark.parametrize("ranks", [None, 2], ids=["no launcher", "mpirun"])
def test_a_script_that_workers_run_anew_is_warned(on_loopback, build, script, ranks):
    source = """
import multiprocessing, troupe
comm = troupe.world()

def size():
    try:
        return troupe.world().size
    except troupe.Error:
        return "refused"

if __name__ == "__main__" and comm.rank == 0:
    for method in ("spawn", "fork"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(size))
"""
    launcher = [build / "bin/mpirun", "-n", ranks] if ranks else []
    result = on_loopback(*launcher, *script(source))
    assert result.stdout.split() == ["refused", "2" if ranks else "refused"]
    assert "script.py:3: RuntimeWarning: troupe.world: a new worker" in result.stderr


def test_a_member_that_fails_does_not_wait_for_the_others(on_loopback, script, tmp_path):
    source = """
import multiprocessing, sys, troupe

def take_part(rank):
    comm = troupe.join("pair", rank, 2, sys.argv[1])
    try:
        comm.barrier()
        comm.recv(0) if rank else 1 / 0
    except troupe.PeerLostError as error:
        print(error)

if __name__ == "__main__":
    for rank in range(2):
        multiprocessing.get_context("spawn").Process(target=take_part, args=[rank]).start()
"""
    said = on_loopback(*script(source), tmp_path / "store").stdout
    assert "rank 0" in said
    assert "closed the world" not in said
