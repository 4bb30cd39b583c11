"""A fan-out is the part of a pipe between one producer and all consumers.

Each is a world of its own, since a world fails when any member exits, and a producer that has
closed may exit while the others go on. It ends in three steps: END to each consumer, HAVE_ALL from
each, and RELEASE to each. So nobody is finished, and free to exit, until every item is in its
consumer's memory. A consumer that has stopped leaves after HAVE_ALL, and the rest go on.
"""

import contextlib
import enum
import pickle
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

from troupe._core import Communicator
from troupe._errors import Error, PeerLostError, peer_lost
from troupe.ray._world import communicator_of, leave_world

_TIME_TO_LEAVE = 5.0
_TIME_TO_LEAVE_EARLY = 0.001  # With 0, its last messages might never be delivered.
_DOWNSTREAM, _UPSTREAM, _ARRAYS = range(3)  # Tags. An actor may be at both ends of a fan-out.

FIRST_WINDOW = 2  # An item to work on next, and one on its way.


class MessageKind(enum.IntEnum):
    """The first field of a control message."""

    ITEMS = enum.auto()
    END = enum.auto()
    RELEASE = enum.auto()
    TAKEN = enum.auto()
    STOP = enum.auto()
    HAVE_ALL = enum.auto()  # With whether the consumer is leaving.
    FAILED = enum.auto()


class PipeFailure(NamedTuple):
    """Why a pipe has failed, in a form that can be passed on."""

    is_loss: bool
    reason: str
    rank: int | None = None

    def error(self, call: str) -> Error:
        text = f"{call}: {self.reason}"
        return peer_lost(text, self.rank) if self.is_loss else Error(text)


class Route(NamedTuple):
    token: str  # Of the fan-out's world, in which the producer has rank 0.
    consumer_ranks: list[int]


class FanOut:
    """One actor's handle on a fan-out, in which it is the producer, a consumer or both."""

    def __init__(self, route: Route, producer: int, producer_count: int, end_count: int) -> None:
        self._route = route
        self._producer = producer
        self._producer_count = producer_count
        self._other_ends = threading.Semaphore(end_count - 1)
        self._other_ranks = set(route.consumer_ranks) - {0}  # That have not left.
        self.consumer_count = len(route.consumer_ranks)
        self.is_loop = 0 in route.consumer_ranks  # Its producer is a consumer too.

    def _communicator(self) -> Communicator:
        if (communicator := communicator_of(self._route.token)) is None:
            raise Error("the pipe has ended")
        return communicator

    def send_to_consumer(
        self, consumer: int, kind: MessageKind, content: Any = None, arrays: Iterable[Any] = ()
    ) -> None:
        communicator, rank = self._communicator(), self._route.consumer_ranks[consumer]
        communicator.isend(pickle.dumps((kind.value, content)), rank, _DOWNSTREAM)
        for array in arrays:
            communicator.isend(array, rank, _ARRAYS)

    def send_to_producer(self, consumer: int, kind: MessageKind, content: Any = None) -> None:
        with contextlib.suppress(Error):  # The thread that listens to the fan-out will learn of it.
            message = pickle.dumps((consumer, kind.value, content))
            self._communicator().isend(message, 0, _UPSTREAM)

    def receive_from_producer(self) -> tuple[int, Any]:
        kind, content = pickle.loads(self._communicator().recv(0, _DOWNSTREAM))
        return kind, content

    def receive_from_consumer(self) -> tuple[int, int, Any]:
        # A receive from any source would fail once only this actor is left.
        source = None if self._other_ranks else 0
        consumer, kind, content = pickle.loads(self._communicator().recv(source, _UPSTREAM))
        if kind == MessageKind.HAVE_ALL and content:
            self._other_ranks.discard(self._route.consumer_ranks[consumer])
        return consumer, kind, content

    def receive_arrays(self, count: int) -> list[Any]:
        return [self._communicator().recv(0, _ARRAYS) for _ in range(count)]

    def leave(self, is_early: bool = False) -> None:
        """Each end calls it, and the last leaves the world. With `is_early` it does not wait."""
        if not self._other_ends.acquire(blocking=False):
            leave_world(self._route.token, _TIME_TO_LEAVE_EARLY if is_early else _TIME_TO_LEAVE)

    def failure_from(self, error: BaseException) -> PipeFailure:
        if not isinstance(error, PeerLostError) or error.rank is None:
            return PipeFailure(isinstance(error, PeerLostError), f"the pipe has failed: {error!r}")
        if error.rank == 0:
            who, rank = f"producer {self._producer}", self._producer
        else:
            consumer = self._route.consumer_ranks.index(error.rank)
            who, rank = f"consumer {consumer}", self._producer_count + consumer
        return PipeFailure(True, f"the pipe has lost {who}, so make a new one ({error})", rank)
