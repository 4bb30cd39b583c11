"""What Troupe says of programs that disagree, deadlock, work by luck or are slow."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from shell import HERE, OVER_TCP, eventually, processes_with, run, start

NOT_SAME, OTHER, TRUNCATE, TYPE = 40, 16, 15, 3
STRICT = {"TROUPE_STRICT": 1}


def at(text):
    lines = (HERE / "mistakes.c").read_text().splitlines()
    return f"at mistakes.c:{next(n for n, line in enumerate(lines, 1) if text in line)}"


RECEIVES = [
    "troupe: deadlock: ",
    f"rank 0: in MPI_Recv {at('1 - rank, 5, WORLD, MPI')}, "
    "waiting for a message from rank 1, tag 5, on MPI_COMM_WORLD",
    "rank 1: in MPI_Recv .* from rank 0, tag 5",
]
SENDS = ["deadlock", "rank 1: in MPI_Send .*for rank 0 to receive its message, tag 6"]

# The ranks, the arguments, any settings, the exit status, and what must be said.
CASES = [
    (
        2,
        "counts_differ 300",
        {},
        NOT_SAME,
        [
            "MPI_Allreduce on MPI_COMM_WORLD, collective 12: "
            "rank 1 passed 300 x MPI_FLOAT but rank 0 passed 200 x MPI_FLOAT"
        ],
    ),
    (
        5,
        "counts_differ 1000000",
        {},
        NOT_SAME,
        ["rank 4 passed 1000000 x MPI_FLOAT but rank . passed 200 x"],
    ),
    (3, "counts_differ 0", {}, NOT_SAME, ["rank 2 passed 0 x MPI_FLOAT"]),
    (
        3,
        "operations_differ 100000",
        {},
        NOT_SAME,
        ["MPI_Iallreduce on .*rank 2 passed MPI_MAX but rank . passed MPI_SUM"],
    ),
    (
        3,
        "types_differ 4",
        {},
        NOT_SAME,
        ["rank 2 passed 4 x MPI_INT but rank . passed 4 x MPI_FLOAT"],
    ),
    (2, "all_are_roots 1", {}, NOT_SAME, ["rank 1 passed root 1 but rank 0 passed root 0"]),
    (2, "all_are_roots 100000", {}, NOT_SAME, ["rank 1 passed root 1 but rank 0 passed root 0"]),
    (2, "none_is_root", {}, NOT_SAME, ["rank 1 passed root 0 but rank 0 passed root 1"]),
    (
        2,
        "calls_differ",
        {},
        NOT_SAME,
        ["on solver, collective 1: rank 1 called MPI_Comm_split but rank 0 called MPI_Reduce"],
    ),
    (
        2,
        "root_leaves",
        {},
        NOT_SAME,
        ["rank 1 passed 3 x MPI_FLOAT but rank 0 passed 2 x MPI_FLOAT"],
    ),
    (
        2,
        "pair_differs",
        {},
        TRUNCATE,
        ["MPI_Gatherv on .*rank 1 sent 3 x MPI_FLOAT but rank 0 expected 2 x MPI_FLOAT"],
    ),
    (2, "roots_and_many_more", {}, NOT_SAME, ["MPI_COMM_WORLD, collective 1: "]),
    (2, "roots_and_free", {}, 0, ["warning: collective 1 .* never matched by this rank"]),
    (2, "extra_call_in_an_area", {}, 0, ["rank 1: warning: .* by rank 0, but never matched"]),
    (2, "roots_and_free_in_an_area", {}, 0, ["warning: .*collective .* never matched"]),
    (4, "cuts_differ", {}, NOT_SAME, ["MPI_Allgatherv on .*rank 3 passed other arguments"]),
    (3, "third_is_away", {}, NOT_SAME, ["rank 2 is back in MPI: .*passed 50000 x MPI_INT"]),
    (4, "slow_operation", {"TROUPE_PROGRESS_THREAD": 1}, 0, []),
    (2, "detaches_unreceived", {}, OTHER, ["rank 1: in MPI_Buffer_detach"]),
    (2, "agrees_alone", {}, OTHER, ["rank 0: in MPI_Wait .*all survivors of MPI_COMM_WORLD"]),
    (3, "legal_variety", {}, 0, []),
    (5, "both_receive", {}, OTHER, [*RECEIVES, "ranks 2-4: in MPI_Barrier .*collective 1"]),
    (3, "both_receive 1", {}, OTHER, RECEIVES),
    (2, "both_receive", {"THREADS": 1, "TROUPE_PROGRESS_THREAD": 1}, OTHER, RECEIVES),
    (2, "both_send 1000000", {}, OTHER, SENDS),
    (2, "both_send 1", {}, 0, []),
    (2, "both_send 1", STRICT, OTHER, SENDS),
    (
        3,
        "sender_has_finalized",
        {},
        OTHER,
        ["rank 0: in MPI_Probe .*any source, any tag", "ranks 1-2: in MPI_Finalize"],
    ),
    (
        2,
        "forms_differ",
        {},
        OTHER,
        ["rank 0: in MPI_Barrier", "rank 1: in MPI_Wait .*for MPI_Ibarrier on"],
    ),
    (2, "goes_on_after_deadlock", {}, 0, ["deadlock"]),
    (2, "thread_sends_late", {"THREADS": 1}, 0, []),
    (3, "slow_chain 4000", {}, 0, []),
    (2, "receives_as 0", {}, 0, []),
    (
        2,
        "receives_as 0",
        STRICT,
        TYPE,
        ["MPI_Recv: rank 0 sent 4 x MPI_INT with tag 9, but this rank receives it as MPI_FLOAT"],
    ),
    (2, "receives_as 1", STRICT, 0, []),
    (2, "receives_as 2", STRICT, 0, []),
    (2, "leaves_things", {}, 0, []),
    (
        2,
        "leaves_things",
        STRICT,
        0,
        [
            "rank 1: strict: unreceived message: 4 x MPI_INT from rank 0, tag 9, on MPI_COMM_WORLD",
            f"rank 0: strict: leaked request: from MPI_Isend {at('MPI_Isend')}",
            "rank 1: strict: leaked request: from MPI_Irecv .* from rank 0, tag 8",
        ],
    ),
]


@pytest.fixture(scope="module")
def mistakes(compiled):
    return compiled("tests/system/mistakes.c")


@pytest.fixture(scope="module", params=[{}, OVER_TCP], ids=["shared memory", "TCP"])
def results(request, mpirun, mistakes):
    """The cases mostly wait, so they run side by side."""
    with ThreadPoolExecutor(8) as pool:
        yield [
            pool.submit(
                run,
                mpirun,
                "-n",
                ranks,
                mistakes,
                *words.split(),
                env=request.param | settings,
                status=status,
                timeout=25,
            )
            for ranks, words, settings, status, _ in CASES
        ]


@pytest.mark.parametrize("index", range(len(CASES)), ids=[case[1] for case in CASES])
def test_what_is_said(results, index):
    errors, patterns = results[index].result().stderr, CASES[index][-1]
    assert [pattern for pattern in patterns if not re.search(pattern, errors)] == [], errors
    assert bool(errors) == bool(patterns), errors
    assert errors.count("troupe: deadlock") <= 1


STATUS = (
    r"rank 0: in MPI_Recv at mistakes.c:\d+, .* from rank 1, tag 3.*\n"
    r"  rank 1: in MPI_Recv.*\n  rank 2: outside MPI"
)


def test_a_time_out_says_who_waits_for_whom(mpirun, mistakes, transport):
    command = [mpirun, "--timeout", 2, "-n", 3, mistakes, "slow_chain", 30000]
    errors = run(*command, env=transport, status=124).stderr
    assert re.search(STATUS + ".*\n.*the 2 s that --timeout allows", errors)


def test_a_stopped_rank_is_shown_and_is_no_deadlock(mpirun, mistakes, tmp_path):
    marker = f"TMPDIR={tmp_path}\0"
    with start(mpirun, "-n", 3, mistakes, "slow_chain", 1000, env={"TMPDIR": tmp_path}) as job:
        assert [job.stdout.readline() for _ in range(3)] == ["ready\n"] * 3
        processes = processes_with(marker)
        last = max(id for id, name in processes.items() if name == "mistakes")
        (head,) = (id for id, name in processes.items() if name == "mpirun")
        os.kill(last, signal.SIGSTOP)
        for _ in range(5):  # Which takes longer than it does to find a deadlock.
            os.kill(head, signal.SIGUSR1)
            assert re.search(STATUS, "".join(job.stderr.readline() for _ in range(4)))
        os.kill(last, signal.SIGCONT)
        assert (job.communicate()[1], job.returncode) == ("", 0)
    assert eventually(lambda: not processes_with(marker))


def test_a_trace(mpirun, mistakes, tmp_path):
    settings = OVER_TCP | {"TROUPE_NODE_SIZE": 2, "TROUPE_TRACE": tmp_path / "a trace"}
    errors = run(mpirun, "-n", 4, mistakes, "slow_chain", 500, env=settings).stderr
    assert re.search(r"MPI_Recv +3 +\d\.\d+\n", errors)
    assert "Others waited most for rank 3" in errors
    events = json.loads((tmp_path / "a trace").read_text())["traceEvents"]
    details = {(event["pid"], event["name"]): event["args"] for event in events}
    assert details[0, "MPI_Recv"] == {"route": "shared memory", "bytes": 100, "peer": 1}
    assert details[2, "MPI_Send"] == {"route": "the network", "bytes": 100, "peer": 1}
    assert details[2, "MPI_Allreduce"] == {"route": "shared memory and the network", "bytes": 4000}


def test_a_trace_that_cannot_be_written_is_refused_at_the_start(mpirun, mistakes):
    result = run(
        mpirun, "-n", 2, mistakes, "slow_chain", env={"TROUPE_TRACE": "/none/x"}, status=OTHER
    )
    assert 'MPI_Init_thread: cannot write "/none/x", which TROUPE_TRACE names' in result.stderr
