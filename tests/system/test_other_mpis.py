"""Another MPI that mpirun cannot see beforehand forms one world, or is refused."""

import sys

import pytest

import conda_forge
import ray_cluster
from mpich_programs import library_for_mpich
from shell import run


@pytest.fixture(scope="module")
def library(mpich, tmp_path_factory):
    return library_for_mpich(mpich, tmp_path_factory.mktemp("library"))


@pytest.fixture
def launch(build):
    def launch(*words, ranks=2, **options):
        command = [*ray_cluster.only_loopback(), build / "bin/mpirun", "-n", ranks, *words]
        return run(*command, env={"PYTHONPATH": build / "python"}, **options)

    return launch


def python(source):
    return sys.executable, "-c", f"from ctypes import CDLL\n{source}"


def counting(library):
    return f"print(CDLL('{library}').count_ranks())"


def test_mpich_is_refused_though_a_wrapper_hides_its_status(launch, library):
    command = ["sh", "-c", '"$@"; true', "sh", *python(counting(library))]
    result = launch(*command, status=1)
    assert "was built for MPICH or Intel MPI, and would be a world of its own" in result.stderr
    assert ("add --abi mpich" in result.stderr, result.stdout) == (True, "")


def test_a_job_of_one_rank_may_use_another_mpi(launch):
    intel = conda_forge.install("impi_rt") / "lib/libmpi.so.12"
    assert launch(*python(f"print(CDLL('{intel}').MPI_Init(None, None))"), ranks=1).stdout == "0\n"


def test_the_advice_works(launch, library, mpich):
    script = f"{counting(library)}; CDLL(None).MPI_Finalize()"
    assert launch("--abi", "mpich", *python(script)).stdout == "2\n2\n"
    by_path = python(f"CDLL('{mpich}/lib/libmpi.so.12').MPI_Init(None, None)")
    assert "loaded by its path" in launch("--abi", "mpich", *by_path, status=1).stderr


def test_intel_mpi_is_refused_on_several_hosts(hosts, mpirun):
    program = conda_forge.install("impi_rt") / "bin/IMB-MPI1"
    errors = hosts.run(mpirun, "-H", "host1,host2", "env", program, "Barrier", status=1).stderr
    assert "was built for MPICH or Intel MPI" in errors


@pytest.mark.parametrize("version", [4, pytest.param(5, marks=pytest.mark.slow)])
def test_open_mpi_is_refused(launch, version):
    folder = f"{conda_forge.install('openmpi=5')}/lib/" if version == 5 else ""
    program = python(f"CDLL('{folder}libmpi.so.40').MPI_Init(None, None)")
    errors = launch("sh", "-c", '"$@"; true', "sh", *program, status=1).stderr
    assert "has started a program or library that was built for Open MPI" in errors


def test_loading_another_mpi_disturbs_nothing(launch, library):
    result = launch(*python(f"CDLL('{library}'); CDLL('libmpi.so.40'); print('ran')"))
    assert (result.stdout, result.stderr) == ("ran\nran\n", "")


def test_a_stranger_at_the_port_ends_no_job(launch):
    script = """import os, socket
host, port = os.environ["PMI_PORT"].split(":")
with socket.create_connection((host, int(port))) as connection:
    connection.sendall(b"cmd=initack pmiid=-1\\n")
    assert connection.recv(1) == b""
"""
    assert "refused a connection to mpirun's PMI port" in launch(*python(script)).stderr


def test_a_script_in_a_world_shares_it_with_a_library(launch, library):
    assert launch(*python(f"import troupe; troupe.world(); {counting(library)}")).stdout == "2\n2\n"


def test_another_mpi_beside_troupe_fails_the_rank(launch):
    intel = conda_forge.install("impi_rt") / "lib/libmpi.so.12"
    script = f"import troupe; troupe.world(); CDLL('{intel}').MPI_Init(None, None)"
    assert "has initialised another MPI" in launch(*python(script), status=1).stderr


def test_a_scripts_child_may_use_another_mpi_with_its_environment(launch):
    intel = conda_forge.install("impi_rt") / "lib/libmpi.so.12"
    child = list(python(f"print(CDLL('{intel}').MPI_Init(None, None))"))
    script = f"troupe.world(); subprocess.run({child}, env=dict(os.environ), check=True)"
    assert launch(*python(f"import os, subprocess, troupe; {script}")).stdout == "0\n0\n"
