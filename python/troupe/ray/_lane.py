"""A lane is the part of a pipe between one producer and all consumers.

Each is a world of its own, since a world fails when any member exits, and a producer that has
closed may exit while the others go on. A lane ends in three steps: END to each consumer, HAVE_ALL
from each, and RELEASE to each. So nobody is finished, and free to exit, until every item is in its
consumer's memory. A consumer that has stopped leaves after HAVE_ALL, and the lane goes on.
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
_TIME_TO_LEAVE_EARLY = 0.001  # With 0, what it has sent would not be seen to its receiver.
_DOWNSTREAM, _UPSTREAM, _ARRAYS = range(3)  # Tags. An actor may be at both ends of a lane.

FIRST_WINDOW = 2  # An item to work on next, and one on its way.


class Word(enum.IntEnum):
    """What a letter begins with."""

    ITEMS = enum.auto()
    END = enum.auto()
    RELEASE = enum.auto()
    TAKEN = enum.auto()
    STOP = enum.auto()
    HAVE_ALL = enum.auto()  # With whether the consumer is leaving.
    FAILED = enum.auto()


class Fault(NamedTuple):
    """Why a pipe has failed, in a form that can be passed on."""

    is_loss: bool
    reason: str
    rank: int | None = None

    def error(self, call: str) -> Error:
        text = f"{call}: {self.reason}"
        return peer_lost(text, self.rank) if self.is_loss else Error(text)


class Route(NamedTuple):
    token: str  # Of the lane's world, in which the producer has rank 0.
    consumer_ranks: list[int]


class Lane:
    """One actor's part in a lane, of which it has one end or both."""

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

    def tell_consumer(
        self, consumer: int, word: Word, content: Any = None, arrays: Iterable[Any] = ()
    ) -> None:
        communicator, rank = self._communicator(), self._route.consumer_ranks[consumer]
        communicator.isend(pickle.dumps((word.value, content)), rank, _DOWNSTREAM)
        for array in arrays:
            communicator.isend(array, rank, _ARRAYS)

    def tell_producer(self, consumer: int, word: Word, content: Any = None) -> None:
        with contextlib.suppress(Error):  # The thread that listens to the lane will learn of it.
            letter = pickle.dumps((consumer, word.value, content))
            self._communicator().isend(letter, 0, _UPSTREAM)

    def hear_producer(self) -> tuple[int, Any]:
        word, content = pickle.loads(self._communicator().recv(0, _DOWNSTREAM))
        return word, content

    def hear_consumer(self) -> tuple[int, int, Any]:
        # A receive from any source would fail once only this actor is left.
        source = None if self._other_ranks else 0
        consumer, word, content = pickle.loads(self._communicator().recv(source, _UPSTREAM))
        if word == Word.HAVE_ALL and content:
            self._other_ranks.discard(self._route.consumer_ranks[consumer])
        return consumer, word, content

    def receive_arrays(self, count: int) -> list[Any]:
        return [self._communicator().recv(0, _ARRAYS) for _ in range(count)]

    def leave(self, is_early: bool = False) -> None:
        """Each end calls it, and the last one leaves the world. An early one waits for nobody."""
        if not self._other_ends.acquire(blocking=False):
            leave_world(self._route.token, _TIME_TO_LEAVE_EARLY if is_early else _TIME_TO_LEAVE)

    def fault_from(self, error: BaseException) -> Fault:
        if not isinstance(error, PeerLostError) or error.rank is None:
            return Fault(isinstance(error, PeerLostError), f"the pipe has failed: {error!r}")
        if error.rank == 0:
            who, rank = f"producer {self._producer}", self._producer
        else:
            consumer = self._route.consumer_ranks.index(error.rank)
            who, rank = f"consumer {consumer}", self._producer_count + consumer
        return Fault(True, f"the pipe has lost {who}, so make a new one ({error})", rank)
