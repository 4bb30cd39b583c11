"""Buffering, cancelling, costs, leaks and refusals, between real processes."""

import os
from pathlib import Path

import pytest

from rigs import require_root
from shell import run

NOT_SAME, OTHER = 40, 16


@pytest.fixture
def scenario(mpirun, compiled):
    program = compiled("tests/system/engine.c")
    return lambda ranks, *words, **options: run(mpirun, "-n", ranks, program, *words, **options)


def test_a_pair_buffers_far_more_than_an_equal_share(scenario, transport):
    scenario(8, "sends_first", 350, env=transport | {"TROUPE_UNEXPECTED_LIMIT": "1M"})


def test_a_deadlock_for_want_of_room_names_the_setting(scenario):
    result = scenario(2, "sends_first", 1100, env={"TROUPE_UNEXPECTED_LIMIT": "1M"}, status=OTHER)
    assert "raise TROUPE_UNEXPECTED_LIMIT, which is 1048576 bytes" in result.stderr


def test_a_wait_for_a_cancelled_send_needs_no_call_of_its_receivers(scenario, transport, tmp_path):
    scenario(2, "cancels", tmp_path / "returned", env=transport)


def test_a_receiver_on_another_host_is_woken_for_a_cancelled_send(
    mpirun, compiled, hosts, tmp_path
):
    program = compiled("tests/system/engine.c")
    hosts.run(mpirun, "-H", "host1,host2", program, "cancels", tmp_path / "returned")


@pytest.mark.parametrize("kind", ["cancelled", "claimed", "one_by_one", "awaited"])
def test_very_many_requests_end(scenario, kind):
    scenario(2, f"many_{kind}")


def test_a_receiver_finishes_while_its_sender_is_away(scenario, tmp_path):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > (2 if os.geteuid() == 0 else 0):
        pytest.skip("Yama forbids cross-memory attach")
    scenario(2, "absent_sender", tmp_path / "received")


@pytest.mark.parametrize("settings", [{}, {"KILLS": 1}], ids=["refused", "fatal"])
def test_a_receiver_waits_where_seccomp_forbids_reading_its_sender(mpirun, compiled, settings):
    programs = compiled("tests/system/restricted.c"), compiled("tests/system/engine.c")
    run(mpirun, "-n", 2, *programs, "absent_sender", env=settings)


def test_a_receiver_waits_for_a_sender_in_another_pid_namespace(mpirun, compiled):
    require_root()
    program = compiled("tests/system/engine.c")
    run(mpirun, "-n", 2, "unshare", "--pid", "--fork", program, "absent_sender")


def test_a_pair_takes_little_shared_memory(scenario):
    ranks = 32
    assert int(scenario(ranks, "all_pairs", 2048).stdout) < 16 * (ranks - 1)


def test_partitioned_tags_and_revocations_leave_nothing(scenario):
    scenario(2, "cycles")


@pytest.mark.parametrize("first_refused", [3, 4], ids=["SEEK_DATA", "SEEK_HOLE"])
def test_a_child_sees_the_heap_where_holes_cannot_be_sought(scenario, first_refused):
    scenario(1, "forks", first_refused)


@pytest.mark.parametrize(
    "call", ["MPI_Bcast", "MPI_Allreduce", "MPI_Iallreduce", "MPI_Comm_split", "MPI_Win_fence"]
)
def test_the_others_hear_of_a_rank_that_refuses_a_collective(scenario, call):
    lines = scenario(3, "refuses", call).stdout.splitlines()
    assert len(lines) == 2
    assert all("rank 0 took no part" in line and "MPI_ERR_NOT_SAME" in line for line in lines)


def test_mixed_types_are_compared_where_counts_vary(scenario):
    assert "mixed types" in scenario(2, "mixed_types_differ", status=NOT_SAME).stderr
