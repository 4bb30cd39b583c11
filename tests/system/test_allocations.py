"""mpirun where a scheduler other than Slurm, or Kubernetes' MPI operator, gives the hosts."""

import pytest

from rigs import host_numbers


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("PBS_NODEFILE", "host1\nhost2\nhost2\n"),
        ("PE_HOSTFILE", "host1 1 all.q@host1 UNDEFINED\nhost2 2 all.q@host2 UNDEFINED\n"),
    ],
)
def test_ranks_fill_the_allocation(hosts, mpirun, scenarios, tmp_path, variable, text):
    (tmp_path / "file").write_text(text)
    for flags, expected in (([], "122"), (["-N", 1], "12"), (["-H", "host3"], "3")):
        result = hosts.run(mpirun, *flags, scenarios, "where", env={variable: tmp_path / "file"})
        assert (host_numbers(result.stdout), result.stderr) == (expected, "")


def test_what_the_scheduler_chose_for_one_host_stays_there(hosts, mpirun):
    settings = {"LSB_MCPU_HOSTS": "host1 1 host2 1", "CUDA_VISIBLE_DEVICES": "3"}
    show = ["sh", "-c", 'echo $TMPDIR "[$CUDA_VISIBLE_DEVICES]"']
    output = hosts.run(mpirun, *show, env=settings).stdout
    assert sorted(output.splitlines()) == ["/run/hosts/host1/tmp [3]", "/run/hosts/host2/tmp []"]
    assert (
        hosts.run(mpirun, "-x", "CUDA_VISIBLE_DEVICES", *show, env=settings).stdout.count("[3]")
        == 2
    )


def test_this_host_is_known_by_its_full_name(hosts, mpirun):
    script = (
        'printf "10.77.0.1 host1.here\\n10.77.0.2 host1.there\\n" >>/etc/hosts; '
        '"$0" -H HOST1.here hostname && "$0" -H host1.there hostname'
    )
    result = hosts.run("sh", "-c", script, mpirun, env={"TROUPE_SSH": "false"}, status=1)
    assert result.stdout == "host1\n"
    assert "cannot reach host1.there" in result.stderr


def test_the_operators_file_and_options_for_ssh_are_used(hosts, mpirun, tmp_path):
    (tmp_path / "file").write_text("host2 slots=2\n")
    (tmp_path / "ssh").write_text('#!/bin/sh\necho "$1 $2 $3" >&2\nexec on-host "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    settings = {
        "OMPI_MCA_orte_default_hostfile": tmp_path / "file",
        "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
        "TROUPE_SSH": "",
    }
    result = hosts.run("sh", "-c", 'PATH=$1:$PATH "$0" hostname', mpirun, tmp_path, env=settings)
    assert (result.stdout, result.stderr) == ("host2\n" * 2, "-o ConnectionAttempts=10 host2\n")
