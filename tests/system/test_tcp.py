"""Troupe's own TCP transport: bursts, and the settings that it obeys."""

import re
import socket

import pytest

from shell import OVER_TCP, run, start

EXPLAINED = OVER_TCP | {"TROUPE_EXPLAIN": 1}


def test_the_messages_of_a_burst_share_system_calls(mpirun, compiled):
    run(mpirun, "-n", 2, compiled("tests/system/bursts.c"), "share_system_calls", env=OVER_TCP)


@pytest.mark.parametrize(
    ("scenario", "ranks"),
    [("while_the_sender_computes", 2), ("after_slow_packing", 2), ("after_an_overflow", 3)],
)
def test_nothing_is_held_back_while_the_sender_computes(
    mpirun, compiled, tmp_path, scenario, ranks
):
    program = [compiled("tests/system/bursts.c"), f"arrive_{scenario}", tmp_path / "arrived"]
    run(mpirun, "-n", ranks, *program, env=OVER_TCP | {"TROUPE_UNEXPECTED_LIMIT": "16M"})


@pytest.mark.parametrize(
    ("settings", "route"),
    [
        ({"UCX_TLS": "^sm"}, "TCP over lo"),
        ({"UCX_TLS": "self,tcp"}, "TCP over lo"),
        ({"UCX_TLS": "all", "UCX_NET_DEVICES": "mlx5_9:1,lo"}, "TCP over lo"),
        ({"UCX_TLS": "posix,self"}, "UCX"),
        ({"TROUPE_ALWAYS_UCX": 1}, "UCX"),
    ],
)
def test_settings_choose_between_it_and_ucx(mpirun, scenarios, settings, route):
    with start(mpirun, "-n", 2, scenarios, "one_message", 8, env=EXPLAINED | settings) as job:
        errors = job.communicate(timeout=60)[1]
    assert f"route: {route}" in errors


def test_ranks_with_no_transport_in_common_say_so(mpirun, scenarios):
    program = [scenarios, "one_message", 8]
    command = [mpirun, "-n", 1, *program, ":", "-n", 1, "env", "TROUPE_ALWAYS_UCX=1", *program]
    assert "give every rank the same" in run(*command, env=OVER_TCP, status=58).stderr


def sockets_of_a_job(hosts, mpirun, compiled, settings, options):
    """What ss says on host2, once the two ranks have talked."""
    command = [mpirun, "-H", "host1,host2", compiled("tests/system/outage.c"), "idle"]
    with hosts.start(*command, env=settings) as job:
        assert job.stdout.readline() == "ready\n"
        found = hosts.run("on-host", "host2", f"ss -HOnt {options}").stdout
        assert job.communicate("\n") == ("0 wrong\n" * 2, "")
    return found


def test_it_listens_in_ucxs_range_of_ports_job_after_job(hosts, mpirun, compiled):
    for _ in range(2):
        found = sockets_of_a_job(hosts, mpirun, compiled, {"UCX_TCP_PORT_RANGE": "7000"}, "-l")
        assert "10.77.0.2:7000" in found


def test_a_range_of_ports_that_is_used_up_or_wrong_is_named(mpirun, scenarios):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for text, words in (port, "is in use; widen"), ("9-8", "must be a port or a range"):
            settings = OVER_TCP | {"UCX_TCP_PORT_RANGE": text}
            with start(mpirun, "-n", 2, scenarios, "hello", env=settings) as job:
                errors = job.communicate(timeout=60)[1]
            assert job.returncode != 0
            assert words in errors
            assert "UCX_TCP_PORT_RANGE" in errors


@pytest.mark.parametrize("setting", ["auto", "reno"])
def test_the_congestion_control_is_the_one_asked_for_or_else_not_bbr(
    hosts, mpirun, compiled, setting
):
    own = hosts.run("cat", "/proc/sys/net/ipv4/tcp_congestion_control").stdout.strip()
    automatic = "cubic|reno" if own.startswith("bbr") else own
    settings = {"UCX_TCP_PORT_RANGE": "7000", "TROUPE_TCP_CONGESTION": setting}
    options = "-i sport = 7000 or dport = 7000"
    (connection,) = sockets_of_a_job(hosts, mpirun, compiled, settings, options).splitlines()
    assert re.search(rf"\b({automatic if setting == 'auto' else setting})\b", connection)


def test_an_unknown_congestion_control_is_named(mpirun, scenarios):
    settings = OVER_TCP | {"TROUPE_TCP_CONGESTION": "fastest"}
    errors = run(mpirun, "-n", 2, scenarios, "hello", env=settings, status=13).stderr
    assert 'TROUPE_TCP_CONGESTION is "fastest", but must be auto or one that' in errors
