"""UCX between test hosts: its versions, awkward networks, and troupe-info --check."""

import re

import pytest

import conda_forge
from rigs import rig


@pytest.fixture(params=["the system's UCX", "UCX 1.22"])
def ucx(request):
    """Settings that choose the version."""
    if request.param != "UCX 1.22":
        return {}
    return {"LD_LIBRARY_PATH": conda_forge.install("ucx=1.22") / "lib"}


def test_the_mpi_tests_pass_on_the_newer_ucx(hosts, mpirun, build):
    library = conda_forge.install("ucx=1.22") / "lib"
    options = ["-H", "host1:2,host2,host3", "--bind-to", "none"]
    command = [mpirun, *options, "-x", f"LD_LIBRARY_PATH={library}"]
    result = hosts.run(*command, build / "tests/mpi_tests", env={"TROUPE_EXPLAIN": 1})
    assert re.search(r"route: UCX 1\.22\S* over tcp/eth0,", result.stderr)


@pytest.mark.parametrize("placement", ["host1:3,host2", "host1,host2:3", "host1,host2,host3:2"])
@pytest.mark.parametrize("size", [8, 1 << 20])
def test_finalize_ends_at_any_placement(hosts, mpirun, scenarios, ucx, placement, size):
    result = hosts.run(mpirun, "-H", placement, scenarios, "one_message", size, env=ucx)
    assert (result.stdout, result.stderr) == ("", "")


@pytest.mark.slow
def test_ucx_never_calls_back_a_rank_that_has_finished(mpirun, scenarios):
    settings = {"LD_LIBRARY_PATH": conda_forge.install("ucx=1.22") / "lib"}
    for _ in range(100):  # The race has shown only on new hosts, and there in 1 run of 50.
        with rig("hosts", 2) as hosts:
            command = [mpirun, "-H", "host1,host2:3", scenarios, "one_message", 8]
            assert hosts.run(*command, env=settings).stdout == ""


@pytest.mark.parametrize("size", [8, 1 << 20])
def test_finalize_survives_a_message_that_nobody_receives(hosts, mpirun, scenarios, size):
    for _ in range(15):
        hosts.run(mpirun, "-H", "host1,host2", scenarios, "unreceived", size)


@pytest.mark.slow
def test_a_message_that_the_network_swallows_ends_the_job(hosts, mpirun, scenarios, ucx):
    for host in "host1", "host2":  # The switch between them drops frames of this size.
        hosts.run("on-host", host, "ip link set eth0 mtu 9000 gso_max_segs 1")
    command = [mpirun, "-H", "host1,host2", scenarios, "one_message", 4000]
    result = hosts.run(*command, env=ucx, status=58, timeout=30)
    assert re.search("cannot reach rank.*10.77.0.2", result.stderr)


def add_dead_end(hosts, kind, address_of):
    """Gives each host an interface that leads nowhere, and that UCX takes to be the fastest."""
    for number in 1, 2:
        hosts.run(
            "on-host",
            f"host{number}",
            f"ip link add a0 up mtu 9000 type {kind} && "
            f"ip address add {address_of(number)} dev a0 && "
            "ip link add inner up type veth peer name outer && ip link set outer up && "
            + ("ip link set inner master a0" if kind == "bridge" else "ip link set veth0 up"),
        )


@pytest.mark.parametrize(
    "address_of",
    [lambda _: "172.17.0.1/16", lambda host: f"172.17.{host}.1/16"],
    ids=["same", "different"],
)
def test_a_container_bridge_is_passed_over(hosts, mpirun, scenarios, ucx, address_of):
    add_dead_end(hosts, "bridge", address_of)
    result = hosts.run(mpirun, "-H", "host1,host2", scenarios, "large_exchange", env=ucx)
    assert (result.stdout, result.stderr) == ("0 wrong\n" * 2, "")


@pytest.mark.parametrize("size", [8, 1 << 20])
def test_a_dead_end_is_passed_over_or_named(hosts, mpirun, scenarios, ucx, size):
    add_dead_end(hosts, "veth", lambda host: f"172.17.{host}.1/16")
    with hosts.start(mpirun, "-H", "host1,host2", scenarios, "one_message", size, env=ucx) as job:
        errors = job.communicate(timeout=30)[1]
    assert job.returncode == 0 or re.search("cannot reach rank.*172.17.2.1.*172.17.1.1", errors)


def test_check_measures_every_pair_and_marks_a_slow_one(hosts, mpirun, prefix):
    # Everything from host3 to host2 is throttled.
    hosts.run(
        "on-host",
        "host3",
        "tc qdisc add dev eth0 root handle 1: htb && "
        "tc class add dev eth0 parent 1: classid 1:1 htb rate 100mbit && "
        "tc filter add dev eth0 parent 1: u32 match ip dst 10.77.0.2 flowid 1:1",
    )
    command = [mpirun, "-H", "host1:2,host2,host3", "--bind-to", "none", prefix / "bin/troupe-info"]
    output = hosts.run(*command, "--check").stdout
    rows = re.findall(r"^host(.) .* host(.) .* us .* MB/s +UCX \S+ over tcp/eth0(.*)", output, re.M)
    assert [row[:2] for row in rows] == [("1", "2"), ("1", "3"), ("2", "3")]
    assert "low bandwidth" in rows[2][2]
