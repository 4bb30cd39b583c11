"""Ports, published names and MPI_Comm_join."""

import random
import re
import socket
import uuid

import pytest

from shell import eventually, processes_with, run, start

ON_LOOPBACK = {"UCX_NET_DEVICES": "lo"}


@pytest.fixture(scope="module")
def connecting(compiled):
    return compiled("tests/system/connecting.c")


def test_jobs_that_were_started_apart_connect(mpirun, connecting, transport):
    settings = ON_LOOPBACK | transport
    with start(mpirun, "-n", 2, connecting, "server", 2, env=settings) as server:
        port = server.stdout.readline()
        assert (
            run(mpirun, "-n", 3, connecting, "client", port, env=settings).stdout == "5 together\n"
        )
        assert run(connecting, "client", port, env=settings).stdout == "3 together\n"
        assert server.communicate() == ("5 together\n3 together\n", "")


def test_jobs_on_two_hosts_connect(hosts, mpirun, connecting):
    with hosts.start(mpirun, "-n", 2, connecting, "server", 1) as server:
        port = server.stdout.readline().strip()
        result = hosts.run(mpirun, "-H", "host2,host3", connecting, "client", port)
        assert (result.stdout, result.stderr) == server.communicate() == ("4 together\n", "")


def test_only_the_whole_name_gets_in(connecting):
    with start(connecting, "server", 1, env=ON_LOOPBACK) as server:
        port = server.stdout.readline().strip()
        number = int(re.search(r":(\d+)@", port)[1])
        with socket.create_connection(("127.0.0.1", number)) as stranger:
            stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
            wrong = port[:7] + port[7:39][::-1] + port[39:]
            output = run(connecting, "client", wrong).stdout
        assert "its name is damaged or from an earlier run (MPI_ERR_PORT)" in output
        assert wrong[7:39] not in output
        assert "must be the whole of one" in run(connecting, "client", port[:20]).stdout
        assert run(connecting, "client", port).stdout == "2 together\n"
        assert "refused a connection to this rank's MPI port" in server.communicate()[1]


def test_a_caller_gives_up_and_a_port_closes(mpirun, connecting):
    lines = run(mpirun, "-n", 2, connecting, "gives_up", env=ON_LOOPBACK).stdout.splitlines()
    assert "nobody has called MPI_Comm_accept" in lines[0]
    assert lines[1] == "2 together"
    assert "it has been closed" in lines[2]
    assert "is not open in this process" in lines[3]


@pytest.mark.parametrize("has_folder", [False, True])
def test_names(mpirun, connecting, tmp_path, has_folder):
    settings = {"TROUPE_NAME_FOLDER": tmp_path} if has_folder else {}
    run(mpirun, "-n", 2, connecting, "names", env=settings)
    run(mpirun, "-n", 2, connecting, "race_for_a_name", env=settings)
    assert list(tmp_path.iterdir()) == []


def test_a_folder_shares_names_between_jobs_while_they_live(connecting, tmp_path):
    settings = ON_LOOPBACK | {"TROUPE_NAME_FOLDER": tmp_path}

    def error_of_look_up(settings):
        with start(connecting, "client", env=settings) as client:
            return client.communicate()[1]

    with start(connecting, "server", 2, env=settings | {"MARKER": tmp_path}) as server:
        server.stdout.readline()
        assert "only through TROUPE_NAME_FOLDER (MPI_ERR_NAME)" in error_of_look_up({})
        assert run(connecting, "client", env=settings).stdout == "2 together\n"
        server.terminate()
    assert "no running process has published" in error_of_look_up(settings)
    with start(connecting, "server", 1, env=settings) as server:
        server.stdout.readline()
        assert run(connecting, "client", env=settings).stdout == "2 together\n"
        assert server.wait() == 0
    assert list(tmp_path.iterdir()) == []


def test_two_programs_join_over_their_own_socket(connecting):
    one, other = socket.socketpair()
    with one, other, start(connecting, "joins", one.fileno(), pass_fds=[one.fileno()]) as first:
        second = run(connecting, "joins", other.fileno(), pass_fds=[other.fileno()])
        assert second.stdout == first.communicate()[0] == "2 together\n"


@pytest.mark.parametrize("count", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_either_side_dies_at_random(mpirun, connecting, count):
    """One side would connect for ever, so it dies. The other must finish its turns."""
    marker = str(uuid.uuid4())
    for seed in range(count):
        chance = random.Random(seed)
        settings = ON_LOOPBACK | {"MARKER": marker, "TROUPE_NODE_SIZE": seed // 2 % 2}
        doom = {"DOOMED": chance.randrange(2), "DOOM_AFTER": chance.randint(1, 20_000)}
        kills_server = seed % 2 == 0
        command = [mpirun, "-n", 2, connecting, "server", 1 << 30]
        with start(*command, env=settings | (doom if kills_server else {})) as server:
            port = server.stdout.readline()
            client = [mpirun, "-n", 2, connecting, "client", port]
            if kills_server:
                output = run(*client, 300, env=settings).stdout
                assert output.endswith("(MPI_ERR_PORT)\n"), seed
            else:
                run(*client, 1 << 30, env=settings | doom, status=142)
                output = run(*client, env=settings).stdout
                assert output == "4 together\n", seed
                server.terminate()
            output += server.communicate()[0]
        assert set(re.findall(r"(\d+) together", output)) <= {"4"}, seed
    assert eventually(lambda: not processes_with(marker))
