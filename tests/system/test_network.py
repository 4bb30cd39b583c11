"""TCP and UCX between test hosts: UCX's versions, awkward networks, and troupe-info --check."""

import re
from pathlib import Path

import pytest

import conda_forge
from rigs import rig
from shell import OVER_UCX, processes_with, run, start


def test_the_mpi_tests_pass_on_the_newer_ucx(hosts, mpirun, build):
    library = conda_forge.install("ucx=1.22") / "lib"
    options = ["-H", "host1:2,host2,host3", "--bind-to", "none"]
    command = [mpirun, *options, "-x", f"LD_LIBRARY_PATH={library}"]
    settings = {"TROUPE_EXPLAIN": 1, "TROUPE_ALWAYS_UCX": 1}
    result = hosts.run(*command, build / "tests/mpi_tests", env=settings)
    assert re.search(r"route: UCX 1\.22\S* over tcp/eth0,", result.stderr)


@pytest.mark.parametrize("placement", ["host1:3,host2", "host1,host2:3", "host1,host2,host3:2"])
@pytest.mark.parametrize("size", [8, 1 << 20])
def test_finalize_ends_at_any_placement(hosts, mpirun, scenarios, between_nodes, placement, size):
    result = hosts.run(mpirun, "-H", placement, scenarios, "one_message", size, env=between_nodes)
    assert (result.stdout, result.stderr) == ("", "")


@pytest.mark.slow
def test_ucx_never_calls_back_a_rank_that_has_finished(mpirun, scenarios):
    settings = {"LD_LIBRARY_PATH": conda_forge.install("ucx=1.22") / "lib", "TROUPE_ALWAYS_UCX": 1}
    for _ in range(100):  # The race has shown only on new hosts, and there in 1 run of 50.
        with rig("hosts", 2) as hosts:
            command = [mpirun, "-H", "host1,host2:3", scenarios, "one_message", 8]
            assert hosts.run(*command, env=settings).stdout == ""


@pytest.mark.parametrize("settings", [{}, {"TROUPE_ALWAYS_UCX": 1}], ids=["TCP", "UCX"])
@pytest.mark.parametrize("size", [8, 1 << 20])
def test_finalize_survives_a_message_that_nobody_receives(hosts, mpirun, scenarios, settings, size):
    for _ in range(10):
        hosts.run(mpirun, "-H", "host1,host2", scenarios, "unreceived", size, env=settings)


@pytest.mark.slow
def test_a_message_that_the_network_swallows_ends_the_job(hosts, mpirun, scenarios, between_nodes):
    for host in "host1", "host2":  # The switch between them drops frames of this size.
        hosts.run("on-host", host, "ip link set eth0 mtu 9000 gso_max_segs 1")
    command = [mpirun, "-H", "host1,host2", scenarios, "one_message", 4000]
    result = hosts.run(*command, env=between_nodes | {"TROUPE_SILENCE_LIMIT": 3}, status=58)
    assert re.search("cannot reach rank.*10.77.0.2.*TROUPE_SILENCE_LIMIT", result.stderr)


def dead_end(address, kind="veth"):
    """Commands that add an interface which leads nowhere, and which UCX takes to be the fastest."""
    return (
        f"ip link add a0 up mtu 9000 type {kind}; ip address add {address} dev a0; "
        "ip link add inner up type veth peer name outer; ip link set outer up; "
        + ("ip link set inner master a0" if kind == "bridge" else "ip link set veth0 up")
    )


FLUSH = "ip address flush eth0; "
# What is run on each host, with $n its number; and the interface that then joins the hosts.
NETWORKS = {
    "container bridges": (dead_end("172.17.$n.1/16", "bridge"), "eth0"),
    "equal addresses": (dead_end("172.17.0.1/16"), "eth0"),
    "one subnet that is not joined": (dead_end("172.17.0.$n/16"), "eth0"),
    "private subnets": (dead_end("172.17.$n.1/24"), "eth0"),
    "an address on a bridge": (
        FLUSH + "ip link add br0 up type bridge; ip link set eth0 master br0; "
        "ip address add 10.77.0.$n/24 dev br0; " + dead_end("172.17.$n.1/24"),
        "br0",
    ),
    "a labelled address": (FLUSH + "ip address add 10.77.0.$n/24 dev eth0 label eth0:1", "eth0"),
    "the second address": (
        FLUSH + "ip address add 10.66.$n.1/24 dev eth0; ip address add 10.77.0.$n/24 dev eth0",
        "eth0",
    ),
    "IPv6, and IPv4 on one host": (
        FLUSH + "ip address add fd00::$n/64 dev eth0 nodad; "
        "test $n = 1 || ip address add 10.66.0.1/24 dev eth0",
        "eth0",
    ),
}


def interfaces_in(explanation):
    return set(re.findall(r"route: (?:TCP over |UCX \S+ over tcp/)(.*?),", explanation))


def set_up(hosts, commands):
    """Runs them on two hosts, and waits until the kernel reports every interface as running."""
    running = "until ! ip -br link | grep -q DOWN; do sleep 0.02; done"
    both = [f"on-host host{n} 'set -e; n={n}; {commands}; {running}'" for n in (1, 2)]
    hosts.run("sh", "-c", " & ".join(both) + " && wait $!")


@pytest.mark.parametrize("network", NETWORKS)
def test_the_way_that_works_is_found(hosts, mpirun, scenarios, between_nodes, network):
    commands, interface = NETWORKS[network]
    set_up(hosts, commands)
    command = [mpirun, "-H", "host1,host2", scenarios, "large_exchange"]
    result = hosts.run(*command, env=between_nodes | {"TROUPE_EXPLAIN": 1})
    assert result.stdout == "0 wrong\n" * 2
    assert interfaces_in(result.stderr) == {interface}


@pytest.mark.slow
def test_with_no_way_the_address_is_named(hosts, mpirun, scenarios):
    set_up(hosts, FLUSH + "ip address add 10.66.$n.1/24 dev eth0")
    command = [mpirun, "-H", "host1,host2", scenarios, "one_message", 8]
    errors = hosts.run(*command, env={"TROUPE_SILENCE_LIMIT": 1}, status=58).stderr
    assert re.search(r"at host. \(eth0 10.66...1\).*TROUPE_SILENCE_LIMIT", errors)


@pytest.mark.parametrize("place", ["UCX_CONFIG_DIR", "HOME", "the working directory"])
def test_the_device_in_ucx_conf_is_used(hosts, mpirun, scenarios, between_nodes, tmp_path, place):
    set_up(
        hosts,
        "ip link add link eth0 name eth1 up type macvlan mode bridge; "
        "ip address add 10.78.0.$n/24 dev eth1",
    )
    (tmp_path / "ucx.conf").write_bytes(b"# The site's.\r\nUCX_NET_DEVICES = eth1 \r\n")
    is_variable = place.isupper()
    wrapper = ["env", f"{place}={tmp_path}"] if is_variable else []
    command = [mpirun, "-H", "host1,host2", *wrapper, scenarios, "one_message", 8]
    cwd = "/" if is_variable else tmp_path
    errors = hosts.run(*command, env=between_nodes | {"TROUPE_EXPLAIN": 1}, cwd=cwd).stderr
    assert interfaces_in(errors) == {"eth1"}


def test_ucx_conf_comes_between_the_environment_and_our_defaults(hosts, prefix, ucx, tmp_path):
    def info(text, **variables):
        (tmp_path / "ucx.conf").write_text(text)
        result = hosts.run(prefix / "bin/troupe-info", env=ucx | variables, cwd=tmp_path)
        return result.stdout + result.stderr

    assert "self/" not in info("")
    assert "self/" in info("UCX_TLS=tcp,self")
    assert "self/" not in info("UCX_TLS=tcp,self", UCX_TLS="tcp")
    assert "RX segment size" in info("UCX_TCP_RX_SEG_SIZE=1K")


@pytest.fixture
def ucx_log(mpirun, scenarios, ucx):
    def log(**variables):
        settings = OVER_UCX | ucx | {"UCX_LOG_LEVEL": "debug"} | variables
        return run(mpirun, "-n", 3, scenarios, "hello", env=settings).stdout

    return log


def test_our_defaults_reach_tcp_unless_the_user_has_set_them(ucx_log):
    def applied(**variables):
        return set(re.findall(r"apply UCT configuration (?:TCP_)?(\w+)=", ucx_log(**variables)))

    ours = applied()
    assert ours >= {"KEEPCNT", "KEEPINTVL", "MAX_POLL", "RX_SEG_SIZE", "TX_MAX_BUFS"}
    assert applied(UCX_TCP_KEEPCNT=5) == ours - {"KEEPCNT"}


def test_ucx_is_told_the_size_of_the_job(ucx_log):
    pattern = r"estimated number of endpoints is (\d+)"
    assert re.findall(pattern, ucx_log()) == ["3"] * 3
    assert re.findall(pattern, ucx_log(UCX_NUM_EPS=1000)) == ["1000"] * 3


def test_ucx_does_not_try_to_load_cuda(mpirun, scenarios):
    newer = {"LD_LIBRARY_PATH": conda_forge.install("ucx=1.22") / "lib"}  # Debian's has no CUDA.

    def looks_for_cuda(**variables):
        command = [mpirun, "-n", 2, "env", "LD_DEBUG=files", scenarios, "hello"]
        errors = run(*command, env=OVER_UCX | newer | variables).stderr
        return re.search(r"file=libcuda\S+ .*needed by \S*libuc", errors) is not None

    assert not looks_for_cuda()
    assert looks_for_cuda(UCX_MODULES="all")


def test_ucx_conf_decides_what_ucx_reads_as_it_loads(mpirun, compiled, ucx, tmp_path):
    def catches_hangup():
        program = compiled("tests/system/paused.c")
        with start(mpirun, "-n", 2, program, env=OVER_UCX | ucx | marker, cwd=tmp_path) as job:
            assert job.stdout.readline() == "waiting\n"
            rank = next(
                id for id, name in processes_with(str(tmp_path)).items() if name == "paused"
            )
            caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{rank}/status").read_text())[1]
            job.communicate("\n")
        return int(caught, 16) & 1

    marker = {"MARKER": tmp_path}
    assert not catches_hangup()
    (tmp_path / "ucx.conf").write_text("UCX_DEBUG_SIGNO=HUP\n")
    assert catches_hangup()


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
    rows = re.findall(r"^host(.) .* host(.) .* us .* MB/s +TCP over eth0(.*)", output, re.M)
    assert [row[:2] for row in rows] == [("1", "2"), ("1", "3"), ("2", "3")]
    assert "low bandwidth" in rows[2][2]
