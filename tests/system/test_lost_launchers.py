"""No rank outlives its launcher, and a launcher outlives a short outage."""

import os
import signal
import sys
import time

import pytest

from shell import HERE, eventually, processes_with, run, start


def kill_at_once(processes):
    """None of them gets to clean up after another."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            os.kill(process, number)


@pytest.mark.parametrize(
    "script",
    ['"$0" hang; true', 'setsid --wait "$0" hang; true', "echo sum 1; sleep 100; true"],
    ids=["in MPI", "in a session of its own", "outside MPI"],
)
def test_ranks_end_when_every_part_of_mpirun_is_killed(mpirun, scenarios, tmp_path, script):
    marker = f"MARK={tmp_path}\0"
    with start(mpirun, "-n", 2, "sh", "-c", script, scenarios, env={"MARK": tmp_path}) as job:
        assert all("sum 1" in job.stdout.readline() for _ in range(2))
        found = processes_with(marker)
        # The agent first, since the head's death would wake it.
        kill_at_once(
            [id for name in ("troupe-agent", "mpirun") for id in found if found[id] == name]
        )
    assert eventually(lambda: not processes_with(marker))


def test_what_a_good_run_leaves_in_the_background_lives(mpirun, tmp_path):
    script = "(until [ -e go ]; do sleep 0.05; done; touch done) >/dev/null 2>&1 &"
    run(mpirun, "-n", 1, "sh", "-c", script, cwd=tmp_path)
    (tmp_path / "go").touch()
    assert eventually((tmp_path / "done").exists)


def test_a_rank_with_its_own_process_group_gets_signals(mpirun, tmp_path):
    script = 'trap "echo got it; exit" INT; echo ready; while :; do sleep 0.1; done'
    with start(mpirun, "-n", 1, "setsid", "sh", "-c", script, env={"MARK": tmp_path}) as job:
        job.stdout.readline()
        (head,) = (
            id for id, name in processes_with(f"MARK={tmp_path}\0").items() if name == "mpirun"
        )
        os.kill(head, signal.SIGINT)
        assert job.stdout.read() == "got it\n"


def test_ctrl_z_pauses_a_program_behind_a_wrapper(mpirun, tmp_path):
    def state_of(process):
        return run("cut", "-d ", "-f3", f"/proc/{process}/stat").stdout.strip()

    script = "sh -c 'echo $$; read a'; true"
    with start(mpirun, "-n", 1, "sh", "-c", script, env={"MARK": tmp_path}) as job:
        program = int(job.stdout.readline())
        (head,) = (
            id for id, name in processes_with(f"MARK={tmp_path}\0").items() if name == "mpirun"
        )
        os.kill(head, signal.SIGTSTP)
        assert eventually(lambda: state_of(program) == state_of(head) == "T")
        os.kill(head, signal.SIGCONT)
        job.communicate("go on\n")
        assert job.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("is_short", [True, False])
def test_the_link_to_an_agent_outlasts_an_outage_under_the_limit(hosts, mpirun, is_short):
    def set_port(*state):
        hosts.run("nsenter", "-t", 1, "-n", "ip", "link", "set", "port2", *state)

    settings = {
        "TROUPE_SSH": f"{sys.executable} {HERE / 'tcp_shell.py'}",
        "TROUPE_SILENCE_LIMIT": 5,
    }
    with hosts.start(mpirun, "-H", "host2", "sh", "-c", "echo ready; cat", env=settings) as job:
        assert job.stdout.readline() == "ready\n"
        set_port("nomaster")
        if is_short:
            time.sleep(4.5)
            set_port("master", "switch")
        output, errors = job.communicate("still here\n")
    if is_short:
        assert (output, errors, job.returncode) == ("still here\n", "", 0)
    else:
        assert "over the 5 s that TROUPE_SILENCE_LIMIT allows" in errors
        set_port("master", "switch")
        assert any(eventually(lambda: not hosts.newcomers()) for _ in range(6))
