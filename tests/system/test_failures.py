"""How a job ends when something goes wrong."""

import os
import signal
import socket
from pathlib import Path

import pytest

from rigs import with_dev_shm_at
from shell import eventually, processes_with, run, start

HOST = socket.gethostname()


@pytest.mark.parametrize(("code", "status"), [(42, 42), (0, 0), (256, 1), (-1, 255)])
def test_abort_gives_its_code_and_loses_no_output(mpirun, scenarios, code, status):
    result = run(mpirun, "-n", 3, scenarios, "abort_job", code, status=status)
    expected = ["last words", "line from rank 0", "line from rank 1", "line from rank 2"]
    assert sorted(result.stdout.splitlines()) == ["another"] * 3 + ["banner"] * 3 + expected
    assert result.stderr == f"troupe: rank 2 on {HOST} called MPI_Abort with code {code}\n"


def test_abort_with_no_launcher(scenarios):
    result = run(scenarios, "abort_job", 7, status=7)
    assert result.stdout.endswith("last words")
    assert "MPI_Abort with code 7" in result.stderr


@pytest.mark.parametrize("cause", [signal.SIGKILL, signal.SIGSEGV])
def test_a_dead_rank_is_named(mpirun, scenarios, transport, cause, tmp_path):
    command = [mpirun, "-n", 3, scenarios, "die", int(cause)]
    result = run(*command, env=transport, status=128 + cause, cwd=tmp_path)
    assert f"rank 1 on {HOST} was killed by signal {int(cause)} ({cause.name}" in result.stderr


@pytest.mark.parametrize(("code", "status"), [(0, 1), (5, 5)])
def test_exit_without_finalize_ends_the_job(mpirun, scenarios, code, status):
    errors = run(mpirun, "-n", 3, scenarios, "exit_early", code, status=status).stderr
    assert f"rank 1 on {HOST} exited with status {code} without calling MPI_Finalize" in errors


def test_exit_without_init_ends_the_job(mpirun, scenarios):
    script = '[ $PMIX_RANK = 1 ] || exec "$0" hello'
    errors = run(mpirun, "-n", 2, "sh", "-c", script, scenarios, status=1).stderr
    assert f"rank 1 on {HOST} exited without calling MPI_Init" in errors


def test_failure_after_finalize_lets_the_others_finish(mpirun, scenarios):
    result = run(mpirun, "-n", 2, scenarios, "fail_after_finalize", 3, status=3)
    assert result.stdout == "rank 0 finished\n"


def test_an_error_is_fatal_by_default(mpirun, scenarios):
    errors = run(mpirun, "-n", 2, scenarios, "bad_argument", status=6).stderr
    assert "rank 1: MPI_Send: the destination rank is 17, but must be from 0 to 1" in errors


def test_a_call_after_finalize_says_so(scenarios):
    assert (
        "MPI_Barrier: MPI has been finalized" in run(scenarios, "call_too_late", status=16).stderr
    )


@pytest.mark.parametrize(
    ("victim", "cause"),
    [
        ("mpirun", signal.SIGINT),
        ("mpirun", signal.SIGTERM),
        ("mpirun", signal.SIGKILL),
        ("troupe-agent", signal.SIGKILL),
        ("sh", signal.SIGKILL),
    ],
)
def test_nothing_is_left_behind(mpirun, scenarios, transport, tmp_path, victim, cause):
    # Each rank is a script that ignores signals, and has a child that has left its session.
    script = 'trap "" INT TERM; setsid sleep 100 & "$0" hang; true'
    settings = transport | {"TMPDIR": tmp_path}
    marker = f"TMPDIR={tmp_path}\0"
    command = [*with_dev_shm_at(tmp_path), mpirun, "-n", 2, "sh", "-c", script, scenarios]
    with start(*command, env=settings) as job:
        assert all("sum 1" in job.stdout.readline() for _ in range(2))
        os.kill(min(id for id, name in processes_with(marker).items() if name == victim), cause)
        assert job.wait() != 0
    assert eventually(lambda: not processes_with(marker))
    assert list(tmp_path.iterdir()) == []


def test_a_death_under_a_wrapper_ends_the_job(mpirun, scenarios):
    script = '"$0" die 9; sleep 1000'
    errors = run(mpirun, "-n", 2, "sh", "-c", script, scenarios, status=1).stderr
    assert f"rank 1 on {HOST} ended without calling MPI_Finalize" in errors


def test_a_death_ends_the_job_while_its_output_is_stalled(mpirun, tmp_path):
    marker = f"TMPDIR={tmp_path}\0"
    script = "[ $PMIX_RANK = 0 ] && exec yes; sleep 0.5; kill -9 $$"
    with start(mpirun, "-n", 2, "sh", "-c", script, env={"TMPDIR": tmp_path}) as job:
        job.stdout.readline()
        assert eventually(lambda: "yes" not in processes_with(marker).values())
        assert "rank 1" in job.communicate()[1]


def test_ctrl_z_pauses_the_ranks(mpirun, tmp_path):
    with start(mpirun, "-n", 1, "sh", "-c", "echo $$; read a", env={"TMPDIR": tmp_path}) as job:
        status = Path(f"/proc/{int(job.stdout.readline())}/status")
        processes = processes_with(f"TMPDIR={tmp_path}\0")
        (head,) = (id for id, name in processes.items() if name == "mpirun")
        os.kill(head, signal.SIGTSTP)
        assert eventually(lambda: "stopped" in status.read_text())
        assert eventually(lambda: "stopped" in Path(f"/proc/{head}/status").read_text())
        os.kill(head, signal.SIGCONT)
        job.communicate("go on\n")
        assert job.returncode == 0
