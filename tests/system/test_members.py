"""Worlds formed by cards, with no launcher."""

import ctypes
import os
import re
import socket
import sys

import pytest

from shell import OVER_TCP, ROOT, run


@pytest.mark.parametrize("settings", [{}, OVER_TCP | {"TROUPE_NODE_SIZE": 2}])
def test_the_example(prefix, tmp_path, settings):
    program = tmp_path / "no_launcher"
    run(prefix / "bin/mpicxx", ROOT / "mpi-examples/no_launcher.cpp", "-o", program)
    result = run(program, 5, env=settings | {"PMI_SIZE": 7, "SLURM_STEP_NUM_TASKS": 7})
    expected = [f"rank {rank} of 5: the ranks add up to 10" for rank in range(5)]
    assert (sorted(result.stdout.splitlines()), result.stderr) == (expected, "")


@pytest.mark.parametrize("rounds", [15, pytest.param(200, marks=pytest.mark.slow)])
def test_survivors_name_the_dead_and_form_a_new_world(build, transport, rounds):
    settings = transport | {"PYTHONPATH": build / "python"}
    run(sys.executable, ROOT / "tests/python/kill_members.py", rounds, env=settings, timeout=300)


# Not over UCX, which may abort a process whose peer dies while the two are connecting.
@pytest.mark.parametrize("transport", [{}, OVER_TCP], ids=["shared memory", "TCP"])
@pytest.mark.parametrize("kills", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_kills_during_reforms_leave_nothing_behind(build, transport, kills):
    script, settings = ROOT / "tests/python/reforms.py", {"PYTHONPATH": build / "python"}
    result = run(sys.executable, script, "kill", kills, env=transport | settings, timeout=300)
    assert (result.stdout, result.stderr) == (f"{kills} kills\n", "")


@pytest.mark.parametrize(
    "scenario", ["comm_world", "stale_card", pytest.param("repeat", marks=pytest.mark.slow)]
)
def test_reforms(build, scenario):
    settings = {"PYTHONPATH": build / "python"}
    run(sys.executable, ROOT / "tests/python/reforms.py", scenario, env=settings, timeout=120)


def test_further_worlds_cost_little(compiled, transport):
    lines = run(compiled("tests/system/further_worlds.c"), env=transport).stdout.splitlines()
    (descriptors, probe), (more_descriptors, later_probe) = (map(int, x.split()) for x in lines)
    assert more_descriptors - descriptors <= 31
    assert later_probe < 2 * probe  # Polling each world would take 30 times as long.


@pytest.mark.parametrize(
    "scenario",
    [
        "one_tag",
        "one_group_from_two_worlds",
        "intercommunicators",
        "closing_with_a_send_pending",
        "closing_on_a_stalled_peer",
    ],
)
def test_several_worlds(compiled, transport, scenario):
    assert run(compiled("tests/system/several_worlds.c"), scenario, env=transport).stderr == ""


def test_a_partial_world_outlasts_a_stalled_and_a_dead_member(build, transport):
    settings = transport | {"PYTHONPATH": build / "python"}
    result = run(sys.executable, ROOT / "tests/python/partial_worlds.py", env=settings)
    parting, death = result.stdout.splitlines()
    assert "rank 7 has disconnected: it has stalled" in parting
    assert re.search(r"rank 500 \(.*\) has died", death)


def test_mistakes_are_named(prefix):
    assert run(sys.executable, __file__, prefix / "lib/libmpi_abi.so.1").stdout.splitlines() == [
        "the card of rank 1 is unreadable: a peer's card is damaged, or is not a card",
        "the card of rank 1 is in the list twice (MPI_ERR_ARG)",
        "this member's latest card is not among the 1 given",
        "the time-out is -1, but must be 0 or more seconds (MPI_ERR_ARG)",
        "the cards of ranks 0 and 1 are from one process, which can be only one member of a world "
        "(MPI_ERR_ARG)",
        "rank 1 has not joined in time",
        "joined",
    ]


AFTER_INIT = """
from ctypes import CDLL, c_buffer, c_void_p
import sys
mpi, text, number = CDLL(sys.argv[1]), c_buffer(512), c_buffer(8)
no_info, errors_return = c_void_p(0x130), c_void_p(0x143)
mpi.MPI_Init(None, None)
mpi.MPI_Error_string(mpi.troupe_create_member(number), text, number)
print(text.value.decode())
mpi.MPI_Finalize()
mpi.MPI_Error_string(mpi.MPI_Session_init(no_info, errors_return, number), text, number)
print(text.value.decode())
"""


def test_a_launched_rank_is_told_why_it_cannot_join_again(prefix, mpirun):
    command = [sys.executable, "-c", AFTER_INIT, prefix / "lib/libmpi_abi.so.1"]
    output = run(mpirun, "-n", 2, *command).stdout
    assert output.count("needs MPI_THREAD_MULTIPLE") == 2
    assert output.count("MPI_Finalize has left the job") == 2


def make_mistakes(mpi):
    def create():
        member = ctypes.c_void_p()
        assert mpi.troupe_create_member(ctypes.byref(member)) == 0
        return member, ctypes.string_at(mpi.troupe_card(member))

    def join(member, *cards, timeout=0.1):
        comm, length, text = ctypes.c_void_p(), ctypes.c_int(), ctypes.create_string_buffer(512)
        array, seconds = (ctypes.c_char_p * len(cards))(*cards), ctypes.c_double(timeout)
        code = mpi.troupe_join(member, len(cards), array, seconds, ctypes.byref(comm))
        mpi.MPI_Error_string(code, text, ctypes.byref(length))
        words = text.value.decode().partition("troupe_join: ")[2].partition(";")[0]
        print(re.sub(r" \(process .*?\)", "", words) if code else "joined")

    mpi.troupe_card.restype = ctypes.c_void_p
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork() == 0:  # It gives a card, and never joins.
        near.close()
        far.send(create()[1])
        far.recv(1)
        os._exit(0)
    (member, card), (other, other_card) = create(), create()
    join(member, card, other_card[:-3])
    join(member, card, card)
    join(member, other_card)
    join(member, card, timeout=-1)
    join(member, card, other_card)
    join(member, card, near.recv(1 << 16))
    join(other, other_card + b"\r\n")
    for each in member, other:
        assert mpi.troupe_leave(ctypes.byref(each), ctypes.c_double(1)) == 0


if __name__ == "__main__":
    make_mistakes(ctypes.CDLL(sys.argv[1]))
