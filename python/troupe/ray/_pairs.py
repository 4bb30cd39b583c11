"""A communicator for the two ends of a connection.

A process's pairs share one partial world, in which it has a random rank, since nobody knows
beforehand which processes will meet. Only disconnecting a rank stops a transfer with one that has
stalled, and two processes can connect only once in a world. To meet again they retire their worlds,
which close with their last pairs.
"""

import contextlib
import dataclasses
import secrets
import threading
import time
from typing import Any

from troupe._core import Communicator, Request
from troupe._errors import TimeoutError
from troupe._worlds import Membership
from troupe.ray._rpc import Connection

_WORLD_SIZE = 2**31 - 1
_MOST_PAIRS_IN_A_WORLD = 1024  # A world remembers even the members that it has lost.
_CHECK_INTERVAL = 0.2


@dataclasses.dataclass
class _World:
    membership: Membership
    rank: int
    use_count: int = 0  # Pairs that are open, or being formed.
    pair_count: int = 0  # All that it has ever had.


class _Worlds:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._current: _World | None = None  # For new pairs.

    def take(self) -> _World:
        with self._lock:
            if self._current is None or self._current.pair_count >= _MOST_PAIRS_IN_A_WORLD:
                membership = Membership("one-sided transfers", is_private=True)
                self._current = _World(membership, secrets.randbelow(_WORLD_SIZE))
            self._current.use_count += 1
            self._current.pair_count += 1
            return self._current

    def retire(self, world: _World) -> None:
        with self._lock:
            if self._current is world:
                self._current = None

    def release(self, world: _World) -> None:
        with self._lock:
            world.use_count -= 1
            if world.use_count > 0:
                return
            if self._current is world:
                self._current = None
        world.membership.leave(0)


_worlds = _Worlds()


class Pair:
    """Both ends make one at the same time. Each then sends or receives, in the same order."""

    def __init__(self, connection: Connection, deadline: float) -> None:
        self._connection = connection
        self._requests: list[Request[Any]] = []
        with contextlib.ExitStack() as tried:
            while True:
                self._world = _worlds.take()
                try:
                    if communicator := self._connect(deadline):
                        break
                except BaseException:
                    _worlds.release(self._world)
                    raise
                # Not yet, since closing the last world would close the network.
                tried.callback(_worlds.release, self._world)
        self._communicator = communicator
        self._other = 1 - communicator.rank

    def _connect(self, deadline: float) -> Communicator | None:
        """None if both ends must try again, as one has a new world or a new card."""

        def swap(message: Any) -> Any:
            self._connection.send(message, deadline)
            return self._connection.receive(deadline)

        world, membership = self._world, self._world.membership
        own_card, own_token = membership.card, secrets.randbits(63)
        self._world_rank, card, token = swap([world.rank, own_card, own_token])
        agrees = self._world_rank != world.rank and membership.can_connect(self._world_rank, card)
        if not agrees:
            _worlds.retire(world)
        if not (swap(agrees) and agrees):
            return None
        cards = {world.rank: own_card, self._world_rank: card}
        communicator = membership.connect(_WORLD_SIZE, cards, own_token ^ token, "a link")
        if communicator is not None:
            membership.make_connections()
        return communicator

    @property
    def is_busy(self) -> bool:
        return bool(self._requests)

    def start_send(self, x: Any) -> None:
        self._requests.append(self._communicator.isend(x, self._other))

    def start_receive(self, out: Any) -> None:
        self._requests.append(self._communicator.irecv(self._other, out=out))

    def finish(self, deadline: float) -> list[Any]:
        """The results of all that has been started. After an exception, close the pair."""
        results = [self._wait(request, deadline) for request in self._requests]
        self._requests = []
        return results

    def _wait(self, request: "Request[Any]", deadline: float) -> Any:
        while True:
            try:
                return request.wait(max(0, min(_CHECK_INTERVAL, deadline - time.monotonic())))
            except TimeoutError:
                if request.done():
                    return request.wait()
                if time.monotonic() >= deadline:
                    raise
            # That is how an end says that it has given up.
            if self._connection.has_ended():
                raise ConnectionResetError("the connection has closed")

    def close(self) -> None:
        """Afterwards nothing reads or writes the arrays."""
        if self._requests:
            self._world.membership.disconnect(self._world_rank, "a transfer has been given up")
            self._requests = []
        _worlds.release(self._world)
