"""A fan-out is the part of a pipe between one producer and all consumers.

A pipe is one world, in which the producers come first. Each fan-out is a communicator of its own,
since a producer that has closed may exit while the others go on. It ends in three steps: END to
each consumer, HAVE_ALL from each, and RELEASE to each. So nobody is finished, and free to exit,
until every item is in its consumer's memory. A consumer that has stopped is finished after
HAVE_ALL, and the rest go on.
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


class Layout(NamedTuple):
    token: str  # Of the pipe's world, in which a producer's index is its rank.
    producer_count: int
    consumer_ranks: list[int]


class PipeWorld:
    """One actor's part in a pipe's world, which lasts until all of its ends have finished.

    An actor has an end in its own fan-out if it is a producer, and one in each if it is a consumer.
    """

    def __init__(self, layout: Layout, end_count: int) -> None:
        self.layout = layout
        self._lock = threading.Lock()
        self._end_count = end_count
        self._has_stopped_early = False
        self._communicators: dict[int, Communicator] = {}  # By the producer.

    def open(self, producer: int, ranks: list[int]) -> None:
        if (everyone := communicator_of(self.layout.token)) is not None:
            self._communicators[producer] = everyone._subset(ranks, producer)

    def communicator(self, producer: int) -> Communicator:
        if (communicator := self._communicators.get(producer)) is None:
            raise Error("the pipe has ended")
        return communicator

    def finish_end(self, is_early: bool = False) -> None:
        """Each end calls it before the program can learn that it has finished, and so exit."""
        with self._lock:
            self._end_count -= 1
            self._has_stopped_early |= is_early
            # A fan-out that goes on would take this actor's exit for a death, unless it has left.
            must_leave_now = self._end_count == 0 and self._has_stopped_early
        if must_leave_now:
            self._leave(_TIME_TO_LEAVE_EARLY)

    def leave_if_finished(self) -> None:
        """Each end's thread calls it last, as it waits for the other members."""
        with self._lock:
            is_due = self._end_count == 0 and not self._has_stopped_early
        if is_due:
            self._leave(_TIME_TO_LEAVE)

    def _leave(self, timeout: float) -> None:
        self._communicators = {}
        leave_world(self.layout.token, timeout)


class FanOut:
    """One actor's handle on a fan-out, in which it is the producer, a consumer or both."""

    def __init__(self, world: PipeWorld, producer: int) -> None:
        self.world = world
        self._producer = producer
        in_world = world.layout.consumer_ranks
        members = [producer, *(rank for rank in in_world if rank != producer)]
        ranks = {world_rank: rank for rank, world_rank in enumerate(members)}
        self._consumer_ranks = [ranks[rank] for rank in in_world]  # The producer has rank 0.
        self._other_ranks = set(self._consumer_ranks) - {0}  # That have not left.
        self.consumer_count = len(in_world)
        self.is_loop = producer in in_world  # Its producer is a consumer too.
        world.open(producer, members)

    def _communicator(self) -> Communicator:
        return self.world.communicator(self._producer)

    def send_to_consumer(
        self, consumer: int, kind: MessageKind, content: Any = None, arrays: Iterable[Any] = ()
    ) -> None:
        communicator, rank = self._communicator(), self._consumer_ranks[consumer]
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
            self._other_ranks.discard(self._consumer_ranks[consumer])
        return consumer, kind, content

    def receive_arrays(self, count: int) -> list[Any]:
        return [self._communicator().recv(0, _ARRAYS) for _ in range(count)]

    def failure_from(self, error: BaseException) -> PipeFailure:
        if not isinstance(error, PeerLostError) or error.rank is None:
            return PipeFailure(isinstance(error, PeerLostError), f"the pipe has failed: {error!r}")
        layout = self.world.layout  # The error's rank is in the world.
        if error.rank == self._producer or error.rank not in layout.consumer_ranks:
            who, rank = f"producer {error.rank}", error.rank
        else:
            consumer = layout.consumer_ranks.index(error.rank)
            who, rank = f"consumer {consumer}", layout.producer_count + consumer
        return PipeFailure(True, f"the pipe has lost {who}, so make a new one ({error})", rank)
