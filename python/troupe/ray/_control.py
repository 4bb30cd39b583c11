"""The protocol between mpirun's head and the broker. src/launcher/ray_*.cpp are the other end.

A message is one packet of fields with a NUL between them. On the control socket:

    from the head   job                          with that job's socket enclosed
                    result RANK REASON OUTPUT
    to the head     connected
                    error TEXT

On a job's socket, which the head closes when the job is over:

    from the head   request JOB LOST SIZES CPUS GPUS PLACEMENT WAIT [NAME FOLDER SEARCH_PATH]...
    to the head     granted SIZE ROOM            the ranks reserved, and what the cluster could hold
                    node NAME COPY... GPUS...    with the channel to that node's agent enclosed
                    error TEXT

JOB is the job's number. LOST has a word such as "1:0,5" for each other job that is running: its
number, and the slots of the ranks that it has lost, counted through its nodes in order.

SIZES are the numbers of ranks that would do, largest first, with commas between them. A node has a
COPY for each program and a GPUS for each rank. An empty field means "none".
"""

import contextlib
import dataclasses
import os
import select
import socket

from troupe.ray._placement import Placement
from troupe.ray._program import Program

MOST_BYTES = 256 << 10
MOST_ERROR_LETTERS = 16 << 10


@dataclasses.dataclass(frozen=True)
class Request:
    job: int
    lost_slots: dict[int, set[int]]  # For each other job that is running.
    sizes: list[int]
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


class _Socket:
    """The broker's end. Receiving gives None if the head has gone."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        connection.setblocking(True)  # Whatever socket.setdefaulttimeout says.

    def send_error(self, text: str) -> None:
        self._send("error", text[:MOST_ERROR_LETTERS].replace("\0", ""))

    def _send(self, *fields: str) -> None:
        with contextlib.suppress(OSError):
            self._connection.send("\0".join(fields).encode(errors="replace"))

    def _receive(self) -> tuple[bytes, list[int]]:
        try:
            message, descriptors, _, _ = socket.recv_fds(self._connection, MOST_BYTES, 1)
        except ConnectionResetError:
            # The head left a message of ours unread. What it said last is still there.
            return self._receive()
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return message, descriptors


class JobSocket(_Socket):
    def receive_request(self) -> Request | None:
        if not (message := self._receive()[0]):
            return None
        _, job, lost, sizes, cpus, gpus, placement, wait, *rest = os.fsdecode(message).split("\0")
        return Request(
            int(job),
            {
                int(other): {int(slot) for slot in slots.split(",") if slot}
                for other, slots in (word.split(":") for word in lost.split())
            },
            [int(size) for size in sizes.split(",")],
            float(cpus),
            int(gpus),
            "spread" if placement == "spread" else "pack",
            float(wait) if wait else None,
            [Program(*rest[start : start + 3]) for start in range(0, len(rest), 3)],
        )

    def send_grant(self, size: int, room: int) -> None:
        self._send("granted", str(size), str(room))

    def send_node(
        self, name: str, copies: list[str], gpus: list[str], channel: socket.socket
    ) -> None:
        message = os.fsencode("\0".join(["node", name, *copies, *gpus]))
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._connection, [message], [channel.fileno()])

    def is_over(self, seconds: float | None = 0) -> bool:
        """Waits that long for the head to close the socket."""
        poller = select.poll()
        poller.register(self._connection, select.POLLRDHUP)
        return bool(poller.poll(None if seconds is None else 1000 * seconds))

    def close(self) -> None:
        self._connection.close()


class Control(_Socket):
    def receive(self) -> JobSocket | JobResult | None:
        message, descriptors = self._receive()
        if descriptors:
            return JobSocket(socket.socket(fileno=descriptors[0]))
        if not message:
            return None
        _, rank, reason, output = message.decode(errors="replace").split("\0", 3)
        return JobResult(int(rank) if rank else None, reason, output)

    def send_connected(self) -> None:
        self._send("connected")
