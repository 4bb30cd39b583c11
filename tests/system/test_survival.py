"""Jobs that lose ranks and hosts, and one that runs for long."""

import random
import signal
import subprocess
from collections import Counter

import pytest

from rigs import with_dev_shm_at
from shell import OVER_TCP, environment_with, eventually, processes_with, run

ULFM = ["--with-ft", "ulfm"]


@pytest.fixture(scope="module")
def losses(compiled):
    return compiled("tests/system/losses.c")


def test_every_call(mpirun, losses, transport):
    result = run(mpirun, *ULFM, "-n", 4, losses, "every_call", env=transport)
    assert result.stdout.count("survived\n") == 3
    assert "(SIGKILL, Killed); the job goes on without it" in result.stderr


def test_a_revocation_reaches_every_wait(mpirun, losses, transport):
    assert run(mpirun, *ULFM, "-n", 3, losses, "revokes_midway", env=transport).stderr == ""


@pytest.mark.parametrize("victim", [0, 2])
def test_the_example(mpirun, compiled, victim):
    output = run(mpirun, *ULFM, "-n", 4, compiled("mpi-examples/survivor.c"), victim).stdout
    assert output.endswith("on 4 ranks: correct\n")


def test_a_job_with_no_survivor_fails(mpirun, losses):
    run(mpirun, *ULFM, "-n", 1, losses, "waits", "die", status=128 + signal.SIGKILL)


@pytest.mark.parametrize("count", [8, pytest.param(200, marks=pytest.mark.slow)])
def test_random_kills(mpirun, losses, transport, tmp_path, count):
    tally = Counter()
    for seed in range(10 * count):
        if tally["in start-up"] + tally["survived"] == count:
            break
        chance = random.Random(seed)
        size = chance.randint(2, 5)
        doom = {
            "DOOMED": chance.randrange(size),
            "DOOM_AFTER": chance.randint(1000, 20_000 if seed % 4 == 0 else 250_000),
        }
        result = subprocess.run(
            [*with_dev_shm_at(tmp_path), mpirun, *ULFM, "-n", str(size), losses, "churn"],
            env=environment_with(transport | doom | {"TMPDIR": tmp_path}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=30,
        )
        ends = [line for line in result.stdout.splitlines() if line.startswith("ended")]
        if result.returncode != 0:  # Until a rank has finished MPI_Init, the job needs it.
            assert result.returncode == 128 + signal.SIGALRM, (seed, result.stderr)
            assert "before it had finished MPI_Init" in result.stderr, (seed, result.stderr)
            tally["in start-up"] += 1
        else:
            assert ends[: size - 1] == ends[-1:] * (size - 1), (seed, result)
            assert ends, (seed, result)
            assert result.stderr.count("goes on without") <= 1, (seed, result.stderr)
            tally["survived" if result.stderr else "too late"] += 1
    print(tally)
    assert tally["in start-up"] + tally["survived"] == count
    assert tally["survived"] > 0
    assert eventually(lambda: not processes_with(f"TMPDIR={tmp_path}\0"))
    assert list(tmp_path.iterdir()) == []


def cut_off(hosts, host):
    hosts.run("on-host", host, "ip", "link", "set", "eth0", "down")


def test_a_busy_host_is_not_lost(hosts, mpirun, losses):
    result = hosts.run(
        mpirun, "-H", "host1,host2", losses, "waits", 4, env={"TROUPE_SILENCE_LIMIT": 2}
    )
    assert (result.stdout, result.stderr) == ("ready\nready\nno error (MPI_SUCCESS)\n", "")


def test_a_partition_ends_a_wait(hosts, mpirun, losses):
    command = [mpirun, "-H", "host1,host2", losses, "waits", 50]
    with hosts.start(*command, env={"TROUPE_SILENCE_LIMIT": 3}) as job:
        assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
        cut_off(hosts, "host2")
        assert "rank 1 " in next(line for line in job.stdout if "MPIX_ERR_PROC_FAILED" in line)
        assert job.wait() != 0
    assert eventually(lambda: not hosts.newcomers())


def test_both_sides_of_a_partition_go_on(hosts, mpirun, losses):
    command = [mpirun, *ULFM, "-H", "host1:2,host2", losses, "waits", 3]
    with hosts.start(*command, env={"TROUPE_SILENCE_LIMIT": 3}) as job:
        assert [job.stdout.readline() for _ in range(3)] == ["ready\n"] * 3
        cut_off(hosts, "host2")
        assert job.communicate()[0].count("MPIX_ERR_PROC_FAILED") == 2
        assert job.returncode == 0
    assert eventually(lambda: not hosts.newcomers())


@pytest.mark.parametrize(("options", "status"), [([], 1), (ULFM, 0)])
def test_an_agent_that_goes_silent_is_given_up(hosts, mpirun, losses, options, status):
    command = [mpirun, *options, "-H", "host1,host2", losses, "waits", 50]
    with hosts.start(*command, env={"TROUPE_SILENCE_LIMIT": 2}) as job:
        assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
        run("kill", "-STOP", hosts.find("troupe-agent", "host2"))
        assert "host2 has gone silent" in job.stderr.readline()
        assert job.wait() == status


@pytest.mark.parametrize("seconds", [3, pytest.param(600, marks=pytest.mark.slow)])
def test_memory_and_descriptors_stay_flat(mpirun, compiled, seconds):
    command = [mpirun, "-n", 8, compiled("tests/system/soak.c"), "soak", seconds]
    result = run(*command, env=OVER_TCP | {"TROUPE_NODE_SIZE": 4}, timeout=seconds + 60)
    print(result.stdout, result.stderr)
    memory, descriptors = zip(
        *(map(int, line.split()) for line in result.stdout.splitlines()), strict=True
    )
    assert max(memory[5:]) <= 1.1 * max(memory[:5])
    assert max(descriptors[5:]) <= max(descriptors[:5])
