"""The PMI-1 client, against a server that holds it to one request at a time."""

import selectors
import socket
import time

import pytest

from shell import OVER_TCP, TIMEOUT, start


class Server:
    def __init__(self, size, mapping):
        self.size = size
        self.values = {"PMI_process_mapping": mapping} if mapping else {}
        self.unshared = {}
        self.in_barrier = []
        self.card_requests = 0

    def hear(self, connection, line):
        assert connection not in self.in_barrier, f"{line} follows an unanswered barrier"
        request = dict(word.split("=", 1) for word in line.split())
        reply = "rc=0 kvsname=job appnum=0"
        if request["cmd"] == "barrier_in":
            self.in_barrier.append(connection)
            if len(self.in_barrier) == self.size:
                self.values |= self.unshared
                while self.in_barrier:
                    self.in_barrier.pop().sendall(b"cmd=barrier_out\n")
            return
        if request["cmd"] == "put":
            self.unshared[request["key"]] = request["value"]
        elif request["cmd"] == "get":
            key = request["key"]
            self.card_requests += key.startswith("troupe-card-") and key.endswith("-0")
            reply = f"rc=0 value={self.values[key]}" if key in self.values else "rc=-1"
        connection.sendall(f"cmd={request['cmd']}_result {reply}\n".encode())

    def run(self, *command, env):
        """Returns each rank's output."""
        selector, ranks = selectors.DefaultSelector(), []
        for rank in range(self.size):
            own_end, other_end = socket.socketpair()
            place = {"PMI_FD": other_end.fileno(), "PMI_RANK": rank, "PMI_SIZE": self.size}
            with other_end:
                ranks.append(start(*command, env=env | place, pass_fds=[other_end.fileno()]))
            selector.register(own_end, selectors.EVENT_READ)
        deadline = time.monotonic() + TIMEOUT
        try:
            while selector.get_map() and time.monotonic() < deadline:
                for key, _ in selector.select(1):
                    lines = key.fileobj.recv(4096).decode().splitlines()
                    for line in lines:
                        self.hear(key.fileobj, line)
                    if not lines:
                        selector.unregister(key.fileobj).fileobj.close()
        finally:
            for key in list(selector.get_map().values()):
                key.fileobj.close()
            outputs = [rank.communicate() for rank in ranks]
        assert [rank.returncode for rank in ranks] == [0] * self.size, outputs
        return [output for output, _ in outputs]


@pytest.mark.parametrize("limit", [0, 30])
def test_a_rank_in_finalize_answers_a_peer_that_it_has_never_met(compiled, limit):
    server = Server(4, "(vector,(0,4,1))")
    settings = OVER_TCP | {"TROUPE_SILENCE_LIMIT": limit}
    outputs = server.run(compiled("tests/system/late_sender.c"), env=settings)
    assert outputs == ["", "", "", "sent\n"]


def test_cards_are_fetched_only_when_needed(scenarios):
    server = Server(8, "(vector,(0,8,1))")
    server.run(scenarios, "one_message", 8, env=OVER_TCP | {"TROUPE_SILENCE_LIMIT": 0})
    # Each rank needs rank 0's, and those of its neighbours in the tree of MPI_Finalize.
    assert 0 < server.card_requests < 3 * 8


def test_a_session_is_local_even_with_no_process_mapping(compiled, tmp_path):
    program = [compiled("tests/system/sessions.c"), 0, tmp_path / "go", "groups"]
    assert Server(3, None).run(*program, env={"UCX_NET_DEVICES": "lo"}) == ["3\n"] * 3
