"""Other MPIs' launchers start Troupe's programs across two test hosts."""

import contextlib
import os
import shutil
import signal

import pytest

import conda_forge
from rigs import host_numbers
from shell import eventually

OPEN_MPI = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]


def hydra(prefix):
    ssh = ["-launcher", "ssh", "-launcher-exec", "/run/hosts/bin/on-host"]
    return ["env", "I_MPI_PIN=0", prefix / "bin/mpiexec.hydra", *ssh, "-hosts"]


@pytest.fixture(params=["Open MPI 4", "Open MPI 5", "MPICH", "Intel MPI"])
def launcher(request):
    """A command that lacks only the list of hosts and what follows it."""
    if request.param == "Open MPI 4":
        if not shutil.which("mpirun.openmpi"):
            pytest.skip("Debian's openmpi-bin is not installed")
        return ["mpirun.openmpi", *OPEN_MPI, "--mca", "plm_rsh_agent", "on-host", "-H"]
    if request.param == "Open MPI 5":
        mpirun = conda_forge.install("openmpi=5") / "bin/mpirun"
        return [mpirun, *OPEN_MPI, "--prtemca", "plm_ssh_agent", "on-host", "-H"]
    return hydra(conda_forge.install("mpich=5" if request.param == "MPICH" else "impi_rt"))


def test_an_example_runs_with_no_warning(hosts, launcher, example):
    result = hosts.run(*launcher, "host1:3,host2:1", "-n", 4, example)
    assert "4 ranks" in result.stdout
    assert result.stdout.endswith(": correct\n")
    assert result.stderr == ""


def test_ranks_know_their_nodes_and_programs(hosts, launcher, scenarios):
    programs = ["-n", 3, scenarios, "where", ":", "-n", 1, scenarios, "where"]
    if "-H" in launcher:  # Open MPI's hosts belong to one program.
        programs[5:5] = ["-H", "host2:2"]
    output = hosts.run(*launcher, "host1:2,host2:2", *programs).stdout
    assert host_numbers(output) == "1122"
    assert [line.split()[2] for line in sorted(output.splitlines())] == ["0", "0", "0", "1"]


def test_the_abort_code_reaches_the_launcher(hosts, launcher, scenarios):
    # On a busy machine Intel's launcher may write to a proxy that has ended, and die of SIGPIPE.
    command = ["env", "--ignore-signal=PIPE", *launcher, "host1:1,host2:1", "-n", 2]
    result = hosts.run(*command, scenarios, "abort_job", 42, status=42)
    assert "rank 1: called MPI_Abort with code 42" in result.stderr


@pytest.mark.parametrize("is_orphan", [0, 1])
def test_a_child_is_a_world_of_one(hosts, launcher, scenarios, is_orphan):
    program = [scenarios, "child_with_old_environment", is_orphan]
    command = [*launcher, "host1:1,host2:1", "-n", 2, *program]
    assert sorted(hosts.run(*command).stdout.splitlines()) == [
        *["rank 0 of 1, sum 0"] * 2,
        "rank 0 of 2, sum 1",
        "rank 1 of 2, sum 1",
    ]


def test_a_session_does_not_wait_for_a_late_rank(hosts, launcher, compiled, tmp_path):
    option = "members" if "-H" in launcher else "self"  # PMI-1 shares cards only in a barrier.
    program = [compiled("tests/system/sessions.c"), 2, tmp_path / "go", option]
    assert hosts.run(*launcher, "host1:1,host2:2", "-n", 3, *program).stdout == "3\n" * 3


def test_a_rank_behind_a_wrapper_ends_with_its_launcher(hosts, launcher, scenarios):
    wrapper = ["bash", "-c", 'setsid --wait "$0" hang; true', scenarios]
    with hosts.start(*launcher, "host1:1,host2:1", "-n", 2, *wrapper) as job:
        assert all("sum 1" in job.stdout.readline() for _ in range(2))
        for process, name in hosts.newcomers().items():
            if name not in ("scenarios", "setsid", "bash"):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
        assert job.wait() != 0
    assert eventually(lambda: not hosts.newcomers())


def test_a_launcher_spawns_through_pmix_or_says_that_it_cannot(hosts, launcher, compiled):
    spawning = compiled("tests/system/spawning.c")
    command = [*launcher, "host1:2,host2:2", "-n", 2]
    if "-H" in launcher:
        assert hosts.run(*command, spawning, "where", 2).stdout.count("all=4") == 2
        hosts.run(*command, compiled("tests/system/connecting.c"), "names")
    else:
        output = hosts.run(*command, spawning, "refused", spawning).stdout
        assert output.count("start the job with Troupe's mpirun") == 2
