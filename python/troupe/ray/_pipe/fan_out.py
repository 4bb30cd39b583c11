"""A fan-out is the part of a pipe between one producer and some of the consumers.

A pipe begins as one world, and each `add` forms another. Each fan-out is a communicator of its own,
since a producer that has closed may exit while the others go on. It ends in three steps: END to
each consumer, HAVE_ALL from each, and RELEASE to each. So nobody is finished, and free to exit,
until every item is in its consumer's memory. A consumer that has stopped, and that shares the
fan-out with others, is finished after HAVE_ALL, and the rest go on.
"""

import contextlib
import enum
import pickle
import re
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from troupe._core import Communicator
from troupe._errors import Error, PeerLostError, peer_lost
from troupe.ray._pipe.layout import Layout, Place
from troupe.ray._wording import reworded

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
    # The rest are only for redelivery.py, which explains them.
    CLAIM = enum.auto()
    GRANT = enum.auto()
    WITHDRAW = enum.auto()
    CLOSING = enum.auto()
    ARRIVED = enum.auto()
    IDLE = enum.auto()
    RECALL = enum.auto()


class PipeFailure(NamedTuple):
    """Why a pipe has failed, in a form that can be passed on."""

    is_loss: bool
    reason: str
    rank: int | None = None

    def error(self, call: str) -> Error:
        text = f"{call}: {self.reason}"
        return peer_lost(text, self.rank) if self.is_loss else Error(text)

    def without_replacement(self, side: str, seconds: float) -> "PipeFailure":
        why = f"no {side} is left, and none was added within replacement_timeout ({seconds:g} s)"
        return self._replace(reason=f"{why}; {self.reason}")


class PipeWorld:
    """One actor's part in one of a pipe's worlds, which lasts until all of its ends have finished.

    An actor has an end in each fan-out whose producer it is, and in each that has it as a consumer.
    """

    def __init__(
        self, layout: Layout, place: Place, everyone: Communicator, leave: Callable[[float], None]
    ) -> None:
        self.layout = layout
        self.own_rank = everyone.rank
        self._leave_world = leave
        self._lock = threading.Lock()
        self._has_stopped_early = False
        fan_outs = [FanOut(self, *members) for members in layout.fan_outs_of(place)]
        self.outgoing = [each for each in fan_outs if each.producer == place.producer]
        self.incoming = [each for each in fan_outs if place.consumer in each.consumers]
        self._end_count = len(self.outgoing) + len(self.incoming)
        self._communicators = {
            each: everyone._subset(each.world_ranks, each.producer << 32 | each.consumers[0])
            for each in fan_outs
        }

    def communicator(self, fan_out: "FanOut") -> Communicator:
        if (communicator := self._communicators.get(fan_out)) is None:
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
        with self._lock:
            is_first, self._communicators = bool(self._communicators), {}
            self.outgoing, self.incoming = [], []
        if is_first:
            self._leave_world(timeout)


class FanOut:
    """One actor's handle on a fan-out, in which it is the producer, a consumer or both."""

    def __init__(self, world: PipeWorld, producer: int, consumers: list[int]) -> None:
        self.world = world
        self.producer = producer
        self.consumers = consumers
        source = world.layout.producer_ranks[producer]
        targets = {each: world.layout.consumer_ranks[each] for each in consumers}
        self.world_ranks = list(dict.fromkeys([source, *targets.values()]))
        ranks = {world_rank: rank for rank, world_rank in enumerate(self.world_ranks)}
        self._ranks = {each: ranks[target] for each, target in targets.items()}  # The producer: 0.
        self._other_ranks = set(self._ranks.values()) - {0}  # That have not left.
        self.is_loop = source in targets.values()  # Its producer is a consumer too.

    def send_to_consumer(
        self, consumer: int, kind: MessageKind, content: Any = None, arrays: Iterable[Any] = ()
    ) -> None:
        communicator, rank = self.world.communicator(self), self._ranks[consumer]
        communicator.isend(pickle.dumps((kind.value, content)), rank, _DOWNSTREAM)
        for array in arrays:
            communicator.isend(array, rank, _ARRAYS)

    def send_to_producer(self, consumer: int, kind: MessageKind, content: Any = None) -> None:
        with contextlib.suppress(Error):  # The thread that listens to the fan-out will learn of it.
            message = pickle.dumps((consumer, kind.value, content))
            self.world.communicator(self).isend(message, 0, _UPSTREAM)

    def receive_from_producer(self) -> tuple[int, Any]:
        kind, content = pickle.loads(self.world.communicator(self).recv(0, _DOWNSTREAM))
        return kind, content

    def receive_from_consumer(self) -> tuple[int, int, Any]:
        # A receive from any source would fail once only this actor is left.
        source = None if self._other_ranks else 0
        consumer, kind, content = pickle.loads(
            self.world.communicator(self).recv(source, _UPSTREAM)
        )
        if kind == MessageKind.HAVE_ALL and content:
            self._other_ranks.discard(self._ranks[consumer])
        return consumer, kind, content

    def receive_arrays(self, count: int) -> list[Any]:
        return [self.world.communicator(self).recv(0, _ARRAYS) for _ in range(count)]

    def failure_from(self, error: BaseException, producer_count: int) -> PipeFailure:
        def name_of(world_rank: int) -> str:
            return self._place_of(world_rank).name

        if isinstance(error, PeerLostError) and error.rank is not None:
            lost = self._place_of(error.rank)
            index = lost.producer if lost.consumer is None else producer_count + lost.consumer
            return PipeFailure(
                True, f"{reworded(error, 'the pipe', name_of)}; make a new pipe", index
            )
        # Only this opening gives a rank in the fan-out, and not in the world.
        text = re.sub(r"(?<=: on rank )\d+", lambda n: str(self.world_ranks[int(n[0])]), str(error))
        reason = reworded(Error(text) if isinstance(error, Error) else error, "the pipe", name_of)
        if not reason.startswith("in "):
            reason = f"in {name_of(self.world.own_rank)}, {reason}"
        return PipeFailure(isinstance(error, PeerLostError), f"the pipe has failed: {reason}")

    def _place_of(self, world_rank: int) -> Place:
        """On one side only. For an actor on both, it is the side that it has in this fan-out."""
        if world_rank == self.world_ranks[0]:
            return Place(producer=self.producer)
        consumers = {rank: index for index, rank in self.world.layout.consumer_ranks.items()}
        if world_rank in consumers:
            return Place(consumer=consumers[world_rank])
        producers = {rank: index for index, rank in self.world.layout.producer_ranks.items()}
        return Place(producer=producers[world_rank])
