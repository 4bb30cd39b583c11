"""The protocol between mpirun's head and the broker. src/launcher/ray_broker.cpp is the other end.

A message is one packet of fields with a NUL between them:

    from the head   request RANKS CPUS GPUS PLACEMENT WAIT [NAME FOLDER SEARCH_PATH]...
                    result RANK REASON OUTPUT
    to the head     node NAME COPY... GPUS...    with the channel to that node's agent enclosed
                    error TEXT

A node has a COPY for each program and a GPUS for each rank. An empty field means "none".
"""

import contextlib
import dataclasses
import os
import socket

from troupe.ray._placement import Placement
from troupe.ray._program import Program

MOST_BYTES = 256 << 10
MOST_ERROR_LETTERS = 16 << 10


@dataclasses.dataclass(frozen=True)
class Request:
    ranks: int
    cpus_per_rank: float
    gpus_per_rank: int
    placement: Placement
    wait: float | None
    programs: list[Program]


@dataclasses.dataclass(frozen=True)
class JobResult:
    rank: int | None
    reason: str
    output: str


class Control:
    """The broker's end. Receiving gives None if the head has gone."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        connection.setblocking(True)  # Whatever socket.setdefaulttimeout says.

    def receive_request(self) -> Request | None:
        if not (message := self._receive()):
            return None
        _, ranks, cpus, gpus, placement, wait, *rest = os.fsdecode(message).split("\0")
        return Request(
            int(ranks),
            float(cpus),
            int(gpus),
            "spread" if placement == "spread" else "pack",
            float(wait) if wait else None,
            [Program(*rest[start : start + 3]) for start in range(0, len(rest), 3)],
        )

    def receive_result(self) -> JobResult | None:
        if not (message := self._receive()):
            return None
        _, rank, reason, output = message.decode(errors="replace").split("\0", 3)
        return JobResult(int(rank) if rank else None, reason, output)

    def send_node(
        self, name: str, copies: list[str], gpus: list[str], channel: socket.socket
    ) -> None:
        message = os.fsencode("\0".join(["node", name, *copies, *gpus]))
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._connection, [message], [channel.fileno()])

    def send_error(self, text: str) -> None:
        text = text[:MOST_ERROR_LETTERS].replace("\0", "")
        with contextlib.suppress(OSError):
            self._connection.send(b"error\0" + text.encode(errors="replace"))

    def _receive(self) -> bytes:
        try:
            return self._connection.recv(MOST_BYTES)
        except ConnectionResetError:
            # The head left a message of ours unread. What it said last is still there.
            return self._connection.recv(MOST_BYTES)
