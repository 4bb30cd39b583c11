"""MPI_Comm_spawn under Troupe's mpirun, and with no launcher."""

import os
import re
import signal
import sys
import uuid
from collections import Counter
from pathlib import Path

import pytest

from shell import OVER_TCP, eventually, processes_with, run, start

ULFM = ["--with-ft", "ulfm"]


@pytest.fixture(scope="module")
def spawning(compiled):
    return compiled("tests/system/spawning.c")


@pytest.fixture
def marked():
    """Settings for a job, of which nothing may be left afterwards."""
    marker = str(uuid.uuid4())
    yield {"MARKER": marker}
    assert eventually(lambda: not processes_with(marker)), processes_with(marker)


def hosts_of(output):
    return "".join(line.split()[1].removeprefix("host") for line in sorted(output.splitlines()))


def test_parents_and_children_merge(mpirun, spawning, transport, marked):
    settings = transport | marked | {"HAS_INPUT": 1}
    result = run(mpirun, "-n", 2, spawning, "where", 3, env=settings, input="not theirs")
    assert [line.split()[0:3:2] for line in sorted(result.stdout.splitlines())] == [
        [str(rank), "all=5"] for rank in range(3)
    ]
    assert result.stderr == ""


def test_a_program_with_no_launcher_spawns(spawning, marked):
    result = run(spawning, "where", 2, env=marked)
    assert (result.stdout.count("all=3"), result.stderr) == (2, "")
    assert not processes_with(marked["MARKER"])  # Its exit has waited for them.


@pytest.mark.parametrize("is_launched", [True, False])
def test_children_spawn(mpirun, spawning, is_launched):
    output = run(*[mpirun, "-n", 1] * is_launched, spawning, "generations", 5).stdout
    assert sorted(output.split()) == list("01234")


def test_info_keys(mpirun, spawning, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/child").symlink_to(spawning)
    keys = ["wdir", "/", "path", "bin", "appnum", 4, "env", "WORD=a=b", "arch", os.uname().machine]
    script = 'exec -a child "$0" "$@"'
    command = ["-H", "localhost:7", "-n", 1, "bash", "-c", script, spawning, "where", 1, *keys]
    output = run(mpirun, "--tag-output", *command, cwd=tmp_path).stdout
    assert output.startswith("[2,0]<stdout>: 0 ")
    assert output.endswith(" all=2 universe=7 app=4 word=a=b folder=/\n")


def test_a_soft_spawn_takes_the_free_slots(mpirun, spawning):
    command = [mpirun, "-H", "localhost:6", "-n", 1, spawning, "where", 20, "soft"]
    assert run(*command, "2:10:2").stdout.count("all=5") == 4
    assert run(*command, "9,7").stdout.count("all=8") == 7


def test_several_programs(mpirun, spawning):
    output = run(mpirun, "-H", "localhost:4", "-n", 1, spawning, "several_programs").stdout
    assert sorted(output.splitlines()) == ["0 app=0 [a b; $(c)]", "1 app=2 []", "2 app=2 []"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["./absent"], 'cannot run "./absent"'),
        (["true"], "exited without calling MPI_Init"),
        (["false"], "exited with status 1"),
        (["true", "wdir", "/absent"], 'cannot enter the working directory "/absent"'),
        (["true", "host", "elsewhere"], "cannot reach elsewhere"),
        (["true", "arch", "vax"], '"arch" is "vax"'),
        (["true", "soft", "3:9"], "allows no number from 1 to 2"),
    ],
)
@pytest.mark.parametrize("rank_count", [0, 2])
def test_parents_go_on_after_a_refusal(mpirun, spawning, marked, rank_count, arguments, words):
    launcher = [mpirun, "-n", rank_count] if rank_count else []
    result = run(*launcher, spawning, "refused", *arguments, env=marked | {"TROUPE_SSH": "false"})
    assert result.stdout.count(words) == max(rank_count, 1)
    assert result.stdout.count("(MPI_ERR_SPAWN)") == max(rank_count, 1)
    assert result.stderr == ""


def test_children_that_never_start_mpi_are_given_up(mpirun, spawning, marked, tmp_path):
    sleeper = tmp_path / "sleeper"
    sleeper.write_text("#!/bin/sh\nexec sleep 100\n")
    sleeper.chmod(0o700)
    settings = marked | {"TROUPE_CONNECT_TIMEOUT": 1}
    output = run(mpirun, "-n", 1, spawning, "refused", sleeper, env=settings).stdout
    assert "have not all called MPI_Init within TROUPE_CONNECT_TIMEOUT, which is 1 s" in output


@pytest.mark.parametrize(("how", "status"), [("abort", 7), ("exit", 5), ("kill", 137)])
def test_a_failing_child_ends_the_job_unless_it_has_disconnected(
    mpirun, spawning, marked, how, status
):
    result = run(mpirun, "-n", 2, spawning, "child_fails", how, env=marked, status=status)
    assert result.stderr.startswith(f'troupe: job 2 ("{spawning}"): rank 1 on ')
    scenario = "child_fails_after_disconnecting"
    result = run(mpirun, "-n", 2, spawning, scenario, how, env=marked, status=status)
    assert result.stdout == "2 go on\n" * 2
    assert run(spawning, scenario, how, env=marked, status=status).stdout == "1 go on\n"


def test_children_end_with_their_parents(mpirun, spawning, marked):
    run(mpirun, "-n", 1, spawning, "parent_fails", "exit", env=marked, status=5)
    run(spawning, "parent_fails", "exit", env=marked, status=5)


def test_a_parent_with_no_launcher_hears_of_a_dead_child(spawning, marked):
    with start(spawning, "parent_waits_for_failed_child", "kill", env=marked) as job:
        errors = job.communicate()[1]
    assert job.returncode > 0
    assert "was killed by signal 9" in errors
    assert re.search(r"MPI_\w+: process \d+ on \S+ has died.*MPIX_ERR_PROC_FAILED", errors), errors


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_signals_reach_the_children(mpirun, spawning, marked, number):
    with start(mpirun, "-n", 1, spawning, "waits", env=marked) as job:
        assert [job.stdout.readline() for _ in range(3)] == ["ready\n"] * 3
        names = processes_with(marked["MARKER"])
        os.kill(next(id for id, name in names.items() if name == "mpirun"), number)
        assert job.wait() != 0


def test_the_time_limit_reports_on_every_job(mpirun, spawning):
    errors = run(mpirun, "--timeout", 2, "-n", 1, spawning, "waits", status=124).stderr
    assert errors.count("status: who waits for whom") == 2


def test_what_finished_children_have_sent_arrives(mpirun, spawning, transport):
    result = run(mpirun, "-n", 1, spawning, "children_leave_first", env=transport)
    assert result.stderr == ""


def test_children_end_while_their_parents_compute(mpirun, spawning, transport):
    assert run(mpirun, "-n", 2, spawning, "children_retire", env=transport).stderr == ""


@pytest.mark.parametrize(
    ("scenario", "rank_count", "words"),
    [
        ("awaits_finalized_child", 1, "deadlock: "),
        ("deadlocks", 2, "in MPI_Barrier"),
        ("mismatches", 2, "MPI_ERR_NOT_SAME"),
        ("differs_in_root", 2, "rank 0 spawns with root 0 but rank 1 spawns with root 1"),
        ("leaves_a_barrier", 1, "MPI_Comm_disconnect"),
    ],
)
def test_mistakes_are_found_across_jobs(mpirun, spawning, scenario, rank_count, words):
    with start(mpirun, "-n", rank_count, spawning, scenario) as job:
        assert words in job.communicate()[1]
    assert 0 < job.returncode < 124


def test_children_fill_the_free_slots_of_the_hosts(hosts, mpirun, spawning):
    command = [mpirun, "-H", "host1:2,host2:2,host3", "-n", 1, spawning, "where"]
    assert hosts_of(hosts.run(*command, 4).stdout) == "1223"
    assert hosts_of(hosts.run(*command, 3, "host", "host3,host2").stdout) == "323"
    assert hosts_of(hosts.run(spawning, "where", 2, "host", "host2").stdout) == "22"
    assert eventually(lambda: not hosts.newcomers())


def test_a_pool_of_mpi4py(mpirun, tmp_path):
    (tmp_path / "pool.py").write_text(
        "from mpi4py.futures import MPIPoolExecutor\n"
        "if __name__ == '__main__':\n"
        "    with MPIPoolExecutor(2) as pool:\n"
        "        print(*pool.map(abs, range(-3, 0)))\n"
    )
    result = run(mpirun, "-n", 1, sys.executable, tmp_path / "pool.py")
    assert (result.stdout, result.stderr) == ("3 2 1\n", "")


@pytest.mark.parametrize("count", [8, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("settings", [{}, OVER_TCP], ids=["shared memory", "TCP"])
def test_children_die_at_random(mpirun, compiled, marked, settings, count):
    program = compiled("tests/system/doomed_spawns.c")
    result = run(mpirun, *ULFM, "-n", 2, program, 1, count, 25_000, env=settings | marked)
    tally = Counter(result.stdout.split())
    print(tally)
    assert tally.total() == count
    assert tally["whole"] < count


@pytest.mark.parametrize("count", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_parents_die_at_random(mpirun, compiled, marked, count):
    program = compiled("tests/system/doomed_spawns.c")
    for seed in range(count):
        settings = marked | (OVER_TCP if seed % 2 else {})
        result = run(mpirun, *ULFM, "-n", 3, program, seed, 4, 40_000, seed % 3, env=settings)
        assert result.stdout.endswith("whole\n"), (seed, result)
        assert "SIGALRM" in result.stderr


def resources_of(process):
    status = dict(
        line.split(":") for line in Path(f"/proc/{process}/status").read_text().splitlines()
    )
    return int(status["VmData"].split()[0]) << 10, len(os.listdir(f"/proc/{process}/fd"))


@pytest.mark.parametrize("count", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_rounds_leak_nothing(mpirun, spawning, marked, count):
    rank, launcher = [], []
    with start(mpirun, "-n", 2, spawning, "rounds", count, env=marked, timeout=300) as job:
        for _ in range(10):
            rank.append([int(word) for word in job.stdout.readline().split()])
            assert eventually(lambda: len(processes_with(marked["MARKER"])) == 5)
            names = processes_with(marked["MARKER"])
            head = next(id for id, name in names.items() if name == "mpirun")
            launcher.append(resources_of(head))
            job.stdin.write("\n")
            job.stdin.flush()
        assert job.wait() == 0
    print(rank, launcher)
    # A process keeps a number for each that it has ever met.
    assert rank[-1][0] - rank[1][0] < 65536 + 2 * count * 128
    assert launcher[-1][0] - launcher[1][0] < 512 << 10
    for rows, slack in (rank, 8), (launcher, 0):
        assert all(
            last <= first + slack for first, last in zip(rows[1][1:], rows[-1][1:], strict=True)
        )
