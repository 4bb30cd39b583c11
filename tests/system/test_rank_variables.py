"""The variables from which scripts learn their place in a job."""

import pytest

from shell import run

OPEN_MPI = " ".join(
    f"$OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")
)
MPICH = "$PMI_RANK $PMI_SIZE $MPI_LOCALRANKID $MPI_LOCALNRANKS"
OTHERS = "$PMIX_RANK $OMPI_UNIVERSE_SIZE $OMPI_COMM_WORLD_NODE_RANK $MPI_LOCALNRANKS"


@pytest.mark.parametrize("names", [OPEN_MPI, MPICH, OTHERS])
def test_ranks_find_their_place_on_each_host(hosts, mpirun, names):
    show = ["sh", "-c", f"echo {names}"]
    output = hosts.run(mpirun, "-H", "host2,host1,host2", "-n", 2, *show, ":", *show).stdout
    assert sorted(output.splitlines()) == ["0 3 0 2", "1 3 0 1", "2 3 1 2"]


def test_a_nested_job_sees_nothing_of_the_outer_one(mpirun, mpich, scenarios):
    script = f'echo {OPEN_MPI} {MPICH} "[$PMI_FD$PMI_HOSTNAME$OMPI_APP_CTX_NUM_PROCS]"; "$0" hello'
    inner = [mpirun, "-n", 1, "sh", "-c", script, scenarios]
    for outer in (mpirun, mpich / "bin/mpiexec"):
        output = run(outer, "-n", 2, *inner, env={"OMPI_APP_CTX_NUM_PROCS": 2}).stdout
        assert (
            sorted(output.splitlines()) == ["0 1 0 1 0 1 0 1 []"] * 2 + ["rank 0 of 1, sum 0"] * 2
        )


def test_a_wrapper_that_drops_the_launchers_address_is_told_so(mpirun, scenarios):
    command = [mpirun, "-n", 2, "env", "-u", "PMIX_NAMESPACE"]
    errors = run(*command, scenarios, "hello", status=16).stderr
    assert "pass on the PMIX_ variables" in errors
    names = errors.splitlines()[0].split("unset ")[1].split(" (")[0].split(", ")
    output = run(*command, *(f"-u{name}" for name in names), scenarios, "hello").stdout
    assert output == "rank 0 of 1, sum 0\n" * 2


@pytest.mark.parametrize("prefixes", ["OMPI_ PMI_", "PMIX_", "OMPI_ PMI_ PMIX_"])
def test_a_child_with_a_cleared_environment_is_a_world_of_one(mpirun, compiled, prefixes):
    program = compiled("tests/system/cleared_child.c")
    assert run(mpirun, "-n", 2, program, *prefixes.split()).stdout == "child of size 1\n" * 2
