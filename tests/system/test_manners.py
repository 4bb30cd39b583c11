"""Troupe as a guest in someone's process, on an ordinary machine."""

import pytest

from shell import HERE, OVER_UCX, run, succeeds


@pytest.mark.parametrize(("ranks", "has_talked"), [(2, 0), (2, 1), (5, 1)])
def test_a_waiting_rank_sleeps(mpirun, scenarios, transport, ranks, has_talked):
    command = [mpirun, "-n", ranks, scenarios, "idle", has_talked]
    cpu_seconds = run(*command, env=transport).stdout.split()
    assert len(cpu_seconds) == ranks - 1
    assert max(map(float, cpu_seconds)) < 0.02 * 2


def test_no_signal_is_taken(mpirun, scenarios, transport):
    command = ["env", "--default-signal", mpirun, "-n", 2, scenarios, "handlers"]
    assert run(*command, env=transport).stdout == "handled:\n" * 2


@pytest.fixture(scope="module")
def changes_made(prefix, mpirun):
    """What MPI_Init changes in a process that uses UCX, under the given variables."""
    program = prefix.parent / "guest"
    run(prefix / "bin/mpicc", HERE / "guest.c", "-rdynamic", "-ldl", "-o", program)

    def changes(variables):
        result = run(mpirun, "-n", 3, program, env=OVER_UCX | variables)
        assert result.stderr == ""
        # That one is for the rank's children to inherit.
        return set(result.stdout.splitlines()) - {"variable _TROUPE_CLAIMED_RANK"}

    return changes


def test_the_environment_and_the_programs_signals_are_left_alone(changes_made, ucx):
    assert changes_made(ucx) == set()


def test_ucx_takes_only_the_signals_that_the_user_gives_it(changes_made, ucx):
    assert changes_made(ucx | {"UCX_HANDLE_ERRORS": "bt"}) == {"signal 11", "stack"}
    assert changes_made(ucx | {"UCX_DEBUG_SIGNO": "HUP"}) == {"signal 1"}


def test_fork_and_system_are_harmless(mpirun, scenarios, transport):
    result = run(mpirun, "-n", 2, scenarios, "fork_and_system", env=transport)
    expected = ["rank 0 of 1, sum 0", "rank 0 of 2, sum 1", "rank 1 of 2, sum 1"] * 2
    assert sorted(result.stdout.splitlines()) == sorted(expected)
    assert result.stderr == ""


def test_ucx_is_loaded_only_between_nodes(mpirun, scenarios, transport):
    libraries = run(mpirun, "-n", 2, scenarios, "print_libraries", env=transport).stdout
    assert ("libucp" in libraries) == bool(transport)


@pytest.mark.parametrize("node_size", [0, 2])
def test_works_with_cross_memory_copies_forbidden(mpirun, scenarios, tmp_path, node_size):
    run("cc", HERE / "restricted.c", "-o", tmp_path / "restricted")
    command = [tmp_path / "restricted", mpirun, "-n", 4, scenarios, "large_exchange"]
    assert run(*command, env={"TROUPE_NODE_SIZE": node_size}).stdout == "0 wrong\n" * 4


@pytest.mark.parametrize("node_size", [0, 2])
def test_works_with_a_tiny_dev_shm(mpirun, scenarios, node_size):
    private_mounts = ["unshare", "--mount", "--map-root-user"]
    if not succeeds(*private_mounts, "true"):
        pytest.skip("cannot make a mount namespace here")
    script = 'mount -t tmpfs -o size=1m tmpfs /dev/shm && exec "$0" -n 4 "$1" large_exchange'
    command = [*private_mounts, "sh", "-c", script, mpirun, scenarios]
    assert run(*command, env={"TROUPE_NODE_SIZE": node_size}).stdout == "0 wrong\n" * 4
