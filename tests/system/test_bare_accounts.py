"""Jobs in a bare container: a user that is in no list, folders that are missing, no loopback."""

import sys

import pytest

from shell import run

NOBODY = ["unshare", "--map-user=54321", "--map-group=54321", "env", "-u", "HOME", "-u", "USER"]
HELLO = ["rank 0 of 2, sum 1", "rank 1 of 2, sum 1"]


def test_a_user_needs_no_home_or_name_or_temporary_folder(mpirun, scenarios, transport):
    settings = transport | {"TMPDIR": "/absent"}
    script = 'printenv HOME; exec "$0" hello'
    result = run(*NOBODY, mpirun, "-n", 2, "sh", "-c", script, scenarios, env=settings)
    assert (sorted(result.stdout.splitlines()), result.stderr) == (HELLO, "")
    assert run(*NOBODY, scenarios, "hello", env=settings).stdout == "rank 0 of 1, sum 0\n"


def test_nor_does_the_python_package(build, mpirun):
    program = [sys.executable, "-c", "import troupe; print(troupe.world().size)"]
    settings = {"PYTHONPATH": build / "python", "TMPDIR": "/absent"}
    assert run(*NOBODY, mpirun, "-n", 2, *program, env=settings).stdout == "2\n2\n"


@pytest.mark.parametrize("flags", [[], ["-wdir", "/"]])
def test_the_working_folder_may_have_been_deleted(mpirun, scenarios, tmp_path, flags):
    command = ["sh", "-c", 'rmdir "$PWD" && exec "$@"', "-", mpirun, *flags, "-n", 2]
    result = run(*command, scenarios, "hello", cwd=tmp_path)
    assert sorted(result.stdout.splitlines()) == HELLO


def test_a_host_that_lacks_the_working_folder_runs_nothing(hosts, mpirun):
    script = 'mkdir /dev/shm/only && cd /dev/shm/only && "$0" -H host2 pwd'
    result = hosts.run("sh", "-c", script, mpirun, status=1)
    assert '"/dev/shm/only" on host2' in result.stderr
    assert result.stdout == ""


def test_loopback_being_down_is_named(mpirun, scenarios):
    offline = ["unshare", "--net", "--map-root-user"]
    (line,) = run(*offline, mpirun, "-n", 2, scenarios, "hello", status=1).stderr.splitlines()
    assert "loopback interface is down" in line
    assert run(*offline, scenarios, "hello").stdout == "rank 0 of 1, sum 0\n"
