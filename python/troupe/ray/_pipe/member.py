"""An actor's part in a pipe: its ends, and its share of each `add`.

The driver makes an addition in three steps: `prepare`, `join` and `commit`. From the first until
the last the actor holds its ends, so that the stream cannot end for some members and go on for
others. Each attempt has a higher number than the one before, and calls of earlier ones are ignored.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import NamedTuple

from troupe._core import Communicator
from troupe._errors import Error
from troupe._worlds import Membership
from troupe.ray._mailbox import Address, Mailbox
from troupe.ray._pipe.claims import ClaimingConsumer
from troupe.ray._pipe.consumer import Consumer
from troupe.ray._pipe.end import End
from troupe.ray._pipe.fan_out import PipeFailure, PipeWorld
from troupe.ray._pipe.layout import Layout, Place, Roster, Terms
from troupe.ray._pipe.producer import Producer
from troupe.ray._pipe.redelivery import RedeliveringProducer
from troupe.ray._world import communicator_of, leave_world

members: dict[str, "Member"] = {}  # In an actor, by the pipe's token.


class Readiness(NamedTuple):
    """An answer to `prepare`."""

    address: Address
    card: str
    is_producing: bool  # Whether that end is held.
    is_consuming: bool


@dataclasses.dataclass
class _Addition:
    attempt: int
    membership: Membership
    readiness: Readiness
    held: list[End]
    expiry: threading.Timer  # In case the driver dies.


class Member:
    def __init__(self, terms: Terms, roster: Roster) -> None:
        self.producer: Producer | None = None
        self.consumer: Consumer | None = None
        self.roster = roster
        self._terms = terms
        self._addition_lock = threading.RLock()  # Taken before an end's lock.
        self._addition: _Addition | None = None
        self._next_attempt = 0
        self._mailbox_lock = threading.Lock()  # Taken after an end's lock.
        self._mailbox: Mailbox | None = None
        self._mailbox_users = 0  # Unfinished ends, and an addition.

    def fail(self, failure: PipeFailure) -> None:
        for end in self.producer, self.consumer:
            if end is not None:
                end.fail(failure)

    def open(self, world_token: str, layout: Layout, place: Place) -> Address:
        """For one of the first members."""
        if (everyone := communicator_of(world_token)) is None:
            raise Error("pipe: an actor has restarted while the pipe was being made; try again")
        address = self._use_mailbox()
        try:
            self._connect(everyone, functools.partial(leave_world, world_token), layout, place)
        finally:
            self._release_mailbox()
        return address

    def prepare(self, attempt: int, seconds: float) -> Readiness | None:
        """Gives the addition up after that long. None if the driver has given it up already."""
        with self._addition_lock:
            if self._addition and self._addition.attempt == attempt:
                return self._addition.readiness
            if attempt < self._next_attempt:
                return None
            membership = Membership("pipe", is_private=True)
            address = self._use_mailbox()
            held: list[End] = [end for end in (self.producer, self.consumer) if end and end.hold()]
            self.cancel(attempt - 1)  # Only now, so that the ends stay held throughout.
            readiness = Readiness(
                address, membership.card, self.producer in held, self.consumer in held
            )
            expiry = threading.Timer(seconds, self.cancel, [attempt])
            expiry.daemon = True
            expiry.start()
            self._addition = _Addition(attempt, membership, readiness, held, expiry)
            return readiness

    def join(self, attempt: int, cards: list[str]) -> str | None:
        """Returns a new card if the members must exchange cards once more."""
        with self._addition_lock:
            if not self._addition or self._addition.attempt != attempt:
                raise Error("it has given up waiting for the driver; try again")
            membership = self._addition.membership
            if membership.communicator is None and not membership.join(cards):
                return membership.card
            membership.make_connections()
            return None

    def commit(self, attempt: int, roster: Roster, layout: Layout, place: Place) -> None:
        """A member that gains no connection has not joined, and only learns the roster."""
        with self._addition_lock:
            if not (addition := self._addition) or addition.attempt != attempt:
                return
            self.roster = roster
            if (everyone := addition.membership.communicator) is None:
                return self.cancel(attempt)
            self._connect(everyone, addition.membership.leave, layout, place)
            self._conclude(addition)

    def cancel(self, attempt: int) -> None:
        with self._addition_lock:
            self._next_attempt = max(self._next_attempt, attempt + 1)
            if (addition := self._addition) and addition.attempt <= attempt:
                self._conclude(addition)
                addition.membership.leave(0)

    def _conclude(self, addition: _Addition) -> None:
        self._addition = None
        self._next_attempt = max(self._next_attempt, addition.attempt + 1)
        addition.expiry.cancel()
        for end in addition.held:
            end.release()
        self._release_mailbox()

    def _connect(
        self, everyone: Communicator, leave: Callable[[float], None], layout: Layout, place: Place
    ) -> None:
        world = PipeWorld(layout, place, everyone, leave)
        outgoing, incoming = world.outgoing, world.incoming
        producer, consumer = self.producer, self.consumer
        common = self._terms, self.roster, self._release_mailbox
        redelivers = self._terms.redelivers
        if place.producer is not None and place.producer >= layout.first_new_producer:
            self._use_mailbox()
            producer = (RedeliveringProducer if redelivers else Producer)(*common)
        if place.consumer is not None and place.consumer >= layout.first_new_consumer:
            self._use_mailbox()
            consumer = (ClaimingConsumer if redelivers else Consumer)(*common, place.consumer)
        for end, fan_outs in (producer, outgoing), (consumer, incoming):
            if end and fan_outs:
                end.attach(fan_outs, self.roster)
        # Only now, as another thread would take an end without fan-outs for one that has finished.
        self.producer, self.consumer = producer, consumer

    def _use_mailbox(self) -> Address:
        with self._mailbox_lock:
            self._mailbox = self._mailbox or Mailbox(self)
            self._mailbox_users += 1
            return self._mailbox.address

    def _release_mailbox(self) -> None:
        with self._mailbox_lock:
            self._mailbox_users -= 1
            if self._mailbox and not self._mailbox_users:
                self._mailbox.close()
                self._mailbox = None


def call_member(
    _actor: object, token: str, terms: Terms, roster: Roster, call: Callable[[Member], object]
) -> object:
    """For a Ray call, which unlike a mailbox reaches an actor that is not a member yet."""
    return call(members.setdefault(token, Member(terms, roster)))


def fail_member(_actor: object, token: str, failure: PipeFailure) -> None:
    if member := members.get(token):
        member.fail(failure)
