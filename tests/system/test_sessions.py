"""A session waits only for the members of the communicators that it makes."""

import pytest

from shell import run


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("tests/system/sessions.c")


@pytest.mark.parametrize(("late", "option"), [(0, ""), (2, "init")])
def test_a_communicator_needs_only_its_members(mpirun, program, transport, tmp_path, late, option):
    result = run(mpirun, "-n", 3, program, late, tmp_path / "go", option, env=transport)
    assert (result.stdout, result.stderr) == ("3\n" * 3, "")


def test_a_whole_host_may_be_late(hosts, mpirun, program, tmp_path):
    result = hosts.run(mpirun, "-H", "host1,host2,host3:2", program, 0, tmp_path / "go")
    assert (result.stdout, result.stderr) == ("4\n" * 4, "")


def test_under_pmi_what_involves_no_other_rank_is_local(mpich, program, transport, tmp_path):
    command = [mpich / "bin/mpiexec", "-n", 3, program, 0, tmp_path / "go", "self"]
    assert run(*command, env=transport).stdout == "3\n" * 3
