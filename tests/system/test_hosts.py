"""mpirun across test hosts."""

import os
import random
import signal

import pytest

from rigs import host_numbers, rig
from shell import eventually

AWKWARD = ["a b", "$HOME", "$(touch ran)", "`touch ran`", "'", '"', "", "; touch ran", "\\", "*"]


@pytest.mark.parametrize(
    "placement",
    ["host1:3,host2,host3:2", pytest.param("host2,host3:2,host2:2,host1", marks=pytest.mark.slow)],
)
def test_the_mpi_tests_pass_with_uneven_placement(hosts, mpirun, build, placement):
    hosts.run(mpirun, "-H", placement, "--bind-to", "none", build / "tests/mpi_tests")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-H host1,host2:3", "1222"),
        ("-hosts host3,host2 -ppn 2", "3322"),
        ("-host host1:2,host2:2 --map-by node -np 3", "121"),
        ("-machinefile file", "22313"),
        ("-H host1,10.77.0.1,host2,root@host2", "1122"),
    ],
)
def test_ranks_go_where_they_are_sent(hosts, mpirun, scenarios, tmp_path, flags, expected):
    (tmp_path / "file").write_bytes(
        b"\xef\xbb\xbf# nodes\r\nhost2\tslots=2\r\n\r\nhost3 # spare\r\nhost1:1\r\nhost3"
    )
    result = hosts.run(mpirun, *flags.split(), scenarios, "where", cwd=tmp_path)
    assert (host_numbers(result.stdout), result.stderr) == (expected, "")


def test_an_example_runs_on_32_hosts(mpirun, example):
    with rig("hosts", 32) as many:
        names = ",".join(f"host{number}" for number in range(1, 33))
        output = many.run(mpirun, "-H", names, "--bind-to", "none", example).stdout
    assert "32 ranks" in output
    assert output.endswith(": correct\n")


def test_words_arrive_as_typed(hosts, mpirun, tmp_path):
    folder = tmp_path / "it's a $folder"
    folder.mkdir()
    value = " ".join(AWKWARD) + "\nmore"
    script = 'printf "%s\\0" "$(pwd -P)" "$INHERITED" "$GIVEN" "$@"'
    command = ["-x", f"GIVEN={value}", "sh", "-c", script, "sh", *AWKWARD]
    result = hosts.run(mpirun, "-H", "host2", *command, cwd=folder, env={"INHERITED": value})
    assert result.stdout.split("\0") == [str(folder), value, value, *AWKWARD, ""]
    assert list(folder.iterdir()) == []


def test_a_host_name_is_never_run(hosts, mpirun, tmp_path):
    name = "$(touch ran) `touch ran`; touch ran"
    assert (
        f"cannot reach {name}:"
        in hosts.run(mpirun, "-H", name, "true", cwd=tmp_path, status=1).stderr
    )
    assert list(tmp_path.iterdir()) == []


def test_input_reaches_rank_zero_on_another_host(hosts, mpirun):
    data = random.Random(2).randbytes(5_000_001)
    assert hosts.run(mpirun, "-H", "host2,host3", "cat", input=data, text=False).stdout == data


def test_a_login_script_may_talk(hosts, mpirun, tmp_path):
    ssh = tmp_path / "chatty ssh"
    ssh.write_text('#!/bin/sh\nprintf "Welcome"\nexec on-host "$@"\n')
    ssh.chmod(0o755)
    result = hosts.run(mpirun, "-H", "host2", "hostname", env={"TROUPE_SSH": ssh})
    assert (result.stdout, result.stderr) == ("host2\n", "troupe: host2 says: Welcome\n")


@pytest.mark.parametrize(
    ("scenario", "status", "complaint"),
    [
        ("abort_job 42", 42, "rank 2 on host3 called MPI_Abort with code 42"),
        ("die 9", 137, "rank 1 on host2 was killed by signal 9"),
        ("exit_early 5", 5, "rank 1 on host2 exited with status 5"),
    ],
)
def test_a_failure_ends_the_job_everywhere(hosts, mpirun, scenarios, scenario, status, complaint):
    command = [mpirun, "-H", "host1,host2,host3", scenarios, *scenario.split()]
    assert complaint in hosts.run(*command, status=status).stderr
    assert eventually(lambda: not hosts.newcomers())


def test_a_signal_reaches_every_rank(hosts, mpirun):
    script = 'trap "echo got it; exit" INT; echo ready; while :; do sleep 0.1; done'
    with hosts.start(mpirun, "-H", "host1,host2,host3", "sh", "-c", script) as job:
        assert [job.stdout.readline() for _ in range(3)] == ["ready\n"] * 3
        os.kill(hosts.find("mpirun", "host1"), signal.SIGINT)
        assert job.stdout.read() == "got it\n" * 3
        assert job.wait() == 130


def test_user_signals_do_not_end_the_job(hosts, mpirun):
    script = 'trap "echo got it; exit 0" USR2; echo ready; while :; do sleep 0.1; done'
    with hosts.start(mpirun, "-H", "host1,host2", "sh", "-c", script) as job:
        assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
        for name, host in (
            ("troupe-keeper", "host2"),
            ("troupe-agent", "host2"),
            ("mpirun", "host1"),
        ):
            os.kill(hosts.find(name, host), signal.SIGUSR1)
        os.kill(hosts.find("mpirun", "host1"), signal.SIGUSR2)
        assert job.stdout.read() == "got it\n" * 2
        assert job.wait() == 0


def test_a_slow_reader_is_not_taken_for_a_silent_host(hosts, mpirun):
    ranks = "[ $PMIX_RANK = 1 ] && exec yes; sleep 0.3; exit 3"
    script = '"$0" -H host1,host2 sh -c "$1" | (sleep 4; cat >/dev/null)'
    (line,) = hosts.run("sh", "-c", script, mpirun, ranks).stderr.splitlines()
    assert "rank 0 on host1 exited with status 3" in line


@pytest.mark.parametrize(
    ("victim", "host"),
    [("mpirun", "host1"), ("troupe-agent", "host2"), ("troupe-keeper", "host2")],
)
def test_nothing_is_left_after_a_kill(hosts, mpirun, scenarios, victim, host):
    script = 'trap "" INT TERM; setsid sleep 100 & "$0" hang; true'
    with hosts.start(mpirun, "-H", "host1,host2,host3", "sh", "-c", script, scenarios) as job:
        assert all("sum 3" in job.stdout.readline() for _ in range(3))
        os.kill(hosts.find(victim, host), signal.SIGKILL)
        assert job.wait() != 0
        assert victim == "mpirun" or "agent on host2 died" in job.stderr.read()
    assert eventually(lambda: not hosts.newcomers())


@pytest.mark.parametrize(
    ("ssh", "complaint"),
    [
        ("on-host", "cannot reach absent: on-host ended before the agent started"),
        ("no-such-ssh", 'cannot reach host2: cannot run "no-such-ssh"'),
    ],
)
def test_no_rank_starts_if_a_host_is_out_of_reach(hosts, mpirun, ssh, complaint):
    command = [mpirun, "-H", "host1,host2,absent", "echo", "started"]
    result = hosts.run(*command, env={"TROUPE_SSH": ssh}, status=1)
    assert result.stdout == ""
    assert complaint in result.stderr
    assert eventually(lambda: not hosts.newcomers())


@pytest.mark.slow
def test_a_silent_host_is_named(hosts, mpirun, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text('#!/bin/sh\n[ "$1" = host3 ] && exec sleep 100\nexec on-host "$@"\n')
    ssh.chmod(0o755)
    result = hosts.run(mpirun, "-H", "host2,host3", "true", env={"TROUPE_SSH": ssh}, status=1)
    assert "cannot reach host3: there was no answer within 25 s" in result.stderr
    assert eventually(lambda: not hosts.newcomers())


def test_a_missing_folder_names_its_host(hosts, mpirun):
    errors = hosts.run(mpirun, "-H", "host2", "-wdir", "/absent", "true", status=1).stderr
    assert '"/absent" on host2' in errors


def test_a_script_may_run_one_mpi_program_after_another(hosts, mpirun, scenarios):
    script = '"$0" hello && "$0" hello'
    output = hosts.run(mpirun, "-H", "host1:2,host2", "sh", "-c", script, scenarios).stdout
    assert output.count("of 3, sum 3") == 6
